"""`symbolize` fills in a profile with no binary at hand, as the real pprof does with the binaries."""
import gzip
import json
import os
import pathlib
import pty
import re
import subprocess
import tempfile
import time

from support import golang, profiles, stand_ins
from support.base import GSYMFS, TestCase, build_id, gsymfs, run, symbol_address
from support.profiles import (FUNCTION, LOCATION, MAPPING, PAGE, SAMPLE, SAMPLE_TYPE, STRING, Mapping, code_mappings,
                              decode, encode, first, frames, make, message)

BASE = 0x7f1200000000

# Both programs go by the processor's clock, so that any machine gives enough samples.
BUSY = """\
#include <time.h>
volatile unsigned long total;
namespace shop {
template <typename T> inline __attribute__((always_inline)) void add(T count) {
    for (T i = 0; i < count; i++) total += i;
}
__attribute__((noinline)) void spin(int) {
    while (clock() < CLOCKS_PER_SEC / 10)
        add(1000000);
}
}
int main(int count, char **) {
    shop::spin(count);
    return 0;
}
"""

# Go is told where C was interrupted, but not what that is called.
GO = """package main

/*
#cgo CFLAGS: -g -O1 -D_GNU_SOURCE
#include <stdint.h>
#include <time.h>
#include <ucontext.h>
volatile unsigned long total;
__attribute__((noinline)) void in_c(void) { for (int i = 0; i < 1000000; i++) total += i; }
void trace(void *argument) {
    struct { uintptr_t context; ucontext_t *signal; uintptr_t *out, max; } *request = argument;
    request->out[0] = request->signal ? request->signal->uc_mcontext.gregs[REG_RIP] : 0;
    request->out[1] = 0;
}
*/
import "C"

import (
	"os"
	"runtime"
	"runtime/pprof"
)

var sink int

func leaf(n int) { sink += n * sink }

//go:noinline
func spin() {
	for i := 0; i < 1000000; i++ {
		leaf(i)
	}
}

func main() {
	runtime.SetCgoTraceback(0, C.trace, nil, nil)
	pprof.StartCPUProfile(os.Stdout)
	for end := C.clock() + 150000; C.clock() < end; {
		spin()
	}
	for end := C.clock() + 150000; C.clock() < end; {
		C.in_c()
	}
	pprof.StopCPUProfile()
}
"""


def nops(section, name, size):
    return f'.section {section},"ax"\n.globl {name}\n.type {name},%function\n{name}: .fill {size}\n.size {name},{size}\n'


class Case(TestCase):
    tools = None

    def pprof(self, *words):
        if not Case.tools:
            Case.tools = tempfile.TemporaryDirectory(prefix="gsymfs-test-")
            profiles.build_pprof(pathlib.Path(Case.tools.name))
        return run(f"{Case.tools.name}/pprof", *words, env={**profiles.LLVM, "HOME": str(self.folder)}, text=False).stdout

    def judged(self, profile, *binary):
        return self.pprof("-symbolize=local", "-proto", *binary, self.write("judged.pb", profile))

    def ours(self, profile, *flags, **options):
        """What is written. It sets `self.complaints`."""
        done = gsymfs("symbolize", "--no-cache", "--debug-dir", self.folder / "debug", *flags, input=profile, text=False, **options)
        self.complaints = done.stderr.decode()
        return done.stdout

    def names(self, mapping, addresses, *flags):
        found = frames(self.ours(make((mapping, addresses)), *flags))
        return [found[address][-1][0] if found[address] else None for address in addresses]

    def install(self, binary, *command):
        """Leaves only its debug file, which has lost the file offsets."""
        digits = build_id(binary)
        debug_file = self.write(f"debug/.build-id/{digits[:2]}/{digits[2:]}.debug", "")
        run(*(command or ["llvm-objcopy-22", "--only-keep-debug"]), binary, debug_file)
        return digits

    def library(self, *flags, name="lib.so"):
        run("g++", "-g", "-O1", "-shared", "-fPIC", "-nostdlib", *flags, self.write("app.cc", stand_ins.SOURCE), "-o", self.folder / name)
        return self.folder / name

    def assembled(self, name, source, *flags, target="x86_64"):
        run("clang-22", f"--target={target}-linux-gnu", "-g", "-nostdlib", "-fuse-ld=lld", "-Wl,--build-id", *flags,
            self.write("source.s", source), "-o", self.folder / name)
        return self.folder / name

    def simple(self):
        """A library's mapping, and an address in an inlined call."""
        library = self.library("-fvisibility=hidden")
        return Mapping(*code_mappings(library, BASE)[0], "/gone/lib.so", self.install(library)), BASE + symbol_address(library, "plain")


