"""Object files and kernel modules, judged by the same object linked at the reported bases."""
import itertools

from convert.checks import ConverterCase
from support import programs
from support.base import run


class Relocatable(ConverterCase):
    def build(self, *flags, compiler="gcc"):
        module = self.folder / "module.ko"
        run("ld.lld-22", "-r", *programs.compile_objects(self.folder, *flags, compiler=compiler), "-o", module)
        return module

    def assert_agrees_when_linked(self, module, result):
        places = "".join(f"{base['section']} {base['base']} : {{ *({base['section']}) }}\n"
                         for base in result.report["section_bases"])
        script = self.write("script", f"SECTIONS {{\n{places}.rest 0x100000 : {{ *(.bss* .data* .rodata*) }} }}\n")
        run("ld.lld-22", "-T", script, "--no-relax", "--unresolved-symbols=ignore-all", module,
            "-o", self.folder / "linked")
        self.assert_agrees(self.folder / "linked", result)

    def test_functions_stay_distinct(self):
        builds = [("gcc",), ("gcc", "-ffunction-sections"), ("clang-22", "-ffunction-sections"),
                  ("clang-22", "-ffunction-sections", "--target=aarch64-linux-gnu"),
                  ("clang-22", "-ffunction-sections", "--target=aarch64_be-linux-gnu")]
        for (compiler, *flags), version in itertools.product(builds, "45"):
            with self.subTest(compiler=compiler, flags=flags, version=version):
                module = self.build(f"-gdwarf-{version}", *flags, compiler=compiler)
                result = self.convert(module)
                self.assert_is_the_program(result)
                self.assert_agrees_when_linked(module, result)

    def test_object_straight_from_the_compiler(self):
        for flags in [], ["-gz"], ["-g3", "-fdebug-types-section"]:
            with self.subTest(flags=flags):
                module = programs.compile_objects(self.folder, *flags)[0]
                self.assert_agrees_when_linked(module, self.convert(module))

    def test_compressed_modules(self):
        module = self.build()
        for tool, suffix in ("xz", "xz"), ("zstd", "zst"), ("gzip", "gz"):
            with self.subTest(tool=tool):
                packed = self.write(f"module.ko.{suffix}", run(tool, "-c", module, text=False).stdout)
                self.assertEqual(self.convert(packed).content, self.convert(module).content)
                packed.write_bytes(packed.read_bytes()[:-30])
                self.assert_refused(packed, "damaged", "damaged or cut short")

    def test_stripped_module_with_its_debug_file(self):
        module = self.build("-ffunction-sections")
        debug = programs.objcopy(module, self.folder / "module.debug", "--only-keep-debug")
        image = programs.objcopy(module, self.folder / "stripped.ko", "--strip-debug", f"--add-gnu-debuglink={debug}")
        self.assertEqual(self.convert(image).content, self.convert(module).content)

    def test_other_machine_gives_symbols_and_says_why(self):
        result = self.convert(self.build("-m32", "-fno-pic"))
        self.assertEqual(result.report["quality"], "symbols")
        self.assertLessEqual(programs.FUNCTIONS, result.names())
        self.assertIn("i386", result.warnings["unsupported_relocations"]["example"])
