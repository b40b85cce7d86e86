"""`gsymfs lookup` on each kind of module and of address, judged by readelf, nm and llvm-symbolizer."""
import json
import os
import re
import shutil
import subprocess

from support import agree, apple, mount
from support.base import GSYMFS, LIBC, build_id, convert, gsymfs, run, symbol_address
from support.programs import build_elf, objcopy

LIBRARY = """
static int twin(int value) { return value + 1; }
int (*first_twin)(int) = twin;
int real_name(int value) { return value * 3; }
int other_name(int value) __attribute__((alias("real_name")));
"""
SECOND = "static int twin(int value) { return value + 2; }\nint (*second_twin)(int) = twin;\n"
PROGRAM = """#include <stdio.h>
int real_name(int);
int main(void) { printf("%p %p %p\\n", main, real_name, &stdin); fflush(stdout); return getchar(); }
"""


def plain_name(symbol):
    """llvm-symbolizer prefers a symbol to the DWARF's name."""
    return symbol.removesuffix(".cold").replace("other_name", "real_name")


def code_segment(path):
    """Its offset and its address."""
    found = re.search(r"LOAD +(\w+) (\w+) \w+ \w+ \w+ R E", run("llvm-readelf-22", "-lW", path).stdout)
    return int(found[1], 16), int(found[2], 16)


class TestCase(mount.TestCase):
    def look(self, *words, at=None, **options):
        done = gsymfs("lookup", "--json", "--mount", at or self.folder / "none", "--debug-dir", self.debug, *words, **options)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def assertAgrees(self, debug_file, *words, shift=0, arch=None, **options):
        wanted = agree.dwarf_answers(debug_file, agree.sample_addresses(debug_file, arch), arch)
        answers = self.look(*words, input="".join(f"{address + shift:x}\n" for address in wanted), **options)
        places = json.loads(run("llvm-symbolizer-22", "--output-style=JSON", "--no-demangle", f"--obj={debug_file}",
                                *[f"--default-arch={arch}"] * bool(arch), *map(hex, wanted)).stdout)
        self.assertEqual([[(frame["function"], frame["line"]) for frame in answer["frames"]] for answer in answers],
                         [[(plain_name(frame["FunctionName"]), frame["Line"]) for frame in place["Symbol"]] for place in places])

    def library(self, *flags):
        sources = self.write("a.c", LIBRARY.encode()), self.write("b.c", SECOND.encode())
        run("gcc", "-g", "-shared", "-fPIC", "-Wl,--build-id", *flags, *sources, "-o", self.folder / "libx.so")
        return self.folder / "libx.so"


class Modules(TestCase):
    def test_every_kind_gives_the_dwarfs_answers_with_and_without_a_mount(self):
        program = build_elf(self.folder / "build")
        digits, debug_file = self.install(objcopy(program, self.folder / "app.debug", "--only-keep-debug"))
        stripped = objcopy(program, self.folder / "bin/app", "--strip-all")
        convert(program, self.folder / "no suffix")
        fs = self.mount()
        for at in None, fs.point:
            for module in program, stripped, debug_file, digits, f"0x{digits.upper()}", self.folder / "no suffix":
                with self.subTest(at=at, module=module):
                    self.assertAgrees(program, module, at=at)
        self.assertGreater(fs.conversions, 0)

    def test_a_universal_dsym_needs_its_architecture(self):
        bundle = apple.make_dsym(apple.build_program(self.folder / "build", archs=("arm64", "x86_64")))
        fs = self.mount()
        self.assertRegex(gsymfs("lookup", bundle, "0", status=1).stderr, "arm64.*x86_64|x86_64.*arm64")
        for at in None, fs.point:
            self.assertAgrees(apple.dwarf_file(bundle), f"{bundle}/", "--arch", "arm64", arch="arm64", at=at)
        self.assertEqual(fs.conversions, 1)

    def test_a_mount_that_has_another_file_at_that_path_is_not_believed(self):
        for flags in (), ("-Wl,--build-id=none",):
            folder = self.folder / f"build{len(flags)}"
            program = build_elf(folder)
            other = build_elf(self.folder / f"root/{str(folder)[1:]}", "-O0")
            if flags:
                for path in program, other:
                    objcopy(path, path, "--remove-section=.note.gnu.build-id")
            fs = self.mount("--root", self.folder / "root", name=f"mnt{len(flags)}", cache=self.folder / f"{len(flags)}.db")
            self.assertAgrees(program, program, at=fs.point)

    def test_a_mount_of_ids_alone_serves_a_stripped_binary(self):
        program = build_elf(self.folder / "build")
        self.install(program, self.folder / "elsewhere")
        fs = self.mount("--no-paths", "--debug-dir", self.folder / "elsewhere")
        self.assertAgrees(program, objcopy(program, self.folder / "bin/app", "--strip-all"), at=fs.point)

    def test_what_is_no_module_is_named(self):
        for module, cause in (self.folder / "absent", "No such file"), (self.write("text", b"words"), "not"), ("ab" * 20, "this ID"):
            self.assertRegex(gsymfs("lookup", module, "0", status=1).stderr, f"{module}.*{cause}")


