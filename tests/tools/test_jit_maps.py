"""`lookup --pid` with /tmp/perf-PID.map, as node and the JVM write it, and as anybody else could."""
import json
import os
import pathlib
import re
import shutil
import subprocess
import time

from support.base import GSYMFS, gsymfs, run, wait_until
from support.processes import ProcessCase, function_of

HOST = r"""
#include <stdio.h>
#include <sys/mman.h>
int main(void) {
    void *code = mmap(0, 1 << 24, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    printf("%p %p %p\n", code, main, &code);
    fflush(stdout);
    return getchar();
}
"""
SCRIPT = """
function spin(count) { return count * 3 + 1; }
%PrepareFunctionForOptimization(spin);
spin(1);
%OptimizeFunctionOnNextCall(spin);
console.log(spin(2));
process.stdin.resume();
"""
JAVA = """
public class Busy {
    static int spin(int count) { return count * 3 + 1; }
    public static void main(String[] words) throws Exception {
        int sum = 0;
        for (int i = 0; i < 20000; i++) sum += spin(i);
        var server = java.lang.management.ManagementFactory.getPlatformMBeanServer();
        var commands = new javax.management.ObjectName("com.sun.management:type=DiagnosticCommand");
        var list = (String) server.invoke(commands, "compilerCodelist", null, null);
        // Later releases take a list of arguments.
        for (var operation : server.getMBeanInfo(commands).getOperations())
            if (operation.getName().equals("compilerPerfmap")) {
                boolean takesList = operation.getSignature().length > 0;
                server.invoke(commands, "compilerPerfmap", takesList ? new Object[] {new String[0]} : null,
                              takesList ? new String[] {String[].class.getName()} : null);
            }
        System.out.println(list.lines().filter(line -> line.contains("Busy.spin")).findFirst().get());
        System.in.read();
    }
}
"""


def as_user(number):
    return "setpriv", f"--reuid={number}", f"--regid={number}", "--clear-groups"


class TestCase(ProcessCase):
    def map_of(self, pid):
        path = pathlib.Path(f"/tmp/perf-{pid}.map")
        self.addCleanup(path.unlink, missing_ok=True)
        return path


class Producers(TestCase):
    def test_node(self):
        node, _ = self.launch("node", "--perf-basic-prof", "--allow-natives-syntax", self.write("app.js", SCRIPT))
        path = self.map_of(node.pid)
        start, size, name = re.search(r"(?m)^(\w+) (\w+) (\w+:\*'?spin .*app\.js.*)$", path.read_text()).groups()
        last = int(start, 16) + int(size, 16) - 1
        self.assertEqual(self.answers(node.pid, [last]), [{"address": hex(last), "module": str(path), "frames": [
            {"function": name, "file": "", "line": 0, "inlined": False, "start": hex(int(start, 16)), "offset": int(size, 16) - 1}]}])

    def test_the_jvm_against_its_own_list_of_code(self):
        java, words = self.launch("java", "-Xmx64m", "-XX:-UsePerfData", "-XX:TieredStopAtLevel=1", "-XX:CompileCommand=quiet",
                                  "-XX:CompileCommand=compileonly,Busy::spin", "-Xbatch", self.write("Busy.java", JAVA))
        self.map_of(java.pid)
        start = re.search(r", (\w+) - ", " ".join(words))[1]
        self.assertEqual(self.functions(java.pid, [int(start, 16)]), ["int Busy.spin(int)"])


