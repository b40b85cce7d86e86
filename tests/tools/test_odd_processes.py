"""Processes whose mappings are not as the loader left them. Each program's own source says what is where."""
import json
import re
import shutil
import struct
import zipfile

from support.base import gsymfs, run, symbol_address, wait_until
from support.mount import read, status_of
from support.processes import ProcessCase, function_of

SAY = r"""
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
enum { PAGE = 4096, CODE = PROT_READ | PROT_EXEC, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };
#define SAY(...) (printf(__VA_ARGS__), puts(""), fflush(stdout), getchar())
"""
# The kernel shows a small page as it does a huge one.
MOVES = SAY + """
extern char __executable_start[], etext[];
__attribute__((aligned(PAGE))) int hot(void) { return 1; }
__attribute__((aligned(PAGE))) int cold(void) { return 2; }
static void move(char *start, char *end) {
    char *copy = memcpy(mmap(0, end - start, CODE | PROT_WRITE, ANONYMOUS, -1, 0), start, end - start);
    mprotect(copy, end - start, CODE);
    mremap(copy, end - start, end - start, MREMAP_MAYMOVE | MREMAP_FIXED, start);
}
int main(int count, char **words) {
    char *after = (char *)(((size_t)etext + PAGE - 1) / PAGE * PAGE);
    move(words[1][0] == 's' ? __executable_start : (char *)hot, words[1][0] == 'e' ? after : (char *)cold);
    SAY("%p %p %p", hot, cold, mmap(after, PAGE, CODE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
}
"""
# As V8 does with its builtins, it maps a piece of its own code again, in the midst of what it compiles.
SURROUNDS = SAY + """
extern char __executable_start[];
__attribute__((aligned(PAGE))) int before(void) { return 1; }
__attribute__((aligned(PAGE))) int again(void) { return 2; }
__attribute__((aligned(PAGE))) int after(void) { return 3; }
int main(void) {
    char *area = mmap(0, 3 * PAGE, CODE, ANONYMOUS, -1, 0);
    mmap(area + PAGE, PAGE, CODE, MAP_PRIVATE | MAP_FIXED, open("/proc/self/exe", O_RDONLY), (char *)again - __executable_start);
    SAY("%p %p %p", area, area + PAGE, area + 2 * PAGE);
}
"""
OUTLIVES_MAIN = SAY + """
void *worker(void *unused) {
    SAY("%p", worker);
    exit(0);
}
int main(void) {
    pthread_create(&(pthread_t){0}, 0, worker, 0);
    pthread_exit(0);
}
"""
# Each argument after the file is the offset of a page of code.
MAPS_PAGES = SAY + """
int main(int count, char **words) {
    for (int i = 2; i < count; i++) {
        char *area = mmap(0, 3 * PAGE, PROT_NONE, ANONYMOUS, -1, 0);
        printf("%p ", mmap(area + PAGE, PAGE, CODE, MAP_PRIVATE | MAP_FIXED, open(words[1], O_RDONLY), atol(words[i])));
    }
    SAY(" ");
}
"""
PAGE = 4096


class TestCase(ProcessCase):
    def build(self, source, *flags, name="app"):
        run("gcc", "-g", "-w", "-Wl,--build-id", "-B/usr/lib/llvm-22/bin", self.write(f"{name}.c", source), *flags, "-o", self.folder / name)
        return self.folder / name

    def begin(self, *command):
        process, words = self.launch(*command)
        return process.pid, [int(word, 16) for word in words if word.startswith("0x")]

    def in_log(self, addresses, *flags):
        """Each address is the program counter of a stack of its own."""
        log = "".join(f"PC: @ {address:#18x} (unknown)\n" for address in addresses)
        return [function_of(json.loads(line)) for line in gsymfs("symbolize", "--json", *flags, input=log).stdout.splitlines()]

    def copy_maps(self, thread):
        return self.write("maps", read(f"/proc/{thread}/maps"))

    def assertEverywhere(self, pid, addresses, expected, thread=None):
        self.assertEqual(self.functions(pid, addresses), expected)
        self.assertEqual(self.in_log(addresses, "--pid", pid), expected)
        self.assertEqual(self.in_log(addresses, "--maps", self.copy_maps(thread or pid)), expected)

    def assertAnonymous(self, pid, address):
        ranges = re.findall(r"(?m)^(\w+)-(\w+) r-xp \w+ 00:00 0 *$", read(f"/proc/{pid}/maps").decode())
        self.assertTrue(any(int(start, 16) <= address < int(end, 16) for start, end in ranges))


