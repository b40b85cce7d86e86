"""For tests of what outlasts a mount's server."""
import os
import shutil
import signal
import subprocess
import tempfile

from support import mount
from support.base import BUILD, GSYMFS, gsymfs, wait_until


def uncached(file):
    """All of an open file's bytes, from the server and not from the kernel's pages."""
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size + 1, 0)


def touch_pages(view):
    """The bytes of a mapping. The kernel does the touching, so that a SIGBUS is only an error."""
    with tempfile.TemporaryFile(buffering=0) as copy:
        os.write(copy.fileno(), view)
        return os.pread(copy.fileno(), len(view), 0)


def fresh_status(file):
    """The read makes the kernel doubt what it knows."""
    uncached(file)
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns


def descriptor_count(process):
    return len(os.listdir(f"/proc/{process}/fd"))


def copy_programs(folder):
    folder.mkdir(exist_ok=True)
    for program in BUILD.glob("gsymfs*"):
        if program.is_file():
            shutil.copy(program, folder)
    return folder


def kill_server(fs):
    """Returns once the keeper has noticed."""
    deaths = fs.log.count("gsymfs: the server ")
    os.kill(fs.server, signal.SIGKILL)
    wait_until(lambda: fs.log.count("gsymfs: the server ") > deaths)


def restart(fs, *flags, **options):
    return gsymfs("restart", fs.point, *flags, timeout=60, **options)


class TestCase(mount.TestCase):
    """Its mounts run `self.program`, a link that `install_program` points elsewhere."""

    def setUp(self):
        super().setUp()
        self.program = self.folder / "gsymfs"
        self.install_program(GSYMFS)

    def install_program(self, path):
        (self.folder / "next").symlink_to(path)
        (self.folder / "next").rename(self.program)

    def break_program(self):
        """Returns a function that gives the times at which it has been run."""
        starts = self.write("starts", "")
        script = self.write("broken", f"#!/bin/sh\ndate +%s.%N >> {starts}\necho 'a library is missing' >&2\nexit 1\n")
        script.chmod(0o755)
        self.install_program(script)
        return lambda: [float(line) for line in starts.read_text().split()]

    def mount(self, *flags, **options):
        return super().mount(*flags, **{"program": (self.program,), **options})

    def daemon(self, greeting, *command):
        process = subprocess.Popen([*command, "-f"], stderr=subprocess.PIPE, text=True)
        self.addCleanup(process.communicate, timeout=10)
        self.addCleanup(process.terminate)
        self.assertIn(greeting, process.stderr.readline())
        return process

    def hold(self, path):
        file = open(path, "rb", buffering=0)
        self.addCleanup(file.close)
        return file
