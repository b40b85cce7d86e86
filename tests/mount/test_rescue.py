"""What a damaged or deleted cache held is served and carried over, whatever else goes wrong meanwhile."""
import contextlib
import errno
import fcntl
import json
import lzma
import os
import shutil
import signal
import sqlite3
import subprocess
import time

from support.base import GSYMFS, SOURCE, run, wait_until
from support.keeper import kill_server, restart, uncached
from support.mount import read
from support.samples import install_sample, mark, sample, sample_id, shrunk_sample
from support.uploads import KIB, PAGE, UploadCase, overwrite, result_of, root_pages

GARBAGE = b"\xa5" * PAGE


def size_of(path):
    with contextlib.suppress(FileNotFoundError):
        return path.stat().st_size
    return 0


class RescueCase(UploadCase):
    def spoil(self, table="notes"):
        overwrite(self.cache, root_pages(self.cache)[table], GARBAGE)

    def spoil_bytes_of(self, number):
        overwrite(self.cache, read(self.cache).index(mark(number)), b"x")

    def delete(self, *suffixes):
        for suffix in suffixes:
            os.unlink(f"{self.cache}{suffix}")

    def empty_folder(self):
        for path in self.cache.parent.glob("cache.db*"):
            path.unlink(missing_ok=True)

    def assertSafe(self, fs, numbers):
        """The new file alone has them."""
        self.assertServed(fs, numbers)
        wait_until(lambda: fs.command("cache", "stats")[0]["rescuing"] == 0)
        fs.stop()
        for path in self.cache.parent.glob("cache.db.*-*"):
            path.unlink()
        self.assertEqual(sorted(self.entries()), list(numbers))
        self.command("cache", "check")
        fs = self.mount()
        self.assertServed(fs, numbers)
        fs.stop()


