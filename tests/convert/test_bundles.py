"""dSYM bundles as they really arrive, and finding the one that belongs to a program."""
import plistlib
import shutil
import zipfile

from convert.checks import ConverterCase
from support import apple
from support.base import gsymfs

INNER = "Contents/Resources/DWARF"
APPLE_DOUBLE = b"\0\5\x16\7" + bytes(60)


class Case(ConverterCase):
    def setUp(self):
        super().setUp()
        self.program = apple.build_program(self.folder / "build")
        self.bundle = apple.make_dsym(self.program).rename(self.folder / "Original.dSYM")
        self.dwarf = apple.dwarf_file(self.bundle).read_bytes()
        self.plain = self.convert(self.bundle)
        for path in self.program.parent.glob("*.o"):
            path.unlink()

    def other_dwarf(self):
        return apple.dwarf_file(apple.make_dsym(apple.build_program(self.folder / "other", "Other"))).read_bytes()

    def assert_whole(self, source, *flags):
        result = self.convert(source, *flags)
        self.assertEqual(result.content, self.plain.content)
        return result

    def zip(self, name, members):
        with zipfile.ZipFile(self.folder / name, "w", zipfile.ZIP_DEFLATED) as archive:
            for member, content in members.items():
                archive.writestr(member, content)
        return self.folder / name


class Shapes(Case):
    def test_untidy_bundles_on_disk_and_zipped(self):
        litter = {f"A.dSYM/{INNER}/._A": APPLE_DOUBLE, f"A.dSYM/{INNER}/.DS_Store": b"\0\0\0\1Bud1",
                  f"A.dSYM/{INNER}/0 notes.txt": b"text", f"__MACOSX/A.dSYM/{INNER}/._A": APPLE_DOUBLE,
                  "A.dSYM/Contents/Resources/Relocations/aarch64/A.yml": b"---"}
        for top, inner, extras in (("A.dSYM", "A", litter), ("My App.app.dSYM", "Größe 2", {}), ("b.dsym", "x", {}),
                                   ("C.DSYM", "C", {}), ("D.xcarchive", "D", {}), ("Outer.dSYM", "E", {})):
            with self.subTest(top=top):
                nested = {"D.xcarchive": "dSYMs/D.app.dSYM/", "Outer.dSYM": "Contents/Resources/E.dSYM/"}.get(top, "")
                members = {**extras, f"{top}/{nested}{INNER}/{inner}": self.dwarf}
                for member, content in members.items():
                    self.write(member, content)
                self.assert_whole(self.folder / top)
                self.assert_whole(f"{self.folder / top}/")
                self.assert_whole(self.zip("upload.zip", members))

    def test_damaged_bundle_among_others_is_a_failure_of_its_own(self):
        members = {f"A.xcarchive/dSYMs/App.dSYM/{INNER}/App": self.dwarf, f"A.xcarchive/dSYMs/Kit.dSYM/{INNER}/Kit": self.other_dwarf()[:300]}
        for member, content in members.items():
            self.write(member, content)
        self.write(f"tree/App.dSYM/{INNER}/App", self.dwarf)
        self.write(f"tree/Kit.dSYM/{INNER}/Kit", "version https://git-lfs.github.com/spec/v1\n")
        for source in self.folder / "A.xcarchive", self.zip("all.zip", members), self.folder / "tree":
            done = gsymfs("convert", source, "--recursive", "--output-dir", self.folder / "out", status=1)
            self.assertRegex(done.stderr, "Kit.*\n1 converted, 1 failed")

    def test_flat_file(self):
        self.assert_whole(self.write("App.dwarf", self.dwarf))

    def test_several_files_in_one_bundle(self):
        members = {f"App.dSYM/{INNER}/Another": self.other_dwarf(), f"App.dSYM/{INNER}/App": self.dwarf}
        for member, content in members.items():
            self.write(member, content)
        self.assert_whole(self.folder / "App.dSYM")
        self.assert_whole(self.program, "--debug", self.zip("both.zip", members))
        gsymfs("convert", self.folder / "both.zip", "--output-dir", self.folder / "out")
        self.assertEqual(len(list((self.folder / "out").iterdir())), 2)
        self.assert_refused(self.folder / "both.zip", "not_found", "more than one binary")

    def test_info_plist_in_either_format(self):
        facts = {"CFBundleIdentifier": "com.apple.xcode.dsym.org.example.App", "CFBundleShortVersionString": "2.1",
                 "CFBundleVersion": "77", "Toolchain": "swift-5"}
        wanted = {"bundle_identifier": "org.example.App", "short_version": "2.1", "version": "77",
                  "toolchain": "swift-5", "platform": "macOS", "minimum_os": "11.0", "sdk": apple.SDK}
        for form in plistlib.FMT_XML, plistlib.FMT_BINARY:
            members = {"A.dSYM/Contents/Info.plist": plistlib.dumps(facts, fmt=form), f"A.dSYM/{INNER}/A": self.dwarf}
            for member, content in members.items():
                self.write(member, content)
            for source in self.folder / "A.dSYM", self.zip("A.zip", members):
                self.assertEqual(self.assert_whole(source).report["apple"], wanted)

    def test_bad_info_plist_is_a_warning(self):
        shared = []
        for _ in range(40):
            shared = [shared, shared]
        binary = plistlib.dumps(shared, fmt=plistlib.FMT_BINARY)
        for content in b"junk", b"<plist>" + b"<array>" * 9000, binary, b"\xef\xbb\xbf" + binary, b'{"Toolchain": "x"}':
            (self.bundle / "Contents/Info.plist").write_bytes(content)
            self.assertIn("Info.plist", self.assert_whole(self.bundle).warnings["refused_companion"]["example"])

    def test_bundle_or_zip_with_nothing_usable(self):
        self.write(f"Empty.dSYM/{INNER}/notes", "text")
        self.assert_refused(self.folder / "Empty.dSYM", "not_found", "no Mach-O file")
        self.write(f"Cut.dSYM/{INNER}/Cut", self.dwarf[:5000])
        self.assert_refused(self.folder / "Cut.dSYM", "damaged", "truncated")
        self.assert_refused(self.zip("text.zip", {"a": "text"}), "not_found", "no ELF or Mach-O")
        self.assert_refused(self.write("cut.zip", self.zip("a.zip", {"a": self.dwarf}).read_bytes()[:500]),
                            "damaged", "damaged zip")

    def test_zip_bomb(self):
        self.assert_refused(self.zip("bomb.zip", {"a": self.dwarf + bytes(80 << 20)}), "limit", "unpacks to more")


