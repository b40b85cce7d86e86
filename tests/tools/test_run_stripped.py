"""Under `gsymfs run`, tools that read DWARF themselves get it for stripped binaries, and lose nothing."""
import os
import re
import shutil
import signal
import subprocess
import time
import urllib.error
import urllib.request

from support import base, mount
from support.base import GSYMFS, gsymfs, run, wait_until
from support.servers import MockServer, is_listening

SOURCE = """\
#include <stdlib.h>
volatile long total;
static inline __attribute__((always_inline)) void add(long amount) {
    total += *(volatile long *)amount;
}
__attribute__((noinline)) void spin(long rounds) {
    for (long i = 0; i < rounds; i++)
        total += labs(i);
    for (long i = 0; i < 4 * rounds + 1; i++)
        add(rounds ? (long)&total : 0);
}
int main(int count, char **words) {
    spin(count > 1 ? atol(words[1]) : 0);
    return 0;
}
"""
# It makes a stub jump to itself, given the address of that stub's slot.
STUCK_IN_STUB = """\
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>
static void leave(int signal) { _exit(0); }
int main(int count, char **words) {
    signal(SIGVTALRM, leave);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 30000}, NULL);
    *(void *volatile *)strtoul(words[1], NULL, 16) = getppid;
    return getppid();
}
"""
README = base.SOURCE / "README.md"
BACKTRACE = r"(?s)\badd\b[^\n]*app\.c:4\b.*\bspin\b[^\n]*app\.c:10\b.*\bmain\b[^\n]*app\.c:13\b"
LLDB_SERVERS = "plugin.symbol-locator.debuginfod.server-urls"
GDB = ["gdb", "-batch", "-ex", "run", "-ex", "bt", "./app"]
LLDB = ["lldb-22", "-b", "-O", "settings set target.disable-aslr false", "-o", "run", "-k", "bt", "-k", "quit", "./app"]


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


def own_frames(script):
    """Those of the program's source and of its stubs."""
    return re.findall(r".*\n *(?:app\.c:\d+|stuck\[\w+\])", script)


class Case(mount.TestCase):
    """`app` is stripped, and only gsymfs is told of its debug file."""

    def setUp(self):
        super().setUp()
        self.whole, self.app = self.folder / "build/whole", self.folder / "app"
        run("gcc", "-g", "-fno-builtin", self.write("build/app.c", SOURCE),
            "-o", self.whole)
        run("objcopy", "--only-keep-debug", self.whole, self.folder / "build/app.debug")
        run("strip", self.whole, "-o", self.app)
        self.digits, self.full = self.install(self.folder / "build/app.debug")
        self.home, self.temporary = self.folder / "a home", self.folder / 'tmp "#1'
        self.temporary.mkdir()
        # Debian's lldb would ask Debian's server.
        self.write("a home/.lldbinit", f"settings clear {LLDB_SERVERS}\n")
        self.env = {"HOME": str(self.home), "XDG_CACHE_HOME": str(self.home / ".cache"), "TMPDIR": str(self.temporary)}
        self.flags = ["--debug-dir", self.debug]

    def use_mount(self):
        self.flags = ["--mount", self.mount().point]

    def stock(self, *command, **options):
        options = {"stdin": subprocess.DEVNULL, **options} if "input" not in options else options
        return run(*command, env=self.env, cwd=self.folder, timeout=120, **options)

    def ours(self, *command, **options):
        done = self.stock(GSYMFS, "run", *self.flags, *command, **options)
        self.assertEqual(list(self.temporary.iterdir()), [])
        return done

    def link_debug_file(self):
        run("objcopy", f"--add-gnu-debuglink={self.folder}/build/app.debug", self.app)


