"""pprof's profiles: writing and reading them field by field, and the real pprof."""
import collections
import gzip
import os
import re

from support.base import run

SAMPLE_TYPE, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING = range(1, 7)
# pprof looks for this name.
LLVM = {"PATH": f"/usr/lib/llvm-22/bin:{os.environ['PATH']}"}
PAGE = 4096

Mapping = collections.namedtuple("Mapping", "start limit offset file build_id")


def build_pprof(folder):
    run("go", "build", "-o", folder / "pprof", "github.com/google/pprof",
        env={"GO111MODULE": "off", "GOPATH": "/usr/share/gocode"})
    return folder / "pprof"


def varint(number):
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes(out + bytes([number]))


def encode(*fields):
    """Each field is its number, with an integer or bytes."""
    return b"".join(varint(number << 3) + varint(value) if isinstance(value, int)
                    else varint(number << 3 | 2) + varint(len(value)) + value for number, value in fields)


def message(*values):
    """Of fields that are numbered from 1."""
    return encode(*enumerate(values, 1))


def decode(data):
    """The values of each field, by its number."""
    fields, at = collections.defaultdict(list), 0

    def take():
        nonlocal at
        number = shift = 0
        while True:
            number |= (data[at] & 127) << shift
            at, shift = at + 1, shift + 7
            if data[at - 1] < 128:
                return number
    while at < len(data):
        tag = take()
        value = take() if tag & 7 in (0, 2) else {1: 8, 5: 4}[tag & 7]
        if tag & 7:
            value, at = data[at:at + value], at + value
        fields[tag >> 3].append(value)
    return fields


def make(*parts):
    """A plain profile with a sample at each address. Each part is a mapping, or None, and its addresses."""
    strings, fields, count = [b"", b"samples", b"count"], [(SAMPLE_TYPE, message(1, 2))], 0
    for number, (mapping, addresses) in enumerate(parts, 1):
        if mapping:
            fields.append((MAPPING, message(number, *mapping[:3], len(strings), len(strings) + 1)))
            strings += os.fsencode(mapping.file), mapping.build_id.encode()
        for count, address in enumerate(addresses, count + 1):
            fields += (SAMPLE, message(count, 1)), (LOCATION, message(count, number if mapping else 0, address))
    return encode(*sorted(fields, key=lambda field: field[0]), *((STRING, string) for string in strings))


def first(fields, *numbers):
    return [(fields[number] or [0])[0] for number in numbers]


def frames(packed):
    """For each address, the system name, file and line of its frames."""
    profile = decode(gzip.decompress(packed))
    strings = [string.decode() for string in profile[STRING]]
    functions = {number: (strings[name], strings[file])
                 for number, name, file in (first(decode(function), 1, 3, 4) for function in profile[FUNCTION])}
    return {first(location, 3)[0]: [(*functions[function], line)
                                    for function, line in (first(decode(line), 1, 2) for line in location[4])]
            for location in map(decode, profile[LOCATION])}


def code_mappings(binary, base, page=PAGE):
    """The start, limit and offset of each mapping of code that a loader makes."""
    found = re.findall(r"LOAD +(\w+) (\w+) \w+ \w+ (\w+) R.E", run("llvm-readelf-22", "-lW", binary).stdout)
    return [(base + address // page * page, base - (address + size) // -page * page, offset // page * page)
            for offset, address, size in ([int(word, 16) for word in words] for words in found)]
