"""usage: seeds.py FOLDER. Builds the first inputs of each fuzz target, in FOLDER/TARGET."""
import gzip
import io
import lzma
import pathlib
import plistlib
import shutil
import struct
import sys
import tempfile
import zipfile

from support import apple, dumps, golang, handmade, profiles, programs
from support.base import build_id, run

SEPARATOR = b"\n-next-\n"
# As in enum section_id.
SECTIONS = "info abbrev str line rnglists ranges line_str str_offsets addr cu_index sup".split()
KALLSYMS = (b"0000000000000000 A fixed_percpu_data\nffffffff81000000 T start\nffffffff81000040 W weak\n"
            b"ffffffff81000080 T _etext\nffffffffc0001000 t probe\t[e1000]\nffffffffc0001100 d table\t[e1000]\n"
            b"ffffffffc0200040 t bpf_prog_1\t[bpf]\nffffffffc0200060 - end\t[bpf]\n")
NAMES = [b"0123456789abcdef.gsym", b"01234567-89AB-CDEF-0123-456789ABCDEF.GSYM.info", b"App.x86-64.gsym.txt",
         b"..gsym", b"folder/App.arm64"]
LOGS = [b"#1 0x7f56 (/lib/a.so+0x27249) (BuildId: 93ac61ec)", b"./my app/a(f+0x15) [0x401136]\n./a[0x401136]",
        b"segfault at 0 ip 7f169 sp 7ff0 error 6 in a.so[1169,7f000+1000]", b"#00 pc 0004e1c8  /a.apk!a.so (f+4)",
        b"CPU: 0 Comm: sh #1\nRIP: 0010:f+0x1/0x4 [m 93ac61ec]", b"Module a with build-id 93ac61ec\n#3  0x7f n/a (a + 0x11)",
        b"0x100a34000 - 0x100a3ffff A <18b7e067> /A\n\033[1m3   A  0x100a341f0 0x100a34000 + 496\r\n",
        b"Thread 0 Crashed:\nLast Exception Backtrace:\n(0x100a341f0 0x3be30100a341f0)\n0x100a34000 - ??? A arm64 <18b7e067> /A\nend",
        b"Heaviest stack\n 2 Thread_1\n + 2 f  (in A)  load address 0x1000 + 0x10  [0x1010,0x1020]\n  *1  g + 1 (a.c:1 in <18b7e067> + 16) [0x1010]",
        b'{"bug_type":"309"}\n{"asiBacktraces":["0   A 0x100a341f0 A + 1\\n"],"threads":[{"frames":[{"imageOffset":9,"imageIndex":0,"inline":true}]}],\n"usedImages":[{"base":0,"size":1,"uuid":"18b7e067"}]}',
        b'{\n"callStackTree":{"callStacks":[{"callStackRootFrames":[{"binaryUUID":"18b7e067","offsetIntoBinaryTextSegment":4331307008,'
        b'"sampleCount":1,"subFrames":[],"address":4331307009}]}],"callStackPerThread":false}}',
        b"{{{reset}}}\n{{{module:0:a:elf:18b7e067}}}\n{{{mmap:0x1000:0x10:load:0:rx:0x0}}}\n{{{bt:1:0x1001:ra}}} {{{pc:0x1}}} {{{data:0x1002}}}{{{reset}}}",
        b'{"m":"\\u001b[1m./a(+0x1)[0x1001]\\r\\n{\\"s\\":[\\"#0 0x1 (a+0x1)\\"]}#012#011#1 0x2  (<unknown module>)#015"}',
        b"10000-20000 r-xp 00001000 08:01 12 /a\n#1  0x00010010 in ?? ()\n#2  <signal handler called>\nTID 1:\n#0  0x00010010 - 1 f - a\n [18b7e067]@0x1000+0x1",
        b"==1==   at 0x10010: ??? (in /a)\n  1:   0x10010 - <unknown>\nPC: @ 0x10010 (unknown)\n 0# 0x00010010 in ./a",
        b"ABI: 'arm64'\npid: 1, tid: 2\n#01 pc 10 a.apk (offset 0x1) (f()+1) (BuildId: 18b7e067)\n at liba.0x10(Native Method)\n at liba.f(f:1)",
        b"loading_unit: 2, build_id: '18b7e067'\n#00 abs 10 unit 2 virt 10 _kDartA+0x1",
        b'Native frames:\nC  [a.so+0x11]  f+0x0\n Binary file "/a", at f+0x1 [0x1001]\nEIP:\na *:1(0x1+0x1)[0x1001]',
        b"Executable: /a\n build-id: 18b7e067\n dumped core\ntrace of thread 1\na: unhandled signal in a[1,1000+1000]\npc : 1001"]
