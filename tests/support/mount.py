"""Real mounts for tests, each ended when its test is."""
import concurrent.futures
import json
import os
import pathlib
import shutil
import signal
import subprocess

from support import base
from support.base import GSYMFS, build_id, run, wait_until


def mounted_types():
    with open("/proc/self/mounts", encoding="utf-8", errors="replace") as table:
        return {line.split()[1].replace("\\040", " "): line.split()[2] for line in table}


def read(path):
    return pathlib.Path(path).read_bytes()


def status_of(process, name="status"):
    with open(f"/proc/{process}/{name}", encoding="utf-8") as status:
        return {key: value.strip() for key, value in (line.split(":", 1) for line in status)}


class Mount:
    """`gsymfs mount -f`, with no source but those in `flags`. Its log is kept in a file."""

    def __init__(self, point, cache, *flags, env=None, program=(GSYMFS,), **options):
        self.point, self.cache = pathlib.Path(point), cache
        self.log_path = self.point.with_suffix(".log")
        if str(self.point) not in mounted_types():
            self.point.mkdir(parents=True, exist_ok=True)
        if "--debug-dir" not in flags:
            flags += ("--debug-dir", self.point.parent / "debug")
        self.log_path.unlink(missing_ok=True)
        with open(self.log_path, "ab") as log:
            self.process = subprocess.Popen(
                [str(word) for word in (*program, "mount", "-f", point, "--cache", cache, *flags)],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, env={**os.environ, **(env or {})}, **options)
        wait_until(lambda: "gsymfs: mounted at" in self.log or self.process.poll() is not None)
        if self.process.poll() is not None:
            raise AssertionError(f"the mount failed:\n{self.log}")

    def __truediv__(self, name):
        return self.point / str(name).lstrip("/")

    def gsym(self, subject, suffix=""):
        """The name in the mount for an ID or a path."""
        return self / f"{subject}.gsym{suffix}"

    def info(self, subject):
        return self.gsym(subject, ".info").read_text()

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def status(self):
        return (self / ".gsymfs/status").read_text()

    def metric(self, name):
        lines = (self / ".gsymfs/metrics").read_text().splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"gsymfs_{name} "))

    @property
    def conversions(self):
        return self.metric("conversions_total")

    @property
    def server(self):
        """The process that the keeper has started."""
        return int(pathlib.Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()[-1])

    def workers(self):
        found = []
        for thread in pathlib.Path(f"/proc/{self.server}/task").iterdir():
            try:
                found += map(int, (thread / "children").read_text().split())
            except (FileNotFoundError, ProcessLookupError):
                pass
        return found

    def thread_count(self):
        return int(status_of(self.server)["Threads"])

    def mebibytes(self, field):
        """A size in the daemon's /proc/PID/status."""
        return int(status_of(self.server)[field].split()[0]) / 1024

    def command(self, *words, **options):
        """Runs `gsymfs WORDS --json` on this mount's cache, and returns its lines."""
        done = base.gsymfs(*words, "--cache", self.cache, "--json", **options)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def kill(self):
        """Leaves a dead mount behind."""
        self.process.kill()
        self.process.wait()
        if "Sanitizer" in self.log:
            raise AssertionError(f"a sanitizer reported:\n{self.log[-8000:]}")

    def stop(self, number=signal.SIGTERM):
        """Fails unless the daemon ends well within 5 seconds, and takes its mount with it."""
        if self.process.returncode is not None:
            return
        self.process.send_signal(number)
        try:
            self.process.wait(5)
        finally:
            self.kill()
        if self.process.returncode or str(self.point) in mounted_types():
            raise AssertionError(f"the mount ended with {self.process.returncode}:\n{self.log[-8000:]}")


class TestCase(base.TestCase):
    """Adds mounts, with `self.debug` as their debug folder, and threads for waiting callers."""

    def setUp(self):
        super().setUp()
        self.debug = self.folder / "debug"
        self.debug.mkdir()
        self.cache = self.folder / "cache/cache.db"
        self.threads = concurrent.futures.ThreadPoolExecutor(256)
        self.addCleanup(self.threads.shutdown)
        self.addCleanup(self.detach_leftovers)

    def detach_leftovers(self):
        for point in sorted(mounted_types(), reverse=True):
            if point.startswith(f"{self.folder}/"):
                run("umount", "-l", point)
        # A daemon closes its cache after its mount has gone, and that deletes files.
        for lock in *self.folder.glob("*.lock"), *self.folder.glob("*/*.lock"):
            run("flock", "--wait", 10, lock, "true", status=None)

    def mount(self, *flags, name="mnt", cache=None, **options):
        mount = Mount(self.folder / name, cache or self.cache, *flags, **options)
        self.addCleanup(mount.stop)
        return mount

    def start(self, *command):
        """Starts a program that ends with the test at the latest."""
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def install(self, debug_file, folder=None):
        """Files a copy under its build ID, and returns that ID and the copy."""
        digits = build_id(debug_file)
        path = (folder or self.debug) / f".build-id/{digits[:2]}/{digits[2:]}.debug"
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(debug_file, path)
        return digits, path

    def converted(self, source, *flags):
        """The bytes that `gsymfs convert` makes, which the converter's own tests judge."""
        output = self.folder / "converted.gsym"
        base.convert(source, output, "--debug-dir", self.debug, *flags)
        return output.read_bytes()

    def assertErrno(self, number, function, *arguments):
        with self.assertRaises(OSError) as caught:
            function(*arguments)
        self.assertEqual(os.strerror(caught.exception.errno), os.strerror(number))
