"""One program stored in each way that Linux knows, which must give the bytes of its plain DWARF."""
import itertools
import shutil

from convert.checks import ConverterCase
from support import handmade, programs
from support.base import build_id, gsymfs, run
from support.programs import objcopy


def move(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return source.rename(target)


def build_id_path(tree, path):
    digits = build_id(path)
    return tree / ".build-id" / digits[:2] / f"{digits[2:]}.debug"


class SeparateDebugFile(ConverterCase):
    def setUp(self):
        super().setUp()
        self.program = programs.build_elf(self.folder / "build")
        self.plain = self.convert(self.program)
        self.debug = objcopy(self.program, self.folder / "build/app.dbg", "--only-keep-debug")
        self.image = objcopy(self.program, self.folder / "bin/app", "--strip-all")
        self.tree = self.folder / "tree"
        self.mirror = self.tree / self.image.parent.relative_to("/")

    def add_link(self):
        objcopy(self.image, self.image, f"--add-gnu-debuglink={self.debug}")

    def other_build(self, target, *flags, **options):
        return objcopy(programs.build_elf(self.folder / "other", "-O1", *flags, **options), target)

    def assert_found_at(self, place, *flags):
        self.debug = move(self.debug, place)
        result = self.convert(self.image, "--debug-dir", self.folder / "empty", "--debug-dir", self.tree, *flags)
        self.assertEqual(result.report["inputs"]["debug"], str(place))
        self.assertEqual(result.content, self.plain.content)
        return result

    def test_debuglink_places(self):
        self.add_link()
        for folder in self.image.parent, self.image.parent / ".debug", self.mirror, self.tree:
            self.assert_found_at(folder / "app.dbg")

    def test_debuglink_in_an_unaligned_section(self):
        self.add_link()
        link = self.folder / "link"
        objcopy(self.image, self.image, f"--dump-section=.gnu_debuglink={link}", "--remove-section=.gnu_debuglink")
        for padding in range(1, 5):
            objcopy(self.image, self.image, "--remove-section=.odd", "--remove-section=.gnu_debuglink",
                    f"--add-section=.odd={self.write('odd', bytes(padding))}", f"--add-section=.gnu_debuglink={link}")
            self.assert_found_at(self.image.parent / "app.dbg")

    def test_debuglink_without_a_build_id(self):
        self.program = programs.build_elf(self.folder / "build", link_flags=["-Wl,--build-id=none"])
        self.plain = self.convert(self.program)
        objcopy(self.program, self.debug, "--only-keep-debug")
        objcopy(self.program, self.image, "--strip-all", f"--add-gnu-debuglink={self.debug}")
        self.assertEqual(self.assert_found_at(self.image.parent / "app.dbg").report["build_id"], "")

    def test_stale_debuglink_target_is_skipped(self):
        self.add_link()
        self.write("bin/app.dbg", self.debug.read_bytes() + b"changed")
        result = self.assert_found_at(self.image.parent / ".debug/app.dbg")
        self.assertIn("CRC-32", result.warnings["refused_companion"]["example"])

    def test_build_id_tree_and_mirrored_paths(self):
        for place in build_id_path(self.tree, self.image), self.mirror / "app.debug", self.mirror / "app":
            self.assert_found_at(place)

    def test_debuglink_comes_before_the_build_id_tree(self):
        self.add_link()
        objcopy(self.debug, build_id_path(self.tree, self.image))
        self.assert_found_at(self.image.parent / "app.dbg")

    def test_scan_prefers_the_file_with_dwarf(self):
        objcopy(self.program, self.folder / "scanned/a/symbols", "--strip-debug")
        self.write("scanned/a/junk", b"\x7fELF and no more")
        self.assert_found_at(self.folder / "scanned/z/any name", "--scan", self.folder / "scanned")

    def test_file_of_another_build_is_refused_with_its_reason(self):
        wrong = self.other_build(self.mirror / "app.debug")
        log = gsymfs("convert", self.image, "-o", self.next_output(), "-v", "--debug-dir", self.tree, status=1).stderr
        self.assertIn(f"{wrong}: its build ID is {build_id(wrong)}, not {build_id(self.image)}", log)
        self.assertIn("no DWARF was found", log)

    def test_no_discovery_stops_the_search(self):
        self.add_link()
        move(self.debug, self.image.parent / "app.dbg")
        self.assert_refused(self.image, "not_found", "no DWARF was found", "--no-discovery")

    def test_explicit_debug_and_symbol_files(self):
        self.assert_found_at(self.folder / "given", "--debug", self.folder / "given", "--no-discovery")
        symbols = objcopy(self.program, self.folder / "symbols", "--strip-debug")
        result = self.convert(self.image, "--symbols", symbols)
        self.assertEqual(result.names(), programs.FUNCTIONS | {"walk.cold"})
        self.assertEqual(result.report["inputs"]["symbols"], str(symbols))

    def test_explicit_file_without_an_id_is_judged_by_its_code(self):
        same = objcopy(self.program, self.folder / "same", "--remove-section=.note.gnu.build-id")
        self.assertIn(str(same), self.convert(self.image, "--debug", same).warnings["unverified_companion"]["example"])
        other = programs.build_elf(self.folder / "other", "-O0", link_flags=["-Wl,--build-id=none"])
        self.assert_refused(self.image, "damaged", "its code is at other addresses", "--debug", other, culprit=other)

    def test_file_with_the_same_id_at_other_addresses_is_refused(self):
        moved = self.folder / "moved"
        run("objcopy", "--change-addresses=0x100000", self.program, moved)
        self.assertEqual(build_id(moved), build_id(self.image))
        self.assert_refused(self.image, "damaged", "as after prelink", "--debug", moved, culprit=moved)

    def test_report_names_the_file_whose_dwarf_was_used(self):
        self.assertEqual(self.convert(self.program, "--debug", self.image).report["inputs"]["debug"], str(self.program))

    def test_explicit_file_must_exist_even_if_it_is_not_needed(self):
        self.assert_refused(self.program, "damaged", "No such file", "--dwp", self.folder / "absent", culprit=self.folder / "absent")

    def test_explicit_file_that_disagrees_is_refused(self):
        wrong_id = self.other_build(self.folder / "wrong-id")
        wrong_machine = self.other_build(self.folder / "wrong-machine", "-m32")
        for role in "debug", "symbols":
            for path, cause in ((wrong_id, "its build ID is"), (wrong_machine, "its architecture is i386"),
                                (self.folder / "absent", "No such file")):
                with self.subTest(role=role, cause=cause):
                    self.assert_refused(self.program, "damaged", f"as the {role} file: .*{cause}", f"--{role}", path,
                                        culprit=path)


class Supplementary(ConverterCase):
    def build(self, link_name, *flags):
        plain, self.program, self.common = programs.build_dwz_pair(self.folder / "build", link_name, *flags)
        self.plain = self.convert(plain)

    def assert_found_at(self, place, *flags):
        self.common = move(self.common, place)
        result = self.convert(self.program, "--debug-dir", self.folder / "tree", *flags)
        self.assertEqual(result.report["inputs"]["supplementary"], str(place))
        self.assertEqual(result.content, self.plain.content)

    def test_gnu_and_dwarf_5_links_by_relative_and_absolute_path(self):
        for flags, name in itertools.product([[], ["--dwarf-5"]], ["../dwz/common", f"{self.folder}/dwz/common"]):
            with self.subTest(flags=flags, name=name):
                self.build(name, *flags)
                self.assert_found_at(self.folder / "dwz/common")

    def test_relocated_tree_build_id_scan_and_flag(self):
        self.build("/usr/lib/debug/.dwz/gsymfs-test/common.debug")
        self.assert_found_at(self.folder / "tree/.dwz/gsymfs-test/common.debug")
        self.assert_found_at(build_id_path(self.folder / "tree", self.common))
        self.assert_found_at(self.folder / "scanned/file", "--scan", self.folder / "scanned")
        self.assert_found_at(self.folder / "given", "--supplementary", self.folder / "given", "--no-discovery")

    def test_missing_one_gives_a_partial_result_with_lines(self):
        self.build("common.debug")
        result = self.convert(self.program, "--no-discovery")
        self.assertEqual(result.report["quality"], "partial")
        self.assertIn("common.debug", result.warnings["missing_supplementary"]["example"])
        self.assertLessEqual(programs.FUNCTIONS, result.names())
        self.assertEqual(*([[frame.line for frame in frames] for frames in each.answers().values()]
                           for each in (result, self.plain)))

    def test_one_from_another_build_is_refused(self):
        for flags, holder_of_id in ([], ".note.gnu.build-id"), (["--dwarf-5"], ".debug_sup"):
            self.build("common.debug", *flags)
            content = bytearray(self.common.read_bytes())
            content[sum(handmade.section_spans(content)[holder_of_id]) - 1] ^= 1
            self.common.write_bytes(content)
            self.assertEqual(set(self.convert(self.program).warnings), {"missing_supplementary", "refused_companion"})
            self.assert_refused(self.program, "damaged", "as the supplementary file: its build ID",
                                "--supplementary", self.common, culprit=self.common)


class SplitDwarf(ConverterCase):
    def build(self, *flags, compiler="gcc"):
        folder = self.folder / "build"
        shutil.rmtree(folder, ignore_errors=True)
        self.plain = self.convert(programs.build_elf(folder, *flags, compiler=compiler))
        self.program = programs.build_elf(folder, *flags, "-gsplit-dwarf", compiler=compiler)
        self.parts = sorted(folder.glob("*.dwo"))

    def pack(self, package, tool="llvm-dwp-22"):
        run(tool, *self.parts, "-o", package)
        for part in self.parts:
            part.unlink()
        return package

    def assert_whole(self, *flags):
        result = self.convert(self.program, *flags)
        self.assertEqual((result.warnings, result.report["counts"]["split_units"]), ({}, 2))
        self.assertEqual(result.answers(), self.plain.answers())
        return result

    def test_dwo_files(self):
        for compiler, version in itertools.product(["gcc", "clang-22"], "45"):
            with self.subTest(compiler=compiler, version=version):
                self.build(f"-gdwarf-{version}", "-ffunction-sections", compiler=compiler)
                self.assert_whole()

    def test_packages(self):
        # Neither tool can pack gcc's DWARF 5: binutils' writes no units, and LLVM's never ends.
        for compiler, version, tool in (("gcc", 4, "dwp"), ("gcc", 4, "llvm-dwp-22"), ("clang-22", 4, "llvm-dwp-22"),
                                        ("clang-22", 5, "llvm-dwp-22")):
            with self.subTest(compiler=compiler, version=version, tool=tool):
                self.build(f"-gdwarf-{version}", "-ffunction-sections", compiler=compiler)
                package = self.pack(self.program.with_suffix(".dwp"), tool)
                self.assertEqual(self.assert_whole().report["inputs"]["dwp"], str(package))

    def test_compressed_64_bit_and_type_units(self):
        for flags in ["-gz"], ["-gdwarf64"], ["-fdebug-types-section"], ["-fdebug-types-section", "-gdwarf-4"]:
            with self.subTest(flags=flags):
                self.build(*flags)
                self.assert_whole()

    def test_dwo_files_that_moved_with_the_program(self):
        self.build()
        self.program = move(self.program.parent, self.folder / "moved") / "app"
        self.assert_whole()

    def test_explicit_package(self):
        self.build(compiler="clang-22")
        self.assert_whole("--dwp", self.pack(self.folder / "given"), "--no-discovery")
        self.build("-m32", compiler="clang-22")
        self.assert_refused(self.program, "damaged", "as the dwp file: its architecture", "--dwp",
                            self.folder / "given", culprit=self.folder / "given")

    def test_missing_or_stale_unit_keeps_symbols_and_lines(self):
        self.build()
        shutil.copy(self.parts[1], self.parts[0])
        flat = self.convert(self.program, "--no-discovery")
        self.assertEqual(flat.warnings["missing_split_unit"]["count"], 2)
        result = self.convert(self.program)
        self.assertEqual((result.report["quality"], result.report["counts"]["split_units"]), ("partial", 1))
        self.assertIn("first.dwo", result.warnings["missing_split_unit"]["example"])
        self.assertIn("another build", result.warnings["refused_companion"]["example"])
        found = flat.answers()
        for address, frames in self.plain.answers().items():
            self.assertEqual([frame[1:] for frame in found[address]], [frames[0][1:]])
