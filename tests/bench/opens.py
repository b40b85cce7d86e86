"""The cost of one open and close that converts nothing."""
import contextlib

from bench.measuring import in_turn, mounted, row
from support.base import BUILD, LIBC, run
from support.disk import Disk
from support.mount import read
from support.samples import inlined_name, install_sample, program_with_units, sample_id

ROUNDS = 9


def time_opens(path, count, outcome="found", mappings=0, kind="memory"):
    return float(run(BUILD / "time_opens", outcome, path, count, mappings, kind).stdout)


def cached_opens(folder, _settings):
    digits = install_sample(folder / "debug", 1)
    with mounted(folder, "--debug-dir", folder / "debug", "--debug-dir", "/usr/lib/debug") as fs:
        (folder / "plain.gsym").write_bytes(read(fs.gsym(digits)))
        read(fs.gsym(LIBC))
        with contextlib.closing(Disk(folder / "bare", folder / "plain.gsym")) as disk:
            names = fs.gsym(digits), fs.gsym(LIBC), disk.path
            by_id, by_path, bare = in_turn(lambda: [time_opens(name, 500) for name in names], ROUNDS)
    row("Open and close of a cached ID; against a bare FUSE file whose entry is not cached", by_id, bare, "1.5")
    row("The same for the path of libc", by_path, bare, "5")


def split_units(folder, _settings):
    count = 2000
    split, whole = folder / "bin/split", folder / "bin/whole"
    program_with_units(split, folder / "split-objects", count)
    program_with_units(whole, folder / "whole-objects", count, flags=())
    with mounted(folder) as fs:
        names = fs.gsym(split), fs.gsym(whole)
        for name in names:
            if inlined_name(count - 1) not in read(name):
                raise RuntimeError(f"{name} lacks its last unit")
        row(f"Open and close by path of a program with {count:,} `.dwo` files; against one with none",
            *in_turn(lambda: [time_opens(name, 25) for name in names], ROUNDS), "5")


def misses(folder, _settings):
    few, many = 50, 20000
    with mounted(folder) as fs:
        name = fs.gsym(sample_id(1))

        def measure(kind):
            return in_turn(lambda: [time_opens(name, 15, "missing", count, kind) for count in (many, few)], ROUNDS)
        row(f"A missing ID for a caller with {many:,} mappings; against one with {few}", *measure("memory"), "2")
        row("The same where they are mappings of a file", *measure("file"), "2")
