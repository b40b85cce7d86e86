"""The kernel ends a whole mount when one call outlasts its timeout, so every call is answered sooner.

The sysctls are the whole machine's, so a private mount hides them and the kernel enforces nothing."""
import concurrent.futures
import errno
import os
import pathlib
import time

from support import keeper
from support.base import GSYMFS, run, wait_until
from support.keeper import kill_server, restart
from support.mount import mounted_types, read
from support.namespace import enter_private_namespace
from support.samples import install_sample, mark, program_that_waits
from support.servers import MockServer

# The kernel takes any shorter one for this.
TIMEOUT = 15


def setUpModule():
    enter_private_namespace()
    run("mount", "-t", "tmpfs", "none", "/proc/sys/fs")
    os.mkdir("/proc/sys/fs/fuse")


def set_timeouts(default=0, most=0):
    assert run("stat", "-f", "-c", "%T", "/proc/sys/fs/fuse").stdout == "tmpfs\n"
    for name, value in ("default", default), ("max", most):
        pathlib.Path(f"/proc/sys/fs/fuse/{name}_request_timeout").write_text(f"{value}\n", encoding="ascii")


class KernelTimeout(keeper.TestCase):
    def setUp(self):
        super().setUp()
        self.server = MockServer(self)
        self.slow = program_that_waits(self.folder, self.server)

    def mount(self, *flags, **options):
        return super().mount("--debuginfod", self.server.url, "--fallback-wait", "0", *flags, **options)

    def assertTimesOut(self, call, meanwhile=lambda: None):
        end = time.monotonic() + TIMEOUT
        while not concurrent.futures.wait([call], 1).done:
            self.assertLess(time.monotonic(), end, "the kernel would have ended the mount")
            meanwhile()
        self.assertErrno(errno.ETIMEDOUT, call.result)

    def test_slow_open_fails_in_time_under_either_sysctl_and_its_job_goes_on(self):
        mounts = []
        for default, most, max_wait in (TIMEOUT, 0, 300), (0, TIMEOUT, 0), (600, TIMEOUT, 300), (1, 600, 300):
            set_timeouts(default, most)
            name = f"mnt{len(mounts)}"
            mounts.append(self.mount("--max-wait", max_wait, name=name, cache=self.folder / f"{name}.db"))
        set_timeouts(0, 600)
        patient = self.threads.submit(read, self.mount().gsym(self.slow))
        for call in [self.threads.submit(read, fs.gsym(self.slow)) for fs in mounts]:
            self.assertTimesOut(call)
        self.server.gate.set()
        self.assertIn(b"store_twice", patient.result(60))
        for fs in mounts:
            self.assertIn("request_timeout", fs.log)
            wait_until(lambda fs=fs: fs.conversions == 1)

    def test_new_servers_go_by_the_calls_age_and_the_timeout_that_the_mount_began_with(self):
        set_timeouts(most=TIMEOUT)
        fs = self.mount()
        set_timeouts()
        self.assertTimesOut(self.threads.submit(read, fs.gsym(self.slow)), lambda: restart(fs))

        # A young call is not blamed for the age of an earlier one.
        restart(fs)
        self.server.requests.clear()
        young = self.threads.submit(read, fs.gsym(self.slow))
        wait_until(lambda: self.server.requests)
        self.server.requests.clear()
        kill_server(fs)
        wait_until(lambda: self.server.requests)
        self.assertFalse(concurrent.futures.wait([young], 0.5).done)
        self.server.gate.set()
        self.assertIn(b"store_twice", young.result(60))

    def test_call_fails_in_time_while_no_server_can_start(self):
        set_timeouts(most=TIMEOUT)
        fs = self.mount("--max-wait", "0")
        self.break_program()
        kill_server(fs)
        self.assertTimesOut(self.threads.submit(os.listdir, fs.point))
        self.install_program(GSYMFS)
        restart(fs)
        self.assertIn(mark(1), read(fs.gsym(install_sample(self.debug, 1))))

    def test_call_fails_in_time_before_the_first_server(self):
        set_timeouts(most=TIMEOUT)
        point = self.folder / "mnt"
        point.mkdir()
        self.start(GSYMFS, "keep", "-f", point, "--socket", self.folder / "socket")
        wait_until(lambda: str(point) in mounted_types())
        self.assertTimesOut(self.threads.submit(os.listdir, point))