class Producers(Case):
    def test_gperftools_through_pprof(self):
        for flags in ["-pie"], ["-no-pie"], ["-pie", "-fuse-ld=lld", "-B/usr/lib/llvm-22/bin"]:
            with self.subTest(flags):
                program, raw = self.folder / "busy", self.folder / "cpu.prof"
                run("g++", "-g", "-O1", *flags, self.write("busy.cc", BUSY), "-o", program)
                run(program, env={"LD_PRELOAD": "libprofiler.so.0", "CPUPROFILE": str(raw), "CPUPROFILE_FREQUENCY": "1000"})
                digits = self.install(program, "objcopy", "--only-keep-debug")
                bare = self.write("cpu.pb.gz", self.pprof("-symbolize=none", "-proto", "-buildid", digits, raw))
                theirs = self.write("theirs.pb.gz", self.judged(bare.read_bytes()))
                program.unlink()
                self.ours(b"", bare, "-o", self.folder / "ours.pb.gz")
                self.assertRegex(self.complaints, r"left in \S*libc.so.6: the profile has no ID")
                ours, theirs = (self.pprof("-symbolize=fastlocal", "-top", "-lines", "-show=busy.cc", "-nodefraction=0", path).decode()
                                for path in (self.folder / "ours.pb.gz", theirs))
                self.assertRegex(ours, r"shop::add \S*busy.cc:5 \(inline\)")
                self.assertEqual(ours, theirs)
        self.assertIn("pprof -proto", gsymfs("symbolize", raw, status=1).stderr)

    def test_go_keeps_its_own_names_and_gains_those_of_c(self):
        program = self.folder / "app"
        golang.run_go("go", "build", "-o", program, self.write("main.go", GO), env={"CGO_ENABLED": "1"})
        profile = run(program, text=False).stdout
        theirs = frames(self.judged(profile))
        self.install(program)
        program.unlink()
        before, after = frames(profile), frames(self.ours(profile))
        named = {address: found for address, found in before.items() if found and found[0][0]}
        in_c = [address for address in before if theirs[address] and theirs[address][0][0] == "in_c"]
        self.assertTrue(in_c and not named.keys() & in_c)
        self.assertEqual({address: after[address] for address in named}, named)
        self.assertEqual([after[address][0][::2] for address in in_c], [("in_c", 9)] * len(in_c))

        fields = decode(gzip.decompress(profile))
        fields[LOCATION] = [message(*first(decode(location), 1, 2, 3)) for location in fields[LOCATION]]
        again = frames(self.ours(encode(*((number, value) for number, values in fields.items() for value in values))))
        in_spin = {address: theirs[address] for address, found in named.items() if found[-1][0] == "main.spin"}
        self.assertTrue(in_spin)
        self.assertEqual({address: again[address] for address in in_spin}, in_spin)

    def test_every_address_and_the_flags_are_pprofs(self):
        library = self.library()
        addresses = [BASE + address for address in stand_ins.code_addresses(library)]
        profile = make((Mapping(*code_mappings(library, BASE)[0], str(library), self.install(library)), addresses))
        theirs = self.judged(profile)
        library.unlink()
        ours = self.ours(profile)
        self.assertEqual((frames(ours), self.complaints), (frames(theirs), ""))
        self.assertEqual(max(map(len, frames(ours).values())), 2)
        flags = [first(decode(decode(gzip.decompress(packed))[MAPPING][0]), 7, 8, 9, 10) for packed in (ours, theirs)]
        self.assertEqual(flags, [[1] * 4] * 2)
        for done in ours, theirs:
            self.assertEqual(frames(self.ours(done)), frames(done))
        self.assertEqual(self.ours(ours), ours)

    def test_names_from_a_symbol_table_gain_lines_later(self):
        library = self.library()
        address = BASE + symbol_address(library, "plain")
        profile = make((Mapping(*code_mappings(library, BASE)[0], str(library), build_id(library)), [address]))
        theirs = frames(self.judged(profile))
        whole = library.rename(self.folder / "whole")
        run("strip", whole, "-o", library)
        named = self.ours(profile)
        self.assertEqual(frames(named), {address: [("plain", "", 0)]})
        library.unlink()
        self.assertEqual((self.ours(named), self.complaints), (named, ""))
        self.install(whole)
        self.assertEqual(frames(self.ours(named)), theirs)


