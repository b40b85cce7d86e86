"""What the cache keeps, what it lets go of, and how it takes damage and full disks."""
import contextlib
import errno
import lzma
import mmap
import os
import re
import shutil
import sqlite3

from fixtures.formats import back_to_format_1
from support import mount
from support.base import SOURCE, gsymfs, run, wait_until
from support.mount import Mount, read
from support.programs import objcopy
from support.samples import id_path, install_sample, mark, sample, sample_id, source_name

KIB = 300  # so that a cache of 2 MiB holds five or six results


class CacheCase(mount.TestCase):
    def command(self, *words, **options):
        return gsymfs(*words, "--cache", self.cache, "--debug-dir", self.debug, **options)

    def cached(self, fs):
        """The numbers of the samples that have a result."""
        return sorted(int(entry["build_id"][-8:], 16) for entry in fs.command("cache", "list")[0])

    def use(self, fs, *numbers):
        for number in numbers:
            if not fs.gsym(sample_id(number)).exists():
                install_sample(self.debug, number, KIB)
            self.assertIn(mark(number), read(fs.gsym(sample_id(number))))
            fs.command("cache", "stats")

    def disk_use(self):
        return sum(path.stat().st_size for path in self.cache.parent.glob("cache.db*") if "shm" not in path.name)

    def upload(self, number, *flags, **options):
        return self.command("cache", "add", *flags, self.write(f"uploads/{number}", sample(number, KIB)), **options)

    def database(self):
        return contextlib.closing(sqlite3.connect(self.cache, isolation_level=None))


class Eviction(CacheCase):
    def test_least_recently_used_goes_and_the_file_shrinks(self):
        fs = self.mount("--cache-size", "2M")
        for number in range(2, 13):
            self.use(fs, 1, number)
        kept = self.cached(fs)
        self.assertEqual(kept, [1, *range(14 - len(kept), 13)])
        self.assertIn(len(kept), (4, 5, 6))
        wait_until(lambda: self.disk_use() <= 2 << 20)
        fs.stop()
        self.mount("--cache-size", "1M")
        wait_until(lambda: self.disk_use() <= 1 << 20)

    def test_path_result_whose_source_is_gone_goes_first(self):
        fs = self.mount("--cache-size", "2M")
        self.use(fs, 1, 2, 3)
        gone = self.write("gone", sample(99, KIB))
        read(fs.gsym(gone))
        gone.unlink()
        number = 4
        while fs.metric("cache_evictions_total") == 0:
            self.use(fs, number)
            number += 1
        self.assertEqual(self.cached(fs), list(range(1, number)))

    def test_ids_that_cannot_be_made_again_are_protected_up_to_half(self):
        fs = self.mount("--cache-size", "2M")
        self.use(fs, 1, 2, 3, 4, 5)
        for number in range(1, 6):
            id_path(self.debug, sample_id(number)).unlink()
        self.use(fs, *range(10, 20))
        self.assertEqual([number for number in self.cached(fs) if number < 10], [3, 4, 5])
        self.assertEqual(re.findall(r"evicted (\w+), which cannot be made again", fs.log), [sample_id(1), sample_id(2)])

    def test_pinned_results_stay_whatever_else_comes(self):
        uploads = [self.write(f"uploads/{number}", sample(number, KIB)) for number in range(1, 5)]
        fs = self.mount("--cache-size", "2M")
        fs.command("cache", "add", "--pin", *uploads)
        self.use(fs, *range(10, 16))
        fs.command("cache", "prune", "--cache-size", "128K")
        fs.command("cache", "remove", "--all")
        fs.command("cache", "remove", uploads[0].parent, status=1)
        self.assertEqual(self.cached(fs), [1, 2, 3, 4])
        fs.command("cache", "remove", sample_id(1).upper())
        self.assertEqual(self.cached(fs), [2, 3, 4])

    def test_open_and_mapped_files_outlast_eviction_replacement_and_removal(self):
        wanted = self.converted(id_path(self.debug, install_sample(self.debug, 1, KIB)))
        fs = self.mount("--cache-size", "2M")
        ways = (lambda: self.use(fs, *range(10, 18)), lambda: fs.command("cache", "remove", sample_id(1)),
                lambda: fs.command("cache", "add", self.write("new", sample(1, KIB, edition=2))))
        for way in ways:
            self.use(fs, 1)
            with open(fs.gsym(sample_id(1)), "rb", buffering=0) as file:
                view = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            way()
            fs.command("cache", "prune")
            with view:
                self.assertEqual(view[:], wanted)
        self.assertIn(source_name(2), read(fs.gsym(sample_id(1))))

    def test_result_too_large_for_the_cache_is_still_served(self):
        fs = self.mount("--cache-size", "256K")
        small = install_sample(self.debug, 2)
        read(fs.gsym(small))
        self.use(fs, 1, 1)
        self.assertEqual((self.cached(fs), fs.conversions), ([2], 2))
        self.assertIn("served but not kept: there is no room", fs.log)
        self.assertIn("--cache-size", self.command("cache", "add", self.write("app", sample(3, KIB)), status=1).stderr)

    def test_nothing_is_evicted_for_a_result_that_does_not_fit_anyway(self):
        fs = self.mount("--cache-size", "2M")
        self.use(fs, 1, 2, 3, 4)
        with open(fs.gsym(sample_id(1)), "rb"), open(fs.gsym(sample_id(2)), "rb"):
            read(fs.gsym(install_sample(self.debug, 5, 1600)))
            self.assertEqual(self.cached(fs), [1, 2, 3, 4])

    def test_size_too_small_for_any_cache_evicts_nothing_and_is_not_remembered(self):
        self.upload(1, "--cache-size", "2M")
        self.assertIn("too small", self.command("cache", "prune", "--cache-size", "500", status=1).stderr)
        fs = self.mount("--cache-size", "500")
        self.assertIn("too small", fs.log)
        fs.command("cache", "prune")
        fs.stop()
        fs = self.mount()
        self.assertEqual((self.cached(fs), fs.command("cache", "stats")[0]["limit_bytes"]), ([1], 2 << 20))


