"""The shared tier, on nginx with WebDAV and on a store that misbehaves."""
import errno
import itertools
import os

from support.base import build_id, gsymfs, wait_until
from support.fleet import FleetCase
from support.mount import read
from support.programs import objcopy
from support.samples import install_sample, mark, sample, sample_id, split_program
from support.servers import MockServer, free_port, start_server

NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off; client_max_body_size 0; client_body_temp_path {folder}/bodies;
    server {{
        listen 127.0.0.1:{port}; root {folder}/store;
        dav_methods PUT; create_full_put_path on;
        auth_basic fleet; auth_basic_user_file {folder}/users;
    }}
}}
"""


class WebDav(FleetCase):
    def setUp(self):
        super().setUp()
        port = free_port()
        self.store = self.folder / "store/symbols"
        self.store.mkdir(parents=True)
        self.write("users", "writer:{PLAIN}hushhush\n")
        start_server(self, port, "/usr/sbin/nginx", "-e", "stderr", "-c", self.write("nginx.conf", NGINX.format(folder=self.folder, port=port)))
        self.url = f"http://writer:hushhush@127.0.0.1:{port}/symbols/"

    def test_second_node_converts_nothing_and_no_secret_shows(self):
        self.assertNotIn("hushhush", self.check_second_node_converts_nothing(self.url))

    def test_only_full_results_of_ids_are_uploaded(self):
        program, _ = split_program(self.folder)
        self.install(program)
        stripped = objcopy(self.write("whole", sample(5)), self.folder / "stripped", "--strip-debug")
        install_sample(self.debug, 5)
        reader = self.node("reader", self.url)
        read(reader.gsym(install_sample(self.debug, 6)))
        fs = self.node("writer", self.url, "--remote-write")
        for name in build_id(program), self.write("app", sample(3)), stripped:
            read(fs.gsym(name))
        fs.command("cache", "add", self.write("upload", sample(4)))
        read(fs.gsym(sample_id(4)))
        read(fs.gsym(sample_id(1)))
        wait_until(lambda: fs.metric("remote_uploads_total") == 1)
        self.assertEqual({name[:40] for name in os.listdir(self.store)}, {sample_id(1)})
        read(fs.gsym(sample_id(5)))
        wait_until(lambda: len(list(self.store.glob("*.gsym"))) == 2)

    def test_keys_hold_the_options_and_warm_waits_for_its_uploads(self):
        digits = install_sample(self.debug, 2)
        for flags in [], ["--no-inline"], ["--gsym-version", "2"]:
            gsymfs("warm", digits, "--debug-dir", self.debug, "--cache", self.cache, "--remote", self.url, "--remote-write", *flags)
        revision = gsymfs("--version").stdout.split()[-1].strip(")")
        self.assertEqual(set(os.listdir(self.store)), {f"{digits}-r{revision}-{options}.gsym{suffix}" for suffix in ("", ".json")
                                                       for options in ("v1", "v1-noinline", "v2")})

    def test_cached_result_is_uploaded_when_the_store_lacks_it(self):
        digits = install_sample(self.debug, 2)
        warm = "warm", digits, "--debug-dir", self.debug, "--cache", self.cache, "--remote-write", "--remote"
        self.assertRegex(gsymfs(*warm, self.url.replace("hushhush", "mistaken"), status=1).stderr, "not uploaded: .*401")
        gsymfs(*warm, self.url)
        stored, = self.store.glob("*.gsym")
        os.utime(stored, (1e9, 1e9))
        gsymfs(*warm, self.url)
        self.assertEqual(stored.stat().st_mtime, 1e9)
        stored.unlink()
        fs = self.mount("--remote", self.url, "--remote-write")
        content = read(fs.gsym(digits))
        wait_until(stored.exists)
        self.assertEqual(read(stored), content)

    def test_store_must_be_a_url(self):
        for name in "store", self.store:
            self.assertIn("needs a URL", gsymfs("warm", sample_id(1), "--cache", self.cache, "--remote", name, status=1).stderr)

    def test_refused_upload_is_logged_and_fails_no_name(self):
        fs = self.node("writer", self.url.replace("hushhush", "mistaken"), "--remote-write")
        self.assertIn(mark(1), read(fs.gsym(sample_id(1))))
        wait_until(lambda: fs.metric("remote_failed_uploads_total") == 1 and "not uploaded" in fs.log)
        self.assertRegex(fs.log, "not uploaded: .*401")
        self.assertNotIn("mistaken", fs.log)


class MisbehavingStore(FleetCase):
    def test_local_dwarf_comes_first_and_local_symbols_last(self):
        program, debug_file = split_program(self.folder)
        wanted = self.converted(program, "--debug", debug_file)
        store = MockServer(self, wanted)
        fs = self.node("node", store.url)
        self.assertIn(mark(2), read(fs.gsym(install_sample(self.debug, 2))))
        self.assertEqual(store.requests, [])
        self.assertEqual(read(fs.gsym(self.install(program)[0])), wanted)
        self.assertEqual(read(fs.gsym(program)), wanted)
        self.assertEqual((fs.conversions, self.debuginfod.requests), (1, []))

    def test_bad_file_is_refused_and_the_next_source_used(self):
        store = MockServer(self)
        fs = self.node("node", store.url, "--max-download", "1M")
        spoilers = {"another ID": lambda sound: self.converted(self.write("other", sample(99))),
                    "GSYM": lambda sound: b"<html>" * 20, "record|function": lambda sound: sound[:-9],
                    "version": lambda sound: self.converted(self.folder / "model", "--gsym-version", "2"),
                    "--max-download": lambda sound: sound + bytes(2 << 20)}
        for number, (cause, spoil) in enumerate(spoilers.items(), 10):
            with self.subTest(cause):
                sound = self.converted(self.write("model", sample(number)))
                store.otherwise = spoil(sound)
                self.assertRegex(fs.info(sample_id(number)), f"error: .*({cause})")
                self.debuginfod.offer(sample_id(number + 100), sample(number + 100))
                self.assertIn(mark(number + 100), read(fs.gsym(sample_id(number + 100))))
        self.assertEqual(fs.metric("remote_fetches_total"), 0)

    def test_dead_or_silent_store_fails_no_name_that_has_another_source(self):
        silent = MockServer(self)
        silent.otherwise = silent.held(b"")
        self.debuginfod.offer(sample_id(2), sample(2))
        for name, url in ("dead", f"http://127.0.0.1:{free_port()}"), ("silent", silent.url):
            fs = self.node(name, url)
            for number in 1, 2:
                self.assertIn(mark(number), self.threads.submit(read, fs.gsym(sample_id(number))).result(30))
            self.assertErrno(errno.EIO, read, fs.gsym(sample_id(3)))
        numbers = itertools.count(4)

        def is_left_alone():
            """A try that comes after the rest has ended makes the next rest longer."""
            asked = len(silent.requests)
            self.assertErrno(errno.EIO, read, fs.gsym(sample_id(next(numbers))))
            return 0 < asked == len(silent.requests)
        wait_until(is_left_alone, 120)
