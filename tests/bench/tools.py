#!/usr/bin/env python3
"""The stand-ins and `lookup`, each against its peers in the same run. Prints Markdown. Run it as root."""
import argparse
import functools
import os
import pathlib
import random
import re
import shutil
import statistics
import sys
import tempfile
import time

sys.dont_write_bytecode = True
sys.path[0] = str(pathlib.Path(__file__).resolve().parents[1])
from bench.measuring import in_turn, mounted, ratio, show, timed
from support import agree
from support.base import GSYMFS, convert, run, symbol_address

NAMES = "libc", "python", "libstdcxx", "vmlinux", "ceph-common", "libjvm", "ceph-osd"
TIMED_OUT = 124
ROW_SECONDS = 1.5
WORKLOAD = "import json, re\nfor i in range(60000): re.sub('a+', str(i), json.dumps(sorted({str(n): n for n in range(40)})))"


def time_command(*command, questions=os.devnull, env=None):
    """In milliseconds; infinite if `timeout` ends it. subprocess would add half of an empty program's time."""
    words = [shutil.which(command[0]), *map(str, command[1:])]
    files = [(os.POSIX_SPAWN_OPEN, 0, questions, os.O_RDONLY, 0),
             *((os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_WRONLY, 0) for number in (1, 2))]
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(words[0], words, env or {}, file_actions=files), 0)
    milliseconds = (time.perf_counter() - start) * 1000
    if os.waitstatus_to_exitcode(status) == TIMED_OUT:
        return float("inf")
    if status:
        raise RuntimeError(f"{words} failed")
    return milliseconds


def typical(measure, count):
    """One round's figure for a command so short that a single run may be all noise."""
    return statistics.median(measure() for _ in range(count))


def paired(measure, settings):
    """Each peer's figures, from rounds in which all run in turn. Quick rounds are repeated for ROW_SECONDS."""
    rounds, deadline = [], time.monotonic() + ROW_SECONDS
    while len(rounds) < settings.rounds or time.monotonic() < deadline:
        rounds.append(measure())
    return zip(*rounds)


def start(folder, settings):
    source, module = settings.corpus / "debug/libc", folder / "libc.gsym"
    convert(source, module)
    command = GSYMFS, "lookup", module, hex(symbol_address(source, "malloc"))
    if "malloc.c:" not in run(*command).stdout:
        raise RuntimeError("the answer has no line")

    def measure():
        return [statistics.median(times) for times in in_turn(lambda: (time_command(*command), time_command("/bin/true")), 25)]
    ours, empty = paired(measure, settings)
    print("| One address | gsymfs | `/bin/true` | Ratio | Target |\n|---|---:|---:|---:|---:|")
    print(f"| `gsymfs lookup libc.gsym ADDRESS` | {show(ours)} | {show(empty)} | {ratio(ours, empty)} | 2x |")


def compare_addr2lines(folder, source, questions, settings):
    """The cells of one row."""
    own = folder / "own"

    def ask(*program, mount="none"):
        return time_command(*program, "-f", "-i", "-C", "-e", source, questions=questions,
                            env={"PATH": "/usr/bin", "GSYMFS_MOUNT": str(folder / mount), "GSYMFS_CACHE": str(own / "cache.db")})
    ask_alone = functools.partial(ask, GSYMFS, "addr2line")
    ask_mount = functools.partial(ask_alone, mount="mnt")
    gnu_may_win = None

    def measure():
        nonlocal gnu_may_win
        llvm = ask("llvm-addr2line-22")
        # GNU's can take minutes, and matters only where it is near.
        if gnu_may_win is None:
            gnu_may_win = ask("timeout", f"{1.5 * llvm / 1000:f}", "addr2line") < float("inf")
        gnu = ask("addr2line") if gnu_may_win else float("inf")
        warm = typical(ask_mount, 5)
        shutil.rmtree(own, ignore_errors=True)
        return gnu, llvm, ask_alone(), typical(ask_alone, 3), warm
    ask_mount()
    gnu, llvm, cold, second, warm = paired(measure, settings)
    best = min(gnu, llvm, key=statistics.median)
    return (show(gnu) if gnu_may_win else "slower", *map(show, (llvm, cold, second, warm)),
            ratio(best, cold), ratio(cold, second), ratio(best, warm))