class LostFiles(CacheCase):
    def test_upload_fails_while_a_reader_keeps_it_from_being_synced(self):
        fs = self.mount()
        self.upload(1)
        with self.database() as database:
            database.execute("BEGIN")
            database.execute("SELECT count(*) FROM results").fetchall()
            self.assertIn("cannot be synced", self.upload(2, status=1).stderr)
        self.upload(2)
        self.assertEqual(self.cached(fs), [1, 2])

    def test_deleted_files_are_made_again_with_the_uploads(self):
        for suffixes in [""], ["-wal"], ["-shm"], ["", "-wal", "-shm", ".lock"]:
            with self.subTest(suffixes=suffixes):
                fs = self.mount()
                self.upload(1, "--pin")
                for suffix in suffixes:
                    os.unlink(f"{self.cache}{suffix}")
                self.upload(2)
                fs.kill()
                self.detach_leftovers()
                listed = self.command("cache", "list").stdout
                shutil.rmtree(self.cache.parent)
                self.assertEqual(sorted(line.split()[0] for line in listed.splitlines()), [sample_id(1), sample_id(2)])

    def test_mount_takes_over_the_cache_that_a_command_made_in_a_deleted_folder(self):
        fs = self.mount()
        self.upload(1, "--pin")
        wanted = self.converted(self.folder / "uploads/1")
        with open(fs.gsym(sample_id(1)), "rb", buffering=0) as file:
            other = self.folder / "other/cache.db"
            gsymfs("cache", "add", self.write("two", sample(2, KIB)), "--cache", other)
            self.cache.parent.rename(self.folder / "gone")
            other.parent.rename(self.cache.parent)
            shutil.rmtree(self.folder / "gone")
            read(fs.gsym(install_sample(self.debug, 3)))
            wait_until(lambda: "going on with a new file" in fs.log)
            self.assertEqual(file.read(), wanted)
        self.assertIn(mark(2), read(fs.gsym(sample_id(2))))
        wait_until(self.cache.with_suffix(".db.sock").exists)
        self.assertEqual(self.cached(fs), [1, 2, 3])
        fs.stop()
        self.assertEqual(self.cached(self.mount()), [1, 2, 3])