class Perf(Case):
    SCRIPT = ("script", "--inline", "-F", "ip,sym,dso,srcline", "--max-stack", "1")

    def record(self, *prefix, command=("./app", "10000000")):
        self.stock(*prefix, "perf", "record", "-o", "perf.data", "-e", "cpu-clock:u", "-F", "2000", "--no-bpf-event",
                   "--call-graph", "dwarf,1024", *command)

    def assertNamed(self, done):
        self.assertRegex(done.stdout, r"add\n *app\.c:4 \(inlined\)\n.* spin \(.*/app\)\n *app\.c:10\n")
        self.assertNotIn("gsymfs:", done.stderr)

    def test_it_names_functions_and_inlined_calls_with_and_without_a_mount(self):
        self.record(GSYMFS, "run", *self.flags)
        own = files_in(self.home / ".debug")
        self.assertIn(f"{str(self.app)[1:]}/{self.digits}/elf", own)
        self.assertNotIn("spin", self.stock("perf", *self.SCRIPT).stdout)
        self.assertNamed(self.ours("perf", *self.SCRIPT))
        self.assertNotIn(str(self.temporary), gsymfs("cache", "list").stdout)
        self.use_mount()
        (self.folder / "perf.data").rename(self.folder / "other name")
        self.assertNamed(self.ours("sh", "-c", f"perf {' '.join(self.SCRIPT)} --input='other name'"))
        report = self.ours(shutil.which("perf"), "report", "-i", "other name", "--stdio", "-g", "none", "-s", "sym")
        self.assertIn("[.] spin", report.stdout)
        self.assertEqual(files_in(self.home / ".debug"), own)

    def test_the_users_cache_and_settings_stay_in_use(self):
        self.write("a home/.perfconfig", f'[buildid]\ndir = "{self.home}/own #1"\n[report]\nsort_order = "srcline"\n')
        self.record(GSYMFS, "run")
        self.app.unlink()
        self.assertRegex(self.ours("perf", "report", "--stdio", "-g", "none").stdout, r"%  app\.c:4\b")
        self.assertRegex(self.ours("perf", "annotate", "--stdio", "-s", "spin").stdout, r"<spin>|labs@plt")
        self.ours("perf", "config", "report.children=false")
        self.assertIn("children = false", (self.home / ".perfconfig").read_text())
        (self.home / "own #1").rename(self.folder / "moved")
        self.assertNamed(self.ours("perf", "--buildid-dir", self.folder / "moved", *self.SCRIPT))

    def test_a_binary_with_dwarf_reads_as_without_us(self):
        self.record(command=(self.whole, "10000000"))
        stock = self.stock("perf", *self.SCRIPT).stdout
        self.assertRegex(stock, r"app\.c:4 \(inlined\)")
        self.assertEqual(own_frames(self.ours("perf", *self.SCRIPT).stdout), own_frames(stock))

    def test_a_stub_reads_as_without_us(self):
        program = self.folder / "stuck"
        run("gcc", "-g", "-fno-pic", "-no-pie", "-Wl,-z,norelro", self.write("stuck.c", STUCK_IN_STUB), "-o", program)
        self.record(command=(program, re.search(r"^(\w+) .*JUMP_SLO.* getppid", run("readelf", "-Wr", program).stdout, re.M)[1]))
        stock = own_frames(self.stock("perf", *self.SCRIPT).stdout)
        self.assertRegex(stock[-1], r"\(.*/stuck\)")
        self.assertEqual(own_frames(self.ours("perf", *self.SCRIPT).stdout), stock)

    def test_a_recording_with_no_ids_goes_by_the_files(self):
        self.record(command=("-B", "-N", "./app", "10000000"))
        self.assertIn("spin", self.ours("perf", "script", "--no-inline", "-F", "ip,sym").stdout)

    def test_a_full_debug_file_in_its_cache_is_kept(self):
        self.record()
        run("objcopy", "--redefine-sym", "spin=from_the_full_file", self.full,
            self.home / f".debug/.build-id/{self.digits[:2]}/{self.digits[2:]}/debug")
        self.assertIn("from_the_full_file", self.ours("perf", "script", "--no-inline", "-F", "ip,sym").stdout)

    def test_by_its_path_it_waits_for_a_slow_stand_in(self):
        # With no cache the stand-in downloads the file again, after `run` has.
        self.record()
        server = MockServer(self)
        delays = iter([0])
        server.offer(self.digits,
                     lambda handler: time.sleep(next(delays, 1.2)) or handler.send(self.full.read_bytes()))
        self.flags = ["--no-cache", "--debuginfod", server.url]
        self.assertNamed(self.ours(shutil.which("perf"), *self.SCRIPT))
        self.assertGreater(server.paths().count(f"/buildid/{self.digits}/debuginfo"), 1)

    def test_a_binary_with_symbols_keeps_them_and_gains_lines(self):
        source = self.write("build/app.c", SOURCE + 'void longer_alias(long) __attribute__((alias("spin")));\n')
        run("gcc", "-g", source, "-o", self.whole)
        self.install(self.whole)
        run("strip", "-g", self.whole, "-o", self.app)
        self.record()
        self.assertRegex(self.ours("perf", "script", "--no-inline", "-F", "ip,sym,srcline").stdout,
                         r"longer_alias\n *app\.c:4\n")

    def test_it_says_what_it_cannot_reach(self):
        self.record()
        self.assertIn("it reads a pipe", self.ours("perf", "script", input="", status=None).stderr)
        script = self.write("profile", f"#!/bin/sh\n{shutil.which('perf')} --version\n")
        self.assertIn("perf is not reached", self.ours("sh", script).stderr)
        self.flags = ["--no-cache"]
        self.assertRegex(self.ours("perf", "script", "-F", "ip,sym").stderr, "gsymfs: .*/app: .*no DWARF was found")