REQUESTS = [b"/18b7e067.gsym.json", b"//18B7E067-r3-v1.gsym/", b"/lines/buildid/18b7e067/debuginfo", b"/buildid/18b7e067/source/a.c", b"/lookup",
            b'{"demangle": true, "modules": [{"build_id": "18b7e067", "addresses": ["0x1139", 7], "offsets": [" ffffffffffffffff"]}]}',
            b'\xef\xbb\xbf{"modules": [{"build_id": "01234567-89AB-CDEF-0123-456789ABCDEF", "addresses": [1, 2], "offsets": null},'
            b' {"build_id": "18b7e067", "offsets": [0]}]}',
            b"127.0.0.1:8002", b"[::1]:8002", b"LocalHost.", b"18446744073709551616 ", b"Bearer  word",
            *map(SEPARATOR.join, [(b"bytes=2-18446744073709551615", b"10"), (b"bytes=-3", b"2"), (b"bytes=9-", b"10"), (b"word", b"word"),
                                  (b"https://localhost:8002", b"localhost:8002"), (b"wait=1, Respond-Async", b"respond-async"),
                                  (b"cannot read /srv/a b/c: Input/output error (http://host/d)", b"my files")])]
PROFILE = profiles.make((profiles.Mapping(0x1000, 0x2000, 0, "a", "18b7e067"), [0x1001]), (None, [1])) + profiles.encode(
    (profiles.FUNCTION, profiles.message(1, 1, 2)), (profiles.LOCATION, profiles.message(3, 1, 0x1002, profiles.message(1, 7))))
SMALL = ["-Wl,-z,max-page-size=16,-z,common-page-size=16,-z,noseparate-code"]


def joined(*paths):
    return SEPARATOR.join(path.read_bytes() for path in paths)


def dwarf_of(*paths):
    parts = []
    for data in (path.read_bytes() for path in paths):
        spans = handmade.section_spans(data)
        for name in SECTIONS:
            offset, size = spans.get(f".debug_{name}.dwo") or spans.get(f".debug_{name}", (0, 0))
            parts.append(data[offset:offset + size])
    return SEPARATOR.join(parts)


def importer(folder, *flags):
    """An object that calls a function which it lacks."""
    folder.mkdir(exist_ok=True)
    (folder / "importer.c").write_text("int other(void); int main(void) { return other() + 1; }")
    run("clang-22", *flags, "-fPIC", "-c", folder / "importer.c", "-o", folder / "importer.o")
    return folder / "importer.o"


def libraries_with_stubs(folder):
    for machine, option, style in ("x86_64", "force-ibt", "gnu"), ("aarch64", "pac-plt", "sysv"):
        run("ld.lld-22", "-shared", "-z", option, "-z", "max-page-size=16", f"--hash-style={style}",
            importer(folder, f"--target={machine}-linux-gnu"), "-o", folder / "lib.so")
        yield joined(folder / "lib.so")
        yield joined(programs.objcopy(folder / "lib.so", folder / "copy", "--strip-sections"))


