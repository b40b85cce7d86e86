"""Output of linkers, assemblers and packers that misleads a reader. The sources and nm are the judges."""
import itertools
import struct

from convert.checks import ConverterCase, short
from support import agree, handmade, programs, scaled
from support.base import GSYMFS, run, sanitizers, symbol_address
from support.handmade import TEXT, Die, Dwarf, function, sequence

GOLD = "-fuse-ld=gold"


def sized_symbols(program):
    """The (start, size, name) of each function."""
    rows = map(str.split, run("llvm-nm-22", "-S", program).stdout.splitlines())
    return [(int(row[0], 16), int(row[1], 16), row[3]) for row in rows
            if len(row) == 4 and row[2] in "tTW" and int(row[1], 16)]


def assembly(name, section=".text", count=2, sized=True):
    """A function whose instructions are on lines 3 and up."""
    return (f'.section {section}, "ax"\n.globl {name}; .type {name}, %function; {name}:\n' + "nop\n" * count +
            f".size {name}, . - {name}\n" * sized)


class DeadCode(ConverterCase):
    def test_gold_leaves_dead_functions_on_live_code(self):
        def loop(name, attribute=""):
            return f"{attribute} void {name}(int n) {{ for (int i = 0; i < n; i++) sink += i * 3; }}\n"

        dead = "extern volatile int sink;\n" + "".join(loop(f"dead{n}") for n in range(200))
        live = "volatile int sink; " + "".join(loop(f"live{n}", '__attribute__((section(".text.live")))') for n in range(8))
        live += '__attribute__((section(".text.live"))) int main(void) { return sink; }\n'
        layouts = {"apart": ([dead, live], 1), "together": ([dead + live], 202)}
        for compiler, (layout, (texts, first_line)) in itertools.product(("gcc", "clang-22"), layouts.items()):
            with self.subTest(compiler=compiler, layout=layout):
                sources = [self.write(f"{n}.c", text) for n, text in enumerate(texts)]
                program = self.folder / "app"
                run(compiler, "-g", "-fPIE", "-pie", GOLD, "-Wl,--gc-sections", *sources, "-o", program)
                result = self.convert(program)
                self.assertNotIn("dead", " ".join(result.names()))
                answers = result.answers()
                functions = [symbol for symbol in sized_symbols(program) if symbol[2].startswith("live")]
                self.assertEqual(len(functions), 8)
                for start, size, name in functions:
                    found = {short(answers[address])[0] for address in range(start, start + size)}
                    self.assertEqual(found, {(name, sources[-1].name, first_line + int(name[4:]))})

    def test_assembly_at_zero_keeps_its_lines(self):
        script = self.write("script", "SECTIONS { .text 0 : { KEEP(*(.vectors)) *(.text*) } }\n")
        self.write("main.s", assembly("main", count=32))
        for assembler, linker, sized, dead_size, is_apart in itertools.product(
                (["as"], ["clang-22", "-c"]), ("ld", "ld.lld-22"), (True, False), (2, 9), (True, False)):
            with self.subTest(assembler=assembler, linker=linker, sized=sized, dead_size=dead_size, apart=is_apart):
                dead = assembly("unused", ".text.unused", dead_size)
                self.write("dead.s", "\n" * 50 + dead * is_apart)
                self.write("start.s", assembly("reset", ".vectors", 4, sized) + dead * (not is_apart))
                for name in "dead", "start", "main":
                    run(*assembler, "-g", f"{name}.s", "-o", f"{name}.o", cwd=self.folder)
                run(linker, "--gc-sections", "-e", "main", "-T", script, "dead.o", "start.o", "main.o", "-o", "app",
                    cwd=self.folder)
                answers = self.convert(self.folder / "app").answers()
                self.assertEqual([short(answers[n]) for n in range(4)],
                                 [[("reset", "start.s", 3 + n)] for n in range(4)])
                self.assertEqual([short(answers[4 + n]) for n in range(32)],
                                 [[("main", "main.s", 3 + n)] for n in range(32)])


