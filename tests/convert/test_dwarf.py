"""DWARF that is written out by hand: rare forms, and what odd producers have been seen to write."""
import struct

from convert.checks import ConverterCase, name_only
from support import handmade
from support.handmade import TEXT, Die, Dwarf, fixed, function, inlined, sequence, uleb, with_length

ROWS = sequence([(TEXT, 10), (TEXT + 8, 11), (TEXT + 16, 20), (TEXT + 24, 21)], TEXT + 32)
TOMBSTONE = 2**64 - 1


class Case(ConverterCase):
    def convert_unit(self, *children, lines=ROWS, symbols=(), dwarf=None, **attributes):
        return self.convert_bytes((dwarf or Dwarf()).unit(*children, lines=lines, **attributes).elf(symbols=symbols))


class Forms(Case):
    def test_every_form_is_stepped_over(self):
        values = {"string": "text", "indirect": ("block2", b"abc"), "sdata": -70000, "udata": 2**63,
                  **dict.fromkeys(["block", "block1", "block2", "block4", "exprloc"], b"\x80" * 200)}
        forms = [form for form in handmade.FORMS if form != "unassigned"]
        children = []
        for index, form in enumerate(forms):
            value = form, values.get(form, 200)
            children += [Die("variable", const_value=value),
                         Die("subprogram", const_value=value, name=form, low_pc=TEXT + index, high_pc=1)]
        result = self.convert_unit(*children, version=5, lines=None)
        self.assertEqual(result.functions(), [(TEXT + n, TEXT + n + 1, form) for n, form in enumerate(forms)])

    def test_every_form_of_name_address_and_size(self):
        dwarf = Dwarf()
        dwarf.add("str", b"wrong\0right\0")
        dwarf.add("line_str", b"no\0right\0")
        dwarf.add("str_offsets", with_length(b"\5\0\0\0" + struct.pack("<II", 0, 6)))
        dwarf.add("addr", with_length(b"\5\0\x08\0" + b"".join(fixed(8)(TEXT + 16 * n) for n in range(10))))
        widths = "", 1, 2, 3, 4
        names = [*((f"strx{width}", 1) for width in widths), ("strp", 6), ("line_strp", 3), ("indirect", ("strp", 6))]
        starts = [*((f"addrx{width}", n) for n, width in enumerate(widths)), TEXT + 80, TEXT + 96, ("addrx", 7)]
        sizes = [*((form, 16) for form in ("data1", "data2", "data8", "udata", "sdata", "implicit_const")),
                 ("addr", TEXT + 112), ("addrx", 8)]
        result = self.convert_unit(*map(function, names, starts, sizes), dwarf=dwarf, version=5, lines=None,
                                   str_offsets_base=8, addr_base=8)
        self.assertEqual(result.functions(), [(TEXT + 16 * n, TEXT + 16 * n + 16, "right") for n in range(8)])

    def test_every_form_of_reference(self):
        origin = Die("subprogram", name="origin")
        forms = "ref1", "ref2", "ref4", "ref8", "ref_udata", "ref_addr"
        result = self.convert_unit(origin, *(Die("subprogram", abstract_origin=(form, origin), low_pc=TEXT + n,
                                                 high_pc=1) for n, form in enumerate(forms)),
                                   dwarf=Dwarf().unit(), lines=None)
        self.assertEqual([name for _, _, name in result.functions()], ["origin"] * len(forms))

    def test_every_kind_of_range_list_entry(self):
        dwarf, address = Dwarf(), fixed(8)
        dwarf.add("addr", with_length(b"\5\0\x08\0" + b"".join(address(TEXT + n) for n in (0, 16, 18, 32))))
        entries = (b"\1\0" b"\4\2\4" b"\2\1\2" b"\3\3\2" + b"\5" + address(TEXT + 48) + b"\4\0\2" +
                   b"\6" + address(TEXT + 64) + address(TEXT + 66) + b"\7" + address(TEXT + 80) + b"\2" + b"\0")
        dwarf.add("rnglists", with_length(b"\5\0\x08\0" + struct.pack("<II", 1, 4) + entries))
        result = self.convert_unit(Die("subprogram", name="f", ranges=("rnglistx", 0)), dwarf=dwarf, version=5,
                                   lines=None, addr_base=8, rnglists_base=12)
        self.assertEqual(result.functions(), [(TEXT + n, TEXT + n + 2, "f") for n in (2, 16, 32, 48, 64, 80)])

    def test_rare_line_opcodes(self):
        define_file, unknown = b"\0\x08\3b.c\0\0\0\0", b"\0\3\x80xy"
        const_add_pc, fixed_advance_pc, set_isa, copy = b"\x08", b"\x09\3\0", b"\x0c\x81\1", b"\1"
        next_line_and_address = bytes([13 + (1 + 5) + 14])
        lines = (handmade.set_address(TEXT) + copy + unknown + const_add_pc + next_line_and_address + define_file +
                 set_isa + b"\4\2" + fixed_advance_pc + copy + handmade.advance_pc(1) + handmade.END_SEQUENCE)
        result = self.convert_unit(function("f", TEXT, 22), lines=lines)
        self.assertEqual([result.at(TEXT + n)[0][1:] for n in (17, 18, 20, 21)],
                         [("a.c", 1), ("a.c", 2), ("a.c", 2), ("b.c", 2)])


