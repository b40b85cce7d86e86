"""ELF and DWARF from short declarations, for inputs that no compiler writes. Little-endian, 64-bit."""
import collections
import struct

TEXT = 0x1000
TAGS = {"compile_unit": 0x11, "partial_unit": 0x3c, "subprogram": 0x2e, "inlined_subroutine": 0x1d,
        "namespace": 0x39, "lexical_block": 0x0b, "variable": 0x34}
# Each attribute's number and usual form.
ATTRIBUTES = {"name": (0x03, "string"), "stmt_list": (0x10, "sec_offset"), "low_pc": (0x11, "addr"),
              "high_pc": (0x12, "data4"), "language": (0x13, "data2"), "comp_dir": (0x1b, "string"),
              "const_value": (0x1c, "data1"), "abstract_origin": (0x31, "ref4"), "decl_file": (0x3a, "data1"),
              "decl_line": (0x3b, "data4"), "specification": (0x47, "ref4"), "ranges": (0x55, "sec_offset"),
              "call_file": (0x58, "data1"), "call_line": (0x59, "data4"), "linkage_name": (0x6e, "string"),
              "str_offsets_base": (0x72, "sec_offset"), "addr_base": (0x73, "sec_offset"),
              "rnglists_base": (0x74, "sec_offset"), "stmt_sequence": (0x3e0c, "sec_offset"),
              "zig_parent": (0x2ccd, "ref_addr")}
LANGUAGE_C99, LANGUAGE_CXX = 0x0c, 0x04
END_OF_CHILDREN = object()


def uleb(value):
    out = bytearray()
    while value > 0x7f:
        out.append(value & 0x7f | 0x80)
        value >>= 7
    return bytes(out + bytes([value]))


def sleb(value):
    out = bytearray()
    while not -0x40 <= value < 0x40:
        out.append(value & 0x7f | 0x80)
        value >>= 7
    return bytes(out + bytes([value & 0x7f]))


def fixed(size):
    return lambda value: value.to_bytes(size, "little")


def block(length):
    return lambda value: length(len(value)) + value


def string(value):
    return (value.encode() if isinstance(value, str) else value) + b"\0"


# Each form's number and encoder, from section 7.5.6 of DWARF 5.
FORMS = {"addr": (0x01, fixed(8)), "block2": (0x03, block(fixed(2))), "block4": (0x04, block(fixed(4))),
         "data2": (0x05, fixed(2)), "data4": (0x06, fixed(4)), "data8": (0x07, fixed(8)), "string": (0x08, string),
         "block": (0x09, block(uleb)), "block1": (0x0a, block(fixed(1))), "data1": (0x0b, fixed(1)),
         "flag": (0x0c, fixed(1)), "sdata": (0x0d, sleb), "strp": (0x0e, fixed(4)), "udata": (0x0f, uleb),
         "ref_addr": (0x10, fixed(4)), "ref1": (0x11, fixed(1)), "ref2": (0x12, fixed(2)), "ref4": (0x13, fixed(4)),
         "ref8": (0x14, fixed(8)), "ref_udata": (0x15, uleb),
         "indirect": (0x16, lambda inner: uleb(FORMS[inner[0]][0]) + FORMS[inner[0]][1](inner[1])),
         "sec_offset": (0x17, fixed(4)), "exprloc": (0x18, block(uleb)), "flag_present": (0x19, lambda _: b""),
         "strx": (0x1a, uleb), "addrx": (0x1b, uleb), "ref_sup4": (0x1c, fixed(4)), "strp_sup": (0x1d, fixed(4)),
         "data16": (0x1e, fixed(16)), "line_strp": (0x1f, fixed(4)), "ref_sig8": (0x20, fixed(8)),
         "implicit_const": (0x21, lambda _: b""), "loclistx": (0x22, uleb), "rnglistx": (0x23, uleb),
         "ref_sup8": (0x24, fixed(8)), "unassigned": (0x7f, fixed(1)),
         **{f"strx{size}": (0x24 + size, fixed(size)) for size in (1, 2, 3, 4)},
         **{f"addrx{size}": (0x28 + size, fixed(size)) for size in (1, 2, 3, 4)}}


class Die:
    """An attribute is a value or (form, value). A Die as a value refers to one written earlier."""

    def __init__(self, tag, *children, **attributes):
        self.tag, self.children, self.attributes, self.offset = tag, children, attributes, None


def function(name, start, size, *children, **attributes):
    return Die("subprogram", *children, name=name, low_pc=start, high_pc=size, **attributes)


def inlined(name, start, size, line, *children):
    return Die("inlined_subroutine", *children, name=name, low_pc=start, high_pc=size, call_file=1, call_line=line)


def set_address(address):
    return b"\0\x09\x02" + fixed(8)(address)


def advance_pc(distance):
    return b"\x02" + uleb(distance % 2**64)


END_SEQUENCE = b"\0\x01\x01"


def sequence(rows, end):
    """The line program for rows of (address, line) or (address, line, file)."""
    address, line = rows[0][0], 1
    program = [set_address(address)]
    for row in rows:
        file = row[2] if len(row) > 2 else 1
        program.append(advance_pc(row[0] - address) + b"\x03" + sleb(row[1] - line) + b"\x04" + uleb(file) + b"\x01")
        address, line = row[:2]
    return b"".join(program) + advance_pc(end - address) + END_SEQUENCE


