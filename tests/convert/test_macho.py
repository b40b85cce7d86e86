"""Mach-O programs, their dSYM files, and universal files."""
import itertools
import struct

from convert.checks import ConverterCase, name_only
from support import agree, apple, programs
from support.base import run, symbol_address

LC_SYMTAB, LC_UUID, LC_SOURCE_VERSION, LC_TARGET_TRIPLE = 0x02, 0x1b, 0x2a, 0x39
HEADER_SIZE, SEGMENT_SIZE = 32, 72
# Where these fields are in a segment's command and in a section's header.
SEGMENT_MEMORY_SIZE, SEGMENT_FILE_SIZE, SECTION_SIZE, SECTION_FLAGS = 32, 48, 40, 64
S_ATTR_SOME_INSTRUCTIONS = 0x400


def load_commands(content):
    """The (type, offset, size) of each command of a 64-bit file."""
    offset = HEADER_SIZE
    for _ in range(struct.unpack_from("<I", content, 16)[0]):
        kind, size = struct.unpack_from("<II", content, offset)
        yield kind, offset, size
        offset += size


def command_offset(content, wanted):
    return next(offset for kind, offset, _ in load_commands(content) if kind == wanted)


class Dsym(ConverterCase):
    def check(self, arch="arm64", **options):
        program = apple.build_program(self.folder, archs=[arch], **options)
        bundle = apple.make_dsym(program)
        result = self.convert(bundle)
        self.assert_agrees(apple.dwarf_file(bundle), result)
        self.assert_is_the_program(result)
        self.assertEqual((result.report["arch"], result.header("UUID")), (arch, apple.uuids(program)[arch]))
        return program, result

    def test_dwarf_versions_and_architectures(self):
        for arch, version in itertools.product(["arm64", "x86_64", "arm64_32"], "245"):
            with self.subTest(arch=arch, version=version):
                program, result = self.check(arch, flags=[f"-gdwarf-{version}"])
                self.assertEqual(int(result.header("BaseAddress"), 16), symbol_address(program, "__mh_execute_header"))

    def test_link_time_optimisation(self):
        for kind in "full", "thin":
            with self.subTest(kind=kind):
                self.check(flags=[f"-flto={kind}"])

    def test_libraries_and_bundles(self):
        for kind in "-dylib", "-bundle":
            self.assertEqual(int(self.check(link_flags=[kind])[1].header("BaseAddress"), 16), 0)

    def test_objects_of_architectures_that_lld_cannot_link(self):
        for arch, flags in ("armv7", ["-mthumb"]), ("i386", []), ("arm64e", []):
            with self.subTest(arch=arch):
                path = programs.compile_objects(self.folder, apple.target(arch), *flags, compiler="clang-22")[0]
                result = self.convert(path)
                self.assertEqual(result.report["arch"], arch)
                self.assert_agrees(path, result)
                self.assertEqual(self.convert(path, "--no-dwarf").at(symbol_address(path, "_main")), name_only("main"))

    def test_symbols_lose_an_underscore_and_reach_the_next_one(self):
        program = apple.build_program(self.folder)
        starts = sorted((symbol_address(program, f"_{name}"), name) for name in programs.FUNCTIONS)
        text = next(line.split() for line in run("llvm-objdump-22", "-h", program).stdout.splitlines()
                    if "__text" in line)
        ends = [start for start, _ in starts[1:]] + [int(text[3], 16) + int(text[2], 16)]
        self.assertEqual(self.convert(program, "--no-dwarf").functions(),
                         [(start, end, name) for (start, name), end in zip(starts, ends)])

    def test_stripped_function_is_not_taken_for_the_one_before(self):
        source = self.write("a.c", "static int hidden(void);\nint main(void) { return hidden(); }\n"
                            "static int hidden(void) { return 1; }\nint last(void) { return 2; }\n")
        for arch in "arm64", "x86_64", "arm64_32":
            with self.subTest(arch=arch):
                run("clang-22", apple.target(arch), "-c", source, "-o", self.folder / "a.o")
                program = apple.link_program(self.folder / "App", self.folder / "a.o", arch=arch)
                main, hidden, last = (symbol_address(program, name) for name in ("_main", "_hidden", "_last"))
                run("llvm-strip-22", "-x", program)
                result = self.convert(program)
                self.assertEqual(result.functions()[0], (main, hidden, "main"))
                self.assertEqual((result.at(hidden), result.at(last)), ([], name_only("last")))

    def test_section_with_only_some_instructions(self):
        source = self.write("a.c", '__attribute__((section("__TEXT,__mixed"))) int apart(void) { return 1; }\n'
                            "int main(void) { return apart(); }\n")
        run("clang-22", apple.target("arm64"), "-g", "-c", source, "-o", self.folder / "a.o")
        program = apple.link_program(self.folder / "App", self.folder / "a.o")
        for path in program, self.folder / "a.o":
            content = bytearray(path.read_bytes())
            struct.pack_into("<I", content, content.index(b"__mixed\0") + SECTION_FLAGS, S_ATTR_SOME_INSTRUCTIONS)
            address = symbol_address(path, "_apart")
            self.assertEqual(self.convert_bytes(content, "--no-dwarf").at(address), name_only("apart"))
        self.assertEqual(self.convert_bytes(content).at(address), [("apart", "a.c", 1)])

    def test_section_offsets_that_wrap_at_4_gib(self):
        program, whole = self.check()
        content = bytearray(apple.dwarf_file(program.with_suffix(".dSYM")).read_bytes())
        # The first section grows by a hole of 4 GiB, which leaves the others' stored offsets as they are.
        segment = content.index(b"__DWARF\0") - 8
        first = segment + SEGMENT_SIZE
        size, offset = struct.unpack_from("<QI", content, first + SECTION_SIZE)
        for place in segment + SEGMENT_MEMORY_SIZE, segment + SEGMENT_FILE_SIZE, first + SECTION_SIZE:
            struct.pack_into("<Q", content, place, struct.unpack_from("<Q", content, place)[0] + 2**32)
        with open(self.folder / "large", "wb") as large:
            large.write(content[:offset + size])
            large.seek(2**32, 1)
            large.write(content[offset + size:])
        result = self.convert(self.folder / "large")
        self.assertEqual(result.content, whole.content)
        self.assert_agrees(self.folder / "large", result)

    def test_dsym_without_a_symbol_table(self):
        program, whole = self.check()
        content = bytearray(apple.dwarf_file(apple.make_dsym(program)).read_bytes())
        struct.pack_into("<I", content, command_offset(content, LC_SYMTAB), LC_SOURCE_VERSION)
        self.assertEqual(self.convert_bytes(content).content, whole.content)

    def link_source(self, name, source, *flags, link_flags=()):
        run("clang-22", apple.target("arm64"), "-O1", "-g", *flags, "-c", self.write(name, source),
            "-o", self.folder / "a.o", cwd=self.folder)
        return apple.link_program(self.folder / "App", self.folder / "a.o", "-undefined", "dynamic_lookup", *link_flags)

    def test_cxx_and_objective_c_names(self):
        program = self.link_source("a.mm", "namespace space { int f(int n) { return n + 1; } }\n"
                                   "__attribute__((objc_root_class)) @interface Shape @end\n"
                                   "@implementation Shape - (int)area { return 3; } @end\nint main() {}\n")
        self.assertEqual(self.convert(apple.make_dsym(program)).names(), {"_ZN5space1fEi", "-[Shape area]", "main"})

    def test_module_references_are_not_split_units(self):
        self.write("module.modulemap", 'module Shapes { header "shapes.h" }')
        self.write("shapes.h", "struct shape { int sides; };")
        program = self.link_source("a.c", '#include "shapes.h"\nstruct shape one;\nint main() { return one.sides; }',
                                   "-fmodules", "-gmodules", f"-fmodules-cache-path={self.folder}/cache")
        for result in self.convert(program), self.convert(apple.make_dsym(program)):
            self.assertEqual(result.at(symbol_address(program, "_main")), [("main", "a.c", 3)])
            self.assertEqual(result.warnings, {})

    def test_folded_functions_keep_their_own_lines(self):
        source = ("volatile int sink;\n__attribute__((noinline)) int first(void) { return sink * 7; }\n"
                  "__attribute__((noinline)) int second(void) { return sink * 7; }\n"
                  "int main(void) { return first() + second(); }\n")
        program = self.link_source("a.c", source, "-mllvm", "-emit-func-debug-line-table-offsets",
                                   link_flags=["--icf=all", "--keep-icf-stabs"])
        address = symbol_address(program, "_first")
        self.assertEqual(address, symbol_address(program, "_second"))
        for make in lambda: program, lambda: apple.make_dsym(program):
            result = self.convert(make(), "--merged-functions")
            found = run("llvm-gsymutil-22", result.path, "--merged-functions", f"--address={address:#x}").stdout
            self.assertRegex(found, r"first @ \S*a.c:2")
            self.assertRegex(found, r"second @ \S*a.c:3")

    def test_report_has_the_target(self):
        content = bytearray(apple.build_program(self.folder, link_flags=["-headerpad", "100"]).read_bytes())
        count, size = struct.unpack_from("<II", content, 16)
        struct.pack_into("<II", content, 16, count + 1, size + 40)
        struct.pack_into("<III28s", content, HEADER_SIZE + size, LC_TARGET_TRIPLE, 40, 12, b"arm64-apple-macosx11.0")
        self.assertEqual(self.convert_bytes(content).report["apple"],
                         {"platform": "macOS", "minimum_os": "11.0", "sdk": apple.SDK,
                          "triple": "arm64-apple-macosx11.0"})

    def test_damaged_load_command(self):
        content = bytearray(apple.build_program(self.folder).read_bytes())
        offset = command_offset(content, LC_UUID)
        for size in 0, 12, 2**31:
            struct.pack_into("<I", content, offset + 4, size)
            self.assert_refused(self.write("bad", content), "damaged", "load command .* wrong size")


