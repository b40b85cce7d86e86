"""Other projects' clients, and a mount, against a real server; and a mount that is one."""
import json
import os
import socket
import time

from support import crashes, keeper, serve
from support.base import build_id, gsymfs, run, symbol_address, wait_until
from support.logs import found, judged
from support.mount import mounted_types, read
from support.programs import build_elf, objcopy
from support.samples import id_path, install_sample, mark, sample, sample_id
from support.serve import READ_TOKEN
from support.servers import MockServer, free_port

BASE = 0x700000
# In seconds: a mount backs off from a store that is silent for so long.
STALL_LIMIT = 5


def with_password(url, password):
    return url.replace("://", f"://any:{password}@")


class Debuginfod(serve.TestCase, crashes.CrashCase):
    """Only the server has the DWARF of `self.app`."""

    def setUp(self):
        super().setUp()
        self.app = self.build(crashes.FAULTS)
        self.digits, _ = self.install(self.full)
        self.open = self.serve(name="open").url + "/lines"
        self.guarded = self.serve("--token-file", self.write("token", READ_TOKEN), name="guarded").url + "/lines"
        self.admitted = self.open, self.open + "/", with_password(self.guarded, READ_TOKEN)
        self.refused = self.guarded, with_password(self.guarded, "mistaken")
        self.runs = 0

    def client(self, url, *command, status=0, **env):
        """Each run has an empty cache."""
        self.runs += 1
        return run(*command, status=status, cwd=self.folder,
                   env={"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": str(self.folder / f"client-{self.runs}"), **env})

    def find(self, url, kind="debuginfo", digits=None, **options):
        return self.client(url, "debuginfod-find", kind, digits or self.digits, **options)

    def test_debuginfod_find(self):
        address = symbol_address(self.full, "inner")
        for url in self.admitted:
            path = self.find(url).stdout.strip()
            self.assertEqual((build_id(path), judged(path, address)), (self.digits, judged(self.full, address)), url)
        for url in self.refused:
            self.assertEqual(self.find(url, status=1).stdout, "")

        size = os.path.getsize(path)
        self.assertEqual(read(self.find(self.open, DEBUGINFOD_MAXSIZE=str(size)).stdout.strip()), read(path))
        self.assertIn("File too large", self.find(self.open, DEBUGINFOD_MAXSIZE=str(size - 1), status=1).stderr)
        self.assertIn("No such file", self.find(self.open, digits=sample_id(1), status=1).stderr)
        self.assertIn("No such file", self.find(self.open, "executable", status=1).stderr)

    def test_gdb_names_the_stack_of_a_stripped_program(self):
        def backtrace(url):
            return self.client(url, "gdb", "-nx", "-batch", "-iex=set debuginfod enabled on", "-iex=set auto-solib-add off",
                               "-iex=set debug-file-directory /nonexistent", "-ex=run", "-ex=backtrace 4", self.app).stdout

        wanted = ".*\n".join(rf"#{depth} .*\b{name} \(.*chain\.c:{line}"
                             for depth, (name, line) in enumerate(sum(crashes.WHOLE, [])))
        for url in self.open, with_password(self.guarded, READ_TOKEN):
            self.assertRegex(backtrace(url), wanted)
        self.assertRegex(backtrace(self.guarded), r"#0 .* in \?\? ")

    def test_llvm_symbolizer_names_a_stripped_program_and_an_id(self):
        def frames(url, program):
            answers = json.loads(self.client(url, "llvm-symbolizer-22", "--output-style=JSON", program, *addresses).stdout)
            return [[(frame["FunctionName"], frame["FileName"], frame["Line"]) for frame in answer["Symbol"]] for answer in answers]

        addresses = [hex(symbol_address(self.full, "outer") + step) for step in range(100)]
        wanted = frames("", f"--obj={self.full}")
        self.assertIn(crashes.OUTER, [[frame[::2] for frame in answer] for answer in wanted])
        for url in self.admitted:
            for program in f"--obj={self.app}", f"--build-id={self.digits}":
                self.assertEqual(frames(url, program), wanted, (url, program))
        for url in self.refused:
            self.assertEqual(frames(url, f"--obj={self.app}"), [[("", "", 0)]] * len(addresses))


