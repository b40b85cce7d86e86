"""The programs and scripts in examples/, built as a user of the installed library would."""
import re
import shlex

from ship import machine
from support import agree, programs
from support.base import BUILD, LIBC, SOURCE, build_id, run, sanitizers
from support.mount import mounted_types

EXAMPLES = SOURCE / "examples"
SYSTEM = ("--debug-dir", "/usr/lib/debug")


def place_of(name, text):
    source = (EXAMPLES / name).read_text()
    return f"{name}:{1 + source[:source.index(text)].count(chr(10))}"


class Examples(machine.TestCase):
    def compile(self, name):
        libraries = machine.install(self.folder / "prefix") / "lib"
        flags = run("pkg-config", "--cflags", "--libs", "gsymfs", env={"PKG_CONFIG_PATH": f"{libraries}/pkgconfig"})
        run("gcc", "-g", "-O2", "-Wall", "-Wextra", "-Wconversion", "-Werror", EXAMPLES / f"{name}.c",
            *shlex.split(flags.stdout), *([f"-fsanitize={sanitizers()}"] if sanitizers() else []),
            f"-Wl,-rpath,{libraries}", "-o", self.folder / name)
        return self.folder / name

    def test_backtrace_names_its_own_lines_and_those_of_libc(self):
        program = self.compile("backtrace")
        self.assertRegex(run(program, self.mount(*SYSTEM).point).stdout,
                         rf"(?s)print_stack at {place_of('backtrace.c', 'backtrace(stack')} \(inlined\)\n"
                         rf"compare at {place_of('backtrace.c', 'print_stack();')}\n"
                         rf".*main at {place_of('backtrace.c', 'qsort(')}\n"
                         r"__libc_start_call_main at libc_start_call_main.h:\d+\n")
        self.assertIn("No such file", run(program, self.folder / "nothing", status=1).stderr)

    def test_convert_memory_turns_a_pipe_into_a_gsym(self):
        program = self.compile("convert_memory")
        done = run(program, input=self.program.read_bytes() + bytes(300_000), text=False)
        self.assertIsGsymOfProgram(done.stdout)
        self.assertEqual({name.split(".")[0] for name in done.stderr.decode().split()}, programs.FUNCTIONS)
        self.assertRegex(run(program, input="not a binary", status=1).stderr, "^convert_memory: .")

    def test_asan_report_has_no_columns_because_it_came_from_the_mount(self):
        def frames(point):
            report = run(EXAMPLES / "asan-report", point).stdout
            self.assertIn("heap-buffer-overflow", report)
            return re.findall(r"#[01] \w+ in (\w+) .*/(\S+)", report)[:2]

        wanted = [("put", place_of("overflow.c", "numbers[index]")), ("main", place_of("overflow.c", "put(numbers"))]
        self.assertEqual(frames(self.mount(*SYSTEM).point), wanted)
        self.assertEqual([(name, place.rsplit(":", 1)[0]) for name, place in frames(self.debug)], wanted)

    def test_walk_converts_libc_alone(self):
        mount = self.mount(*SYSTEM)
        done = run(EXAMPLES / "walk", mount.point)
        self.assertEqual(done.stderr, "")
        self.assertEqual(re.findall(r" (\d+) \w+ +\d+ +[\d:]+ .*libc.so.6.gsym\n", done.stdout),
                         [str(2**31 - 1), str(len(mount.gsym(LIBC).read_bytes()))])
        for text in f"id {build_id(LIBC)}", "What to do", "cache limit":
            self.assertIn(text, done.stdout)
        self.assertEqual(mount.conversions, 1)

    def test_quickstart_prints_what_the_dwarf_says_and_can_be_run_again(self):
        point = self.folder / "mnt"
        point.mkdir()
        first, second = (run(EXAMPLES / "quickstart", point, "--cache", self.cache,
                             env={"GSYMFS_BUILD": str(BUILD)}).stdout for _ in range(2))
        answer = re.search(r"^(0x\w+): .*\n( .*\n)+", first, re.M)
        self.assertIn(answer[0], second)
        address = int(answer[1], 16)
        self.assertEqual([int(line) for line in re.findall(r":(\d+)", answer[0])],
                         [frame.line for frame in agree.dwarf_answers(LIBC, [address])[address]])
        run(*re.search(r"To end it: +(.*)", first)[1].split())
        self.assertNotIn(str(point), mounted_types())
