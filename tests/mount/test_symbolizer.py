"""llvm-symbolizer, given only --gsym-file-directory. Its columns are 0 when it has read a GSYM."""
import contextlib
import json
import mmap
import os
import re
import shutil
import subprocess

from support import mount
from support.apple import build_program, make_dsym
from support.base import LIBC, run, symbol_address
from support.mount import read
from support.programs import build_elf, objcopy
from support.samples import mark, sample
from support.servers import MockServer

LARGE = 40


class Symbolizer(mount.TestCase):
    def start(self, fs):
        """Returns a function that gives the name at an address, and whether a GSYM gave it."""
        process = subprocess.Popen(["llvm-symbolizer-22", f"--gsym-file-directory={fs.point}", "--output-style=JSON"],
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.addCleanup(process.communicate, timeout=30)

        def ask(path, address):
            print(f'"{path}" {address:#x}', file=process.stdin, flush=True)
            frame = json.loads(process.stdout.readline())["Symbol"][-1]
            self.assertGreater(frame["Line"], 0)
            return frame["FunctionName"], frame["Column"] == 0
        return ask

    def program(self, name, number, kib=LARGE):
        path = self.write(name, sample(number, kib))
        # A file is mapped only from 16 KiB up, and if its size is no multiple of a page.
        self.assertEqual(path.stat().st_size > 16384 and path.stat().st_size % 4096 != 0, kib == LARGE)
        return path, symbol_address(path, mark(number).decode())

    def assertFromGsym(self, ask, program, number, from_gsym=True):
        self.assertEqual(ask(*program), (mark(number).decode(), from_gsym))

    def test_programs_with_one_name_at_the_same_time(self):
        programs = [self.program(f"{number}/app", number) for number in range(1, 9)]
        fs = self.mount()
        answers = self.threads.map(lambda ask, program: ask(*program), [self.start(fs) for _ in programs], programs)
        self.assertEqual(list(answers), [(mark(number).decode(), True) for number in range(1, 9)])

    def test_programs_with_one_name_in_one_process(self):
        ask = self.start(self.mount())
        self.assertFromGsym(ask, self.program("1/app", 1), 1)
        self.assertFromGsym(ask, self.program("2/app", 2), 2)
        self.assertFromGsym(ask, self.program("3/app", 3, kib=0), 3, from_gsym=False)
        self.assertFromGsym(ask, self.program("4/app", 4), 4)

    def test_real_file_at_the_top_is_never_taken_for_another(self):
        real = self.program("root/app", 1)
        fs = self.mount("--root", self.folder / "root")
        ask = self.start(fs)
        self.assertFromGsym(ask, self.program("root/2/app", 2, kib=0), 2, from_gsym=False)
        self.assertFromGsym(ask, self.program("root/3/app", 3), 3)
        self.assertFromGsym(ask, self.program("root/4/app", 4, kib=0), 4, from_gsym=False)
        self.assertFromGsym(ask, self.program("outside/app", 5), 5, from_gsym=False)
        self.assertFromGsym(self.start(fs), real, 1)
        self.assertIn(mark(1), read(fs.gsym("app")))

    def test_file_that_was_asked_for_by_another_name_is_no_match_later(self):
        path, address = self.program("1/app", 1)
        (self.folder / "alias").symlink_to(path)
        ask = self.start(self.mount())
        self.assertEqual(ask(self.folder / "alias", address)[0], mark(1).decode())
        self.assertFromGsym(ask, self.program("2/app", 2, kib=0), 2, from_gsym=False)

    def test_file_with_a_gsym_beside_it_is_no_match_later(self):
        first = self.program("1/app", 1)
        self.write("1/app.gsym", self.converted(first[0]))
        ask = self.start(self.mount())
        self.assertFromGsym(ask, first, 1)
        self.assertFromGsym(ask, self.program("2/app", 2, kib=0), 2, from_gsym=False)

    def test_library_opened_through_its_link(self):
        path, address = self.program("lib/libx.so.1.2.3", 1)
        (path.parent / "libx.so.1").symlink_to(path.name)
        self.assertFromGsym(self.start(self.mount()), (path.parent / "libx.so.1", address), 1)

    def test_library_that_the_symbolizer_has_loaded_too(self):
        address = int(re.search(r"(\w+) \w qsort_r@", run("llvm-nm-22", "-D", LIBC).stdout)[1], 16)
        fs = self.mount("--debug-dir", "/usr/lib/debug")
        name, from_gsym = self.start(fs)(LIBC, address)
        self.assertEqual(("qsort_r" in name, from_gsym, fs.conversions), (True, True, 1))

    def test_program_and_its_dsym_are_one_match(self):
        program = build_program(self.folder / "build")
        inner = make_dsym(program) / "Contents/Resources/DWARF/App"
        fs = self.mount()
        with self.mapped(program), self.mapped(inner):
            self.assertEqual(read(fs.gsym("App")), self.converted(inner))
        self.assertEqual(self.start(fs)(program, symbol_address(program, "_leaf")), ("leaf", True))

    def test_stripped_program_with_a_debug_link(self):
        whole, address = self.program("whole", 1)
        debug_file = objcopy(whole, self.folder / "bin/app.debug", "--only-keep-debug")
        program = objcopy(whole, self.folder / "bin/app", "--strip-debug", f"--add-gnu-debuglink={debug_file}")
        self.assertFromGsym(self.start(self.mount()), (program, address), 1)

    @contextlib.contextmanager
    def mapped(self, path, size=0):
        with open(path, "rb") as file, mmap.mmap(file.fileno(), size, prot=mmap.PROT_READ):
            yield

    def test_link_needs_exactly_one_whole_and_current_mapping(self):
        first, second = self.program("1/app", 1)[0], self.program("2/app", 2)[0]
        link = self.mount().gsym("app")
        self.assertFalse(os.path.lexists(link))
        with self.mapped(first, 4096):
            self.assertFalse(os.path.lexists(link))
        with self.mapped(first):
            self.assertEqual(os.readlink(link), f"{first}.gsym"[1:])
            run("test", "-e", link, status=1)
            with self.mapped(second):
                self.assertFalse(os.path.lexists(link))
            os.rename(shutil.copy(second, self.folder / "next"), first)
            self.assertFalse(os.path.lexists(link))


class NeverWorse(mount.TestCase):
    """With our flag, llvm-symbolizer says what it says without it."""

    def padded(self, path):
        """Makes the file one that is mapped, and not read."""
        with open(path, "ab") as file:
            file.truncate((path.stat().st_size | 0x7fff) + 2)
        return path

    def assertSameAnswers(self, fs, path, names, *flags):
        addresses = [hex(symbol_address(path, name) + step) for name in names for step in range(0, 24, 4)]

        def ask(*more):
            return run("llvm-symbolizer-22", "--no-debuginfod", f"--obj={path}", *flags, *more, *addresses).stdout
        wanted = ask()
        self.assertRegex(wanted, r"\.c:[1-9]")
        # The second time, the result is cached.
        for _ in range(2):
            self.assertEqual(ask(f"--gsym-file-directory={fs.point}"), wanted)

    def test_object_file(self):
        source = self.write("module.c", """volatile int sink;
            __attribute__((section(".init.text"))) int setup(void) { return sink * 3 + sink; }
            __attribute__((section(".exit.text"))) int leave(void) { return sink * 5 + sink; }
            int work(void) { return sink * 7 + sink; }""")
        run("gcc", "-g", "-c", source, "-o", self.folder / "module.ko")
        self.assertSameAnswers(self.mount(), self.padded(self.folder / "module.ko"), ["setup", "leave", "work"])

    def test_dwarf_that_only_the_symbolizer_finds(self):
        whole = build_elf(self.folder / "build")
        program = self.padded(objcopy(whole, self.folder / "bin/app", "--strip-debug"))
        self.install(whole, self.folder / "private")
        mounts = {"local": [], "server": ["--debuginfod", MockServer(self).url], "exact": ["--exact-size"],
                  "top": ["--root", program.parent]}
        for name, flags in mounts.items():
            with self.subTest(name):
                fs = self.mount(*flags, name=name, cache=self.folder / f"{name}.db")
                self.assertSameAnswers(fs, program, ["main"], f"--debug-file-directory={self.folder}/private")
                self.assertIn(b"main", read(fs.gsym("app" if name == "top" else program)))

    def test_split_units_that_only_the_symbolizer_finds(self):
        program = self.padded(build_elf(self.folder / "build", "-O2", "-gsplit-dwarf", "-gdwarf-4"))
        units = list(program.parent.glob("*.dwo"))
        run("llvm-dwp-22", *units, "-o", self.folder / "aside.dwp")
        for unit in units:
            unit.unlink()
        fs = self.mount()
        self.assertSameAnswers(fs, program, ["main"], f"--dwp={self.folder}/aside.dwp")
        self.assertRegex(fs.info(program), "quality: +partial")

    def test_mount_that_leaves_something_out(self):
        program = self.padded(build_elf(self.folder / "build", "-O2"))
        for flag in "--no-dwarf", "--no-inline", "--no-symbols":
            with self.subTest(flag):
                fs = self.mount(flag, name=flag[2:], cache=self.folder / f"{flag[2:]}.db")
                self.assertSameAnswers(fs, program, ["main"])
