"""Under `gsymfs run`, real tools print what they print with the symbolizers that it replaces."""
import glob
import os
import re
import tempfile

from support import stand_ins
from support.base import GSYMFS, KEPT, gsymfs, run
from support.stand_ins import LINKS

BUSY = """\
volatile unsigned long total;
static inline __attribute__((always_inline)) void add(unsigned long i) {
    total += i;
}
__attribute__((noinline)) void spin(void) {
    for (unsigned long i = 0; i < 300000000; i++)
        add(i);
}
int main(void) {
    spin();
    return 0;
}
"""

FAULTY = """\
#include <pthread.h>
#include <stdlib.h>
int shared_total;
namespace shop {
static inline __attribute__((always_inline)) int peek(volatile int *cell) {
    return *cell;
}
__attribute__((noinline)) void *count(void *) {
    shared_total++;
    return nullptr;
}
}
int main(int count, char **) {
    pthread_t thread;
    pthread_create(&thread, nullptr, shop::count, nullptr);
    shop::count(nullptr);
    pthread_join(thread, nullptr);
    int *volatile cell = (int *)malloc(sizeof(int));
    free(cell);
    return shop::peek(cell) + (2147483647 + count);
}
"""


def own_frames(report):
    """The function and line of each frame in the program's source, without the column."""
    return sorted(re.findall(r"#\d+ (?:0x\w+ in )?(.* \S*/faulty.cc:\d+)", report))


class Case(stand_ins.TestCase):
    def stock(self, *command, env=None, **options):
        return run(*command, env={"HOME": str(self.folder), **(env or {})}, cwd=self.folder, timeout=60,
                   **options)

    def with_gsymfs(self, *command, **options):
        """Yields the run without a mount, and then the run with one, which it must have used."""
        yield self.stock(GSYMFS, "run", "--mount", "no mount", *command, **options)
        mount = self.mount("--debug-dir", "/usr/lib/debug")
        yield self.stock(GSYMFS, "run", "--mount", mount.point.name, *command, **options)
        self.assertGreater(mount.conversions, 0)
        mount.stop()
        self.cache = self.cache.with_name(f"next-{self.cache.name}")

    def assertSameOutput(self, *command, wanted, lines=".*", **options):
        def kept(done):
            return re.findall(lines, re.sub(r" \(discriminator \d+\)", "", done.stdout))

        stock = self.stock(*command, **options)
        self.assertRegex("\n".join(kept(stock)), wanted)
        for done in self.with_gsymfs(*command, **options):
            self.assertEqual(kept(done), kept(stock))


class Run(Case):
    def test_flags_end_at_the_command_whose_status_is_kept(self):
        done = gsymfs("run", "sh", "-c", 'echo "$@"; exit 7', "sh", "--help", "--mount", "--", status=7)
        self.assertEqual(done.stdout, "--help --mount --\n")
        self.assertIn("no-such-tool", gsymfs("run", "no-such-tool", status=127).stderr)
        gsymfs("run", self.write("text", ""), status=126)
        gsymfs("run", status=2)

    def test_the_users_own_settings_stay(self):
        own = {"TSAN_OPTIONS": "verbosity=0", "ASAN_OPTIONS": "detect_leaks=0", "PPROF_TOOLS": "nm:/opt/nm",
               "JEPROF_TOOLS": "nm:/opt/nm"}
        printed = self.stock(GSYMFS, "run", "--mount=here", "--", "env", "-0", env=own).stdout
        found = dict(entry.split("=", 1) for entry in printed.split("\0")[:-1])
        for name, value in own.items():
            self.assertIn(value, found[name])
        self.assertRegex(found["PATH"], f"^{re.escape(str(LINKS))}:.*:{re.escape(os.environ['PATH'])}$")
        self.assertEqual(found["GSYMFS_MOUNT"], f"{self.folder}/here")


