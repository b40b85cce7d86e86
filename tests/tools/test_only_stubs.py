"""`lookup` on a binary that names nothing but its stubs, which the converter alone refuses."""
from convert.test_stubs import labels
from support import base
from support.base import gsymfs, run, symbol_address


class OnlyStubs(base.TestCase):
    def test_lookup_names_those_stubs_and_says_why_all_else_misses(self):
        program = self.folder / "app"
        run("gcc", self.write("a.c", "int getchar(void); int main(void) { return getchar(); }"), "-o", program)
        main = symbol_address(program, "main")
        run("strip", program)
        start, name = labels(program)[0]
        self.assertEqual(gsymfs("lookup", program, hex(start)).stdout, f"{start:#x}: {name}\n")
        self.assertIn("no function symbols", gsymfs("lookup", program, hex(main), status=1).stderr)
