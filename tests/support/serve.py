"""Real `gsymfs serve` processes for tests, each ended when its test is, and a plain client."""
import collections
import http.client
import json
import os
import re
import signal
import socket
import subprocess

from support import mount
from support.base import GSYMFS, wait_until

READ_TOKEN, UPLOAD_TOKEN = "read-4f9c2b7e", "upload-d81a03c6"


class Reply(collections.namedtuple("Reply", "status headers body")):
    @property
    def json(self):
        return json.loads(self.body)

    @property
    def lines(self):
        return [json.loads(line) for line in self.body.splitlines()]

    @property
    def error(self):
        """The status and the kind of a JSON error."""
        return self.status, self.json["error"]["kind"]


def read_reply(connection, method="GET"):
    """From a socket on which a request was sent."""
    response = http.client.HTTPResponse(connection, method=method)
    response.begin()
    with response:
        return Reply(response.status, response.headers, response.read())


class Client:
    """For whatever has written "listening on" in its log."""

    def __init__(self, log):
        self.port = int(re.findall(r"listening on http://\S+:(\d+)", log)[-1])
        self.url = f"http://127.0.0.1:{self.port}"

    def request(self, method, path, body=None, headers=None, token=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, path, body, {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, body, **options):
        return self.request("POST", path, body, **options)

    def lookup(self, *modules, **members):
        return self.post("/lookup", json.dumps({"modules": modules, **members}))

    def upload(self, content, query=""):
        return self.post(f"/upload{query}", content, token=UPLOAD_TOKEN)

    def metric(self, name, **options):
        lines = self.get("/metrics", **options).body.decode().splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(f"gsymfs_{name} ")), 0)

    def connect(self, first_bytes=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        connection.sendall(first_bytes)
        return connection


class Server(Client):
    """On a free port of loopback, with no source but those in `flags`. Its log is kept in a file."""

    def __init__(self, cache, *flags, env=None, program=(GSYMFS,), **options):
        self.cache, self.log_path = cache, cache.with_suffix(".log")
        cache.parent.mkdir(parents=True, exist_ok=True)
        if "--listen" not in flags:
            flags += ("--listen", 0)
        if "--debug-dir" not in flags:
            flags += ("--debug-dir", cache.parent / "no debug files")
        with open(self.log_path, "wb") as log:
            self.process = subprocess.Popen([str(word) for word in (*program, "serve", "--cache", cache, *flags)],
                                            stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                                            env={**os.environ, **(env or {})}, **options)
        wait_until(lambda: "listening on" in self.log or self.process.poll() is not None)
        if self.process.poll() is not None:
            raise AssertionError(f"the server failed:\n{self.log}")
        super().__init__(self.log)

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def kill(self):
        self.process.kill()
        self.process.wait()
        if "Sanitizer" in self.log:
            raise AssertionError(f"a sanitizer reported:\n{self.log[-8000:]}")

    def stop(self):
        """Fails unless it ends well."""
        if self.process.returncode is None:
            self.process.send_signal(signal.SIGTERM)
            self.await_end()

    def await_end(self):
        try:
            self.process.wait(30)
        finally:
            self.kill()
        if self.process.returncode:
            raise AssertionError(f"the server ended with {self.process.returncode}:\n{self.log[-8000:]}")


class TestCase(mount.TestCase):
    """Adds servers, which take uploads with UPLOAD_TOKEN and have `self.debug` as their debug folder."""

    def serve(self, *flags, name="server", cache=None, **options):
        if "--upload-token-file" not in flags:
            flags += ("--upload-token-file", self.write("upload-token", UPLOAD_TOKEN + "\n"))
        if "--debug-dir" not in flags:
            flags += ("--debug-dir", self.debug)
        server = Server(cache or self.folder / f"{name}/cache.db", *flags, **options)
        self.addCleanup(server.stop)
        return server
