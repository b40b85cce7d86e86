"""GET of an ID's files: their bytes, HTTP's conditions and ranges, and what a failure looks like."""
import json
import os
import time

from support import serve
from support.base import build_id, gsymfs, run, wait_until
from support.fleet import xxh3
from support.programs import build_elf, objcopy
from support.samples import id_path, install_sample, sample, sample_id
from support.servers import MockServer

SECRET_FOLDER = "hush: hush, hush"


class Files(serve.TestCase):
    def test_files_are_those_that_convert_makes(self):
        program = build_elf(self.folder / "app")
        digits, path = self.install(program)
        server = self.serve()
        wanted = self.converted(path)
        for name in f"{digits}.gsym", f"/{digits.upper()}.GSYM/", f"0x{digits}.gsym?ignored", f"{digits}-r3-v1.gsym":
            self.assertEqual(server.get(f"/{name}")[::2], (200, wanted), name)
        gsymfs("convert", path, "--format", "debug", "-o", self.folder / "small")
        for name in f"/{digits}.gsym.debug", f"/lines/buildid/{digits}/debuginfo":
            self.assertEqual(server.get(name)[::2], (200, (self.folder / "small").read_bytes()), name)
        report, facts = server.get(f"/{digits}.gsym.json").json, server.get(f"/{digits}-r3-v1.gsym.json").json
        self.assertEqual((report["build_id"], report["size"], report["quality"]), (digits, len(wanted), "full"))
        self.assertEqual((facts["xxh3"], facts["segments"], "inputs" in facts), ([xxh3(wanted)], report["segments"], False))
        self.assertRegex(server.get(f"/{digits}.gsym.info").body.decode(), r"quality: +full")
        self.assertEqual(server.metric("conversions_total"), 1)
        for name in (f"{digits}-r2-v1.gsym", f"{digits}-r2-v1.gsym.json", f"{digits}-r4-v1.gsym", f"{digits}-r3-v2.gsym", f"{digits}",
                     f"{program}.gsym", f"../{digits}.gsym", f"lines/buildid/{digits}/executable", f"buildid/{digits}/debuginfo"):
            self.assertEqual(server.get(f"/{name}").error, (404, "not_found"), name)
        refused = server.request("DELETE", f"/{digits}.gsym")
        self.assertEqual((refused.status, refused.headers["Allow"]), (405, "GET, HEAD"))

    def test_ranges_and_conditions_follow_rfc_9110(self):
        digits, server = install_sample(self.debug, 1, 8), self.serve()
        for path in f"/{digits}.gsym", f"/{digits}.gsym.json":
            whole = server.get(path)
            size, tag = len(whole.body), whole.headers["ETag"]
            head = server.request("HEAD", path)
            self.assertEqual((head.status, head.headers["Content-Length"], head.headers["ETag"]), (200, str(size), tag))
            for spec, first, last in (("0-0", 0, 0), ("7-99", 7, 99), ("100-", 100, size - 1), ("-10", size - 10, size - 1),
                                      (f"5-{1 << 70}", 5, size - 1), (f"-{size + 1}", 0, size - 1)):
                part = server.get(path, headers={"Range": f"bytes={spec}", "If-Range": tag})
                self.assertEqual((part.status, part.headers["Content-Range"], part.body),
                                 (206, f"bytes {first}-{last}/{size}", whole.body[first:last + 1]), spec)
            for headers in ({"Range": "bytes=0-1,5-6"}, {"Range": "bytes=9-3"}, {"Range": "lines=1-2"},
                            {"Range": "bytes=0-1", "If-Range": '"other"'}, {"If-None-Match": '"other"'}):
                self.assertEqual(server.get(path, headers=headers)[::2], (200, whole.body), headers)
            for spec in f"{size}-", "-0":
                outside = server.get(path, headers={"Range": f"bytes={spec}"})
                self.assertEqual((outside.status, outside.headers["Content-Range"]), (416, f"bytes */{size}"))
            for known in tag, f'"other", W/{tag}', "*":
                with server.connect(f"GET {path} HTTP/1.1\r\nHost: localhost\r\nIf-None-Match: {known}\r\nConnection: close\r\n\r\n".encode()) as raw:
                    self.assertRegex(raw.makefile("rb").read(), rb"(?s)^HTTP/1.1 304 .*\r\n\r\n\Z")

    def test_a_better_result_has_another_tag_and_only_a_full_one_has_a_store_name(self):
        program = build_elf(self.folder / "app")
        digits, path = self.install(objcopy(program, self.folder / "named", "--strip-debug"))
        server = self.serve()
        lesser = server.get(f"/{digits}.gsym")
        self.assertEqual([server.get(f"/{digits}-r3-v1.gsym{suffix}").status for suffix in ("", ".json")], [404, 404])
        self.install(program)
        better = server.get(f"/{digits}.gsym", headers={"If-None-Match": lesser.headers["ETag"]})
        self.assertEqual((lesser.status, better.status, better.body), (200, 200, self.converted(path)))

    def test_each_kind_of_failure_has_its_status_and_none_shows_a_folder(self):
        sources = self.folder / SECRET_FOLDER
        upstream, broken = MockServer(self), sample(2)
        id_path(sources, sample_id(2)).write_bytes(broken[:len(broken) // 2])
        self.write(f"{SECRET_FOLDER}/first", sample(3))
        self.write(f"{SECRET_FOLDER}/second", sample(3, 4, marked=9))
        upstream.offer(sample_id(4), 500)
        split = build_elf(sources / "build", "-gsplit-dwarf")
        os.unlink(sources / "build/first.dwo")
        server = self.serve("--debug-dir", sources, "--scan", sources, "--debuginfod", upstream.url, "--remote", f"file://{sources}/store")
        replies = []
        for number, status, kind in (1, 404, "not_found"), (2, 422, "damaged"), (3, 409, "ambiguous"), (4, 503, "unreachable"):
            digits = sample_id(number)
            for name in f"/{digits}.gsym", f"/{digits}.gsym.json", f"/lines/buildid/{digits}/debuginfo":
                replies.append(server.get(name))
                self.assertEqual(replies[-1].error, (status, kind), name)
            # A store's client would back off from anything else.
            self.assertEqual(server.get(f"/{digits}-r3-v1.gsym").error, (503 if status == 503 else 404, kind))
            replies += (server.get(f"/{digits}.gsym.info"), server.lookup({"build_id": digits, "addresses": [1]}),
                        server.post("/symbolize?format=json&partial=1", f"    #0 0x1 (app+0x1) (BuildId: {digits})\n"))
            self.assertEqual(replies[-2].json["modules"][0]["error"]["kind"], kind)
        replies += [server.get(name) for name in (f"/{build_id(split)}.gsym.json", f"/{build_id(split)}.gsym.info", "/metrics", "/misses")]
        self.assertIn("first.dwo", json.dumps(replies[-4].json["warnings"]))
        self.assertEqual([line.split()[0] for line in replies[-1].body.decode().splitlines()[1:]], [sample_id(1)])
        for reply in replies:
            self.assertNotRegex(f"{reply.headers}{reply.body}", f"hush|{self.folder.name}")

    def test_a_client_that_polls_hears_of_a_slow_miss(self):
        def slow(handler):
            time.sleep(1.5 * ("-r3-" in handler.path))
            handler.send(b"", 404)
        server = self.serve("--remote", MockServer(self, slow).url)
        statuses = [server.get(f"/{sample_id(1)}-r3-v1.gsym", headers={"Prefer": "wait=9, respond-async"}).status]
        wait_until(lambda: server.get(f"/{sample_id(1)}-r3-v1.gsym", headers={"Prefer": "respond-async"}).status == 404)
        self.assertEqual(statuses, [202])

    def test_other_commands_do_not_load_the_library(self):
        loaded = run(serve.GSYMFS, "lookup", self.write("app", sample(1)), "1", env={"LD_DEBUG": "libs"}).stderr
        self.assertIn("libc.so", loaded)
        self.assertNotIn("microhttpd", loaded)