class Mappings(Case):
    def test_a_file_with_another_id_or_with_none_in_the_profile_is_not_used(self):
        library, other = self.library(), self.library("-O2", name="other.so")
        mapping = Mapping(*code_mappings(library, BASE)[0], str(library), build_id(other))
        addresses = [BASE + symbol_address(library, "plain")]
        self.assertEqual(self.names(mapping, addresses), [None])
        self.assertEqual(self.names(mapping, addresses, "--module", library), [None])
        self.assertIn("has another ID", self.complaints)
        mapping = mapping._replace(build_id="")
        self.assertEqual(self.names(mapping, addresses), [None])
        self.assertEqual(self.names(mapping, addresses, "--module", library), ["plain"])
        self.assertIn("1 frame named on trust", self.complaints)
        self.assertEqual(self.names(mapping._replace(limit=mapping.limit + PAGE), addresses, "--module", library), [None])
        self.assertIn("another build", self.complaints)

    def test_addresses_as_linked(self):
        program = self.assembled("app", nops(".text", "_start", 16), "-static")
        addresses = [symbol_address(program, "_start")]
        self.assertEqual(self.names(None, addresses), [None])
        self.assertEqual(self.names(None, addresses, "--module", program), ["_start"])
        digits = self.install(program)
        for limit in 0, 2**64 - 1:
            self.assertEqual(self.names(Mapping(0, limit, 0, "", digits), addresses), ["_start"])

    def test_an_address_outside_its_mapping_is_left(self):
        mapping, address = self.simple()
        self.assertEqual(self.names(mapping, [address, address - BASE]), ["plain", None])
        self.assertIn("outside its mapping", self.complaints)

    def test_a_library_in_an_archive_has_the_archives_offsets(self):
        library = self.assembled("lib.so", nops(".text", "one", 2 * PAGE) + nops(".text", "two", 2 * PAGE), "-shared")
        start, limit, offset = code_mappings(library, BASE)[0]
        mapping = Mapping(start, limit, offset + 2 * PAGE, "base.apk", build_id(library))
        self.assertEqual(self.names(mapping, [BASE + symbol_address(library, "one")], "--module", library), ["one"])

    def test_the_length_places_a_mapping_in_pages_of_any_size(self):
        library = self.assembled("lib.so", nops(".rodata", "before", 0x5000).replace('"ax"', '"a"') + nops(".text", "one", 0x21000)
                                 + nops(".text", "two", 16), "-shared", target="aarch64")
        digits, two = self.install(library), BASE + symbol_address(library, "two")
        for page in PAGE, 4 * PAGE, 16 * PAGE:
            mapping = Mapping(*code_mappings(library, BASE, page)[0], "lib.so", digits)
            self.assertEqual(self.names(mapping, [two - 1, two]), ["one", "two"])

    def test_a_piece_of_a_segment_needs_the_offsets_even_if_another_segment_has_its_length(self):
        source = nops(".text", "large", 4 * PAGE) + nops(".text", "last", 16) + nops(".far", "small", 16)
        script = self.write("script", "PHDRS { head PT_LOAD FILEHDR PHDRS; near PT_LOAD; far PT_LOAD; rest PT_LOAD; }"
                            "SECTIONS { . = SIZEOF_HEADERS; .note.gnu.build-id : { *(.note*) } :head  .text 0x1000 : { *(.text) } :near"
                            "  .far 0x100000 : { *(.far) } :far  .dynsym 0x200000 : { *(.dynsym) } :rest }")
        library = self.assembled("lib.so", source, "-shared", "-T", script)
        digits = self.install(library)
        near, far = (Mapping(*bounds, "lib.so", digits) for bounds in code_mappings(library, BASE))
        self.assertEqual([self.names(mapping, [mapping.start]) for mapping in (near, far)], [["large"], ["small"]])
        for pages in 1, 2:
            piece = near._replace(start=near.start + PAGE, limit=near.start + PAGE + pages * PAGE, offset=near.offset + PAGE)
            self.assertEqual(self.names(piece, [piece.start]), [None])
            self.assertIn("does not keep the file offsets", self.complaints)
            self.assertEqual(self.names(piece, [piece.start], "--module", library), ["large"])

        debug_file, = self.folder.glob("debug/.build-id/*/*")
        for mapping, wanted in (far, "small"), (near._replace(limit=near.start + PAGE), None):
            maps = self.write("maps", f"{mapping.start:x}-{mapping.limit:x} r-xp {mapping.offset:08x} 08:01 12 /gone/lib.so\n")
            done = gsymfs("symbolize", "--maps", maps, "--module", f"lib.so={debug_file}", input=f"#0  {mapping.start:#018x} in ?? ()\n")
            self.assertEqual(re.findall(r"=> (\w+)", done.stdout), [wanted] if wanted else [])

    def test_a_moved_kernel(self):
        text, slide = 0xffffffff81000000, 0x1a00000
        for target, head in ("x86_64", 0x198), ("aarch64", 0x10000):
            source = (".section .head.text,\"ax\"\n.globl _text\n_text:\n" + nops(".head.text", "head", head)
                      + ".text\n.globl _stext\n_stext:\n" + nops(".text", "early", 64) + nops(".text", "schedule", 64))
            script = self.write("script", f"SECTIONS {{ . = {text:#x}; .head.text : {{ *(.head.text) }} .text : {{ *(.text) }} .notes : {{ *(.note*) }} }}")
            kernel = self.assembled("vmlinux", source, "-static", "-Wl,-e,head", "-T", script, target=target)
            address, limit = symbol_address(kernel, "schedule") + slide, text + slide + 0x20000
            digits = self.install(kernel)
            theirs = frames(self.judged(make((Mapping(text + slide + head, limit, 0, str(kernel), digits), [address]))))
            self.assertEqual(theirs[address][0][0], "schedule")
            kernel.unlink()
            for name, start in ("[kernel.kallsyms]_text", 0), ("[kernel.kallsyms]_stext", head), ("[kernel.kallsyms]", 0), ("vmlinux", head):
                with self.subTest(target=target, name=name):
                    mapping = Mapping(text + slide + start, limit, text + slide + start, name, digits)
                    self.assertEqual(frames(self.ours(make((mapping, [address])))), theirs)
            self.assertEqual(self.names(Mapping(text + slide + 8, limit, 0, "[kernel.kallsyms]", digits), [address]), [None])
            self.assertEqual(self.names(Mapping(0, 0, 0, "[kernel.kallsyms]", digits), [address - slide]), [None])
            self.assertIn("where the kernel was loaded", self.complaints)

    def test_a_kernel_with_no_sections_serves_only_where_it_is(self):
        text, symbols = 0xffffffff82a00000, self.folder / "kallsyms.gsym"
        source = nops(".text", "_start", 64) + nops(".text", "schedule", 64)
        gsymfs("convert", self.assembled("kernel", source, "-static", f"-Wl,-Ttext={text:#x}"), "-o", symbols)
        for slide, name in (0, "schedule"), (0x200000, None):
            mapping = Mapping(text + slide, text + slide + PAGE, 0, "[kernel.kallsyms]_text", "")
            self.assertEqual(self.names(mapping, [text + slide + 68], "--module", f"vmlinux={symbols}"), [name])

    def test_a_kernel_module_is_known_to_the_end_of_its_text(self):
        module = self.assembled("fs.ko", nops(".text", "one", 64) + nops(".text", "two", 64) + nops(".init.text", "init", 64), "-r")
        start = 0xffffffffc0123000
        mapping = Mapping(start, start + PAGE, 0, "[fs]", self.install(module))
        self.assertEqual(self.names(mapping, [start + 63, start + 64, start + 128]), ["one", "two", None])


