"""What every test shares: the build under test, a scratch folder, and running programs."""
import json
import os
import pathlib
import random
import re
import shutil
import subprocess
import tempfile
import time
import unittest

# The tools are those that install-packages gives, and not others that a version manager puts first.
os.environ["PATH"] = "/usr/sbin:/usr/bin:" + os.environ["PATH"]

SOURCE = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get("GSYMFS_BUILD", SOURCE / "build")).resolve()
GSYMFS = pathlib.Path(os.environ.get("GSYMFS_PROGRAM", BUILD / "gsymfs"))
# What is slow to make and owes nothing to gsymfs outlives the tests here. Builds may share the folder.
KEPT = pathlib.Path(os.environ.get("GSYMFS_KEPT", BUILD / "kept")).resolve()
LIBC = pathlib.Path(subprocess.check_output(["gcc", "-print-file-name=libc.so.6"], text=True).strip()).resolve()

# No test may reach a server, a store or a proxy that it did not start.
for variable in list(os.environ):
    if variable.startswith(("DEBUGINFOD_", "AWS_")) or variable.lower().endswith("_proxy"):
        del os.environ[variable]
os.environ.update(AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)
# Nor may it use this machine's cache or mount.
scratch = tempfile.TemporaryDirectory(prefix="gsymfs-test-")
os.environ.update(GSYMFS_CACHE=f"{scratch.name}/cache.db", GSYMFS_MOUNT=f"{scratch.name}/none")
os.environ.pop("GSYMFS_OPTIONS", None)
# Compiling Go's runtime takes seconds for each target.
os.environ.setdefault("GOCACHE", str(KEPT / "go"))
# A sanitizer's report must not pass for the status 1 of an expected failure.
for variable in "ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS":
    os.environ.setdefault(variable, "exitcode=99:halt_on_error=1")


def run(*command, status=0, env=None, timeout=300, text=True, **options):
    """Runs a program to its end. Another exit status fails the test, unless `status` is None."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=text, check=False,
                          errors="replace" if text else None, timeout=timeout,
                          env={**os.environ, **(env or {})}, **options)
    if status is not None and done.returncode != status:
        raise AssertionError(f"{done.args} exited with {done.returncode}, not {status}:\n"
                             f"{done.stdout[-2000:]}\n{done.stderr[-6000:]}")
    return done


def gsymfs(*arguments, **options):
    return run(GSYMFS, *arguments, **options)


def convert(source, output, *flags, **options):
    """Converts with the command, and returns its report."""
    return json.loads(gsymfs("convert", source, "-o", output, "--json", *flags, **options).stdout)


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("llvm-readelf-22", "-n", path).stdout)[1]


def symbol_address(path, name):
    return int(re.search(rf"^(\w+) \w {re.escape(name)}(@.*)?$", run("llvm-nm-22", path).stdout, re.M)[1], 16)


def rewrite(path, content):
    """Writes over a file in place, and puts its modification time back."""
    status = os.stat(path)
    with open(path, "r+b") as file:
        file.write(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def wait_until(condition, seconds=30):
    """Polls until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"still false after {seconds} s: {condition}")
        time.sleep(0.01)
    return value


class TestCase(unittest.TestCase):
    """Gives each test an empty folder, `self.folder`."""

    def setUp(self):
        self.folder = pathlib.Path(tempfile.mkdtemp(prefix="gsymfs-test-")).resolve()
        self.folder.chmod(0o755)
        self.addCleanup(shutil.rmtree, self.folder)

    def random(self):
        """A generator whose seed is printed, and can be given again in GSYMFS_SEED."""
        seed = int(os.environ.get("GSYMFS_SEED", random.getrandbits(32)))
        print(f"\nGSYMFS_SEED={seed}", flush=True)
        return random.Random(seed)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path


def sanitizers():
    """Those of the build, as -fsanitize takes them, or an empty string."""
    return re.search(r"^GSYMFS_SANITIZE:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]
