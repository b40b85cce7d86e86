"""What every kind of remote store must do for a fleet."""
import ctypes

from support import mount
from support.base import wait_until
from support.mount import read
from support.samples import sample, sample_id
from support.servers import MockServer


def xxh3(data):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    function.restype = ctypes.c_uint64
    return f"{function(data, ctypes.c_size_t(len(data))):016x}"


class MockStore(MockServer):
    """`objects` has bytes or a status by name, and `puts` each name and content that was sent."""

    def __init__(self, test):
        super().__init__(test, self.reply)
        self.objects, self.puts = {}, []

    def reply(self, handler):
        name = handler.path[1:]
        if handler.command == "PUT":
            if "Expect" in handler.headers:
                handler.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            self.objects[name] = handler.rfile.read(int(handler.headers["Content-Length"]))
            self.puts.append((name, self.objects[name]))
            return handler.send(b"")
        found = self.objects.get(name, 404)
        return handler.send(b"", found) if isinstance(found, int) else handler.send(found)


class FleetCase(mount.TestCase):
    def setUp(self):
        super().setUp()
        self.debuginfod = MockServer(self)
        self.debuginfod.offer(sample_id(1), sample(1, 200))

    def node(self, name, url, *flags, **options):
        """A mount with a cache of its own."""
        return self.mount("--remote", url, "--debuginfod", self.debuginfod.url, *flags, name=name,
                          cache=self.folder / f"{name}.db", **options)

    def check_second_node_converts_nothing(self, url, **options):
        first = self.node("first", url, "--remote-write", **options)
        wanted = self.converted(self.write("model", sample(1, 200)))
        self.assertEqual(read(first.gsym(sample_id(1))), wanted)
        wait_until(lambda: "uploaded" in first.log)
        self.assertIn(f"{sample_id(1)}: uploaded to", first.log)
        self.debuginfod.requests.clear()
        second = self.node("second", url, **options)
        self.assertEqual(set(self.threads.map(read, [second.gsym(sample_id(1))] * 8)), {wanted})
        self.assertEqual((second.conversions, second.metric("remote_fetches_total"), self.debuginfod.requests), (0, 1, []))
        self.assertFalse(second.gsym(sample_id(2)).exists())
        return "".join(fs.log + fs.status + fs.info(sample_id(1)) + fs.info(sample_id(2)) +
                       (fs / ".gsymfs/metrics").read_text() + str(fs.command("cache", "list")) for fs in (first, second))
