"""Different builds with one ID: each image gets its own names, and the ID gives neither's."""
import errno
import shutil

from support import agree, golang, mount
from support.base import convert, gsymfs, run, symbol_address, wait_until
from support.mount import read
from support.programs import objcopy

ID = "5eed5eed0123456789abcdef0123456789abcdef"
ALPHA = "int alpha(int n) { return n + 1; }\nint gamma(int n) { return n + 2; }\n"
OTHERS = {"longer": "int omega(int n) { for (int i = 0; i < n; i++) n ^= i * 7; return n; }\n" + ALPHA,
          "renamed": ALPHA.replace("alpha", "omega"),
          "swapped": "".join(reversed(ALPHA.splitlines(True))),
          "other data": ALPHA + 'const char table[64] = "x";\n'}


class TestCase(mount.TestCase):
    def library(self, name, source):
        run("gcc", "-g", "-O1", "-shared", "-fPIC", f"-Wl,--build-id=0x{ID}", self.write(f"{name}/{name}.c", source + 'const char text[] = "t";\n'),
            "-o", self.folder / name / "lib.so")
        return self.folder / name / "lib.so"

    def stripped(self, whole, *flags):
        return objcopy(whole, whole.with_name("stripped"), "--strip-all", *flags)

    def frames(self, gsym, address):
        return agree.gsym_answers(shutil.copyfile(gsym, self.folder / "copy.gsym"), [address])[address]

    def assertLines(self, gsym, whole, name="gamma", has_them=True):
        frame, = self.frames(gsym, symbol_address(whole, name))
        self.assertEqual((frame.name, frame.line > 0, frame.file.endswith(f"/{whole.parent.name}.c")), (name, has_them, has_them))


class Images(TestCase):
    def test_other_builds_dwarf_is_refused_wherever_it_meets_the_image(self):
        first = self.library("first", ALPHA)
        _, installed = self.install(objcopy(first, self.folder / "only", "--only-keep-debug"))
        fs = self.mount()
        fs.command("cache", "add", installed)
        for name, source in OTHERS.items():
            with self.subTest(name):
                other = self.library(name, source)
                image = self.stripped(other)
                report = convert(image, self.folder / "out.gsym", "--debug-dir", self.debug)
                self.assertEqual((report["quality"], report["warnings"][0]["kind"]), ("symbols", "refused_companion"))
                self.assertRegex(gsymfs("convert", image, "--debug", installed, "-o", "-", status=1).stderr, "another build")
                self.assertLines(fs.gsym(image), other, has_them=False)
                self.assertRegex(fs.info(image), "the result of its ID: .*another build")

    def test_own_dwarf_is_taken_despite_aliases_and_what_tools_do_after_the_link(self):
        whole = self.library("first", ALPHA + 'static int hidden(int n) { return n * 9; }\nint shown(int) __attribute__((alias("hidden")));\n')
        fs = self.mount()
        fs.command("cache", "add", objcopy(whole, self.folder / "only", "--only-keep-debug"))
        extra = self.write("extra", b"\xc3" * 16)
        for flags in (), ("--remove-section=.fini",), (f"--add-section=.more={extra}", "--set-section-flags=.more=code,alloc,readonly"):
            self.assertLines(fs.gsym(self.stripped(whole, *flags)), whole)
        run("llvm-objcopy-22", "--strip-sections", whole, self.folder / "bare")
        self.assertLines(fs.gsym(self.folder / "bare"), whole)

    def test_alias_excuses_no_other_function(self):
        first = self.library("first", ALPHA + 'static int inner(int n) { return n * 9; }\nint outer(int) __attribute__((alias("inner")));\n')
        other = self.library("other", OTHERS["renamed"] + "int inner(int n) { return n * 9; }\n")
        fs = self.mount()
        fs.command("cache", "add", first)
        self.assertIn("other names for the image's functions", fs.info(self.stripped(other)))

    def test_path_that_fails_is_not_answered_by_its_id(self):
        first, other = self.library("first", ALPHA), self.library("other", OTHERS["renamed"])
        gsymfs("cache", "add", first, "--cache", self.cache)
        log = self.write("log", f"    #0 0x7f0000001000  ({other}+{symbol_address(other, 'omega'):#x}) (BuildId: {ID})\n")
        self.assertEqual(gsymfs("symbolize", log, "--cache", self.cache, "--max-job-time", "0.000001").stdout, log.read_text())

    def test_image_keeps_the_symbols_that_its_debug_file_lacks(self):
        whole = self.library("first", ALPHA)
        run("eu-strip", "-g", "-f", self.folder / "only", "-o", self.folder / "image", whole)
        fs = self.mount()
        fs.command("cache", "add", self.folder / "only")
        self.assertLines(fs.gsym(self.folder / "image"), whole)
        address = symbol_address(whole, "_fini")
        self.assertEqual([frame.name for frame in self.frames(fs.gsym(self.folder / "image"), address)], ["_fini"])

    def test_debug_file_without_descriptors_is_no_rival_and_names_no_folded_function(self):
        """gcc folds g into f, and leaves it lines but no DIE, right after a stub's symbol that has no size."""
        source = self.write("a.c", "int puts(const char *);\n" + "".join(f'int {name}(int n) {{ return puts("a") * n; }}\n' for name in "fg")
                            + "int h(int n) { return f(n) + 2; }\n")
        whole, only, image = (self.folder / name for name in ("whole", "only", "image"))
        run("powerpc64-linux-gnu-gcc", "-O2", "-g", "-shared", "-fPIC", "-nostdlib", f"-Wl,--build-id=0x{ID}", source, "-o", whole)
        run("powerpc64-linux-gnu-objcopy", "--only-keep-debug", whole, only)
        run("powerpc64-linux-gnu-strip", whole, "-o", image)
        address, = (int(line.split()[0], 16) for line in run("powerpc64-linux-gnu-nm", "--synthetic", whole).stdout.splitlines()
                    if line.endswith(" .g"))
        fs = self.mount()
        for file in only, image:
            fs.command("cache", "add", file)
        self.assertNotIn("plt_call", str(self.frames(fs.gsym(ID), address)))
        self.assertEqual([(frame.name, frame.line) for frame in self.frames(fs.gsym(image), address)], [("g", 3)])

    def test_edited_rpath_makes_no_other_build(self):
        (self.folder / "go").mkdir()
        for whole in self.library("first", ALPHA), golang.build(self.folder / "go/app", "-buildmode=pie", f"-ldflags=-B 0x{ID}", cgo=True):
            image = self.stripped(whole)
            run("patchelf", "--set-rpath", "$ORIGIN/../lib", image)
            self.assertEqual(convert(image, self.folder / "out.gsym", "--debug", whole)["quality"], "full")

    def test_go_program_keeps_its_own_table(self):
        def build(name):
            (self.folder / name).mkdir()
            return golang.build(self.folder / name / "app", f"-ldflags=-B 0x{ID}")
        first = build("first")
        source = golang.SOURCE
        self.addCleanup(setattr, golang, "SOURCE", source)
        # The code is the same, byte for byte, and only its lines have moved.
        golang.SOURCE = source.replace("var sink int\n", "var sink int\n\n\n")
        second = build("other")
        self.install(first)
        fs = self.mount()
        for whole, moved in (first, 0), (second, 2):
            address = symbol_address(whole, "main.main")
            wanted = 1 + source[:source.index("func main")].count("\n") + moved
            run("strip", whole, "-o", whole.with_name("stripped"))
            self.assertEqual(self.frames(fs.gsym(whole.with_name("stripped")), address)[-1].line, wanted)
            self.assertEqual("the result of its ID" in fs.info(whole.with_name("stripped")), bool(moved))


