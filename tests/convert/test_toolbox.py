"""The commands that read GSYM files: lookup, dump, verify, transcode and segment."""
import itertools
import json
import os
import re
import struct
import subprocess

from convert.checks import ConverterCase, Result
from support import agree, programs
from support.base import GSYMFS, LIBC, build_id, gsymfs, run, symbol_address
from support.handmade import TEXT, Dwarf, function, inlined, sequence

ENCODINGS = list(itertools.product([1, 2], ["little", "big"]))
RUST = "_RNvCs1234_5crate4main"


def lookup(path, addresses):
    lines = gsymfs("lookup", "--json", path, input="".join(f"{address:x}\n" for address in addresses)).stdout
    return {int(reply["address"], 16): [(frame["function"], os.path.normpath(frame["file"]), frame["line"])
                                        for frame in reply["frames"]] for reply in map(json.loads, lines.splitlines())}


class SmallFile(ConverterCase):
    def setUp(self):
        super().setUp()
        dwarf = Dwarf().unit(function("_ZN5space1fEi", TEXT, 16, inlined("g", TEXT + 8, 4, 7)),
                             lines=sequence([(TEXT, 3), (TEXT + 8, 20)], TEXT + 16))
        self.path = self.convert_bytes(dwarf.elf(symbols=[(RUST, TEXT + 16, 4), ("\x1b[2J", TEXT + 20, 4)])).path

    def test_lookup_text(self):
        self.assertEqual(gsymfs("lookup", self.path, "0x1008", "1010", "0", "1014").stdout,
                         "0x1008: g at /src/a.c:20 [inlined]\n        _ZN5space1fEi at /src/a.c:7\n"
                         f"0x1010: {RUST}\n0x0: not found\n0x1014: \\x1b[2J\n")

    def test_lookup_demangles_on_request(self):
        self.assertEqual(gsymfs("lookup", "--demangle", self.path, "1000", "1010").stdout,
                         "0x1000: space::f(int) at /src/a.c:3\n0x1010: crate::main\n")

    def test_lookup_answers_each_line_before_the_next(self):
        with subprocess.Popen(["timeout", "30", GSYMFS, "lookup", "--json", self.path], stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE, text=True, bufsize=1) as process:
            for address, inlining in ("0x1008", [True, False]), ("0x1", []):
                print(address, file=process.stdin)
                self.assertEqual([frame["inlined"] for frame in json.loads(process.stdout.readline())["frames"]],
                                 inlining)
        self.assertEqual(process.returncode, 0)

    def test_lookup_carries_on_past_a_bad_address(self):
        done = gsymfs("lookup", self.path, input="\ufeff1010\r\n\r\nxyz, 0X1010", status=1)
        self.assertEqual(done.stdout, f"0x1010: {RUST}\nxyz: not found\n0x1010: {RUST}\n")
        self.assertIn('"xyz" is not a hexadecimal address', done.stderr)
        self.assertIn("hexadecimal", gsymfs("lookup", self.path, "1" * 17, status=2).stderr)

    def test_dump(self):
        self.assertIn("function 0x1000-0x1010 _ZN5space1fEi\n  line 0x1000 /src/a.c:3\n  line 0x1008 /src/a.c:20\n"
                      "  inline 0x1008-0x100c g called from /src/a.c:7\n", gsymfs("dump", self.path).stdout)

    def test_verify_names_the_fault(self):
        content = self.path.read_bytes()
        record = struct.unpack_from("<I", content, 52)[0]
        for offset, patch, cause in ((0, b"x", "not a GSYM file"), (4, b"\3", "version 3"), (6, b"\3", "3 bytes wide"),
                                     (19, b"\1", "address table is outside"), (49, b"\xff", "not sorted"),
                                     (record, b"\4", "function 0 at 0x1000: a line row is past"),
                                     (record, b"\x0a", "outside its caller"),
                                     (record + 7, b"\1", "outside the string table"),
                                     (record + 8, b"\x09", "unknown type 9"), (record + 15, b"\1", "cut short")):
            with self.subTest(cause=cause):
                bad = self.write("bad.gsym", content[:offset] + patch + content[offset + 1:])
                done = gsymfs("verify", bad, self.path, status=1)
                self.assertRegex(done.stderr, f"{bad}: .*{cause}")
                self.assertIn(f"{self.path}: sound", done.stdout)

    def test_function_without_a_size_keeps_its_calls_when_transcoded(self):
        content = bytearray(self.path.read_bytes())
        content[struct.unpack_from("<I", content, 52)[0]] = 0
        gsymfs("transcode", self.write("sizeless.gsym", content), "-o", self.path)
        self.assertEqual(Result(self.path).at(TEXT + 8), [("g", "a.c", 20), ("_ZN5space1fEi", "a.c", 7)])

    def test_every_command_refuses_a_cut_file(self):
        bad = self.write("bad.gsym", self.path.read_bytes()[:60])
        for command, *rest in (["lookup", "1000"], ["dump"], ["verify"], ["transcode", "-o", self.folder / "out"],
                               ["segment", "--size", "1M", "--output-dir", self.folder / "out"]):
            self.assertIn(f"{bad}: truncated", gsymfs(command, bad, *rest, status=1).stderr)
        self.assertFalse((self.folder / "out").exists())

    def test_segment_too_small_for_a_function(self):
        done = gsymfs("segment", self.path, "--size", "64", "--output-dir", self.folder / "out", status=1)
        self.assertIn("the function at 0x1000 needs", done.stderr)


