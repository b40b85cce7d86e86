"""Inputs large enough for threads to share a unit, and for reading to overlap inflation."""
import random

from convert.checks import ConverterCase
from support import programs, scaled
from support.handmade import TEXT, Die, Dwarf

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

    def test_one_huge_unit(self):
        result = self.assert_same_with_any_threads(self.write("input", scaled.functions_in_one_unit(20000)))
        for number in 0, 63, 64, 12345, 19999:
            self.assertEqual(result.at(TEXT + scaled.SIZE * number + 4),
                             [(f"call{number}", "a.c", number + 1), (f"function{number}", "a.c", number)])
