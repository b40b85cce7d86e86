"""Small debug files in the mount, and that gsymfs itself never prefers one."""
import errno
import lzma
import mmap
import os
import signal

from support import mount
from support.base import SOURCE, build_id, convert, gsymfs, run, wait_until
from support.mount import read
from support.programs import build_elf, objcopy
from support.samples import id_path, sample, sample_id
from support.servers import MockServer


class TestCase(mount.TestCase):
    def setUp(self):
        super().setUp()
        self.program = build_elf(self.folder / "build")
        self.digits = build_id(self.program)
        self.small = self.folder / "small.debug"
        convert(self.program, self.small, "--format", "debug")
        self.wanted = read(self.small)


class Names(TestCase):
    def names(self, fs):
        lines = fs / ".gsymfs/lines"
        return [fs.gsym(self.digits, ".debug"), fs / f"{self.digits.upper()}.GSYM.DEBUG",
                lines / f".build-id/{self.digits[:2]}/{self.digits[2:]}.debug", lines / f"buildid/{self.digits}/debuginfo"]

    def test_every_name_of_an_id_is_one_lazy_file(self):
        self.install(self.program)
        fs = self.mount()
        self.assertTrue(all(name.is_file() for name in self.names(fs)))
        self.assertEqual(fs.conversions, 0)
        self.assertEqual([read(name) for name in self.names(fs)], [self.wanted] * 4)
        self.assertEqual({(status.st_ino, status.st_size, status.st_mtime) for status in map(os.stat, self.names(fs))},
                         {(os.stat(self.names(fs)[0]).st_ino, len(self.wanted), os.stat(self.names(fs)[0]).st_mtime)})
        self.assertEqual([entry["size"] for entry in fs.command("cache", "list")[0] if entry.get("small")], [len(self.wanted)])
        self.assertNotIn(f"{self.digits}.gsym.debug", os.listdir(fs.point))
        self.assertEqual(sorted(os.listdir(fs / ".gsymfs/lines")), [".build-id", "buildid"])
        fs.command("cache", "remove", self.digits)
        self.assertEqual(fs.command("cache", "list")[0], [])

    def test_other_names_there_miss(self):
        fs = self.mount()
        for name in *self.names(fs), *(fs / f".gsymfs/lines/{name}" for name in
                                       ("x", "buildid/xyz", ".build-id/abc", f"buildid/{self.digits}/executable", "status")):
            self.assertErrno(errno.ENOENT, read, name)

    def test_path_is_read_with_the_callers_rights(self):
        fs = self.mount("--allow-other")
        name = fs.gsym(self.program, ".debug")
        self.assertEqual(read(name), self.wanted)
        self.assertEqual(run("cat", name, user=65534, text=False).stdout, self.wanted)
        self.program.chmod(0o600)
        self.assertIn("Permission denied", run("cat", name, user=65534, status=1).stderr)

    def test_replaced_binary_gives_a_new_file(self):
        fs = self.mount()
        with open(fs.gsym(self.program, ".debug"), "rb") as old:
            os.replace(self.write("new", sample(1)), self.program)
            self.assertIn(bytes.fromhex(sample_id(1)), read(fs.gsym(self.program, ".debug")))
            self.assertEqual(old.read(), self.wanted)

    def test_mapping_outlives_the_server(self):
        self.install(self.program)
        fs = self.mount()
        with open(self.names(fs)[0], "rb") as file:
            os.kill(fs.server, signal.SIGKILL)
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
                self.assertEqual(mapped[:], self.wanted)
        self.assertEqual(fs.metric("restarts_total"), 1)

    def test_upload_and_the_fleets_file_need_no_source(self):
        store = MockServer(self)

        def keep(handler):
            if handler.command != "PUT":
                return handler.send(b"no", 404)
            store.routes[handler.path] = handler.rfile.read(int(handler.headers["Content-Length"]))
            return handler.send(b"")
        store.otherwise = keep
        gsymfs("cache", "add", "--publish", "--remote", store.url, "--cache", self.cache, self.program)
        self.program.unlink()
        for fs in self.mount(), self.mount("--remote", store.url, name="other", cache=self.folder / "other.db"):
            self.assertEqual(read(self.names(fs)[0]), self.wanted)

    def test_result_of_an_older_release_says_what_it_lacks(self):
        self.write(self.cache, lzma.decompress(read(SOURCE / "tests/fixtures/cache-2.db.xz")))
        fs = self.mount()
        self.assertErrno(errno.ENOENT, read, fs.gsym(sample_id(1), ".debug"))
        self.assertRegex(fs.gsym(sample_id(1), ".debug.info").read_text(), "no small debug file.*older release")
        self.install(self.write("new", sample(1)))
        self.assertIn(b".note.gsymfs", read(fs.gsym(sample_id(1), ".debug")))


class NeverPreferred(TestCase):
    def test_small_file_serves_only_until_a_real_one_appears(self):
        self.install(self.small)
        stripped = objcopy(self.program, self.folder / "stripped", "--strip-all")
        (self.folder / "scanned").mkdir()
        fs = self.mount("--scan", self.folder / "scanned")
        for subject in self.digits, stripped:
            self.assertIn(b"store_twice", read(fs.gsym(subject)))
            self.assertRegex(fs.info(subject), "quality: +partial")
        self.write("scanned/app", read(self.program))
        for subject in self.digits, stripped:
            wait_until(lambda subject=subject: "scanned/app" in fs.info(subject) and "partial" not in fs.info(subject))

    def test_server_beats_a_small_file_and_a_small_upload_loses(self):
        self.install(self.small)
        server = MockServer(self)
        server.offer(self.digits, read(self.program))
        fs = self.mount("--debuginfod", server.url)
        self.assertRegex(fs.info(self.digits), "quality: +full")
        fs.command("cache", "add", self.small)
        self.assertRegex(fs.info(self.digits), "quality: +full")

    def test_small_download_wins_no_race_and_is_not_kept(self):
        quick, slow, kept = MockServer(self), MockServer(self), self.folder / "kept"
        quick.offer(self.digits, self.wanted)
        flags = "--debuginfod", quick.url, "--debuginfod", slow.url, "--debug-dir", self.debug, "--no-cache"
        done = gsymfs("lookup", self.digits, "0", *flags, env={"DEBUGINFOD_CACHE_PATH": str(kept)}, status=1)
        self.assertIn("nor a source has this ID", done.stderr)
        self.assertEqual(list(kept.glob("*/debuginfo")), [])
        slow.offer(self.digits, slow.held(read(self.program)))
        asked = len(quick.requests)
        asking = self.threads.submit(gsymfs, "lookup", self.digits, "0", *flags, env={"DEBUGINFOD_CACHE_PATH": str(kept)}, status=None)
        wait_until(lambda: len(quick.requests) > asked)
        slow.gate.set()
        asking.result()
        self.assertEqual(read(kept / self.digits / "debuginfo"), read(self.program))

    def test_mount_with_its_own_folder_for_a_server_does_not_wait_for_itself(self):
        fs = self.mount("--debuginfod", f"file://{self.folder}/mnt/.gsymfs/lines")
        self.assertIn("No such file", run("cat", fs.gsym(self.digits, ".debug"), status=1, timeout=20).stderr)
        id_path(self.debug, self.digits).write_bytes(read(self.program))
        self.assertEqual(read(fs.gsym(self.digits, ".debug")), self.wanted)
