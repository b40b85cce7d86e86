"""<name>.gsym.json, and the segments that turn a file offset into an address. readelf is the judge."""
import errno
import json
import lzma
import os
import shutil

from support import mount
from support.apple import build_program
from support.base import SOURCE, build_id, gsymfs, run, symbol_address, wait_until
from support.mount import read
from support.programs import build_elf, objcopy
from support.samples import sample_id, split_program
from support.servers import MockServer

ALICE = 5001


def segments_by_readelf(path):
    rows = [line.split() for line in run("readelf", "-lW", path).stdout.splitlines() if line.startswith("  LOAD")]
    return [{"address": hex(int(row[2], 16)), "offset": hex(int(row[1], 16)), "size": int(row[4], 16),
             "executable": "E" in "".join(row[6:-1])} for row in rows]


def report(fs, subject):
    return json.loads(read(fs.gsym(subject, ".json")))


class Reports(mount.TestCase):
    def test_path_has_its_own_segments_though_the_result_is_its_ids(self):
        program, debug_file = split_program(self.folder)
        digits, _ = self.install(debug_file)
        fs = self.mount()
        self.assertNotIn("file", report(fs, digits))
        found, status = report(fs, program), program.stat()
        self.assertEqual(found["segments"], segments_by_readelf(program))
        self.assertEqual(found["file"], {"inode": status.st_ino, "size": status.st_size, "modified": int(status.st_mtime)})
        self.assertEqual((found["build_id"], found["quality"], found["size"], fs.conversions),
                         (build_id(program), "full", len(read(fs.gsym(program))), 1))
        self.assertEqual(os.listdir(fs / program.parent), ["app.gsym"])

    def test_each_slice_has_its_own_architecture(self):
        program = build_program(self.folder / "build", archs=("arm64", "x86_64"))
        fs = self.mount()
        for arch in "arm64", "x86_64":
            self.assertEqual(report(fs, f"{program}.{arch}")["arch"], arch)

    def test_name_with_no_result_fails_as_its_gsym_does(self):
        program, _ = split_program(self.folder)
        fs = self.mount()
        for subject, number in ((sample_id(9), errno.ENOENT), (self.write("text", "words"), errno.ENOENT),
                                (self.write("cut", read(program)[:200]), errno.EIO)):
            for suffix in "", ".json":
                self.assertErrno(number, read, fs.gsym(subject, suffix))
        self.assertErrno(errno.ENOENT, read, fs / f"{program}.json")


class OffsetCase(mount.TestCase):
    """A program whose offsets are not its addresses, and its debug file, which has lost them."""

    def setUp(self):
        super().setUp()
        self.program, self.debug_file = self.build("real", 0x400000)
        self.digits = build_id(self.program)
        self.segments = segments_by_readelf(self.program)
        address = symbol_address(self.program, "main")
        code, = (segment for segment in self.segments if segment["executable"])
        self.offset = hex(address - int(code["address"], 16) + int(code["offset"], 16))
        self.line = run("llvm-symbolizer-22", "--output-style=GNU", "--no-inlines", f"--obj={self.debug_file}",
                        hex(address)).stdout.split()[1]

    def build(self, name, base):
        whole = build_elf(self.folder / name, link_flags=(
            "-no-pie", f"-Wl,-Ttext-segment={base:#x},--build-id=0x{sample_id(7)}"))
        program = objcopy(whole, self.folder / name / "bin/app", "--strip-debug")
        program.chmod(0o755)
        return program, objcopy(whole, self.folder / name / "aside/app.debug", "--only-keep-debug")

    def assertKnows(self, fs):
        self.assertEqual(report(fs, self.digits)["segments"], self.segments)
        self.assertIn(self.line, gsymfs("lookup", "--mount", fs.point, "--offset", self.digits, self.offset).stdout)
        self.assertNotIn("file offsets", fs.info(self.digits))

    def assertLacks(self, fs):
        self.assertEqual({segment["offset"] for segment in report(fs, self.digits).get("segments", [])
                          if segment["executable"]} - {None}, set())
        self.assertRegex(fs.info(self.digits), "file offsets: +not known.*cache add")

    def assertCacheAloneKnows(self, fs):
        fs.stop()
        shutil.rmtree(self.folder / "real")
        shutil.rmtree(self.debug)
        self.debug.mkdir()
        fs = self.mount(name="later", cache=fs.cache)
        self.assertKnows(fs)
        return fs


