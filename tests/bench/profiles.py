#!/usr/bin/env python3
"""Compares `gsymfs symbolize` with pprof and llvm-symbolizer on large profiles, and prints Markdown."""
import argparse
import gzip
import pathlib
import random
import re
import sys
import tempfile

sys.dont_write_bytecode = True
sys.path[0] = str(pathlib.Path(__file__).resolve().parents[1])
from bench.measuring import in_turn, ratio, show, timed
from support import profiles
from support.base import build_id, gsymfs, run

NAMES = "vmlinux", "ceph-osd", "libjvm"
LOCATIONS = 100000
# Both move the code by a whole number of huge pages.
KERNEL_SLIDE, USER_BASE = 0x1a00000, 0x7f1200000000


def make_profile(name, image):
    """Its addresses are spread evenly over .text, which no real profile's are, and are in no order."""
    base = KERNEL_SLIDE if name == "vmlinux" else USER_BASE
    start, limit, offset = profiles.code_mappings(image, base)[0]
    text, size = (int(word, 16) for word in re.search(r" \.text +\w+ +(\w+) \w+ (\w+)", run("readelf", "-SW", image).stdout).groups())
    addresses = [base + text + distance for distance in random.Random(1).sample(range(size), LOCATIONS)]
    mapping = profiles.Mapping(start, limit, 0 if name == "vmlinux" else offset, f"/elsewhere/{name}", build_id(image))
    return gzip.compress(profiles.make((mapping, addresses)))


def link_debug_file(folder, corpus, name):
    """Both tools find it by its ID."""
    digits = build_id(corpus / "image" / name)
    link = folder / ".build-id" / digits[:2] / f"{digits[2:]}.debug"
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to((corpus / "debug" / name).resolve())


def agreement(ours, theirs):
    """Of the locations that pprof gives a name and a line, the share with the same files and lines in every frame."""
    def places(frames):
        return [(pathlib.PurePath(file).name, line) for _, file, line in frames]
    ours, theirs = (profiles.frames(path.read_bytes()) for path in (ours, theirs))
    known = [address for address, frames in theirs.items() if frames and all(frames[0])]
    if len(known) < LOCATIONS / 10:
        raise RuntimeError("pprof has not found the debug file")
    return sum(places(ours[address]) == places(theirs[address]) for address in known) / len(known)


def main(folder, settings):
    pprof = profiles.build_pprof(folder)
    profile, ours, theirs = (folder / f"{name}.pb.gz" for name in ("in", "ours", "theirs"))
    env = {**profiles.LLVM, "PPROF_BINARY_PATH": str(settings.corpus / "image"), "HOME": str(folder),
           "LLVM_SYMBOLIZER_OPTS": f"--debug-file-directory={folder}"}
    command = "symbolize", profile, "-o", ours, "--debug-dir", folder
    print(f"| {LOCATIONS:,} locations in | pprof | gsymfs, first | Warm | Speed-up | Target | Same lines |\n|---|" + "---:|" * 6)
    for name in settings.only:
        profile.write_bytes(make_profile(name, settings.corpus / "image" / name))
        link_debug_file(folder, settings.corpus, name)
        cold = timed(gsymfs, *command)
        peer, warm = in_turn(lambda: (timed(run, pprof, "-symbolize=local", "-proto", "-output", theirs, profile, env=env),
                                      timed(gsymfs, *command)), 3)
        print(f"| {name} | {show(peer)} | {show([cold])} | {show(warm)} | {ratio(peer, warm)} | 20x "
              f"| {agreement(ours, theirs):.2%} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=lambda name: pathlib.Path(name).resolve(), metavar="CORPUS")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, help="the inputs to measure")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        main(pathlib.Path(scratch), parser.parse_args())
