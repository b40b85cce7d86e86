"""The time and memory that `ls -l` takes."""
import collections
import time

from bench.large_cache import fill_cache
from bench.measuring import in_turn, mounted, row, timed
from support.apple import build_program, uuids
from support.base import run
from support.mount import read
from support.samples import mark, sample, sample_id

IDLE_MEBIBYTES = 32
Listing = collections.namedtuple("Listing", "time memory")


def list_long(fs, path, count):
    lines = []
    elapsed = timed(lambda: lines.extend(run("ls", "-lU", path).stdout.splitlines()))
    listed = sum(line.endswith(".gsym") for line in lines)
    if listed != count:
        raise RuntimeError(f"{path} lists {listed} files, not {count}")
    return Listing(elapsed, fs.mebibytes("VmHWM"))


def compare(what, measure, small, large, settings):
    """`measure` lists a number of things in a fresh mount."""
    large_time, large_memory, small_time, small_memory = in_turn(lambda: (*measure(large), *measure(small)), settings.rounds)
    row(f"`ls -l` of {large:,} {what}; against {small:,}", large_time, small_time, "12")
    row("The daemon's peak memory in the same", large_memory, small_memory, "12", "MiB")


def large_cache(folder, count):
    """Makes a cache of so many IDs, which a mount has opened once. Returns its name."""
    cache = folder / f"{count}.db"
    fill_cache(cache, count)
    with mounted(folder, cache=cache) as fs:
        if mark(count - 1) not in read(fs.gsym(sample_id(count - 1))):
            raise RuntimeError(f"{cache} gives the wrong file")
    return cache


def cached_ids(folder, settings):
    small, large = 10000, 100000
    caches = {count: large_cache(folder, count) for count in (small, large)}

    def measure(count):
        with mounted(folder, cache=caches[count]) as fs:
            return list_long(fs, fs.point, count)
    compare("cached IDs", measure, small, large, settings)


def binaries(folder, settings):
    small, large = 1000, 10000
    for count in small, large:
        (folder / str(count)).mkdir()
        for number in range(count):
            (folder / f"{count}/{number}").write_bytes(sample(number))

    def measure(count):
        with mounted(folder) as fs:
            return list_long(fs, fs / folder / str(count), count)
    compare("binaries in a folder", measure, small, large, settings)


def mach_o_files(folder, settings):
    small, large = 250, 2000
    program = build_program(folder / "build")
    model, uuid = read(program), bytes.fromhex(uuids(program)["arm64"])
    for count in small, large:
        (folder / str(count)).mkdir()
        for number in range(count):
            (folder / f"{count}/{number}").write_bytes(model.replace(uuid, uuid[:12] + number.to_bytes(4, "big")))

    def measure(count):
        with mounted(folder) as fs:
            return list_long(fs, fs / folder / str(count), count).time
    row(f"`ls -l` of {large:,} Mach-O files in a folder; against {small}",
        *in_turn(lambda: (measure(large), measure(small)), settings.rounds), "10")


def idle_memory(folder, settings):
    count, large = 100000, settings.inputs()["ceph-osd"]
    with mounted(folder, cache=large_cache(folder, count)) as fs:
        list_long(fs, fs.point, count)
        time.sleep(4)
        row(f"The idle daemon with {count:,} entries, all listed; against the limit", [fs.mebibytes("VmRSS")], [IDLE_MEBIBYTES], "1.00", "MiB")
        read(fs.gsym(large))
        time.sleep(6)
        row("The same after converting ceph-osd", [fs.mebibytes("VmRSS")], [IDLE_MEBIBYTES], "1.00", "MiB")
