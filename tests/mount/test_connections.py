"""Connections and TLS sessions are reused, and URLs arrive as they were meant."""
import errno
import ssl

from support import mount
from support.base import convert, run
from support.mount import read
from support.namespace import run_with_bind
from support.programs import objcopy
from support.samples import mark, sample, sample_id
from support.servers import Handler, MockServer

ID = sample_id(1)


class KeepingHandler(Handler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections.append(self.client_address)


class Connections(mount.TestCase):
    def keeping_server(self):
        server = MockServer(self)
        server.RequestHandlerClass, server.connections = KeepingHandler, []
        return server

    def stripped(self):
        return objcopy(self.write("whole", sample(1)), self.folder / "stripped", "--strip-debug")

    def test_hits_and_misses_share_one_connection(self):
        server = self.keeping_server()
        fs = self.mount("--debuginfod", server.url)
        for number in range(1, 6):
            server.offer(sample_id(number), sample(number))
            self.assertIn(mark(number), read(fs.gsym(sample_id(number))))
            self.assertErrno(errno.ENOENT, read, fs.gsym(sample_id(100 + number)))
        self.assertEqual((len(server.requests), len(server.connections)), (15, 1))

    def test_threads_get_their_own_replies(self):
        server, numbers = self.keeping_server(), range(1, 41)
        for number in numbers:
            server.offer(sample_id(number), sample(number))
        fs = self.mount("--debuginfod", server.url)
        for number, content in zip(numbers, self.threads.map(read, [fs.gsym(sample_id(number)) for number in numbers])):
            self.assertIn(mark(number), content)

    def test_miss_whose_body_stalls_is_still_a_miss(self):
        def stall(handler):
            handler.send(b"no", 404, Content_Length=100)
            server.gate.wait(120)
        server = MockServer(self, stall)
        fs = self.mount("--debuginfod", server.url)
        self.assertErrno(errno.ENOENT, self.threads.submit(read, fs.gsym(ID)).result, 30)

    def test_new_connection_resumes_the_tls_session(self):
        key, certificate = self.folder / "key", self.folder / "trust/ca-certificates.crt"
        certificate.parent.mkdir()
        run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-addext",
            "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        resumed = []

        def reply(handler):
            resumed.append(handler.connection.session_reused)
            if handler.path == "/moved":
                handler.send(sample(1))
            else:
                handler.send(b"moved", 302, Location="/moved")
        run_with_bind(certificate.parent, "/etc/ssl/certs", mount.GSYMFS, "convert", self.stripped(), "-o", self.folder / "out",
                      "--debuginfod", MockServer(self, reply, context).url)
        self.assertEqual(resumed, [False, True])

    def test_prefix_and_query_arrive_as_given(self):
        server, stripped = MockServer(self), self.stripped()
        convert(stripped, self.folder / "out", "--debuginfod", f"{server.url}/env%3Dprod/?sig=a%2Fb+c&v=1")
        self.assertEqual(server.paths()[0], f"/env%3Dprod/buildid/{ID}/debuginfo?sig=a%2Fb+c&v=1")

    def test_folder_may_have_letters_outside_ascii(self):
        self.write(f"my sýmbols/buildid/{ID}/debuginfo", sample(1))
        report = convert(self.stripped(), self.folder / "out", "--debuginfod", f"file://{self.folder}/my%20sýmbols")
        self.assertEqual(report["quality"], "full")
