"""Go's pclntab as Debian's Go writes it, judged by the same program's DWARF and by `go tool addr2line`."""
from convert.checks import ConverterCase
from support import go_cases, golang
from support.base import run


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
