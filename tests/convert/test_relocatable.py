"""Object files and kernel modules, judged by the same object linked at the reported bases."""
import itertools
import struct

from convert.checks import ConverterCase
from support import handmade, programs
from support.base import run

TARGETS = [["--target=i386-linux-gnu"], ["--target=armv7-linux-gnueabihf"], ["--target=armv7-linux-gnueabihf", "-mthumb"],
           ["--target=powerpc64le-linux-gnu"], ["--target=s390x-linux-gnu"], ["--target=riscv64-linux-gnu", "-mrelax"],
           ["--target=riscv32-linux-gnu", "-mrelax"]]
R_RISCV_SET_ULEB128 = 60
CREL = "-Wa,--crel,--allow-experimental-crel"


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

    def test_other_machines(self):
        for flags, version in itertools.product(TARGETS, "45"):
            with self.subTest(flags=flags, version=version):
                module = self.build(f"-gdwarf-{version}", "-fno-pic", "-ffunction-sections", *flags, compiler="clang-22")
                result = self.convert(module)
                self.assert_is_the_program(result)
                self.assert_agrees_when_linked(module, result)

    def test_riscv_lengths_that_are_differences_of_labels(self):
        # Calls may shrink, and lie inside the several ranges of an inlined function.
        source = self.write("a.c", "int g(int);\nstatic int inner(int x) { return __builtin_expect(g(x), 0) ? g(7) + g(8) : x; }\n"
                            "int outer(int x) { return g(inner(g(x))) + g(1); }\n")
        module = self.folder / "a.o"
        run("clang-22", "--target=riscv64-linux-gnu", "-mrelax", "-O2", "-gdwarf-5", "-c", source, "-o", module)
        # The assembler fills the fields in as well, so they are spoiled.
        content = bytearray(module.read_bytes())
        spans = handmade.section_spans(content)
        table, size = spans[".rela.debug_rnglists"]
        fields = [offset for offset, kind, _, _ in struct.iter_unpack("<QIIq", content[table:table + size])
                  if kind == R_RISCV_SET_ULEB128]
        self.assertTrue(fields)
        for offset in fields:
            content[spans[".debug_rnglists"][0] + offset] &= 0x80
        module.write_bytes(content)
        self.assert_agrees_when_linked(module, self.convert(module))

    def test_compact_relocations_give_what_plain_ones_do(self):
        for machine in "x86_64", "aarch64", "s390x", "riscv64", "riscv32":
            with self.subTest(machine=machine):
                flags = [f"--target={machine}-linux-gnu", "-ffunction-sections"]
                plain = self.convert(programs.compile_objects(self.folder, *flags, compiler="clang-22")[0])
                module = programs.compile_objects(self.folder, *flags, CREL, compiler="clang-22")[0]
                self.assertIn(".crel.debug_info", run("llvm-readelf-22", "-SW", module).stdout)
                result = self.convert(module)
                self.assertEqual((result.report["quality"], result.content), ("full", plain.content))

    def test_compact_relocations_that_are_cut_short(self):
        content = bytearray(programs.compile_objects(self.folder, CREL, compiler="clang-22")[0].read_bytes())
        offset, size = handmade.section_spans(content)[".crel.debug_line"]
        content[offset + size - 1] |= 0x80
        self.assert_refused(self.write("short.o", content), "damaged", "debug_line: its relocations are cut short")

    def test_thread_local_variables_do_no_harm(self):
        source = self.write("a.c", "__thread int v;\nint get(void) { return v; }\n")
        for command in ["gcc"], ["gcc", "-m32"], *(["clang-22", *flags] for flags in TARGETS):
            with self.subTest(command=command):
                run(*command, "-g", "-c", source, "-o", self.folder / "a.o")
                self.assertEqual(self.convert(self.folder / "a.o").at(0x1000), [("get", "a.c", 2)])

    def test_big_endian_powerpc_object_has_its_symbols(self):
        module = programs.compile_objects(self.folder, compiler="powerpc64-linux-gnu-gcc")[0]
        whole = self.convert(module)
        self.assertEqual(whole.report["quality"], "full")
        self.assertEqual(self.convert(module, "--no-dwarf").functions(), whole.functions())

    def assert_has_symbols_only(self, result, cause):
        self.assertEqual(result.report["quality"], "symbols")
        self.assertLessEqual(programs.FUNCTIONS, result.names())
        self.assertRegex(result.warnings["unsupported_relocations"]["example"], cause)

    def test_unknown_machine_gives_symbols_and_says_why(self):
        for machine in "mips", "mips64el":
            module = self.build(f"--target={machine}-linux-gnu", compiler="clang-22")
            self.assert_has_symbols_only(self.convert(module), "of mips")

    def test_unknown_type_gives_symbols_and_says_why(self):
        content = bytearray(self.build().read_bytes())
        struct.pack_into("<I", content, handmade.section_spans(content)[".rela.debug_line"][0] + 8, 200)
        self.assert_has_symbols_only(self.convert_bytes(content), "debug_line: relocation type 200 of x86_64")
