"""Small debug files, judged by the stock DWARF readers on the original and by the checkers."""
import os
import re

from support import base
from support.base import LIBC, build_id, convert, gsymfs, run
from support.programs import build_elf, compile_objects, objcopy

CXX = """\
#include <map>
#include <string>
static inline int twice(int value) { return value * 2; }
namespace shop { struct Cart { std::map<std::string, int> items; int add(const char *); }; }
int shop::Cart::add(const char *name) { if (!*name) throw 1; return items[name] += twice(*name); }
int main(int, char **words) { shop::Cart cart; return cart.add(words[0]); }
"""
GO = 'package main\n\nfunc twice(n int) int { return 2 * n }\nfunc main() { println(twice(len("go"))) }\n'


def function_addresses(path, step=1):
    rows = re.findall(r"^(\w+) (\w+) [tTwW] ", run("llvm-nm-22", "-S", path).stdout, re.M)
    return sorted({int(start, 16) + i for start, size in rows for i in range(0, int(size, 16), step)})


def frames(tool, path, addresses):
    """Less columns and discriminators, and the suffixes that a symbol has and its DIE has not."""
    text = run(*tool, "-afi", "-e", path, input="".join(f"{address:#x}\n" for address in addresses)).stdout
    return [os.path.normpath(re.sub(r"(?<=^0x)0+| \(discriminator \d+\)| inlined at .*|(?<=\d):\d+$|\.(cold|isra|part|constprop).*", "", line))
            for line in text.splitlines()]


def elflint(path):
    """The kinds of its complaints."""
    done = run("eu-elflint", "--gnu-ld", "--debuginfo", path, status=None)
    return {re.sub(r"\[ ?\d+\]|\d+", "", line) for line in done.stdout.splitlines()} - {"No errors"}


class Small(base.TestCase):
    def small(self, source):
        path = self.folder / "small.debug"
        self.assertEqual(convert(source, path, "--format", "debug")["size"], path.stat().st_size)
        return path

    def check(self, source, objcopied=None):
        small = self.small(source)
        convert(source, self.folder / "first.gsym")
        report = convert(small, self.folder / "back.gsym")
        self.assertEqual(gsymfs("dump", self.folder / "back.gsym").stdout, gsymfs("dump", self.folder / "first.gsym").stdout)
        self.assertEqual([warning["kind"] for warning in report["warnings"]], ["small_debug_file"])
        run("llvm-dwarfdump-22", "--verify", "--quiet", small)
        self.assertLessEqual(elflint(small), elflint(objcopied or objcopy(source, self.folder / "peer", "--only-keep-debug")))
        return small

    def test_stock_readers_answer_as_they_do_from_the_original(self):
        program = build_elf(self.folder)
        small, addresses = self.check(program), function_addresses(program)
        wanted = frames(["llvm-addr2line-22"], program, addresses)
        self.assertIn("store_twice", wanted)
        for tool in ["llvm-addr2line-22"], ["addr2line"], ["eu-addr2line"]:
            with self.subTest(tool):
                self.assertEqual(frames(tool, small, addresses), wanted)

    def test_cxx(self):
        program = self.folder / "cart"
        run("clang++-22", "-O2", "-g", "-Wl,--build-id", self.write("cart.cc", CXX), "-o", program)
        small, addresses = self.check(program), function_addresses(program, step=3)
        self.assertEqual(frames(["llvm-addr2line-22"], small, addresses), frames(["llvm-addr2line-22"], program, addresses))
        self.assertEqual(build_id(small), build_id(program))
        self.assertIn("cart.cc:5", run("gdb", "-batch", "-nx", "-s", small, "-e", program, "-ex", "break shop::Cart::add",
                                       "-ex", "info breakpoints").stdout)

    def test_gdb_chooses_the_entry_of_a_function_with_a_cold_part(self):
        program = build_elf(self.folder)
        self.assertIn("walk.cold", run("nm", program).stdout)
        said = run("gdb", "-batch", "-nx", "-s", self.small(program), "-e", program, "-ex", "print/x (long)&walk").stdout
        self.assertEqual(int(said.split()[-1], 16), base.symbol_address(program, "walk"))

    def test_other_machines(self):
        for target in "i386", "aarch64", "aarch64_be", "armv7", "powerpc":
            with self.subTest(target):
                program = build_elf(self.folder / target, f"--target={target}-linux-gnu", compiler="clang-22", link_flags=["-fuse-ld=lld"])
                small, addresses = self.check(program), function_addresses(program)
                self.assertEqual(frames(["llvm-addr2line-22"], small, addresses), frames(["llvm-addr2line-22"], program, addresses))

    def test_relative_paths_come_back_as_they_were(self):
        for number, prefix in enumerate([".", "./src", "src", "../up", "", ".//twice"]):
            with self.subTest(prefix):
                folder = self.folder / str(number)
                program = build_elf(folder, f"-fdebug-prefix-map={folder}={prefix}")
                small, addresses = self.check(program), function_addresses(program)
                self.assertEqual(frames(["addr2line"], small, addresses), frames(["llvm-addr2line-22"], program, addresses))

    def test_relocations_between_the_sections_as_in_vmlinux(self):
        self.check(build_elf(self.folder, link_flags=["-Wl,--emit-relocs"]))

    def test_libc(self):
        digits = build_id(LIBC)
        self.check(LIBC, f"/usr/lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug")

    def test_stripped_go_gains_dwarf(self):
        run("go", "build", "-trimpath", "-o", self.folder / "whole", self.write("main.go", GO), env={"CGO_ENABLED": "0"})
        stripped = self.folder / "stripped"
        run("strip", self.folder / "whole", "-o", stripped)
        address = [base.symbol_address(self.folder / "whole", "main.main")]
        self.assertEqual(frames(["addr2line"], self.check(stripped), address), frames(["addr2line"], self.folder / "whole", address))

    def test_symbols_alone_give_symbols_alone(self):
        program = objcopy(build_elf(self.folder), self.folder / "bare", "--strip-debug")
        small = self.small(program)
        self.assertNotIn(".debug_", run("readelf", "-SW", small).stdout)
        self.assertEqual(function_addresses(small), function_addresses(program))

    def test_loaded_sections_keep_their_places(self):
        def loaded(path):
            return re.findall(r"\[ ?(\d+)\] (\S+) +\S+ +(\w+) \w+ (\w+) \w\w +W?A", run("readelf", "-SW", path).stdout)
        self.assertGreater(len(loaded(LIBC)), 20)
        self.assertEqual(loaded(self.small(LIBC)), loaded(LIBC))

    def test_what_has_no_sections_to_repeat_is_refused(self):
        shared = self.folder / "shared.so"
        run("gcc", "-shared", "-nostdlib", *compile_objects(self.folder, "-fPIC"), "-o", shared)
        for source, cause in ((compile_objects(self.folder)[0], "object file"),
                              (objcopy(shared, self.folder / "bare", "--strip-sections"), "no ELF sections"),
                              (compile_objects(self.folder, "--target=arm64-apple-macos", compiler="clang-22", suffix="m")[0], "not an ELF")):
            done = gsymfs("convert", source, "--format", "debug", "-o", self.folder / "out", status=1)
            self.assertRegex(done.stderr, f"{source}: no small debug file.*{cause}")
            self.assertFalse((self.folder / "out").exists())

    def test_output_folder(self):
        program = build_elf(self.folder)
        gsymfs("convert", program, "--format", "debug", "--output-dir", self.folder / "out")
        self.assertEqual((self.folder / "out/app.gsym.debug").read_bytes(), self.small(program).read_bytes())
