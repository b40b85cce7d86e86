"""Inputs large enough for threads to share a unit, and for reading to overlap inflation."""
import random

from convert.checks import ConverterCase
from support import programs, scaled
from support.handmade import TEXT, Die, Dwarf, line_table, section_spans, sequence, uleb

UNITS = 48


class Large(ConverterCase):
    def padded_units(self, dwarf):
        """36 MiB, in which each unit's DIE comes after the padding."""
        for number in range(UNITS):
            padding = Die("variable", const_value=("block4", random.Random(number).randbytes(24 << 10) * 32))
            dwarf.unit(padding, scaled.small_function(number), lines=scaled.small_sequence(number))
        return dwarf

    def assert_compression_changes_nothing(self, dwarf):
        source = self.write("plain", dwarf.elf())
        plain = self.convert(source)
        for method in "zlib", "zstd":
            packed = programs.objcopy(source, self.folder / method, f"--compress-debug-sections={method}")
            self.assertEqual(self.assert_same_with_any_threads(packed).content, plain.content)
        return plain

    def test_memory_is_reused_behind_finished_units(self):
        result = self.assert_compression_changes_nothing(self.padded_units(Dwarf()))
        self.assertEqual(result.names(), {f"function{number}" for number in range(UNITS)})

    def test_names_in_units_far_ahead_and_far_behind(self):
        def build(offset_ahead):
            def refer(origin, address):
                return Die("subprogram", abstract_origin=("ref_addr", origin), low_pc=address, high_pc=1)

            behind, ahead = Die("subprogram", name="behind"), Die("subprogram", name="ahead")
            dwarf = Dwarf().unit(behind, refer(offset_ahead, TEXT + 0x8000))
            self.padded_units(dwarf).unit(ahead, refer(behind, TEXT + 0x8001))
            return dwarf, ahead.offset

        result = self.assert_compression_changes_nothing(build(build(0)[1])[0])
        self.assertEqual([name for _, _, name in result.functions()[-2:]], ["ahead", "behind"])

    def padded_line_tables(self, order):
        """18 MiB of tables, each in the place that `order` gives its unit. Units may share one."""
        dwarf, offsets = Dwarf(), {}
        for place in sorted(set(order)):
            padding = b"\x80" + random.Random(place).randbytes(12 << 10) * 32  # a vendor's extended opcode
            starts = {number: TEXT + scaled.SIZE * number for number in range(UNITS) if order[number] == place}
            rows = b"".join(sequence([(start, 100 + number)], start + scaled.SIZE) for number, start in starts.items())
            offsets[place] = dwarf.add("line", line_table(b"\0" + uleb(len(padding)) + padding + rows))
        for number, place in enumerate(order):
            dwarf.unit(scaled.small_function(number), stmt_list=offsets[place])
        return dwarf

    def test_line_tables_in_any_order(self):
        rising = list(range(UNITS))
        for name, order in {"rising": rising, "falling": rising[::-1], "shared": [*rising[:-1], 0]}.items():
            with self.subTest(name):
                result = self.assert_compression_changes_nothing(self.padded_line_tables(order))
                for number in range(UNITS):
                    self.assertEqual(result.at(TEXT + scaled.SIZE * number)[0][1:], ("a.c", 100 + number))

    def test_checksum_after_the_last_line_table(self):
        dwarf = self.padded_line_tables(range(UNITS))
        dwarf.add("line", random.Random(0).randbytes(16 << 10) * 64)
        packed = programs.objcopy(self.write("plain", dwarf.elf()), self.folder / "packed",
                                  "--compress-debug-sections=zlib")
        content = bytearray(packed.read_bytes())
        content[sum(section_spans(content)[".debug_line"]) - 1] ^= 1
        self.assert_refused(self.write("damaged", content), "damaged", ".debug_line: its compressed data is damaged")

    def test_line_tables_that_stop_inflating_halfway(self):
        plain = self.write("plain", self.padded_line_tables(range(UNITS)).elf())
        for method in "zlib", "zstd":
            with self.subTest(method):
                packed = programs.objcopy(plain, self.folder / method, f"--compress-debug-sections={method}")
                content = bytearray(packed.read_bytes())
                start, size = section_spans(content)[".debug_line"]
                content[start + size // 2:start + size] = b"\xff" * (size - size // 2)
                self.assert_refused(self.write("damaged", content), "damaged",
                                    ".debug_line: its compressed data is damaged")

    def test_one_huge_unit(self):
        result = self.assert_same_with_any_threads(self.write("input", scaled.functions_in_one_unit(20000)))
        for number in 0, 63, 64, 12345, 19999:
            self.assertEqual(result.at(TEXT + scaled.SIZE * number + 4),
                             [(f"call{number}", "a.c", number + 1), (f"function{number}", "a.c", number)])
