#!/usr/bin/env python3
"""What the mount adds, each as a ratio to a peer in the same run. Prints a Markdown table. Run it as root."""
import argparse
import pathlib
import sys
import tempfile

sys.dont_write_bytecode = True
sys.path[0] = str(pathlib.Path(__file__).resolve().parents[1])
from bench import listings, opens, pauses, reads
from bench.measuring import HEADING, LEGEND

NAMES = "libc", "python", "libstdcxx", "vmlinux", "ceph-common", "libjvm", "ceph-osd"
GROUPS = {"cold": reads.cold_opens, "warm": reads.warm_reads,
          "open": opens.cached_opens, "dwo": opens.split_units, "miss": opens.misses,
          "ids": listings.cached_ids, "binaries": listings.binaries, "mach-o": listings.mach_o_files,
          "idle": listings.idle_memory, "pause": pauses.replaced_server}


class Settings(argparse.Namespace):
    """The command line. Only a group that needs the corpus asks for it."""

    def corpus_folder(self):
        if not self.corpus:
            sys.exit("this group of rows needs CORPUS")
        return self.corpus.resolve()

    def inputs(self):
        return {name: (self.corpus_folder() / "debug" / name).resolve(strict=True) for name in NAMES}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=pathlib.Path, metavar="CORPUS",
                        help="a folder with debug/NAME, for the groups cold, warm and idle")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS), help="the groups of rows to measure")
    parser.add_argument("--rounds", type=int, default=3, help="how often each listing is timed (3)")
    settings = parser.parse_args(namespace=Settings())
    print(HEADING)
    for group in settings.only:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
            folder = pathlib.Path(name)
            # The kernel may keep the entries only of folders that everyone can search, as it can /usr/bin.
            folder.chmod(0o755)
            (folder / "debug").mkdir()
            GROUPS[group](folder, settings)
    print(f"\n{LEGEND}")


if __name__ == "__main__":
    main()
