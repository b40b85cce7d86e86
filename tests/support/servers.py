"""Servers on loopback: a small one that misbehaves to order, and real ones as child processes."""
import http.server
import socket
import subprocess
import threading

from support.base import wait_until


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        reply = self.server.routes.get(self.path, self.server.otherwise)
        try:
            if callable(reply):
                reply(self)
            elif isinstance(reply, int):
                self.send(b"no", reply)
            else:
                self.send(reply)
        except ConnectionError:
            pass

    do_PUT = do_POST = do_GET

    def send(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class MockServer(http.server.ThreadingHTTPServer):
    """A route is the bytes to send, a status, or a function of the handler."""
    request_queue_size = 1024

    def __init__(self, test, otherwise=404, context=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if context:
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.routes, self.requests, self.otherwise = {}, [], otherwise
        self.gate = threading.Event()
        self.url = f"http{'s' if context else ''}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        test.addCleanup(self.close)

    def close(self):
        self.gate.set()
        self.shutdown()
        self.server_close()

    def offer(self, digits, reply, kind="debuginfo"):
        self.routes[f"/buildid/{digits}/{kind}"] = reply

    def held(self, body, status=200):
        """A route that says nothing until `gate` is set."""
        def reply(handler):
            self.gate.wait(120)
            handler.send(body, status)
        return reply

    def paths(self):
        return [path for path, _ in self.requests]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def start_server(test, port, *command, **options):
    """Runs a server until the test ends, and returns its process once the port answers."""
    log_path = test.folder / f"server-{port}.log"
    with open(log_path, "wb") as log:
        process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log, **options)
    test.addCleanup(process.wait)
    test.addCleanup(process.kill)
    wait_until(lambda: is_listening(port) or process.poll() is not None, 90)
    test.assertIsNone(process.poll(), log_path.read_text())
    return process