class ModeBits(ConverterCase):
    def check(self, program, first_line):
        result = self.convert(program)
        start = symbol_address(program, "first") & ~1
        self.assertEqual(result.functions(), [(start, start + 4, "first"), (start + 4, start + 8, "second")])
        self.assertEqual([result.at(start + n)[0][2] - first_line for n in range(0, 8, 2)], [0, 1, 5, 6])

    def test_thumb_from_gnu_as(self):
        source = self.write("pair.s", ".syntax unified; .thumb\n" + assembly("first") + assembly("second"))
        run("arm-linux-gnueabihf-as", "-g", source, "-o", "pair.o", cwd=self.folder)
        run("ld.lld-22", "-e", "first", "pair.o", "-o", "app", cwd=self.folder)
        self.check(self.folder / "app", 4)

    def test_odd_addresses_in_symbols_dies_and_rows(self):
        odd = TEXT + 1
        rows = sequence([(odd, 1), (odd + 2, 2), (odd + 4, 6), (odd + 6, 7)], odd + 8)
        dwarf = Dwarf().unit(function("first", odd, 4), function("second", odd + 4, 4), lines=rows)
        for machine in 8, 40:  # EM_MIPS and EM_ARM
            content = bytearray(dwarf.elf(symbols=[("first", odd, 4), ("second", odd + 4, 4)]))
            struct.pack_into("<H", content, 18, machine)
            self.check(self.write("input", bytes(content)), 1)


class Sharing(ConverterCase):
    def test_first_of_many_functions_folded_into_one_sequence_wins(self):
        folded = [function(f"f{n}", TEXT, 8, decl_file=1, decl_line=10) for n in range(20000)]
        rows = sequence([(TEXT, 10)], TEXT + 8) + sequence([(TEXT, 50)], TEXT + 8)
        source = self.write("input", Dwarf().unit(*folded, lines=rows).elf())
        for threads in 1, 2, 3, 4, 8:
            self.assertEqual(self.convert(source, "--threads", threads).at(TEXT), [("f0", "a.c", 10)])

    def test_units_that_share_a_line_table(self):
        count = 5000
        content = scaled.units_with_one_line_table(count)
        result = self.assert_same_with_any_threads(self.write("input", content))
        for number in 0, 1, 2345, count - 1:
            self.assertEqual(result.at(TEXT + scaled.SIZE * number + 4),
                             [(f"call{number}", "a.c", number + 1), (f"function{number}", "a.c", number)])

    def test_work_limit_refuses_in_little_memory(self):
        count = 50000
        dwarf = Dwarf()
        ranges = dwarf.pairs(*((TEXT + 2 * n, TEXT + 2 * n + 1) for n in range(count)))
        rows = sequence([(TEXT + n, n) for n in range(2 * count)], TEXT + 2 * count)
        for shared, die in ("rows", function("f", TEXT, 2 * count)), ("ranges", Die("subprogram", ranges=ranges)):
            with self.subTest(shared):
                source = self.write("input", dwarf.unit(*[die] * 5000, lines=rows).elf(code_size=2 * count))
                dwarf.sections[".debug_info"].clear()
                self.assert_refused(source, "limit", "steps of work")
                run("time", "-qo", "peak", "-f", "%M", GSYMFS, "convert", source, "-o", "out", cwd=self.folder, status=1)
                self.assertLess(int((self.folder / "peak").read_text()), (300 if sanitizers() else 150) << 10)