class Universal(ConverterCase):
    ARCHS = "arm64", "x86_64"

    def setUp(self):
        super().setUp()
        self.program = apple.build_program(self.folder, archs=self.ARCHS)
        self.dwarf = apple.dwarf_file(apple.make_dsym(self.program))

    def test_each_slice_is_its_own_file_with_either_header(self):
        wide = self.folder / "wide"
        run("llvm-lipo-22", "-create", "-fat64", self.dwarf, "-output", wide)
        self.assertEqual(wide.read_bytes()[:4], b"\xca\xfe\xba\xbf")
        for source, arch in itertools.product([self.program, self.dwarf, wide], self.ARCHS):
            with self.subTest(source=source, arch=arch):
                result = self.convert(source, "--arch", arch)
                self.assertEqual(result.header("UUID"), apple.uuids(self.program)[arch])
                self.assertEqual(agree.agreement(self.dwarf, result.path, arch).percent, 100)

    def test_error_lists_the_choices(self):
        for flags in [], ["--arch", "armv7"]:
            for arch, digits in apple.uuids(self.program).items():
                self.assert_refused(self.program, "not_found", rf"{arch} \({digits}\)", *flags)

    def test_slice_outside_the_file(self):
        self.assert_refused(self.write("cut", self.dwarf.read_bytes()[:-9]), "damaged", "slice 1 is outside",
                            "--arch", "arm64")

    def test_java_class_is_not_one(self):
        self.assert_refused(self.write("A.class", b"\xca\xfe\xba\xbe\0\0\0\x34" + bytes(2000)), "not_found", "Java")
