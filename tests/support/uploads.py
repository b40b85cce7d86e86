"""For tests of what becomes of uploads."""
import contextlib
import functools
import json
import os
import pathlib
import sqlite3
import tempfile

from support import keeper
from support.base import convert, gsymfs, run
from support.mount import read
from support.samples import renumber, sample, sample_id

KIB = 300
PAGE = 8192


@functools.cache
def model(kib):
    with tempfile.TemporaryDirectory() as folder:
        source, result = pathlib.Path(folder, "source"), pathlib.Path(folder, "result")
        source.write_bytes(sample(0, kib))
        convert(source, result)
        return result.read_bytes()


def result_of(number, kib=KIB, edition=0):
    """What `gsymfs convert` makes of that sample."""
    return renumber(model(kib), number, edition=edition)


def overwrite(path, offset, content):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(content)


def root_pages(cache):
    """The offset of the first page of each table and index, as SQLite gives it."""
    with contextlib.closing(sqlite3.connect(f"file:{cache}?immutable=1", uri=True)) as database:
        return {name: (page - 1) * PAGE for name, page in database.execute("SELECT name, rootpage FROM sqlite_schema")}


class UploadCase(keeper.TestCase):
    kib = KIB

    def command(self, *words, **options):
        return gsymfs(*words, "--cache", self.cache, **options)

    def upload(self, numbers, *flags, kib=None, edition=0, **options):
        """Adds the samples, and deletes their files. Returns the numbers of those that were acknowledged."""
        kib = self.kib if kib is None else kib
        paths = {str(self.write(f"uploads/{number}", sample(number, kib, edition=edition))): number for number in numbers}
        self.last = self.command("cache", "add", "--json", *flags, *paths, **options)
        for path in paths:
            os.unlink(path)
        return sorted(paths[line["input"]] for line in map(json.loads, self.last.stdout.splitlines()) if "error" not in line)

    def entries(self):
        return {int(entry["build_id"][-8:], 16): entry for entry in json.loads(self.command("cache", "list", "--json").stdout)}

    def assertServed(self, fs, numbers, kib=None):
        kib = self.kib if kib is None else kib

        def is_served(number):
            with contextlib.suppress(OSError):
                return read(fs.gsym(sample_id(number))) == result_of(number, kib)
            return False
        self.assertEqual(list(filter(is_served, numbers)), list(numbers), fs.log)

    def small_disk(self, mebibytes):
        self.cache.parent.mkdir()
        run("mount", "-t", "tmpfs", "-o", f"size={mebibytes}m", "tmpfs", self.cache.parent)
        self.filler = self.cache.parent / "filler"

    def fill_disk(self, but_kib=0):
        run("dd", "if=/dev/zero", f"of={self.filler}", "bs=64k", "oflag=append", "conv=notrunc", status=1)
        os.truncate(self.filler, max(self.filler.stat().st_size - (but_kib << 10), 0))
