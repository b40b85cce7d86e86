"""The running kernel and the vDSO, judged by /proc/kallsyms, the kernel's facts on BPF, and readelf."""
import ctypes
import errno
import json
import os
import platform
import re
import struct

from support import mount
from support.base import GSYMFS, build_id, gsymfs, run
from support.mount import read

KALLSYMS = "/proc/kallsyms"
AS_ALICE = "setpriv", "--reuid=5001", "--regid=5001", "--clear-groups"
WITH_SYSLOG = "--inh-caps=+syslog", "--ambient-caps=+syslog"
TABLE = """\
0000000000000000 A fixed_percpu_data
ffffffff81000000 T first
ffffffff81000000 T _stext
ffffffff81000040 W long_one
ffffffff81003040 t last
ffffffff81003080 T _etext
ffffffff81004000 D table
ffffffffc0009010 t other\t[b]
ffffffffc0001000 t $x\t[a]
ffffffffc0001000 t probe\t[a]
ffffffffc0001020 t .L1\t[a]
ffffffffc0003100 t remove\t[a]
ffffffffc0006000 d state\t[a]
ffffffffc0200040 t bpf_prog_1\t[bpf]
ffffffffc0208040 t bpf_prog_2\t[bpf]
"""


def bpf(command, request):
    number = {"x86_64": 321, "aarch64": 280}[platform.machine()]
    result = ctypes.CDLL(None, use_errno=True).syscall(number, command, request, len(request))
    if result < 0:
        raise OSError(ctypes.get_errno(), "bpf")
    return result


class TestCase(mount.TestCase):
    def names(self, module, addresses, at=None):
        done = gsymfs("lookup", "--json", "--mount", at or self.folder / "none", *module, *map(hex, addresses))
        return [(json.loads(line)["frames"] or [{}])[-1].get("function") for line in done.stdout.splitlines()]


class Kernel(TestCase):
    def load_filter(self, name):
        """A socket filter that returns 0 and is attached to nothing. Gives its size in memory."""
        code, licence = ctypes.create_string_buffer(struct.pack("QQ", 0xb7, 0x95)), ctypes.create_string_buffer(b"GPL")
        program = bpf(5, struct.pack("IIQQ24x16s", 1, 2, ctypes.addressof(code), ctypes.addressof(licence), name.encode()))
        self.addCleanup(os.close, program)
        facts = ctypes.create_string_buffer(24)
        bpf(15, ctypes.create_string_buffer(struct.pack("IIQ", program, len(facts), ctypes.addressof(facts)), 16))
        return struct.unpack_from("I", facts, 16)[0]

    def test_functions_have_the_kernels_names_with_and_without_a_mount(self):
        lines = [line.split() for line in read(KALLSYMS).decode().splitlines()]
        wanted = {int(words[0], 16): words[2] for words in reversed(lines) if words[1] in "tTW" and len(words) == 3}
        wanted = dict([pair for pair in wanted.items() if not pair[1].endswith(("text", "_end"))][::100])
        fs = self.mount()
        for module, at in (KALLSYMS, None), (KALLSYMS, fs.point), (fs.gsym(KALLSYMS), None):
            self.assertEqual(self.names([module], wanted, at), list(wanted.values()))
        self.assertEqual(fs.conversions, 1)
        self.assertRegex(fs.info(KALLSYMS), "quality: +symbols")
        self.assertEqual(json.loads(read(fs.gsym(KALLSYMS, ".json")))["inputs"], {"image": KALLSYMS})
        self.assertIn(b"schedule", read(fs.gsym(KALLSYMS, ".txt")))
        run("llvm-gsymutil-22", fs.gsym(KALLSYMS), f"--address={min(wanted):#x}")
        self.assertEqual(fs.command("cache", "list"), [[]])

    def test_new_bpf_program_shows_at_once_and_ends_where_it_does(self):
        fs = self.mount()
        name = f"gsym_{os.getpid()}"
        with open(fs.gsym(KALLSYMS), "rb") as before:
            size = self.load_filter(name)
            start, symbol = re.search(rf"(\w+) t (\w+_{name})\t", read(KALLSYMS).decode()).groups()
            addresses = [int(start, 16) + offset for offset in (0, size - 1, size)]
            self.assertEqual(self.names([fs.gsym(KALLSYMS)], addresses), [symbol, symbol, None])
            self.assertNotIn(name.encode(), before.read())

    def test_caller_gets_it_only_if_the_kernel_would_show_it_the_addresses(self):
        fs = self.mount("--allow-other")
        with open(fs.gsym(KALLSYMS), "rb"):
            for who in (AS_ALICE, AS_ALICE + WITH_SYSLOG, ("setpriv", "--bounding-set=-syslog"), ("unshare", "--map-root-user")):
                sees = bool(re.search("^0*[1-9a-f]", run(*who, "head", KALLSYMS).stdout, re.M))
                for suffix in "", ".txt", ".json":
                    done = run(*who, "head", "-c1", fs.gsym(KALLSYMS, suffix), status=int(not sees))
                    self.assertEqual(os.strerror(errno.EACCES) in done.stderr, not sees)
                self.assertEqual("kptr_restrict" in run(*who, "cat", fs.gsym(KALLSYMS, ".info")).stdout, not sees)

    def look_in(self, table, *addresses, **options):
        script = f'mount --bind "$0" {KALLSYMS} && exec "$@"'
        return run("unshare", "--mount", "sh", "-c", script, self.write("table", table), GSYMFS, "lookup",
                   "--mount", self.folder / "none", KALLSYMS, *addresses, **options)

    def test_gaps_have_no_name(self):
        wanted = {0x8100003f: "first", 0x8100303f: "long_one", 0x8100307f: "last", 0x81003080: "not found",
                  0x81004000: "not found", 0xc0001000: "probe", 0xc0002000: "probe", 0xc0003fff: "remove",
                  0xc0004000: "not found", 0xc0006000: "not found", 0xc0009000: "not found", 0xc0009010: "other",
                  0xc000a000: "not found", 0xc0200040: "bpf_prog_1", 0xc0201000: "not found"}
        lines = self.look_in(TABLE, *(f"ffffffff{address:x}" for address in wanted)).stdout.splitlines()
        self.assertEqual([line.split(": ")[1] for line in lines], list(wanted.values()))

    def test_hidden_or_malformed_table_is_refused(self):
        self.assertIn("CAP_SYSLOG", self.look_in(re.sub(r"(?m)^\w+", "0" * 16, TABLE), "1", status=1).stderr)
        self.assertIn("line 16 is not", self.look_in(TABLE + "ffff\n", "1", status=1).stderr)


