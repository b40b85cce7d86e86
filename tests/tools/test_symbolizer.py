"""`gsymfs symbolizer` answers as llvm-symbolizer does, but for what GSYM does not keep."""
import json
import re

from support import apple, stand_ins
from support.base import build_id, convert, gsymfs, run, symbol_address
from support.programs import objcopy
from support.samples import id_path
from support.stand_ins import LINKS, code_addresses


def as_gsym_has_it(text):
    """Takes out columns, discriminators, and where functions and variables are declared."""
    for pattern, replacement in (
            (r"(:\d+):\d+$", r"\1:0"), (r" \(discriminator \d+\)", ""), (r"^(\d+ \d+\n).*", r"\1??:?"),
            (r"^  (Function start (filename|line)|Discriminator).*\n", ""),
            (r'(Column: |"(Column|Discriminator|StartLine)": ?)\d+', r"\g<1>0"),
            (r'("StartFileName": ?)".*?"', r'\1""'),
            (r'("FunctionName": ?"[^"]*inner[^"]*",\s*"Line": ?\d+,\s*"StartAddress": ?)".*?"', r'\1""'),
            (r"^(.*inner.*\n  Filename.*\n)  Function start address.*\n", r"\1")):
        text = re.sub(pattern, replacement, text, flags=re.M)
    return text


