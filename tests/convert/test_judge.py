"""The judge of names passes right results, and fails wrong names on right lines."""
from convert.checks import ConverterCase
from support import agree, apple, programs, stand_ins


class Names(ConverterCase):
    def test_c_and_cxx_and_mach_o_agree(self):
        for flags in ["-g"], ["-gline-tables-only"]:
            program = programs.link(self.folder / "cxx", "-O1", *flags, self.write("a.cc", stand_ins.SOURCE),
                                    compiler="clang-22")
            self.assert_names_agree(program, self.convert(program))
        for program in programs.build_elf(self.folder), apple.dwarf_file(apple.make_dsym(apple.build_program(self.folder))):
            self.assert_names_agree(program, self.convert(program))

    def test_wrong_name_fails_with_the_seed(self):
        program = programs.build_elf(self.folder)
        content = self.convert(program).content
        for right, wrong in (b"walk\0", b"leaf\0"), (b"store_twice\0", b"store_other\0"):
            with self.subTest(wrong=wrong):
                forged = self.write("forged.gsym", content.replace(right, wrong))
                self.assertEqual(agree.agreement(program, forged).percent, 100)
                outcome = agree.NameJudge(program, seed=7).agreement(forged)
                self.assertLess(outcome.percent, 100)
                self.assertIn("GSYMFS_SEED=7", str(outcome))

    def test_dwarf_alone_does_not_vouch_for_a_function(self):
        """DWARF for dead code can lie on live code. Here the symbol is renamed to the same effect."""
        program = programs.build_elf(self.folder)
        renamed = programs.objcopy(program, self.folder / "renamed", "--redefine-sym=walk=alive")
        self.assertLess(agree.NameJudge(renamed).agreement(self.convert(program).path).percent, 100)
