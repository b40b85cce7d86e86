"""What real compilers and linkers write, judged by llvm-symbolizer."""
import itertools
import re

from convert.checks import ConverterCase, Result, name_only, short
from support import agree, golang, programs
from support.base import LIBC, build_id, run, symbol_address

COMPILERS = "gcc", "clang-22"
LLD = "-fuse-ld=lld"

CXX = """\
#include <algorithm>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>
namespace outer { namespace {
struct Counter {
    __attribute__((noinline)) int add(int n) { if (n > 99) throw std::range_error("n"); return total += n; }
    int total = 0;
};
}
int count(int n) { Counter counter; return counter.add(n) + counter.add(n / 2); }
}
int main(int count, char **words) {
    std::map<std::string, int> seen;
    std::vector<std::string> all(words, words + count);
    std::sort(all.begin(), all.end(), [](auto &a, auto &b) { return a.size() < b.size(); });
    for (auto &word : all)
        seen[word] += outer::count(count);
    return seen.size();
}
"""
FOLDED = """\
volatile int sink;
__attribute__((noinline)) int first(int value) { return value * 7 + sink; }

__attribute__((noinline)) int second(int value) { return value * 7 + sink; }
int main(void) { return first(sink) + second(sink); }
"""


class Formats(ConverterCase):
    def check(self, *flags, **options):
        program = programs.build_elf(self.folder, *flags, **options)
        result = self.convert(program)
        self.assert_agrees(program, result)
        self.assert_is_the_program(result)
        self.assertEqual(result.warnings, {})
        return program, result

    def test_dwarf_2_to_5(self):
        for compiler, version in itertools.product(COMPILERS, "2345"):
            with self.subTest(compiler=compiler, version=version):
                self.check(f"-gdwarf-{version}", "-ffunction-sections", compiler=compiler)

    def test_64_bit_dwarf(self):
        for compiler, version in itertools.product(COMPILERS, "345"):
            with self.subTest(compiler=compiler, version=version):
                self.check(f"-gdwarf-{version}", "-gdwarf64", compiler=compiler)

    def test_other_shapes_of_dwarf(self):
        for compiler, *flags in (("gcc", "-O0"), ("gcc", "-g3"), ("gcc", "-g1"), ("gcc", "-gno-as-loc-support"),
                                 ("gcc", "-fdebug-types-section"), ("gcc", "-fdebug-types-section", "-gdwarf-4"),
                                 ("gcc", "-ffile-prefix-map=/=./"), ("clang-22", "-fdebug-compilation-dir=."),
                                 ("clang-22", "-gembed-source"), ("clang-22", "-mllvm", "-minimize-addr-in-v5=Form"),
                                 ("clang-22", "-mllvm", "-minimize-addr-in-v5=Ranges")):
            with self.subTest(compiler=compiler, flags=flags):
                self.check(*flags, compiler=compiler)

    def test_header_follows_the_image_on_each_machine(self):
        for machine, order in (("i386", "little"), ("armv7", "little"), ("thumbv7", "little"), ("aarch64", "little"),
                               ("aarch64_be", "big"), ("mips", "big"), ("mips64el", "little"), ("powerpc", "big"),
                               ("powerpc64le", "little"), ("riscv64", "little"), ("s390x", "big"),
                               ("loongarch64", "little")):
            with self.subTest(machine=machine):
                program, result = self.check(f"--target={machine}-linux-gnu", compiler="clang-22", link_flags=[LLD])
                first_load = re.search(r"LOAD +\w+ (\w+)", run("llvm-readelf-22", "-l", program).stdout)[1]
                self.assertEqual(int.from_bytes(result.content[:4], order), 0x4753594d)
                self.assertEqual(int(result.header("BaseAddress"), 16), int(first_load, 16))
                self.assertEqual(result.header("UUID"), build_id(program))
                self.assertEqual(self.convert(program, "--no-dwarf").functions(), result.functions())

    def test_function_descriptors_lead_to_their_code(self):
        program = programs.build_elf(self.folder, "--target=powerpc64-linux-gnu", compiler="clang-22", link_flags=[LLD])
        self.assertIn(".opd", run("llvm-readelf-22", "-S", program).stdout)
        self.assertEqual(self.convert(program, "--no-dwarf").functions(),
                         self.convert(program, "--no-symbols").functions())

    def test_debug_file_without_its_descriptors_says_so(self):
        program = programs.build_elf(self.folder, "--target=powerpc64-linux-gnu", compiler="clang-22", link_flags=[LLD])
        debug = self.folder / "only.debug"
        run("llvm-objcopy-22", "--only-keep-debug", program, debug)
        self.assertIn(str(debug), self.convert(debug).warnings["missing_descriptors"]["example"])
        self.assertNotIn("missing_descriptors", self.convert(program, "--debug", debug).warnings)

    def test_link_time_optimisation_has_names_in_other_units(self):
        self.check("-flto", "-fno-ipa-cp", "-fno-ipa-sra")
        for kind in "full", "thin":
            self.check(f"-flto={kind}", compiler="clang-22", link_flags=[LLD])

    def test_kept_relocations_are_not_applied(self):
        self.check(link_flags=["-Wl,--emit-relocs"])

    def test_compressed_and_debug_only_files_give_the_same_bytes(self):
        for bits in "-m64", "-m32":
            program, plain = self.check(bits)
            for flag in ("--compress-debug-sections=zlib", "--compress-debug-sections=zlib-gnu",
                         "--compress-debug-sections=zstd", "--only-keep-debug"):
                with self.subTest(bits=bits, flag=flag):
                    run("objcopy", flag, program, self.folder / "copy")
                    self.assertNotEqual((self.folder / "copy").read_bytes(), program.read_bytes())
                    self.assertEqual(self.convert(self.folder / "copy").content, plain.content)

    def test_cold_part_is_named_after_its_function(self):
        program, result = self.check()
        self.assertEqual(result.at(symbol_address(program, "walk.cold"))[-1][:2], ("walk", "second.c"))

    def test_addresses_outside_code_miss(self):
        program, result = self.check()
        functions = result.functions()
        for address in 0, functions[0][0] - 1, functions[-1][1], symbol_address(program, "sink"), 2**64 - 1:
            self.assertEqual(result.at(address), [], hex(address))

    def test_options_leave_parts_out(self):
        program, whole = self.check()
        address = next(address for address, frames in whole.answers().items() if short(frames) == programs.LEAF_FRAMES)
        flat, symbols = self.convert(program, "--no-inline"), self.convert(program, "--no-dwarf")
        self.assertEqual(flat.at(address), [("leaf", *programs.LEAF_FRAMES[0][1:])])
        self.assertEqual(symbols.at(address), [("leaf", agree.NO_FILE, 0)])
        self.assertEqual(symbols.report["quality"], "symbols")
        mixed = programs.link(self.folder / "mixed", programs.compile_objects(self.folder)[0],
                              programs.compile_objects(self.folder, "-g0", suffix="-bare")[1])
        self.assertIn("walk", self.convert(mixed).names())
        self.assertEqual(self.convert(mixed, "--no-symbols").names(), {"main", "leaf"})

    def test_report_counts_what_the_file_holds(self):
        _, result = self.check()
        counts, dump = result.report["counts"], result.dump()
        self.assertEqual(counts["units"], 2)
        self.assertEqual(counts["dwarf_functions"] + counts["symbol_functions"], len(result.functions()))
        self.assertEqual(counts["line_rows"], len(re.findall(r"^  0x\w{16} /", dump, re.M)))
        self.assertEqual(counts["inline_nodes"], dump.count(" called from "))


