"""POST /symbolize gives what the command does, from IDs alone."""
import ctypes
import gzip
import os
import shutil

from support import crashes, dumps, profiles, serve
from support.base import build_id, gsymfs, run, symbol_address
from support.programs import objcopy
from support.samples import install_sample, mark, sample, sample_id
from support.servers import MockServer

IN_OPEN = 0x20


class Symbolize(serve.TestCase):
    def watch_opens(self, folder):
        """Gives a function that tells whether anything in the folder has been opened."""
        libc = ctypes.CDLL(None)
        events = self.enterContext(open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0))
        self.assertGreater(libc.inotify_add_watch(events.fileno(), os.fsencode(folder), IN_OPEN), 0)
        return lambda: bool(events.read(4096))

    def crashing_program(self):
        source = self.write("build/chain.c", crashes.CHAIN + crashes.FAULTS)
        run("gcc", *crashes.FLAGS, "-Wl,--build-id", source, "-o", source.parent / "app")
        return source.parent / "app"

    def test_a_core_is_unwound_by_id_and_its_paths_are_not_opened(self):
        program = self.crashing_program()
        core = dumps.native_core(self.folder / "core", program).read_bytes()
        scanned = self.folder / "scanned"
        scanned.mkdir()
        was_opened, server = self.watch_opens(program.parent), self.serve("--scan", scanned)
        lacking = server.post("/symbolize?format=json", core)
        self.assertEqual((lacking.status, crashes.calls_in("chain.c", lacking.lines), was_opened()), (200, [], False))
        self.assertIn("--scan", lacking.headers["Gsymfs-Hint"])
        self.assertIn(build_id(program), str(lacking.headers.get_all("Gsymfs-Note")))
        shutil.copy(program, scanned)
        self.assertTrue(was_opened())
        server = self.serve("--scan", scanned, name="second")
        reply = server.post("/symbolize?format=JSON", gzip.compress(core, 1))
        self.assertEqual((reply.headers["Content-Type"], crashes.calls_in("chain.c", reply.lines)[:3]), ("application/x-ndjson", crashes.WHOLE))
        self.assertRegex(server.post("/symbolize", core).body.decode(), r"SIGSEGV[^$]*=> first at .*chain.c")
        self.assertFalse(was_opened())

    def test_a_logs_paths_are_labels(self):
        program = self.write("bin/app", sample(1))
        address = symbol_address(program, mark(1).decode())
        log = f"    #0 {address:#x} ({program}+{address:#x})\n\n    #0 {address:#x} ({program}+{address:#x}) (BuildId: {sample_id(1)})\n"
        printed = gsymfs("symbolize", input=log).stdout
        self.assertEqual(printed.count(f"=> {mark(1).decode()} at /src/sample.c:3"), 2)
        was_opened, server = self.watch_opens(program.parent), self.serve()
        self.assertEqual(server.post("/symbolize", log)[::2], (200, log.encode()))
        for word in program, f"app={program}":
            self.assertEqual(server.post(f"/symbolize?module={word}", log).error, (400, "invalid"))
        self.assertEqual(server.post(f"/symbolize?module=app={sample_id(1)}", log).error, (404, "not_found"))
        install_sample(self.debug, 1)
        self.assertEqual(server.post(f"/symbolize?module=app={sample_id(1)}", log).body.decode(), printed)
        self.assertEqual(server.post("/symbolize?format=xml", log).error, (400, "invalid"))
        self.assertFalse(was_opened())

    def test_a_profile_is_filled_in_from_a_debug_file_and_an_uploaded_binary(self):
        program, base = self.crashing_program(), 0x7f0000000000
        self.install(objcopy(program, self.folder / "only.debug", "--only-keep-debug"))
        server = self.serve()
        server.upload(objcopy(program, self.folder / "stripped", "--strip-all").read_bytes())
        address = base + symbol_address(program, "first")
        profile = profiles.make((profiles.Mapping(*profiles.code_mappings(program, base)[0], "/elsewhere/app", build_id(program)), [address]))
        reply = server.post("/symbolize", gzip.compress(profile))
        self.assertEqual(reply.headers["Content-Type"], "application/octet-stream")
        self.assertEqual([(name, line) for name, _, line in profiles.frames(reply.body)[address]], crashes.FIRST)
        self.assertEqual(server.post("/symbolize", gzip.compress(profile)[:-20]).error, (422, "damaged"))

    def test_a_passing_failure_is_no_answer_unless_a_part_will_do(self):
        upstream = MockServer(self, 500)
        server = self.serve("--debuginfod", upstream.url)
        log = "".join(f"    #{number} 0x1 (app+0x401004) (BuildId: {digits})\n" for number, digits in enumerate((install_sample(self.debug, 1), sample_id(2))))
        self.assertEqual(server.post("/symbolize", log).error, (503, "unreachable"))
        reply = server.post("/symbolize?partial=1", log)
        self.assertEqual((reply.status, reply.body.count(b"=> main")), (200, 1))
        self.assertIn("HTTP 500", reply.headers["Gsymfs-Note"])

    def test_a_core_is_not_unwound_by_guesses_while_its_binary_cannot_be_had(self):
        program, upstream = self.crashing_program(), MockServer(self)
        digits, _ = self.install(objcopy(program, self.folder / "only.debug", "--only-keep-debug"))
        upstream.offer(digits, 500, "executable")
        core, server = dumps.native_core(self.folder / "core", program).read_bytes(), self.serve("--debuginfod", upstream.url)
        self.assertEqual(server.post("/symbolize", core).error, (503, "unreachable"))
        self.assertIn(b"=> first", server.post("/symbolize?partial=1", core).body)

    def test_notes_stay_text_and_fit_a_proxy(self):
        server = self.serve()
        log = "".join(f"    #0 0x1 (/é\x01\x7f{number}+0x1)\n" for number in range(300)).encode()
        reply = server.post("/symbolize", log)
        notes = reply.headers.get_all("Gsymfs-Note")
        self.assertEqual(reply.body, log)
        self.assertIn(r"/\xc3\xa9\x01\x7f0", notes[0])
        self.assertRegex(notes[-1], r"^and \d+ more")
        self.assertLess(len(str(reply.headers)), 4096)
        self.assertIn("no frame", server.post("/symbolize", "words").headers["Gsymfs-Note"])
        many = "".join(f"    #0 0x1 (app+0x1) (BuildId: {sample_id(number)})\n" for number in range(4097))
        self.assertEqual(server.post("/symbolize", many).error, (413, "limit"))