class MovedCode(TestCase):
    def test_any_part_of_the_code_with_each_layout(self):
        for part, flags in (("middle", ["-no-pie"]), ("end", ["-pie"]), ("middle", ["-fuse-ld=lld"]),
                            ("start", ["-Wl,-z,noseparate-code"])):
            with self.subTest(part=part, flags=flags):
                pid, (hot, cold, *_) = self.begin(self.build(MOVES, *flags, name=part + flags[0]), part)
                self.assertAnonymous(pid, hot)
                self.assertEverywhere(pid, [hot, cold], ["hot", "cold"])

    def test_code_in_a_gap_between_segments_is_not_the_programs(self):
        pid, (hot, cold, gap) = self.begin(self.build(MOVES, "-no-pie", "-Wl,-z,max-page-size=0x10000"), "middle")
        self.assertAnonymous(pid, gap)
        self.assertEverywhere(pid, [hot, gap, cold], ["hot", None, "cold"])
        self.assertNotIn("module", self.answers(pid, [gap])[0])

    def test_nor_is_code_beside_a_piece_of_it(self):
        pid, addresses = self.begin(self.build(SURROUNDS))
        self.assertEqual(self.functions(pid, addresses), [None, "again", None])
        self.assertEqual(self.in_log(addresses[::2], "--pid", pid), [None, None])

    def test_a_core(self):
        pid, (hot, cold, *_) = self.begin(self.build(MOVES), "middle")
        run("gdb", "-nx", "-batch", "-p", pid, "-ex", f"gcore {self.folder}/core")
        self.assertEqual(self.in_log([hot, cold], "--core", self.folder / "core"), ["hot", "cold"])


class MainThreadGone(TestCase):
    def test_by_every_front_end(self):
        program = self.build(OUTLIVES_MAIN)
        expected = self.converted(program)
        pid, addresses = self.begin(program)
        wait_until(lambda: status_of(pid)["State"].startswith("Z"))
        thread, = set(run("ls", f"/proc/{pid}/task").stdout.split()) - {str(pid)}
        self.assertEverywhere(pid, addresses, ["worker"], thread)
        fs = self.mount()
        self.assertEqual(read(fs.gsym(f"/proc/{pid}/root{program}")), expected)
        program.unlink()
        self.assertEqual(self.functions(pid, addresses), ["worker"])
        first_range = read(f"/proc/{thread}/maps").decode().split()[0]
        for name in "exe", f"map_files/{first_range}":
            self.assertEqual(read(fs.gsym(f"/proc/{pid}/{name}")), expected)
        self.assertEqual(read(fs.gsym(f"/proc/{pid}/vdso")), self.converted(f"/proc/{pid}/vdso"))


class LibrariesInAnApk(TestCase):
    def pack(self, name, *functions, flags=()):
        """Stores a library for each function as zipalign does, and gives each function's offset in the archive."""
        offsets = []
        with zipfile.ZipFile(self.folder / name, "w") as archive:
            archive.writestr("classes.dex", bytes(3 * PAGE))
            for function in functions:
                library = self.build(f"int {function}(void) {{ return 1; }}", "-shared", *flags, name=f"lib{function}.so")
                entry = zipfile.ZipInfo(f"lib/x86_64/{library.name}")
                header_end = archive.fp.tell() + zipfile.sizeFileHeader + len(entry.filename) + struct.calcsize("<HH")
                padding = -header_end % PAGE
                entry.extra = struct.pack(f"<HH{padding}x", 0xd935, padding)
                offsets.append(header_end + padding + symbol_address(library, function))
                archive.writestr(entry, library.read_bytes())
        return offsets

    def load(self, name, offsets):
        pid, pages = self.begin(self.build(MAPS_PAGES), self.folder / name, *(offset - offset % PAGE for offset in offsets))
        return pid, [page + offset % PAGE for page, offset in zip(pages, offsets, strict=True)]

    def test_each_mapping_is_of_its_own_member(self):
        pid, addresses = self.load("base.apk", self.pack("base.apk", "draw", "play"))
        self.assertEverywhere(pid, addresses, ["draw", "play"])
        fs = self.mount()
        for address, library in zip(addresses, ("libdraw.so", "libplay.so")):
            page = address - address % PAGE
            self.assertEqual(read(fs.gsym(f"/proc/{pid}/map_files/{page:x}-{page + PAGE:x}")), self.converted(self.folder / library))
        maps = self.copy_maps(pid)
        moved = shutil.move(self.folder / "base.apk", self.folder / "release.apk")
        self.assertEqual(self.in_log(addresses, "--maps", maps, "--module", moved), ["draw", "play"])
        moved.unlink()
        self.assertEqual(self.functions(pid, addresses), ["draw", "play"])

    def test_libraries_without_ids_are_not_taken_for_each_other(self):
        pid, addresses = self.load("base.apk", self.pack("base.apk", "draw", "play", flags=["-Wl,--build-id=none"]))
        answer, = self.answers(pid, addresses[1:], status=1)
        self.assertEqual(answer["frames"], [])
        self.assertIn("libplay.so has no build ID", answer["error"])

    def test_other_members_do_not_get_a_lone_librarys_names(self):
        offsets = self.pack("app.zip", "draw")
        pid, addresses = self.load("app.zip", [*offsets, symbol_address(self.folder / "libdraw.so", "draw")])
        self.assertEverywhere(pid, addresses, ["draw", None])
