"""`cache add` of several files for one ID, and of many while its mount ends."""
import itertools
import tarfile

from support import apple, mount, programs
from support.base import build_id, gsymfs, run, wait_until
from support.fleet import MockStore
from support.handmade import section_spans
from support.mount import read
from support.samples import program_that_waits, sample
from support.servers import MockServer


class Pairs(mount.TestCase):
    def setUp(self):
        super().setUp()
        self.whole = self.folder / "whole"
        run("gcc", "-g", "-Wl,--build-id", self.write("app.c", '#include <stdio.h>\nint main(void) { return puts("hi"); }\n'), "-o", self.whole)
        self.digits = build_id(self.whole)
        self.app = programs.objcopy(self.whole, self.folder / "bin/app", "--strip-all")
        self.debug_file = programs.objcopy(self.whole, self.folder / "aside/symbols", "--only-keep-debug")
        self.wanted = self.converted(self.whole)
        self.assertIn(b"puts@plt", self.wanted)

    def package(self, path):
        with tarfile.open(path.with_suffix(".tar"), "w") as archive:
            archive.add(path, f"usr/{path.name}")
        return path.with_suffix(".tar")

    def test_publish_sends_one_file_with_stubs_in_any_order(self):
        for number, files in enumerate([*itertools.permutations([self.app, self.debug_file]), (self.debug_file, self.whole, self.app)]):
            store = MockStore(self)
            done = gsymfs("cache", "add", "--publish", *files, "--remote", store.url, "--cache", self.folder / f"{number}.db", "--debug-dir", self.debug)
            self.assertEqual([content for name, content in store.puts if name.endswith(".gsym")], [self.wanted])
            self.assertEqual(sorted(line.split()[2] for line in done.stdout.splitlines()), sorted(map(str, files)))

    def test_a_mount_pairs_files_folders_and_packages(self):
        fs = self.mount()
        for files in ((self.debug_file.parent, self.app.parent), (self.app, self.package(self.debug_file)),
                      (self.debug_file, self.package(self.app))):
            self.assertEqual([line["quality"] for line in fs.command("cache", "add", *files)], ["full"] * 2)
            self.assertEqual(read(fs.gsym(self.digits)), self.wanted)
            fs.command("cache", "remove", self.digits)
        self.assertEqual(fs.conversions, 3)

    def test_each_slice_of_a_program_meets_its_dsym(self):
        program = apple.build_program(self.folder / "build", archs=["arm64", "x86_64"])
        bundle = apple.make_dsym(program).rename(self.folder / "aside/other.dSYM")
        for path in (self.folder / "build").glob("**/*.o"):
            path.unlink()
        fs = self.mount()
        lines = fs.command("cache", "add", bundle, program)
        self.assertEqual([(line["quality"], line["source"]) for line in lines], [("full", str(program))] * 4)
        self.assertEqual(fs.conversions, 2)

    def test_a_half_written_debug_file_gives_way_to_the_next(self):
        content = read(self.debug_file)
        offset, size = section_spans(content)[".debug_info"]
        half = self.write("half", content[:offset + size // 2] + bytes(size - size // 2) + content[offset + size:])
        fs = self.mount()
        fs.command("cache", "add", half, self.app, self.debug_file)
        self.assertEqual(read(fs.gsym(self.digits)), self.wanted)


class EndingMount(mount.TestCase):
    def test_the_mount_is_waited_for_once(self):
        server = MockServer(self)
        slow = program_that_waits(self.folder, server)
        fs = self.mount("--debuginfod", server.url)
        inputs = [self.write(f"many/{number}", sample(number)) for number in range(500)]
        command = self.threads.submit(fs.command, "cache", "add", "--jobs", 1, slow, *inputs, status=1, timeout=60)
        wait_until(server.paths)
        fs.stop()
        self.assertEqual(len(command.result()), 1 + len(inputs))