def elf_groups(folder):
    """Programs for x86-64, each alone or with its companion."""
    def build(name, *flags, compiler="gcc"):
        return programs.build_elf(folder / name, *flags, compiler=compiler, link_flags=SMALL)

    for compiler in "gcc", "clang-22":
        for flags in ["-gdwarf-2"], ["-gdwarf-4"], ["-gdwarf-5", "-ffunction-sections"], ["-gdwarf64"]:
            yield [build(compiler + flags[0], *flags, compiler=compiler)]
        for version in "45":
            program = build(f"{compiler}-split{version}", f"-gdwarf-{version}", "-gsplit-dwarf", compiler=compiler)
            yield [program, program.with_name("second.dwo")]
            if compiler != "gcc":
                run("llvm-dwp-22", "-e", program, "-o", f"{program}.dwp")
                yield [program, program.with_suffix(".dwp")]
    yield [build("lto", "-flto")]
    yield programs.build_dwz_pair(folder / "sup", "common.debug", "--dwarf-5")[1:]
    source = folder / "scopes.cc"
    source.write_text("volatile int v; namespace { struct S { __attribute__((noinline)) void f() { v++; } }; }\n"
                      "int main() { S().f(); [] { v--; }(); }\n")
    yield [programs.link(folder / "scopes", "-O1", "-g", *SMALL, source)]


def elf_seeds(folder, groups):
    yield from (joined(*group) for group in groups)
    yield from libraries_with_stubs(folder)
    program = groups[1][0]
    for flags in ["--compress-debug-sections=zlib"], ["--compress-debug-sections=zstd"], ["--only-keep-debug"]:
        yield joined(programs.objcopy(program, folder / "copy", *flags))
    run("objcopy", "--compress-debug-sections=zlib-gnu", program, folder / "copy")
    yield joined(folder / "copy")
    yield joined(programs.objcopy(program, folder / "copy", "-S", f"--add-gnu-debuglink={program}"), program)
    (folder / "mini").write_bytes(lzma.compress(joined(programs.objcopy(program, folder / "copy", "-g")), preset=0))
    yield joined(programs.objcopy(program, folder / "copy", "-S", f"--add-section=.gnu_debugdata={folder}/mini"))
    yield joined(*programs.build_dwz_pair(folder / "dwz", "common.debug")[1:])
    for machine in "armv7", "powerpc", "powerpc64", "mips":
        yield joined(programs.build_elf(folder / machine, f"--target={machine}-linux-gnu", compiler="clang-22",
                                        link_flags=["-fuse-ld=lld", *SMALL]))
    yield joined(programs.compile_objects(folder, "-Wa,--crel,--allow-experimental-crel", compiler="clang-22")[1])
    for machine in "i386", "powerpc64", "riscv64", "x86_64", "aarch64":
        module = programs.compile_objects(folder, f"--target={machine}-linux-gnu", "-ffunction-sections",
                                          compiler="clang-22")[1]
        yield joined(module)
    yield gzip.compress(joined(module))
    yield run("zstd", "-c", module, text=False).stdout


def macho_seeds(folder):
    for name, archs, flags in ("A", ["arm64"], ["-gdwarf-2"]), ("B", ["arm64_32"], ["-gdwarf-5"]), \
                              ("C", ["arm64", "x86_64"], []), ("D", ["arm64"], ["-gdwarf-5"]):
        program = apple.build_program(folder, name, archs, flags)
        bundle = apple.make_dsym(program)
        yield joined(apple.dwarf_file(bundle), bundle / "Contents/Info.plist")
    objects = sorted(folder.glob("*-D-arm64.o"))
    yield joined(objects[1])
    yield joined(apple.link_program(folder / "F", importer(folder, apple.target("arm64")), "-undefined", "dynamic_lookup"))
    yield joined(program, objects[1])
    yield joined(program, apple.dwarf_file(bundle))
    plist = plistlib.loads(joined(bundle / "Contents/Info.plist"))
    yield joined(objects[0]) + SEPARATOR + plistlib.dumps(plist, fmt=plistlib.FMT_BINARY)
    for kind in "darwin", "gnu":
        library = folder / f"lib{kind}.a"
        run("llvm-ar-22", f"--format={kind}", "rcs", library, objects[1])
        yield joined(apple.link_program(folder / "E", objects[0], library), library)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as out:
        for path in apple.dwarf_file(bundle), bundle / "Contents/Info.plist":
            out.write(path, path.relative_to(folder))
    yield archive.getvalue()


