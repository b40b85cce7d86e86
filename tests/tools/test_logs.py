"""`gsymfs symbolize` on real crashes, and on reports written around real addresses. llvm-symbolizer judges."""
import json
import lzma
import os
import pathlib
import re
import select
import shutil
import signal
import subprocess
import tempfile

from support import apple
from support.base import GSYMFS, TestCase, build_id, gsymfs, run, symbol_address

PROGRAM = r"""
#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int *volatile place;
__attribute__((noinline)) void dump(const char *how) {
    void *frames[8];
    int count = backtrace(frames, 8);
    if (!strcmp(how, "fd"))
        backtrace_symbols_fd(frames, count, 1);
    else if (!strcmp(how, "text"))
        for (int i = 0; i < count; i++)
            puts(backtrace_symbols(frames, count)[i]);
    else if (!strcmp(how, "trap"))
        __builtin_trap();
    else {
        if (!strcmp(how, "freed"))
            free(place = malloc(4));
        *place = 1;
    }
}
static inline __attribute__((always_inline)) void middle(const char *how) {
    dump(how);
    place = 0;
}
int main(int count, char **words) {
    middle(words[1]);
    return 0;
}
"""
DRIVER = """
void other(void);
volatile int state;
static __attribute__((noinline, used)) void twin(void) {
    other();
    %s
}
"""
NO_SOURCES = {"GSYMFS_MOUNT": "/nonexistent"}


def line_of(text):
    return 1 + PROGRAM[:PROGRAM.index(text)].count("\n")


def judged(program, address):
    """The (function, file name, line) of each frame."""
    output = run("llvm-symbolizer-22", "--output-style=JSON", "--obj", program, hex(address)).stdout
    frames = [(frame["FunctionName"], os.path.basename(frame["FileName"]), frame["Line"])
              for frame in json.loads(output)[0]["Symbol"]]
    assert frames[0][2], output
    return frames


def found(frames):
    return [(frame["function"], os.path.basename(frame["file"]), frame["line"]) for frame in frames]


def symbolize(log, *flags):
    return gsymfs("symbolize", *flags, input=log.encode() if isinstance(log, str) else log, text=False,
                  env=NO_SOURCES, timeout=60)


def returns(program, callee):
    """The addresses that follow the calls of `callee`."""
    listing = run("llvm-objdump-22", "-d", "--no-show-raw-insn", program).stdout
    return [int(address, 16) for address in re.findall(rf"\t(?:callq?|bl)\s.*<{callee}.*>\n +(\w+):", listing)]


def function_size(program, name):
    return int(re.search(rf"^\w+ (\w+) \w {name}$", run("llvm-nm-22", "-S", program).stdout, re.M)[1], 16)


