"""The daemon in a real memory cgroup, whose limit the kernel enforces by killing."""
import errno
import pathlib

from support import handmade, mount, scaled
from support.base import GSYMFS, gsymfs, wait_until
from support.hungry import MIB, needing
from support.mount import read

LIMIT = 512 * MIB
FOR_WORKERS = LIMIT * 3 // 4
CGROUPS = pathlib.Path("/sys/fs/cgroup")


class MemoryGroup:
    """A new cgroup, of whichever version has the memory controller, with no swap."""

    def __init__(self, name):
        lines = pathlib.Path("/proc/self/cgroup").read_text().splitlines()
        own = {controllers: path.lstrip("/") for _, controllers, path in (line.split(":", 2) for line in lines)}
        if "memory" in own:
            self.folder = CGROUPS / "memory" / own["memory"] / name
            self.events = "memory.oom_control"
            self.settings = {"memory.limit_in_bytes": LIMIT, "memory.swappiness": 0}
        else:
            self.folder = self.nearest_parent(CGROUPS / own[""]) / name
            self.events = "memory.events"
            self.settings = {"memory.max": LIMIT, "memory.swap.max": 0}
        self.folder.mkdir()

    @staticmethod
    def nearest_parent(group):
        """In version 2, a group that holds processes cannot hand the controller down."""
        for folder in group, *group.parents:
            if folder.is_relative_to(CGROUPS) and "memory" in (folder / "cgroup.subtree_control").read_text().split():
                return folder
        raise AssertionError(f"no cgroup above {group} hands down the memory controller")

    def limit(self):
        for name, value in self.settings.items():
            (self.folder / name).write_text(str(value))

    def kills(self):
        return int(dict(map(str.split, (self.folder / self.events).read_text().splitlines()))["oom_kill"])

    def remove(self):
        wait_until(lambda: not (self.folder / "cgroup.procs").read_text())
        self.folder.rmdir()


class Memory(mount.TestCase):
    def setUp(self):
        super().setUp()
        self.group = MemoryGroup(self.folder.name)
        self.addCleanup(self.group.remove)
        self.group.limit()
        enter = ("sh", "-c", 'echo $$ > "$0" && exec "$@"', self.group.folder / "cgroup.procs")
        self.fs = self.mount("--jobs", 2, program=(*enter, GSYMFS))

    def assertConverted(self, path, number):
        frames = gsymfs("lookup", self.fs.gsym(path), hex(handmade.TEXT + scaled.SIZE * number)).stdout
        self.assertIn(f"function{number}", frames)

    def test_input_too_large_costs_one_conversion_and_nothing_is_killed(self):
        large = self.write("large", needing(LIMIT + 64 * MIB, 1))
        self.assertErrno(errno.EFBIG, read, self.fs.gsym(large))
        seconds = self.fs.metric("conversion_seconds_total")
        self.assertGreater(seconds, 0)
        self.assertErrno(errno.EFBIG, read, self.fs.gsym(large))
        self.assertIn(f"needs more than the {FOR_WORKERS // MIB} MiB of memory", self.fs.info(large))
        self.assertEqual(self.fs.metric("conversion_seconds_total"), seconds)
        self.assertEqual(self.fs.metric('failures_total{kind="limit"}'), 1)
        self.assertConverted(self.write("small", needing(MIB, 2)), 2)
        self.assertEqual(self.group.kills(), 0)

    def test_inputs_that_fit_only_one_at_a_time_both_convert(self):
        paths = [self.write(f"input{number}", needing(LIMIT * 5 // 8, number)) for number in range(2)]
        list(self.threads.map(read, map(self.fs.gsym, paths)))
        for number, path in enumerate(paths):
            self.assertConverted(path, number)
        self.assertEqual(self.fs.conversions, 2)
        self.assertEqual(self.group.kills(), 0)