class Linkers(ConverterCase):
    def test_dead_code_is_dropped_whatever_marks_it(self):
        body = "".join(f"    sink += {n};\n" for n in range(2000))
        dead = self.write("dead.c", f"extern volatile int sink;\nvoid unused(void) {{\n{body}}}\n")
        marks = [[LLD, f"-Wl,-z,dead-reloc-in-nonalloc=.debug_*={value:#x}"] for value in (2**64 - 1, 2**64 - 2)]
        for linker, version in itertools.product([[], ["-fuse-ld=gold"], [LLD], *marks], "45"):
            with self.subTest(linker=linker, version=version):
                flags = [f"-gdwarf-{version}", "-ffunction-sections", "-fPIE"]
                program = self.folder / "app"
                run("clang-22", "-g", *flags, *linker, "-pie", "-nostdlib", "-Wl,--gc-sections,-e,main", dead,
                    *programs.compile_objects(self.folder, *flags), "-o", program)
                result = self.convert(program)
                self.assert_is_the_program(result)
                self.assertNotIn("unused", result.dump())
                self.assertNotIn("dead.c", result.dump())

    def test_code_that_really_starts_at_zero_is_kept(self):
        program = programs.build_elf(self.folder, link_flags=["-Wl,-Ttext=0"])
        result = self.convert(program)
        self.assertEqual(result.functions()[0][0], 0)
        self.assert_agrees(program, result)

    def test_discarded_code_does_not_hide_firmware_that_starts_with_vectors(self):
        start = self.write("start.S", '.section .vectors, "ax"\n.zero 8\n.globl reset\n.type reset, %function\n'
                           "reset: nop; nop; nop; nop\n.size reset, . - reset\n")
        unused = self.write("unused.c", "volatile int v;\nint unused(void) { v = 1; v = 2; v = 3; v = 4; return v; }\n")
        script = self.write("script", "SECTIONS { .text 0 : { KEEP(*(.vectors)) *(.text*) } /DISCARD/ : { *(.ARM.exidx* .eh_frame) } }\n")
        for target in "thumbv7m-none-eabi", "riscv32-unknown-elf", "x86_64-linux-gnu":
            with self.subTest(target):
                objects = programs.compile_objects(self.folder, f"--target={target}", "-ffunction-sections", compiler="clang-22")
                run("clang-22", f"--target={target}", "-c", start, cwd=self.folder)
                run("clang-22", f"--target={target}", "-c", "-g", "-ffunction-sections", unused, cwd=self.folder)
                run("ld.lld-22", "--gc-sections", "-e", "main", "-T", script, "start.o", "unused.o", *objects, "-o", "app", cwd=self.folder)
                result = self.convert(self.folder / "app")
                self.assertEqual([result.at(0), result.at(8)], [[], name_only("reset")])
                self.assert_is_the_program(result)

    def test_folded_function_has_the_line_of_its_name(self):
        for linker in LLD, "-fuse-ld=gold":
            with self.subTest(linker=linker):
                program = programs.link(self.folder / "app", "-O1", "-g", "-ffunction-sections", linker,
                                        "-Wl,--icf=all", self.write("folded.c", FOLDED), compiler="clang-22")
                address = symbol_address(program, "first")
                self.assertEqual(address, symbol_address(program, "second"))
                self.assertIn(self.convert(program).at(address), ([("first", "folded.c", 2)],
                                                                  [("second", "folded.c", 4)]))
                merged = self.assert_same_with_any_threads(program, "--merged-functions")
                found = run("llvm-gsymutil-22", merged.path, "--merged-functions", f"--address={address:#x}").stdout
                self.assertIn("Found 2 functions", found)
                self.assertEqual(set(re.findall("first|second", found)), {"first", "second"})

    def test_llvm_reads_call_sites_in_both_forms(self):
        for compiler, version in itertools.product(COMPILERS, "45"):
            with self.subTest(compiler=compiler, version=version):
                program = programs.build_elf(self.folder, f"-gdwarf-{version}", compiler=compiler)
                code = run("llvm-objdump-22", "-d", "--disassemble-symbols=main", program).stdout
                calls = re.findall(r"callq\s+\w+ <(\w+)>\n +(\w+):", code)
                wanted = {(int(after, 16) - symbol_address(program, "main"), callee) for callee, after in calls}
                record = next(part for part in self.convert(program, "--call-sites").dump().split("FunctionInfo")
                              if ') "main"' in part)
                found = re.findall(r"(\w+) Flags\[None\] MatchRegex\[(\w+)\]", record)
                self.assertEqual({callee for _, callee in wanted}, {"leaf", "walk"})
                self.assertEqual({(int(offset, 16), callee) for offset, callee in found}, wanted)
                self.assertNotIn("CallSites", self.convert(program).dump())


