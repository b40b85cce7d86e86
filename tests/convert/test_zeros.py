"""A file that has its full size and is not filled yet, and the zeros that sound files have."""
import json
import pathlib

from convert.checks import ConverterCase
from support import handmade, programs
from support.base import LIBC, build_id, convert, gsymfs
from support.handmade import TEXT, Die, Dwarf, function, section_spans, sequence, with_length

LANGUAGE_ZIG = 0x27
# Fewer zeros than this at the end of a section may be its own.
FEW = 24
# Enough for a unit's header and the start of its first DIE.
KEPT = 16


def with_zeros(content, start, end):
    return content[:start] + bytes(end - start) + content[end:]


class Unfilled(ConverterCase):
    def check_every_start(self, whole, section, *flags):
        """However much of the section's end is zeros, the result is either not full or the right one."""
        wanted = self.convert(whole, *flags).content
        content = whole.read_bytes()
        offset, size = section_spans(content)[section]
        inputs = [self.write(f"{section}/{start}", with_zeros(content, offset + start, offset + size)) for start in range(size - FEW)]
        done = gsymfs("convert", *inputs, "--output-dir", self.folder / "out", "--json", *flags, status=None)
        reports = [json.loads(line) for line in done.stdout.splitlines()]
        self.assertEqual(len(reports), len(inputs))
        wrong = [report["output"] for report in reports
                 if report.get("quality") == "full" and (self.folder / report["output"]).read_bytes() != wanted]
        self.assertEqual(wrong, [])

    def test_units_and_lines(self):
        for compiler, version in ("gcc", 5), ("clang-22", 4):
            program = programs.build_elf(self.folder / compiler, f"-gdwarf-{version}", compiler=compiler)
            for section in ".debug_info", ".debug_line":
                with self.subTest(compiler=compiler, section=section):
                    self.check_every_start(program, section)

    def partly_filled(self, path, section):
        content = path.read_bytes()
        offset, size = section_spans(content)[section]
        path.write_bytes(with_zeros(content, offset + KEPT, offset + size))
        return path

    def assert_partial(self, result, culprit, cause):
        self.assertEqual(result.report["quality"], "partial")
        self.assertRegex(result.warnings["damaged_unit"]["example"], f"{culprit}: .*{cause}")

    def test_whole_units_in_the_middle_or_at_the_end_also_when_compressed(self):
        dwarf, starts = Dwarf(), []
        for number in range(3):
            starts.append(len(dwarf.sections[".debug_info"]))
            start = TEXT + 16 * number
            dwarf.unit(function("ab", start, 16), lines=sequence([(start, 1)], start + 16))
        whole = bytes(dwarf.sections[".debug_info"])
        self.assertEqual(starts[1] % 4, 0)
        for end in starts[2], len(whole):
            dwarf.sections[".debug_info"] = with_zeros(whole, starts[1], end)
            plain = self.write("plain", dwarf.elf())
            for source in plain, programs.objcopy(plain, self.folder / "packed", "--compress-debug-sections=zlib"):
                self.assert_partial(self.convert(source), source, "zeros.*line table")

    def test_range_lists(self):
        digits = build_id(LIBC)
        whole = programs.objcopy(pathlib.Path(f"/usr/lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug"),
                                 self.folder / "libc.debug", "--decompress-debug-sections")
        self.assertEqual(convert(whole, self.folder / "whole.gsym")["quality"], "full")
        report = convert(self.partly_filled(whole, ".debug_rnglists"), self.folder / "half.gsym")
        self.assertEqual(report["quality"], "partial")
        self.assertIn("range list", str(report["warnings"]))

    def test_names(self):
        program = self.partly_filled(programs.build_elf(self.folder), ".debug_str")
        self.assert_partial(self.convert(program), program, "zeros")

    def test_names_in_a_supplementary_file(self):
        _, program, common = programs.build_dwz_pair(self.folder, "common.debug")
        self.assert_partial(self.convert(program, "--supplementary", self.partly_filled(common, ".debug_str")), common, "zeros")

    def test_dies_in_a_supplementary_file(self):
        origins = [Die("subprogram", name=name * 20) for name in "ab"]
        shared = Dwarf().unit(origins[0], tag="partial_unit").unit(origins[1], tag="partial_unit")
        common = self.write("common", shared.elf())
        for origin in origins:
            concrete = Die("subprogram", abstract_origin=("ref_sup4", origin.offset), low_pc=TEXT, high_pc=16)
            program = self.write("app", Dwarf().unit(concrete, lines=sequence([(TEXT, 1)], TEXT + 16)).elf())
            common.write_bytes(shared.elf())
            self.assertEqual(self.convert(program, "--supplementary", common).names(), {origin.attributes["name"]})
            self.partly_filled(common, ".debug_info")
            self.assert_partial(self.convert(program, "--supplementary", common), common, "zeros")

    def test_split_unit(self):
        for section in ".debug_info.dwo", ".debug_str.dwo":
            program = programs.build_elf(self.folder / section, "-gsplit-dwarf")
            self.partly_filled(program.parent / "first.dwo", section)
            self.assertEqual(self.convert(program).report["quality"], "partial")


class Sound(ConverterCase):
    def unit(self, dwarf, padding=0, **attributes):
        start = len(dwarf.sections[".debug_info"])
        dwarf.unit(function("f", TEXT, 16), lines=sequence([(TEXT, 7)], TEXT + 16), **attributes)
        info = dwarf.sections[".debug_info"]
        info[start:] = with_length(info[start + 4:] + bytes(padding))
        return dwarf

    def assert_full(self, dwarf):
        result = self.convert_bytes(dwarf.elf())
        self.assertEqual((result.report["quality"], result.warnings, result.at(TEXT)), ("full", {}, [("f", "a.c", 7)]))

    def test_padding_around_units_and_line_tables(self):
        dwarf = Dwarf()
        dwarf.add("info", bytes(64))
        self.unit(dwarf)
        dwarf.add("info", with_length(handmade.unit_header() + bytes(500)) + bytes(4096))
        dwarf.add("line", with_length(handmade.line_table(b"")[4:] + bytes(500)) + bytes(4096))
        self.assert_full(dwarf)

    def test_line_table_of_no_unit(self):
        dwarf = self.unit(Dwarf())
        dwarf.add("line", handmade.line_table(sequence([(TEXT + 16, 1)], TEXT + 32)))
        dwarf.add("info", bytes(4))
        self.assert_full(dwarf)

    def test_aligned_unit(self):
        self.assert_full(self.unit(Dwarf(), padding=7))

    def test_room_that_zig_leaves_in_a_unit(self):
        self.assert_full(self.unit(Dwarf(), padding=500, language=LANGUAGE_ZIG))

    def test_room_that_zig_leaves_between_sequences(self):
        """It is an extended opcode of number 0."""
        lines = b"\0" + handmade.uleb(100) + bytes(100) + sequence([(TEXT, 7)], TEXT + 16)
        self.assert_full(Dwarf().unit(function("f", TEXT, 16), lines=lines))

    def test_gold_leaves_room_for_an_incremental_link(self):
        program = programs.build_elf(self.folder, "-gdwarf-4", "-fno-use-linker-plugin",
                                     link_flags=["-fuse-ld=gold", "-Wl,--incremental-full,-z,norelro"])
        self.assert_is_the_program(self.convert(program))
