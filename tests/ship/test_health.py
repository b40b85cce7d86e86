"""`gsymfs health` on each state that a mountpoint can be in."""
import os
import signal
import time

from support.base import gsymfs, wait_until
from support.mount import TestCase, status_of


class Health(TestCase):
    def complaint(self, point):
        done = gsymfs("health", point, status=1, timeout=20)
        self.assertEqual(done.stdout, "")
        return done.stderr

    def test_live(self):
        mount = self.mount()
        self.assertEqual(gsymfs("health", mount.point).stdout, "ok\n")
        self.assertEqual(gsymfs("health", "--quiet", "mnt/", cwd=self.folder).stdout, "")

    def test_dead_although_its_attributes_are_cached(self):
        mount = self.mount()
        gsymfs("health", mount.point)
        mount.kill()
        self.assertIn(f"{mount.point}: the mount is dead", self.complaint(mount.point))

    def test_hung_is_told_within_the_time_limit(self):
        mount = self.mount()
        gsymfs("health", mount.point)
        for process in mount.server, mount.process.pid:
            os.kill(process, signal.SIGSTOP)
            try:
                threads = os.listdir(f"/proc/{process}/task")
                wait_until(lambda: all(status_of(thread)["State"].startswith("T") for thread in threads))
                start = time.monotonic()
                self.assertIn("does not answer", self.complaint(mount.point))
                self.assertLess(time.monotonic() - start, 9)
            finally:
                os.kill(process, signal.SIGCONT)
            gsymfs("health", mount.point)

    def test_absent(self):
        mount = self.mount()
        mount.stop()
        for point in mount.point, self.folder / "nothing":
            self.assertIn(f"{point}: gsymfs is not mounted here", self.complaint(point))
