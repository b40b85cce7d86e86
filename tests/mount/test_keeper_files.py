"""Each kind of thing that a reader can hold goes on when the server is killed, or restarted."""
import errno
import mmap
import os
import shutil
import signal
import time

from support import keeper
from support.base import GSYMFS, gsymfs, run, wait_until
from support.keeper import descriptor_count, fresh_status, kill_server, restart, touch_pages, uncached
from support.mount import read
from support.samples import id_path, install_sample, mark, sample, sample_id, source_name
from support.servers import MockServer

ALICE, BOB = 5001, 5002


class Outlasting:
    """`replace` ends the server in one way or another."""

    def open_sample(self, fs, number, kib=300):
        """Returns the open file, of which nothing has been read, and its bytes."""
        digits = install_sample(self.debug, number, kib)
        return self.hold(fs.gsym(digits)), self.converted(id_path(self.debug, digits))

    def assertOutlasts(self, fs, file, wanted):
        """Twice, since the second server has only what the first one inherited."""
        before = os.fstat(file.fileno())
        for _ in range(2):
            self.replace(fs)
            self.assertEqual(fresh_status(file), (before.st_ino, len(wanted), before.st_mtime_ns))
            self.assertTrue(uncached(file) == wanted)

    def test_pages_that_were_never_read(self):
        fs = self.mount()
        file, wanted = self.open_sample(fs, 1)
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as view:
            file.close()
            self.replace(fs)
            self.assertTrue(touch_pages(view) == wanted)
        self.assertEqual(fs.metric("restarts_total"), 1)
        self.assertRegex(fs.status, rf"server process: +{fs.server}\n")

    def test_time_of_a_file(self):
        fs = self.mount()
        file, wanted = self.open_sample(fs, 1)
        time.sleep(1.1)
        self.assertOutlasts(fs, file, wanted)

    def test_result_that_was_never_stored(self):
        fs = self.mount("--cache-size", "1M")
        file, wanted = self.open_sample(fs, 1, 1500)
        wait_until(lambda: "served but not kept" in fs.log)
        self.assertOutlasts(fs, file, wanted)
        self.assertTrue(read(file.name) == wanted)

    def test_upload_that_was_replaced(self):
        upload = self.write("upload", sample(1, 300))
        wanted = self.converted(upload)
        fs = self.mount()
        fs.command("cache", "add", upload)
        file = self.hold(fs.gsym(sample_id(1)))
        fs.command("cache", "add", self.write("upload", sample(1, 300, edition=2)))
        self.assertEqual(fs.command("cache", "stats")[0]["results"], 1)
        self.assertOutlasts(fs, file, wanted)
        self.assertIn(source_name(2), read(file.name))

    def test_result_whose_source_was_replaced(self):
        program = self.write("app", sample(1, 300))
        wanted = self.converted(program)
        fs = self.mount()
        file = self.hold(fs.gsym(program))
        program.write_bytes(sample(2, 300))
        self.assertIn(mark(2), read(file.name))
        self.assertOutlasts(fs, file, wanted)
        self.assertIn(mark(2), read(file.name))

    def test_result_that_was_removed(self):
        fs = self.mount()
        file, wanted = self.open_sample(fs, 1)
        id_path(self.debug, sample_id(1)).unlink()
        fs.command("cache", "remove", sample_id(1))
        self.assertOutlasts(fs, file, wanted)
        fs.command("cache", "prune")
        self.assertTrue(uncached(file) == wanted)
        self.assertErrno(errno.ENOENT, read, file.name)

    def test_result_that_is_due_for_eviction(self):
        fs = self.mount("--cache-size", "2M")
        file, wanted = self.open_sample(fs, 1)
        id_path(self.debug, sample_id(1)).unlink()
        fs.command("cache", "stats")
        self.replace(fs)
        for number in range(2, 22):
            read(fs.gsym(install_sample(self.debug, number, 300)))
        wait_until(lambda: fs.metric("cache_evictions_total") >= 10)
        self.assertOutlasts(fs, file, wanted)

    def test_texts(self):
        fs = self.mount()
        digits = install_sample(self.debug, 1, 20)
        for name in fs.gsym(digits, ".txt"), fs.gsym(digits, ".info"), fs / ".gsymfs/status":
            with self.subTest(name=name.name):
                file = self.hold(name)
                self.assertOutlasts(fs, file, uncached(file))
        self.assertNotEqual(uncached(file), read(name))

    def test_open_that_waits_for_a_conversion(self):
        server = MockServer(self)
        server.offer(sample_id(1), server.held(sample(1)))
        fs = self.mount("--debuginfod", server.url)
        reader = self.threads.submit(read, fs.gsym(sample_id(1)))
        for count in 1, 2, 3:
            wait_until(lambda count=count: len(server.requests) == count)
            self.replace(fs)
        server.gate.set()
        self.assertEqual(reader.result(30), self.converted(self.write("model", sample(1))))

    def test_listing_that_is_half_read(self):
        names = [f"{number:0200}" for number in range(600)]
        for name in names:
            (self.folder / "tree" / name).mkdir(parents=True)
        fs = self.mount()
        with os.scandir(fs / self.folder / "tree") as listing:
            first = next(listing).name
            shutil.rmtree(self.folder / "tree")
            self.replace(fs)
            self.assertEqual(sorted([first, *(entry.name for entry in listing)]), names)

    def test_working_folder(self):
        wanted = self.converted(self.write("tree/deep/app", sample(1)))
        fs = self.mount()
        shell = self.start("env", "--chdir", fs / self.folder / "tree/deep", "sleep", "60")
        inside = f"/proc/{shell.pid}/cwd"
        wait_until(lambda: os.readlink(inside).endswith("deep"))
        self.replace(fs)
        self.assertIn("app.gsym", os.listdir(inside))
        self.assertEqual(read(f"{inside}/app.gsym"), wanted)
        self.assertEqual(os.listdir(f"{inside}/.."), ["deep"])

    def test_node_stays_that_of_its_user(self):
        secret = self.write("bin/secret", sample(1))
        os.chown(secret, ALICE, 0)
        secret.chmod(0o600)
        fs = self.mount("--allow-other")
        file = self.hold(fs.gsym(secret))
        self.replace(fs)

        def cat(user, name, status):
            return run("cat", name, user=user, group=user, extra_groups=[], cwd="/", pass_fds=[file.fileno()],
                       status=status, text=False).stdout
        for name in file.name, f"/proc/self/fd/{file.fileno()}":
            self.assertEqual(cat(BOB, name, 1), b"")
        self.assertIn(mark(1), cat(ALICE, file.name, 0))
        self.assertIn(mark(1), read(f"/proc/self/fd/{file.fileno()}"))

    def test_keeper_does_not_grow(self):
        fs = self.mount()
        held = f"/proc/{fs.process.pid}/fd"
        ledger, = (f"{held}/{name}" for name in os.listdir(held) if "ledger" in os.readlink(f"{held}/{name}"))
        digits = install_sample(self.debug, 1)
        descriptors, sizes = descriptor_count(fs.process.pid), []
        for _ in range(12):
            files = [self.hold(fs.gsym(digits, suffix)) for suffix in [""] * 300 + [".info"] * 20]
            wait_until(lambda: descriptor_count(fs.process.pid) > descriptors)
            self.replace(fs)
            for file in files:
                file.close()
            wait_until(lambda: descriptor_count(fs.process.pid) == descriptors)
            sizes.append(os.path.getsize(ledger))
        # One step of growth is allowed. The handles of one round take more than half of that.
        self.assertLessEqual(sizes[-1], sizes[0] + (64 << 10), sizes)


