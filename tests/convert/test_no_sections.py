"""ELF files with no section headers. The judge is llvm-nm, on the file before it lost them."""
import struct

from convert.checks import ConverterCase
from support import handmade, programs
from support.base import run

SOURCE = "".join(f"int f{n}(int x) {{ return x * {n + 2}; }}\n" for n in range(40)) + """
const int table[4] = {1};
__asm__(".section .rodata; .globl label; label: .long 0; .text");
"""


class NoSections(ConverterCase):
    def build(self, machine="x86_64", style="gnu"):
        whole = self.folder / "whole.so"
        run("clang-22", f"--target={machine}-linux-gnu", "-fuse-ld=lld", "-shared", "-fPIC", "-nostdlib", "-g",
            f"-Wl,--hash-style={style},--no-rosegment,--build-id=none", self.write("a.c", SOURCE), "-o", whole)
        return whole, programs.objcopy(whole, self.folder / "bare.so", "--strip-sections")

    def test_exported_functions_are_found_with_either_hash_table(self):
        for machine, style in ("x86_64", "gnu"), ("x86_64", "sysv"), ("i386", "gnu"), ("powerpc", "gnu"), \
                              ("aarch64_be", "sysv"):
            with self.subTest(machine=machine, style=style):
                whole, bare = self.build(machine, style)
                rows = [line.split() for line in run("llvm-nm-22", "-DSn", "--defined-only", whole).stdout.splitlines()]
                wanted = [(int(start, 16), int(start, 16) + int(size, 16), name)
                          for start, size, kind, name in rows if kind == "T"]
                self.assertEqual(len(wanted), 40)
                self.assertEqual(self.convert(bare).functions(), wanted)

    def test_debug_file_without_an_id_is_taken(self):
        whole, bare = self.build()
        self.assert_agrees(whole, self.convert(bare, "--debug", whole))

    def test_count_beyond_the_segment_gives_no_names(self):
        whole, bare = self.build(style="sysv")
        content = bytearray(bare.read_bytes())
        struct.pack_into("<I", content, handmade.section_spans(whole.read_bytes())[".hash"][0] + 4, 1 << 30)
        self.assert_refused(self.write("damaged.so", bytes(content)), "not_found", "no functions")
