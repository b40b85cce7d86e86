"""The store and its readers follow a source that changes, and never take a half-written one."""
import json
import os

from support import mount
from support.base import gsymfs, rewrite, wait_until
from support.fleet import MockStore, xxh3
from support.handmade import section_spans
from support.keeper import restart
from support.mount import read
from support.programs import objcopy
from support.samples import install_sample, mark, sample, sample_id

ID = sample_id(1)
FILE, FACTS = f"{ID}-r3-v1.gsym", f"{ID}-r3-v1.gsym.json"


def mixed(marked=9):
    """The first half of one build, which has its ID, and the names of another."""
    one, other = sample(1), sample(2, marked=marked)
    cut = section_spans(one)[".debug_info"][0]
    return one[:cut] + other[cut:]


class Store(MockStore):
    def versions(self):
        return [content for name, content in self.puts if name == FILE]

    def hold(self, *versions):
        """The last is the file, and all are among its checksums."""
        self.objects[FACTS] = json.dumps({"build_id": ID, "xxh3": [xxh3(version) for version in reversed(versions)]}).encode()
        self.objects[FILE] = versions[-1]

    def count(self, name):
        return self.paths().count(f"/{name}")


class Case(mount.TestCase):
    def setUp(self):
        super().setUp()
        self.store = Store(self)
        self.right = self.converted(self.write("model", sample(1)))
        self.wrong = self.converted(self.write("model", mixed()))


