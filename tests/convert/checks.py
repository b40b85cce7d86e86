"""Converting in a test, and reading the result with LLVM's tools."""
import functools
import json
import os
import re

from support import agree, programs
from support.base import TestCase, convert, gsymfs, run


@functools.lru_cache(maxsize=4)
def dump_of(path, _content):
    """LLVM is slow to start, and one file is often read for several facts."""
    return run("llvm-gsymutil-22", path).stdout


class Result:
    """A GSYM file, and the report of the conversion that made it."""

    def __init__(self, path, report=None):
        self.path, self.report = path, report

    @property
    def content(self):
        return self.path.read_bytes()

    @property
    def warnings(self):
        return {warning["kind"]: warning for warning in self.report["warnings"]}

    def dump(self):
        return dump_of(self.path, self.content)

    def header(self, field):
        return re.search(rf"^  {field} += (\w*)", self.dump(), re.M)[1]

    def functions(self):
        """The (start, end, name) of each record."""
        found = re.findall(r'^FunctionInfo @ \w+: \[(\w+) - (\w+)\) "(.*)"$', self.dump(), re.M)
        return [(int(start, 16), int(end, 16), name) for start, end, name in found]

    def names(self):
        return {name for _, _, name in self.functions()}

    def at(self, address):
        """The (function, file name, line) of each frame, innermost first."""
        return short(agree.gsym_answers(self.path, [address])[address])

    def answers(self):
        """The frames at every address of every function."""
        return agree.gsym_answers(self.path, [address for start, end, _ in self.functions()
                                              for address in range(start, end)])


def short(frames):
    return [(name, os.path.basename(file), line) for name, file, line in frames]


def name_only(name):
    return [(name, agree.NO_FILE, 0)]


class ConverterCase(TestCase):
    def setUp(self):
        super().setUp()
        self.outputs = 0

    def next_output(self):
        self.outputs += 1
        return self.folder / f"{self.outputs}.gsym"

    def convert(self, source, *flags, **options):
        output = self.next_output()
        report = convert(source, output, *flags, **options)
        gsymfs("verify", output)
        return Result(output, report)

    def convert_bytes(self, content, *flags, **options):
        return self.convert(self.write("input", content), *flags, **options)

    def assert_refused(self, source, kind, cause, *flags, culprit=None):
        """The conversion fails, writes nothing, and names the file and the cause."""
        output = self.next_output()
        done = gsymfs("convert", source, "-o", output, "--json", *flags, status=1, timeout=60)
        error = json.loads(done.stdout)["error"]
        self.assertRegex(error["message"], cause)
        self.assertIn(str(culprit or source), done.stderr)
        self.assertEqual(error["kind"], kind, error)
        self.assertFalse(output.exists())

    def assert_agrees(self, debug_file, result, arch=None, percent=100):
        outcome = agree.agreement(debug_file, result.path, arch)
        self.assertGreaterEqual(outcome.percent, percent, outcome)

    def assert_names_agree(self, debug_file, result, arch=None):
        outcome = agree.NameJudge(debug_file, arch).agreement(result.path)
        self.assertEqual(outcome.percent, 100, outcome)

    def assert_is_the_program(self, result):
        """It has the functions and the inlined calls that support.programs spells out."""
        self.assertLessEqual(programs.FUNCTIONS, result.names())
        self.assertIn(programs.LEAF_FRAMES, [short(frames) for frames in result.answers().values()])
        self.assertEqual(result.report["quality"], "full")

    def assert_same_with_any_threads(self, source, *flags):
        one = self.convert(source, "--threads", 1, *flags)
        self.assertTrue(one.content == self.convert(source, "--threads", 4, *flags).content)
        return one