class Commands(CacheCase):
    def check_commands(self):
        digits = install_sample(self.debug, 1)
        paths = [self.write(f"bin/{name}", sample(number)) for number, name in ((2, "a"), (3, os.fsdecode(b"sub/b'\xff")))]
        self.write("bin/notes", "text")
        done = self.command("warm", f"{digits.upper()}.gsym", "bin/", sample_id(9), cwd=self.folder, status=1)
        self.assertEqual(sorted(line.split()[0] for line in done.stdout.splitlines()), [sample_id(n) for n in (1, 2, 3)])
        self.assertRegex(done.stderr, f"no source has ID {sample_id(9)}\n(.|\n)*3 cached, 1 failed")
        self.command("cache", "add", self.write("upload", sample(4)))
        listed = {line.split()[0]: line.split()[1] for line in self.command("cache", "list").stdout.splitlines()}
        self.assertEqual(listed, {sample_id(1): "ID", sample_id(2): "path", sample_id(3): "path", sample_id(4): "ID"})
        self.assertRegex(self.command("cache", "stats").stdout, r"results: +4\nids: +2\n")
        self.assertEqual(self.command("cache", "check", "--json").stdout, '{"checked": 4, "damaged": []}\n')
        paths[1].unlink()
        (self.folder / "upload").unlink()
        self.assertEqual(self.command("cache", "prune", "--json").stdout, '{"removed": 1}\n')
        self.assertEqual(self.command("cache", "remove", "--json", digits).stdout, '{"removed": 1}\n')
        self.assertIn("has nothing for it", self.command("cache", "remove", digits, status=1).stderr)
        return paths[0]

    def test_commands_work_with_no_mount(self):
        warmed = self.check_commands()
        fs = self.mount()
        self.assertIn(mark(2), read(fs.gsym(warmed)))
        self.assertIn(mark(4), read(fs.gsym(sample_id(4))))
        self.assertEqual(fs.conversions, 0)

    def test_commands_go_through_the_mount(self):
        self.cache = self.folder / ("long" * 40) / "cache.db"
        fs = self.mount()
        warmed = self.check_commands()
        read(fs.gsym(warmed))
        self.assertEqual(fs.conversions, 4)
        fs.command("cache", "remove", f"{warmed.parent}/")
        self.assertEqual(self.cached(fs), [4])

    def test_upload_needs_an_id_and_does_not_spoil_a_better_result(self):
        whole = self.write("whole", sample(1))
        self.command("cache", "add", whole)
        self.assertIn(" full ", self.command("cache", "add", objcopy(whole, self.folder / "stripped", "--strip-debug")).stdout)
        nameless = objcopy(whole, self.folder / "nameless", "--remove-section=.note.gnu.build-id")
        self.assertIn("no build ID", self.command("cache", "add", nameless, status=1).stderr)

    def test_wrong_usage_removes_nothing(self):
        self.command("cache", "add", self.write("app", sample(1)))
        for words in ["remove"], ["remove", ""], ["remove", "--all", "x"], ["prune", "x"], ["list", "--pin"], ["add"]:
            self.command("cache", *words, status=2)
        self.assertIn("did you mean list?", self.command("cache", "lsit", status=2).stderr)
        self.assertIn(sample_id(1), self.command("cache", "list").stdout)

    def test_file_named_as_the_cache_by_a_slip_is_left_alone(self):
        program = self.write("slip/app", sample(1))
        self.assertIn("not a cache", gsymfs("cache", "add", "--cache", program, program, status=1).stderr)
        self.assertEqual([read(path) for path in program.parent.iterdir()], [sample(1)])

    def test_upload_made_with_other_options_is_explained(self):
        self.command("cache", "add", self.write("app", sample(1)))
        self.assertIn("options v1, and this server has v1-callsites", self.mount("--call-sites").info(sample_id(1)))

    def test_folder_with_a_mount_in_it_is_walked_without_the_mount(self):
        install_sample(self.debug, 1)
        self.write("home/app", sample(2))
        fs = self.mount("--debug-dir", self.debug, name="home/gsym")
        self.assertEqual([line["build_id"] for line in fs.command("warm", self.folder / "home")], [sample_id(2)])
        self.assertEqual(fs.conversions, 1)

    def test_second_mount_is_refused_and_told_of_the_first(self):
        fs = self.mount()
        with self.assertRaisesRegex(AssertionError, rf"in use by the mount at {fs.point} \(process {fs.process.pid}\)"):
            Mount(self.folder / "second", self.cache)


