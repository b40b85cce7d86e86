"""The debuginfod client, against elfutils' server and against one that misbehaves."""
import errno
import gzip
import itertools
import os
import ssl
import urllib.request

from support import mount
from support.base import build_id, convert, gsymfs, run, wait_until
from support.mount import read
from support.namespace import run_with_bind
from support.programs import build_dwz_pair, objcopy
from support.samples import install_sample, mark, sample, sample_id, split_program
from support.servers import MockServer, free_port, start_server

ID = sample_id(1)
TRICKLE_BYTES, TRICKLE_SECONDS = 512, 0.02


class RealServer(mount.TestCase):
    def serve(self, *digits):
        """Serves the folder "served", and returns the URL once these IDs are indexed."""
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        start_server(self, port, "debuginfod", "-F", "-p", port, "-d", self.folder / "index", self.folder / "served")

        def has(path):
            try:
                return urllib.request.urlopen(f"{url}/buildid/{path}", timeout=10).read()
            except OSError:
                return False
        wait_until(lambda: all(map(has, digits)))
        return url

    def test_ids_and_stripped_files_get_their_dwarf(self):
        program, debug_file = split_program(self.folder)
        wanted = self.converted(program, "--debug", debug_file)
        self.write("served/app.debug", read(debug_file))
        url = self.serve(f"{build_id(program)}/debuginfo")
        fs = self.mount(env={"DEBUGINFOD_URLS": f"ima:ignore {url}/"})
        self.assertEqual(read(fs.gsym(program)), wanted)
        self.assertEqual(read(fs.gsym(build_id(program).upper())), wanted)
        self.assertEqual(fs.conversions, 1)
        self.assertErrno(errno.ENOENT, os.stat, fs.gsym(ID))
        self.assertEqual(self.converted(program, "--debuginfod", url), wanted)

    def test_supplementary_file_is_fetched_too(self):
        plain, program, common = build_dwz_pair(self.folder / "dwz", "/absent/common.debug")
        self.write("served/app", read(program))
        self.write("served/common.debug", read(common))
        fs = self.mount("--debuginfod", self.serve(*(f"{build_id(path)}/debuginfo" for path in (program, common))))
        self.assertEqual(read(fs.gsym(build_id(program))), self.converted(plain))


