"""How often a GSYM file gives the answer that its DWARF gives. Only LLVM's tools read either."""
import bisect
import collections
import dataclasses
import functools
import itertools
import json
import os
import random
import re

from support.base import run

Frame = collections.namedtuple("Frame", "name file line")
GSYM_FRAME = re.compile(r"(.*?)(?: \+ \d+)?(?: @ (.*):(\d+))?(?: \[inlined\])?$")
NO_FILE = "."
SEED = int(os.environ.get("GSYMFS_SEED", 1))


def code_symbols(path, arch=None):
    """The (start, size, name) of each. The size is 0 where the table has none."""
    listing = run("llvm-nm-22", "--defined-only", "--format=sysv", *([f"--arch={arch}"] if arch else []), path)
    for line in listing.stdout.splitlines():
        cells = [cell.strip() for cell in line.rsplit("|", 6)]
        if len(cells) == 7 and cells[2] in "tTwWi" and cells[3] not in ("OBJECT", "TLS") and cells[1] \
                and cells[0] != "__mh_execute_header":
            yield int(cells[1], 16), int(cells[4] or "0", 16), cells[0]


def function_spans(path, arch=None):
    """The (start, size) of each code symbol. A Mach-O symbol runs up to the next one."""
    sizes = {}
    for start, size, _ in code_symbols(path, arch):
        sizes[start] = max(sizes.get(start, 0), size)
    if any(sizes.values()):
        return sorted(span for span in sizes.items() if span[1])
    starts = sorted(sizes)
    return [(start, end - start) for start, end in zip(starts, starts[1:])]


def sample_addresses(path, arch=None, count=20000, seed=SEED):
    """Every address in a function if there are at most `count`, else a seeded sample."""
    spans = function_spans(path, arch)
    if sum(size for _, size in spans) <= count:
        return sorted({start + offset for start, size in spans for offset in range(size)})
    generator = random.Random(seed)
    return sorted({start + generator.randrange(size) for start, size in generator.choices(spans, k=count)})


def is_from_symbol_table(frames):
    """Where the DWARF has no row, llvm-symbolizer gives the bare name in an STT_FILE symbol."""
    return len(frames) == 1 and frames[0]["Line"] == 0 and "/" not in frames[0]["FileName"]


def symbolize(path, addresses, arch, *flags):
    """Each address, with llvm-symbolizer's frames."""
    replies = run("llvm-symbolizer-22", "--disable-gsym", "--output-style=JSON", "--no-demangle", f"--obj={path}",
                  *flags, *([f"--default-arch={arch}"] if arch else []),
                  input="".join(f"{address:#x}\n" for address in addresses))
    return [(int(reply["Address"], 16), reply.get("Symbol", [])) for reply in map(json.loads, replies.stdout.splitlines())]


def dwarf_answers(path, addresses, arch=None):
    """The frames, innermost first, at each address for which the DWARF names a file."""
    return {address: [Frame(frame["FunctionName"], os.path.normpath(frame["FileName"]), frame["Line"]) for frame in frames]
            for address, frames in symbolize(path, addresses, arch)
            if frames and frames[0]["FileName"] and not is_from_symbol_table(frames)}


@functools.lru_cache(maxsize=4096)
def gsym_frame(text):
    """Neighbouring addresses share most frames, and the pattern is slow on the long names of C++."""
    name, file, number = GSYM_FRAME.match(text).groups()
    return Frame(name, os.path.normpath(file or NO_FILE), int(number or 0))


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
            frames.append(gsym_frame(text))
    return answers


@dataclasses.dataclass
class Agreement:
    """`differences` holds the frames of the DWARF and of the GSYM where they disagree."""
    total: int
    differences: dict
    seed: int = SEED

    @property
    def percent(self):
        return 100 * (1 - len(self.differences) / self.total)

    def __str__(self):
        cases = [f"\n{address:#x}\n  DWARF {wanted}\n  GSYM  {found}"
                 for address, (wanted, found) in list(self.differences.items())[:5]]
        return f"{self.percent:.3f}% of {self.total} addresses agree (GSYMFS_SEED={self.seed})" + "".join(cases)