class Remote(serve.TestCase):
    def node(self, url, name="node"):
        """A mount with no other source."""
        return self.mount("--remote", url, "--debug-dir", self.folder / "none", name=name, cache=self.folder / f"{name}.db")

    def assertHealthy(self, node):
        self.assertRegex((node / ".gsymfs/metrics").read_text(), r"(?m)^gsymfs_server_up\S* 1$", node.status)
        self.assertEqual(node.conversions, 0)

    def test_node_converts_nothing_and_gets_file_offsets(self):
        program = build_elf(self.folder / "build", link_flags=[f"-Wl,-Ttext-segment={BASE:#x}"])
        digits, _ = self.install(program)
        address = symbol_address(program, "leaf") + 4
        guarded = self.serve("--token-file", self.write("token", READ_TOKEN), name="guarded")
        for name, url in ("plain", self.serve().url), ("trusted", with_password(guarded.url, READ_TOKEN)):
            node = self.node(url, name)
            self.assertEqual(read(node.gsym(digits)), self.converted(program))
            answer, = node.command("lookup", "--mount", node.point, "--offset", digits, hex(address - BASE))
            self.assertEqual(found(answer["frames"]), judged(program, address))
            code = [segment for segment in json.loads(read(node.gsym(digits, ".json")))["segments"] if segment["executable"]]
            self.assertEqual({int(segment["address"], 16) - int(segment["offset"], 16) for segment in code}, {BASE})
            self.assertHealthy(node)
            self.assertNotIn(READ_TOKEN, node.log + node.status + node.info(digits) + guarded.log)
        stranger = self.node(with_password(guarded.url, "mistaken"), "stranger")
        self.assertRaises(OSError, read, stranger.gsym(digits))
        self.assertIn("401", stranger.info(digits))

    def test_damaged_or_symbols_only_id_is_a_miss_and_backs_nothing_off(self):
        server = self.serve()
        damaged = self.write("damaged", sample(1))
        objcopy(damaged, id_path(self.debug, sample_id(1)), "--strip-all", "--keep-section=.debug_info")
        objcopy(self.write("named", sample(2)), id_path(self.debug, sample_id(2)), "--strip-debug")
        self.assertEqual([server.get(f"/{sample_id(number)}.gsym").status for number in (1, 2)], [422, 200])
        node = self.node(server.url)
        for number in 1, 2:
            self.assertRaises(FileNotFoundError, read, node.gsym(sample_id(number)))
            self.assertHealthy(node)
        self.assertIn(mark(3), read(node.gsym(install_sample(self.debug, 3))))

    def test_node_waits_for_a_conversion_that_outlasts_its_stall_limit(self):
        upstream = MockServer(self)
        upstream.offer(sample_id(1), upstream.held(sample(1)))
        # With keys in its environment, a node signs its requests to any store.
        node = self.mount("--remote", self.serve("--debuginfod", upstream.url).url,
                          env={"AWS_ACCESS_KEY_ID": "name", "AWS_SECRET_ACCESS_KEY": "hush"})
        reader = self.threads.submit(read, node.gsym(sample_id(1)))
        wait_until(upstream.paths)
        time.sleep(STALL_LIMIT + 1.5)
        self.assertFalse(reader.done())
        upstream.gate.set()
        self.assertEqual(reader.result(60), self.converted(self.write("model", sample(1))))
        self.assertHealthy(node)


class ListeningMount(serve.TestCase):
    def listening(self):
        fs = self.mount("--listen", 0, "--upload-token-file", self.write("token", serve.UPLOAD_TOKEN))
        return fs, serve.Client(fs.log)

    def test_folder_and_port_share_one_cache(self):
        fs, client = self.listening()
        first, second = (install_sample(self.debug, number) for number in (1, 2))
        self.assertEqual(read(fs.gsym(first)), client.get(f"/{first}.gsym").body)
        self.assertEqual(client.get(f"/{second}.gsym").body, read(fs.gsym(second)))
        self.assertEqual((fs.conversions, client.metric("conversions_total")), (2, 2))
        self.assertFalse(fs.gsym(sample_id(3)).exists())
        self.assertEqual(client.upload(sample(3)).status, 200)
        self.assertIn(mark(3), read(fs.gsym(sample_id(3))))

    def assertCannotMount(self, port):
        point = self.folder / "second"
        point.mkdir(exist_ok=True)
        for flags in ["-f"], []:
            done = gsymfs("mount", *flags, point, "--listen", port, "--cache", self.folder / "second.db", status=1, timeout=60)
            self.assertIn(f"cannot listen on http://127.0.0.1:{port}: Address already in use", done.stderr)
            self.assertNotIn(str(point), mounted_types())

    def test_taken_port_fails_the_start(self):
        self.assertCannotMount(self.enterContext(socket.create_server(("127.0.0.1", 0))).getsockname()[1])

    def test_unrelated_mounts_do_not_share_a_port(self):
        fs, client = self.listening()
        self.assertCannotMount(client.port)
        self.assertEqual(client.get("/health").status, 200)

    def test_port_answers_again_after_a_restart_and_after_a_kill(self):
        port = free_port()
        fs = self.mount("--listen", port, "--upload-token-file", self.write("token", serve.UPLOAD_TOKEN))
        client = serve.Client(fs.log)
        self.assertEqual(client.upload(sample(1)).status, 200)
        for number, replace in enumerate((keeper.restart, keeper.kill_server), 2):
            old = fs.server
            replace(fs)
            wait_until(lambda: fs.log.count("listening on") == number and not os.path.exists(f"/proc/{old}"))
            self.assertIn(mark(1), client.get(f"/{sample_id(1)}.gsym").body)
            self.assertIn(mark(number), client.get(f"/{install_sample(self.debug, number)}.gsym").body)
            self.assertCannotMount(port)

    def test_mount_outlives_a_kill_even_if_its_port_cannot_be_served_again(self):
        tokens = self.write("tokens", serve.READ_TOKEN)
        fs = self.mount("--listen", 0, "--token-file", tokens)
        tokens.unlink()
        self.assertIn("tokens: No such file", gsymfs("restart", fs.point, status=1).stderr)
        keeper.kill_server(fs)
        self.assertIn(mark(1), read(fs.gsym(install_sample(self.debug, 1))))
        wait_until(lambda: "--listen is off" in fs.log)