class Writer(Case):
    def setUp(self):
        super().setUp()
        self.source = self.write("tree/app", b"")
        self.flags = "--remote", self.store.url, "--remote-write", "--scan", self.source.parent

    def begin_download(self, content):
        """The file stays open, so it does not settle however slow this machine is."""
        file = open(self.source, "r+b", buffering=0)
        self.addCleanup(file.close)
        file.write(content)
        return file

    def finish_download(self, file):
        os.pwrite(file.fileno(), sample(1), 0)
        file.close()

    def await_later_upload(self, fs, number=5):
        """A file that is written now is in the store. One that was written earlier has had its chance."""
        read(fs.gsym(install_sample(self.debug, number)))
        wait_until(lambda: f"{sample_id(number)}: uploaded" in fs.log)

    def await_file(self, content):
        wait_until(lambda: self.store.objects.get(FILE) == content)

    def test_only_the_finished_download_is_sent_and_with_no_second_open(self):
        offset, size = section_spans(sample(1))[".debug_info"]
        zeros = sample(1)[:offset + size // 2] + bytes(size - size // 2) + sample(1)[offset + size:]
        for name, half in ("zeros", zeros), ("mixed", mixed()):
            with self.subTest(name):
                self.store.objects.clear()
                self.store.puts.clear()
                download = self.begin_download(half)
                fs = self.mount(*self.flags, name=name, cache=self.folder / f"{name}.db")
                read(fs.gsym(ID))
                self.await_later_upload(fs)
                self.assertEqual(self.store.versions(), [])
                self.finish_download(download)
                self.await_file(self.right)
                fs.stop()
                self.assertEqual(self.store.versions(), [self.right])

    def test_what_was_held_back_is_sent_by_the_next_server_or_mount(self):
        download = self.begin_download(sample(1))
        fs = self.mount(*self.flags)
        read(fs.gsym(ID))
        restart(fs)
        fs.stop()
        self.assertEqual(self.store.versions(), [])
        download.close()
        self.mount(*self.flags)
        self.await_file(self.right)

    def test_source_that_goes_before_it_has_settled_is_not_sent(self):
        download = self.begin_download(mixed())
        fs = self.mount(*self.flags)
        read(fs.gsym(ID))
        self.source.unlink()
        download.close()
        wait_until(lambda: f"not uploaded: {self.source} has changed or gone" in fs.log)
        fs.command("warm", ID, status=1)
        self.assertEqual(self.store.versions(), [])

    def test_store_is_corrected_with_no_open_even_by_a_smaller_result(self):
        self.source.write_bytes(sample(1, 3))
        fs = self.mount(*self.flags)
        larger = read(fs.gsym(ID))
        self.await_file(larger)
        self.source.write_bytes(sample(1))
        self.await_file(self.right)
        self.source.unlink()
        self.assertEqual(read(fs.gsym(ID)), self.right)
        self.store.objects.clear()
        fs.command("warm", ID)
        self.assertEqual(self.store.versions(), [larger, self.right, self.right])

    def test_change_between_two_runs_is_sent_and_its_checksum_comes_first(self):
        self.store.hold(self.right)
        self.source.write_bytes(mixed())
        gsymfs("warm", ID, "--cache", self.cache, "--debug-dir", self.debug, *self.flags)
        self.assertEqual(self.store.versions(), [self.wrong])
        rewrite(self.source, sample(1))
        self.mount(*self.flags)
        self.await_file(self.right)
        self.assertEqual(json.loads(self.store.objects[FACTS])["xxh3"], [xxh3(self.right), xxh3(self.wrong)])

    def test_commands_wait_and_send_what_the_file_becomes(self):
        for name, words in ("warm", ["warm", ID]), ("add", ["cache", "add", "--publish", self.source]):
            with self.subTest(name):
                self.store.puts.clear()
                download = self.begin_download(mixed())
                fs = self.mount(*self.flags, name=name, cache=self.folder / f"{name}.db")
                command = self.threads.submit(fs.command, *words)
                wait_until(lambda: fs.metric("conversion_seconds_total"))
                self.finish_download(download)
                command.result(60)
                fs.stop()
                self.assertEqual(self.store.versions(), [self.right])

    def test_commands_give_up_on_a_file_that_stays_unfinished(self):
        self.begin_download(mixed())
        fs = self.mount(*self.flags)
        commands = [self.threads.submit(fs.command, *words, status=1) for words in (["warm", ID], ["cache", "add", "--publish", self.source])]
        for command in commands:
            self.assertIn(f"{self.source} is still being written", command.result(60)[0]["error"]["message"])
        self.assertEqual(self.store.puts, [])

    def test_file_that_was_just_closed_is_left_alone_for_two_seconds(self):
        self.source.write_bytes(sample(1))
        gsymfs("cache", "add", "--publish", self.source, "--cache", self.cache, "--remote", self.store.url)
        self.assertGreater(self.write("now", b"").stat().st_ctime - self.source.stat().st_ctime, 1.9)


class Reader(Case):
    def setUp(self):
        super().setUp()
        self.store.hold(self.wrong)

    def node(self, *flags):
        fs = self.mount("--remote", self.store.url, *(flags or ("--miss-ttl", "1")))
        self.assertEqual(read(fs.gsym(ID)), self.wrong)
        return fs

    def await_look(self, fs):
        """Returns once a look that began after this call has ended, and the next has begun."""
        asked = self.store.count(FACTS)
        wait_until(lambda: read(fs.gsym(ID)) and self.store.count(FACTS) >= asked + 2, 60)

    def test_replaced_file_is_served_also_after_a_remount_with_no_store(self):
        fs = self.node()
        with open(fs.gsym(ID), "rb") as earlier:
            self.store.hold(self.wrong, self.right)
            wait_until(lambda: read(fs.gsym(ID)) == self.right)
            self.assertEqual(earlier.read(), self.wrong)
        fs.stop()
        self.assertEqual(read(self.mount().gsym(ID)), self.right)

    def test_stripped_program_notices_after_a_remount_and_the_pin_passes_on(self):
        stripped = objcopy(self.write("app", sample(1)), self.folder / "stripped", "--strip-debug")
        fs = self.node("--miss-ttl", "600")
        fs.command("cache", "add", "--pin", stripped)
        fs.stop()
        self.store.objects = {FILE: self.right}
        fs = self.mount("--remote", self.store.url, "--miss-ttl", "600")
        wait_until(lambda: read(fs.gsym(stripped)) == self.right)
        self.assertEqual([entry["pinned"] for entry in fs.command("cache", "list")[0] if entry["published"]], [True])

    def test_file_whose_successor_cannot_be_kept_is_dropped(self):
        larger = self.converted(self.write("model", sample(1, 300)))
        for flags in ("--max-download", "100K"), ("--cache-size", "128K"):
            with self.subTest(flags[0]):
                self.store.hold(self.wrong)
                fs = self.node("--miss-ttl", "1", *flags)
                self.store.hold(self.wrong, larger)
                wait_until(lambda: "the old one is dropped" in fs.log)
                fs.stop()
                fs = self.mount()
                self.assertFalse(fs.gsym(ID).exists())
                fs.stop()

    def test_result_is_kept_if_the_store_is_down_expired_or_damaged(self):
        self.node("--miss-ttl", "600").stop()
        self.store.hold(self.wrong, self.right)
        for objects in {}, {FACTS: 503, FILE: 503}, {**self.store.objects, FILE: 503}, {**self.store.objects, FILE: self.right[:-9]}:
            self.store.objects = objects
            fs = self.mount("--remote", self.store.url, "--miss-ttl", "1")
            self.await_look(fs)
            self.assertEqual(read(fs.gsym(ID)), self.wrong)
            fs.stop()

    def test_opens_share_one_small_request(self):
        self.node("--miss-ttl", "600").stop()
        self.store.requests.clear()
        self.store.routes[f"/{FACTS}"] = self.store.held(self.store.objects[FACTS])
        fs = self.node("--miss-ttl", "600")
        wait_until(self.store.paths)
        for _ in range(100):
            self.assertEqual(read(fs.gsym(ID)), self.wrong)
        self.store.gate.set()
        wait_until(lambda: read(fs.gsym(ID)) and ID not in fs.status)
        self.assertEqual(set(self.store.paths()), {f"/{FACTS}"})
        self.assertEqual(self.store.count(FACTS), 1)
