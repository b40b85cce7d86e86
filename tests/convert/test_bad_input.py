"""Damaged files, and files past a limit."""
import gzip
import os
import struct
import zlib

from convert.checks import ConverterCase
from support import handmade, programs
from support.base import gsymfs, run
from support.handmade import TEXT, Die, Dwarf, function, sequence

SYMBOLS = [("f", TEXT, 16)]


def compressed(content, size, kind=1):
    return handmade.elf({".debug_info": struct.pack("<IIQQ", kind, 0, size, 1) + content}, SYMBOLS,
                        compressed=[".debug_info"])


class BadFiles(ConverterCase):
    def test_what_is_not_a_binary(self):
        os.mkfifo(self.folder / "pipe")
        for path, cause in ((self.write("empty", ""), "empty"), (self.write("text", "#!/bin/sh\n"), "not an ELF"),
                            (self.folder / "absent", "No such file"), (self.folder, "a folder"),
                            (self.folder / "pipe", "not a regular file"), ("/dev/null", "not a regular file")):
            with self.subTest(cause=cause):
                self.assert_refused(path, "not_found", cause)

    def test_truncated_anywhere(self):
        content = programs.build_elf(self.folder).read_bytes()
        for size in 4, 20, 63, 64, 300, len(content) // 2, len(content) - 1:
            with self.subTest(size=size):
                self.assert_refused(self.write("cut", content[:size]), "damaged", "truncated")

    def test_damaged_headers(self):
        content = handmade.elf({}, SYMBOLS)
        last_header = len(content) - 64
        for offset, patch, kind, cause in ((4, b"\7", "damaged", "class 7"), (16, b"\4", "not_found", "core dump"),
                                           (58, b"\1", "damaged", "size of section headers"),
                                           (62, b"\x63", "damaged", "section 99"),
                                           (last_header - 64 + 32, b"\xff" * 8, "damaged", "symbol table is outside")):
            with self.subTest(cause=cause):
                self.assert_refused(self.write("bad", content[:offset] + patch + content[offset + len(patch):]),
                                    kind, cause)

    def test_damaged_compressed_section(self):
        stream = zlib.compress(bytes(100))
        for content, cause in ((compressed(stream[:-1] + b"?", 100), "damaged"), (compressed(stream, 101), "damaged"),
                               (compressed(stream, 99), "damaged"), (compressed(stream[:6], 100), "damaged"),
                               (compressed(stream, 100, kind=2), "damaged"), (compressed(stream, 100, 7), "type 7")):
            self.assert_refused(self.write("bad", content), "damaged", f".debug_info: .*{cause}")

    def test_no_functions_is_an_error(self):
        self.assert_refused(self.write("bare", handmade.elf({})), "not_found", "no functions")
        self.assert_refused(self.write("types", Dwarf().unit(Die("variable")).elf()), "not_found", "describes no code")
        self.assert_refused(self.write("bad", handmade.elf({".debug_info": b"nonsense"})), "damaged", "runs past")

    def test_random_damage_gives_a_sound_file_or_an_error(self):
        program = programs.build_elf(self.folder, link_flags=["-Wl,-z,noseparate-code"]).read_bytes()
        generator = self.random()
        for number in range(300):
            content = bytearray(program)
            for _ in range(generator.randint(1, 12)):
                content[generator.randrange(4, len(content))] = generator.choice([0, 0xff, generator.randrange(256)])
            self.write(f"damaged/{number}", content)
        inputs = list((self.folder / "damaged").iterdir())
        done = gsymfs("convert", *inputs, "--output-dir", self.folder / "out", "-q", status=1)
        gsymfs("verify", *(self.folder / "out").iterdir())
        for path in inputs:
            self.assertNotEqual((self.folder / f"out/{path.name}.gsym").exists(), f"{path}: " in done.stderr, path)


class Limits(ConverterCase):
    def test_section_that_claims_to_be_vast(self):
        self.assert_refused(self.write("bomb", compressed(zlib.compress(b""), 2**33)), "limit", "claim to inflate")

    def test_file_that_unpacks_too_far(self):
        self.assert_refused(self.write("bomb.ko.gz", gzip.compress(bytes(80 << 20))), "limit", "unpacks to more")

    def test_functions_that_share_one_long_range_list(self):
        dwarf = Dwarf()
        ranges = dwarf.pairs(*((TEXT + 2 * n, TEXT + 2 * n + 1) for n in range(20000)))
        dwarf.unit(function("f", TEXT, 40000, *(Die("inlined_subroutine", ranges=ranges) for _ in range(20000))))
        self.assert_refused(self.write("bomb", dwarf.elf()), "limit", "for each of its bytes")

    def test_functions_of_many_units_that_share_the_same_rows(self):
        dwarf = Dwarf()
        table = dwarf.add("line", handmade.line_table(sequence([(TEXT + n, n) for n in range(50000)], TEXT + 50000)))
        for _ in range(5000):
            dwarf.unit(function("f", TEXT, 50000), stmt_list=table)
        self.assert_refused(self.write("bomb", dwarf.elf()), "limit", "for each of its bytes")

    def test_deep_inlining_is_kept_up_to_the_limit(self):
        for depth, warnings in (60000, []), (70000, ["damaged_unit"]):
            call = None
            for line in range(depth):
                call = handmade.inlined("call", TEXT, 16, line, *([call] if call else []))
            dwarf = Dwarf().unit(function("f", TEXT, 16, call), lines=sequence([(TEXT, 1)], TEXT + 16))
            result = self.convert_bytes(dwarf.elf(symbols=SYMBOLS))
            self.assertEqual(list(result.warnings), warnings)
            self.assertEqual(gsymfs("lookup", result.path, hex(TEXT)).stdout.count("\n"), 1 if warnings else depth + 1)

    def test_long_build_id_needs_version_2(self):
        digits = "5a" * 32
        program = programs.build_elf(self.folder, link_flags=[f"-Wl,--build-id=0x{digits}"])
        self.assert_refused(program, "limit", "--gsym-version 2")
        self.assertIn(f"id {digits}\n", gsymfs("dump", self.convert(program, "--gsym-version", 2).path).stdout)

    def test_more_sections_than_the_elf_header_can_count(self):
        source = "".join(f'.section .text.f{n},"ax"; .type f{n},@function; f{n}: ret\n' for n in range(66000))
        run("gcc", "-c", self.write("many.s", source), "-o", self.folder / "many.o")
        self.assertEqual([name for _, _, name in self.convert(self.folder / "many.o").functions()],
                         [f"f{n}" for n in range(66000)])
