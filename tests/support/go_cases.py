"""Tests of Go's pclntab that hold for every release. A subclass of ConverterCase names the command in `go`."""
import re
import struct

from support import agree, golang, handmade, programs
from support.base import build_id, run, symbol_address

STRIPPED = "-s -w"


def without_shapes(name):
    """As the table spells a symbol: with no ABI, and in some releases with nothing between brackets."""
    return re.sub(r"\[.*\]", "[...]", name.removesuffix(".abi0")).replace("·", ".")


class GoCases:
    def build(self, name, *flags, link="", **options):
        return golang.build(self.folder / name, *flags, f"-ldflags=-compressdwarf=false {link}", go=self.go, **options)

    def stripped(self, program):
        """An external linker lays a program out anew for -s, so the very same file is stripped."""
        run("strip", "-o", self.folder / "stripped", program)
        return self.folder / "stripped"

    def places_by_go(self, program, addresses):
        """The outermost function, and the innermost file and line."""
        lines = golang.run_go(self.go, "tool", "addr2line", program,
                              input="".join(f"{address:#x}\n" for address in addresses)).stdout.splitlines()
        return {address: (name, *place.rsplit(":", 1)) for address, name, place in zip(addresses, lines[::2], lines[1::2])}

    def assert_matches_dwarf(self, program, result):
        """Go 1.19's DWARF lacks the calls that are inlined into wrappers, and has a few other lines."""
        wanted = agree.dwarf_answers(program, agree.sample_addresses(program, count=4000))
        wanted = {address: frames for address, frames in wanted.items() if frames[0][1].endswith((".go", ".s"))
                  and frames[0][0] != "in_c"}
        found = agree.gsym_answers(result.path, wanted)
        outcome = agree.compare(wanted, found)
        self.assertGreater(outcome.total, 3000)
        self.assertGreaterEqual(outcome.percent, 99, outcome)
        self.assertEqual({(ours[0], theirs[0]) for address in wanted.keys() - outcome.differences.keys()
                          for ours, theirs in zip(found[address], wanted[address])
                          if without_shapes(ours[0]) != without_shapes(theirs[0])}, set())
        self.assert_has_the_inlined_calls(result)
        return found

    def assert_has_the_inlined_calls(self, result):
        (start, end), = (function[:2] for function in result.functions() if function[2] == "main.outer")
        self.assertIn(golang.LEAF_FRAMES, [[(name, file.rpartition("/")[2], line) for name, file, line in frames]
                                           for frames in agree.gsym_answers(result.path, range(start, end)).values()])

    def check_target(self, target):
        program = self.build("app", target=target)
        stripped = self.build("stripped", link=STRIPPED, target=target)
        result = self.assert_same_with_any_threads(stripped)
        self.assertEqual((result.report["quality"], result.warnings), ("full", {}))
        self.assertEqual(result.report["counts"]["dwarf_functions"], 0)
        found = self.assert_matches_dwarf(program, result)
        self.assertEqual({address: (frames[-1][0], frames[0][1], str(frames[0][2])) for address, frames in found.items()},
                         self.places_by_go(program, list(found)))

    def test_stripped_program(self):
        self.check_target("linux/amd64")

    def test_stripped_mach_o_for_arm64(self):
        self.check_target("darwin/arm64")

    def test_pie_with_cgo_whose_pointers_are_only_in_relocations(self):
        program = self.build("app", "-buildmode=pie", cgo=True, link="-extld=clang-22 -extldflags=-fuse-ld=lld")
        result = self.convert(self.stripped(program))
        self.assert_matches_dwarf(program, result)
        self.assertIn(result.at(symbol_address(program, "in_c")), ([], [("in_c", agree.NO_FILE, 0)]))  # if exported
        self.assertEqual((result.report["quality"], list(result.warnings)), ("partial", ["missing_cgo_dwarf"]))

    def test_program_with_no_section_headers(self):
        by_lld = "-extld=clang-22 -extldflags=-fuse-ld=lld"
        for flags, link in ([], "-B 0x0123456789abcdef"), (["-buildmode=pie"], f"-B 0xfedcba9876543210 {by_lld}"):
            with self.subTest(flags):
                program = self.build("app", *flags, cgo=bool(flags), link=link)
                result = self.convert(programs.objcopy(program, self.folder / "bare", "--strip-sections"))
                self.assert_matches_dwarf(program, result)
                self.assertEqual(result.report["build_id"], build_id(program))

    def test_c_keeps_its_symbols_and_its_dwarf(self):
        program = self.build("app", cgo=True)
        in_c = symbol_address(program, "in_c")
        whole = self.convert(program)
        self.assertEqual((whole.at(in_c), whole.report["quality"]), ([("in_c", "c.go", 3)], "full"))
        run("strip", "--strip-debug", "-o", self.folder / "symbols", program)
        result = self.convert(self.folder / "symbols")
        self.assert_matches_dwarf(program, result)
        self.assertEqual(result.at(in_c)[0][0], "in_c")

    def test_symbols_spell_out_what_the_table_abridges(self):
        program = self.build("app", link="-w")
        symbols = {line.split(" ", 2)[2] for line in run("llvm-nm-22", "--defined-only", program).stdout.splitlines()}
        arrays = {name for name in self.convert(program).names() if "[" in name}
        self.assertTrue(arrays)
        self.assertLessEqual(arrays, symbols)

    def test_without_dwarf_the_table_gives_names_alone(self):
        program = self.build("app")
        result = self.convert(self.stripped(program), "--no-dwarf")
        self.assertEqual(result.at(symbol_address(program, "main.outer")), [("main.outer", agree.NO_FILE, 0)])
        self.assertEqual(result.report["quality"], "symbols")

    def test_other_layouts_are_refused_by_name(self):
        program = self.build("app")
        data = self.stripped(program).read_bytes()
        table, _ = handmade.section_spans(data)[".gopclntab"]
        for magic, cause in (0xfffffffb, "Go 1.2 to 1.15"), (0xfffffffa, "Go 1.16 and 1.17"), (0xfffffff2, "0xfffffff2"):
            changed = data[:table] + struct.pack("<I", magic) + data[table + 4:]
            self.assert_refused(self.write("changed", changed), "not_found", f"pclntab: .*layout .*{cause}")
        module = data.index(struct.pack("<QQ", symbol_address(program, "runtime.pclntab"),
                                        symbol_address(program, "runtime.pclntab") + struct.unpack_from("<Q", data, table + 32)[0]))
        moved = data[:module + 240] + bytes(80) + data[module + 240:module + 400] + data[module + 480:]
        self.assert_refused(self.write("changed", moved), "not_found", "pclntab: the module data .* has a layout that none")

    def test_damaged_function_costs_only_itself(self):
        program = self.build("app", link=STRIPPED)
        whole, data = self.convert(program), bytearray(program.read_bytes())
        table, _ = handmade.section_spans(data)[".gopclntab"]
        index = table + struct.unpack_from("<Q", data, table + 64)[0]
        struct.pack_into("<I", data, index + 8 * 100 + 4, 0xfffffff0)
        result = self.convert_bytes(bytes(data))
        self.assertEqual(len(set(whole.functions()) ^ set(result.functions())), 1)
        self.assertEqual((result.report["quality"], result.warnings["damaged_go_function"]["count"]), ("partial", 1))