class MisbehavingServer(mount.TestCase):
    def setUp(self):
        super().setUp()
        self.server = MockServer(self)

    def mount(self, *flags, **options):
        """A server is given up on only in the tests that ask for it."""
        return super().mount("--debuginfod", self.server.url, "--fallback-wait", "120", *flags, **options)

    def test_stat_and_open_cost_one_request_and_leave_no_file(self):
        self.server.offer(ID, sample(1))
        (self.folder / "tmp").mkdir()
        fs = self.mount(env={"TMPDIR": str(self.folder / "tmp")})
        run("ls", "-l", fs.point)
        self.assertEqual(self.server.requests, [])
        self.assertEqual((fs.gsym(ID).stat().st_blocks, fs.conversions), (0, 0))
        self.assertEqual({mark(1) in content for content in self.threads.map(read, [fs.gsym(ID)] * 16)}, {True})
        self.assertEqual(self.server.paths(), [f"/buildid/{ID}/debuginfo"])
        self.assertEqual(os.listdir(self.folder / "tmp"), [])

    def test_miss_is_remembered(self):
        fs = self.mount("--miss-ttl", "3600")
        self.assertFalse(os.access(fs.gsym(ID), os.F_OK))
        self.server.offer(ID, sample(1))
        self.assertErrno(errno.ENOENT, read, fs.gsym(ID))
        self.assertIn("404", fs.info(ID))
        self.assertEqual(self.server.paths(), [f"/buildid/{ID}/debuginfo", f"/buildid/{ID}/executable"])

    def test_miss_is_forgotten_after_its_time(self):
        fs = self.mount("--miss-ttl", "0.2")
        self.assertFalse(fs.gsym(ID).exists())
        self.server.offer(ID, sample(1))
        wait_until(fs.gsym(ID).exists)
        self.assertIn(mark(1), read(fs.gsym(ID)))

    def test_local_source_ends_a_remembered_miss_at_once(self):
        fs = self.mount()
        self.assertFalse(fs.gsym(ID).exists())
        self.assertIn(mark(1), read(fs.gsym(install_sample(self.debug, 1))))

    def test_bad_replies_are_passing_failures(self):
        fs = self.mount(env={"DEBUGINFOD_RETRY_LIMIT": "0"})
        replies = {"503": 503, "401": 401, "not an ELF": b"<html>Please log in</html>", "nothing for": sample(999),
                   "partial|remaining|missing": lambda handler: handler.send(sample(5)[:999], Content_Length=len(sample(5))),
                   "truncated": lambda handler: handler.send(sample(6)[:999], Content_Length=None),
                   "redirect": lambda handler: handler.send(b"", 302, Location=handler.path)}
        for number, (cause, reply) in enumerate(replies.items(), 1):
            with self.subTest(cause):
                self.server.offer(sample_id(number), reply)
                self.assertErrno(errno.EIO, os.stat, fs.gsym(sample_id(number)))
                self.assertRegex(fs.info(sample_id(number)), f"{self.server.url}.*({cause})")
                self.server.offer(sample_id(number), sample(number))
                wait_until(lambda: os.access(fs.gsym(sample_id(number)), os.F_OK))
                self.assertIn(mark(number), read(fs.gsym(sample_id(number))))

    def test_one_404_is_no_miss_while_another_server_fails(self):
        other = MockServer(self, 503)
        fs = self.mount("--debuginfod", other.url, env={"DEBUGINFOD_RETRY_LIMIT": "3"})
        self.assertErrno(errno.EIO, read, fs.gsym(ID))
        self.assertEqual(other.paths(), [f"/buildid/{ID}/debuginfo"] * 4)

    def test_executable_gives_symbols_until_the_debug_file_comes(self):
        program, debug_file = split_program(self.folder)
        digits = build_id(program)
        self.server.offer(digits, read(program), "executable")
        fs = self.mount("--miss-ttl", "0")
        for _ in range(2):
            self.assertEqual(read(fs.gsym(digits)), self.converted(program))
        self.assertEqual((fs.conversions, self.server.paths().count(f"/buildid/{digits}/executable")), (1, 1))
        self.server.offer(digits, 503)
        self.assertEqual(read(fs.gsym(digits)), self.converted(program))
        self.server.offer(digits, read(debug_file))
        wait_until(lambda: b"first.c" in read(fs.gsym(digits)))

    def test_stripped_file_is_served_despite_a_failing_server_and_then_improves(self):
        program, debug_file = split_program(self.folder)
        self.server.otherwise = 503
        fs = self.mount()
        self.assertRegex(fs.info(program), r"quality: +symbols(.|\n)*failed_request.*503")
        self.server.offer(build_id(program), read(debug_file))
        wait_until(lambda: b"first.c" in read(fs.gsym(program)))

    def test_file_with_no_names_exists_only_if_a_server_has_them(self):
        bare = [objcopy(self.write("whole", sample(number)), self.folder / f"bare{number}", "--strip-all") for number in (1, 2)]
        self.server.offer(ID, sample(1))
        fs = self.mount()
        self.assertEqual([fs.gsym(path).exists() for path in bare], [True, False])
        self.assertIn(mark(1), read(fs.gsym(bare[0])))

    def test_file_for_another_machine_is_refused(self):
        program, debug_file = split_program(self.folder)
        content = bytearray(read(debug_file))
        content[18] = 243  # e_machine: RISC-V
        self.server.offer(build_id(program), bytes(content))
        self.assertRegex(self.mount().info(program), r"quality: +symbols(.|\n)*architecture is riscv")

    def test_download_is_capped_on_decoded_bytes(self):
        padded = sample(1) + bytes(1 << 20)
        self.server.offer(ID, lambda handler: handler.send(gzip.compress(padded), Content_Encoding="gzip"))
        for flags, env in (("--max-download", "500K"), {}), ((), {"DEBUGINFOD_MAXSIZE": "500000"}):
            fs = self.mount(*flags, env=env)
            self.assertErrno(errno.EFBIG, read, fs.gsym(ID))
            self.assertIn("--max-download", fs.info(ID))
            fs.stop()
        self.assertIn(mark(1), read(self.mount().gsym(ID)))

    def test_silent_server_delays_nothing_local_and_no_other_hit(self):
        silent = MockServer(self)
        silent.otherwise = silent.held(b"", 404)
        self.server.offer(ID, sample(1))
        program, _ = split_program(self.folder)
        fs = self.mount("--debuginfod", silent.url)
        stats = [self.threads.submit(fs.gsym(sample_id(100 + number)).exists) for number in range(20)]
        wait_until(lambda: len(silent.requests) == 20)
        for name, number in (install_sample(self.debug, 2), 2), (self.write("app", sample(3)), 3), (ID, 1):
            self.assertIn(mark(number), self.threads.submit(read, fs.gsym(name)).result(60))
        run("ls", "-l", fs.point, fs.gsym(program), timeout=60)
        self.assertFalse(any(stat.done() for stat in stats))
        silent.gate.set()
        self.assertEqual({stat.result(30) for stat in stats}, {False})

    def test_stripped_file_waits_only_briefly_and_gains_its_lines_from_a_slow_server(self):
        whole = self.write("whole", sample(1))
        stripped = objcopy(whole, self.folder / "stripped", "--strip-debug")
        self.server.otherwise = self.server.held(sample(1))
        fs = self.mount("--fallback-wait", "0.3")
        self.assertRegex(self.threads.submit(fs.info, stripped).result(30), "quality: +symbols")
        # The server may only be slow, so a name with no other source still asks it.
        by_id = self.threads.submit(read, fs.gsym(ID))
        wait_until(lambda: len(self.server.requests) == 2)
        self.server.gate.set()
        self.assertEqual(by_id.result(30), self.converted(whole))
        self.assertEqual(read(fs.gsym(stripped)), self.converted(whole))

    def test_silent_server_is_backed_off(self):
        self.server.otherwise = self.server.held(b"", 404)
        fs = self.mount(env={"DEBUGINFOD_TIMEOUT": "1"})
        self.assertErrno(errno.EIO, os.stat, fs.gsym(ID))
        numbers = itertools.count(2)

        def is_left_alone():
            """A try that comes after the rest has ended makes the next rest longer."""
            asked = len(self.server.requests)
            self.assertErrno(errno.EIO, os.stat, fs.gsym(sample_id(next(numbers))))
            return len(self.server.requests) == asked and "backed off" in fs.status and \
                fs.metric(f'server_up{{server="{self.server.url}"}}') == 0
        wait_until(is_left_alone)

    def offer_trickle(self):
        """The reply keeps coming, a piece at a time, until the gate opens. Returns the pieces sent so far."""
        content, sent = sample(1) + bytes(4 << 20), []

        def trickle(handler):
            handler.send(b"", Content_Length=len(content))
            for start in range(0, len(content), TRICKLE_BYTES):
                sent.append(content[start:start + TRICKLE_BYTES])
                handler.wfile.write(sent[-1])
                self.server.gate.wait(TRICKLE_SECONDS)
        self.server.offer(ID, trickle)
        return sent

    def test_maxtime_ends_a_download_that_would_never_stall(self):
        self.offer_trickle()
        fs = self.mount(env={"DEBUGINFOD_MAXTIME": "1"})
        self.assertErrno(errno.EIO, self.threads.submit(read, fs.gsym(ID)).result, 60)

    def test_timeout_spares_a_longer_download_that_does_not_stall(self):
        timeout, sent = 2, self.offer_trickle()
        fs = self.mount(env={"DEBUGINFOD_TIMEOUT": str(timeout)})
        reader = self.threads.submit(read, fs.gsym(ID))
        wait_until(lambda: len(sent) * TRICKLE_SECONDS > 2 * timeout or reader.done())
        self.server.gate.set()
        self.assertIn(mark(1), reader.result(30))
        self.assertEqual(len(self.server.requests), 1)

    def test_headers_reach_their_server_and_no_other(self):
        elsewhere = MockServer(self, sample(1))
        self.server.offer(ID, lambda handler: handler.send(b"", 307, Location="/moved"))
        self.server.routes["/moved"] = lambda handler: handler.send(b"", 302, Location=f"{elsewhere.url}/file")
        headers = self.write("headers", "\ufeffX-Key: hush\r\n\r\nnot a header\r\n")
        fs = self.mount(env={"DEBUGINFOD_HEADERS_FILE": str(headers)})
        self.assertIn(mark(1), read(fs.gsym(ID)))
        self.assertEqual([sent["X-Key"] for _, sent in self.server.requests + elsewhere.requests], ["hush", "hush", None])
        self.assertNotIn("hush", fs.log + fs.status + fs.info(ID))

    def test_redirect_cannot_lead_to_a_local_file(self):
        local = self.write("local", sample(1))
        self.server.offer(ID, lambda handler: handler.send(b"", 302, Location=f"file://{local}"))
        self.assertErrno(errno.EIO, read, self.mount().gsym(ID))

    def test_cache_of_elfutils_is_used_and_filled(self):
        self.write(f"client/{sample_id(2)}/debuginfo", sample(2))
        self.write(f"client/{ID}/debuginfo", b"")
        self.server.offer(ID, sample(1))
        fs = self.mount(env={"DEBUGINFOD_CACHE_PATH": str(self.folder / "client")})
        self.assertIn(mark(2), read(fs.gsym(sample_id(2))))
        self.assertEqual(self.server.requests, [])
        self.assertIn(mark(1), read(fs.gsym(ID)))
        self.assertEqual(read(self.folder / f"client/{ID}/debuginfo"), sample(1))