class Names(Case):
    def test_empty_linkage_name_gives_way_to_the_plain_name(self):
        result = self.convert_unit(function("f", TEXT, 16, linkage_name=""),
                                   function("g", TEXT + 16, 16, linkage_name="_Z1gv"))
        self.assertEqual(result.names(), {"f", "_Z1gv"})

    def test_scopes_are_prefixed_in_cxx_only(self):
        for language, name in (handmade.LANGUAGE_CXX, "space::{lambda}::f"), (handmade.LANGUAGE_C99, "f"):
            declaration = Die("subprogram", name="f")
            scopes = Die("namespace", Die("namespace", Die("namespace", declaration, name="<lambda>")), name="space")
            result = self.convert_unit(scopes, Die("subprogram", specification=declaration, low_pc=TEXT, high_pc=32),
                                       language=language)
            self.assertEqual(result.names(), {name})

    def test_nameless_functions_keep_their_lines(self):
        result = self.convert_unit(Die("subprogram", low_pc=TEXT, high_pc=16),
                                   Die("subprogram", low_pc=TEXT + 16, high_pc=16), symbols=[("symbol", TEXT, 16)])
        self.assertEqual(result.at(TEXT + 8), [("symbol", "a.c", 11)])
        self.assertEqual(result.at(TEXT + 24), [("??", "a.c", 21)])

    def test_blank_inlined_name_still_makes_a_frame(self):
        result = self.convert_unit(function("f", TEXT, 32, inlined("", TEXT + 8, 8, 5)))
        self.assertEqual(result.at(TEXT + 8), [("??", "a.c", 11), ("f", "a.c", 5)])

    def test_circle_of_references_ends(self):
        dwarf = Dwarf()
        dwarf.unit(probe := Die("subprogram"), lines=ROWS)
        result = self.convert_unit(Die("subprogram", abstract_origin=probe.offset, specification=probe.offset,
                                       low_pc=TEXT, high_pc=32), symbols=[("symbol", TEXT, 32)])
        self.assertEqual(result.at(TEXT), [("symbol", "a.c", 10)])


class Ranges(Case):
    def test_each_range_starts_with_the_row_in_force(self):
        dwarf = Dwarf()
        ranges = dwarf.pairs((TEXT, TEXT + 4), (TEXT + 20, TEXT + 32))
        result = self.convert_unit(Die("subprogram", name="f", ranges=ranges), dwarf=dwarf)
        self.assertEqual(result.at(TEXT + 20), [("f", "a.c", 20)])

    def test_dead_range_costs_only_itself(self):
        dwarf = Dwarf()
        ranges = dwarf.pairs((1, 1), (0, 64), (TOMBSTONE - 1, TOMBSTONE), (2**40, 2**40 + 8), (TEXT, TEXT + 32))
        result = self.convert_unit(Die("subprogram", name="f", ranges=ranges), dwarf=dwarf)
        self.assertEqual(result.functions(), [(TEXT, TEXT + 32, "f")])
        self.assertEqual(result.report["counts"]["rejected_ranges"], 2)

    def test_malformed_range_lists_are_one_counted_warning(self):
        result = self.convert_unit(*(Die("subprogram", name="bad", ranges=999) for _ in range(3)),
                                   function("f", TEXT, 32))
        self.assertEqual(result.names(), {"f"})
        self.assertEqual(result.warnings["malformed_range_list"]["count"], 3)

    def test_symbol_longer_than_its_die_names_the_rest(self):
        result = self.convert_unit(function("f", TEXT, 16), symbols=[("symbol", TEXT, 32)])
        self.assertEqual(result.functions(), [(TEXT, TEXT + 16, "f"), (TEXT + 16, TEXT + 32, "symbol")])
        self.assertEqual(result.at(TEXT + 24), [("symbol", "a.c", 21)])

    def test_nested_function_leaves_the_outer_one_its_calls(self):
        result = self.convert_unit(function("outer", TEXT, 32, inlined("call", TEXT + 4, 24, 5),
                                            function("inner", TEXT + 8, 8)))
        self.assertEqual(result.at(TEXT + 8), [("inner", "a.c", 11)])
        self.assertEqual(result.at(TEXT + 16), [("call", "a.c", 20), ("outer", "a.c", 5)])

    def test_stray_and_overlapping_inlined_calls_answer_as_the_dwarf_does(self):
        calls = [inlined("a", TEXT, 12, 1, inlined("strays", TEXT + 14, 4, 2)), inlined("b", TEXT + 20, 8, 3),
                 Die("lexical_block", inlined("overlaps", TEXT + 24, 4, 4))]
        result = self.convert_unit(function("f", TEXT, 32, *calls), symbols=[("f", TEXT, 32)], low_pc=TEXT, high_pc=32)
        self.assert_agrees(self.folder / "input", result)

    def test_discarded_copy_does_not_take_an_earlier_units_thunk(self):
        dwarf = Dwarf().unit(lines=sequence([(TEXT, 5)], TEXT + 32))
        result = self.convert_unit(function("copy", TEXT, 32), dwarf=dwarf, symbols=[("thunk", TEXT, 32)])
        self.assertEqual(result.at(TEXT), [("thunk", "a.c", 5)])

    def test_function_without_rows_has_the_line_of_its_declaration(self):
        result = self.convert_unit(function("f", TEXT + 64, 8, decl_file=1, decl_line=77), function("g", TEXT + 72, 8))
        self.assertEqual(result.at(TEXT + 66), [("f", "a.c", 77)])
        self.assertEqual(result.at(TEXT + 72), name_only("g"))