def with_length(body):
    return fixed(4)(len(body)) + body


def line_table(program, line_range=14):
    """A DWARF 4 table with the one file a.c, a line base of -5 and an opcode base of 13."""
    header = struct.pack("<BBBbBB", 1, 1, 1, -5, line_range, 13) + bytes([0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1])
    return with_length(fixed(2)(4) + with_length(header + b"\0" + b"a.c\0\0\0\0" + b"\0") + program)


def unit_header(version=4, abbrev_offset=0):
    if version == 5:
        return struct.pack("<HBBI", version, 1, 8, abbrev_offset)
    return struct.pack("<HIB", version, abbrev_offset, 8)


class Dwarf:
    """The sections of one file. All its units share one table of abbreviations."""

    def __init__(self):
        self.sections = collections.defaultdict(bytearray)
        self.codes = {}

    def add(self, section, content):
        """Appends to .debug_SECTION, and returns the offset."""
        data = self.sections[f".debug_{section}"]
        data += content
        return len(data) - len(content)

    def pairs(self, *ranges):
        return self.add("ranges", b"".join(struct.pack("<QQ", *pair) for pair in (*ranges, (0, 0))))

    def unit(self, *children, lines=None, version=4, tag="compile_unit", **attributes):
        if lines is not None:
            attributes["stmt_list"] = self.add("line", line_table(lines))
        start = self.add("info", bytes(4) + unit_header(version))
        pending = [Die(tag, *children, **{"comp_dir": "/src", "language": LANGUAGE_C99, **attributes})]
        while pending:
            die = pending.pop()
            if die is END_OF_CHILDREN:
                self.add("info", b"\0")
                continue
            self.write_die(die, start)
            if die.children:
                pending += [END_OF_CHILDREN, *reversed(die.children)]
        info = self.sections[".debug_info"]
        info[start:start + 4] = fixed(4)(len(info) - start - 4)
        return self

    def write_die(self, die, unit_start):
        die.offset = len(self.sections[".debug_info"])
        abbreviation, values = uleb(TAGS[die.tag]) + bytes([bool(die.children)]), b""
        for name, value in die.attributes.items():
            number, form = ATTRIBUTES[name]
            form, value = value if isinstance(value, tuple) else (form, value)
            if isinstance(value, Die):
                value = value.offset - (0 if form == "ref_addr" else unit_start)
            abbreviation += uleb(number) + uleb(FORMS[form][0]) + (sleb(value) if form == "implicit_const" else b"")
            values += FORMS[form][1](value)
        if abbreviation not in self.codes:
            self.codes[abbreviation] = len(self.codes) + 1
            self.add("abbrev", uleb(len(self.codes)) + abbreviation + b"\0\0")
        self.add("info", uleb(self.codes[abbreviation]) + values)

    def elf(self, **options):
        return elf({**self.sections, ".debug_abbrev": self.sections[".debug_abbrev"] + b"\0"}, **options)


def symbol_entry(name_offset, start, size):
    return struct.pack("<IBBHQQ", name_offset, 0x12, 0, 1, start, size)


def symbol_sections(symbols):
    """Global functions, from (name, start, size)."""
    entries, names = bytearray(24), bytearray(1)
    for name, start, size in symbols:
        entries += symbol_entry(len(names), start, size)
        names += string(name)
    return {".strtab": names, ".symtab": entries}


def elf(sections, symbols=(), code_size=0x10000, compressed=()):
    """An x86-64 debug file with code at TEXT. `compressed` names the sections to flag as such."""
    sections = {**(symbol_sections(symbols) if symbols else {}), **sections}
    names = ["", ".text", *sections, ".shstrtab"]
    sections[".shstrtab"] = table = b"".join(map(string, names))
    header = struct.Struct("<IIQQQQIIQQ")
    body, headers = bytearray(), bytes(64) + header.pack(1, 8, 6, TEXT, 0, code_size, 0, 0, 1, 0)
    for name, content in sections.items():
        kind = {".symtab": 2, ".strtab": 3, ".shstrtab": 3}.get(name, 1)
        link, entry_size = (names.index(".strtab"), 24) if name == ".symtab" else (0, 0)
        headers += header.pack(table.index(b"\0" + string(name)) + 1, kind, 0x800 * (name in compressed), 0,
                               64 + len(body), len(content), link, 0, 1, entry_size)
        body += content + bytes(-len(content) % 8)
    return struct.pack("<4sBBB9xHHIQQQIHHHHHH", b"\x7fELF", 2, 1, 1, 3, 62, 1, 0, 0, 64 + len(body), 0, 64, 0, 0,
                       64, len(names), len(names) - 1) + body + headers


def section_spans(data):
    """The (offset, size) of each section of a little-endian 64-bit ELF file, by name."""
    table, count, names_index = struct.unpack_from("<Q12xHH", data, 40)
    headers = [struct.unpack_from("<I20xQQ", data, table + 64 * index) for index in range(count)]
    names = data[headers[names_index][1]:]
    return {bytes(names[name:names.index(0, name)]).decode(): (offset, size) for name, offset, size in headers}