class Symbolizer(stand_ins.TestCase):
    def assertAsLlvm(self, *words, lines=(), tool="llvm-symbolizer", env=None, status=0):
        options = {"input": "".join(f"{line}\n" for line in lines), "env": env, "status": status}
        wanted = run(f"{tool}-22", *words, cwd=self.folder, **options).stdout
        answer = self.ours(tool, *words, **options).stdout
        self.assertEqual(answer, as_gsym_has_it(wanted), words)
        return answer

    def test_flags_in_each_style(self):
        program = self.build()
        counter = symbol_address(program, "counter")
        lines = [*(f"CODE app {address:#x}" for address in code_addresses(program)), "app 1", "FRAME app 1",
                 f'DATA "app" {counter + 5:#x}', "DATA app 1", "app plain+4", "app missing", "", ",", "app"]
        for style in "LLVM", "GNU", "JSON":
            for flags in ("", "--no-inlines", "-apsC", "--inlining -demangle=false", "--inlining=false --no-demangle",
                          "--demangle --inlines --default-arch=x86_64", "--functions=short", "--verbose",
                          "--print-address --pretty-print --basenames", "--relative-address --cache-size=9"):
                with self.subTest(style=style, flags=flags):
                    self.assertIn("app.cc", self.assertAsLlvm(f"--output-style={style}", *flags.split(), lines=lines))
        self.assertNotIn("plain", self.assertAsLlvm("-pf=none", "--functions=none", lines=lines[:20]))

    def test_ways_to_name_a_module_and_an_address(self):
        program = self.build("an app")
        address = symbol_address(program, "plain")
        numbers = [hex(address), str(address), bin(address), f"0{address:o}"]
        for words in ["--obj=an app"], ["--obj", program], ["-e", program], ["-e=an app"], ["--exe", program]:
            self.assertEqual(self.assertAsLlvm(*words, *numbers).count("plain"), 4)
        self.assertAsLlvm("--output-style=JSON", "-e", program, *numbers)
        self.assertIn("plain", self.assertAsLlvm("-ae", program, "--adjust-vma=0x1000", hex(address + 0x1000)))
        self.assertAsLlvm(lines=[f'"an app" {address}', f"CODE 'an app' {address}\r", f'FILE:"an app" {address}'])
        self.assertIn("plain", self.assertAsLlvm("-e", self.build("app.o", "-c"), "0", "4", "0x10000"))

    def test_flags_from_the_variable_and_a_file(self):
        address = hex(symbol_address(self.build(), "plain"))
        self.write("flags", "--obj app\n-a")
        env = {"LLVM_SYMBOLIZER_OPTS": "--no-inlines  -p --output-style=GNU"}
        self.assertIn(" at ", self.assertAsLlvm("@flags", "--output-style=LLVM", address, env=env))

    def test_as_llvm_addr2line(self):
        lines = [*(f"{address:x}" for address in code_addresses(self.build())), "plain", "add"]
        for flags in "", "-f", "-afiC", "-pfis", "--output-style=JSON -fi":
            self.assertIn("app.cc", self.assertAsLlvm(*flags.split(), "-e", "app", lines=lines, tool="llvm-addr2line"))

    def test_llvm_addr2line_echoes_the_comma_that_ends_a_question(self):
        question = f"{symbol_address(self.build(), 'plain'):x}\n,\n"
        self.assertRegex(self.ours("llvm-addr2line", "-afipe", "app", input=question).stdout, r"app.cc:\d+\n,\n\Z")

    def test_debug_folders_and_ids_with_and_without_a_mount_that_lacks_them(self):
        whole = self.build("whole")
        digits, address = build_id(whole), hex(symbol_address(whole, "plain"))
        objcopy(whole, id_path(self.folder / "own", digits), "--only-keep-debug")
        objcopy(whole, self.folder / "app", "--strip-debug")
        for point in self.folder / "no mount", self.mount().point:
            self.env = {"GSYMFS_MOUNT": str(point)}
            for words in [f"app {address}"], [f"BUILDID:{digits} {address}"], [f"--build-id={digits}", address]:
                self.assertIn("app.cc:4", self.assertAsLlvm("--debug-file-directory", self.folder / "own", *words))

    def test_a_gsym_folder_gives_the_lines_of_a_stripped_file(self):
        whole = self.build("whole")
        address = hex(symbol_address(whole, "plain"))
        objcopy(whole, self.folder / "app", "--strip-debug")
        convert(whole, self.debug / "app.gsym")
        self.assertEqual(self.ours("llvm-symbolizer", "--gsym-file-directory", self.debug, f"app {address}").stdout,
                         self.assertAsLlvm(f"whole {address}"))

    def test_slices_of_a_universal_file(self):
        program = apple.build_program(self.folder, archs=("arm64", "x86_64"))
        bundle = apple.make_dsym(program).rename(self.debug / "App.dSYM")
        for arch in "arm64", "x86_64":
            address = int(re.search(r"(\w+) T _leaf", run("llvm-nm-22", f"--arch={arch}", program).stdout)[1], 16)
            for words in [f"App:{arch} {address}"], [f"--default-arch={arch}", f"App {address}"]:
                self.assertIn("first.c", self.assertAsLlvm(f"--dsym-hint={bundle}", *words))

    def test_a_module_that_cannot_be_opened_does_not_end_the_conversation(self):
        address = symbol_address(self.build(), "plain")
        lines = ["missing 1", "DATA missing 1", "app.cc 1", "BUILDID:abcdef0123456789 1", "BUILDID:zz 1", '"app 1',
                 f"app {address}"]
        self.assertIn("plain", self.assertAsLlvm(lines=lines))
        done = self.ours("llvm-symbolizer", "--output-style=JSON", input="missing 1\nmissing 2\n")
        self.assertIn("No such file", json.loads(done.stdout.splitlines()[0])["Error"]["Message"])
        self.assertEqual(done.stderr.count("missing"), 1)
        self.assertAsLlvm("--obj=missing", "1", status=1)

    def test_a_refused_flag_goes_to_the_real_tool(self):
        address = hex(symbol_address(self.build(), "plain"))
        words = ("--print-source-context-lines=1", "-e", "app")
        env = {"PATH": f"{LINKS}:/usr/lib/llvm-22/bin"}
        self.assertRegex(self.ours("llvm-symbolizer", *words, input=address, env=env).stdout, r"(?m)^\d+ >: ")
        self.assertIn("cannot be honoured", gsymfs("symbolizer", *words, env=env, status=1).stderr)

    def test_flags_that_cannot_be_honoured_are_errors_with_no_real_tool(self):
        self.build()
        for flag in ("--relativenames", "--skip-line-zero", "--print-source-context-lines=3",
                     "--dwp=app.dwp", "--use-symbol-table=false", "--output-style=XML", "--functions=long",
                     "--adjust-vma=x", "--inlines=maybe", "--zork", "-z", "--default-arch"):
            done = self.ours("llvm-symbolizer", "-e", "app", "1", flag, env={"PATH": str(LINKS)}, status=1)
            self.assertEqual(done.stdout, "")
            self.assertIn(flag.split("=")[0], done.stderr)
