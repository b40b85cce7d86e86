#!/usr/bin/env python3
"""The library's lookups against LLVM's GsymReader on the same files, in one process. Prints Markdown."""
import argparse
import array
import itertools
import pathlib
import random
import statistics
import sys
import tempfile

sys.dont_write_bytecode = True
sys.path[0] = str(pathlib.Path(__file__).resolve().parents[1])
from bench.measuring import ratio
from support import agree
from support.base import BUILD, GSYMFS, SOURCE, run

NAMES = "libc", "python", "libstdcxx", "vmlinux", "ceph-common", "libjvm", "ceph-osd"
COUNT = 10**6


def build_timer(folder):
    llvm = run("llvm-config-22", "--cxxflags", "--ldflags", "--libs").stdout.split()
    run("g++", "-O2", SOURCE / "tests/bench/time_lookups.cc", "-o", folder / "timer", f"-I{SOURCE}/fs/library", *llvm,
        f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lgsymfs")
    return folder / "timer"


def draw_addresses(spans, is_by_size):
    """Either each byte of code is as likely as any other, or each function is."""
    numbers = random.Random(1)
    weights = list(itertools.accumulate(size for _, size in spans)) if is_by_size else None
    return array.array("Q", (start + int(numbers.random() * size) for start, size in numbers.choices(spans, cum_weights=weights, k=COUNT)))


def measure(timer, gsym, addresses, rounds):
    """For each of the timer's figures, its value in each round."""
    path = gsym.with_suffix(".addresses")
    path.write_bytes(addresses.tobytes())
    return list(zip(*(map(float, line.split()) for line in run(timer, gsym, path, rounds, timeout=600).stdout.splitlines())))


def median_ratio(pair):
    return statistics.median(theirs / ours for theirs, ours in zip(*pair))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=pathlib.Path, metavar="CORPUS")
    parser.add_argument("--rounds", type=int, default=5, help="how many paired runs there are (5)")
    settings = parser.parse_args()
    print("| Input | LLVM | `gsymfs_lookup` | Speed-up | `gsymfs_lookup_many` | By function | Open and one lookup |\n|---|" + "---:|" * 6)
    rows = []
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        timer = build_timer(pathlib.Path(scratch))
        for name in NAMES:
            source, gsym = settings.corpus / "debug" / name, pathlib.Path(scratch, f"{name}.gsym")
            run(GSYMFS, "convert", source, "-o", gsym)
            spans = agree.function_spans(source)
            llvm, each, many, their_open, our_open = measure(timer, gsym, draw_addresses(spans, True), settings.rounds)
            by_function = measure(timer, gsym, draw_addresses(spans, False), settings.rounds)
            rows.append([(llvm, each), (llvm, many), by_function[:2], (their_open, our_open)])
            print(f"| {name} | {statistics.median(llvm):,.0f} ns | {statistics.median(each):.0f} ns | {' | '.join(ratio(*pair) for pair in rows[-1])} |", flush=True)
    means = (statistics.geometric_mean(map(median_ratio, column)) for column in zip(*rows))
    print("| Geometric mean | | | " + " | ".join(f"{mean:.1f}x" for mean in means) + " |")


if __name__ == "__main__":
    main()