class Settings(mount.TestCase):
    def setUp(self):
        super().setUp()
        self.bare = objcopy(self.write("whole", sample(1)), self.folder / "bare", "--strip-debug")

    def quality(self, *flags, **options):
        return convert(self.bare, self.folder / "out.gsym", *flags, **options)["quality"]

    def test_servers_are_asked_only_when_wanted(self):
        server = MockServer(self, sample(1))
        for flag in "--no-debuginfod", "--no-discovery":
            self.assertEqual(self.quality(flag, env={"DEBUGINFOD_URLS": server.url}), "symbols")
        self.assertEqual(self.quality("--debuginfod", f"ima:enforcing {server.url}"), "symbols")
        self.assertEqual(self.quality("--debuginfod", MockServer(self).url, env={"DEBUGINFOD_URLS": server.url}), "symbols")
        self.assertEqual(server.requests, [])
        self.assertEqual(self.quality(env={"DEBUGINFOD_URLS": server.url.removeprefix("http://")}), "full")

    def test_system_list_is_read_only_when_named(self):
        server = MockServer(self, sample(1))
        self.write("urls/local.urls", f"{server.url}\r\n")
        for flags, wanted in ((), "symbols"), (("--debuginfod", "system"), "full"):
            done = run_with_bind(self.folder / "urls", "/etc/debuginfod", mount.GSYMFS, "convert", self.bare, "-o", self.folder / "out", *flags)
            self.assertRegex(done.stdout, f"quality: +{wanted}")

    def test_file_url_is_a_folder(self):
        self.write(f"store/buildid/{ID}/debuginfo", sample(1))
        fs = self.mount("--debuginfod", f"file://{self.folder}/store")
        self.assertIn(mark(1), read(fs.gsym(ID)))
        self.assertErrno(errno.ENOENT, read, fs.gsym(sample_id(2)))

    def test_https_needs_a_trusted_certificate(self):
        key, certificate = self.folder / "key", self.folder / "trust/ca-certificates.crt"
        certificate.parent.mkdir()
        run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-addext",
            "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        url = MockServer(self, sample(1), context).url
        self.assertRegex(gsymfs("convert", self.bare, "-o", self.folder / "out", "--debuginfod", url).stdout, "failed_request.*certificate")
        done = run_with_bind(certificate.parent, "/etc/ssl/certs",
                   mount.GSYMFS, "convert", self.bare, "-o", self.folder / "out", "--debuginfod", url)
        self.assertRegex(done.stdout, "quality: +full")
