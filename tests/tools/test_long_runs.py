"""Filters that run for weeks, while files come, change and go."""
import os
import pathlib
import resource
import subprocess

from support import handmade, mount, scaled
from support.base import GSYMFS, convert, sanitizers, symbol_address, wait_until
from support.mount import read, status_of
from support.programs import objcopy
from support.samples import id_path, install_sample, mark, sample, sample_id
from support.servers import MockServer
from support.uploads import result_of


class LongRuns(mount.TestCase):
    def setUp(self):
        super().setUp()
        self.address = symbol_address(self.write("model", sample(0)), mark(0).decode())

    def start_filter(self, *words, **options):
        command = GSYMFS, *words, "--debug-dir", self.debug, "--cache", self.cache
        self.filter = self.enterContext(subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                                         stderr=subprocess.DEVNULL, text=True, **options))
        self.addCleanup(self.filter.kill)

    def ask(self, line, count=1):
        print(line, file=self.filter.stdin, flush=True)
        return self.threads.submit(lambda: "".join(self.filter.stdout.readline() for _ in range(count))).result(120)

    def frame(self, path, number=None):
        """As a sanitizer prints it."""
        return self.ask(f"    #0 0x7f0000001000  ({path}+{self.address:#x})" + (f" (BuildId: {sample_id(number)})" if number else ""))

    def open_files(self):
        folder = pathlib.Path(f"/proc/{self.filter.pid}/fd")
        return [os.readlink(entry) for entry in folder.iterdir() if int(entry.name) > 2 and not os.readlink(entry).startswith("pipe")]

    def mebibytes(self):
        return int(status_of(self.filter.pid)["VmRSS"].split()[0]) >> 10

    def test_file_that_is_overwritten_in_place_kills_nothing(self):
        app, gsym = self.write("app", sample(1, 300)), self.folder / "app.gsym"
        convert(app, gsym)
        for module in gsym, app:
            content = read(module)
            for words, question, count in ((("addr2line", "-f", "-e", module), f"{mark(1).decode()}+0", 2),
                                           (("symbolizer", "--obj", module), hex(self.address), 3), (("lookup", module), hex(self.address), 1)):
                module.write_bytes(content)
                self.start_filter(*words)
                first = self.ask(question, count)
                self.assertIn("sample.c:3", first)
                module.write_bytes(b"")
                self.assertEqual(self.ask(question, count), first)

    def test_log_follows_a_rebuild_and_still_knows_the_build_that_runs(self):
        self.start_filter("symbolize")
        app = self.write("app", sample(1))
        self.assertIn(mark(1).decode(), self.frame(app, 1))
        app.write_bytes(sample(2))
        for number in 2, 1:
            self.assertIn(mark(number).decode(), self.frame(app, number))

    def test_no_file_stays_open_or_mapped(self):
        server = MockServer(self)
        server.offer(sample_id(2), sample(2))
        self.start_filter("symbolize", "--debuginfod", server.url)
        self.assertIn(mark(1).decode(), self.frame(self.write("app", sample(1))))
        self.assertIn(mark(2).decode(), self.frame("/gone/app", 2))
        self.assertEqual([name for name in self.open_files() if name.startswith("/") and "gsymfs-worker" not in name], [])
        self.assertNotRegex(read(f"/proc/{self.filter.pid}/maps").decode(), f"{self.folder}|memfd")

    def test_more_modules_than_descriptors_or_than_are_kept(self):
        self.start_filter("symbolize", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
        for number in range(1, 81):
            self.assertIn(mark(number).decode(), self.frame(self.write(f"app{number}", sample(number))))
        for number in range(1000, 5200):
            self.assertNotIn("=>", self.frame("/gone/app", number))
        self.assertIn(mark(99).decode(), self.frame("/gone/app", int(install_sample(self.debug, 99)[-8:], 16)))
        self.assertIn(mark(1).decode(), self.frame(self.folder / "app1"))

    def test_memory_is_bounded_and_names_stay_right_when_modules_are_closed(self):
        gsym = self.folder / "large.gsym"
        self.start_filter("symbolize")
        for number in range(1, 41):
            gsym.unlink(missing_ok=True)
            os.truncate(self.write(gsym, result_of(number, 0)), 20 << 20)
            self.assertIn(mark(number).decode(), self.frame(gsym))
        # A sanitizer holds freed memory back.
        self.assertLess(self.mebibytes(), 4000 if sanitizers() else 350)

    def test_indexes_count_towards_the_memory_that_modules_may_hold(self):
        """The files fit as they are opened, and only their indexes pass the limit."""
        convert(self.write("rows", scaled.rows_in_one_function(1500000)), self.folder / "rows.gsym")
        content = read(self.folder / "rows.gsym")
        self.start_filter("symbolizer")
        modules = [self.write(f"{number}.gsym", content) for number in range(12)]
        for module in modules:
            os.truncate(module, 20 << 20)
        first = [self.ask(f"{module} {handmade.TEXT:#x}", 3) for module in modules]
        opened = self.mebibytes()
        self.assertEqual([self.ask(f"{module} {handmade.TEXT:#x}", 3) for module in modules * 2], first * 2)
        self.assertNotIn("??", first[0])
        if not sanitizers():
            self.assertLess(self.mebibytes(), opened + 100)

    def test_room_for_indexes_leaves_a_limited_process_its_address_space(self):
        limit = resource.RLIM_INFINITY if sanitizers() else 200 << 20
        self.start_filter("symbolize", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit)))
        for number in range(1, 7):
            gsym = self.write(f"{number}.gsym", result_of(number, 0))
            os.truncate(gsym, 20 << 20)
            self.assertIn(mark(number).decode(), self.frame(gsym))

    def test_each_spelling_of_a_path_is_the_same_module(self):
        self.start_filter("symbolize", "--no-cache")
        self.write("app", sample(1, 1000))
        self.frame(self.folder / "app", 1)
        before = self.mebibytes()
        for count in range(1, 101):
            self.assertIn(mark(1).decode(), self.frame(f"{self.folder}/{'./' * count}app", 1))
        self.assertLess(self.mebibytes() - before, 30)

    def test_what_was_lacking_is_tried_again(self):
        stripped = objcopy(self.write("whole", sample(1)), self.folder / "app", "--strip-debug")
        filters = []
        for words, question in ((("symbolize",), lambda: self.frame("/gone/app", 1)), (("symbolize",), lambda: self.frame(stripped)),
                                (("symbolize", "--module", stripped), lambda: self.frame("/gone/app", 1)),
                                (("addr2line", "-e", stripped), lambda: self.ask(hex(self.address))),
                                (("symbolizer", "--build-id", sample_id(1)), lambda: self.ask(hex(self.address), 3))):
            self.start_filter(*words)
            self.assertNotIn("sample.c", question())
            filters.append((self.filter, question))
        id_path(self.debug, sample_id(1)).write_bytes(sample(1))
        for self.filter, question in filters:
            wait_until(lambda: "sample.c:3" in question(), 90)