class Names(ConverterCase):
    def test_call_without_a_file_is_in_its_callers(self):
        def call(name, start, size, line, *children):
            return Die("inlined_subroutine", *children, name=name, low_pc=start, high_pc=size, call_line=line)

        files = b"".join(b"\0\x08\3" + name + b"\0\0\0\0" for name in (b"b.c", b"c.c"))
        rows = sequence([(TEXT, 1), (TEXT + 4, 30, 3), (TEXT + 8, 20, 2), (TEXT + 12, 2)], TEXT + 16)
        outer = function("outer", TEXT, 16, call("middle", TEXT + 4, 8, 5, call("inner", TEXT + 4, 4, 21)))
        result = self.convert_bytes(Dwarf().unit(outer, lines=files + rows).elf())
        self.assertEqual(result.at(TEXT + 4), [("inner", "c.c", 30), ("middle", "b.c", 21), ("outer", "a.c", 5)])

    def test_caller_without_rows_is_in_the_file_of_its_container(self):
        container = Die("namespace", decl_file=1)
        middle = Die("subprogram", name="middle", zig_parent=container)
        dwarf = Dwarf().unit(container, middle, lines=b"", comp_dir="/library")
        inner = Die("inlined_subroutine", name="inner", low_pc=TEXT, high_pc=4, call_line=21)
        call = Die("inlined_subroutine", inner, abstract_origin=("ref_addr", middle), low_pc=TEXT, high_pc=4, call_line=5)
        dwarf.unit(function("outer", TEXT, 8, call), lines=sequence([(TEXT, 30), (TEXT + 4, 6)], TEXT + 8))
        frames = self.convert_bytes(dwarf.elf()).answers()[TEXT]
        self.assertEqual([tuple(frame) for frame in frames[1:]], [("middle", "/library/a.c", 21), ("outer", "/src/a.c", 5)])

    def assert_named_by_symbols(self, program, word, count):
        result = self.convert(program)
        symbols = [(start, name) for start, _, name in sized_symbols(program) if word in name]
        self.assertGreaterEqual(len(symbols), count)
        for start, _ in symbols:
            frame = result.at(start)[-1]
            self.assertIn((start, frame[0]), symbols)
            self.assertNotEqual(frame[1], agree.NO_FILE)

    def test_local_functions_of_gcc_with_little_dwarf(self):
        source = self.write("app.cc", """volatile int sink;
            #define KEPT __attribute__((noinline))
            namespace { struct Reader {
                KEPT Reader() { sink = 1; }
                KEPT ~Reader() { sink = 2; }
                KEPT int run(int x) { return x + sink; }
                KEPT int operator()(int x) { return x * sink; }
                template <class T> KEPT T get(T x) { return x - sink; }
            }; }
            int main(int n, char **) { Reader r; return r.run(n) + r(n) + r.get(n); }""")
        for level in "-O0", "-O2":
            run("g++", level, "-g1", source, "-o", self.folder / "app")
            self.assert_named_by_symbols(self.folder / "app", "Reader", 5)

    def test_rust_v0_with_line_tables_only(self):
        # With line tables only, a function has a DIE only if another is inlined into it.
        source = self.write("app.rs", """#[inline(always)] fn keep<T>(n: T) -> T { std::env::args().count(); n }
            mod reader {
                #[inline(never)] pub fn run(n: usize) -> usize { crate::keep(n) + 1 }
                #[inline(never)] pub fn _get<T>(n: T) -> T { let pass = |n| n; pass(crate::keep(n)) }
            }
            fn main() { std::process::exit(reader::run(reader::_get(std::env::args().count())) as i32) }""")
        # The rustc of Debian 12 has no -Cdebuginfo=line-tables-only, which asks this of LLVM.
        code = self.folder / "app.ll"
        run("rustc", "-Cdebuginfo=1", "-Csymbol-mangling-version=v0", "--emit=llvm-ir", source, "-o", code)
        code.write_text(code.read_text().replace("emissionKind: FullDebug", "emissionKind: LineTablesOnly"))
        run("clang-22", code, "-Wl,--unresolved-symbols=ignore-all", "-o", self.folder / "app")
        dwarf = run("llvm-dwarfdump-22", self.folder / "app").stdout
        self.assertIn('"_get<usize>"', dwarf)
        self.assertNotIn("DW_AT_linkage_name", dwarf)
        self.assert_named_by_symbols(self.folder / "app", "3app6reader", 3)


class Packages(ConverterCase):
    def pack(self, version, *flags):
        program = programs.build_elf(self.folder, f"-gdwarf-{version}", "-gsplit-dwarf", compiler="clang-22")
        parts = sorted(self.folder.glob("*.dwo"))
        run("llvm-dwp-22", *flags, *parts, "-o", self.folder / "app.dwp")
        for part in parts:
            part.unlink()
        return program

    def test_string_offsets_promoted_to_64_bits(self):
        for version in 4, 5:
            with self.subTest(version=version):
                self.assert_is_the_program(self.convert(self.pack(version, "--dwarf64-str-offsets-promotion=always")))

    def test_offsets_that_wrap_at_4_gib(self):
        """A hole of 4 GiB before the units leaves the index as it is."""
        for version in 4, 5:
            with self.subTest(version=version):
                program, package = self.pack(version), self.folder / "app.dwp"
                content = bytearray(package.read_bytes())
                offset, size = handmade.section_spans(content)[".debug_info.dwo"]
                place = content.rindex(struct.pack("<QQ", offset, size))
                struct.pack_into("<QQ", content, place, len(content), 2**32 + size)
                with package.open("wb") as file:
                    file.write(content)
                    file.seek(2**32, 1)
                    file.write(content[offset:offset + size])
                self.assert_is_the_program(self.convert(program))