class Damaged(RescueCase):
    def test_no_page_that_holds_no_bytes_of_an_upload_costs_one(self):
        self.upload([1, 2, 3], "--pin")
        self.upload([4, 5])
        before, whole = self.entries(), read(self.cache)
        # The second page maps all the others.
        places = {"header": (0, bytes(16)), "first page": (0, bytes(PAGE)), "map": (PAGE, GARBAGE),
                  **{name: (offset, GARBAGE) for name, offset in root_pages(self.cache).items()}}
        for name, (offset, content) in places.items():
            with self.subTest(name):
                self.empty_folder()
                self.write(f"{self.cache}.lock", "")
                self.cache.write_bytes(whole)
                overwrite(self.cache, offset, content)
                self.assertIn("damaged", self.command("cache", "check", status=1).stderr)
                self.assertEqual(self.entries(), before)
                self.assertEqual(json.loads(self.command("cache", "check", "--json").stdout), {"checked": 5, "damaged": []})

    def test_reader_who_meets_the_damage_gets_the_right_bytes(self):
        for table in "ids", "results", "chunks":
            with self.subTest(table):
                self.empty_folder()
                self.upload(range(1, 6))
                self.spoil(table)
                self.assertSafe(self.mount(), range(1, 6))

    def test_damaged_row_of_an_upload_is_made_good(self):
        self.upload([1])
        overwrite(self.cache, read(self.cache).index(b"uploads/1"), b"x")
        self.assertSafe(self.mount(), [1])

    def test_row_with_a_damaged_number_does_not_displace_another(self):
        for table in "results", "spares":
            self.empty_folder()
            for number in 1, 2, 3:
                self.upload([number])
            with contextlib.closing(sqlite3.connect(self.cache, isolation_level=None)) as database:
                database.executescript(f"DELETE FROM {table} WHERE number = 2; UPDATE {table} SET number = 2 WHERE number = 3")
            overwrite(self.cache, 0, bytes(16))
            self.assertSafe(self.mount(), [1, 2, 3])

    def test_new_server_that_meets_damage_under_open_files_rescues_them(self):
        self.upload(range(1, 6))
        fs = self.mount()
        files = {number: self.hold(fs.gsym(sample_id(number))) for number in range(1, 6)}
        self.spoil("results")
        restart(fs)
        for number, file in files.items():
            self.assertTrue(uncached(file) == result_of(number))

    def test_every_released_format_is_rescued(self):
        for fixture in SOURCE.glob("tests/fixtures/cache-*.db.xz"):
            self.cache = self.write(f"{fixture.name}/cache.db", lzma.decompress(read(fixture)))
            overwrite(self.cache, 0, bytes(16))
            fs = self.mount()
            self.assertEqual({number: (entry["published"], entry["pinned"]) for number, entry in self.entries().items()},
                             {1: (True, False), 2: (True, True), 3: (False, False)})
            self.assertIn(mark(2), read(fs.gsym(sample_id(2))))
            fs.stop()

    def test_limit_is_carried_over_too(self):
        self.upload([1], "--cache-size", "20G")
        overwrite(self.cache, 0, bytes(16))
        for _ in range(2):
            self.assertEqual(json.loads(self.command("cache", "stats", "--json").stdout)["limit_bytes"], 20 << 30)

    def test_rescue_with_less_free_disk_than_the_uploads_take_makes_its_own_room(self):
        self.small_disk(24)
        self.upload(range(1, 41), "--pin")
        self.spoil()
        self.fill_disk(but_kib=1500)
        self.assertSafe(self.mount(), range(1, 41))

    def test_so_does_that_of_many_small_ones_on_a_disk_that_is_quite_full(self):
        self.small_disk(24)
        self.kib = 20
        self.upload(range(1, 61))
        self.spoil()
        self.fill_disk()
        self.assertSafe(self.mount(), range(1, 61))

    def stall(self, free_kib=300):
        """Returns a mount whose rescue of 1 to 8 has no room."""
        self.small_disk(24)
        self.kib = 2 * KIB
        self.upload(range(1, 9))
        self.spoil()
        self.fill_disk(but_kib=free_kib)
        fs = self.mount()
        self.assertServed(fs, range(1, 9))
        # With a second name nothing is punched out of it, so that removals make no room.
        os.link(next(self.cache.parent.glob("*.rescue-*[0-9]")), self.cache.with_name("copy"))
        return fs

    def test_rescue_with_no_room_serves_from_the_old_file_and_ends_once_there_is_some(self):
        self.stall().stop()
        self.assertRegex(self.command("cache", "check", status=1).stderr, "rescue.*8")
        fs = self.mount()
        self.assertServed(fs, range(1, 9))
        self.assertEqual(sorted(self.entries()), list(range(1, 9)))
        self.assertEqual(sum(name.startswith("5a3b") for name in os.listdir(fs.point)), 8)
        self.assertEqual((fs.metric("cache_rescuing"), fs.metric("cache_uploads")), (8, 8))
        self.assertRegex(fs.log, "rescue waits.*full")
        self.filler.unlink()
        wait_until(lambda: fs.metric("cache_rescuing") == 0)
        self.assertSafe(fs, range(1, 9))

    def test_what_is_removed_or_replaced_during_a_rescue_stays_so(self):
        fs = self.stall(free_kib=400)
        fs.command("cache", "remove", sample_id(1))
        small = [self.write(f"small/{number}", shrunk_sample(number, self.kib)) for number in (2, 3)]
        self.command("cache", "add", *small)
        self.upload([4], edition=9, status=1)
        self.assertServed(fs, [4])
        self.assertEqual(fs.command("cache", "remove", sample_id(3)), [{"removed": 1}])
        self.assertEqual(sorted(self.entries()), [2, *range(4, 9)])
        fs.stop()
        self.filler.unlink()
        fs = self.mount()
        self.assertEqual(sorted(self.entries()), [2, *range(4, 9)])
        self.assertEqual(read(fs.gsym(sample_id(2))), self.converted(small[0]))
        self.assertErrno(errno.ENOENT, read, fs.gsym(sample_id(1)))

    def test_new_file_may_be_lost_too(self):
        fs = self.stall()
        fs.command("cache", "remove", sample_id(8))
        file = self.hold(fs.gsym(sample_id(1)))
        self.empty_folder()
        kill_server(fs)
        self.assertTrue(uncached(file) == result_of(1, self.kib))
        self.filler.unlink()
        wait_until(lambda: fs.metric("cache_rescuing") == 0 and os.path.exists(f"{self.cache}.sock"))
        file.close()
        self.assertSafe(fs, range(1, 8))

    def test_removal_lasts_though_the_new_file_is_deleted_and_the_mount_ends(self):
        fs = self.stall()
        fs.command("cache", "remove", sample_id(8))
        self.delete("")
        fs.command("cache", "list")
        fs.stop()
        self.filler.unlink()
        self.assertSafe(self.mount(), range(1, 8))

    def test_rescue_goes_on_after_each_signal(self):
        numbers = range(1, 151)
        self.upload(numbers, "--pin")
        self.spoil()
        size = size_of(self.cache)
        for share, number in (0.1, signal.SIGKILL), (0.3, signal.SIGKILL), (0.5, signal.SIGTERM):
            fs = self.mount()
            wait_until(lambda share=share: any(self.cache.parent.glob("cache.db.*-*")) and size_of(self.cache) > share * size)
            fs.process.send_signal(number)
            fs.process.wait()
            self.detach_leftovers()
        self.assertSafe(self.mount(), numbers)

    def test_rescue_that_an_earlier_release_left_unfinished_can_be_taken_up(self):
        self.upload([1], "--pin")
        self.upload([2])
        self.cache.rename(self.folder / "old")
        self.upload([1])
        self.upload([3, 4])
        (self.folder / "old").rename(f"{self.cache}.rescue-1")
        self.assertSafe(self.mount(), range(1, 5))
        self.assertTrue(self.entries()[1]["pinned"])

    def test_open_files_outlast_a_kill_when_two_old_files_have_the_same_numbers(self):
        self.small_disk(16)
        self.upload([1, 2])
        self.cache.rename(self.cache.with_name("old"))
        self.upload([3, 4])
        self.cache.rename(f"{self.cache}.rescue-2")
        self.cache.with_name("old").rename(f"{self.cache}.rescue-1")
        os.truncate(f"{self.cache}.lock", 0)
        self.fill_disk()
        fs = self.mount()
        files = {number: self.hold(fs.gsym(sample_id(number))) for number in range(1, 5)}
        for has_room in False, False, True, True:
            if has_room:
                self.filler.unlink(missing_ok=True)
                fs.command("cache", "check", status=None)
            kill_server(fs)
            for number, file in files.items():
                self.assertTrue(uncached(file) == result_of(number))
        for file in files.values():
            file.close()
        self.assertSafe(fs, range(1, 5))

    def test_open_files_outlast_damage_that_a_full_disk_hides_from_the_writer(self):
        self.small_disk(16)
        self.upload([1, 2, 3])
        fs = self.mount()
        files = {number: self.hold(fs.gsym(sample_id(number))) for number in (1, 2, 3)}
        os.kill(fs.server, signal.SIGSTOP)
        # Unless the log is empty, SQLite makes its index before it reads the header.
        with open(f"{self.cache}-wal", "ab") as log:
            log.write(bytes(PAGE))
        os.truncate(f"{self.cache}.lock", 0)
        self.fill_disk()
        os.rename(f"{self.cache}-shm", self.cache.with_name("still takes room"))
        overwrite(self.cache, 0, bytes(PAGE))
        kill_server(fs)
        for number, file in files.items():
            self.assertTrue(uncached(file) == result_of(number))
            file.close()
        self.filler.unlink()
        self.assertSafe(fs, [1, 2, 3])

    def test_server_that_does_not_own_the_cache_leaves_a_set_aside_file_alone(self):
        self.small_disk(16)
        self.upload([1, 2, 3])
        overwrite(self.cache, 0, bytes(PAGE))
        os.truncate(f"{self.cache}.lock", 0)
        self.fill_disk()
        fs = self.mount()
        os.kill(fs.server, signal.SIGSTOP)
        self.delete(".lock")
        with open(f"{self.cache}.lock", "w", encoding="utf-8") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            kill_server(fs)
            self.assertServed(fs, [1, 2, 3])
            fs.stop()
        self.filler.unlink()
        self.assertSafe(self.mount(), [1, 2, 3])

    def test_file_of_another_user_is_not_rescued(self):
        self.upload([1])
        self.cache.rename(f"{self.cache}.rescue-1")
        os.chown(f"{self.cache}.rescue-1", 5001, 5001)
        self.assertEqual(self.entries(), {})


