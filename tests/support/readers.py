"""Readers that open, read, map and list, checking every byte. The program is mount/readers.c."""
import json
import subprocess

from support.base import BUILD, convert
from support.samples import install_sample, renumber, sample

# In KiB. What 64 readers hold open fits in CACHE_SIZE, and 1,000 names are seven times as much.
SIZES = (0, 3, 20, 60, 200)
CACHE_SIZE = "8M"


def make_models(folder, debug, count=1000):
    """Installs samples in the debug folder `debug`, and puts in `folder` the ID.gsym that each must give."""
    folder.mkdir(parents=True)
    for first, kib in enumerate(SIZES):
        (folder / "source").write_bytes(sample(0, kib))
        convert(folder / "source", folder / "result")
        for number in range(first, count, len(SIZES)):
            digits = install_sample(debug, number, kib)
            (folder / f"{digits}.gsym").write_bytes(renumber((folder / "result").read_bytes(), number))
    return folder


class Readers:
    """They read until `finish`. `prefix` is a command to run them under."""

    def __init__(self, test, point, models, count=64, seed=0, prefix=()):
        self.process = subprocess.Popen([str(word) for word in (*prefix, BUILD / "readers", point, models, count, seed)],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        test.addCleanup(self.process.stdin.close)
        test.addCleanup(self.process.stdout.close)
        test.addCleanup(self.process.kill)

    def check(self):
        """Fails if they have ended."""
        if self.process.poll() is not None:
            raise AssertionError(f"the readers ended with {self.process.returncode}: {self.process.stdout.read()}")

    def finish(self):
        """Each checks the files that it still holds. Returns the counts "opens", "listings" and "bytes"."""
        self.check()
        output, _ = self.process.communicate(timeout=120)
        if self.process.returncode:
            raise AssertionError(f"the readers ended with {self.process.returncode}: {output}")
        return json.loads(output)
