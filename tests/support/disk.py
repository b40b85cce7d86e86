"""A filesystem of one file, which can be made to hang as a dead network disk does."""
import os
import signal
import subprocess

from support.base import BUILD, run, wait_until
from support.mount import mounted_types


class Disk:
    """Shows `file` in the folder `point`, as `self.path`, until it is closed."""

    def __init__(self, point, file):
        point.mkdir(parents=True, exist_ok=True)
        self.path = point / file.name
        # Workers run as another user.
        self.process = subprocess.Popen([BUILD / "bare_fuse", point, file, "-o", "allow_other"])
        wait_until(lambda: str(point) in mounted_types())
        self.connection = os.minor(point.stat().st_dev)

    def hang(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def await_caller(self, scratch):
        """Returns once somebody waits for the disk. The kernel's counters are mounted at `scratch`."""
        scratch.mkdir()
        run("mount", "-t", "fusectl", "none", scratch)
        try:
            wait_until(lambda: int((scratch / f"{self.connection}/waiting").read_text()))
        finally:
            run("umount", scratch)

    def close(self):
        self.resume()
        self.process.terminate()
        self.process.wait(10)