def second_version(data):
    """A version 2 file with the base of `data` and one function: LLVM 22 writes only version 1."""
    word, long = handmade.fixed(4), handmade.fixed(8)
    items = [(1, b"\x7f\x02\x05\x05\x09\x02\x04\0"),
             (2, b"\x01\0\x20\x01" + long(1) + b"\0\0" + b"\x01\x04\x08\0" + long(3) + b"\x01\x07\0"),
             (3, word(1) + handmade.with_length(word(32) + long(3) + bytes(8))),
             (4, word(1) + long(9) + b"\0" + word(1) + long(3)), (0, b"")]
    record = word(32) + long(1) + b"".join(word(kind) + handmade.with_length(body) for kind, body in items)
    parts = {6: b"12345678", 1: long(16), 2: long(0), 4: word(2) + bytes(16) + long(1) + long(3),
             3: b"\0f\0g\0\0\0\0", 5: record}
    directory, offset = b"", 160
    for kind, body in parts.items():
        directory += word(kind) + long(offset) + long(len(body))
        offset += len(body)
    return data[:4] + b"\x02\0\x08\0" + data[8:16] + word(1) + directory + bytes(20) + b"".join(parts.values())


def gsym_seeds(folder, groups):
    output = folder / "out.gsym"
    for program in folder / "powerpc/app", groups[0][0], groups[2][0]:
        run("llvm-gsymutil-22", "--dwarf-callsites", "--merged-functions", "--convert", program, "-o", output)
        yield joined(output)
    yield second_version(joined(output))


def package_seeds(folder, program):
    for name in "data.tar", "data.tar.gz":
        run("tar", "-b", 1, "-C", program.parent, "-caf", folder / name, program.name)
        yield joined(folder / name)
    (folder / "debian-binary").write_text("2.0\n")
    run("ar", "rc", "app.deb", "debian-binary", "data.tar", cwd=folder)
    yield joined(folder / "app.deb")


def dump_seeds(folder):
    """A thread in a small program, with a stack of frame records."""
    start, stack = 0x10000, 0x20000
    records = b"".join(struct.pack("<2Q", stack + 16 * (number + 1), start + 0x200 + number) for number in range(8))
    for machine, name in (dumps.X86_64, "x86_64"), (dumps.AARCH64, "aarch64"):
        library = folder / "dump/lib.so"
        run("ld.lld-22", "-shared", "--build-id=sha1", "-z", "max-page-size=16", "-o", library,
            importer(library.parent, f"--target={name}-linux-gnu", "-g", "-fno-asynchronous-unwind-tables"))
        page = library.read_bytes()[:4096].ljust(4096, b"\0")
        registers = [stack] * (27 if machine == dumps.X86_64 else 34)
        registers[16 if machine == dumps.X86_64 else 32] = start + 0x200
        memory = [dumps.Segment(start, 0x1000, True, page), dumps.Segment(stack, 0x1000, False, records)]
        core = dumps.Core(machine, {7: registers, 8: registers}, memory)
        modules = [(start, start + 0x1000, "/lib.so", bytes.fromhex(build_id(library)))]
        plain = [core.as_core([(start, start + 0x1000, 0, "/lib.so")]), core.as_core(start=[33, start]),
                 core.as_core(start=[3, start + 64, 9, start, 31, stack]), core.as_minidump(modules),
                 core.as_minidump(modules, is_old=True)]
        packed = [run(tool, "-1", input=plain[0], text=False).stdout for tool in ("zstd", "xz", "lz4", "gzip")]
        yield from (dump + SEPARATOR + library.read_bytes() for dump in plain + packed)


def main(out):
    with tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(scratch).resolve()
        groups = list(elf_groups(folder))
        targets = {"elf": elf_seeds(folder, groups), "dwarf": (dwarf_of(*group) for group in groups),
                   "macho": macho_seeds(folder / "apple"), "gsym": gsym_seeds(folder, groups), "name": NAMES,
                   "dump": dump_seeds(folder), "http": REQUESTS,
                   "go": [golang.small_data(), golang.small_data(43, 1)],
                   "logs": [*LOGS, PROFILE, gzip.compress(PROFILE)], "kallsyms": [KALLSYMS], "package": package_seeds(folder, groups[0][0])}
        for target, seeds in targets.items():
            shutil.rmtree(out / target, ignore_errors=True)
            (out / target).mkdir(parents=True)
            for number, seed in enumerate(seeds):
                (out / target / str(number)).write_bytes(seed)


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
