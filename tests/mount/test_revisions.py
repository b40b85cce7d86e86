"""What an earlier converter left in a cache or a store is served until something newer can be had."""
import json
import lzma
import sqlite3

from fixtures.formats import back_to_format_1
from support import mount
from support.base import SOURCE, build_id, gsymfs, wait_until
from support.mount import read
from support.programs import build_dwz_pair, objcopy
from support.samples import mark, sample, sample_id
from support.servers import MockServer


class Cache(mount.TestCase):
    def setUp(self):
        super().setUp()
        self.write(self.cache, lzma.decompress(read(SOURCE / "tests/fixtures/cache-1.db.xz")))

    def test_old_ids_give_way_to_a_source_and_keep_their_pin(self):
        fs = self.mount()
        for number in 1, 2:
            self.assertIn(mark(number), read(fs.gsym(sample_id(number))))
            self.install(self.write("new", sample(number, marked=9)))
            self.assertIn(mark(9), read(fs.gsym(sample_id(number))))
        pins = {entry["build_id"]: entry["pinned"] for entry in fs.command("cache", "list")[0] if entry["published"]}
        self.assertEqual((fs.conversions, pins), (2, {sample_id(1): False, sample_id(2): True}))

    def test_symbols_do_not_replace_an_old_full_result(self):
        stripped = objcopy(self.write("new", sample(2, marked=9)), self.folder / "stripped", "--strip-debug")
        self.install(stripped)
        fs = self.mount()
        fs.command("cache", "add", stripped)
        self.assertIn(mark(2), read(fs.gsym(sample_id(2))))

    def test_servers_are_not_asked_at_each_open_and_nothing_old_is_uploaded(self):
        for status in 404, 500:
            server, store = MockServer(self, status), MockServer(self, status)
            fs = self.mount("--debuginfod", server.url, "--remote", store.url, "--remote-write")
            self.assertIn(mark(1), read(fs.gsym(sample_id(1))))
            asked = server.paths(), store.paths()
            for _ in range(10):
                self.assertIn(mark(1), read(fs.gsym(sample_id(1))))
            self.assertEqual((server.paths(), store.paths()), asked)
            self.assertEqual(set(store.paths()), {f"/{sample_id(1)}-r3-v1.gsym"})
            self.assertEqual(fs.metric("remote_uploads_total") + fs.metric("remote_failed_uploads_total"), 0)
            fs.stop()

    def test_server_is_asked_again_later(self):
        server = MockServer(self)
        fs = self.mount("--debuginfod", server.url, "--miss-ttl", "1")
        self.assertIn(mark(2), read(fs.gsym(sample_id(2))))
        server.offer(sample_id(2), sample(2, marked=9))
        wait_until(lambda: mark(9) in read(fs.gsym(sample_id(2))))


class Paths(mount.TestCase):
    def test_old_result_of_a_download_outlives_the_server(self):
        server = MockServer(self)
        _, program, common = build_dwz_pair(self.folder / "dwz", "/absent/common.debug")
        server.offer(build_id(common), read(common))
        common.unlink()
        fs = self.mount("--debuginfod", server.url)
        wanted = read(fs.gsym(program))
        self.assertRegex(fs.info(program), "quality: +full")
        fs.stop()
        database = sqlite3.connect(self.cache)
        with database:
            back_to_format_1(database)
            database.execute("UPDATE results SET revision = 1, variant = 'r1' || substr(variant, 3)")
        database.close()
        server.routes.clear()
        fs = self.mount("--debuginfod", server.url)
        self.assertEqual([read(fs.gsym(program)) for _ in range(3)], [wanted] * 3)
        self.assertEqual(fs.conversions, 1)


class Store(mount.TestCase):
    def setUp(self):
        super().setUp()
        self.store, self.server = MockServer(self), MockServer(self)
        self.old = self.converted(self.write("old", sample(1)))
        self.store.routes[f"/{sample_id(1)}-r1-v1.gsym"] = self.old

    def node(self):
        return self.mount("--remote", self.store.url, "--debuginfod", self.server.url)

    def test_old_file_is_served_until_a_source_appears(self):
        fs = self.node()
        self.assertEqual(read(fs.gsym(sample_id(1))), self.old)
        asked = self.store.paths(), self.server.paths()
        self.assertEqual(read(fs.gsym(sample_id(1))), self.old)
        self.assertEqual((self.store.paths(), self.server.paths()), asked)
        self.install(self.write("new", sample(1, marked=9)))
        self.assertIn(mark(9), read(fs.gsym(sample_id(1))))

    def test_file_of_revision_2_is_served_too(self):
        path = f"/{sample_id(2)}-r2-v1.gsym"
        self.store.routes[path] = self.converted(self.write("two", sample(2)))
        self.store.routes[path + ".json"] = json.dumps({"build_id": sample_id(2)}).encode()
        self.assertEqual(read(self.node().gsym(sample_id(2))), self.store.routes[path])

    def test_old_file_is_not_sent_back_under_the_new_name(self):
        gsymfs("warm", sample_id(1), "--debug-dir", self.debug, "--cache", self.cache, "--remote", self.store.url, "--remote-write")
        self.assertEqual([path for path, headers in self.store.requests if "Content-Length" in headers], [])
        self.assertEqual(read(self.mount().gsym(sample_id(1))), self.old)

    def test_old_file_beats_local_symbols(self):
        self.install(objcopy(self.folder / "old", self.folder / "stripped", "--strip-debug"))
        self.assertEqual(read(self.node().gsym(sample_id(1))), self.old)

    def test_server_beats_the_old_file(self):
        self.server.offer(sample_id(1), sample(1, marked=9))
        self.assertIn(mark(9), read(self.node().gsym(sample_id(1))))

    def test_new_file_beats_the_old_one(self):
        self.store.routes[f"/{sample_id(1)}-r3-v1.gsym"] = self.converted(self.write("new", sample(1, marked=9)))
        self.assertIn(mark(9), read(self.node().gsym(sample_id(1))))
