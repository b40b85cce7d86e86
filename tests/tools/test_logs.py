"""`gsymfs symbolize` on real crashes, and on reports written around real addresses. llvm-symbolizer judges."""
import json
import lzma
import os
import re
import select
import shutil
import signal
import subprocess

from support.base import GSYMFS, build_id, gsymfs, run, symbol_address
from support.logs import NO_SOURCES, LogCase, found, function_size, judged, line_of, returns, symbolize

# As Linux's source spells them, for x86, ARM, PowerPC, s390, RISC-V, MIPS, SPARC, LoongArch, PA-RISC, m68k and ARC.
COUNTERS = ["IP: [<ffffffff8116ee94>] @", "[ 7.1] IP: @", "RIP: 0010:[<ff>]  [<ff>] @", "EIP is at @", "PC is at @",
            "NIP [c000000000012340] @", "--- interrupt: 700 at @", "Krnl PSW : 0704c00180000000 00000000001 (@)",
            "epc : @", "epc   : 80012340 @", "TPC: <@>", "era   : 9000000000 @", "ERA: 9000000000 @", "IAOQ[0]: @",
            "PC: [<00012340>] @", "[ERET  ]: @"]
RETURNS = ["LR is at @", "LR [c000000000012340] @", "ra    : 80012340 @", "RPC: <@>", "Dec 27 pc kernel:  @"]
DRIVER = """
void other(void);
volatile int state;
static __attribute__((noinline, used)) void twin(void) {
    other();
    %s
}
"""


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

    def test_other_architectures_faults(self):
        program = self.arm64_library()
        at = symbol_address(program, "dump") + 4
        offset, start, size = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", run("llvm-readelf-22", "-lW", program).stdout).groups()
        page = int(start, 16) & ~0xfff
        mapping = f"{0xaaaab0000000 + page:x}+{(int(start, 16) + int(size, 16) + 0xfff & ~0xfff) - page:x}"
        counter, in_file = 0xaaaab0000000 + at, at - int(start, 16) + int(offset, 16)
        arm64 = "app[7]: unhandled exception: DABT (lower EL), ESR 0x92000046, level 2 translation fault in arm64.so[%s]\n"
        registers = f"CPU: 1 PID: 7 Comm: app Not tainted\npc : {counter:016x}\nlr : {counter + 8:016x}\n"
        for log, count in [(arm64 % f"{in_file:x},{mapping}", 1), (arm64 % mapping + registers, 1),
                           (arm64 % f"{in_file:x},{mapping}" + registers, 2),
                           (f"app[7]: unhandled signal 11 code 0x1 at 0x0 in arm64.so[{mapping}]\nepc : {counter:016x} ra : 0 sp : 0\n", 1),
                           (f"app[7]: segfault (11) at 0 nip {counter:x} lr 10 code 1 in arm64.so[{mapping}]\n", 1)]:
            with self.subTest(log):
                self.assertEqual(self.frames(log, "--module", program), [judged(program, at)] * count)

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
                               *((form, [self.after]) for form in COUNTERS), *((form, [self.call]) for form in RETURNS),
                               ("[<c01>] (main) from [<c02>] (@)", [self.call]),
                               ("pc : @\nCall trace:\n @", [self.after] * 2),
                               ("pc : @\nCPU: 0 PID: 1 Comm: sh Not tainted\n @", [self.after, self.call])]:
            with self.subTest(form):
                self.assertEqual(self.frames(form.replace("@", self.frame()) + "\n", "--module", kernel), expected)

    def test_a_miss_in_another_format_does_not_hide_the_kernel(self):
        kernel = shutil.copy(self.app, self.folder / "vmlinux-6.1.0")
        log = f"    #0 0xffffffff81000123  (vmlinux+0x123)\n\nRIP: 0010:{self.frame()}\n"
        self.assertRegex(gsymfs("symbolize", "--module", kernel, input=log).stdout, r"RIP: .* => middle at ")

    def test_the_kernels_id_is_obeyed(self):
        kernel = shutil.copy(self.app, self.folder / "vmlinux")
        log = "CPU: 0 PID: 1 Comm: sh Not tainted 6.1.0 #1 %s\n " + self.frame() + "\n"
        self.assertEqual(self.frames(log % build_id(kernel), "--module", kernel), [self.call])
        self.assertIn("another ID", self.complaints(log % ("ab" * 20), "--module", kernel))

    def test_a_function_of_another_size_rules_the_kernel_out_for_its_report(self):
        kernel = shutil.copy(self.app, self.folder / "vmlinux")
        heading = "CPU: 0 PID: 1 Comm: sh Not tainted\n"
        log = f"{heading} {self.frame()}\n dump+0x4/0x999\n{heading} {self.frame()}\n bpf_prog_1+0x4/0x20\n"
        self.assertEqual(self.frames(log, "--module", kernel), [[], [], self.call, []])

    def test_a_function_that_lto_has_renamed(self):
        kernel = self.folder / "vmlinux"
        run("llvm-objcopy-22", "--redefine-sym", "main=main.llvm.123", self.app, kernel)
        self.assertEqual(self.frames(f" {self.frame()}\n", "--module", kernel), [self.call])

    def test_arm64_names_a_call_at_a_functions_end_by_the_next(self):
        kernel = self.arm64_library()
        start = symbol_address(kernel, "next")
        log = "".join(f" {name}+0x0/{function_size(kernel, name):#x}\n" for name in ("next", "fail"))
        self.assertEqual(self.frames(log, "--module", f"vmlinux={kernel}"),
                         [judged(kernel, start - 1), judged(kernel, symbol_address(kernel, "fail"))])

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
        records = self.records(f"#0 0x1 (/absent+{self.back:#x}){self.sanitizer_line()}\n", "--module", self.app)
        self.assertEqual([found(record["frames"]) for record in records], [[], self.call])

    def test_colour_codes_may_stand_anywhere(self):
        line = f"{self.app}(+{self.back:#x})[{0x550000 + self.back:#x}]"
        log = "".join(f"{line[:place]}\033[1;3{place % 8}m{line[place:]}\n\n" for place in range(len(line)))
        self.assertEqual(self.frames(log), [self.call] * len(line))

    def test_a_stack_on_one_line_is_answered_in_place(self):
        line = f"{self.app}(+{self.back:#x})[{0x550000 + self.back:#x}]"
        stack = f"it \"died\"\r\n\t\033[31m{line}\033[0m\r\n{line}\n{line}"
        answer = symbolize(stack).stdout.decode().replace("[inlined]\r\n", "[inlined]\n")
        self.assertEqual(answer.count(" => main at"), 3)
        inner = lambda text: json.dumps({"level": "é", "stack": text, "at": 1})
        for wrap, unwrap in [(inner, lambda text: json.loads(text)["stack"]),
                             (lambda text: inner(text).replace("/", "\\/").replace("+", "\\u002B"), lambda text: json.loads(text)["stack"]),
                             (lambda text: json.dumps({"log": inner(text) + "\n"}), lambda text: json.loads(json.loads(text)["log"])["stack"]),
                             (lambda text: json.dumps(text.split("\n")), lambda text: "\n".join(json.loads(text))),
                             (lambda text: json.dumps({"frames": text.split("\n")}, indent=2), lambda text: "\n".join(json.loads(text)["frames"])),
                             (lambda text: "level=error msg=" + json.dumps(text), lambda text: json.loads(text[16:]))]:
            with self.subTest(wrap(stack)):
                output = symbolize(wrap(stack) + "\n").stdout
                self.assertEqual(unwrap(output.decode()), answer)
                self.assertEqual(symbolize(output).stdout, output)
        self.assertEqual([found(record["frames"]) for record in self.records(f"{line},{line};{line}\n")], [self.call] * 3)
        added = symbolize(line).stdout.decode().removeprefix(line).replace("\n       ", "")
        self.assertRegex(symbolize(f"{line} {line}\n").stdout.decode(), re.escape(f"{line}{added} {line} => middle"))

    def test_quotes_in_a_name_do_not_end_a_json_string(self):
        renamed = self.folder / "renamed"
        run("llvm-objcopy-22", "-g", "--redefine-sym", 'main=a"b\\c', self.app, renamed)
        output = symbolize(json.dumps({"message": f"#0 0x1 ({renamed}+{self.back:#x})"})).stdout
        self.assertIn(' => a"b\\', json.loads(output)["message"])

    def test_whatever_is_left_undone_is_explained(self):
        line = self.sanitizer_line()
        for log, advice in [("", "no frame"), ("all is well\n", "no frame"), (line.encode("utf-16"), "iconv"),
                            ("x" * 20000 + line, "too long"), ("x" * (5 << 20) + line, "too long"),
                            ("    #3 0x7f0012345678  (<unknown module>)\n", "in no file"),
                            ("#3  0x00007f0012345678 n/a (n/a + 0x0)\n", "in no file"),
                            ("#3  0x00007f0012345678 n/a (/tmp/a.out)\n", "--core"),
                            ("[0x7f0012345678]\n", "--maps"), (line[:-9], "damaged or cut"), (f"{line} user => bob", "taken as done")]:
            with self.subTest(log[:80]):
                self.assertRegex(symbolize(log).stderr.decode(), rf"\Agsymfs: .*{advice}.*\n\Z")
        self.assertEqual(symbolize(line).stderr, b"")
        self.assertIn("no frame is in --module", self.complaints("#0 0x1 (/other+0x10)\n", "--module", self.app))

    def test_an_output_file_is_whole_or_untouched(self):
        log = self.write("log", self.sanitizer_line())
        answer = symbolize(log.read_text()).stdout.decode()
        gsymfs("symbolize", log, self.folder / "absent", "-o", log, status=1)
        self.assertEqual(log.read_text(), self.sanitizer_line())
        log.chmod(0o600)
        self.assertEqual(gsymfs("symbolize", log, "-o", log).stdout, "")
        self.assertEqual(log.stat().st_mode & 0o777, 0o600)
        self.assertEqual((log.read_text(), os.listdir(self.folder)), (answer, ["log"]))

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
