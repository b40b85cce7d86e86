"""/.gsymfs/misses: which symbols are wanted and missing."""
import datetime
import errno
import os

from support import mount
from support.mount import read
from support.samples import install_sample, sample_id
from support.servers import MockServer

LIMIT = 1024


class Misses(mount.TestCase):
    def listed(self, fs):
        heading, *lines = (fs / ".gsymfs/misses").read_text().splitlines()
        self.assertEqual(heading, "# id\tcount\tfirst\tlast")
        return [line.split("\t") for line in lines]

    def test_ids_are_counted_in_any_spelling_until_they_are_served(self):
        for number, flags in enumerate(((), ("--debuginfod", MockServer(self).url))):
            fs = self.mount(*flags, name=f"mnt{number}", cache=self.folder / f"{number}.db")
            rare, common = sample_id(2 * number), sample_id(2 * number + 1)
            start = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(seconds=2)
            for name in rare, common, common.upper(), f"0x{common}", self.folder / "private/app":
                self.assertErrno(errno.ENOENT, read, fs.gsym(name))
            self.assertErrno(errno.ENOENT, read, fs.gsym(common, ".json"))
            fs.info(rare)
            rows = self.listed(fs)
            self.assertEqual([row[:2] for row in rows], [[common, "4"], [rare, "1"]])
            first, last = map(datetime.datetime.fromisoformat, rows[0][2:])
            self.assertTrue(start <= first <= last <= datetime.datetime.now(datetime.timezone.utc))
            read(fs.gsym(install_sample(self.debug, 2 * number + 1)))
            self.assertEqual([row[0] for row in self.listed(fs)], [rare])
            self.assertIn("misses", os.listdir(fs / ".gsymfs"))

    def test_a_flood_keeps_the_latest_and_those_that_are_still_asked_for(self):
        fs = self.mount()
        for number in range(1, 2 * LIMIT):
            for each in number, *[0] * (number % 100 == 0):
                self.assertFalse(fs.gsym(sample_id(each)).exists())
        rows = self.listed(fs)
        self.assertEqual(rows[0][:2], [sample_id(0), "20"])
        self.assertEqual({row[0] for row in rows[1:]}, set(map(sample_id, range(LIMIT + 1, 2 * LIMIT))))
