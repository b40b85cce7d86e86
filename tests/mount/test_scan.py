"""A scanned tree answers for what it holds now, under any usual spelling of an ID."""
import errno
import lzma
import os
import re

from support import mount
from support.mount import read
from support.samples import install_sample, mark, sample, sample_id


class Scan(mount.TestCase):
    def setUp(self):
        super().setUp()
        self.tree = self.folder / "tree"
        self.tree.mkdir()

    def mount_scanned(self):
        fs = self.mount("--scan", self.tree)
        self.assertErrno(errno.ENOENT, read, fs.gsym(sample_id(999_999)))
        return fs

    def make_walk_long(self):
        """About a tenth of a second, which is long enough that the scan rests between passes."""
        empty = self.write("tree/many/0", b"")
        for number in range(1, 15_000):
            os.link(empty, f"{empty.parent}/{number}")

    def assert_copies_are_found(self, fs, count):
        for number in range(1, count + 1):
            self.assertErrno(errno.ENOENT, read, fs.gsym(sample_id(number)))
            self.write(f"tree/new/{number}/app", sample(number))
            self.assertIn(mark(number), read(fs.gsym(sample_id(number))))

    def test_copies_are_found_after_a_first_pass_that_unpacked_much(self):
        for number in range(1000, 1150):
            self.write(f"tree/{number}.ko.xz", lzma.compress(sample(number), preset=0))
        self.assert_copies_are_found(self.mount_scanned(), 5)

    def test_copies_are_found_in_a_large_tree(self):
        self.make_walk_long()
        self.assert_copies_are_found(self.mount_scanned(), 4)

    def test_flood_of_misses_does_not_get_a_pass_each(self):
        self.make_walk_long()
        fs = self.mount_scanned()
        for number in range(100):
            self.assertErrno(errno.ENOENT, read, fs.gsym(sample_id(number)))
        self.assertLess(int(re.search(r"(\d+) pass", fs.status)[1]), 25)

    def test_half_copied_file_is_found_once_it_is_whole(self):
        path = self.write("tree/app", sample(1)[:1000])
        fs = self.mount_scanned()
        self.assertErrno(errno.ENOENT, read, fs.gsym(sample_id(1)))
        path.write_bytes(sample(1))
        self.assertIn(mark(1), read(fs.gsym(sample_id(1))))

    def test_ids_are_found_as_crash_logs_print_them(self):
        digits = install_sample(self.debug, 1)
        fs = self.mount()
        for spelling in f"0x{digits}", f"0X{digits.upper()}", f"{{{digits}}}", f"<{digits}>", f"({digits})":
            with self.subTest(spelling):
                self.assertIn(mark(1), read(fs.gsym(spelling)))