class Bytes(Case):
    def test_unknown_fields_are_kept_at_every_level(self):
        mapping, address = self.simple()
        odd = encode((99, b"\xff\0 anything"), (1000, 2**63)) + b"\xa5\6four\xa9\6eight..."
        strings = [b"", mapping.build_id.encode(), b"kept", b"with a \0 and \xff"]
        named = message(8, 3, address + 1, message(2, 77, 5) + odd, 1) + odd
        function = message(2, 2, 2, 3, 12) + odd
        kept = [(SAMPLE_TYPE, message(2, 2) + odd), (SAMPLE, message(7, 1, message(2, 2) + odd) + odd), (13, b"\2\3"), (15, 3)]
        profile = odd + encode(*kept, (MAPPING, message(3, *mapping[:3], 2, 1) + odd), (LOCATION, message(7, 3, address) + encode((5, 1)) + odd),
                               (LOCATION, named), (FUNCTION, function), *((STRING, string) for string in strings))
        packed = self.ours(profile)
        ours = decode(gzip.decompress(packed))
        for fields in ours, decode(ours[MAPPING][0]), decode(ours[LOCATION][0]):
            self.assertEqual({number: fields[number] for number in decode(odd)}, decode(odd))
        self.assertEqual([(number, *ours[number]) for number, _ in kept], kept)
        self.assertEqual((ours[LOCATION][1], ours[FUNCTION][0], ours[STRING][:4]), (named, function, strings))
        self.assertEqual(first(decode(ours[LOCATION][0]), 5), [0])
        self.assertRegex(self.pprof("-raw", self.write("out", packed)), rb"plain \S*app.cc:7")

    def test_any_order_of_fields_and_any_pace_of_input(self):
        mapping, address = self.simple()
        plain = make((mapping, [address]))
        wanted, fields = frames(self.ours(plain)), decode(plain)
        self.assertEqual([frame[::2] for frame in wanted[address]], [("_Z5inneri", 4), ("plain", 7)])
        for leader in SAMPLE, MAPPING, LOCATION, STRING:
            ordered = encode(*((number, value) for number in sorted(fields, key=leader.__ne__) for value in fields[number]))
            self.assertEqual(frames(self.ours(ordered)), wanted)
        self.assertEqual(frames(self.ours(gzip.compress(plain[:20]) + gzip.compress(plain[20:]))), wanted)
        for profile in plain, gzip.compress(plain):
            with subprocess.Popen([GSYMFS, "symbolize", "--debug-dir", self.folder / "debug"], stdin=subprocess.PIPE,
                                  stdout=subprocess.PIPE, bufsize=0) as process:
                for at in range(24):
                    time.sleep(0.005 if at else 0.1)
                    process.stdin.write(profile[at:at + 1])
                    time.sleep(0 if at else 0.1)
                self.assertEqual(frames(process.communicate(profile[24:])[0]), wanted)

    def test_a_log_that_begins_like_a_profile_is_a_log(self):
        for log in b"\n", b"\n\n\n", b"\nHello\n", b"Hi\n", b'"quoted"\n', b"\n|\b/\b-\b done\n", "2022\n".encode("utf-16-le"), bytes(64):
            self.assertEqual(self.ours(log), log)

    def test_json_has_a_record_for_each_location(self):
        mapping, address = self.simple()
        found, missed = map(json.loads, self.ours(make((mapping, [address]), (mapping._replace(build_id="ab" * 20), [address])), "--json").splitlines())
        self.assertEqual([frame["function"] for frame in found.pop("frames")], ["inner(int)", "plain"])
        self.assertEqual(found, {"format": "pprof", "location": 1, "address": hex(address), "module": mapping.file,
                                 "build_id": mapping.build_id, "linked": hex(address - BASE), "match": "id"})
        self.assertEqual((missed["location"], missed["frames"]), (2, []))
        self.assertIn("no source has this ID", missed["error"])

    def test_a_path_that_is_not_utf8_is_escaped(self):
        library = self.library(os.fsdecode(b"-fdebug-prefix-map=%s=/caf\xe9" % bytes(self.folder)))
        address = BASE + symbol_address(library, "main")
        found = frames(self.ours(make((Mapping(*code_mappings(library, BASE)[0], "", self.install(library)), [address]))))
        self.assertEqual(found[address][0][1], r"/caf\xe9/app.cc")

    def test_bad_input_is_refused_and_the_old_output_stays(self):
        good, output = make((Mapping(PAGE, 2 * PAGE, 0, "a", ""), [PAGE])), self.write("out/old", "old")
        for profile, complaint in [
                (good[:-3], "cut short"), (good[:6], "cut short"), (gzip.compress(good)[:-9], "cut short"), (good + good, "used twice"),
                (good + encode((MAPPING, message(9, 0, 0, 0, 5))), "no string 5"),
                (good + encode((FUNCTION, message(9, 2**63))), "no string"), (good + encode((LOCATION, message(9, 2))), "no mapping 2"),
                (good + encode((LOCATION, message(9, 1, 1, message(1)))), "no function 1"),
                (gzip.compress(good + bytes(65 << 20)), "limit"), (good + encode((MAPPING, b"")) * (2 << 20), "times its size")]:
            self.ours(b"", self.write("bad.pb", profile), "-o", output, status=1)
            self.assertRegex(self.complaints, f"bad.pb: .*{complaint}")
            self.assertEqual([path.read_text() for path in output.parent.iterdir()], ["old"])

    def test_a_profile_goes_to_no_terminal_and_shares_no_output(self):
        profile = self.write("cpu.pb", make((None, [1])))
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        self.ours(b"", profile, "-o", os.ttyname(theirs), status=1)
        self.assertIn("terminal", self.complaints)
        self.ours(b"", profile, "-o", os.ttyname(theirs), "--json")
        self.assertTrue(os.read(ours, 100).startswith(b'{"format": "pprof"'))
        self.assertEqual(self.ours(b"", profile, profile, status=1), b"")
        self.ours(b"", profile, "--pid", os.getpid(), status=1)
        self.assertIn("its own mappings", self.complaints)
