"""An upload is the only copy: it stays until an operator removes it, or the fleet's store has it."""
import contextlib
import json
import lzma
import sqlite3

from support.base import SOURCE
from support.mount import read
from support.programs import objcopy
from support.samples import id_path, install_sample, sample, sample_id, source_name
from support.servers import MockServer
from support.uploads import KIB, UploadCase, result_of

DAY = 24 * 3600 * 10**6


def store_files(handler):
    if handler.command != "PUT":
        handler.send(b"", 404)
        return
    content = handler.rfile.read(int(handler.headers["Content-Length"]))
    handler.server.routes[handler.path] = lambda later: store_files(later) if later.command == "PUT" else later.send(content)
    handler.send(b"")


class Keeping(UploadCase):
    def press(self, fs, numbers=range(100, 112)):
        for number in numbers:
            read(fs.gsym(install_sample(self.debug, number, KIB)))
            fs.command("cache", "stats")

    def test_each_upload_that_is_acknowledged_stays_and_the_others_are_told_what_to_do(self):
        kept = self.upload(range(1, 31), "--cache-size", "2M", status=1)
        self.assertIn(len(kept), (5, 6))
        self.assertIn(f"{len(kept)} cached, {30 - len(kept)} failed", self.last.stderr)
        self.assertRegex(self.last.stderr, "uploads.* take .*--cache-size.*cache prune --older-than")
        self.assertServed(self.mount(), kept)

    def test_upload_that_has_failed_is_not_served(self):
        self.small_disk(2)
        fs = self.mount("--cache-size", "1M")
        self.upload([1])
        self.fill_disk()
        self.upload([1], kib=KIB, edition=9, status=1)
        self.upload([2], kib=4 * KIB, status=1)
        self.assertServed(fs, [1])
        self.assertFalse(fs.gsym(sample_id(2)).exists())

    def test_upload_may_be_added_again_to_a_full_cache(self):
        kept = self.upload(range(1, 9), "--cache-size", "2M", status=1)
        self.upload(kept[:1], edition=99)
        self.assertIn(source_name(99), read(self.mount().gsym(sample_id(kept[0]))))

    def test_upload_outlasts_results_whose_sources_are_deleted_or_changed(self):
        fs = self.mount("--cache-size", "2M")
        self.upload([1])
        for number in range(100, 112):
            self.press(fs, [number])
            source = id_path(self.debug, sample_id(number))
            (source.unlink if number % 2 else lambda source=source: source.chmod(0o600))()
        fs.command("cache", "prune", "--cache-size", "128K")
        self.assertServed(fs, [1])

    def test_uploads_make_room_by_evicting_all_else(self):
        fs = self.mount("--cache-size", "2M")
        self.press(fs, range(100, 105))
        for number in range(100, 105):
            id_path(self.debug, sample_id(number)).unlink()
        for number in range(1, 6):
            self.upload([number])
        self.assertServed(fs, range(1, 6))

    def test_better_result_of_an_uploaded_id_is_kept_in_its_place(self):
        for number, is_upload_first in (1, True), (2, False):
            fs = self.mount("--cache-size", "2M")
            stripped = objcopy(self.write("whole", sample(number, KIB)), self.folder / "stripped", "--strip-debug")
            if is_upload_first:
                fs.command("cache", "add", stripped)
            self.press(fs, [number])
            id_path(self.debug, sample_id(number)).unlink()
            if not is_upload_first:
                fs.command("cache", "add", stripped)
            fs.stop()
        self.upload([3, 4])
        fs = self.mount()
        self.press(fs)
        fs.command("cache", "prune", "--cache-size", "128K")
        self.assertServed(fs, [1, 2, 3, 4])

    def test_upload_that_the_store_has_can_be_evicted_unless_it_is_pinned(self):
        store = MockServer(self, store_files)
        fs = self.mount("--cache-size", "2M", "--remote", store.url)
        self.upload([1], "--publish")
        self.upload([2], "--publish", "--pin")
        self.upload([3], "--publish")
        self.upload([3], edition=9)
        self.press(fs)
        self.assertEqual([number for number in self.entries() if number < 100], [2, 3])
        self.assertServed(fs, [1, 2])
        self.assertIn(source_name(9), read(fs.gsym(sample_id(3))))

    def test_upload_that_the_store_did_not_take_stays(self):
        fs = self.mount("--cache-size", "2M", "--remote", MockServer(self).url)
        stripped = objcopy(self.write("whole", sample(1, KIB)), self.folder / "stripped", "--strip-debug")
        self.assertIn("not uploaded", self.command("cache", "add", "--publish", stripped, status=1).stderr)
        self.press(fs)
        self.assertIn(1, self.entries())

    def test_uploads_share_is_shown(self):
        fs = self.mount("--cache-size", "2M")
        self.upload([1])
        self.upload([2], "--pin")
        self.press(fs, [3])
        size = 2 * len(result_of(1))
        stats, = fs.command("cache", "stats")
        self.assertEqual((stats["uploads"], stats["upload_bytes"]), (2, size))
        self.assertEqual((fs.metric("cache_uploads"), fs.metric("cache_upload_bytes")), (2, size))
        self.assertRegex(fs.status, rf"uploads: +2, .*{round(100 * size / (2 << 20))}% of the limit")
        self.assertEqual({number: entry["upload"] for number, entry in self.entries().items()}, {1: True, 2: True, 3: False})

    def test_uploads_of_earlier_formats_are_no_longer_evicted(self):
        for version in 1, 2:
            self.cache = self.write(f"{version}/cache.db", lzma.decompress(read(SOURCE / f"tests/fixtures/cache-{version}.db.xz")))
            with contextlib.closing(sqlite3.connect(self.cache, isolation_level=None)) as database:
                self.assertEqual(database.execute("UPDATE uses SET standing = 2 WHERE standing = 3").rowcount, 1)
            self.command("cache", "prune", "--cache-size", "128K")
            self.assertEqual([(number, entry["upload"], entry["pinned"]) for number, entry in self.entries().items()],
                             [(2, True, False)])


