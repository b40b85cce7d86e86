"""Commands as guests of the cache: what they keep, whom they wait for, and what they may not decide."""
import contextlib
import errno
import json
import os
import pathlib
import shutil
import sqlite3
import subprocess

from support import mount
from support.base import BUILD, GSYMFS, gsymfs, run, symbol_address, wait_until
from support.mount import read, status_of
from support.programs import build_elf, objcopy
from support.samples import install_sample, mark, sample, sample_id
from support.servers import MockServer

AS_NOBODY = "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"


class TestCase(mount.TestCase):
    def setUp(self):
        super().setUp()
        self.address = hex(symbol_address(self.write("model", sample(0)), mark(0).decode()))
        self.server = MockServer(self)

    def words(self, module, *flags):
        return "lookup", module, self.address, "--cache", self.cache, "--debug-dir", self.debug, *flags

    def assertNames(self, number, module, *flags, lines=True, **options):
        done = gsymfs(*self.words(module, *flags), **options)
        self.assertEqual((done.stdout, done.stderr), (f"{self.address}: {mark(number).decode()}{' at /src/sample.c:3' * lines}\n", ""))

    def assertKept(self, number, module, *flags):
        """No worker can do anything in so little time."""
        self.assertNames(number, module, *flags, "--max-job-time", "0.000001")

    def entries(self):
        return json.loads(gsymfs("cache", "list", "--json", "--cache", self.cache).stdout)

    def stripped(self, number):
        return objcopy(self.write("whole", sample(number)), self.folder / f"bin/{number}", "--strip-debug")


class Keeping(TestCase):
    def test_second_question_needs_no_worker(self):
        for number, module in (1, self.write("app", sample(1))), (2, install_sample(self.debug, 2)):
            self.assertIn("took more than", gsymfs(*self.words(module, "--max-job-time", "0.000001"), status=1).stderr)
            self.assertNames(number, module)
            self.assertKept(number, module)
        self.assertFalse(pathlib.Path(f"{self.cache}.inbox").exists())
        self.assertEqual([(entry["build_id"], entry["published"]) for entry in sorted(self.entries(), key=lambda entry: entry["build_id"])],
                         [(sample_id(1), False), (sample_id(2), False)])

    def test_changed_file_is_converted_again(self):
        for marked in 1, 7:
            self.assertNames(marked, self.write("app", sample(1, marked=marked)))

    def test_no_cache_keeps_and_reads_nothing(self):
        self.assertNames(1, self.write("app", sample(1)), "--no-cache")
        self.assertFalse(self.cache.parent.exists())
        gsymfs("cache", "add", self.folder / "app", "--cache", self.cache)
        self.assertNames(1, sample_id(1))
        gsymfs(*self.words(sample_id(1), "--no-cache"), status=1)

    def test_variable_names_the_cache_for_every_command(self):
        env = {"GSYMFS_CACHE": str(self.cache)}
        gsymfs("cache", "add", self.write("app", sample(1)), env=env)
        self.assertEqual(gsymfs("addr2line", "-fe", sample_id(1), self.address, env=env).stdout.split()[0], mark(1).decode())

    def test_each_file_of_a_server_is_downloaded_once(self):
        self.server.offer(sample_id(1), read(objcopy(self.write("whole", sample(1)), self.folder / "only", "--only-keep-debug")))
        self.server.offer(sample_id(1), read(self.stripped(1)), "executable")
        self.server.offer(sample_id(2), read(self.stripped(2)), "executable")
        flags = "--debuginfod", self.server.url
        for _ in range(2):
            self.assertNames(1, sample_id(1), *flags)
            self.assertNames(1, self.folder / "bin/1", *flags)
            self.assertNames(2, sample_id(2), *flags, lines=False)
            offset = gsymfs("lookup", sample_id(1), "--offset", hex(int(self.address, 16) - 0x400000), "--cache", self.cache, *flags)
            self.assertIn(mark(1).decode(), offset.stdout)
        self.assertEqual([self.server.paths().count(path) for path in self.server.routes], [1, 1, 1])

    def test_damaged_result_is_made_again(self):
        self.assertNames(1, self.write("app", sample(1)))
        with contextlib.closing(sqlite3.connect(self.cache)) as database, database:
            database.execute("UPDATE chunks SET data = zeroblob(length(data))")
        self.assertNames(1, self.folder / "app")
        self.assertKept(1, self.folder / "app")

    def test_cache_with_a_damaged_header_is_used_again(self):
        self.assertNames(1, self.write("app", sample(1)))
        with open(self.cache, "r+b") as file:
            file.write(bytes(100))
        self.assertEqual(gsymfs(*self.words(self.write("other", sample(2)))).stderr.count("is set aside"), 1)
        self.assertKept(2, self.folder / "other")

    def test_limit_of_the_cache_holds(self):
        gsymfs("warm", self.write("first", sample(99)), "--cache", self.cache, "--cache-size", "1M")
        for number in range(1, 7):
            self.assertNames(number, self.write(f"app{number}", sample(number, 300)))
        self.assertLessEqual(sum(entry["size"] for entry in self.entries()), 1 << 20)
        self.assertKept(6, self.folder / "app6")

    def test_upload_that_commands_use_is_not_pruned_as_unused(self):
        gsymfs("cache", "add", *(self.write(f"app{number}", sample(number)) for number in (1, 2)), "--cache", self.cache)
        with contextlib.closing(sqlite3.connect(self.cache)) as database, database:
            database.execute("UPDATE uses SET used = 1000000")
        self.assertNames(1, sample_id(1))
        gsymfs("cache", "prune", "--older-than", "1d", "--cache", self.cache)
        self.assertEqual([entry["build_id"] for entry in self.entries()], [sample_id(1)])

    def test_file_that_is_no_cache_is_left_alone_and_named(self):
        self.write(self.cache, "my notes\n" * 1000)
        done = gsymfs(*self.words(self.write("app", sample(1))))
        self.assertIn(mark(1).decode(), done.stdout)
        self.assertRegex(done.stderr, f"{self.cache}: new results are not kept")
        self.assertEqual((os.listdir(self.cache.parent), read(self.cache)), (["cache.db"], b"my notes\n" * 1000))

    def test_without_a_usable_home_it_still_answers(self):
        program = self.folder / "installed/gsymfs"
        program.parent.mkdir()
        for name in "gsymfs", "gsymfs-worker":
            shutil.copy(BUILD / name, program.parent)
        home, app = self.folder / "home", self.write("app", sample(1))
        home.mkdir()
        os.chown(home, 65534, 65534)

        def ask(place, *flags):
            done = run(*AS_NOBODY, "env", "-u", "XDG_CACHE_HOME", "-u", "GSYMFS_CACHE", f"HOME={place}", program, "lookup", app, self.address, *flags)
            self.assertEqual((done.stdout.split()[1], done.stderr), (mark(1).decode(), ""))

        for place in "/nonexistent/home", "", self.folder, home:
            ask(place)
        run("chmod", "-R", "a-w", home)
        ask(home, "--max-job-time", "0.000001")