class Languages(ConverterCase):
    def assert_named_as_by_llvm(self, program, result, percent):
        other = Result(self.folder / "llvm.gsym")
        run("llvm-gsymutil-22", "--quiet", "--convert", program, "-o", other.path)
        addresses = agree.sample_addresses(program)
        ours, theirs = agree.gsym_answers(result.path, addresses), agree.gsym_answers(other.path, addresses)
        pairs = [([frame.name for frame in ours[address]], [frame.name for frame in frames])
                 for address, frames in theirs.items() if frames and len(frames) == len(ours[address])]
        differing = [pair for pair in pairs if pair[0] != pair[1]]
        self.assertGreater(len(pairs), len(addresses) * 0.9)
        self.assertLessEqual(len(differing), len(pairs) * (100 - percent) / 100, differing[:3])

    def test_cxx(self):
        source, program = self.write("app.cc", CXX), self.folder / "app"
        for compiler, *flags in ["g++"], ["g++", "-flto"], ["g++", "-gdwarf-3"], ["clang++-22"]:
            with self.subTest(compiler=compiler, flags=flags):
                run(compiler, "-O2", "-g", *flags, source, "-o", program)
                result = self.assert_same_with_any_threads(program)
                self.assert_agrees(program, result)
                self.assert_named_as_by_llvm(program, result, 100)

    def test_line_tables_only_keeps_lines_and_mangled_names(self):
        program = self.folder / "app"
        run("clang++-22", "-O2", "-gline-tables-only", self.write("app.cc", CXX), "-o", program)
        result = self.convert(program)
        self.assert_agrees(program, result)
        for name in "_ZN5outer5countEi", "_ZN5outer12_GLOBAL__N_17Counter3addEi":
            self.assertEqual(result.at(symbol_address(program, name))[-1][:2], (name, "app.cc"))

    def test_rust(self):
        source = self.write("app.rs", 'fn main() {\n    let mut all: Vec<_> = std::env::args().collect();\n'
                                      '    all.sort();\n    println!("{:?}", all);\n}\n')
        run("rustc", "-O", "-g", source, "-o", self.folder / "app")
        result = self.assert_same_with_any_threads(self.folder / "app")
        self.assert_agrees(self.folder / "app", result, percent=99.9)
        self.assert_named_as_by_llvm(self.folder / "app", result, 99)

    def test_go_with_its_compressed_sections(self):
        source = self.write("app.go", 'package main\n\nfunc main() {\n\tprintln("a")\n}\n')
        golang.run_go("go", "build", "-o", self.folder / "app", source)
        result = self.convert(self.folder / "app")
        self.assert_agrees(self.folder / "app", result, percent=99.9)
        self.assertEqual(result.at(symbol_address(self.folder / "app", "main.main")), [("main.main", "app.go", 3)])

    def test_go_for_macos_with_its_compressed_sections(self):
        source = self.write("app.go", 'package main\n\nfunc main() {\n\tprintln("a")\n}\n')
        golang.run_go("go", "build", "-o", self.folder / "app", source, env={"GOOS": "darwin"})
        result = self.convert(self.folder / "app")
        start, = (start for start, _, name in result.functions() if name == "main.main")
        self.assertEqual(result.at(start), [("main.main", "app.go", 3)])

    def test_the_systems_libc(self):
        digits = build_id(LIBC)
        debug_file = f"/usr/lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug"
        result = self.assert_same_with_any_threads(LIBC)
        self.assertEqual(result.report["inputs"]["debug"], debug_file)
        self.assert_agrees(debug_file, result, percent=99.9)
        self.assert_named_as_by_llvm(debug_file, result, 95)
        self.assertLessEqual(len(result.content), (self.folder / "llvm.gsym").stat().st_size)
