"""<name>.gsym.json, and the segments that turn a file offset into an address. readelf is the judge."""
import errno
import json
import os

from support import mount
from support.base import build_id, run
from support.mount import read
from support.samples import sample_id, split_program


def segments_by_readelf(path):
    rows = [line.split() for line in run("readelf", "-lW", path).stdout.splitlines() if line.startswith("  LOAD")]
    return [{"address": hex(int(row[2], 16)), "offset": hex(int(row[1], 16)), "size": int(row[4], 16),
             "executable": "E" in "".join(row[6:-1])} for row in rows]


def report(fs, subject):
    return json.loads(read(fs.gsym(subject, ".json")))


class Reports(mount.TestCase):
    def test_path_has_its_own_segments_though_the_result_is_its_ids(self):
        program, debug_file = split_program(self.folder)
        digits, _ = self.install(debug_file)
        fs = self.mount()
        self.assertNotIn("file", report(fs, digits))
        found, status = report(fs, program), program.stat()
        self.assertEqual(found["segments"], segments_by_readelf(program))
        self.assertEqual(found["file"], {"inode": status.st_ino, "size": status.st_size, "modified": int(status.st_mtime)})
        self.assertEqual((found["build_id"], found["quality"], found["size"], fs.conversions),
                         (build_id(program), "full", len(read(fs.gsym(program))), 1))
        self.assertEqual(os.listdir(fs / program.parent), ["app.gsym"])

    def test_name_with_no_result_fails_as_its_gsym_does(self):
        program, _ = split_program(self.folder)
        fs = self.mount()
        for subject, number in ((sample_id(9), errno.ENOENT), (self.write("text", "words"), errno.ENOENT),
                                (self.write("cut", read(program)[:200]), errno.EIO)):
            for suffix in "", ".json":
                self.assertErrno(number, read, fs.gsym(subject, suffix))
        self.assertErrno(errno.ENOENT, read, fs / f"{program}.json")
