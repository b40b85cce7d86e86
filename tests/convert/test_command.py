"""`gsymfs convert` itself: its output file, its report, and many inputs at once."""
import json
import os
import pty
import resource
import select
import signal
import subprocess
import time

from convert.checks import ConverterCase
from support import apple, programs
from support.base import GSYMFS, build_id, gsymfs, run


def limit_file_size():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


class Case(ConverterCase):
    def setUp(self):
        super().setUp()
        self.program = programs.build_elf(self.folder / "build")
        self.plain = self.convert(self.program)


class OneInput(Case):
    def test_report_for_people(self):
        text = gsymfs("convert", self.program, "-o", self.next_output()).stdout
        for pattern in ("quality: +full", f"build ID: +{build_id(self.program)}", f"debug: +{self.program}",
                        "units: +2", "split units: +0"):
            self.assertRegex(text, f"(?m)^{pattern}$")
        self.assertEqual(gsymfs("convert", self.program, "-o", self.next_output(), "-q").stdout, "")

    def test_one_thread_makes_all_the_time_serial(self):
        packed = self.folder / "packed"
        run("objcopy", "--compress-debug-sections=zlib", self.program, packed)
        for source, inflates in (self.program, False), (packed, True):
            report = self.convert(source, "--threads", "1").report
            # Each figure is rounded to six digits.
            total = sum(report["seconds"].values())
            self.assertAlmostEqual(report["serial_seconds"]["one_thread"], total, delta=total * 2e-5)
            self.assertEqual(report["serial_seconds"]["inflating"] > 0, inflates)

    def test_standard_output(self):
        self.assertEqual(gsymfs("convert", self.program, "-o", "-", text=False).stdout, self.plain.content)

    def test_output_is_replaced_whole_or_not_at_all(self):
        output = self.write("out/a.gsym", "old")
        done = gsymfs("convert", self.program, "-o", output, status=1, preexec_fn=limit_file_size)
        self.assertIn(f"{output}: cannot write", done.stderr)
        self.assertEqual((os.listdir(output.parent), output.read_text()), (["a.gsym"], "old"))
        with output.open() as old:
            gsymfs("convert", self.program, "-o", output)
            self.assertEqual((old.read(), output.read_bytes()), ("old", self.plain.content))

    def test_input_is_never_overwritten(self):
        before = self.program.read_bytes()
        self.assertIn("it is an input", gsymfs("convert", self.program, "-o", self.program, status=1).stderr)
        self.assertEqual(self.program.read_bytes(), before)

    def test_wrong_usage(self):
        for words, message in (([], "give either -o"), (["-o", "a", self.program], "-o takes one input"),
                               (["-o", "a", "--no-inlines"], "did you mean --no-inline"),
                               (["-o", "a", "-json"], "did you mean --json"), (["-o", "--json"], "needs a value"),
                               (["-o", "a", "--gsym-version", "3"], "needs 1|2"),
                               (["-o", "a", "--no-dwarf", "--no-symbols"], "nothing to convert")):
            self.assertIn(message, gsymfs("convert", self.program, *words, status=2, cwd=self.folder).stderr)


class ManyInputs(Case):
    def outputs_in(self, folder):
        return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())

    def test_tree_is_mirrored_and_failures_are_summed_up(self):
        content = self.program.read_bytes()
        for name, body in ("bin/app", content), ("lib/a b.so", content), ("bin/cut", content[:999]), ("notes", b"text"):
            self.write(f"tree/{name}", body)
        (self.folder / "tree/loop").symlink_to(".")
        apple.make_dsym(apple.build_program(self.folder / "mac", archs=["arm64", "x86_64"])).rename(
            self.folder / "tree/App.dSYM")
        out = self.folder / "out"
        done = gsymfs("convert", self.folder / "tree", "--recursive", "--output-dir", out, "--json", status=1)
        self.assertEqual(self.outputs_in(out),
                         ["App.dSYM.arm64.gsym", "App.dSYM.x86_64.gsym", "bin/app.gsym", "lib/a b.so.gsym"])
        self.assertEqual((out / "bin/app.gsym").read_bytes(), self.plain.content)
        self.assertRegex(done.stderr, "tree/bin/cut: truncated.*\n4 converted, 1 failed\n$")
        self.assertEqual(sorted("error" in json.loads(line) for line in done.stdout.splitlines()), [False] * 4 + [True])

    def test_two_inputs_never_share_an_output(self):
        twin = self.write("twin/app", self.program.read_bytes())
        done = gsymfs("convert", self.program, twin, "--output-dir", self.folder / "out", status=1)
        self.assertIn("would be written to app.gsym too", done.stderr)

    def test_folder_needs_recursive(self):
        done = gsymfs("convert", self.program.parent, "--output-dir", self.folder / "out", status=1)
        self.assertIn("a folder", done.stderr)

    def test_bar_is_drawn_on_a_terminal_once_work_takes_long(self):
        out = self.folder / "out"
        out.mkdir()
        for name in "ab":
            os.mkfifo(out / f"{name}.gsym")
        inputs = [self.write(name, self.program.read_bytes()) for name in "abc"]
        terminal, device = pty.openpty()
        self.addCleanup(os.close, terminal)
        self.addCleanup(os.close, device)
        with subprocess.Popen(["timeout", "120", GSYMFS, "convert", *inputs, "--output-dir", out, "--jobs", "1"],
                              stdout=subprocess.DEVNULL, stderr=device) as process:
            # The first output shows that the work has begun, however slowly the program started.
            for name, seconds in ("a", 0), ("b", 2):
                time.sleep(seconds)
                self.assertEqual(run("cat", out / f"{name}.gsym", text=False, timeout=60).stdout, self.plain.content)
        self.assertEqual(process.returncode, 0)
        self.assertTrue(select.select([terminal], [], [], 10)[0])
        self.assertRegex(os.read(terminal, 4096).decode(), r"\[#+ +\] 2 of 3")
