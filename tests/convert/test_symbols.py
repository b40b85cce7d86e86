"""Assembly, aliases and stripped files: code that symbols must name."""
import itertools
import lzma

from convert.checks import ConverterCase, name_only
from support import programs
from support.base import run, symbol_address


def typed(name, size=None, binding="globl"):
    return f".{binding} {name}; .type {name}, @function; " + (f".size {name}, {size}; " if size else "") + f"{name}:"


def data(name, size, binding="globl"):
    return typed(name, size, binding).replace("@function", "@object")


class Assembly(ConverterCase):
    def assemble(self, *lines, flags=()):
        source = self.write("code.S", "\n".join([*lines, typed("main", 1) + "ret", ""]))
        self.program = programs.link(self.folder / "app", *flags, source)
        return self.convert(self.program)

    def address(self, name):
        return symbol_address(self.program, name)

    def test_untyped_label_has_its_name_and_lines(self):
        result = self.assemble("entry: nop", "nop", flags=["-g"])
        self.assertEqual(result.at(self.address("entry") + 1), [("entry", "code.S", 2)])

    def test_function_without_size_ends_at_the_next_label(self):
        result = self.assemble(typed("sizeless") + "nop; nop", "after: nop")
        start = self.address("sizeless")
        self.assertEqual(result.functions(), [(start, start + 2, "sizeless"), (start + 2, start + 3, "after"),
                                              (start + 3, start + 4, "main")])

    def test_nested_symbol_does_not_hide_the_rest_of_the_outer_one(self):
        result = self.assemble(typed("outer", 5) + "nop", typed("inner", 1) + "nop; nop", "label: nop; nop")
        self.assertEqual([result.at(self.address("outer") + offset)[0][0] for offset in range(5)],
                         ["outer", "inner", "outer", "outer", "outer"])

    def test_alias_is_chosen_by_rule_and_not_by_order(self):
        for winner, loser in ((("zz", "globl"), ("aa", "weak")), (("zz", "weak"), ("aa", "local")),
                              (("zz", "globl"), ("_aa", "globl")), (("aa", "globl"), ("zz", "globl"))):
            for order in itertools.permutations([winner, loser]):
                with self.subTest(order=order):
                    result = self.assemble(*(typed(name, 1, binding) for name, binding in order), "nop")
                    self.assertEqual(result.names(), {winner[0], "main"})

    def names_from(self, result, name, count):
        return [frames[0][0] if (frames := result.at(self.address(name) + offset)) else None for offset in range(count)]

    def test_code_that_is_typed_as_data_has_its_name(self):
        result = self.assemble(typed("frame_dummy", binding="local") + "nop", data("local_info", 1, "local") + "nop; nop",
                               data("stg_ap_info", 2) + "nop; nop", data("sizeless_info", None) + "nop")
        self.assertEqual(self.names_from(result, "frame_dummy", 7),
                         ["frame_dummy", "local_info", None, "stg_ap_info", "stg_ap_info", "sizeless_info", "main"])

    def test_table_in_code_hides_no_function(self):
        for lines in ([typed("f", 3) + "nop", data("table", 1) + "nop; nop"],
                      [data("alias", 1), typed("f", 3) + "nop; nop; nop"],
                      [data("alias", 1), typed("f") + "nop; nop; nop"],
                      [typed("f") + "nop", data("table", 1, "local") + "nop; nop"],
                      [data("around", 4) + "nop", typed("f") + "nop; nop; nop"]):
            with self.subTest(lines=lines):
                self.assertEqual(self.names_from(self.assemble(*lines), "f", 3), ["f"] * 3)

    def test_indirect_function_is_a_function(self):
        result = self.assemble(".type chosen, @gnu_indirect_function; .size chosen, 1; chosen: nop")
        self.assertEqual(result.at(self.address("chosen")), name_only("chosen"))

    def test_plt_is_not_taken_for_init(self):
        program = self.folder / "app"
        run("gcc", "-g", self.write("a.c", "#include <stdio.h>\nint main(void) { return getchar(); }"), "-o", program)
        stub = next(line for line in run("llvm-objdump-22", "-d", program).stdout.splitlines()
                    if line.endswith("<getchar@plt>:"))
        result = self.convert(program)
        self.assertEqual(result.at(symbol_address(program, "_init") + 1), name_only("_init"))
        self.assertEqual(result.at(int(stub.split()[0], 16)), name_only("getchar@plt"))

    def test_huge_function_keeps_every_row(self):
        result = self.assemble(typed("huge", 70000) + "nop", *["nop"] * 69999, flags=["-g"])
        for offset in 0, 65535, 65536, 69999:
            self.assertEqual(result.at(self.address("huge") + offset), [("huge", "code.S", offset + 1)])


class Stripped(ConverterCase):
    def setUp(self):
        super().setUp()
        self.library = self.folder / "whole.so"
        run("gcc", "-shared", "-nostdlib", "-Wl,--build-id,-Bsymbolic",
            *programs.compile_objects(self.folder, "-fPIC"), "-o", self.library)

    def with_debugdata(self, content):
        return programs.objcopy(self.library, self.folder / "lib.so", "--strip-all",
                                f"--add-section=.gnu_debugdata={self.write('mini.xz', content)}")

    def mini(self, source):
        return lzma.compress(programs.objcopy(source, self.folder / "mini", "--only-keep-debug", "--strip-all",
                                              "--keep-symbol=complain").read_bytes())

    def test_dynamic_symbols_serve_when_nothing_else_is_left(self):
        result = self.convert(programs.objcopy(self.library, self.folder / "lib.so", "--strip-all"))
        self.assertEqual(result.names(), programs.FUNCTIONS - {"complain"})
        self.assertEqual(result.at(symbol_address(self.library, "leaf")), name_only("leaf"))
        self.assertEqual(result.report["quality"], "symbols")

    def test_descriptors_are_read_from_the_image(self):
        tools = "powerpc64-linux-gnu"
        run(f"{tools}-gcc", "-shared", "-nostdlib", "-Wl,--build-id", "-o", self.library,
            *programs.compile_objects(self.folder, "-fPIC", compiler=f"{tools}-gcc"))
        run(f"{tools}-objcopy", "--only-keep-debug", self.library, self.folder / "lib.debug")
        run(f"{tools}-strip", self.library, "-o", self.folder / "lib.so")
        by_dwarf = self.convert(self.library, "--no-symbols").functions()
        for flag in "--debug", "--symbols":
            result = self.convert(self.folder / "lib.so", flag, self.folder / "lib.debug", "--no-dwarf")
            self.assertLessEqual(programs.FUNCTIONS, result.names())
            self.assertLessEqual(set(by_dwarf), set(result.functions()))

    def test_debugdata_is_merged_with_dynamic_symbols_without_discovery(self):
        result = self.convert(self.with_debugdata(self.mini(self.library)), "--no-discovery")
        self.assertEqual(result.names(), programs.FUNCTIONS)
        self.assertEqual(result.warnings, {})

    def test_unusable_debugdata_is_a_warning(self):
        other = programs.build_elf(self.folder)
        for content, flags, cause in ((b"junk", [], "damaged"), (self.mini(self.library)[:-20], [], "cut short"),
                                      (lzma.compress(b"text"), [], "not an ELF"), (self.mini(other), [], "build ID"),
                                      (self.mini(self.library), ["--max-debugdata", "100"], "--max-debugdata")):
            with self.subTest(cause=cause):
                result = self.convert(self.with_debugdata(content), *flags)
                self.assertIn(cause, result.warnings["unusable_debugdata"]["example"])
                self.assertEqual(result.names(), programs.FUNCTIONS - {"complain"})