class Offsets(OffsetCase):
    def test_from_the_binary_that_took_the_ids_result(self):
        self.install(self.debug_file)
        fs = self.mount()
        self.assertLacks(fs)
        read(fs.gsym(self.program))
        self.assertCacheAloneKnows(fs)

    def test_from_an_upload_that_loses(self):
        fs = self.mount()
        fs.command("cache", "add", self.debug_file)
        self.assertLacks(fs)
        fs.command("cache", "add", self.program)
        self.assertCacheAloneKnows(fs)

    def test_from_an_upload_that_is_replaced_until_the_id_is_removed(self):
        for path in self.program, self.debug_file:
            gsymfs("cache", "add", path, "--cache", self.cache, "--debug-dir", self.debug)
        kept = shutil.copy(self.debug_file, self.folder)
        fs = self.assertCacheAloneKnows(self.mount())
        fs.command("cache", "remove", self.digits)
        fs.command("cache", "add", kept)
        self.assertLacks(fs)

    def test_from_a_scanned_tree(self):
        fs = self.mount("--scan", self.program.parent, "--scan", self.debug_file.parent)
        read(fs.gsym(self.digits))
        self.assertCacheAloneKnows(fs)

    def test_from_beside_the_debug_file(self):
        shutil.copy(self.program, self.install(self.debug_file)[1].with_suffix(""))
        fs = self.mount()
        read(fs.gsym(self.digits))
        self.assertCacheAloneKnows(fs)

    def test_from_a_server_only_when_the_report_is_read(self):
        server = MockServer(self)
        server.offer(self.digits, read(self.debug_file))
        server.offer(self.digits, read(self.program), "executable")
        fs = self.mount("--debuginfod", server.url)
        read(fs.gsym(self.digits))
        fs.info(self.digits)
        self.assertEqual(len(server.requests), 1)
        self.assertKnows(fs)
        self.assertEqual(len(server.requests), 2)
        self.assertCacheAloneKnows(fs)

    def test_not_from_a_binary_with_other_addresses(self):
        moved, _ = self.build("moved", 0x800000)
        fs = self.mount()
        fs.command("cache", "add", self.debug_file)
        self.assertEqual(report(fs, moved)["segments"], segments_by_readelf(moved))
        self.assertLacks(fs)

    def test_not_from_a_file_that_a_user_can_write_on_a_shared_mount(self):
        self.install(self.debug_file)
        fs = self.mount("--allow-other")
        for owner, mode in (ALICE, 0o755), (0, 0o757):
            os.chown(self.program, owner, owner)
            self.program.chmod(mode)
            for user in ALICE, 0:
                run("cat", fs.gsym(self.program), user=user, group=user, text=False)
            self.assertLacks(fs)
        self.program.chmod(0o755)
        read(fs.gsym(self.program))
        self.assertKnows(fs)

    def test_result_of_the_first_format_opens_and_says_what_it_lacks(self):
        self.write(self.cache, lzma.decompress(read(SOURCE / "tests/fixtures/cache-1.db.xz")))
        fs = self.mount()
        digits = next(entry["build_id"] for entry in fs.command("cache", "list")[0] if entry["published"])
        self.assertNotIn("segments", report(fs, digits))
        self.assertRegex(fs.info(digits), "file offsets: +not known.*older release.*cache add")


class Fleet(OffsetCase):
    def setUp(self):
        super().setUp()
        self.store = self.folder / "store"
        self.store.mkdir()
        self.url = f"file://{self.store}"

    def reader(self, name):
        return self.mount("--remote", self.url, "--debug-dir", self.folder / "none", name=name, cache=self.folder / f"{name}.db")

    def fill_store(self):
        gsymfs("warm", self.digits, "--cache", self.cache, "--debug-dir", self.debug, "--scan", self.program.parent,
               "--scan", self.debug_file.parent, "--remote", self.url, "--remote-write")
        return next(self.store.glob("*.gsym.json"))

    def test_store_carries_the_offsets_and_no_path(self):
        self.assertNotIn("/", self.fill_store().read_text())
        fs = self.reader("reader")
        read(fs.gsym(self.digits))
        self.assertCacheAloneKnows(fs)

    def test_offsets_that_are_learned_later_follow(self):
        self.install(self.debug_file)
        writer = self.mount("--remote", self.url, "--remote-write")
        read(writer.gsym(self.digits))
        wait_until(lambda: "uploaded" in writer.log)
        fs = self.reader("reader")
        self.assertLacks(fs)
        read(writer.gsym(self.program))
        read(writer.gsym(self.digits))
        wait_until(lambda: report(fs, self.digits)["segments"] == self.segments)
        self.assertKnows(fs)

    def test_store_without_facts_works_and_a_binary_mends_it(self):
        self.fill_store().unlink()
        fs = self.reader("reader")
        self.assertNotIn("segments", report(fs, self.digits))
        read(fs.gsym(self.build("moved", 0x800000)[0]))
        self.assertLacks(fs)
        read(fs.gsym(self.program))
        self.assertCacheAloneKnows(fs)

    def test_bad_facts_are_passed_over(self):
        stored = self.fill_store()
        sound = json.loads(read(stored))
        moved = segments_by_readelf(self.build("moved", 0x800000)[0])
        for number, text in enumerate(("[" * 5000, json.dumps({**sound, "build_id": sample_id(8)}),
                                       json.dumps({**sound, "segments": moved}), json.dumps({**sound, "segments": [3]}))):
            stored.write_text(text)
            self.assertLacks(self.reader(f"reader{number}"))
        stored.write_text(json.dumps({**sound, "inputs": {"image": "/home/secret"}, "file": {}, "quality": "symbols"}))
        found = report(self.reader("last"), self.digits)
        self.assertEqual((found["quality"], list(found["inputs"]), "file" in found), ("full", ["remote"], False))