class Vdso(TestCase):
    def setUp(self):
        super().setUp()
        self.process = self.start("sleep", "100").pid
        self.name = f"/proc/{self.process}/vdso"
        found = mount.wait_until(lambda: re.search(r"(?m)^(\w+)-(\w+) .*\[vdso\]", read(f"/proc/{self.process}/maps").decode()))
        self.address, end = (int(word, 16) for word in found.groups())
        with open(f"/proc/{self.process}/mem", "rb", buffering=0) as memory:
            memory.seek(self.address)
            self.copy = self.write("vdso.so", memory.read(end - self.address))

    def test_functions_are_those_that_readelf_finds(self):
        wanted = {}
        for start, size, name in re.findall(r"(\w+) +(\d+) FUNC .* (\w+)@", run("readelf", "-W", "--dyn-syms", self.copy).stdout):
            wanted.setdefault(int(start, 16) + int(size) - 1, []).append(name)
        self.assertTrue(wanted)
        fs = self.mount()
        for module, base, at in (([fs.gsym(self.name)], 0, None), (["--pid", self.process], self.address, None),
                                 (["--pid", self.process], self.address, fs.point)):
            for name, aliases in zip(self.names(module, [base + offset for offset in wanted], at), wanted.values(), strict=True):
                self.assertIn(name, aliases)

    def test_rewritten_one_shows_at_once_and_decides_no_id(self):
        fs = self.mount()
        self.assertNotIn(b"clock_rewrote", read(fs.gsym(self.name)))
        with open(f"/proc/{self.process}/mem", "r+b", buffering=0) as memory:
            memory.seek(self.address)
            memory.write(read(self.copy).replace(b"clock_gettime", b"clock_rewrote"))
        self.assertIn(b"clock_rewrote", read(fs.gsym(self.name)))
        self.assertNotIn(b"clock_rewrote", read(fs.gsym("/proc/self/vdso")))
        self.assertFalse(fs.gsym(build_id(self.copy)).exists())
        self.assertEqual(fs.command("cache", "list"), [[]])

    def test_only_a_caller_who_may_read_the_process_gets_it(self):
        fs = self.mount("--allow-other")
        with open(fs.gsym(self.name), "rb"):
            self.assertIn(os.strerror(errno.EACCES), run(*AS_ALICE, "cat", fs.gsym(self.name), status=1).stderr)
        self.assertIn("clock_gettime", run(*AS_ALICE, "cat", fs.gsym("/proc/self/vdso", ".txt")).stdout)