class Together(TestCase):
    def start_held(self, *words):
        """Starts a command that waits for the server, and gives it once it does."""
        self.server.offer(sample_id(99), self.server.held(sample(99)))
        process = self.enterContext(subprocess.Popen([str(word) for word in (GSYMFS, *words, "--debuginfod", self.server.url)],
                                                     stdout=subprocess.PIPE, text=True))
        self.addCleanup(self.server.gate.set)
        wait_until(self.server.paths)
        return process

    def test_sixteen_commands_and_a_mount_go_on_beside_one_that_waits(self):
        held = self.start_held(*self.words(sample_id(99)))
        apps = {number: self.write(f"app{number}", sample(number, 100)) for number in range(1, 9)}
        asked = [self.threads.submit(self.assertNames, number, app, timeout=120) for number, app in [*apps.items()] * 2]
        fs = self.mount()
        for question in asked:
            question.result()
        self.assertIsNone(held.poll())
        self.server.gate.set()
        self.assertIn(mark(99).decode(), held.communicate(timeout=60)[0])
        wait_until(lambda: not os.path.exists(f"{self.cache}.inbox"))
        for app in apps.values():
            read(fs.gsym(app))
        self.assertEqual((fs.conversions, len(self.entries())), (0, 9))
        self.assertEqual(fs.command("cache", "check"), [{"checked": 9, "damaged": []}])

    def test_command_neither_waits_for_warm_nor_loses_its_result_to_it(self):
        warm = self.start_held("warm", sample_id(99), "--cache", self.cache)
        self.assertNames(1, self.write("app", sample(1)), timeout=20)
        self.assertKept(1, self.folder / "app")
        self.server.gate.set()
        warm.communicate(timeout=60)
        self.assertEqual(len(self.entries()), 2)

    def test_worker_is_confined_and_dies_with_its_command(self):
        self.server.offer("abcdef", self.server.held(b""))
        # So short an ID is not asked for by itself, so the worker asks for the debug file.
        whole = build_elf(self.folder / "build", link_flags=["-Wl,--build-id=0xabcdef"])
        process = self.start(GSYMFS, *map(str, self.words(objcopy(whole, self.folder / "app", "--strip-debug"), "--debuginfod", self.server.url)))
        wait_until(self.server.paths)
        worker, = pathlib.Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        self.assertEqual([status_of(worker)[key].split()[0] for key in ("Seccomp", "Uid")], ["2", "65534"])
        process.kill()

        def is_gone():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                return status_of(worker)["State"].startswith("Z")
            return True
        wait_until(is_gone)

    def test_inbox_that_others_can_write_is_not_believed(self):
        self.start_held("warm", sample_id(99), "--cache", self.cache)
        self.assertNames(1, self.write("app", sample(1)))
        os.chmod(f"{self.cache}.inbox", 0o777)
        gsymfs(*self.words(self.folder / "app", "--max-job-time", "0.000001"), status=1)