class Damage(CacheCase):
    def fill(self):
        digits = install_sample(self.debug, 1, KIB)
        self.command("warm", digits)
        return digits, self.converted(id_path(self.debug, digits))

    def spoil_a_chunk(self):
        with self.database() as database:
            key, data = database.execute("SELECT key, data FROM chunks ORDER BY key LIMIT 1 OFFSET 2").fetchone()
            database.execute("UPDATE chunks SET data = ? WHERE key = ?", (data[:9] + bytes([data[9] ^ 1]) + data[10:], key))

    def test_damaged_chunk_is_never_served_and_is_made_again(self):
        digits, wanted = self.fill()
        self.spoil_a_chunk()
        fs = self.mount()
        with open(fs.gsym(digits), "rb") as file:
            self.assertErrno(errno.EIO, file.read)
            self.assertEqual(read(fs.gsym(digits)), wanted)
        self.assertEqual((fs.conversions, fs.metric("cache_damaged_total")), (1, 1))
        self.assertEqual(fs.command("cache", "check"), [{"checked": 1, "damaged": []}])

    def test_check_finds_and_drops_a_damaged_result(self):
        digits, _ = self.fill()
        self.spoil_a_chunk()
        self.assertIn(digits, self.command("cache", "check", status=1).stdout)
        self.assertRegex(self.command("cache", "check").stdout, "checked: +0")

    def test_damaged_database_is_set_aside(self):
        # The second takes every record of what the cache held, so that might have been an upload.
        for start, end, status in (0, 100, 0), (8192, 8192 * 12, 1), (8192 * 14, 8192 * 30, 0):
            with self.subTest(start=start):
                digits, wanted = self.fill()
                content = bytearray(read(self.cache))
                content[start:end] = b"\xa5" * (end - start)
                self.cache.write_bytes(content)
                fs = self.mount()
                with contextlib.suppress(OSError):
                    self.assertEqual(read(fs.gsym(digits)), wanted)
                aside, = wait_until(lambda: list(self.cache.parent.glob("*.damaged-*[0-9]")))
                self.assertEqual(read(fs.gsym(digits)), wanted)
                self.assertEqual(read(aside)[start:end], content[start:end])
                self.assertIn(f"set aside as {aside}", fs.log)
                fs.stop()
                self.command("cache", "check", status=status)
                shutil.rmtree(self.cache.parent)

    def test_id_that_leads_to_another_result_is_not_served_and_uploads_survive(self):
        self.upload(1, "--pin")
        self.upload(2)
        with self.database() as database:
            database.execute("UPDATE ids SET result = 2 WHERE result = 1")
        fs = self.mount("--miss-ttl", "0")
        with contextlib.suppress(FileNotFoundError):
            self.assertNotIn(mark(2), read(fs.gsym(sample_id(1))))
        wait_until(lambda: "carried over: 2" in fs.log)
        self.assertEqual([(entry["build_id"], entry["pinned"]) for entry in fs.command("cache", "list")[0]],
                         [(sample_id(1), True), (sample_id(2), False)])
        self.assertIn(mark(1), read(fs.gsym(sample_id(1))))

    def test_damaged_page_costs_only_the_upload_that_it_holds(self):
        for number in 1, 2, 3:
            self.upload(number, "--pin")
        content = bytearray(read(self.cache))
        middle = len(content) // 2 // 8192 * 8192
        content[middle:middle + 8192] = b"\xa5" * 8192
        self.cache.write_bytes(content)
        self.command("cache", "check", status=1)
        fs = self.mount()
        self.assertEqual(self.cached(fs), [1, 3])
        self.assertEqual(read(fs.gsym(sample_id(3))), self.converted(self.folder / "uploads/3"))

    def test_newer_and_foreign_databases_are_refused_untouched(self):
        self.fill()
        for pragma, cause in ("user_version = 999", "newer release"), ("application_id = 7", "another program's"):
            with self.database() as database:
                database.execute(f"PRAGMA {pragma}")
            content = read(self.cache)
            with self.assertRaisesRegex(AssertionError, cause):
                self.mount()
            self.assertIn(cause, self.command("cache", "prune", status=1).stderr)
            self.assertEqual(read(self.cache), content)

    def small_disk(self):
        self.cache.parent.mkdir()
        run("mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", self.cache.parent)

    def test_full_disk_costs_only_the_keeping(self):
        self.small_disk()
        fs = self.mount()
        self.use(fs, 1)
        wait_until(lambda: os.path.getsize(f"{self.cache}-wal") == 0)
        run("dd", "if=/dev/zero", f"of={self.cache.parent}/filler", "bs=4k", status=1)
        self.use(fs, 2, 3, 1)
        self.assertRegex(fs.log, "served but not kept: .*full")
        (self.cache.parent / "filler").unlink()
        self.use(fs, 4)
        self.assertEqual(self.cached(fs), [1, 4])
        self.assertEqual(fs.command("cache", "check"), [{"checked": 2, "damaged": []}])

    def fill_disk(self):
        run("dd", "if=/dev/zero", f"of={self.cache.parent}/filler", "bs=4k", "oflag=append", "conv=notrunc", status=1)

    def test_removing_works_on_a_full_disk(self):
        self.small_disk()
        for is_mounted in False, True:
            with self.subTest(is_mounted=is_mounted):
                (self.cache.parent / "filler").unlink(missing_ok=True)
                for number in range(1, 4):
                    self.upload(number)
                self.command("warm", install_sample(self.debug, 4, KIB))
                if is_mounted:
                    self.mount()
                for words, left in (["remove", sample_id(1)], 3), (["prune", "--cache-size", "900K"], 2), (["remove", "--all"], 0):
                    self.fill_disk()
                    self.command("cache", *words)
                    self.assertRegex(self.command("cache", "stats").stdout, f"results: +{left}\n")
                self.assertLess(self.cache.stat().st_size, 200 << 10)

    def test_mount_that_started_on_a_full_disk_writes_once_there_is_room(self):
        self.small_disk()
        self.cache = self.write(self.cache, lzma.decompress(read(SOURCE / "tests/fixtures/cache-1.db.xz")))
        self.fill_disk()
        fs = self.mount()
        self.assertIn(mark(2), read(fs.gsym(sample_id(2))))
        self.assertIn("cannot write the cache", fs.log)
        (self.cache.parent / "filler").unlink()
        self.upload(4)
        self.assertEqual(self.cached(fs), [1, 2, 3, 4])

    def test_mount_starts_on_a_full_or_read_only_disk(self):
        self.small_disk()
        digits, wanted = self.fill()
        id_path(self.debug, digits).unlink()
        run("dd", "if=/dev/zero", f"of={self.cache.parent}/filler", "bs=4k", status=1)
        for number, mode in (2, "rw"), (3, "ro"):
            run("mount", "-o", f"remount,{mode}", self.cache.parent)
            fs = self.mount()
            self.assertEqual(read(fs.gsym(digits)), wanted)
            self.assertIn(mark(number), read(fs.gsym(install_sample(self.debug, number))))
            wait_until(lambda: "not kept" in fs.log)
            fs.stop()