class Killed(Outlasting, keeper.TestCase):
    replace = staticmethod(kill_server)

    def test_other_cache_in_its_place_gives_no_other_bytes(self):
        other = self.folder / "other/cache.db"
        gsymfs("cache", "add", "--cache", other, *(self.write(f"{number}", sample(number, 300)) for number in (2, 3)))
        fs = self.mount()
        file, wanted = self.open_sample(fs, 1)
        fs.command("cache", "stats")
        self.break_program()
        kill_server(fs)
        shutil.rmtree(self.cache.parent)
        other.parent.rename(self.cache.parent)
        self.install_program(GSYMFS)
        restart(fs)
        self.assertTrue(uncached(file) == wanted)
        self.assertIn(mark(1), read(file.name))
        for number in 2, 3:
            self.assertIn(mark(number), read(fs.gsym(sample_id(number))))

    def test_nor_does_one_that_is_copied_over_it(self):
        other = self.folder / "other/cache.db"
        gsymfs("cache", "add", "--cache", other, self.write("2", sample(2, 300)))
        fs = self.mount()
        fs.command("cache", "add", self.write("1", sample(1, 300)))
        file = self.hold(fs.gsym(sample_id(1)))
        os.kill(fs.server, signal.SIGSTOP)
        os.truncate(f"{self.cache}-wal", 0)
        shutil.copyfile(other, self.cache)
        kill_server(fs)
        self.assertErrno(errno.EIO, uncached, file)
        self.assertIn("open files whose bytes are lost: 1", fs.log)


class Restarted(Outlasting, keeper.TestCase):
    replace = staticmethod(restart)

    def test_cache_that_was_just_deleted(self):
        fs = self.mount()
        file, wanted = self.open_sample(fs, 1)
        fs.command("cache", "stats")
        # The server looks at its file soon after a write, and then seldom.
        time.sleep(0.5)
        shutil.rmtree(self.cache.parent)
        self.assertOutlasts(fs, file, wanted)
