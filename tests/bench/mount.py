#!/usr/bin/env python3
"""What the mount adds, each as a ratio to the same work without it. Prints a Markdown table.

Usage: mount.py CORPUS, a folder with image/NAME and debug/NAME."""
import contextlib
import ctypes
import os
import pathlib
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time

sys.path[0] = str(pathlib.Path(__file__).resolve().parents[1])
from support.agree import sample_addresses
from support.base import BUILD, GSYMFS, gsymfs, run
from support.mount import Mount, status_of
from support.samples import install_sample, sample, sample_id

NAMES = "libc", "python", "libstdcxx", "vmlinux", "ceph-common", "libjvm", "ceph-osd"
LARGE = "ceph-osd"
BUFFER = bytearray(1 << 20)


def timed(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return (time.perf_counter() - start) * 1000


def read_through(path):
    with open(path, "rb", buffering=0) as file:
        while file.readinto(BUFFER):
            pass


@contextlib.contextmanager
def mounted(folder, cache="cache.db"):
    fs = Mount(folder / "mnt", folder / cache)
    try:
        yield fs
    finally:
        fs.stop()


def medians(measure, count):
    return map(statistics.median, zip(*(measure() for _ in range(count))))


def row(measure, ours, other, target, unit="ms"):
    print(f"| {measure} | {ours:.1f} {unit} | {other:.1f} {unit} | {ours / other:.2f} | {target} |", flush=True)


def cold_open(folder, name, path):
    def measure():
        for old in *folder.glob("cache.db*"), folder / "plain.gsym":
            old.unlink(missing_ok=True)
        plain = timed(subprocess.run, [GSYMFS, "convert", "-q", path, "-o", folder / "plain.gsym"], check=True)
        with mounted(folder) as fs:
            return timed(read_through, fs.gsym(path)), plain
    ours, plain = medians(measure, 7)
    row(f"Cold open to last byte, {name}; against `gsymfs convert`", ours, plain, f"{1.3 + 15 / plain:.2f}")


def one_lookup(library, path, address):
    frames = ctypes.create_string_buffer(4096)
    reader = ctypes.c_void_p(library.gsymfs_reader_open(bytes(path), None))
    if not reader or library.gsymfs_lookup(reader, ctypes.c_uint64(address), frames, ctypes.c_size_t(32)) < 1:
        raise RuntimeError(f"{path} has nothing at {address:#x}")
    library.gsymfs_reader_close(reader)


def warm_reads(folder, path):
    """The cache and plain.gsym hold the result for `path`."""
    with mounted(folder) as fs:
        read_through(fs.gsym(path))
        # A kernel with large folios gives a file pages as large as the writes that made it.
        run("dd", f"if={folder}/plain.gsym", f"of={folder}/paged.gsym", "bs=4k")
        ours, plain, paged = medians(lambda: [timed(read_through, name) for name in (
            fs.gsym(path), folder / "plain.gsym", folder / "paged.gsym")], 51)
        row(f"Reading {LARGE} from the page cache; against a plain file", ours, plain, "1.20")
        row("The same; against a plain file that is cached in 4 KiB pages", ours, paged, "1.20")
    library = ctypes.CDLL(BUILD / "libgsymfs.so")
    library.gsymfs_reader_open.restype = ctypes.c_void_p
    addresses = sample_addresses(path, count=15)

    def measure():
        with mounted(folder) as fs:
            lookup = timed(one_lookup, library, fs.gsym(path), addresses.pop())
        with mounted(folder) as fs:
            return lookup, timed(read_through, fs.gsym(path))
    row(f"After a remount, open, mmap and one lookup in {LARGE}; against reading it whole", *medians(measure, len(addresses)), "0.20")


def fill_cache(folder, count):
    """A cache of `count` IDs, copied from one real result."""
    cache = folder / f"{count}.db"
    gsymfs("warm", install_sample(folder / "seed", 1), "--debug-dir", folder / "seed", "--cache", cache)
    with contextlib.closing(sqlite3.connect(cache)) as database, database:
        database.execute("CREATE TEMP TABLE copies (copy, digits)")
        database.executemany("INSERT INTO copies VALUES (?, ?)", ((n, sample_id(n)) for n in range(2, count + 1)))
        database.execute("INSERT INTO results SELECT copy, digits, variant, options, digits, source, maker, revision,"
                         " quality, size, digest, created, report, trace FROM copies, results")
        database.execute("INSERT INTO uses SELECT copy, standing, used, size FROM copies, uses")
        database.execute("INSERT INTO ids SELECT digits, options, copy FROM copies, ids")
        database.execute("INSERT INTO chunks SELECT copy << 24, checksum, data FROM copies, chunks")
    return cache.name


def mebibytes(fs, field):
    return int(status_of(fs.process.pid)[field].split()[0]) / 1024


def scaling(what, measure, small, large):
    (time_small, memory_small), (time_large, memory_large) = measure(small), measure(large)
    row(f"Time of `ls -l` with {large:,} {what}; against {small:,}", time_large, time_small, "12")
    row("The daemon's peak memory in the same", memory_large, memory_small, "12", "MiB")


def list_long(path):
    return timed(subprocess.run, ["ls", "-lU", path], stdout=subprocess.DEVNULL, check=True)


def many_things(folder, large_input):
    caches = {count: fill_cache(folder, count) for count in (10000, 100000)}

    def entries(count):
        with mounted(folder, caches[count]) as fs:
            return list_long(fs.point), mebibytes(fs, "VmHWM")

    def files(count):
        with mounted(folder) as fs:
            return list_long(fs / folder / str(count)), mebibytes(fs, "VmHWM")
    scaling("cached entries", entries, *caches)
    for count in 1000, 10000:
        (folder / str(count)).mkdir()
        for number in range(count):
            (folder / f"{count}/{number}").write_bytes(sample(number))
    scaling("files in a folder", files, 1000, 10000)
    with mounted(folder, caches[100000]) as fs:
        list_long(fs.point)
        time.sleep(4)
        row("The idle daemon with 100,000 entries, all listed; against the limit", mebibytes(fs, "VmRSS"), 32, "1.00", "MiB")
        read_through(fs.gsym(large_input))
        time.sleep(6)
        row(f"The same after converting {LARGE}", mebibytes(fs, "VmRSS"), 32, "1.00", "MiB")


def main(corpus):
    print("| Measure | Mount | Against | Ratio | Target, at most |\n|---|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = pathlib.Path(name)
        (folder / "debug").mkdir()
        inputs = {name: (corpus / "debug" / name).resolve() for name in NAMES}
        for name, path in inputs.items():
            cold_open(folder, name, path)
        warm_reads(folder, inputs[LARGE])
        many_things(folder, inputs[LARGE])


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