class Losses(RescueCase):
    def assertLost(self, fs, number):
        wait_until(lambda: f"lost {sample_id(number)}" in fs.log)
        fs.stop()
        self.assertIn(sample_id(number), self.command("cache", "check", status=1).stderr)
        self.command("cache", "check")

    def test_loss_in_a_rescue_is_logged_by_id_and_fails_the_next_check(self):
        self.upload([1, 2, 3])
        self.spoil_bytes_of(2)
        self.spoil()
        self.assertLost(self.mount(), 2)
        self.assertEqual(sorted(self.entries()), [1, 3])

    def test_so_is_one_that_a_reader_finds(self):
        self.upload([1])
        self.spoil_bytes_of(1)
        fs = self.mount()
        self.assertErrno(errno.EIO, read, fs.gsym(sample_id(1)))
        self.assertLost(fs, 1)

    def test_check_fails_at_once_after_a_reader_has_found_one(self):
        self.upload([1])
        self.spoil_bytes_of(1)
        fs = self.mount()
        self.assertErrno(errno.EIO, read, fs.gsym(sample_id(1)))
        self.assertIn(sample_id(1), self.command("cache", "check", status=1).stderr)

    def test_so_is_one_whose_rows_are_gone(self):
        self.upload([1])
        pages = root_pages(self.cache)
        for table in "results", "spares", "notes":
            overwrite(self.cache, pages[table], GARBAGE)
        self.assertLost(self.mount(), 1)

    def test_result_that_can_be_made_again_is_logged_and_fails_no_check(self):
        fs = self.mount()
        build_id = install_sample(self.debug, 1, KIB)
        read(fs.gsym(build_id))
        self.upload([2])
        fs.stop()
        overwrite(self.cache, root_pages(self.cache)["results"], GARBAGE)
        fs = self.mount()
        wait_until(lambda: "going on with a new file" in fs.log)
        self.assertIn(f"lost {build_id}", fs.log)
        self.assertServed(fs, [1, 2])
        fs.stop()
        self.command("cache", "check")

    def test_any_damaged_page_costs_only_uploads_that_are_then_named(self):
        dice, numbers = self.random(), range(1, 9)
        self.upload(numbers)
        whole = read(self.cache)
        # The first page can be made to look like that of a newer release, which is refused.
        for page in dice.sample(range(1, len(whole) // PAGE), 30):
            self.empty_folder()
            self.cache.write_bytes(whole)
            size = dice.choice([1, 100, PAGE])
            overwrite(self.cache, page * PAGE + dice.randrange(PAGE - size + 1), dice.randbytes(size))
            checked = self.command("cache", "check", status=None)
            lost = set(numbers) - self.entries().keys()
            # A page has parts of eight chunks at most, and these results have five each.
            self.assertLessEqual(len(lost), 3, page)
            self.assertIn(checked.returncode, [1] if lost else [0, 1])
            for number in lost:
                self.assertIn(f"lost {sample_id(number)}", checked.stderr, page)
            self.assertEqual(json.loads(self.command("cache", "check", "--json").stdout)["checked"], len(numbers) - len(lost))

    def test_adding_it_again_makes_the_loss_good(self):
        self.upload([1])
        self.spoil_bytes_of(1)
        self.spoil()
        self.assertIn(f"lost {sample_id(1)}", self.command("cache", "list").stderr)
        self.upload([1])
        self.command("cache", "check")

    def test_restart_that_loses_something_fails(self):
        for size in 0, 400 << 10:
            self.empty_folder()
            self.upload([1, 2])
            self.upload([3])
            fs = self.mount()
            file = self.hold(fs.gsym(sample_id(3)))
            os.truncate(self.cache, size)
            self.assertRegex(restart(fs, status=1).stderr, "lost")
            self.assertErrno(errno.EIO, uncached, file)
            self.command("cache", "check", status=1)
            restart(fs)
            file.close()
            fs.stop()


class Deleted(RescueCase):
    def test_restarts_and_kills_at_once_after_a_deletion(self):
        numbers = range(1, 61)
        self.upload(numbers, "--pin")
        fs = self.mount()
        file = self.hold(fs.gsym(sample_id(60)))
        for replace in restart, kill_server:
            for delete in lambda: self.delete(""), self.empty_folder:
                delete()
                for _ in range(3):
                    replace(fs)
                    self.assertTrue(uncached(file) == result_of(60))
        file.close()
        self.assertSafe(fs, numbers)

    def test_deletion_on_a_nearly_full_disk(self):
        self.small_disk(20)
        numbers = range(1, 31)
        self.upload(numbers, "--pin")
        fs = self.mount()
        files = {number: self.hold(fs.gsym(sample_id(number))) for number in numbers}
        self.fill_disk(but_kib=1500)
        self.delete("")
        fs.command("cache", "check")
        for number, file in files.items():
            self.assertTrue(uncached(file) == result_of(number))
            file.close()
        self.assertSafe(fs, numbers)

    def test_file_that_was_only_moved_is_left_as_it_is(self):
        self.small_disk(8)
        self.upload(range(1, 9))
        fs = self.mount()
        whole = read(self.cache)
        self.fill_disk(but_kib=1000)
        backup = self.cache.rename(self.cache.with_name("backup"))
        fs.command("cache", "check", status=1)
        self.filler.unlink()
        self.assertSafe(fs, range(1, 9))
        self.assertTrue(read(backup) == whole)

    def test_file_may_be_moved_back_during_its_rescue(self):
        self.small_disk(16)
        self.upload(range(1, 9))
        fs = self.mount()
        file = self.hold(fs.gsym(sample_id(8)))
        self.fill_disk(but_kib=300)
        backup = self.cache.rename(self.cache.with_name("backup"))
        fs.command("cache", "list")
        backup.rename(self.cache)
        self.filler.unlink()
        fs.command("cache", "list")
        self.assertTrue(uncached(file) == result_of(8))
        file.close()
        self.assertNotIn("lost", fs.log)
        self.assertSafe(fs, range(1, 9))

    def end_with_no_server(self):
        self.upload(range(1, 21))
        fs = self.mount()
        self.break_program()
        kill_server(fs)
        self.delete("")
        return fs

    def test_mount_that_ends_with_no_server_starts_a_last_one(self):
        for end in lambda fs: fs.process.terminate(), lambda fs: run("umount", "-l", "--no-canonicalize", fs.point):
            fs = self.end_with_no_server()
            end(fs)
            wait_until(lambda fs=fs: "a last server" in fs.log)
            self.install_program(GSYMFS)
            self.assertEqual(fs.process.wait(60), 0, fs.log)
            self.assertSafe(self.mount(), range(1, 21))

    def test_and_fails_if_none_starts(self):
        fs = self.end_with_no_server()
        fs.process.terminate()
        self.assertEqual(fs.process.wait(60), 1)
        self.assertIn("lost what the deleted cache held", fs.log)

    def test_restart_while_a_command_has_the_emptied_folder(self):
        self.upload(range(1, 6))
        fs = self.mount()
        files = {number: self.hold(fs.gsym(sample_id(number))) for number in range(1, 6)}
        # The old server must not make a new file first.
        os.kill(server := fs.server, signal.SIGSTOP)
        self.empty_folder()
        paths = [self.write(f"more/{number}", sample(number, KIB)) for number in range(6, 21)]
        adding = subprocess.Popen([GSYMFS, "cache", "add", "--cache", self.cache, *paths], stdout=subprocess.PIPE,
                                  stderr=subprocess.DEVNULL)
        self.addCleanup(adding.kill)
        adding.stdout.readline()
        adding.send_signal(signal.SIGSTOP)
        os.kill(server, signal.SIGCONT)
        restart(fs)
        for number, file in files.items():
            self.assertTrue(uncached(file) == result_of(number))
        self.assertServed(fs, range(1, 6))
        adding.send_signal(signal.SIGCONT)
        adding.communicate(timeout=60)
        self.assertEqual(adding.returncode, 0)
        wait_until(lambda: fs.metric("cache_rescuing") == 0 and os.path.exists(f"{self.cache}.sock"))
        for number, file in files.items():
            self.assertTrue(uncached(file) == result_of(number))
            file.close()
        self.assertSafe(fs, range(1, 21))

    def test_log_deleted_just_after_a_conversion(self):
        self.upload([1])
        fs = self.mount()
        for number, replace in (2, restart), (3, kill_server):
            file = self.hold(fs.gsym(install_sample(self.debug, number, KIB)))
            fs.command("cache", "stats")
            self.delete("-wal")
            replace(fs)
            self.assertTrue(uncached(file) == result_of(number))
        self.assertEqual(fs.command("cache", "check"), [{"checked": 3, "damaged": []}])

    def test_mount_that_ends_on_a_full_disk_saves_the_deleted_file_for_the_next(self):
        self.small_disk(24)
        self.kib = 2 * KIB
        self.upload(range(1, 13))
        fs = self.mount()
        self.fill_disk()
        self.delete("")
        fs.command("cache", "stats")
        fs.process.terminate()
        self.assertEqual(fs.process.wait(60), 0, fs.log)
        self.assertIn("left to the next", fs.log)
        self.filler.unlink()
        self.assertSafe(self.mount(), range(1, 13))

    def test_mount_that_cannot_save_it_says_what_is_lost(self):
        self.upload([1, 2, 3])
        fs = self.mount()
        os.kill(fs.server, signal.SIGSTOP)
        shutil.rmtree(self.cache.parent)
        self.cache.parent.write_text("no folder")
        os.kill(fs.server, signal.SIGCONT)
        fs.process.terminate()
        self.assertEqual(fs.process.wait(60), 1)
        for number in 1, 2, 3:
            self.assertIn(f"lost {sample_id(number)}", fs.log)

    def test_keeper_waits_for_a_rescue_that_takes_long(self):
        numbers = range(1, 101)
        self.upload(numbers)
        fs = self.mount()
        server = fs.server
        self.delete("")
        fs.process.terminate()
        # The server gets little time, for longer than the keeper waits for one that says nothing.
        with contextlib.suppress(ProcessLookupError):
            for _ in range(22):
                os.kill(server, signal.SIGSTOP)
                time.sleep(0.25)
                os.kill(server, signal.SIGCONT)
                time.sleep(0.001)
        self.assertEqual(fs.process.wait(60), 0, fs.log)
        self.assertNotIn("does not end", fs.log)
        self.assertSafe(self.mount(), numbers)

    def test_mount_may_end_at_any_moment_of_a_rescue(self):
        numbers = range(1, 101)
        self.upload(numbers, kib=20)
        whole = read(self.cache)
        for pause in range(0, 40, 2):
            self.empty_folder()
            self.cache.write_bytes(whole)
            fs = self.mount()
            self.delete("")
            noticing = self.start(GSYMFS, "cache", "list", "--cache", self.cache)
            time.sleep(pause / 1000)
            fs.process.terminate()
            self.assertEqual(fs.process.wait(60), 0, fs.log)
            noticing.wait(60)
            self.assertEqual(sorted(self.entries()), list(numbers), fs.log)
