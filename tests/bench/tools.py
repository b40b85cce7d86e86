#!/usr/bin/env python3
"""The stand-ins and `lookup`, each against its peers in the same run. Prints Markdown. Run it as root."""
import argparse
import pathlib
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile

sys.dont_write_bytecode = True
sys.path[0] = str(pathlib.Path(__file__).resolve().parents[1])
from bench.measuring import medians, mounted, timed
from support import agree
from support.base import GSYMFS, run

NAMES = "libc", "python", "libstdcxx", "vmlinux", "ceph-common", "libjvm", "ceph-osd"
PEER_SECONDS = 5
WORKLOAD = "import json, re\nfor i in range(60000): re.sub('a+', str(i), json.dumps(sorted({str(n): n for n in range(40)})))"


def time_command(*command, questions="/dev/null", limit=None, **options):
    """In milliseconds; infinite past the limit."""
    with open(questions, "rb") as stdin:
        try:
            # With a timeout, subprocess polls, which would add milliseconds.
            return timed(subprocess.run, [*(["timeout", str(limit)] if limit else []), *map(str, command)], stdin=stdin,
                         stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True, **options)
        except subprocess.CalledProcessError as error:
            if error.returncode == 124:
                return float("inf")
            raise


def show(milliseconds):
    return f"over {PEER_SECONDS} s" if milliseconds == float("inf") else f"{milliseconds:,.1f} ms"


def addresses(folder, settings):
    print("| Input | Addresses | GNU | LLVM | gsymfs, first | Second | Through a mount | First speed-up | Second over first | Mount speed-up |\n|---|" + "---:|" * 9)
    own = folder / "own"
    with mounted(folder) as fs:
        for name in NAMES:
            source = (settings.corpus / "debug" / name).resolve()
            sample = random.Random(1).sample(agree.sample_addresses(source), 1000)
            for count in 1, 1000:
                questions = folder / "questions"
                questions.write_text("".join(f"{address:#x}\n" for address in sample[:count]))

                def ask(*program, mount="none", limit=None):
                    return time_command(*program, "-f", "-i", "-C", "-e", source, questions=questions, limit=limit,
                                        env={"PATH": "/usr/bin", "GSYMFS_MOUNT": str(folder / mount), "GSYMFS_CACHE": str(own / "cache.db")})

                def ask_first():
                    shutil.rmtree(own, ignore_errors=True)
                    return ask(GSYMFS, "addr2line")
                ask(GSYMFS, "addr2line", mount="mnt")
                gnu = ask("addr2line", limit=PEER_SECONDS)
                llvm, cold, second, warm = medians(lambda: (
                    ask("llvm-addr2line-22"), ask_first(), statistics.median(ask(GSYMFS, "addr2line") for _ in range(5)),
                    statistics.median(ask(GSYMFS, "addr2line", mount="mnt") for _ in range(5))), settings.rounds)
                if gnu < 2 * llvm:
                    gnu = statistics.median(ask("addr2line") for _ in range(settings.rounds))
                best = min(gnu, llvm)
                print(f"| {name} | {count:,} | {' | '.join(map(show, (gnu, llvm, cold, second, warm)))} | {best / cold:.1f}x | {cold / second:.0f}x | {best / warm:.0f}x |", flush=True)
        if fs.conversions != len(NAMES):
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
        ours, stock = medians(lambda: [timed(run, *command, env=env) for command in commands], settings.rounds)
        own_share, stock_share = (addr2line_seconds(folder, command, env) * 1000 for command in commands)
    print("| `perf report -s srcline` on python | Warm, through gsymfs | Stock | Speed-up |\n|---|---:|---:|---:|")
    print(f"| The whole command | {show(ours)} | {show(stock)} | {stock / ours:.1f}x |")
    print(f"| Processor time in addr2line | {show(own_share)} | {show(stock_share)} | {stock_share / max(own_share, 1):.0f}x |")


GROUPS = {"addresses": addresses, "profile": profile}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=lambda name: pathlib.Path(name).resolve(), metavar="CORPUS")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS), help="the tables to measure")
    parser.add_argument("--rounds", type=int, default=3, help="how often each command is timed (3)")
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
