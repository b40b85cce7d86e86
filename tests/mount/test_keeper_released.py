"""A keeper is replaced only by a remount, so a released one must take today's server under open files.

The fixture is `git archive 95c7b8c fs/keeper | xz -9e`. Only the keeper is of that release: today's
program hands it the mount, and is the first server too.
"""
import mmap
import os
import pathlib
import shutil
import tempfile

from support import keeper
from support.base import GSYMFS, SOURCE, gsymfs, run, wait_until
from support.keeper import copy_programs, kill_server, restart, touch_pages, uncached
from support.mount import mounted_types, read
from support.samples import id_path, install_sample, sample, sample_id

KIB = 300

# The keeper starts every later server with the flags as its own release spelled them.
RELEASED_FLAGS = ("--max-wait=300.000000000", "--fallback-wait=4.000000000", "--miss-ttl=60.000000000",
                  "--cache-size=1073741824", "--max-job-time=900.000000000")


class ReleasedKeeper(keeper.TestCase):
    @classmethod
    def setUpClass(cls):
        tree = pathlib.Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.released_keeper = tree / "gsymfs-keeper"
        run("tar", "-xf", SOURCE / "tests/fixtures/keeper-95c7b8c.tar.xz", "-C", tree)
        run("gcc", "-std=gnu11", "-D_GNU_SOURCE", "-D_FILE_OFFSET_BITS=64", "-I", tree, *tree.rglob("*.c"),
            "-o", cls.released_keeper)

    def setUp(self):
        super().setUp()
        self.point, self.installed = self.folder / "mnt", copy_programs(self.folder / "installed")
        shutil.copy(self.released_keeper, self.installed)
        self.install_program(self.installed / "gsymfs")

    def assertRuns(self, process, program):
        self.assertTrue(read(f"/proc/{process}/exe") == read(program), f"{process} is not {program}")

    def make_names(self, number):
        """An ID in the debug folder, a path and an upload. Returns each one's source, and its bytes by its name."""
        digits = install_sample(self.debug, number, KIB)
        program, upload = self.write(f"app-{number}", sample(number + 1, KIB)), self.write("upload", sample(number + 2, KIB))
        gsymfs("cache", "add", upload, "--cache", self.cache)
        sources = {digits: id_path(self.debug, digits), program.relative_to("/"): program, sample_id(number + 2): upload}
        return sources.values(), {self.point / f"{subject}.gsym": self.converted(path) for subject, path in sources.items()}

    def hold_unread(self, number):
        """Opens one name of each kind, maps another, and deletes their sources. Returns a function that checks them."""
        sources, to_open = self.make_names(number)
        files = {self.hold(name): wanted for name, wanted in to_open.items()}
        more_sources, to_map = self.make_names(number + 3)
        views = []
        for name, wanted in to_map.items():
            with open(name, "rb") as file:
                views.append((name, self.enterContext(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)), wanted))
        for source in {*sources, *more_sources}:
            source.unlink()

        def check():
            for file, wanted in files.items():
                self.assertTrue(uncached(file) == wanted, file.name)
            for name, view, wanted in views:
                self.assertTrue(touch_pages(view) == wanted, name)
        return check

    def assertResolvesNewNames(self, number):
        for name, wanted in self.make_names(number)[1].items():
            self.assertTrue(read(name) == wanted, name)
        self.assertEqual(gsymfs("health", self.point).stdout, "ok\n")

    def test_restart_after_an_upgrade_and_then_a_kill(self):
        fs = self.mount()
        check_first, first_server = self.hold_unread(10), fs.server
        shutil.rmtree(self.installed)
        self.install_program(GSYMFS)
        restart(fs)
        self.assertRuns(fs.process.pid, self.released_keeper)
        self.assertNotEqual(fs.server, first_server)
        self.assertTrue(os.path.samefile(f"/proc/{fs.server}/exe", GSYMFS))
        check_first()
        self.assertResolvesNewNames(20)

        check_second = self.hold_unread(30)
        kill_server(fs)
        check_first()
        check_second()
        self.assertEqual(fs.metric("restarts_total"), 2)

    def test_reload_with_new_flags_under_a_result_that_only_the_keeper_holds(self):
        fs = self.mount("--cache-size", "1M")
        digits = install_sample(self.debug, 1, 1500)
        file, wanted = self.hold(fs.gsym(digits)), self.converted(id_path(self.debug, digits))
        wait_until(lambda: "served but not kept" in fs.log)
        id_path(self.debug, digits).unlink()
        self.install_program(GSYMFS)
        restart(fs, "--reconfigure", "--cache", self.cache, "--debug-dir", self.debug, "--cache-size", "3G")
        self.assertRuns(fs.process.pid, self.released_keeper)
        self.assertRegex(fs.status, r"cache limit: +3.0 GiB")
        self.assertTrue(uncached(file) == wanted)

    def test_attach_from_a_new_image(self):
        socket = self.folder / "socket"
        attach = "mount", "--attach", socket, f"--cache={self.cache}", f"--debug-dir={self.debug}", *RELEASED_FLAGS
        holder = self.daemon("mounted at", self.program, "keep", self.point, "--mkdir", "--socket", socket)
        self.assertRuns(holder.pid, self.released_keeper)
        first = self.daemon("serving the mount", self.program, *attach)
        check = self.hold_unread(10)
        second = self.daemon("serving the mount", GSYMFS, *attach)
        self.assertEqual(first.wait(10), 0)
        check()
        self.assertResolvesNewNames(20)
        holder.terminate()
        self.assertEqual((holder.wait(10), second.wait(10)), (0, 0))
        self.assertNotIn(str(self.point), mounted_types())
