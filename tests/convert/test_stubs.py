"""Stubs are named as objdump names them, and nothing else near them is."""
import re

from convert.checks import ConverterCase, name_only
from support import apple, mold_cases, programs
from support.base import LIBC, run

# The address of `both` is taken too, so ld.bfd puts its stub in .plt.got.
SOURCE = """
int first(void), second(void), both(void);
int (*volatile pointer)(void);
int main(void) { pointer = both; return first() + second() + both(); }
"""
INDIRECT = """
static void *choose(void) { return main; }
static int chosen(void) __attribute__((ifunc("choose")));
int call(void) { return chosen(); }
"""


def labels(path, objdump="objdump"):
    """The (start, name) of each stub."""
    sections = [f"--section={name}" for name in (".plt", ".plt.sec", ".plt.got")]
    found = re.findall(r"^(\w+) <(\S+@plt)>:$", run(objdump, "-d", *sections, path).stdout, re.M)
    return sorted((int(start, 16), name) for start, name in found)


def stubs(result):
    return [function for function in result.functions() if function[2].endswith("@plt")]


class DebiansMold(mold_cases.MoldCases, ConverterCase):
    mold = "/usr/bin/mold"


class Stubs(ConverterCase):
    def link(self, compiler, *flags, source=SOURCE):
        output = self.folder / "app"
        run(compiler, "-fPIC", "-nostdlib", "-Wl,-e,main,--unresolved-symbols=ignore-all", *flags,
            self.write("a.c", source), "-o", output)
        return output

    def assert_as_objdump(self, path, sizes, objdump="objdump"):
        wanted, found = labels(path, objdump), stubs(self.convert(path, "--no-discovery"))
        self.assertGreaterEqual(len(wanted), 3)
        self.assertEqual([(start, name) for start, _, name in found], wanted)
        self.assertEqual({end - start for start, end, _ in found}, sizes)

    def test_x86_64(self):
        for linker, option, sizes in (("bfd", "lazy", {8, 16}), ("bfd", "now", {8, 16}), ("bfd", "ibtplt", {16}),
                                      ("gold", "lazy", {16}), ("gold", "now", {16}), ("lld", "lazy", {16}),
                                      ("lld", "now", {16}), ("lld", "force-ibt", {16})):
            with self.subTest(linker=linker, option=option):
                self.assert_as_objdump(self.link("clang-22", "-shared", f"-fuse-ld={linker}", f"-Wl,-z,{option}"), sizes)

    def test_aarch64(self):
        for linker, flags, size in (("bfd", [], 16), ("bfd", ["-Wl,-z,pac-plt"], 24), ("lld", [], 16),
                                    ("bfd", ["-Wl,-z,force-bti"], 16), ("lld", ["-Wl,-z,force-bti"], 24),
                                    ("lld", ["-Wl,-z,force-bti,-z,pac-plt"], 24), ("lld", ["-mbig-endian"], 16)):
            with self.subTest(linker=linker, flags=flags):
                library = self.link("clang-22", "--target=aarch64-linux-gnu", "-shared", f"-fuse-ld={linker}", *flags)
                self.assert_as_objdump(library, {size}, "llvm-objdump-22")

    def test_aarch64_program_has_landing_pads(self):
        target = "--target=aarch64-linux-gnu"
        definitions = "".join(f"int {name}(void) {{ return 0; }}" for name in ("first", "second", "both"))
        library = self.link("clang-22", target, "-shared", source=definitions).rename(self.folder / "lib.so")
        program = self.link("clang-22", target, "-no-pie", "-Wl,-z,force-bti,-z,pac-plt", library)
        self.assert_as_objdump(program, {24}, "aarch64-linux-gnu-objdump")

    def test_indirect_functions(self):
        library = self.link("gcc", "-shared", source=SOURCE + INDIRECT)
        self.assertTrue(any(name.startswith("*ABS*+0x") for _, name in labels(library)))
        self.assert_as_objdump(library, {8, 16})

    def test_c_library(self):
        found = stubs(self.convert(LIBC, "--no-discovery"))
        self.assertTrue(found)
        self.assertEqual([(start, name) for start, _, name in found], labels(LIBC))

    def test_stubs_come_from_the_image_and_not_from_its_debug_file(self):
        library = self.link("gcc", "-shared", "-g")
        debug = programs.objcopy(library, self.folder / "debug", "--only-keep-debug")
        image = programs.objcopy(library, self.folder / "image", "--strip-all")
        start, name = labels(library)[0]
        self.assertEqual(self.convert(image, "--debug", debug).at(start + 1), name_only(name))
        self.assertEqual(stubs(self.convert(debug)), [])
        self.assertEqual(stubs(self.convert(library, "--no-symbols")), [])

    def test_stubs_alone_are_no_result(self):
        program = self.folder / "app"
        run("gcc", "-s", self.write("a.c", "int getchar(void); int main(void) { return getchar(); }"), "-o", program)
        self.assertTrue(labels(program))
        self.assert_refused(program, "not_found", "no functions")

    def test_mach_o(self):
        for arch, size in ("arm64", 12), ("x86_64", 6), ("arm64_32", 12):
            with self.subTest(arch=arch):
                run("clang-22", apple.target(arch), "-c", self.write("a.c", SOURCE), "-o", self.folder / "a.o")
                program = apple.link_program(self.folder / "App", self.folder / "a.o", "-undefined", "dynamic_lookup",
                                             arch=arch)
                listing = run("llvm-objdump-22", "--macho", "--indirect-symbols", program).stdout
                rows = re.findall(r"^0x(\w+) +\d+ _(\w+)$", listing.split("__stubs")[1].split("Indirect")[0], re.M)
                self.assertEqual(len(rows), 3)
                self.assertEqual(stubs(self.convert(program)),
                                 [(int(start, 16), int(start, 16) + size, f"{name}@plt") for start, name in rows])