class BesideAMount(TestCase):
    def test_what_a_command_finds_is_no_id_of_the_mount(self):
        own = MockServer(self)
        own.offer(sample_id(1), sample(1, marked=666))
        own.offer(sample_id(4), sample(4, marked=666))
        self.server.offer(sample_id(1), sample(1))
        install_sample(self.folder / "private", 2)
        store = self.folder / "store"
        store.mkdir()
        gsymfs("cache", "add", "--publish", self.write("third", sample(3)), "--remote", f"file://{store}", "--cache", self.folder / "ci.db")
        self.assertNames(666, sample_id(1), "--debuginfod", own.url)
        fs = self.mount("--allow-other", "--debuginfod", self.server.url)
        self.assertNames(2, sample_id(2), "--debug-dir", self.folder / "private")
        self.assertNames(2, self.stripped(2), "--debug-dir", self.folder / "private")
        self.assertNames(3, sample_id(3), "--remote", f"file://{store}")
        self.assertNames(666, sample_id(4), "--debuginfod", own.url)
        self.assertEqual(len(self.entries()), 5)
        self.assertIn(mark(1), read(fs.gsym(sample_id(1))))
        for number in 2, 3, 4:
            self.assertErrno(errno.ENOENT, read, fs.gsym(sample_id(number)))
        self.assertNotIn(b"sample.c", read(fs.gsym(self.folder / "bin/2")))

    def test_mount_makes_its_ids_itself_even_of_a_file_that_a_command_has_read(self):
        self.assertNames(1, install_sample(self.debug, 1))
        fs = self.mount()
        read(fs.gsym(sample_id(1)))
        self.assertEqual(fs.conversions, 1)

    def test_mount_without_the_server_costs_no_lines(self):
        self.server.offer(sample_id(1), sample(1))
        self.assertNames(1, self.stripped(1), "--mount", self.mount().point, "--debuginfod", self.server.url)

    def test_mount_without_inlined_calls_is_not_used_and_says_so(self):
        install_sample(self.folder / "theirs", 1)
        fs = self.mount("--no-inline", "--debug-dir", self.folder / "theirs")
        done = gsymfs(*self.words(self.stripped(1), "--mount", fs.point))
        self.assertEqual(done.stdout, f"{self.address}: {mark(1).decode()}\n")
        self.assertRegex(done.stderr, "has lines for it.*--no-inline")

    def test_complete_result_of_a_mount_needs_no_worker_and_no_cache(self):
        install_sample(self.folder / "theirs", 1)
        fs = self.mount("--debug-dir", self.folder / "theirs", cache=self.folder / "theirs.db")
        for module in sample_id(1), self.stripped(1):
            self.assertKept(1, module, "--mount", fs.point)
        self.assertFalse(self.cache.parent.exists())


class Flags(TestCase):
    def test_stand_ins_take_sources_and_run_hands_them_on(self):
        self.server.offer(sample_id(2), sample(2))
        self.write("it's a \"tree\"/app", sample(1))
        flags = "--scan", "it's a \"tree\"", "--debuginfod", self.server.url, "--cache", "cache/cache.db"
        for number in 1, 2:
            words = "-f", "-e", self.stripped(number), self.address
            for tool, name in ("addr2line", "addr2line"), ("symbolizer", "llvm-symbolizer"):
                for command in (tool, *flags, *words), ("run", *flags, "env", "-C", "/", name, *words):
                    self.assertIn("/src/sample.c:3", gsymfs(*command, cwd=self.folder).stdout, command)
        self.assertEqual(len(self.entries()), 4)

    def test_flag_beats_the_variable(self):
        self.assertNames(1, self.write("app", sample(1)), env={"GSYMFS_OPTIONS": "--no-cache"})
        self.assertKept(1, self.folder / "app")

    def test_llvms_debuginfod_stays_a_switch(self):
        app = self.write("my.app", sample(1))
        for words in (f"{app} {self.address}",), ("main.c:3", self.address, "--obj", app):
            self.assertIn(mark(1).decode(), gsymfs("symbolizer", "--debuginfod", *words).stdout)
