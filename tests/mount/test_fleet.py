"""The shared tier, on nginx with WebDAV and on a store that misbehaves."""
import errno
import itertools
import json
import os
import tarfile

from support.base import build_id, gsymfs, wait_until
from support.fleet import FleetCase, xxh3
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


class WebDavCase(FleetCase):
    def setUp(self):
        super().setUp()
        port = free_port()
        self.store = self.folder / "store/symbols"
        self.store.mkdir(parents=True)
        self.write("users", "writer:{PLAIN}hushhush\n")
        start_server(self, port, "/usr/sbin/nginx", "-e", "stderr", "-c", self.write("nginx.conf", NGINX.format(folder=self.folder, port=port)))
        self.url = f"http://writer:hushhush@127.0.0.1:{port}/symbols/"


class WebDav(WebDavCase):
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


class Publishing(WebDavCase):
    def add(self, *words, **options):
        return gsymfs("cache", "add", "--cache", self.cache, "--debug-dir", self.debug, *words, **options)

    def test_remote_write_says_what_it_does_not_send(self):
        app = self.write("bin/app", sample(2))
        flags = "--cache", self.cache, "--debug-dir", self.debug, "--remote", self.url, "--remote-write"
        for words in ("cache", "add", app), ("warm", app.parent), ("warm", sample_id(2)):
            self.assertRegex(gsymfs(*words, *flags).stderr, "not sent to the store: 1.*--publish")
        self.mount("--remote", self.url, "--remote-write")
        self.assertIn("not sent to the store", self.add(app).stderr)
        self.assertEqual(os.listdir(self.store), [])
        self.assertNotIn("not sent", gsymfs("warm", install_sample(self.debug, 3), *flags).stderr)

    def test_published_files_and_packages_reach_other_nodes(self):
        done = self.add("--publish", "--remote", self.url, self.write("app", sample(2)))
        self.assertRegex(done.stdout, "full .* sent to http://127")
        with tarfile.open(self.folder / "apps.tar", "w") as package:
            package.add(self.write("other", sample(3)), "usr/bin/other")
        self.mount("--remote", self.url)
        self.add("--publish", self.folder / "apps.tar")
        reader = self.node("reader", self.url)
        for number in 2, 3:
            self.assertIn(mark(number), read(reader.gsym(sample_id(number))))
        self.assertEqual(reader.conversions, 0)

    def test_publish_fails_and_says_why(self):
        app = self.write("app", sample(2))
        stripped, _ = split_program(self.folder)
        (self.folder / "alone").mkdir()
        stripped = objcopy(stripped, self.folder / "alone/stripped", "--remove-section=.gnu_debuglink")
        for cause, words in {"no store": [app], "only full results": ["--remote", self.url, stripped],
                             "not uploaded: .*401": ["--remote", self.url.replace("hushhush", "mistaken"), app]}.items():
            self.assertRegex(self.add("--publish", *words, status=1).stderr, cause)
        self.mount()
        self.assertIn("no store", self.add("--publish", "--remote", self.url, app, status=1).stderr)
        self.assertEqual(os.listdir(self.store), [])


