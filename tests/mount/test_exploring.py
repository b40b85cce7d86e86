"""What a user can learn with ls, cat and getfattr."""
import errno
import os
import re

from support import mount
from support.base import build_id, gsymfs, run
from support.mount import read
from support.programs import objcopy
from support.samples import id_path, install_sample, sample, sample_id, split_program
from support.servers import MockServer

SAMPLE_LINE = re.compile(r'gsymfs_[a-z_]+(\{[a-z]+="([^"\\\n]|\\["\\n])*"(,[a-z]+="[a-z]+")?\})? [0-9.]+')


class Exploring(mount.TestCase):
    def test_stripped_binary_is_explained_in_one_cat(self):
        bare = objcopy(self.write("whole", sample(1)), self.folder / "bare", "--strip-all")
        text = run("cat", self.mount().gsym(bare, ".info")).stdout
        for wanted in "no DWARF was found", str(id_path(self.debug, sample_id(1))), "debug package", "--debuginfod":
            self.assertIn(wanted, text)

    def test_info_names_the_inputs_and_each_refusal(self):
        program, debug_file = split_program(self.folder)
        wrong = self.write(f"debug{program}.debug", sample(1))
        fs = self.mount()
        self.assertRegex(fs.info(program), f"{wrong}: its build ID is {sample_id(1)}, not {build_id(program)}")
        wrong.write_bytes(read(debug_file))
        text = fs.info(program)
        for field in f"image: +{program}", f"debug: +{wrong}", "dwarf functions: +[1-9]", f"size: +{len(read(fs.gsym(program)))} bytes":
            self.assertRegex(text, field)
        self.assertNotIn("What to do", text)
        self.assertEqual((fs / f"{program}.info").read_text(), text)

    def test_txt_is_the_dump(self):
        digits = install_sample(self.debug, 1, 50)
        fs = self.mount()
        text = fs.gsym(digits, ".txt").read_text()
        self.assertRegex(text, r"mark_00000001\n.*sample.c:3")
        self.assertEqual(text, gsymfs("dump", fs.gsym(digits)).stdout)
        self.assertErrno(errno.ENOENT, read, fs.gsym(sample_id(2), ".txt"))
        self.assertFalse([name for name in os.listdir(fs.point) if name.endswith((".txt", ".info"))])

    def test_attributes_come_without_converting(self):
        program, _ = split_program(self.folder)
        digits = install_sample(self.debug, 1)
        fs = self.mount()

        def attributes(name):
            return {key.removeprefix("user.gsymfs."): os.getxattr(name, key).decode() for key in os.listxattr(name)}
        for conversions in 0, 2:
            self.assertEqual(attributes(fs.gsym(digits)), {"build_id": digits, "source": str(id_path(self.debug, digits)), "quality": "full"})
            self.assertEqual(attributes(fs.gsym(program)), {"build_id": build_id(program), "source": str(program), "quality": "symbols"})
            self.assertEqual(fs.conversions, conversions)
            read(fs.gsym(digits))
            read(fs.gsym(program))
        self.assertErrno(errno.ENODATA, os.getxattr, fs.gsym(digits), "user.other")

    def test_metrics_count_what_happened(self):
        digits = install_sample(self.debug, 1)
        server = MockServer(self)
        fs = self.mount("--debuginfod", f'{server.url}/a"b\\c')
        for _ in range(3):
            read(fs.gsym(digits))
        self.assertErrno(errno.EIO, read, fs.gsym(self.write("cut", sample(2)[:3000])))
        self.assertErrno(errno.ENOENT, read, fs.gsym(sample_id(3)))
        fs.command("cache", "stats")
        wanted = {"cache_hits_total": 2, "cache_misses_total": 1, "conversions_total": 1, "not_found_total": 1,
                  'failures_total{kind="damaged"}': 1, "jobs_running": 0, "cache_results": 1}
        self.assertEqual({name: fs.metric(name) for name in wanted}, wanted)
        text = (fs / ".gsymfs/metrics").read_text()
        self.assertIn('reply="miss"} 2\n', text)
        for line in text.splitlines():
            self.assertTrue(line.startswith(("# HELP ", "# TYPE ")) or SAMPLE_LINE.fullmatch(line), line)

    def test_log_has_one_line_for_each_outcome_whatever_the_name(self):
        good, bad = self.write("a\ngsymfs: forged\x1b[2J%n", sample(1)), self.write("cut", sample(2)[:3000])
        fs = self.mount()
        for _ in range(2):
            read(fs.gsym(good))
        self.assertErrno(errno.EIO, read, fs.gsym(bad))
        lines = fs.log.splitlines()[1:]
        self.assertEqual(len(lines), 2, lines)
        self.assertRegex(lines[0], r"a\\x0agsymfs: forged\\x1b\[2J%n: converted from .* s: full, \d+ B")
        self.assertRegex(lines[1], f"{bad}: failed: .*truncated")
        self.assertNotIn("\x1b", fs.info(good) + gsymfs("cache", "list", "--cache", fs.cache).stdout)
        self.assertEqual(fs.command("cache", "list")[0][0]["source"], str(good))

    def test_status_is_fresh_for_each_reader(self):
        fs = self.mount("--cache-size", "64M", "--jobs", "3")
        for field in f"cache: +{fs.cache}", "cache limit: +64.0 MiB", f"debug dir: +{self.debug}", "at most 3", "conversions: +0":
            self.assertRegex(fs.status, field)
        read(fs.gsym(install_sample(self.debug, 1)))
        for status in self.threads.map(lambda _: fs.status, range(64)):
            self.assertRegex(status, r"conversions: +1\n\njobs: .*\n\Z")