class Debuggers(Case):
    def test_each_gets_lines_through_the_mount_and_keeps_no_small_file(self):
        self.use_mount()
        self.assertNotIn("spin", self.stock(*GDB, "-ex", "gcore core").stdout)
        self.assertRegex(self.ours(*GDB).stdout, BACKTRACE)
        self.assertRegex(self.ours(*LLDB, status=None).stdout, BACKTRACE)
        self.assertRegex(self.ours("valgrind", "-q", "./app", status=-signal.SIGSEGV).stderr, BACKTRACE)
        stack = self.ours("sh", "-c", "eu-stack -i -s --core core -e app").stdout
        self.assertRegex(stack.replace("\n    ", " "), BACKTRACE)
        self.assertEqual([name for name in files_in(self.home) if "debuginfod" in name], [])

    def test_the_readmes_example(self):
        command, shown = re.search(r"^\$ gsymfs (run .* gdb .*)\n([^`]*)", README.read_text(), re.M).groups()
        self.assertRegex(self.stock(GSYMFS, *command.split()).stdout, "(?s)" + ".*".join(map(re.escape, shown.split("[…]"))))

    def test_valgrind_takes_it_despite_a_debug_link_and_a_proxy(self):
        self.link_debug_file()
        proxy = MockServer(self)
        self.env["http_proxy"] = proxy.url
        self.assertRegex(self.ours("valgrind", "-q", "./app", status=-signal.SIGSEGV).stderr, BACKTRACE)
        self.assertEqual(proxy.paths(), [])

    def test_go_gains_lines(self):
        source = self.write("main.go", "package main\n\nfunc main() {\n\tprintln()\n}\n")
        run("go", "build", "-ldflags=-s -w -B 0x0123456789abcdef0123456789abcdef01234567", "-o", self.app, source)
        self.assertRegex(self.ours("gdb", "-batch", "-ex", "info line main.main", "app").stdout, r'Line 3 of ".*main.go"')
        run("objcopy", "--remove-section=.note.gnu.build-id", self.app)
        self.assertIn("it has no build ID", self.ours("gdb", "-batch", "app").stderr)

    def test_lldb_keeps_the_binarys_own_symbols(self):
        run("strip", "-g", self.whole, "-o", self.app)
        done = self.ours("lldb-22", "-b", "-o", "image lookup -s total", "-o", "image lookup -vn spin", "./app")
        self.assertRegex(done.stdout, r"(?s)app`total.*LineEntry: .*app\.c:6")

    def test_exports_stay_callable_and_named(self):
        source = SOURCE + "int twice(int value) { return 2 * value; }\n"
        run("gcc", "-g", "-rdynamic", self.write("build/app.c", source), "-o", self.whole)
        self.install(self.whole)
        run("strip", self.whole, "-o", self.app)
        done = self.ours("gdb", "-batch", "-ex", "break main", "-ex", "run", "-ex", "print (int)twice(21)", "app")
        self.assertRegex(done.stdout, r"(?s)app\.c:13.*= 42\n")
        self.assertNotIn("more recent", done.stderr)
        done = self.ours(*LLDB[:4], "-o", "b main", "-o", "run", "-o", "p (int)twice(21)", "-o", "kill", "./app")
        self.assertRegex(done.stdout, r"(?s)app\.c:13.*\(int\) 42\n")
        self.assertNotIn("127.0.0.1", done.stdout)
        address = hex(base.symbol_address(self.whole, "total"))
        self.assertEqual(self.ours("eu-addr2line", "-S", "-e", "app", address).stdout.split()[0], "total")

    def test_functions_with_only_a_symbol_and_those_of_cxx_have_names(self):
        source = self.write("build/app.cc", "namespace shop { int total() { return 0; } }\nint main() { return shop::total(); }\n")
        run("gcc", "-g", source, "-o", self.whole)
        self.install(self.whole)
        run("strip", self.whole, "-o", self.app)
        address = base.symbol_address(self.whole, "_start")
        self.assertIn("_start in section", self.ours("gdb", "-batch", "-ex", f"info symbol {address}", "app").stdout)
        self.assertIn("app.cc:1", self.ours("lldb-22", "-b", "-o", "b shop::total", "./app").stdout)

    def test_gdb_runs_a_local_init_file_once_and_the_programs_flags_are_not_its_own(self):
        server = MockServer(self)
        server.offer(self.digits, self.full.read_bytes())
        self.write("a home/.gdbinit", f"set auto-load safe-path /\nset debuginfod urls {server.url}\nset debuginfod enabled on\n")
        self.write(".gdbinit", "shell echo ran >>count\n")
        self.assertIn("= 0", self.ours("gdb", "-batch", "-ex", "print total", "--args", "./app", "-n").stdout)
        self.assertEqual((self.folder / "count").read_text(), "ran\n")

    def assertHaveVariables(self):
        self.assertRegex(self.ours(*GDB).stdout, r"main \(count=")
        self.assertRegex(self.ours(*LLDB, status=None).stdout, r"main\(count=")

    def test_a_linked_debug_file_wins(self):
        self.link_debug_file()
        self.write(".debug/app.debug", self.full.read_bytes())
        self.assertHaveVariables()

    def test_the_users_slow_server_wins_and_fills_the_users_cache(self):
        server = MockServer(self)
        server.offer(self.digits, lambda handler: time.sleep(0.2) or handler.send(self.full.read_bytes()))
        self.env["DEBUGINFOD_URLS"] = server.url
        self.write("a home/.lldbinit", f"settings set {LLDB_SERVERS} {server.url}\n")
        self.assertHaveVariables()
        self.assertEqual((self.home / f".cache/debuginfod_client/{self.digits}/debuginfo").read_bytes(),
                         self.full.read_bytes())
        self.assertEqual(server.paths().count(f"/buildid/{self.digits}/debuginfo"), 1)
        source = self.folder / "build/app.c"
        server.offer(self.digits, SOURCE.encode(), f"source{source}")
        server.offer(self.digits, SOURCE.encode(), "source" + str(source).replace("/", "%2F").replace("%2F", "/", 1))
        source.unlink()
        self.assertIn("volatile long total;", self.ours("gdb", "-batch", "-ex", "list app.c:2", "app").stdout)

    def test_lldbs_own_cache_wins(self):
        server = MockServer(self)
        server.offer(self.digits, self.full.read_bytes())
        self.write("a home/.lldbinit", f"settings set {LLDB_SERVERS} {server.url}\n")
        self.stock("lldb-22", "-b", "./app")
        server.routes.clear()
        self.assertRegex(self.ours(*LLDB, status=None).stdout, r"main\(count=")

    def test_a_server_that_lacks_it_is_no_obstacle_and_one_that_gdb_turns_off_is_not_asked(self):
        server = MockServer(self)
        self.env["DEBUGINFOD_URLS"] = server.url
        self.write("a home/.gdbinit", "set debuginfod enabled off\n")
        self.assertRegex(self.ours(*GDB).stdout, BACKTRACE)
        self.assertEqual(server.paths(), [])
        self.write("a home/.gdbinit", "")
        self.assertRegex(self.ours(*GDB).stdout, BACKTRACE)
        self.assertIn(f"/buildid/{self.digits}/debuginfo", server.paths())
        self.assertEqual([path for path in self.home.rglob("debuginfo") if path.stat().st_size], [])