class Checksums(WebDavCase):
    def setUp(self):
        super().setUp()
        self.digits = install_sample(self.debug, 2)
        self.warm()
        self.file, = self.store.glob("*.gsym")
        self.facts, = self.store.glob("*.json")
        self.sound = read(self.file)
        self.changed = self.sound.replace(mark(2), mark(3))

    def warm(self, url=None, **options):
        return gsymfs("warm", self.digits, "--debug-dir", self.debug, "--cache", self.cache, "--remote", url or self.url, "--remote-write",
                      **options)

    def mock_store(self, objects, busy_for=()):
        """Serves bytes or a status by name, and answers 429 once to each (method, name) of `busy_for`."""
        busy_for = set(busy_for)

        def reply(handler):
            name = handler.path[1:]
            body = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
            if (handler.command, name) in busy_for:
                busy_for.remove((handler.command, name))
                return handler.send(b"", 429, Retry_After=1)
            if handler.command == "PUT":
                objects[name] = body
                return handler.send(b"")
            found = objects.get(name, 404)
            return handler.send(b"", found) if isinstance(found, int) else handler.send(found)
        return MockServer(self, reply)

    def test_writer_replaces_nothing_that_the_store_failed_to_show(self):
        for failing in self.file, self.facts:
            objects = {self.file.name: self.sound, self.facts.name: read(self.facts), failing.name: 503}
            before = dict(objects)
            self.assertRegex(self.warm(self.mock_store(objects).url, status=1).stderr, "not uploaded: .*503")
            self.assertEqual(objects, before)

    def test_writer_waits_for_a_busy_store(self):
        objects = {}
        self.warm(self.mock_store(objects, [("GET", self.facts.name), ("PUT", self.facts.name), ("PUT", self.file.name)]).url)
        self.assertEqual(objects[self.file.name], self.sound)
        self.assertEqual(json.loads(objects[self.facts.name])["xxh3"], [xxh3(self.sound)])

    def test_writer_replaces_what_is_forbidden_or_unsound(self):
        for reply in 401, 403, 405, b"", b"<html>":
            objects = {self.file.name: reply, self.facts.name: reply}
            self.warm(self.mock_store(objects).url)
            self.assertEqual(objects[self.file.name], self.sound)
            self.assertEqual(json.loads(objects[self.facts.name])["xxh3"], [xxh3(self.sound)])

    def reader(self, url=None):
        return self.node("reader", url or self.url, "--debug-dir", self.folder / "none")

    def test_changed_byte_is_refused_and_a_writer_mends_it(self):
        self.assertEqual(json.loads(read(self.facts))["xxh3"], [xxh3(self.sound)])
        self.file.write_bytes(self.changed)
        reader = self.reader()
        self.assertRaises(OSError, read, reader.gsym(self.digits))
        self.assertRegex(reader.log, "refused: .*does not match its checksum")
        self.assertIn("sent again", self.warm().stderr)
        self.assertEqual(read(self.node("later", self.url, "--debug-dir", self.folder / "none").gsym(self.digits)), self.sound)

    def test_refused_file_rests_until_it_is_uploaded(self):
        for number, facts in enumerate((503, read(self.facts))):
            store = self.mock_store({self.file.name: self.changed, self.facts.name: facts})
            reader = self.node(f"reader{number}", store.url, "--debug-dir", self.folder / "none")
            for _ in range(3):
                self.assertRaises(OSError, read, reader.gsym(self.digits))
            self.assertEqual(store.paths().count(f"/{self.file.name}"), 1)
        reader.command("cache", "add", "--publish", self.write("app", sample(2)))
        reader.command("cache", "remove", self.digits)
        self.assertIn(mark(2), read(reader.gsym(self.digits)))
        self.assertEqual(reader.metric("remote_fetches_total"), 1)

    def test_file_with_no_checksum_is_served_and_gains_one(self):
        self.facts.unlink()
        self.assertEqual(read(self.reader().gsym(self.digits)), self.sound)
        self.warm()
        self.assertEqual(json.loads(read(self.facts))["xxh3"], [xxh3(self.sound)])

    def test_checksum_that_cannot_be_had_fails_the_file(self):
        store = MockServer(self)
        store.routes = {f"/{self.file.name}": self.changed, f"/{self.facts.name}": 500}
        self.assertErrno(errno.EIO, read, self.reader(store.url).gsym(self.digits))

    def publish_other_bytes(self, url):
        gsymfs("cache", "add", "--publish", self.write("other", sample(2, marked=9)), "--cache", self.folder / "other.db", "--remote", url)

    def test_either_file_of_two_writers_is_sound(self):
        self.publish_other_bytes(self.url)
        self.warm()
        self.assertIn(mark(9), read(self.file))
        self.file.write_bytes(self.sound)
        self.assertEqual(read(self.reader().gsym(self.digits)), self.sound)

    def test_writer_whose_checksum_a_rival_overwrote_adds_it_again(self):
        objects, puts = {}, []

        def reply(handler):
            name = handler.path[1:]
            if handler.command != "PUT":
                return handler.send(objects.get(name, b""), 200 if name in objects else 404)
            objects[name] = handler.rfile.read(int(handler.headers["Content-Length"]))
            puts.append(name)
            if name == self.file.name:
                objects[self.facts.name] = read(self.facts)
            return handler.send(b"")
        self.publish_other_bytes(MockServer(self, reply).url)
        self.assertEqual(puts, [self.facts.name, self.file.name, self.facts.name])
        self.assertEqual(json.loads(objects[self.facts.name])["xxh3"], [xxh3(objects[self.file.name]), xxh3(self.sound)])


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
