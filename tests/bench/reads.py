"""Converting and reading the corpus through the mount."""
import ctypes
import subprocess

from bench.measuring import in_turn, mounted, row, timed
from support.agree import sample_addresses
from support.base import BUILD, GSYMFS, gsymfs, run

LARGE = "ceph-osd"
BUFFER = bytearray(1 << 20)


def read_through(path):
    with open(path, "rb", buffering=0) as file:
        while file.readinto(BUFFER):
            pass


def cold_open(folder, name, path):
    def measure():
        for old in *folder.glob("cache.db*"), folder / "plain.gsym":
            old.unlink(missing_ok=True)
        plain = timed(subprocess.run, [GSYMFS, "convert", "-q", path, "-o", folder / "plain.gsym"], check=True)
        with mounted(folder) as fs:
            return timed(read_through, fs.gsym(path)), plain
    ours, plain = in_turn(measure, 7)
    row(f"Cold open to last byte, {name}; against `gsymfs convert`", ours, plain, "1.3, and 15 ms")


def cold_opens(folder, settings):
    for name, path in settings.inputs().items():
        cold_open(folder, name, path)


def one_lookup(library, path, address):
    frames = ctypes.create_string_buffer(4096)
    reader = ctypes.c_void_p(library.gsymfs_reader_open(bytes(path), None))
    if not reader or library.gsymfs_lookup(reader, ctypes.c_uint64(address), frames, ctypes.c_size_t(32)) < 1:
        raise RuntimeError(f"{path} has nothing at {address:#x}")
    library.gsymfs_reader_close(reader)


def warm_reads(folder, settings):
    path = settings.inputs()[LARGE]
    gsymfs("convert", "-q", path, "-o", folder / "plain.gsym")
    with mounted(folder) as fs:
        read_through(fs.gsym(path))
        # A kernel with large folios gives a file pages as large as the writes that made it.
        run("dd", f"if={folder}/plain.gsym", f"of={folder}/paged.gsym", "bs=4k")
        ours, plain, paged = in_turn(lambda: [timed(read_through, name) for name in (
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
    row(f"After a remount, open, mmap and one lookup in {LARGE}; against reading it whole", *in_turn(measure, len(addresses)), "0.20")