class Handwritten(TestCase):
    def host(self, *wrapper):
        run("gcc", self.write("host.c", HOST), "-o", self.folder / "host")
        process, words = self.launch(*wrapper, "./host")
        self.pid, self.map = process.pid, self.map_of(process.pid)
        self.code, self.main, self.stack = (int(word, 16) for word in words)

    def lines(self, *functions):
        return "".join(f"{self.code + offset:x} {size:x} {name}\n" for offset, size, name in functions)

    def at(self, *offsets):
        return self.functions(self.pid, [self.code + offset for offset in offsets])

    def assertRefused(self, cause):
        """The program's own functions are not lost by that."""
        refused, own = self.answers(self.pid, [self.code, self.main], status=1)
        self.assertEqual((function_of(refused), function_of(own)), (None, "main"))
        self.assertRegex(refused["error"], f"^{self.map}: .*{cause}")

    def test_later_lines_win_and_odd_ones_are_passed_over(self):
        self.host()
        self.assertEqual(self.at(0), [None])
        self.map.write_text(self.lines((0, 16, "old"), (32, 16, "old"), (0, 16, "new one"), (24, 16, "across"), (0, 0, "empty"),
                                       (0, 2**64 - 1, "endless")) +
                            f"words\n\n{self.code:x}\n10 name\n{self.code + 64:#018X}\t0x10  spaced \r\n")
        self.assertEqual(self.at(0, 15, 16, 32, 64), ["new one", "new one", None, "across", "spaced"])

    def test_a_half_written_line_gives_neither_its_name_nor_the_one_that_it_replaces(self):
        self.host()
        self.map.write_text(self.lines((0, 32, "old"), (0, 16, "newer"))[:-3])
        self.assertRefused("last line has no newline")
        self.assertEqual(self.at(16), ["old"])

    def test_it_has_no_say_in_a_module_or_in_data(self):
        self.host()
        self.map.write_text(f"1 {2**63:x} everything\n")
        self.assertEqual(self.functions(self.pid, [self.code, self.main, self.stack, 16]), ["everything", "main", None, None])

    def test_names_stay_text(self):
        self.host()
        self.map.write_bytes(self.lines((0, 16, 'é "\x1b[2J\0\r@')).encode().replace(b"@", b"\xff"))
        self.assertEqual(gsymfs("lookup", "--pid", self.pid, hex(self.code)).stdout, f'{self.code:#x}: é "\\x1b[2J\\x00\\x0d\\xff\n')

    def test_it_may_grow_or_be_written_anew_between_questions(self):
        self.host()
        lookup = self.enterContext(subprocess.Popen([GSYMFS, "lookup", "--json", "--pid", str(self.pid)],
                                                    stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True))
        many = self.lines(*((16 * i, 16, f"f{i}") for i in range(50000)))
        for mode, text, expected in (("w", self.lines((0, 16, "first"))[:-3], None), ("a", "st\n", "first"),
                                     ("w", self.lines((0, 16, "other")), "other"), ("w", many, "f0"),
                                     ("a", self.lines((0, 16, "again")), "again"), ("w", "", None)):
            with open(self.map, mode, encoding="utf-8") as file:
                file.write(text)
            print(hex(self.code), file=lookup.stdin, flush=True)
            self.assertEqual(function_of(json.loads(self.threads.submit(lookup.stdout.readline).result(30))), expected)

    def test_a_container_has_its_own_number_and_folder(self):
        (self.folder / "tmp").mkdir()
        self.host("unshare", "--mount", "--pid", "--fork", "sh", "-c", 'mount --bind tmp /tmp && exec "$0"')
        self.pid = int(wait_until(pathlib.Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text))
        self.map_of(self.pid).write_text(self.lines((0, 16, "outside")))
        self.write("tmp/perf-1.map", self.lines((0, 16, "inside")))
        self.assertEqual(self.at(0), ["inside"])

    def test_what_the_process_cannot_have_written_is_refused(self):
        self.host(*as_user(5001))
        self.map.write_text(self.lines((0, 16, "mine")))
        os.chown(self.map, 5001, 5001)
        self.assertEqual(self.at(0), ["mine"])
        os.utime(self.map, (time.time() - 300,) * 2)
        self.assertRefused("older than the process")
        os.utime(self.map)
        os.chown(self.map, 5002, 5002)
        self.assertRefused("belongs to user 5002")
        os.chown(self.map, 0, 0)
        os.truncate(self.map, 2**30 + 1)
        self.assertRefused("limit of 1 GiB")
        self.map.unlink()
        self.map.symlink_to(self.write("secret", self.lines((0, 16, "secret"))))
        self.assertRefused("symbolic link")
        self.map.unlink()
        os.mkfifo(self.map)
        self.assertRefused("not a regular file")

    def test_it_is_read_with_the_callers_rights(self):
        self.host(*as_user(5001))
        self.map.write_text(self.lines((0, 16, "private")))
        command = *as_user(5001), shutil.copy(GSYMFS, self.folder), "lookup", "--no-cache", "--pid", self.pid, hex(self.code)
        self.map.chmod(0o644)
        self.assertIn("private", run(*command).stdout)
        self.map.chmod(0o600)
        self.assertIn("Permission denied", run(*command, status=1).stderr)