class Lines(Case):
    def test_rows_that_no_lookup_returns_are_not_stored(self):
        rows = [(TEXT, 1), (TEXT, 2), (TEXT + 4, 2), (TEXT + 8, 3), (TEXT + 16, 4)]
        result = self.convert_unit(function("f", TEXT, 16), lines=sequence(rows, TEXT + 16))
        self.assertEqual([line.split(":")[1] for line in result.dump().splitlines() if " /src/a.c:" in line],
                         ["2", "3"])

    def test_row_with_a_missing_file_is_a_warning(self):
        lines = sequence([(TEXT, 1), (TEXT + 4, 2, 9), (TEXT + 8, 3)], TEXT + 16)
        result = self.convert_unit(function("f", TEXT, 16), lines=lines)
        self.assertEqual([result.at(TEXT + n)[0][1:] for n in (0, 4, 8)], [("a.c", 1), ("??", 2), ("a.c", 3)])
        self.assertIn("file 9", result.warnings["missing_file"]["example"])

    def test_dead_sequence_does_not_wrap_into_live_code(self):
        dead = (handmade.set_address(TOMBSTONE - 1) + b"\1" + handmade.advance_pc(TEXT + 2) + b"\3\x30\1" +
                handmade.advance_pc(32) + handmade.END_SEQUENCE)
        self.assertEqual(self.convert_unit(function("f", TEXT, 32), lines=dead + ROWS).at(TEXT), [("f", "a.c", 10)])

    def test_sequence_may_step_back_to_a_lower_address(self):
        lines = sequence([(TEXT + 16, 20)], TEXT + 32)[:-len(handmade.END_SEQUENCE)] + sequence([(TEXT, 1)], TEXT + 16)
        result = self.convert_unit(function("f", TEXT, 16), function("g", TEXT + 16, 16), lines=lines)
        self.assertEqual([result.at(TEXT), result.at(TEXT + 16)], [[("f", "a.c", 20)], [("g", "a.c", 20)]])

    def test_statement_sequence_chooses_among_folded_rows(self):
        first, second = sequence([(TEXT, 10)], TEXT + 8), sequence([(TEXT, 50)], TEXT + 8)
        start = len(handmade.line_table(b""))
        for offset, line in (start, 10), (start + len(first), 50), (12345, 10), (2**32 - 1, 10):
            result = self.convert_unit(function("f", TEXT, 8, stmt_sequence=offset), lines=first + second)
            self.assertEqual(result.at(TEXT), [("f", "a.c", line)])


class Damage(Case):
    def test_units_without_a_die_are_passed_over(self):
        dwarf = Dwarf()
        dwarf.add("info", with_length(handmade.unit_header(version=2)) + bytes(4))
        result = self.convert_unit(function("f", TEXT, 32), dwarf=dwarf, version=2)
        self.assertEqual((result.at(TEXT), result.warnings), ([("f", "a.c", 10)], {}))

    def test_damaged_unit_costs_that_unit(self):
        for cause, body in (("version 9", handmade.unit_header(version=9)),
                            ("outside .debug_abbrev", handmade.unit_header(abbrev_offset=9999) + b"\1"),
                            ("first DIE", handmade.unit_header() + uleb(9999))):
            with self.subTest(cause=cause):
                dwarf = Dwarf()
                dwarf.add("info", with_length(body))
                result = self.convert_unit(function("f", TEXT, 32), dwarf=dwarf)
                self.assertEqual(result.at(TEXT), [("f", "a.c", 10)])
                self.assertIn(cause, result.warnings["damaged_unit"]["example"])
                self.assertEqual(result.report["quality"], "partial")

    def test_unit_with_an_unknown_form_leaves_its_lines_to_symbols(self):
        result = self.convert_unit(function("f", TEXT, 32), Die("variable", const_value=("unassigned", 1)),
                                   symbols=[("symbol", TEXT, 32)])
        self.assertEqual(result.at(TEXT), [("symbol", "a.c", 10)])
        self.assertIn("unknown form", result.warnings["damaged_unit"]["example"])

    def test_damaged_line_table_leaves_the_names(self):
        dwarf = Dwarf()
        table = dwarf.add("line", handmade.line_table(ROWS, line_range=0))
        result = self.convert_unit(function("f", TEXT, 32), dwarf=dwarf, lines=None, stmt_list=table)
        self.assertEqual(result.at(TEXT), name_only("f"))
        self.assertEqual(list(result.warnings), ["damaged_line_table"])