class Encodings(ConverterCase):
    def setUp(self):
        super().setUp()
        self.program = programs.build_elf(self.folder)

    def encoded(self, version, order):
        return self.convert(self.program, "--call-sites", "--gsym-version", version, "--endian", order)

    def test_all_four_answer_alike_and_transcode_into_each_other(self):
        files = {encoding: self.encoded(*encoding) for encoding in ENCODINGS}
        wanted = files[1, "little"].answers()
        self.assertEqual(files[1, "big"].answers(), wanted)
        for source in files.values():
            self.assertEqual(lookup(source.path, wanted), wanted)
            for (version, order), target in files.items():
                self.assertEqual(gsymfs("transcode", source.path, "--gsym-version", version, "--endian", order,
                                        "-o", "-", text=False).stdout, target.content)

    def test_version_2_layout(self):
        for order, mark in ("little", "<"), ("big", ">"):
            content = self.encoded(2, order).content
            magic, version, width, strings, base, count = struct.unpack_from(f"{mark}IHBBQI", content)
            self.assertEqual((magic, version, strings), (0x4753594d, 2, 0))
            directory = list(struct.iter_unpack(f"{mark}IQQ", content[20:160]))
            self.assertEqual([entry[0] for entry in directory], [6, 1, 2, 4, 3, 5, 0])
            end, parts = 160, {}
            for (kind, offset, size), alignment in zip(directory, [1, width, 8, 4, 1, 4]):
                self.assertEqual(content[end:offset], bytes(-end % alignment))
                parts[kind], end = content[offset:offset + size], offset + size
            self.assertEqual((end, parts[6].hex(), len(parts[1])), (len(content), build_id(self.program), count * width))
            starts = {}
            for index, record in enumerate(struct.unpack(f"{mark}{count}Q", parts[2])):
                name = parts[3][struct.unpack_from(f"{mark}IQ", parts[5], record)[1]:].split(b"\0")[0]
                starts[name] = base + int.from_bytes(parts[1][index * width:][:width], order)
            self.assertEqual(starts[b"leaf"], symbol_address(self.program, "leaf"))


class LargeFile(ConverterCase):
    def setUp(self):
        super().setUp()
        self.result = self.convert(LIBC)
        self.addresses = agree.sample_addresses(self.result.report["inputs"]["debug"], count=5000)

    def test_lookup_and_transcode_of_llvms_own_file(self):
        theirs, ours = self.folder / "llvm.gsym", self.folder / "transcoded.gsym"
        run("llvm-gsymutil-22", "--quiet", "--dwarf-callsites", "--convert", self.result.report["inputs"]["debug"],
            "-o", theirs)
        gsymfs("transcode", theirs, "--endian", "big", "-o", ours)
        wanted = agree.gsym_answers(theirs, self.addresses)
        self.assertTrue(agree.gsym_answers(ours, self.addresses) == wanted)
        found = lookup(theirs, self.addresses)
        self.assertEqual([address for address, frames in wanted.items() if frames and found[address] != frames], [])

    def test_segments_are_bounded_and_each_stands_alone(self):
        paths = gsymfs("segment", self.result.path, "--size", "100K", "--output-dir", self.folder / "out").stdout.split()
        found, functions = {}, []
        for segment in (Result(self.folder / path) for path in paths):
            self.assertLessEqual(len(segment.content), 100 * 1024)
            functions += (own := segment.functions())
            self.assertEqual(int(re.search(r"-(\w+)\.gsym", segment.path.name)[1], 16), own[0][0])
            found.update(agree.gsym_answers(segment.path, [a for a in self.addresses if own[0][0] <= a < own[-1][1]]))
        self.assertEqual(functions, self.result.functions())
        self.assertTrue(found == agree.gsym_answers(self.result.path, self.addresses))