def compare(wanted, found):
    """An address agrees when every inline frame has the same file and line."""
    if not wanted:
        raise AssertionError("the DWARF answers no address")
    return Agreement(len(wanted), {
        address: (frames, found.get(address)) for address, frames in wanted.items()
        if [frame[1:] for frame in frames] != [frame[1:] for frame in found.get(address, [])]})


def agreement(debug_file, gsym, arch=None, count=20000, seed=SEED):
    wanted = dwarf_answers(debug_file, sample_addresses(debug_file, arch, count, seed), arch)
    return dataclasses.replace(compare(wanted, gsym_answers(gsym, wanted)), seed=seed)


def symbols_at(path, addresses, arch=None):
    """The names of the symbols that hold each address, aliases too."""
    names, is_macho = collections.defaultdict(set), "Mach-O" in run("llvm-readobj-22", path).stdout
    for start, _, name in code_symbols(path, arch):
        names[start].add(name.removeprefix("_") if is_macho else name)
    holders, ordered = {address: set() for address in addresses}, sorted(addresses)
    for start, size in function_spans(path, arch):
        for address in ordered[bisect.bisect_left(ordered, start):bisect.bisect_left(ordered, start + size)]:
            holders[address] |= names[start]
    return holders


def original(name):
    """A name without its version, the suffix of a part or clone, or the variant of a constructor or destructor."""
    name = re.sub(r"(?<=\w)[.@].*", "", name)
    return re.sub(r"(CI?|D)[0-5](?=[EIBN\d])", r"\1", name) if name.startswith("_Z") else name


def is_plain_form(name, short):
    """Whether `name` is the DIE's own name `short`, with or without scopes."""
    return name == short or name.endswith(f"::{short}")


class NameJudge:
    """Judges names. The symbol table says which function is at an address, since DWARF also describes dead code.

    The outermost frame must have the name of a symbol there, or the DIE's plain name if such a symbol spells it.
    Each inlined frame must have the DWARF's name."""

    def __init__(self, path, arch=None, count=20000, seed=SEED):
        addresses = sample_addresses(path, arch, count, seed)
        if not addresses:
            raise AssertionError("the symbol table has no function")
        self.seed = seed
        self.symbols = symbols_at(path, addresses, arch)
        self.linkage = dwarf_answers(path, addresses, arch)
        self.short = {address: frames[-1]["FunctionName"]
                      for address, frames in symbolize(path, addresses, arch, "--functions=short") if frames}
        names = sorted(set(itertools.chain(*self.symbols.values())))
        self.demangled = dict(zip(names, run("llvm-cxxfilt-22", input="\n".join(names) + "\n").stdout.splitlines()))

    def is_function(self, address, name):
        if original(name) in map(original, self.symbols[address]):
            return True
        if not self.short.get(address) or not is_plain_form(name, self.short[address]):
            return False
        stem = re.escape(self.short[address].split("<")[0])
        return any(re.search(rf"(?<!\w){stem}(?!\w)", self.demangled[symbol]) for symbol in self.symbols[address])

    def accepts(self, address, frames):
        if not frames or not self.is_function(address, frames[-1].name):
            return False
        if address not in self.linkage:
            return True
        inlined = self.linkage[address][:-1]
        return len(inlined) == len(frames) - 1 and all(
            is_plain_form(found.name, wanted.name) for found, wanted in zip(frames, inlined))

    def wanted(self, address):
        return [*(frame.name for frame in self.linkage.get(address, [])[:-1]), sorted(self.symbols[address])]

    def agreement(self, gsym):
        found = gsym_answers(gsym, self.symbols)
        return Agreement(len(self.symbols), {
            address: (self.wanted(address), [frame.name for frame in found[address]])
            for address in self.symbols if not self.accepts(address, found[address])}, self.seed)