class Releases(CacheCase):
    def test_cache_of_every_released_format_opens_whole(self):
        fixtures = sorted(SOURCE.glob("tests/fixtures/cache-*.db.xz"))
        self.command("cache", "stats")
        with self.database() as database:
            self.assertEqual(len(fixtures), database.execute("PRAGMA user_version").fetchone()[0])
        for fixture in fixtures:
            self.cache = self.write(f"{fixture.name}/cache.db", lzma.decompress(read(fixture)))
            fs = self.mount()
            self.assertEqual(fs.command("cache", "check"), [{"checked": 3, "damaged": []}])
            entries = {entry["build_id"]: (entry["published"], entry["pinned"]) for entry in fs.command("cache", "list")[0]}
            self.assertEqual(entries, {sample_id(1): (True, False), sample_id(2): (True, True), sample_id(3): (False, False)})
            for number in 1, 2:
                self.assertRegex(run("llvm-gsymutil-22", fs.gsym(sample_id(number))).stdout,
                                 f'"{mark(number).decode()}"\nLineTable:\n +0x\\w+ /src/sample.c:3\n')
                self.assertRegex(fs.info(sample_id(number)), "quality: +full")
            fs.stop()

    def test_result_of_an_older_converter_is_redone_only_while_its_source_exists(self):
        for number in 1, 2:
            self.command("warm", install_sample(self.debug, number))
        with self.database() as database:
            back_to_format_1(database)
            database.execute("UPDATE results SET revision = 0, variant = 'r0'")
        id_path(self.debug, sample_id(2)).unlink()
        fs = self.mount()
        self.use(fs, 1, 2, 1, 2)
        self.assertEqual((fs.conversions, self.cached(fs)), (1, [1, 2]))