def addresses(folder, settings):
    print("| Input | Addresses | GNU | LLVM | gsymfs, first | Second | Through a mount | First speed-up | Second over first | Mount speed-up |\n|---|" + "---:|" * 9)
    with mounted(folder) as fs:
        for name in settings.inputs:
            source, questions = (settings.corpus / "debug" / name).resolve(), folder / "questions"
            sample = random.Random(1).sample(agree.sample_addresses(source), 1000)
            for count in 1, 1000:
                questions.write_text("".join(f"{address:#x}\n" for address in sample[:count]))
                print(f"| {name} | {count:,} | {' | '.join(compare_addr2lines(folder, source, questions, settings))} |", flush=True)
        if fs.conversions != len(settings.inputs):
            raise RuntimeError("the warm runs did not go through the mount")


def addr2line_seconds(folder, command, env):
    """The processor time of all that is named addr2line, by perf's own sampling of the command."""
    run("perf", "record", "-N", "-e", "cpu-clock", "-F", 1000, "-o", folder / "outer.data", "--", *command, env=env, timeout=1800)
    return len(re.findall("addr2line", run("perf", "script", "-i", folder / "outer.data", "-F", "comm").stdout)) / 1000


def profile(folder, settings):
    root = settings.corpus / "root"
    data, python, debug_file = folder / "perf.data", root / "usr/bin/python3.11", (settings.corpus / "debug/python").resolve()
    with mounted(folder, "--debug-dir", root / "usr/lib/debug", "--debug-dir", "/usr/lib/debug") as fs:
        env = {"HOME": str(folder), "GSYMFS_MOUNT": str(fs.point), "PYTHONHOME": "/usr"}
        run("perf", "record", "-e", "cpu-clock:u", "-o", data, python, "-c", WORKLOAD, env=env)
        # As if its debug package were installed.
        entry = folder / ".debug/.build-id" / debug_file.parent.name / debug_file.stem / "debug"
        entry.unlink(missing_ok=True)
        entry.symlink_to(debug_file)
        report = "perf", "report", "-i", data, "--stdio", "-s", "srcline"
        commands = (GSYMFS, "run", *report), report
        if "ceval.c:" not in run(*commands[0], env=env).stdout:
            raise RuntimeError("the report has no lines")
        ours, stock = paired(lambda: [timed(run, *command, env=env) for command in commands], settings)
        own_share, stock_share = (addr2line_seconds(folder, command, env) * 1000 for command in commands)
    print("| `perf report -s srcline` on python | Warm, through gsymfs | Stock | Speed-up |\n|---|---:|---:|---:|")
    print(f"| The whole command | {show(ours)} | {show(stock)} | {ratio(stock, ours)} |")
    print(f"| Processor time in addr2line, in one run | {show([own_share])} | {show([stock_share])} | {stock_share / max(own_share, 1):.0f}x |")


GROUPS = {"start": start, "addresses": addresses, "profile": profile}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=lambda name: pathlib.Path(name).resolve(), metavar="CORPUS")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS), help="the tables to measure")
    parser.add_argument("--inputs", nargs="+", choices=NAMES, default=NAMES, help="those of the table of addresses")
    parser.add_argument("--rounds", type=int, default=3, help="the fewest paired runs for each ratio (3)")
    settings = parser.parse_args()
    for group in settings.only:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
            folder = pathlib.Path(name)
            folder.chmod(0o755)
            (folder / "debug").mkdir()
            GROUPS[group](folder, settings)
        print()


if __name__ == "__main__":
    main()
