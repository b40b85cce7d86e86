"""How often a GSYM file gives the answer that its DWARF gives. Only LLVM's tools read either."""
import collections
import dataclasses
import json
import os
import random
import re

from support.base import run

Frame = collections.namedtuple("Frame", "name file line")
GSYM_FRAME = re.compile(r"(.*?)(?: \+ \d+)?(?: @ (.*):(\d+))?(?: \[inlined\])?$")
NO_FILE = "."


def function_spans(path, arch=None):
    """The (start, size) of each code symbol. A Mach-O symbol runs up to the next one."""
    sizes = {}
    listing = run("llvm-nm-22", "--defined-only", "--format=sysv", *([f"--arch={arch}"] if arch else []), path)
    for line in listing.stdout.splitlines():
        cells = [cell.strip() for cell in line.rsplit("|", 6)]
        if len(cells) == 7 and cells[2] in "tTwWi" and cells[3] not in ("OBJECT", "TLS") and cells[1] \
                and cells[0] != "__mh_execute_header":
            start = int(cells[1], 16)
            sizes[start] = max(sizes.get(start, 0), int(cells[4] or "0", 16))
    if any(sizes.values()):
        return sorted(span for span in sizes.items() if span[1])
    starts = sorted(sizes)
    return [(start, end - start) for start, end in zip(starts, starts[1:])]


def sample_addresses(path, arch=None, count=20000, seed=1):
    """Every address in a function if there are at most `count`, else a seeded sample."""
    spans = function_spans(path, arch)
    if sum(size for _, size in spans) <= count:
        return sorted({start + offset for start, size in spans for offset in range(size)})
    generator = random.Random(seed)
    return sorted({start + generator.randrange(size) for start, size in generator.choices(spans, k=count)})


def is_from_symbol_table(frames):
    """Where the DWARF has no row, llvm-symbolizer gives the bare name in an STT_FILE symbol."""
    return len(frames) == 1 and frames[0]["Line"] == 0 and "/" not in frames[0]["FileName"]


def dwarf_answers(path, addresses, arch=None):
    """The frames, innermost first, at each address for which the DWARF names a file."""
    replies = run("llvm-symbolizer-22", "--disable-gsym", "--output-style=JSON", "--no-demangle", f"--obj={path}",
                  *([f"--default-arch={arch}"] if arch else []),
                  input="".join(f"{address:#x}\n" for address in addresses))
    answers = {}
    for reply in map(json.loads, replies.stdout.splitlines()):
        frames = reply.get("Symbol", [])
        if frames and frames[0]["FileName"] and not is_from_symbol_table(frames):
            answers[int(reply["Address"], 16)] = [
                Frame(frame["FunctionName"], os.path.normpath(frame["FileName"]), frame["Line"]) for frame in frames]
    return answers


def gsym_answers(path, addresses):
    """The frames that llvm-gsymutil finds at each address. A miss has none."""
    replies = run("llvm-gsymutil-22", "--addresses-from-stdin",
                  input="".join(f"{address:#x} {path}\n" for address in addresses))
    answers, frames = {}, []
    for line in filter(str.strip, replies.stdout.splitlines()):
        if line.startswith("0x"):
            frames = answers[int(line[:18], 16)] = []
        text = line[20:]
        if text and not text.startswith("error:"):
            name, file, number = GSYM_FRAME.match(text).groups()
            frames.append(Frame(name, os.path.normpath(file or NO_FILE), int(number or 0)))
    return answers


@dataclasses.dataclass
class Agreement:
    """`differences` holds the frames of the DWARF and of the GSYM where they disagree."""
    total: int
    differences: dict

    @property
    def percent(self):
        return 100 * (1 - len(self.differences) / self.total)

    def __str__(self):
        cases = [f"\n{address:#x}\n  DWARF {wanted}\n  GSYM  {found}"
                 for address, (wanted, found) in list(self.differences.items())[:5]]
        return f"{self.percent:.3f}% of {self.total} addresses agree" + "".join(cases)


def compare(wanted, found):
    """An address agrees when every inline frame has the same file and line."""
    if not wanted:
        raise AssertionError("the DWARF answers no address")
    return Agreement(len(wanted), {
        address: (frames, found.get(address)) for address, frames in wanted.items()
        if [frame[1:] for frame in frames] != [frame[1:] for frame in found.get(address, [])]})


def agreement(debug_file, gsym, arch=None, count=20000, seed=1):
    wanted = dwarf_answers(debug_file, sample_addresses(debug_file, arch, count, seed), arch)
    return compare(wanted, gsym_answers(gsym, wanted))
