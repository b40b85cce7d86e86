"""Limits, slow and departing clients, and the end of a server."""
import gzip
import itertools
import json
import os
import pathlib
import select
import signal
import socket
import time

from support import profiles, serve
from support.base import gsymfs, wait_until
from support.samples import install_sample, mark, sample, sample_id
from support.serve import UPLOAD_TOKEN, read_reply
from support.servers import MockServer, is_listening

FRAME = f"    #0 0x1 (app+0x401000) (BuildId: {sample_id(1)})\n"
LOOKUP = json.dumps({"modules": [{"build_id": sample_id(1), "addresses": ["0x401000"]}]})


def head(method, path, *headers):
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {UPLOAD_TOKEN}", *headers, "", ""]).encode()


def post(path, body):
    return head("POST", path, f"Content-Length: {len(body)}") + body.encode()


def is_closed(connection):
    try:
        return bool(select.select([connection], [], [], 0)[0]) and not connection.recv(1)
    except ConnectionResetError:
        return True


class Limits(serve.TestCase):
    def serve_slowly(self, *flags):
        """Sample 1 waits for the gate of its upstream. Sample 2 is at hand."""
        self.upstream = MockServer(self)
        self.upstream.offer(sample_id(1), self.upstream.held(sample(1)))
        install_sample(self.debug, 2)
        server = self.serve("--debuginfod", self.upstream.url, *flags)
        self.addCleanup(self.upstream.gate.set)
        return server

    def send(self, server, *requests):
        return [self.enterContext(server.connect(request)) for request in requests]

    def test_a_body_past_the_limit_is_refused_before_it_has_come(self):
        server = self.serve("--max-body", "1M")
        for path in "/upload", "/symbolize", "/lookup":
            announced, endless = self.send(server, head("POST", path, f"Content-Length: {(1 << 20) + 1}", "Expect: 100-continue"),
                                           head("POST", path, "Transfer-Encoding: chunked"))
            endless.sendall((b"10000\r\n" + bytes(1 << 16) + b"\r\n") * 20)
            self.assertEqual([read_reply(connection).error for connection in (announced, endless)], [(413, "limit")] * 2)
        self.assertEqual(server.post("/symbolize", itertools.repeat(b"a line\n" * 100, 1400))[::2], (200, b"a line\n" * 140000))
        self.assertEqual(os.listdir(f"{server.cache}.posted"), [])
        for headers in {"Content-Type": "multipart/form-data; boundary=x"}, {"Content-Encoding": "gzip"}:
            self.assertEqual(server.post("/symbolize", "text", headers=headers).status, 415)

    def test_a_profile_that_unpacks_to_too_much_is_refused(self):
        bomb = gzip.compress(profiles.make() + profiles.encode((profiles.STRING, bytes(65 << 20))), 9)
        self.assertEqual(self.serve().post("/symbolize", bomb).error, (413, "limit"))

    def test_past_the_connections_only_debuginfod_waits_and_a_client_that_leaves_frees_its_place(self):
        server = self.serve_slowly("--max-connections", 3)
        waiting = self.send(server, head("GET", f"/{sample_id(1)}.gsym"), post("/lookup", LOOKUP), post("/symbolize", FRAME))
        wait_until(lambda: self.upstream.requests)
        refused = server.get(f"/{sample_id(2)}.gsym")
        self.assertEqual((refused.error, refused.headers["Retry-After"]), ((429, "busy"), "1"))
        self.assertEqual([server.get(path).status for path in ("/health", f"/lines/buildid/{sample_id(2)}/debuginfo")], [200, 200])
        for connection in waiting:
            connection.close()
        wait_until(lambda: server.metric("http_connections") == 1)
        self.assertIn(mark(2), server.get(f"/{sample_id(2)}.gsym").body)
        self.upstream.gate.set()
        wait_until(lambda: server.metric("conversions_total") == 2)

    def test_a_client_that_has_only_finished_sending_is_answered(self):
        install_sample(self.debug, 1)
        server = self.serve()
        server.get(f"/{sample_id(1)}.gsym")
        connection, = self.send(server, post("/symbolize", FRAME))
        connection.shutdown(socket.SHUT_WR)
        self.assertIn(b"=> main", read_reply(connection).body)

    def test_idle_connections_give_way(self):
        server = self.serve("--max-connections", 2)
        idle = self.send(server, b"", b"GET /health HTTP/1.1\r\nHost: loc")
        wait_until(lambda: server.get("/misses").status == 200)
        wait_until(lambda: is_closed(idle[0]))
        self.assertFalse(is_closed(idle[1]))

    def test_slow_clients_are_cut_off_but_not_those_who_wait(self):
        server = self.serve_slowly("--max-idle", 1, "--max-wait", 1)
        debugger, *hasty = self.send(server, head("GET", f"/lines/buildid/{sample_id(1)}/debuginfo"), head("GET", f"/{sample_id(1)}.gsym"),
                                     post("/lookup", LOOKUP), post("/symbolize", FRAME))
        silent, *trickling = self.send(server, b"", b"GET /health HTTP/1.1\r\nSlow: ", head("POST", "/upload", "Content-Length: 9999999") + bytes(2 << 20))
        self.assertIn(mark(2), server.get(f"/{sample_id(2)}.gsym").body)

        def trickle():
            time.sleep(0.1)
            trickling[:] = [connection for connection in trickling if not is_closed(connection) and connection.send(b"x")]
            return not trickling and is_closed(silent)
        wait_until(trickle)
        self.assertEqual([read_reply(connection).error for connection in hasty], [(429, "busy")] * 3)
        time.sleep(1)
        self.upstream.gate.set()
        self.assertIn(mark(1), read_reply(debugger).body)
        self.assertEqual(os.listdir(f"{server.cache}.posted"), [])

    def test_sigterm_finishes_what_is_under_way(self):
        server, content = self.serve_slowly(), sample(3)
        looking, uploading, _ = self.send(server, post("/lookup", LOOKUP), head("POST", "/upload", f"Content-Length: {len(content)}") + content[:99], b"")
        wait_until(lambda: self.upstream.requests and server.metric("http_connections") == 4)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: not is_listening(server.port))
        uploading.sendall(content[99:])
        self.assertEqual(read_reply(uploading).json["build_id"], sample_id(3))
        self.upstream.gate.set()
        reply = read_reply(looking)
        self.assertEqual((reply.json["modules"][0]["results"][0]["frames"][0]["function"], reply.headers["Connection"]), ("main", "close"))
        server.await_end()
        again = self.serve()
        self.assertEqual([mark(number) in again.get(f"/{sample_id(number)}.gsym").body for number in (1, 3)], [True, True])

    def test_a_wait_that_outlasts_the_end_is_a_passing_failure(self):
        server = self.serve_slowly("--max-wait", 0.2)
        debugger, = self.send(server, head("GET", f"/lines/buildid/{sample_id(1)}/debuginfo"))
        wait_until(lambda: self.upstream.requests)
        server.process.send_signal(signal.SIGTERM)
        self.assertEqual(read_reply(debugger).status, 503)
        server.await_end()

    def test_requests_leave_no_descriptor_and_a_reader_that_stalls_keeps_its_bytes(self):
        digits, server = install_sample(self.debug, 1, 300), self.serve()

        def descriptors():
            wait_until(lambda: server.metric("http_connections") == 1)
            return len(list(pathlib.Path(f"/proc/{server.process.pid}/fd").iterdir()))

        def ask_all(_):
            return (server.get(f"/{digits}.gsym").status, server.get(f"/{digits}.gsym.json").status, server.post("/lookup", LOOKUP).status,
                    server.post("/symbolize", FRAME * 2000).status, server.post("/symbolize?module=x", "").status, server.upload(b"text").status)
        ask_all(0)
        before = descriptors()
        self.assertEqual(set(map(ask_all, range(15))), {(200, 200, 200, 200, 400, 422)})
        wait_until(lambda: descriptors() <= before + 3)
        wanted = server.get(f"/{digits}.gsym").body
        with socket.socket() as stalled:
            stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            stalled.connect(("127.0.0.1", server.port))
            stalled.sendall(head("GET", f"/{digits}.gsym"))
            select.select([stalled], [], [], 30)
            gsymfs("cache", "remove", digits, "--cache", server.cache)
            self.assertEqual(read_reply(stalled).body, wanted)
