#!/usr/bin/env python3
"""Stock DWARF readers on a small debug file in the mount, against the original. Prints Markdown. Run it as root."""
import argparse
import pathlib
import random
import statistics
import sys
import tempfile

sys.dont_write_bytecode = True
sys.path[0] = str(pathlib.Path(__file__).resolve().parents[1])
from bench.measuring import in_turn, mounted, ratio, show, timed
from support import agree
from support.base import gsymfs, run

NAMES = "vmlinux", "ceph-common", "libjvm", "ceph-osd"


def addr2line(program):
    return lambda path, addresses: (program, "-f", "-i", "-e", path, *addresses)


def gdb(path, addresses):
    return "gdb", "-batch", "-nx", *(f"-ex=info line *{address}" for address in addresses), path


TOOLS = (("eu-addr2line", addr2line("eu-addr2line"), 30, 30), ("GNU addr2line", addr2line("addr2line"), 30, 30),
         ("llvm-addr2line", addr2line("llvm-addr2line-22"), 1000, 10), ("gdb", gdb, 30, 8))


def making(folder, source):
    """The time for the first open with only the GSYM file cached, that of a conversion, and both sizes."""
    (folder / "cache.db").unlink(missing_ok=True)
    gsymfs("warm", source, "--cache", folder / "cache.db", "--debug-dir", folder / "debug")
    with mounted(folder) as fs:
        converting = timed(gsymfs, "convert", source, "-o", folder / "peer.gsym")
        opening = timed(lambda: fs.gsym(source, ".debug").open("rb").close())
        if fs.conversions:
            raise RuntimeError("the result was not cached")
        return opening, converting, fs.gsym(source, ".debug").stat().st_size / 2**20, fs.gsym(source).stat().st_size / 2**20


def measure(folder, name, source, rounds):
    def row(what, ours, other, verdict, target):
        print(f"| {name} | {what} | {ours} | {other} | {verdict} | {target} |", flush=True)
    opening, converting, size, gsym_size = in_turn(lambda: making(folder, source), rounds)
    row("Making it; against the conversion", show(opening), show(converting), ratio(opening, converting), "0.5 at most")
    row("Its size; against the GSYM file", show(size, "MiB"), show(gsym_size, "MiB"), ratio(size, gsym_size), "1.5 at most")
    sample = [f"{address:#x}" for address in random.Random(1).sample(agree.sample_addresses(source), 1000)]
    with mounted(folder) as fs:
        small = fs.gsym(source, ".debug")
        small.read_bytes()
        for tool, command, count, target in TOOLS:
            ours, other = in_turn(lambda: (statistics.median(timed(run, *command(small, sample[:count])) for _ in range(3)),
                                           timed(run, *command(source, sample[:count]))), rounds)
            row(f"{tool}, {count:,} addresses", show(ours), show(other), ratio(other, ours), f"{target}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=pathlib.Path, metavar="CORPUS")
    parser.add_argument("--only", nargs="+", default=NAMES, help="the inputs")
    parser.add_argument("--rounds", type=int, default=3, help="how often each command is timed (3)")
    settings = parser.parse_args()
    print("| Input | Measure | Small file | Against | Ratio | Target |\n|---|---|---:|---:|---:|---:|")
    for name in settings.only:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            measure(pathlib.Path(folder), name, (settings.corpus / "debug" / name).resolve(), settings.rounds)


if __name__ == "__main__":
    main()