class Finding(Case):
    def assert_found(self, program, place, *flags):
        path = self.write(place, self.dwarf)
        result = self.assert_whole(self.write(program, self.program.read_bytes()), *flags)
        self.assertEqual(result.report["inputs"]["debug"], str(path))
        shutil.rmtree(self.folder / place.split("/")[0])
        return result

    def test_beside_the_program_or_its_wrapper(self):
        for program, place in (("a/App", f"a/App.dSYM/{INNER}/App"), ("a/App", f"a/App.dsym/{INNER}/x"),
                               ("a/App", "a/App.dwarf"), ("a/A.app/Contents/MacOS/A", f"a/A.app.dSYM/{INNER}/A"),
                               ("a/F.framework/Versions/A/F", f"a/F.framework.dSYM/{INNER}/F")):
            with self.subTest(place=place):
                self.assert_found(program, place)

    def test_by_uuid(self):
        digits = apple.uuids(self.program)["arm64"]
        mapped = "/".join([*(digits[n:n + 4] for n in range(0, 20, 4)), digits[20:]]).upper()
        for flag, place in (("--debug-dir", mapped), ("--debug-dir", f"{digits[:2]}/{digits[2:]}/debuginfo"),
                            ("--scan", f"2024/Any.dSYM/{INNER}/Any")):
            with self.subTest(place=place):
                self.assert_found("App", f"tree/{place}", flag, self.folder / "tree")

    def test_dsym_with_another_uuid_is_skipped_and_the_report_says_so(self):
        self.write(f"a/App.dSYM/{INNER}/App", self.other_dwarf())
        result = self.assert_found("a/App", "tree/right", "--scan", self.folder / "tree")
        self.assertRegex(result.warnings["refused_companion"]["example"], "a/App.dSYM.*its UUID is")