class Ids(TestCase):
    def setUp(self):
        super().setUp()
        self.first, self.second = self.library("first", ALPHA), self.library("second", OTHERS["renamed"])
        self.scan = self.folder / "scan"
        self.scan.mkdir()

    def assertAmbiguous(self, fs, *paths):
        self.assertErrno(errno.EIO, read, fs.gsym(ID))
        for part in "two different builds", *map(str, paths):
            self.assertIn(part, fs.info(ID))

    def test_copies_and_parts_of_one_build_are_no_rivals(self):
        self.install(objcopy(self.first, self.scan / "only.debug", "--only-keep-debug"))
        shutil.copy(self.first, self.scan)
        shutil.copy(self.stripped(self.first), self.scan)
        self.write(self.scan / "half copied", read(self.second)[:9000])
        self.assertLines(self.mount("--scan", self.scan).gsym(ID), self.first)

    def test_rival_in_another_source_until_it_goes(self):
        _, one = self.install(self.first)
        _, other = self.install(self.second, self.folder / "more")
        fs = self.mount("--debug-dir", self.debug, "--debug-dir", self.folder / "more")
        for whole in self.first, self.second:
            self.assertLines(fs.gsym(self.stripped(whole)), whole)
            self.assertAmbiguous(fs, one, other)
        other.unlink()
        self.assertLines(fs.gsym(ID), self.first)

    def test_rival_in_the_same_tree(self):
        _, debug = self.install(self.first)
        program = shutil.copy(self.stripped(self.second), debug.with_suffix(""))
        self.assertAmbiguous(self.mount(), debug, program)

    def test_rival_that_comes_after_the_id_is_cached(self):
        shutil.copy(self.first, self.scan / "first")
        fs = self.mount("--scan", self.scan)
        self.assertLines(fs.gsym(ID), self.first)
        shutil.copy(self.stripped(self.second), self.scan / "second")
        # A miss starts a pass.
        wait_until(lambda: not fs.gsym("ab" * 20).exists() and "two different" in fs.info(ID))
        self.assertAmbiguous(fs, self.scan / "first", self.scan / "second")

    def test_upload_of_another_build_is_refused_and_the_id_waits_for_the_operator(self):
        fs = self.mount()
        fs.command("cache", "add", self.first)
        self.assertLines(fs.gsym(ID), self.first)
        self.assertEqual(fs.command("cache", "add", self.second, status=1)[0]["error"]["kind"], "ambiguous")
        fs.stop()
        self.assertIn("two different builds", gsymfs("lookup", ID, "0", "--cache", self.cache, status=1).stderr)
        fs = self.mount()
        fs.command("cache", "add", self.first)
        self.assertAmbiguous(fs, self.first, self.second)
        self.assertLines(fs.gsym(self.stripped(self.first)), self.first)
        fs.command("cache", "add", "--pin", self.first)
        fs.command("cache", "add", self.second, status=1)
        self.assertLines(fs.gsym(ID), self.first)
        fs.command("cache", "remove", ID)
        fs.command("cache", "add", self.second)
        self.assertLines(fs.gsym(ID), self.second)

    def test_two_builds_in_one_command_or_one_package(self):
        longer = self.library("longer", OTHERS["longer"])
        run("tar", "-C", self.folder, "-cf", self.folder / "both.tar", "first/lib.so", "longer/lib.so")
        fs = self.mount()
        for files in (self.first, self.second), map(self.stripped, (self.first, longer)), (self.folder / "both.tar",):
            self.assertEqual(sorted("error" in line for line in fs.command("cache", "add", *files, status=1)), [False, True])
            self.assertAmbiguous(fs)
            fs.command("cache", "remove", ID)
