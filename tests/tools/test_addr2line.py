"""`gsymfs addr2line` answers as GNU addr2line does."""
import re
import select
import subprocess

from support import stand_ins
from support.base import gsymfs, run, symbol_address
from support.stand_ins import LINKS, code_addresses


class Addr2line(stand_ins.TestCase):
    def assertAsGnu(self, *words, lines=(), status=0):
        text = "".join(f"{line}\n" for line in lines)
        wanted = run("addr2line", *words, input=text, cwd=self.folder, status=status).stdout
        answer = self.ours("addr2line", *words, input=text, status=status).stdout
        self.assertEqual(answer, re.sub(r" \(discriminator \d+\)", "", wanted), words)
        return answer

    def test_each_flag_alone_combined_and_abbreviated(self):
        program = self.build()
        lines = [*(f"{address:x}" for address in code_addresses(program)), "0", "0xffffffffffffffff", ",", ""]
        self.write("flags", "-f\n--inlines '-p'")
        for flags in ("", "-a", "-f", "-i", "-p", "-s", "-afi", "-afipsC", "-fp", "-ip", "-fCr", "-fCrR", "@flags",
                      "--addresses --functions --inlines --pretty-print --basenames --demangle", "--add --fun --pre",
                      "-f --demangle=gnu-v3", "-f --demangle=none", "-f --demangle=rust", "-f --demangle=java",
                      "-f -b elf64-x86-64", "-fC --no-recurse-limit"):
            self.assertIn("app.cc:4", self.assertAsGnu(*flags.split(), "-e", program, lines=lines))

    def test_addresses_as_arguments_and_a_out_by_default(self):
        address = symbol_address(self.build("a.out"), "plain")
        self.assertIn("plain", self.assertAsGnu(hex(address), "-fi", f"{address + 1:X}", "1"))
        self.assertAsGnu("-ifea.out", f"{address:016x}")
        self.assertAsGnu("--exe=a.out", lines=[f"  {address:x}\r", f"{address:x}: more"])
        self.assertEqual(gsymfs("addr2line", "-f", hex(address), cwd=self.folder, env=self.env).stdout,
                         self.assertAsGnu("-f", hex(address)))

    def test_symbols_with_offsets(self):
        lines = ["plain", "plain+0x4", "plain + 10", "early+0", "_ZN4shop5twiceIiEET_S1_+1", "missing+4"]
        self.assertIn("shop::twice", self.assertAsGnu("-afiCe", self.build(), lines=lines[:-1]))
        self.assertAsGnu("-fe", "app", lines=[*lines, "early"])

    def test_32_bit_addresses(self):
        program = self.build("app", "-m32")
        address = symbol_address(program, "early")
        self.assertIn("early", self.assertAsGnu("-afe", program, hex(address), hex(address + (1 << 32)), "1"))

    def test_sections_and_object_files(self):
        offsets = [hex(offset) for offset in (*range(12), 0x10000)]
        for program in self.build(), self.build("app.o", "-c"):
            self.assertIn("plain", self.assertAsGnu("-afie", program, "-j", ".text", *offsets))
            self.assertAsGnu("-e", program, "-j", ".missing", "0", status=1)
        self.assertIn("early", self.assertAsGnu("-afie", "app.o", "--section=.init.text", *offsets))
        self.assertIn("plain", self.assertAsGnu("-afie", "app.o", *offsets))

    def test_a_name_in_an_object_file_is_sought_in_its_own_section(self):
        """GNU's looks in .text for all of them, so it is told the section."""
        self.build("app.o", "-c")
        self.assertEqual(self.ours("addr2line", "-afe", "app.o", "early+2").stdout,
                         self.assertAsGnu("-afe", "app.o", "-j", ".init.text", "2"))

    def test_files_without_lines_or_names(self):
        program = self.build("app", "-g0")
        run("strip", "--strip-symbol=app.cc", program)  # GSYM does not keep the file symbols.
        words = [hex(symbol_address(program, name)) for name in ("plain", "counter")]
        self.assertEqual(self.assertAsGnu("-fe", program, *words), "plain\n??:?\n??\n??:0\n")
        run("strip", program)
        self.assertEqual(self.assertAsGnu("-fe", program, lines=words), "??\n??:0\n" * 2)

    def test_bad_usage_and_bad_files_fail(self):
        self.build()
        for words, named in (("-e missing", "missing"), ("-e app.cc", "app.cc"), ("", "a.out"), ("-e app -z", "-z"),
                             ("-e app --demangle=zork", "zork"), ("-e app -b zork", "zork"),
                             ("-e app --zork", "--zork"), ("-e", "-e")):
            self.assertAsGnu(*words.split(), status=1)
            self.assertIn(named, self.ours("addr2line", *words.split(), input="", env={"PATH": ""},
                                           status=1).stderr)
        self.assertIn("--inlines", self.ours("addr2line", "-f", "-C", "-e", "missing", "--help").stdout)

    def test_a_refused_flag_goes_to_the_real_tool(self):
        self.assertEqual(self.ours("addr2line", "--zork", status=1).stderr, run("addr2line", "--zork", status=1).stderr)

    def test_a_stub_has_the_line_of_a_miss_as_perf_needs(self):
        program = self.folder / "caller"
        run("gcc", "-g", self.write("caller.c", "int getpid(void);\nint main(void) { return getpid(); }"), "-o", program)
        stub = re.search(r"^(\w+) <getpid@plt>", run("objdump", "-d", program).stdout, re.M)[1]
        self.assertEqual(self.ours("addr2line", "-fe", program, stub).stdout,
                         "getpid@plt\n" + run("addr2line", "-e", program, stub).stdout)

    def test_each_answer_comes_before_the_next_question_and_from_the_mount(self):
        program, mount = self.build(), self.mount()
        question = f"{symbol_address(program, 'plain'):016x}\n,\n".encode()
        wanted = run("addr2line", "-e", program, "-i", "-f", input=question, text=False).stdout
        with subprocess.Popen([LINKS / "addr2line", "-e", program, "-i", "-f"], stdin=subprocess.PIPE, bufsize=0,
                              stdout=subprocess.PIPE, env={"GSYMFS_MOUNT": str(mount.point)}) as tool:
            for _ in range(3):
                tool.stdin.write(question)
                self.assertTrue(select.select([tool.stdout], [], [], 30)[0])
                self.assertEqual(tool.stdout.read(4096), wanted)
        self.assertEqual(mount.conversions, 1)
