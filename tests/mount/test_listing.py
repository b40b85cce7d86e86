"""Looking around harms nothing, and shows each name once."""
import contextlib
import os
import re

from support import mount
from support.base import run
from support.mount import read
from support.samples import id_path, install_sample, mark, sample, sample_id

# The bytes that SQLite locks for as long as a database in WAL mode is open: SHARED_FIRST and UNIX_SHM_DMS.
LASTING_LOCKS = {"cache.db": 0x40000002, "cache.db-shm": 128}


class ListedIds(mount.TestCase):
    def test_listed_id_follows_its_source_and_its_removal_at_once(self):
        fs = self.mount()
        digits = install_sample(self.debug, 1)
        read(fs.gsym(digits))
        os.listdir(fs.point)
        id_path(self.debug, digits).write_bytes(sample(1, marked=2))
        self.assertIn(mark(2), read(fs.gsym(digits)))
        id_path(self.debug, digits).unlink()
        os.listdir(fs.point)
        fs.command("cache", "remove", digits)
        self.assertFalse(fs.gsym(digits).exists())


class Namesakes(mount.TestCase):
    def test_file_beside_a_folder_with_its_gsym_name_is_listed_once(self):
        self.write("bin/x", sample(1))
        self.write("bin/x.gsym/inner", sample(2))
        self.write("bin/y", sample(3))
        folder = self.mount() / self.folder / "bin"
        self.assertEqual(sorted(os.listdir(folder)), ["x.gsym", "y.gsym"])
        self.assertEqual({entry.name: entry.is_dir() for entry in os.scandir(folder)},
                         {name: (folder / name).is_dir() for name in ("x.gsym", "y.gsym")})


class OwnCache(mount.TestCase):
    """A process that closes any descriptor of a file loses all its POSIX locks on it, and SQLite depends on those."""

    def holds_lock(self, fs, name, byte):
        inode = self.cache.with_name(name).stat().st_ino
        ranges = re.findall(rf"^\d+: POSIX +\w+ +\w+ +{fs.server} \w+:\w+:{inode} (\d+) (\d+)$", read("/proc/locks").decode(), re.M)
        return any(int(first) <= byte <= int(last) for first, last in ranges)

    def mount_in_use(self, *flags):
        fs = self.mount(*flags)
        read(fs.gsym(install_sample(self.debug, 1)))
        fs.command("cache", "stats")
        return fs

    def link_files(self, folder):
        folder.mkdir(exist_ok=True)
        for path in self.cache.parent.glob("cache.db*"):
            if path.is_file():
                os.link(path, folder / path.name.replace("cache.db", "alias"))
        return folder

    def open_each(self, fs, folder):
        for path in folder.iterdir():
            self.assertFalse(fs.gsym(path).exists())
            with contextlib.suppress(FileNotFoundError):
                fs.info(path)

    def assertLocksHeld(self, fs):
        self.assertEqual([name for name, byte in LASTING_LOCKS.items() if not self.holds_lock(fs, name, byte)], [])

    def test_locks_are_held_to_begin_with(self):
        self.assertLocksHeld(self.mount_in_use())

    def test_locks_outlast_a_listing(self):
        fs = self.mount_in_use()
        run("ls", "-l", fs / self.cache.parent)
        self.assertLocksHeld(fs)

    def test_locks_outlast_opens_by_name(self):
        fs = self.mount_in_use()
        self.open_each(fs, self.cache.parent)
        self.assertLocksHeld(fs)

    def test_locks_outlast_a_listing_and_opens_of_hard_links(self):
        fs = self.mount_in_use()
        links = self.link_files(self.folder / "links")
        run("ls", "-l", fs / links)
        self.open_each(fs, links)
        self.assertLocksHeld(fs)

    def test_locks_outlast_a_scan(self):
        self.write("cache/app", sample(2))
        fs = self.mount_in_use("--scan", self.cache.parent)
        self.link_files(self.cache.parent / "links")
        self.write("cache/later", sample(3))
        for number in 2, 3:
            read(fs.gsym(sample_id(number)))
        self.assertLocksHeld(fs)