class Profilers(Case):
    def setUp(self):
        super().setUp()
        self.program = self.folder / "busy"
        run("gcc", "-g", "-O1", "-fno-omit-frame-pointer", self.write("busy.c", BUSY), "-o", self.program)

    def profile(self):
        self.stock(self.program, env={"LD_PRELOAD": "libprofiler.so.0", "CPUPROFILE": "cpu.prof",
                                      "CPUPROFILE_FREQUENCY": "1000"})
        # A pprof takes a name that is no file for a host's.
        self.assertTrue((self.folder / "cpu.prof").exists())
        return "cpu.prof"

    def test_perf(self):
        self.stock("perf", "record", "-o", "perf.data", "-e", "cpu-clock:u", "-F", "200", "--call-graph", "dwarf",
                   self.program)
        self.assertSameOutput("perf", "report", "-i", "perf.data", "--stdio", "--no-children", "-g", "none",
                              "-s", "srcline", wanted=r"busy.c:3", lines=r".*busy\.c.*")
        self.assertSameOutput("perf", "script", "-i", "perf.data", "--inline", "-F", "ip,sym,srcline",
                              wanted=r"busy.c:3 \(inlined\)", lines=r".*\n.*busy\.c.*")

    def test_pprof_of_gperftools(self):
        self.assertSameOutput("google-pprof", "--text", "--lines", self.program, self.profile(),
                              wanted=r"add \(inline\) .*busy.c:3", lines=r".*busy\.c.*")

    def test_jeprof_gets_lines_for_a_binary_without_dwarf(self):
        profile = self.profile()
        self.install(self.program)
        run("strip", "-g", self.program)
        command = ("jeprof", "--text", "--lines", self.program, profile)
        self.assertNotIn("busy.c:3", self.stock(*command).stdout)
        self.assertRegex(self.stock(GSYMFS, "run", "--mount", self.mount().point, *command).stdout,
                         r"add \(inline\) .*busy.c:3")

    def test_pprof_of_google(self):
        run("go", "build", "-o", self.folder / "pprof", "github.com/google/pprof",
            env={"GO111MODULE": "off", "GOPATH": "/usr/share/gocode"})
        self.assertSameOutput("./pprof", "-top", "-lines", self.program, self.profile(),
                              wanted=r"add .*busy.c:3 \(inline\)", lines=r".*busy\.c.*",
                              env={"PATH": f"/usr/lib/llvm-22/bin:{os.environ['PATH']}"})


class Sanitizers(Case):
    def reports(self, sanitizer):
        """Yields our reports, whose frames are those of the stock one."""
        program = self.folder / "faulty"
        run("clang++-22", "-g", "-O1", f"-fsanitize={sanitizer}", self.write("faulty.cc", FAULTY), "-o", program)
        options = {"status": None, "env": {"UBSAN_OPTIONS": "print_stacktrace=1:halt_on_error=1"}}
        stock = own_frames(self.stock(program, **options).stderr)
        self.assertTrue(stock)
        for done in self.with_gsymfs(program, **options):
            self.assertEqual(own_frames(done.stderr), stock)
            self.assertNotRegex(done.stderr, "gsymfs:|WARNING: .*symbolizer")
            yield done.stderr

    def test_address(self):
        for report in self.reports("address"):
            self.assertRegex(report, r"#0 0x\w+ in shop::peek\(int volatile\*\) \S*faulty.cc:6\n")

    def test_undefined_behaviour(self):
        for report in self.reports("undefined"):
            self.assertRegex(report, r"#0 0x\w+ in main \S*faulty.cc:20\n")

    def test_thread_names_the_global(self):
        for report in self.reports("thread"):
            self.assertIn("Location is global 'shared_total' of size 4", report)


class Kernel(Case):
    def scripts(self):
        """They come after a gigabyte of other sources, so they are kept."""
        source = min(glob.glob("/usr/src/linux-source-*.tar.xz"))
        top = os.path.basename(source).removesuffix(".tar.xz")
        kept = KEPT / f"{top}-{os.path.getsize(source)}"
        if not kept.exists():
            KEPT.mkdir(parents=True, exist_ok=True)
            unfinished = tempfile.mkdtemp(dir=KEPT)
            run("tar", "-xf", source, "-C", unfinished, "--use-compress-program=xz -T0", "--occurrence",
                f"{top}/scripts/decode_stacktrace.sh", f"{top}/scripts/faddr2line")
            os.rename(unfinished, kept)
        return kept / top / "scripts"

    def test_decode_stacktrace_and_faddr2line(self):
        scripts = self.scripts()
        script = f"{scripts}/decode_stacktrace.sh"
        kernel = self.build("vmlinux")
        self.build("debug/shop.ko", "-c")
        trace = ("[ 1.0] Call Trace:\n[ 1.1]  plain+0x3/0x20\n[ 1.2]  ? early+0x2/0xa\n"
                 "[ 1.3]  main+0x4/0x30 [shop]\n[ 1.4]  unknown+0x4/0x30\n")
        self.assertSameOutput("bash", script, kernel, self.folder, self.debug, input=trace,
                              wanted=r"(?s)plain \(app.cc:4 app.cc:7\).*main \(app.cc:19\) shop")
        # Linux 6.12's heeds LLVM=1, and then waits for an echo that LLVM 22 does not give.
        command = ("bash", f"{scripts}/faddr2line", kernel, "plain+0x3")
        stock = self.stock(*command).stdout
        self.assertRegex(stock, r"(?s)app.cc:4.*inlined by.*app.cc:7")
        env = {"LLVM": "1", "PATH": f"/usr/lib/llvm-22/bin:{os.environ['PATH']}"}
        self.assertEqual(self.stock(GSYMFS, "run", *command, env=env).stdout, stock)
