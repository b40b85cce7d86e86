"""Go's pclntab as Debian's Go writes it, judged by the same program's DWARF and by `go tool addr2line`."""
import struct

from convert.checks import ConverterCase
from support import apple, go_cases, golang
from support.base import run, symbol_address


class DebiansGo(go_cases.GoCases, ConverterCase):
    go = "go"

    def test_stripped_program_of_32_bits_and_big_endian(self):
        self.check_target("linux/mips")


class HandmadeTables(ConverterCase):
    def program(self, data):
        self.write("data", data)
        source = self.write("a.s", '.text\n.skip 0x200\n.section .go.buildinfo, "aw"\n.incbin "data"\n')
        run("gcc", "-nostdlib", "-static", "-s", source, "-o", "app", cwd=self.folder, *[
            f"-Wl,--section-start={name}={address:#x}"
            for name, address in [(".text", golang.CODE_ADDRESS), (".go.buildinfo", golang.DATA_ADDRESS)]])
        return self.folder / "app"

    def test_text_in_two_sections_in_each_layout_of_the_module_data(self):
        for release, layout in ("1.20", (40, 0)), ("1.26", (40, 1)), ("1.27", (43, 1)):
            with self.subTest(release):
                result = self.convert(self.program(golang.small_data(*layout)))
                self.assertEqual(result.functions(), [(0x1000, 0x1010, "f"), (0x1100, 0x1110, "g")])
                self.assertEqual(result.at(0x1108), [("b", "a.go", 30), ("a", "a.go", 20), ("g", "a.go", 10)])
                self.assertEqual(result.at(0x110c), [("g", "a.go", 11)])

    def test_mach_o_whose_pointers_are_chained_fixups(self):
        def spelled(word):
            for label, start in ("data", golang.DATA_ADDRESS), ("_main", golang.CODE_ADDRESS):
                if 0 <= word - start < 0x400:
                    return f"{label} + {word - start}"
            return word

        words = "".join(f".quad {spelled(word)}\n" for word, in struct.iter_unpack("<Q", golang.small_data()))
        source = self.write("a.s", ".globl _main\n_main: .skip 0x200\n"
                                   f".section __DATA,__go_buildinfo\n.p2align 3\ndata:\n{words}")
        run("clang-22", apple.target("arm64"), "-c", source, "-o", self.folder / "a.o")
        apple.link_program(self.folder / "app", self.folder / "a.o", "-fixup_chains")
        self.assertIn("DYLD_CHAINED_PTR_64", run("llvm-objdump-22", "--macho", "--chained-fixups", self.folder / "app").stdout)
        self.assertEqual(self.convert(self.folder / "app").at(symbol_address(self.folder / "app", "_main") + 0x108),
                         [("b", "a.go", 30), ("a", "a.go", 20), ("g", "a.go", 10)])