class Pruning(UploadCase):
    def age(self, days):
        with contextlib.closing(sqlite3.connect(self.cache, isolation_level=None)) as database:
            database.execute("UPDATE uses SET used = used - ?", (days * DAY,))

    def test_age_takes_unpinned_uploads_by_their_last_use(self):
        self.upload([1, 2, 3])
        self.upload([4], "--pin")
        self.command("warm", install_sample(self.debug, 5), "--debug-dir", self.debug)
        self.age(40)
        self.upload([6])
        fs = self.mount()
        self.assertServed(fs, [2])
        for age in "41d", "6w", "984h", "41 days":
            self.assertEqual(fs.command("cache", "prune", "--older-than", age), [{"removed": 0}])
        self.assertEqual(fs.command("cache", "prune", "--older-than", "39D"), [{"removed": 2}])
        self.assertEqual(sorted(self.entries()), [2, 4, 5, 6])
        self.assertRegex(fs.log, f"removed the upload {sample_id(1)}")

    def test_age_spares_an_upload_that_is_open(self):
        self.upload([1, 2])
        fs = self.mount()
        self.hold(fs.gsym(sample_id(1)))
        fs.command("cache", "prune", "--older-than", "0s")
        self.assertEqual(list(self.entries()), [1])

    def test_age_that_could_be_misread_is_refused(self):
        self.upload([1])
        self.age(40)
        for words in ["prune", "--older-than", "30"], ["prune", "--older-than", "6M"], ["prune", "--older-than", "-1d"], \
                ["remove", "--all", "--older-than", "50d"], ["check", "--dry-run"], ["add", "--dry-run", "x"]:
            self.command("cache", *words, status=2)
        self.assertEqual(list(self.entries()), [1])

    def test_dry_run_names_what_the_real_run_then_removes(self):
        self.upload([1, 2, 3])
        self.age(40)
        self.upload([4, 5, 6])
        gone = self.write("gone", sample(7))
        self.command("warm", gone, *(install_sample(self.debug, number, number % 2 * KIB) for number in range(10, 30)),
                     "--debug-dir", self.debug)
        gone.unlink()
        for words in ["prune"], ["prune", "--older-than", "30d", "--cache-size", "2M"], ["remove", sample_id(4)], ["remove", "--all"]:
            before = self.entries()
            foreseen = json.loads(self.command("cache", *words, "--dry-run", "--json").stdout)
            named = {entry["build_id"] for entry in foreseen["results"]}
            self.assertTrue(named)
            self.assertEqual({line.split()[0] for line in self.command("cache", *words, "--dry-run").stdout.splitlines()[:-1]}, named)
            self.assertEqual(self.entries(), before)
            self.assertEqual(json.loads(self.command("cache", *words, "--json").stdout), {"removed": foreseen["would_remove"]})
            self.assertEqual({sample_id(number) for number in before.keys() - self.entries().keys()}, named)
            if words == ["prune"]:
                self.assertEqual(named, {sample_id(7)})

    def test_prune_says_when_uploads_keep_it_from_the_size(self):
        self.upload([1, 2])
        self.assertIn("--older-than", self.command("cache", "prune", "--cache-size", "200K").stderr)
        self.assertEqual(self.command("cache", "prune", "--cache-size", "2M").stderr, "")

    def test_pruning_by_age_works_on_a_full_disk(self):
        self.small_disk(8)
        self.upload(range(1, 9))
        self.fill_disk()
        self.assertIn("8", self.command("cache", "prune", "--older-than", "0s", "--dry-run").stdout.splitlines()[-1])
        self.command("cache", "prune", "--older-than", "0s")
        self.assertLess(self.cache.stat().st_size, 200 << 10)
