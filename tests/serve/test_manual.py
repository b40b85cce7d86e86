"""Each curl line of docs/http.md, run by a shell as written but for the port and the address that is looked up."""
import json
import re
import shutil

from support import agree, base, crashes, profiles, serve
from support.base import SOURCE, build_id, run, symbol_address
from support.crashes import FIRST, INNER, OUTER, WHOLE, calls_in
from support.logs import found, judged
from support.samples import sample_id

MANUAL = (SOURCE / "docs/http.md").read_text()
LINES = re.findall(r"^[ \t$]*(curl .*)", MANUAL, re.M)
MAIN = """
#include <execinfo.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
static void trace(void **unused) {
    void *frames[8];
    backtrace_symbols_fd(frames, backtrace(frames, 8), 1);
}
static void spin(void **unused) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
        for (volatile int i = 0; i < 100000; i++)
            ;
}
int main(int count, char **words) {
    outer(count < 2 ? first : strcmp(words[1], "trace") ? spin : trace);
}
"""


def chain_in(text):
    return [(name, int(line)) for name, line in re.findall(r" => (\w+) at \S*chain\.c:(\d+)", text)]


class Manual(serve.TestCase, crashes.CrashCase):
    """Each `judge_` method makes the input of its line, runs that, and checks the answer."""

    def setUp(self):
        super().setUp()
        self.app = self.build(MAIN)
        self.digits, self.address = build_id(self.app), symbol_address(self.full, "first")
        self.server = self.serve("--scan", self.full.parent)
        self.judges = {
            "/lookup .*addresses": self.judge_lookup, "/lookup .*offsets": self.judge_lookup,
            "/symbolize .*crash.log": self.judge_log, r"/symbolize\?format=json.*core": self.judge_core,
            "/symbolize .*cpu.pb.gz": self.judge_profile, r"/symbolize\?module=": self.judge_backtrace,
            "/upload": self.judge_upload, r"ID\.gsym$": self.judge_gsym, r"\.gsym\.json$": self.judge_report,
            r"\.gsym\.info$": self.judge_info, r"\.gsym\.debug$": self.judge_debug_file, r"ID-r\d+-v1\.gsym$": self.judge_gsym,
            "/lines/buildid/": self.judge_debug_file, "/health": self.judge_health, "/metrics": self.judge_metrics,
            "/misses": self.judge_misses}

    def curl(self, line, server=None):
        line = line.replace(":8002/", f":{(server or self.server).port}/").replace("0x1139", hex(self.address))
        return run("bash", "-c", line, cwd=self.folder, env={"ID": self.digits, "UPLOAD_TOKEN": serve.UPLOAD_TOKEN}).stdout

    def download(self, line):
        before = set(self.folder.iterdir())
        self.curl(line)
        path, = set(self.folder.iterdir()) - before
        return path

    def judge_lookup(self, line):
        """In this program an address is also the offset."""
        module, = json.loads(self.curl(line))["modules"]
        result, = module["results"]
        self.assertEqual((module["build_id"], found(result["frames"])), (self.digits, judged(self.full, self.address)))
        shown, = json.loads(re.search(r"```json\n(.*?)```", MANUAL, re.S)[1])["modules"]
        self.assertEqual((list(module), list(result["frames"][0])), (list(shown), list(shown["results"][0]["frames"][0])))

    def judge_log(self, line):
        checked = self.full.with_name("checked")
        run("clang-22", *crashes.FLAGS, "-fsanitize=undefined", "-fno-sanitize=null", "-Wl,--build-id", "-include", "chain.h",
            "chain.c", "main.c", "-o", checked, cwd=self.folder)
        self.assertEqual(self.server.upload(checked.read_bytes()).status, 200)
        self.write("crash.log", self.output(checked, env={"UBSAN_OPTIONS": "symbolize=0"}))
        stack, summary = self.curl(line).split("SUMMARY")
        self.assertEqual((chain_in(stack), chain_in(summary)), (sum(WHOLE, []), FIRST))

    def judge_core(self, line):
        self.core(self.app)
        self.assertEqual(calls_in("chain.c", map(json.loads, self.curl(line).splitlines())), WHOLE)

    def judge_profile(self, line):
        run(self.app, "spin", cwd=self.folder,
            env={"LD_PRELOAD": "libprofiler.so.0", "CPUPROFILE": "cpu.prof", "CPUPROFILE_FREQUENCY": "1000"})
        program = profiles.build_pprof(self.folder)

        def pprof(*words):
            return run(program, *words, cwd=self.folder, env={**profiles.LLVM, "HOME": str(self.folder)}).stdout

        def traces(*words):
            return re.findall(r"(\w+) \S*/(\w+\.c):(\d+)", pprof("-traces", "-lines", "-show=main.c|chain.c", *words))

        pprof("-symbolize=none", "-proto", "-buildid", self.digits, "-output=cpu.pb.gz", "cpu.prof")
        self.curl(line)
        wanted = traces("-symbolize=local", self.full, "cpu.pb.gz")
        self.assertIn("spin", [name for name, _, _ in wanted])
        self.assertCountEqual(traces("-symbolize=none", "named.pb.gz"), wanted)

    def judge_backtrace(self, line):
        self.write("backtrace.txt", self.output("./app", "trace"))
        self.assertEqual(chain_in(self.curl(line)), INNER + OUTER)

    def judge_upload(self, line):
        empty = self.serve(name="empty")
        self.assertEqual(empty.get(f"/{self.digits}.gsym").status, 404)
        shutil.copy(self.full, self.app)
        self.assertEqual(json.loads(self.curl(line, empty))["build_id"], self.digits)
        self.stripped()
        self.assertEqual(empty.get(f"/{self.digits}.gsym").body, self.converted(self.full))

    def judge_gsym(self, line):
        addresses = range(self.address, symbol_address(self.full, "outer") + 100)
        wanted = agree.dwarf_answers(self.full, addresses)
        self.assertIn(OUTER, [[(frame.name, frame.line) for frame in frames] for frames in wanted.values()])
        self.assertEqual(agree.gsym_answers(self.download(line), wanted), wanted)

    def judge_report(self, line):
        report = json.loads(self.curl(line))
        self.assertEqual((report["build_id"], report["quality"]), (self.digits, "full"))

    def judge_info(self, line):
        text = self.curl(line)
        self.assertRegex(text, rf"(?s){self.digits}.*\bapp\b")
        self.assertNotIn(str(self.folder), text)

    def judge_debug_file(self, line):
        path = self.download(line)
        self.assertEqual((build_id(path), judged(path, self.address)), (self.digits, judged(self.full, self.address)))

    def judge_health(self, line):
        self.assertEqual(self.curl(line), "ok\n")

    def judge_metrics(self, line):
        fresh = self.serve(name="fresh")
        for number in range(3):
            fresh.get(f"/{sample_id(number)}.gsym")
        self.assertIn('gsymfs_http_replies_total{status="404"} 3', self.curl(line, fresh).splitlines())

    def judge_misses(self, line):
        self.assertNotIn(sample_id(1), self.curl(line))
        self.server.get(f"/{sample_id(1)}.gsym")
        self.assertIn(sample_id(1), self.curl(line))

    def test_each_line_gives_the_right_answer(self):
        matches = [[pattern for pattern in self.judges if re.search(pattern, line)] for line in LINES]
        self.assertCountEqual(matches, [[pattern] for pattern in self.judges], "each line needs a judge of its own")
        for line, (pattern,) in zip(LINES, matches):
            with self.subTest(line):
                self.judges[pattern](line)


class Routes(base.TestCase):
    def test_each_route_has_a_line(self):
        """A route that is not in `paths` has its own name as its path."""
        paths = {"FILE": r"\$ID\.gsym", "STORED": r"\$ID-r", "DEBUGINFOD": "lines/"}
        routes = set(re.findall(r"\[TARGET_(\w+)\] = \{", (SOURCE / "fs/http/routes.c").read_text())) - {"NONE", "KIND_COUNT"}
        self.assertGreater(routes, set(paths))
        for route in routes:
            self.assertRegex("\n".join(LINES), f":8002/{paths.get(route, route.lower())}")