class Addresses(TestCase):
    def test_offsets_with_each_linker(self):
        for flags in ("-fuse-ld=bfd", "-Wl,-Ttext-segment=0x700000"), ("-fuse-ld=lld", "-B/usr/lib/llvm-22/bin"):
            library = self.library(*flags)
            offset, address = code_segment(library)
            self.assertNotEqual(offset, address)
            self.assertAgrees(library, library, "--offset", shift=offset - address)
            self.assertEqual(self.look(library, "--offset", "7fffffff")[0]["frames"], [])

    def test_a_debug_file_gives_offsets_only_if_it_has_kept_them(self):
        library = self.library("-Wl,-Ttext-segment=0x700000")
        offset, address = code_segment(library)
        debug_file = self.folder / "libx.debug"
        for objcopy_tool in "objcopy", "llvm-objcopy-22":
            run(objcopy_tool, "--only-keep-debug", library, debug_file)
            answer, = self.look(debug_file, "--offset", hex(offset), status=1)
            self.assertIn("does not keep the file offsets", answer["error"])
        debug_file.unlink()
        run("eu-strip", "-f", debug_file, "-o", self.folder / "stripped", library)
        self.assertAgrees(library, debug_file, "--offset", shift=offset - address)

    def test_a_bare_gsym_file_says_that_it_has_no_segments(self):
        convert(self.library(), self.folder / "x.gsym")
        self.assertIn("segments are not recorded", self.look(self.folder / "x.gsym", "--offset", "1000", status=1)[0]["error"])

    def test_offsets_in_mach_o(self):
        program = apple.build_program(self.folder / "build")
        bundle = apple.make_dsym(program)
        text = re.search(r"segname __TEXT\s+vmaddr (\w+)\s+vmsize \w+\s+fileoff 0\n", run("llvm-otool-22", "-l", program).stdout)
        for module in program, bundle:
            self.assertAgrees(apple.dwarf_file(bundle), module, "--offset", shift=-int(text[1], 16), arch="arm64")

    def test_load_address(self):
        library = self.library("-Wl,-Ttext-segment=0x700000")
        self.assertAgrees(library, library, "--load-address", "0x7f0000000000", shift=0x7f0000000000 - 0x700000)
        self.assertEqual(self.look(library, "--load-address", "7f0000000000", "1000")[0]["frames"], [])

    def test_names_aliases_and_the_functions_start(self):
        library = self.library()
        start = symbol_address(library, "real_name")
        digits, _ = self.install(library)
        for module in library, digits:
            for answer in self.look(module, "real_name+0x4", "other_name+4"):
                frame, = answer["frames"]
                self.assertEqual((answer["linked"], frame["start"], frame["offset"]), (hex(start + 4), hex(start), 4))

    def test_a_name_that_is_not_one_function_is_an_error(self):
        answers = self.look(self.library(), "twin+0", "absent+0", "real_name+0/0x7777", status=1)
        for answer, cause in zip(answers, ("ambiguous: 2 functions", "no function is named", "another build"), strict=True):
            self.assertEqual(answer["frames"], [])
            self.assertIn(cause, answer["error"])

    def test_many_addresses_are_answered_in_order_as_few_are(self):
        debug_file = f"/usr/lib/debug/.build-id/{build_id(LIBC)[:2]}/{build_id(LIBC)[2:]}.debug"
        convert(debug_file, self.folder / "libc.gsym")
        wanted = agree.gsym_answers(self.folder / "libc.gsym", agree.sample_addresses(debug_file, count=8000))
        with open(self.write("addresses", "".join(f"{address:x}\n" for address in wanted).encode())) as addresses:
            answers = self.look(self.folder / "libc.gsym", stdin=addresses)
        self.assertEqual([(answer["address"], [frame["line"] for frame in answer["frames"]]) for answer in answers],
                         [(hex(address), [frame.line for frame in frames]) for address, frames in wanted.items()])


class Processes(TestCase):
    def start_program(self, *wrapper):
        self.libx = self.library()
        run("gcc", "-g", self.write("main.c", PROGRAM.encode()), self.libx, "-o", self.folder / "app")
        process = self.enterContext(subprocess.Popen([*wrapper, self.folder / "app"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        return process.pid, process.stdout.readline().split()

    def assertNames(self, process, addresses, **options):
        answers = self.look("--pid", process, *addresses, "10", **options)
        self.assertEqual([[frame["line"] for frame in answer["frames"]] for answer in answers], [[3], [4], [], []])
        self.assertEqual(answers[0]["frames"][0]["function"], "main")
        self.assertTrue(answers[1]["module"].startswith(str(self.libx)))

    def test_any_module_of_a_live_process_even_once_replaced(self):
        process, addresses = self.start_program()
        fs = self.mount()
        for at in None, fs.point:
            self.assertNames(process, addresses, at=at)
        for path in self.libx, self.folder / "app":
            path.unlink()
            shutil.copy(LIBC, path)
        for at in None, fs.point:
            self.assertNames(process, addresses, at=at)

    def test_a_container_has_its_own_file_at_a_path(self):
        shutil.copy(self.library(), self.folder / "theirs.so")
        process, addresses = self.start_program("unshare", "--mount", "sh", "-c",
                                                f'mount --bind {self.folder}/theirs.so {self.folder}/libx.so && exec "$0"')
        self.libx.write_bytes(LIBC.read_bytes())
        self.assertNames(process, addresses)

    def test_each_line_is_answered_before_the_next_is_read(self):
        process, addresses = self.start_program()
        with subprocess.Popen([GSYMFS, "lookup", "--pid", str(process)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as lookup:
            print(addresses[0], file=lookup.stdin, flush=True)
            self.assertIn(": main at ", self.threads.submit(lookup.stdout.readline).result(30))

    def test_mistakes(self):
        self.assertIn("there is no process", gsymfs("lookup", "--pid", 2**31 - 1, "0", status=1).stderr)
        self.assertIn("a name needs a module", gsymfs("lookup", "--pid", os.getpid(), "main+0", status=2).stderr)
        self.assertIn("only one of", gsymfs("lookup", "--pid", os.getpid(), "--offset", status=2).stderr)
