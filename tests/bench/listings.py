"""The time and memory that `ls -l` takes."""
import collections
import shutil
import time

from bench.measuring import medians, mounted, row, timed
from bench.old_release import RELEASE, fill_cache
from support.apple import build_program, uuids
from support.base import GSYMFS, run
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
    # The old release has no server to measure.
    return Listing(elapsed, fs.mebibytes("VmHWM") if fs.process.args[0] == str(GSYMFS) else None)


def compare(what, measure, small, large, settings, target):
    """`measure` lists a number of things in a fresh mount of a program."""
    def measure_all():
        return *measure(GSYMFS, large), *measure(GSYMFS, small), measure(settings.old_program(), large).time
    large_time, large_memory, small_time, small_memory, old_time = medians(measure_all, settings.rounds)
    row(f"`ls -l` of {large:,} {what}; against {RELEASE}", large_time, old_time, target)
    row(f"The same; against {small:,}", large_time, small_time, "12")
    row("The daemon's peak memory in the same", large_memory, small_memory, "12", "MiB")


def upgraded_cache(folder, settings, count):
    """Makes old-COUNT.db, and a copy that the program under test has opened once. Returns the copy's name."""
    fill_cache(settings.old_program(), folder / f"old-{count}.db", count)
    copy = shutil.copy(folder / f"old-{count}.db", folder / f"new-{count}.db")
    with mounted(folder, cache=copy) as fs:
        if mark(count - 1) not in read(fs.gsym(sample_id(count - 1))):
            raise RuntimeError(f"{copy} gives the wrong file")
    return copy


def cached_ids(folder, settings):
    small, large = 10000, 100000
    caches = {count: upgraded_cache(folder, settings, count) for count in (small, large)}

    def measure(program, count):
        cache = caches[count] if program == GSYMFS else f"old-{count}.db"
        with mounted(folder, cache=cache, program=(program,)) as fs:
            return list_long(fs, fs.point, count)
    compare("cached IDs", measure, small, large, settings, "0.20")


def binaries(folder, settings):
    small, large = 1000, 10000
    for count in small, large:
        (folder / str(count)).mkdir()
        for number in range(count):
            (folder / f"{count}/{number}").write_bytes(sample(number))

    def measure(program, count):
        with mounted(folder, cache="new.db" if program == GSYMFS else "old.db", program=(program,)) as fs:
            return list_long(fs, fs / folder / str(count), count)
    compare("binaries in a folder", measure, small, large, settings, "0.33")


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
        *medians(lambda: (measure(large), measure(small)), settings.rounds), "10")


def idle_memory(folder, settings):
    count, large = 100000, settings.inputs()["ceph-osd"]
    with mounted(folder, cache=upgraded_cache(folder, settings, count)) as fs:
        list_long(fs, fs.point, count)
        time.sleep(4)
        row(f"The idle daemon with {count:,} entries, all listed; against the limit", fs.mebibytes("VmRSS"), IDLE_MEBIBYTES, "1.00", "MiB")
        read(fs.gsym(large))
        time.sleep(6)
        row("The same after converting ceph-osd", fs.mebibytes("VmRSS"), IDLE_MEBIBYTES, "1.00", "MiB")
