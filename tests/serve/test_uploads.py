"""POST /upload: what it takes, when it answers, and what it cannot reach."""
import json
import os
import shutil
import zipfile

from support import apple, serve
from support.base import build_id, gsymfs, run, symbol_address, wait_until
from support.fleet import MockStore
from support.programs import LEAF_FRAMES, build_dwz_pair, build_elf, objcopy
from support.samples import mark, sample, sample_id, source_name
from support.servers import MockServer


def frames_at(server, digits, kind, number):
    result, = server.lookup({"build_id": digits, kind: [number]}).json["modules"][0]["results"]
    return [(frame["function"], os.path.basename(frame["file"]), frame["line"]) for frame in result["frames"]]


class Uploads(serve.TestCase):
    def test_every_wrapping_is_known_without_a_name(self):
        server = self.serve()
        packers = ("cp app out", "gzip <app >out", "xz <app >out", "zstd <app >out", "zip -q - app >out", "tar cf out app", "tar czf out app",
                   "tar cJf out app", "tar cjf out app", "tar --zstd -cf out app", "cp app deb/usr/ && dpkg-deb -b deb out")
        self.write("deb/DEBIAN/control", "Package: app\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n")
        (self.folder / "deb/usr").mkdir()
        for number, packer in enumerate(packers):
            self.write("app", sample(number))
            run("sh", "-c", f"rm -f out; {packer}", cwd=self.folder)
            reply = server.upload((self.folder / "out").read_bytes())
            self.assertEqual((reply.status, reply.json.get("build_id"), reply.json.get("quality")), (200, sample_id(number), "full"), packer)
        self.assertEqual(os.listdir(f"{server.cache}.posted"), [])
        server.kill()
        self.write(f"{server.cache}.posted/left/upload", "half")
        again = self.serve()
        for number in range(len(packers)):
            self.assertIn(mark(number), again.get(f"/{sample_id(number)}.gsym").body)
        self.assertFalse(os.path.exists(f"{server.cache}.posted/left"))

    def test_a_tar_file_pairs_a_binary_with_its_debug_file_and_its_dwz_file(self):
        plain, whole, _ = build_dwz_pair(self.folder / "app", "/usr/lib/debug/.dwz/common.debug")
        objcopy(whole, whole.parent / "only.debug", "--only-keep-debug")
        objcopy(whole, whole.parent / "stripped", "--strip-all")
        server = self.serve()
        reply = server.upload(run("tar", "cz", "stripped", "only.debug", "common.debug", cwd=whole.parent, text=False).stdout, "?name=dist/a%20b.tgz")
        self.assertEqual((reply.status, reply.json["quality"], reply.json["input"]), (200, "full", "a b.tgz(stripped)"))
        start = symbol_address(plain, "leaf") - 0x400000
        self.assertIn(LEAF_FRAMES, [frames_at(server, build_id(plain), "offsets", start + step) for step in range(8)])
        entry, = json.loads(gsymfs("cache", "list", "--json", "--cache", server.cache).stdout)
        self.assertEqual((entry["source"], entry["upload"]), ("a b.tgz(stripped)", True))

    def test_a_zipped_dsym_gives_each_architecture(self):
        program = apple.build_program(self.folder / "apple", archs=("arm64", "x86_64"))
        bundle, server = apple.make_dsym(program), self.serve()
        reply = server.upload(run("zip", "-qr", "-", bundle.name, cwd=bundle.parent, text=False).stdout)
        gsymfs("cache", "add", bundle, "--cache", self.cache)
        added = json.loads(gsymfs("cache", "list", "--json", "--cache", self.cache).stdout)
        self.assertEqual((reply.status, len(added), {(line["build_id"], line["size"]) for line in reply.lines}),
                         (200, 2, {(entry["build_id"], entry["size"]) for entry in added}))

    def test_a_failure_sets_the_status_and_spares_the_rest(self):
        server = self.serve()
        no_id = build_elf(self.folder / "none", link_flags=["-Wl,--build-id=none"])
        for content, words in ((b"", "empty"), (sample(1)[:200], "upload: "), (no_id.read_bytes(), "no build ID"), (b"BZh9junk", "damaged"),
                               (run("tar", "c", no_id, text=False).stdout, "build ID"), (run("gzip", input=b"text", text=False).stdout, "not an ELF")):
            reply = server.upload(content)
            self.assertEqual(reply.status, 422, reply.body)
            self.assertIn(words, reply.json["error"]["message"])
            self.assertNotIn(b"posted", reply.body)
        with zipfile.ZipFile(self.folder / "both.zip", "w") as both:
            both.writestr("sound", sample(2))
            both.writestr("cut", sample(3)[:200])
        reply = server.upload((self.folder / "both.zip").read_bytes())
        self.assertEqual((reply.status, sorted(line.get("build_id", "") for line in reply.lines)), (422, ["", sample_id(2)]))
        self.assertEqual([server.upload(build).error for build in (sample(2, 4, marked=9), sample(2))], [(409, "ambiguous")] * 2)
        self.assertIn("an upload failed", server.log)
        self.assertEqual(server.upload(sample(4), "?pin=1").error, (400, "invalid"))

    def test_a_binary_with_no_names_still_gives_its_offsets(self):
        whole, server = build_elf(self.folder / "app"), self.serve()
        debug_file, stripped = (objcopy(whole, self.folder / flag[2:], flag).read_bytes() for flag in ("--only-keep-debug", "--strip-all"))
        self.assertEqual([server.upload(content).status for content in (stripped, debug_file, stripped)], [422, 200, 200])
        server.stop()
        server, start = self.serve(), symbol_address(whole, "leaf") - 0x400000
        self.assertIn(LEAF_FRAMES, [frames_at(server, build_id(whole), "offsets", start + step) for step in range(8)])

    def test_a_store_that_cannot_be_written_says_why(self):
        reply = self.serve("--remote", f"file://{self.folder}/hush/store").upload(sample(1))
        self.assertEqual(reply.status, 503)
        self.assertRegex(reply.json["error"]["message"], r"^upload: not uploaded: \w+-r3-v1.gsym(.json)?: \w+ \w+")

    def test_paths_in_an_upload_are_not_followed(self):
        split = build_elf(self.debug / "build", "-gsplit-dwarf")
        self.assertEqual(json.loads(gsymfs("cache", "add", "--json", shutil.copy(split, self.folder), "--cache", self.cache).stdout)["quality"], "full")
        server = self.serve()
        self.assertEqual(server.upload(split.read_bytes()).json["quality"], "partial")

    def test_with_a_store_it_is_acknowledged_once_every_replica_would_serve_it(self):
        store, upstream = MockStore(self), MockServer(self)
        first, second = (self.serve("--remote", store.url, "--debuginfod", upstream.url, name=name) for name in ("first", "second"))
        self.assertEqual(second.get(f"/{sample_id(1)}.gsym").status, 404)
        upstream.offer(sample_id(2), upstream.held(b"", 404))
        early = self.threads.submit(second.get, f"/{sample_id(2)}.gsym")
        wait_until(lambda: f"/buildid/{sample_id(2)}/debuginfo" in upstream.paths())
        self.assertEqual([reply.status for reply in self.threads.map(first.upload, (sample(1), sample(2)))], [200, 200])
        self.assertIn(mark(1), second.get(f"/{sample_id(1)}.gsym").body)
        # This one joins a job that asked the store before the upload.
        late = self.threads.submit(second.get, f"/{sample_id(2)}.gsym")
        wait_until(lambda: second.metric("http_connections") == 3)
        upstream.gate.set()
        self.assertEqual(early.result().status, 404)
        self.assertIn(mark(2), late.result().body)

    def test_an_upload_meets_what_another_replica_has_taken(self):
        store, whole = MockStore(self), build_elf(self.folder / "app")
        first, second = (self.serve("--remote", store.url, name=name) for name in ("first", "second"))
        debug_file, stripped = (objcopy(whole, self.folder / flag[2:], flag).read_bytes() for flag in ("--only-keep-debug", "--strip-all"))
        self.assertEqual([reply.status for reply in self.threads.map(first.upload, (debug_file, sample(1)))], [200, 200])
        self.assertEqual(second.upload(sample(1, 4, marked=9)).error, (409, "ambiguous"))
        reply = second.upload(stripped)
        self.assertEqual((reply.status, reply.json["quality"]), (200, "full"))
        start = symbol_address(whole, "leaf") - 0x400000
        self.assertIn(LEAF_FRAMES, [frames_at(first, build_id(whole), "offsets", start + step) for step in range(8)])

    def test_replicas_agree_after_a_refusal_and_after_a_replacement(self):
        store = MockStore(self)
        first, second = (self.serve("--remote", store.url, "--miss-ttl", 0.2, name=name) for name in ("first", "second"))
        store.objects[f"{sample_id(2)}-r3-v1.gsym.json"] = 400
        named = objcopy(self.write("whole", sample(3)), self.folder / "named", "--strip-debug").read_bytes()
        self.assertEqual([reply.status for reply in self.threads.map(first.upload, (sample(1), sample(2), named))], [200, 503, 422])
        self.assertEqual([first.get(f"/{sample_id(number)}.gsym").status for number in (1, 2, 3)], [200, 404, 404])
        self.assertEqual(first.metric("remote_fetches_total"), 0)
        self.assertEqual(second.upload(sample(1, edition=2)).status, 200)
        for replica in first, second:
            wait_until(lambda: source_name(2) in replica.get(f"/{sample_id(1)}.gsym").body)
