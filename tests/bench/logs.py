#!/usr/bin/env python3
"""Compares `gsymfs symbolize` with `grep -c 0x` on large logs with few frames and with many, and prints Markdown."""
import os
import pathlib
import random
import re
import subprocess
import sys
import tempfile

sys.dont_write_bytecode = True
sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1]))

from bench.measuring import in_turn, ratio, show, timed
from support.base import GSYMFS, LIBC, build_id, run, symbol_address
from support.programs import build_elf

LOGS = {
    "A web server's": "2026-03-01T11:00:{second:02}.{number}+01:00 web[{second}]: GET /items/{number} from ip=10.0.0.7 took 3 ms\n",
    "With a pointer in each line": "[{number}.{second}] pool: released the buffer at 0x7f{number:x}0 after {second} uses, spare 4\n",
}


def write_log(path, form, frame, megabytes):
    """It has one frame in each megabyte."""
    numbers = random.Random(1)
    lines = "".join(form.format(second=numbers.randrange(60), number=numbers.randrange(10**6)) for _ in range(20000))
    block = lines[:lines.rindex("\n", 0, 10**6) + 1] + frame
    with open(path, "w", encoding="ascii") as log:
        for _ in range(megabytes):
            log.write(block)


def write_frames(path, form, places, megabytes):
    """Stacks of 20 frames, which are drawn from the places."""
    numbers = random.Random(1)
    lines = "".join(form.format(index=index % 20, place=place, address=0x7F1200000000 + place)
                    for index, place in enumerate(numbers.choices(places, k=200000)))
    path.write_text(lines[:lines.rindex("\n", 0, 10**7) + 1] * (megabytes // 10), encoding="ascii")


def calls_in_libc():
    """The last byte of each, as a sanitizer prints it."""
    code = run("objdump", "-d", "--no-show-raw-insn", "-j", ".text", LIBC).stdout
    return [int(digits, 16) - 1 for digits in re.findall(r"\t(?:call|bl)\s.*\n +([0-9a-f]+):", code)]


def peak_memory(log):
    done = subprocess.run(["/usr/bin/time", "-f", "%M", GSYMFS, "symbolize", log], stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE, check=True)
    return int(done.stderr.split()[-1]) / 1024


def compare(name, log, small):
    # grep would stop at its first match if it wrote to /dev/null.
    ours, grep = in_turn(lambda: (timed(subprocess.run, [GSYMFS, "symbolize", log], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True),
                                  timed(run, "grep", "-c", "0x", log)), 9)
    print(f"| {name} | {show(ours)} | {show(grep)} | {ratio(ours, grep)} "
          f"| {peak_memory(log):.1f} MiB | {peak_memory(small):.1f} MiB |", flush=True)


def main(folder):
    os.environ["GSYMFS_CACHE"] = str(folder / "cache.db")
    app = build_elf(folder)
    frame = f"    #0 0x1000 ({app}+{symbol_address(app, 'main'):#x}) (BuildId: {build_id(app)})\n"
    log, small = folder / "log", folder / "small"
    print("| A log of 100 MB | symbolize | grep -c 0x | Ratio | Memory | Memory for 10 MB |\n|---|" + "---:|" * 5)
    for name, form in LOGS.items():
        write_log(log, form, frame, 100)
        write_log(small, form, frame, 10)
        assert run(GSYMFS, "symbolize", log).stdout.count(" => main at ") == 100
        compare(name, log, small)
    places = calls_in_libc()
    frame = f"    #{{index}} {{address:#x}}  ({LIBC}+{{place:#x}})"
    for name, form in (("A frame of libc in each line, with its ID", f"{frame} (BuildId: {build_id(LIBC)})\n"),
                       ("The same with no ID, so each call is checked", f"{frame}\n")):
        write_frames(log, form, places, 100)
        write_frames(small, form, places, 10)
        assert len(re.findall(r"\) => \S+ at ", run(GSYMFS, "symbolize", small).stdout)) > 0.99 * small.read_text().count("\n")
        compare(name, log, small)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(pathlib.Path(scratch).resolve())