class LogCase(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.shared = pathlib.Path(tempfile.mkdtemp(prefix="gsymfs-test-")).resolve()
        cls.addClassCleanup(shutil.rmtree, cls.shared)
        (cls.shared / "app.c").write_text(PROGRAM)
        cls.app = cls.build("app")
        cls.back = returns(cls.app, "dump")[0]
        cls.call = judged(cls.app, cls.back - 1)
        cls.after = judged(cls.app, cls.back)
        assert cls.call != cls.after and len(cls.call) == 2

    @classmethod
    def build(cls, name, *flags, compiler="gcc"):
        output = cls.shared / name
        output.parent.mkdir(exist_ok=True)
        run(compiler, "-g", "-O1", "-Wl,--build-id", *flags, cls.shared / "app.c", "-o", output)
        return output

    def frames(self, log, *flags):
        """What --json finds. The text must say the same, keep the log, and not grow in a second run."""
        records = [json.loads(line) for line in symbolize(log, "--json", *flags).stdout.splitlines()]
        text = symbolize(log, *flags).stdout.decode()
        self.assertEqual(re.sub(r"( => [^\r\n]* \[inlined\][\r\n]+ +)* => [^\r\n]*", "", text), log)
        self.assertEqual(re.findall(r" => (.*?)(?: at |\r|$)", text, re.M),
                         [frame["function"] for record in records for frame in record["frames"]])
        self.assertEqual(symbolize(text, *flags).stdout.decode(), text)
        return [found(record["frames"]) for record in records]

    def complaints(self, log, *flags):
        done = symbolize(log, *flags)
        self.assertEqual(done.stdout.decode(), log)
        return done.stderr.decode()

    def sanitizer_line(self):
        return f"    #1 0x55b1eea8c05b  ({self.app}+{self.back - 1:#x}) (BuildId: {build_id(self.app)})"


class RealCrashes(LogCase):
    def test_sanitizers(self):
        for compiler, kind in ("gcc", "address"), ("clang-22", "address"), ("clang-22", "thread"):
            with self.subTest(compiler=compiler, kind=kind):
                app = self.build(f"{compiler}-{kind}", f"-fsanitize={kind}", compiler=compiler)
                log = run("setarch", "-R", app, "freed", status=None,
                          env={"ASAN_OPTIONS": "symbolize=0", "TSAN_OPTIONS": "symbolize=0"}).stderr
                first, second = re.findall(rf"#[01] .*{app.name}\+(0x\w+)\)", log)[:2]
                frames = self.frames(log, "--module", app)
                self.assertEqual(frames[:2], [judged(app, int(first, 16)), judged(app, int(second, 16))])
                self.assertEqual(frames[1][0], ("middle", "app.c", line_of("dump(how);")))

    def test_backtrace_symbols(self):
        for name, flags in {"pie": [], "fixed": ["-no-pie"], "exports": ["-rdynamic"],
                            "my files/both": ["-rdynamic", "-no-pie"]}.items():
            app = self.build(name, *flags)
            for how in "fd", "text":
                with self.subTest(name=name, how=how):
                    self.assertEqual(self.frames(run(app, how).stdout)[:2],
                                     [judged(app, returns(app, callee)[0] - 1) for callee in ("backtrace@", "dump")])

    def test_dmesg(self):
        for how, statement in ("null", "*place = 1"), ("trap", "__builtin_trap"):
            for flags in [], ["-no-pie"]:
                app = self.build(f"{how}{len(flags)}", *flags)
                line = self.kernel_line(app, how)
                old = re.sub(r"\[\w+,", "[", line)
                for log in line, old:
                    with self.subTest(log=log):
                        self.assertEqual(self.frames(log, "--module", app), [[("dump", "app.c", line_of(statement))]])
                self.assertIn("--module", self.complaints(line))
                self.assertIn("mapping's size", self.complaints(old.replace("+1000]", "+5000]"), "--module", app))

    def kernel_line(self, app, how):
        """The kernel's own line if it logs one that can be read, and else the same from a real fault."""
        with subprocess.Popen([app, how], cwd=self.folder) as process:
            self.assertLess(process.wait(), 0)
        logged = re.search(rf".*{app.name}\[{process.pid}\].* in .*\n", run("dmesg", status=None).stdout)
        if logged:
            return logged[0]
        self.write("report.c", r"""
            #define _GNU_SOURCE
            #include <signal.h>
            #include <stdio.h>
            #include <stdlib.h>
            static void report(int number, siginfo_t *about, void *state) {
                printf("%llx\n", ((ucontext_t *)state)->uc_mcontext.gregs[REG_RIP]);
                FILE *maps = fopen("/proc/self/maps", "r");
                for (int letter; (letter = getc(maps)) != EOF;)
                    putchar(letter);
                exit(0);
            }
            __attribute__((constructor)) static void begin(void) {
                struct sigaction action = {.sa_sigaction = report, .sa_flags = SA_SIGINFO};
                sigaction(SIGSEGV, &action, 0);
                sigaction(SIGILL, &action, 0);
            }""")
        run("gcc", "-shared", "-fPIC", "report.c", "-o", "report.so", cwd=self.folder)
        output = run(app, how, env={"LD_PRELOAD": str(self.folder / "report.so")}).stdout
        counter = int(output.split()[0], 16)
        start, end, offset = (int(word, 16) for word in re.search(rf"(\w+)-(\w+) r-xp (\w+) .*{app}", output).groups())
        where = f"in {app.name}[{counter - start + offset:x},{start:x}+{end - start:x}]"
        if how == "trap":
            return f"[ 7.1] traps: {app.name}[7] trap invalid opcode ip:{counter:x} sp:7ffc10 error:0 {where}\n"
        return f"[ 7.1] {app.name}[7]: segfault at 0 ip {counter:016x} sp 00007ffc10 error 6 {where} likely on CPU 1\n"


class Kernel(LogCase):
    def frame(self):
        return f"main+{self.back - symbol_address(self.app, 'main'):#x}/{function_size(self.app, 'main'):#x}"

    def test_only_return_addresses_move_back(self):
        kernel = shutil.copy(self.app, self.folder / "vmlinux-6.1.0")
        for form, expected in [("[<0>] @", [self.call]), ("[  1.5]  ? @", [self.call]),
                               (" [<ffffffff81000000>] @", [self.call]), ("RIP: 0010:@", [self.after]),
                               ("lr : @", [self.call]), (" @ (P)", [self.after]),
                               ("pc : @\nCall trace:\n @", [self.after] * 2),
                               ("pc : @\nCPU: 0 PID: 1 Comm: sh Not tainted\n @", [self.after, self.call])]:
            with self.subTest(form):
                self.assertEqual(self.frames(form.replace("@", self.frame()) + "\n", "--module", kernel), expected)

    def test_the_kernels_id_is_obeyed(self):
        kernel = shutil.copy(self.app, self.folder / "vmlinux")
        log = "CPU: 0 PID: 1 Comm: sh Not tainted 6.1.0 #1 %s\n " + self.frame() + "\n"
        self.assertEqual(self.frames(log % build_id(kernel), "--module", kernel), [self.call])
        self.assertIn("another ID", self.complaints(log % ("ab" * 20), "--module", kernel))

    def test_modules(self):
        sources = [self.write(f"{name}.c", DRIVER % body) for name, body in
                   [("one", "state = 1;"), ("two", "state = 1; state = 2;"), ("three", "state = 2; state = 3;")]]
        sources.append(self.write("init.c", '__attribute__((section(".init.text"))) int begin(int *p) { return *p; }\n'
                                            'void last(void) {}'))
        run("gcc", "-g", "-O1", "-fcommon", "-c", *sources, cwd=self.folder)
        module = self.folder / "my-fs.ko"
        run("ld", "-r", "--build-id", "one.o", "two.o", "three.o", "init.o", "-o", module, cwd=self.folder)
        packed = self.write("my-fs.ko.xz", lzma.compress(module.read_bytes()))
        small, large = (function_size(self.folder / name, "twin") for name in ("one.o", "two.o"))
        back = returns(self.folder / "one.o", "twin")[0]
        frame = f" twin+{back:#x}/{small:#x}"
        for file in module, packed:
            for label in "my_fs", f"my_fs {build_id(module)}":
                self.assertEqual(self.frames(f"{frame} [{label}]\n", "--module", file), [judged(module, back - 1)])
        self.assertEqual(self.frames("RIP: 0010:begin+0x0/0x1000 [my_fs]\n", "--module", module), [[("begin", "init.c", 1)]])
        for log, complaint in [(f" twin+{back:#x}/{large:#x} [my_fs]\n", "ambiguous"),
                               (f" twin+{back:#x}/0x999 [my_fs]\n", "of that size"),
                               (f"{frame} [my_fs {'ab' * 20}]\n", "another ID"),
                               (f"{frame} [other]\n", "in other:"), (f"{frame}\n", "in vmlinux:")]:
            self.assertIn(complaint, self.complaints(log, "--module", module))


class Reports(LogCase):
    def test_android(self):
        start = f"11-18 03:31:22.972  6376  6376 F DEBUG   :       #01 pc {self.back - 1:016x}  /data/app/~~a==/"
        for rest in ["lib/app (main+9)", "base.apk!app (offset 0x4000)",
                     f"base.apk (offset 0x4000) (f(int)+8) (BuildId: {build_id(self.app)})"]:
            self.assertEqual(self.frames(f"{start}{rest}\n", "--module", self.app), [self.call])

    def test_coredump(self):
        for app, base in (self.app, 0), (self.build("fixed", "-no-pie"), 0x400000):
            back = returns(app, "dump")[0]
            stack = "".join(f"  #{index}  0x00007f7b47eeb169 n/a (x + {back - base:#x})\n" for index in (0, 1))
            for words in "Module x with build-id", "Found module /bin/x with build-id:":
                log = f"{words} {build_id(app)}\n{stack}Process 9 (x) of user 0 dumped core.\n{stack}"
                self.assertEqual(self.frames(log, "--module", app), [judged(app, back), judged(app, back - 1), [], []])

    def apple_program(self):
        program = apple.build_program(self.folder, archs=("arm64", "x86_64"))
        bundle = apple.make_dsym(program)
        thin = self.folder / "thin"
        run("llvm-lipo-22", "-thin", "arm64", apple.dwarf_file(bundle), "-output", thin)
        start = symbol_address(thin, "_main")
        address = next(at for at in range(start + 4, start + 80, 4) if judged(thin, at) != judged(thin, at - 1))
        return bundle, apple.uuids(program)["arm64"], address - 2**32, judged(thin, address), judged(thin, address - 1)

    def test_apple_text(self):
        bundle, uuid, offset, exact, moved = self.apple_program()
        base = 0x100a34000
        first = f"0   My App 2      \t{base + offset:#018x} {base:#x} + {offset}\n"
        log = (f"Last Exception Backtrace:\n{first}\nThread 0 Crashed:\n{first}"
               f"1   My App 2      \t{base + offset:#018x} main + 4\n\nBinary Images:\n"
               f"  {base:#x} -   {base + 0xffff:#x} +My App 2 arm64  <{uuid}> /Applications/My App 2\n\nEOF\n")
        for prefix in "", "Dec 27 11:00:13 ci 77 ":
            self.assertEqual(self.frames(re.sub(r"(?m)^(?=.)", prefix, log * 2), "--module", f"{bundle}/"),
                             [moved, exact, moved] * 2)
        for pasted in log.replace("\n", "\r"), log.replace(" ", "\xa0"):
            self.assertEqual(self.frames(pasted, "--module", bundle), [moved, exact, moved])
        listed = log.replace(first, "(0x1 0x2)\n", 1)
        self.assertEqual(self.frames(listed, "--module", bundle), [exact, moved])
        self.assertIn("ab" * 16, self.complaints(log.replace(uuid, "ab" * 16), "--module", bundle))

    def test_apple_json(self):
        bundle, uuid, offset, exact, moved = self.apple_program()
        frame = {"imageOffset": offset, "imageIndex": 1}
        report = {"lastExceptionBacktrace": [frame], "threads": [{"frames": [frame, frame, {**frame, "imageIndex": 7}]}],
                  "usedImages": [{"size": 0}, {"name": "App", "uuid": uuid}]}
        for indent, prefix in (None, ""), (2, ""), (2, "[11:00:13] "):
            log = re.sub(r"(?m)^", prefix, '{"bug_type":"309"}\n' + json.dumps(report, indent=indent)) + "\n"
            text = symbolize(log * 2, "--module", bundle).stdout.decode()
            added = r'"symbolized":(\[.*?\]),'
            self.assertEqual([found(json.loads(frames)) for frames in re.findall(added, text)], [moved, exact, moved] * 2)
            self.assertEqual(re.sub(added, "", text), log * 2)
            self.assertEqual(symbolize(text, "--module", bundle).stdout.decode(), text)
            self.assertEqual(len(symbolize(log, "--json", "--module", bundle).stdout.splitlines()), 3)


class Stream(LogCase):
    def test_formats_mix_behind_any_prefix(self):
        offset = self.back - symbol_address(self.app, "main")
        lines = [self.sanitizer_line(), f"{self.app}(+{self.back:#x})[{0x550000 + self.back:#x}]",
                 f"#01 pc {self.back - 1:08x}  /system/bin/app", f"#1  0x00007f7b47eeb169 main (app + {self.back:#x})",
                 f"main+{offset:#x}/{function_size(self.app, 'main'):#x}", "no frame: reg[0x10] = 1 + 2"]
        modules = "--module", self.app, "--module", f"vmlinux={self.app}"
        self.assertEqual(self.frames("\n".join(lines).replace(" ", "\xa0"), *modules), [self.call] * 5)
        for form in ["%s\r\n", "%s\r", "%s\r\r\n", "10%%\r%s\n", "Dec 27 11:00:13 host app[12]: %s\n", "2026-12-27T11:00:13.1+01:00 %s\n",
                     "\033[1;31m%s\033[0m\n", "#12 3.4 %s\n", "web_1  | %s\n"]:
            with self.subTest(form):
                log = "".join(form % line for line in lines)
                self.assertEqual(self.frames(log, *modules), [self.call] * 5)

    def test_a_long_log_keeps_its_line_ends(self):
        line = self.sanitizer_line()
        alone = symbolize(f"{line}\n").stdout
        self.assertIn(b"[inlined]\n", alone)
        for end in "\r", "\r\n":
            self.assertTrue(symbolize((line + end) * 20000).stdout == alone.replace(b"\n", end.encode()) * 20000)

    def test_other_bytes_pass_unchanged(self):
        noise = self.random().randbytes(1 << 20) + b"+0x" * (1 << 20) + b"\n\0\n"
        line = self.sanitizer_line().encode()
        alone = symbolize(line).stdout
        self.assertRegex(alone, rb"=> main at \S+app.c:\d+\Z")
        self.assertTrue(symbolize(noise + line).stdout == noise + alone)

    def test_another_build_is_never_used(self):
        log = self.sanitizer_line().replace(build_id(self.app), "ab" * 20) + "\n"
        self.assertRegex(self.complaints(log * 2), rf"\Agsymfs: 2 frames left in {self.app}, ID (ab){{20}}: .*--module.*\n\Z")

    def test_a_later_frames_id_is_not_taken(self):
        self.assertIn("in /absent:", self.complaints(f"#0 0x1 (/absent+{self.back:#x}){self.sanitizer_line()}\n",
                                                     "--module", self.app))

    def test_an_id_supplies_a_name(self):
        log = f"#01 pc {self.back - 1:08x}  /system/bin/app\n"
        self.assertEqual(self.frames(log, "--scan", self.shared, "--module", build_id(self.app)), [self.call])

    def test_an_ambiguous_name_is_left_alone(self):
        other = self.build("other/app", "-O0")
        self.assertIn("ambiguous", self.complaints("#01 pc 00001150  /bin/app\n", "--module", self.app, "--module", other))

    def test_odd_paths_and_many_modules(self):
        os.mkfifo(self.folder / "pipe")
        paths = [self.folder / "pipe", "/dev/null", self.folder, *(f"{self.folder}/\a{n}" for n in range(5000))]
        complaints = self.complaints("".join(f"#0 0x1 ({path}+0x10)\n" for path in paths))
        self.assertIn("and 4803 more", complaints)
        self.assertNotIn("\a", complaints)

    def test_names_are_demangled_and_escaped(self):
        for name, shown in ("_ZN2ns4workEi", b"ns::work(int)"), ("a\033[2Jb", rb"a\x1b[2Jb"):
            renamed = self.folder / "renamed"
            run("llvm-objcopy-22", "-g", "--redefine-sym", f"main={name}", self.app, renamed)
            self.assertIn(b" => " + shown, symbolize(f"#0 0x1 ({renamed}+{self.back:#x})\n").stdout)

    def test_it_streams_and_reports_when_interrupted(self):
        with subprocess.Popen([GSYMFS, "symbolize"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
                              stderr=subprocess.PIPE, env={**os.environ, **NO_SOURCES},
                              preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
            for line, answer in ("0   App   0x0000000100a3c1f0 main + 4", b"main + 4"), (self.sanitizer_line(), b"=> middle"):
                process.stdin.write(f"{line}\n".encode())
                self.assertTrue(select.select([process.stdout], [], [], 30)[0])
                self.assertIn(answer, process.stdout.readline())
            process.send_signal(signal.SIGINT)
            self.assertEqual(process.wait(30), -signal.SIGINT)
            self.assertIn(b"1 frame left in App", process.stderr.read())

    def test_a_missing_file_is_a_failure(self):
        self.assertIn("absent", gsymfs("symbolize", self.folder / "absent", status=1).stderr)
        self.assertIn("absent", gsymfs("symbolize", "--module", self.folder / "absent", status=1, input="").stderr)
