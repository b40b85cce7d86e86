#!/usr/bin/env python3
"""usage: tests/bench/dumps.py [CORPUS]

Times `gsymfs symbolize` on a sparse core of 10 GB against a small one, and with the folder that tests/bench/corpus
has made, on a core of ceph-osd against gdb. It downloads that program's libraries once. It prints Markdown.
"""
import json
import pathlib
import re
import sys
import tempfile
import uuid

sys.dont_write_bytecode = True
sys.path[0] = str(pathlib.Path(__file__).resolve().parents[1])

from bench.measuring import in_turn, row, timed
from support import dumps
from support.base import GSYMFS, gsymfs, run

SMALL = r"""
#include <stdlib.h>
int main(void) { abort(); }
"""


def peak_memory(*command):
    """In MiB, of the largest process."""
    return int(run("/usr/bin/time", "-f", "%M", *command).stderr.split()[-1]) / 1024


def measure_sparse(folder):
    """The large core is the small one with a heap of 10 GB before its libraries and its stack."""
    (folder / "small.c").write_text(SMALL)
    run("gcc", "-g", "-Wl,--build-id", "small.c", "-o", "small", cwd=folder)
    core = dumps.Core.read(dumps.native_core(folder / "real.core", folder / "small"))
    small, large = folder / "small.core", folder / "large.core"
    small.write_bytes(core.as_core())
    core.write_with_heap(large, 10**10)
    assert large.stat().st_size > 10**10
    assert " => main at " in gsymfs("symbolize", large).stdout == gsymfs("symbolize", small).stdout
    row("A sparse core of 10 GB, against a small one",
        *in_turn(lambda: [timed(gsymfs, "symbolize", file) for file in (large, small)], 21), 1.2)
    row("Its memory", *([peak_memory(GSYMFS, "symbolize", file)] for file in (large, small)), 1.2, "MiB")


def fetch_libraries(corpus):
    """Those that ceph-osd needs and this machine lacks. Gives a search path."""
    root = corpus / "libraries"
    if not root.exists():
        plan = run("apt-get", "-s", "install", "--no-install-recommends", "ceph-osd").stdout
        with tempfile.TemporaryDirectory(dir=corpus) as scratch:
            run("apt-get", "download", *re.findall(r"^Inst (lib\S+) \(", plan, re.M), cwd=scratch)
            for package in pathlib.Path(scratch).glob("*.deb"):
                run("dpkg-deb", "-x", package, root)
    return ":".join(sorted({str(file.parent) for file in root.rglob("*.so*")}))


def make_ceph_core(folder, corpus, program):
    """It formats a store in `folder`, which needs no cluster, and is stopped as one of its threads writes."""
    (folder / "store").mkdir()
    return dumps.gcore(folder / "ceph.core", program, "-f", "--mkfs", "--no-mon-config", "--conf=/dev/null", "--id=0",
                       f"--osd-data={folder}/store", f"--fsid={uuid.uuid4()}", "--log-file=", "--admin-socket=",
                       "--bluestore-block-size=1G",
                       stop=f"set env LD_LIBRARY_PATH {fetch_libraries(corpus)};catch syscall fdatasync;condition 1 $_thread > 2;run")


def count_same_frames(ours, judged):
    stacks = {}
    for record in map(json.loads, ours.splitlines()):
        stacks.setdefault(record["thread"], []).append(int(record["address"], 16))
    assert stacks == {thread: [frame.address for frame in frames] for thread, frames in judged.items()}
    return f"{sum(map(len, stacks.values()))} frames in {len(stacks)} threads"


def measure_large(folder, corpus):
    program = (corpus / "image/ceph-osd").resolve()
    core = make_ceph_core(folder, corpus, program)
    debug_dirs = [corpus / "root/usr/lib/debug", "/usr/lib/debug"]
    ours = [GSYMFS, "symbolize", core, *(word for path in debug_dirs for word in ("--debug-dir", path))]
    setting = ["-iex", "set debug-file-directory " + ":".join(map(str, debug_dirs))]
    gdb = ["gdb", "-batch", "-nx", *setting, "-ex", "thread apply all bt", program, core]
    cold = timed(run, *ours)
    frames = count_same_frames(run(*ours, "--json").stdout, dumps.gdb_stacks(program, core, *setting, timeout=900))
    warm, theirs = in_turn(lambda: (timed(run, *ours), timed(run, *gdb, timeout=900)), 3)
    row(f"ceph-osd, {frames}, warm, against gdb", warm, theirs, 0.1)
    row("The same with an empty cache", [cold], theirs, "")


if __name__ == "__main__":
    print("| Measure | symbolize | Against | Ratio | Target |\n|---|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as place:
        measure_sparse(pathlib.Path(place))
        if sys.argv[1:]:
            measure_large(pathlib.Path(place), pathlib.Path(sys.argv[1]).resolve())
