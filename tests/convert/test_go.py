"""Go's pclntab as Debian's Go writes it, judged by the same program's DWARF and by `go tool addr2line`."""
from convert.checks import ConverterCase
from support import go_cases


class DebiansGo(go_cases.GoCases, ConverterCase):
    go = "go"

    def test_stripped_program_of_32_bits_and_big_endian(self):
        self.check_target("linux/mips")
