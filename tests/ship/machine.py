"""A machine to install on: this one, with every change kept in a private mount namespace."""
import os
import pathlib
import subprocess

from support import agree, mount, programs
from support.base import BUILD, LIBC, build_id, run, wait_until
from support.namespace import enter_private_namespace

# These tests are about the defaults.
del os.environ["GSYMFS_CACHE"], os.environ["GSYMFS_MOUNT"]

NOBODY = 65534
AS_NOBODY = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")


def install(prefix, build=BUILD):
    run("cmake", "--install", build, "--prefix", prefix)
    return pathlib.Path(prefix)


def package(folder):
    run("cpack", "-G", "DEB", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    (path,) = folder.glob("gsymfs_*.deb")
    return path


def read_afresh(file):
    """All of an open file, from its server and not from the kernel's pages."""
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)


def is_running(process):
    try:
        return not mount.status_of(process)["State"].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return False


class TestCase(mount.TestCase):
    """Has a small program, `self.program`, whose debug file is in `self.debug` as `self.id`."""

    def setUp(self):
        super().setUp()
        self.program = programs.build_elf(self.folder / "program")
        self.id, _ = self.install(self.program)
        self.wanted = agree.dwarf_answers(self.program, agree.sample_addresses(self.program))

    def assertServes(self, path, *reader):
        """What `cat` gets there, run behind the words of `reader`, says what the program's DWARF says."""
        self.assertIsGsymOfProgram(run(*reader, "cat", path, text=False, timeout=60).stdout)

    def assertIsGsymOfProgram(self, content):
        found = agree.gsym_answers(self.write("served.gsym", content), self.wanted)
        self.assertEqual(agree.compare(self.wanted, found).differences, {})

    def assertServesLibc(self, point):
        digits = build_id(LIBC)
        agreement = agree.agreement(f"/usr/lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug",
                                    f"{point}/{digits}.gsym", count=200)
        self.assertGreaterEqual(agreement.percent, 99, agreement)

    def start(self, *command, **options):
        """Starts a program in the background, and kills it if it outlives the test."""
        process = self.enterContext(subprocess.Popen([str(word) for word in command], **options))
        self.addCleanup(process.kill)
        return process


class MachineTestCase(TestCase):
    """Each test may change the system's folders, and has the usual /dev/fuse that all may open."""

    @classmethod
    def setUpClass(cls):
        enter_private_namespace()

    def setUp(self):
        super().setUp()
        changes = self.folder / "changes"
        changes.mkdir()
        run("mount", "-t", "tmpfs", "tmpfs", changes)
        for folder in "/run", "/var/cache", "/var/log":
            self.cover(folder, "tmpfs", "mode=755")
        for folder in "/etc", "/usr", "/var/lib", "/dev":
            upper, work = changes / f"upper{folder}", changes / f"work{folder}"
            upper.mkdir(parents=True)
            work.mkdir(parents=True)
            self.cover(folder, "overlay", f"lowerdir={folder},upperdir={upper},workdir={work}")
        os.chmod("/dev/fuse", 0o666)
        self.addCleanup(self.detach_daemons)

    def cover(self, folder, kind, options):
        run("mount", "-t", kind, "-o", options, kind, folder)
        self.addCleanup(run, "umount", "--lazy", folder)

    def detach_daemons(self):
        for point, kind in mount.mounted_types().items():
            if kind == "fuse.gsymfs":
                run("umount", "--lazy", "--no-canonicalize", point)

    def daemon_of(self, cache):
        """The keeper whose server has a cache open. Both hold it."""
        holders = run("find", *pathlib.Path("/proc").glob("[0-9]*/fd"), "-lname", f"*{cache}", status=None).stdout
        # In another namespace, the same path is another file.
        processes = {int(path.split("/")[2]) for path in holders.split()
                     if os.path.exists(path) and os.path.samefile(path, cache)}
        (keeper,) = {process for process in processes if int(mount.status_of(process)["PPid"]) not in processes}
        return keeper

    def assertEndsAfter(self, cache, *command):
        daemon = self.daemon_of(cache)
        run(*command)
        wait_until(lambda: not is_running(daemon), 10)
