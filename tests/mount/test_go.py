"""A stripped Go program is served from its own table."""
import os

from support import golang, mount
from support.mount import read

DIGITS = "0123456789abcdef0123456789abcdef01234567"


class StrippedGo(mount.TestCase):
    def setUp(self):
        super().setUp()
        (self.folder / "bin").mkdir()
        self.program = golang.build(self.folder / "bin/app", f"-ldflags=-s -w -B 0x{DIGITS}")

    def assert_served(self, fs, subject):
        self.assertTrue(read(fs.gsym(subject)) == self.converted(self.program))
        self.assertEqual(os.getxattr(fs.gsym(subject), "user.gsymfs.quality"), b"full")
        self.assertRegex(fs.info(subject), r"go functions: +[1-9]\d{2,}")
        self.assertNotIn("What to do", fs.info(subject))

    def test_by_path(self):
        fs = self.mount()
        self.assertEqual(os.listdir(fs / self.program.parent), ["app.gsym"])
        self.assert_served(fs, self.program)

    def test_by_id(self):
        self.assert_served(self.mount("--scan", self.program.parent), DIGITS)
