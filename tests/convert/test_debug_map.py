"""Mach-O programs with no dSYM, whose DWARF is still in their object files."""
import itertools
import os
import shutil
import struct

from convert.checks import ConverterCase, name_only
from convert.test_macho import LC_SYMTAB, command_offset
from support import agree, apple, programs
from support.base import run, symbol_address

N_OSO, N_LIB = 0x66, 0x68


class DebugMap(ConverterCase):
    def objects(self):
        return programs.compile_objects(self.folder, apple.target("arm64"), compiler="clang-22")

    def assert_answers_as_its_dsym(self, program, *flags, arch=None):
        result = self.convert(program, *flags)
        self.assertEqual(result.warnings, {})
        self.assertGreater(result.report["counts"]["debug_map_objects"], 0)
        bundle = apple.make_dsym(program)
        self.assert_agrees(apple.dwarf_file(bundle), result, arch)
        addresses = agree.sample_addresses(apple.dwarf_file(bundle), arch)
        self.assertEqual(agree.gsym_answers(result.path, addresses),
                         agree.gsym_answers(self.convert(bundle, *flags).path, addresses))
        shutil.rmtree(bundle)
        return result

    def test_versions_and_architectures(self):
        for arch, version in itertools.product(["arm64", "x86_64", "arm64_32"], "245"):
            with self.subTest(arch=arch, version=version):
                program = apple.build_program(self.folder, archs=[arch], flags=[f"-gdwarf-{version}"])
                self.assert_is_the_program(self.assert_answers_as_its_dsym(program))

    def test_universal_lto_and_reordered(self):
        self.assert_answers_as_its_dsym(apple.build_program(self.folder, archs=["arm64", "x86_64"]),
                                        "--arch", "x86_64", arch="x86_64")
        self.assert_answers_as_its_dsym(apple.build_program(self.folder, flags=["-flto"]))
        order = self.write("order", "_walk\n_main\n_complain\n_leaf\n")
        self.assert_answers_as_its_dsym(apple.build_program(self.folder, link_flags=["-order_file", order]))

    def test_library_members_of_one_name(self):
        for kind, times in itertools.product(["darwin", "gnu"], "UD"):
            with self.subTest(kind=kind, times=times):
                members = []
                for number, path in enumerate(self.objects()):
                    members.append(self.write(f"{number}/a member with a long name.o", path.read_bytes()))
                    os.utime(members[-1], (1e9 + number, 1e9 + number))
                library = self.folder / f"lib{kind}{times}.a"
                run("llvm-ar-22", f"--format={kind}", f"qcs{times}", library, *members)
                result = self.convert(apple.link_program(self.folder / "App", "-all_load", library))
                self.assert_is_the_program(result)
                self.assertEqual(result.at(symbol_address(self.folder / "App", "_walk"))[-1][:2], ("walk", "second.c"))

    def test_missing_or_changed_object_falls_back_to_symbols(self):
        for spoil in os.unlink, lambda path: os.utime(path, (1e9, 1e9)):
            first, second = self.objects()
            program = apple.link_program(self.folder / "App", first, second)
            spoil(second)
            result = self.convert(program)
            self.assertEqual(result.report["quality"], "partial")
            self.assertIn(str(second), result.warnings["missing_object"]["example"])
            self.assertEqual(result.at(symbol_address(program, "_walk")), name_only("walk"))
            self.assertEqual(result.at(symbol_address(program, "_main"))[-1][:2], ("main", "first.c"))

    def test_rebuilt_object_is_noticed_without_a_time(self):
        first, second = self.objects()
        for path in first, second:
            os.utime(path, (0, 0))
        program = apple.link_program(self.folder / "App", first, second)
        self.assert_answers_as_its_dsym(program)
        programs.compile_objects(self.folder, apple.target("arm64"), "-O0", compiler="clang-22", suffix="-new")[1].rename(second)
        result = self.convert(program)
        self.assertIn(str(second), result.warnings["missing_object"]["example"])
        self.assertEqual(result.at(symbol_address(program, "_walk")), name_only("walk"))

    def test_folded_functions(self):
        source = self.write("a.c", "volatile int v;\nint first(void) { return v + 1; }\nint second(void) { return v + 1; }\n"
                            "int main(void) { return first() + second(); }\n")
        run("clang-22", apple.target("arm64"), "-g", "-c", source, "-o", self.folder / "a.o")
        self.assert_answers_as_its_dsym(apple.link_program(self.folder / "App", self.folder / "a.o", "--icf=all", "--keep-icf-stabs"))

    def test_no_discovery_leaves_the_objects_alone(self):
        self.assertEqual(self.convert(apple.build_program(self.folder), "--no-discovery").report["quality"], "symbols")

    def test_merged_library_is_read_from_its_dsym(self):
        # Only Apple's linker writes N_LIB, so an N_OSO is turned into one.
        first, second = self.objects()
        program = apple.link_program(self.folder / "App", first, second)
        wanted = self.convert(program)
        apple.link_program(self.folder / "library", "-dylib", "-undefined", "dynamic_lookup", second)
        apple.make_dsym(self.folder / "library").rename(f"{second}.dSYM")
        second.unlink()
        content = bytearray(program.read_bytes())
        table, count = struct.unpack_from("<II", content, command_offset(content, LC_SYMTAB) + 8)
        content[[place for place in range(table + 4, table + 16 * count, 16) if content[place] == N_OSO][-1]] = N_LIB
        self.assertEqual(self.convert_bytes(content).answers(), wanted.answers())