class Origins(Case):
    def test_another_users_link_does_not_redirect_a_stand_in(self):
        forged = self.folder / "forged"
        forged.write_bytes(self.whole.read_bytes().replace(b"spin\0", b"evil\0"))
        link = self.folder / "build/whole.gsymfs-origin"
        link.symlink_to(forged)
        question = "addr2line", "-f", "-e", self.whole, hex(base.symbol_address(self.whole, "spin"))
        self.assertEqual(gsymfs(*question).stdout.split()[0], "evil")
        os.lchown(link, 65534, 65534)
        self.assertEqual(gsymfs(*question).stdout.split()[0], "spin")


class Attendant(Case):
    def fake_tool(self, script):
        tool = self.write("bin/eu-stack", f"#!/bin/sh\n{script}\n")
        tool.chmod(0o755)
        return tool

    def test_the_tool_has_its_own_status_signals_and_descriptors(self):
        tool = self.fake_tool('ls /proc/self/fd; echo "$@"; exit 7')
        self.assertEqual(self.ours(tool, "a b", status=7).stdout, self.stock(tool, "a b", status=7).stdout)
        shutil.copy(shutil.which("grep"), tool)
        command = (tool, "-E", "^Sig(Ign|Blk)", "/proc/self/status")
        odd = {"preexec_fn": lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)}
        self.assertEqual(self.ours(*command, **odd).stdout, self.stock(*command, **odd).stdout)

    def test_only_the_tool_is_served_and_nothing_outlives_its_death(self):
        tool = self.fake_tool('echo "$DEBUGINFOD_URLS"; exec sleep 60')
        with subprocess.Popen([GSYMFS, "run", *self.flags, tool], env={**os.environ, **self.env}, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            self.addCleanup(process.kill)
            url, request = process.stdout.readline().strip(), f"/buildid/{self.digits}/debuginfo"
            with urllib.request.urlopen(url + request) as reply:
                self.assertEqual(reply.read(4), b"\x7fELF")
            for guess in url.rpartition("/")[0], url[:-1] + "x":
                self.assertRaises(urllib.error.HTTPError, urllib.request.urlopen, guess + request)
            self.assertEqual([path.stat().st_mode & 0o777 for path in self.temporary.iterdir()], [0o700])
            process.kill()
            self.assertEqual(process.communicate(timeout=30), ("", ""))
        self.assertEqual(list(self.temporary.iterdir()), [])
        wait_until(lambda: not is_listening(int(re.search(r":(\d+)/", url)[1])))

    def test_an_interrupt_from_the_terminal_does_not_end_the_relay(self):
        tool = self.fake_tool(f'trap "" INT; kill -INT 0; debuginfod-find debuginfo {self.digits}')
        self.assertIn(self.digits, self.ours(tool, start_new_session=True).stdout)

    def test_a_tool_that_cannot_be_reached_still_runs(self):
        self.env["TMPDIR"] = str(self.folder / "missing")
        done = self.ours(self.fake_tool('echo "[$DEBUGINFOD_URLS]"'))
        self.assertEqual(done.stdout, "[]\n")
        self.assertRegex(done.stderr, "eu-stack gets no debug files from gsymfs: cannot make .*missing")

    def test_a_tool_that_is_not_installed_does_not_seem_to_be(self):
        self.env["PATH"] = str(self.fake_tool("").parent)
        self.assertRegex(self.ours("/bin/sh", "-c", "command -v gdb; command -v eu-stack").stdout,
                         r"\A\S*/tools/eu-stack/eu-stack\n\Z")
