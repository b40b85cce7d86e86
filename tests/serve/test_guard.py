"""Who may ask: addresses, tokens, and web pages."""
import base64
import pathlib

from support import serve
from support.base import gsymfs
from support.samples import install_sample, sample
from support.serve import READ_TOKEN, UPLOAD_TOKEN


def basic(password):
    return {"Authorization": "Basic " + base64.b64encode(f"any:{password}".encode()).decode()}


class Guard(serve.TestCase):
    def refusal(self, *flags, status=1):
        return gsymfs("serve", "--cache", self.cache, *flags, status=status, timeout=20).stderr

    def test_a_port_alone_is_on_loopback(self):
        for number, address in enumerate(("0", "localhost:0", "http://127.0.0.1:0/")):
            server = self.serve("--listen", address, name=str(number))
            listening = [line.split()[1] for line in pathlib.Path("/proc/net/tcp").read_text().splitlines() if line.split()[3] == "0A"]
            self.assertIn(f"0100007F:{server.port:04X}", listening)
        self.assertIn("Address already in use", self.refusal("--listen", server.port))

    def test_unsafe_or_mistaken_flags_fail_the_start(self):
        token = self.write("token", "hush")
        for address in "0.0.0.0:0", ":0", "[::]:0":
            self.assertIn("give --token-file FILE, or --public", self.refusal("--listen", address, "--upload-token-file", token))
        for address in "65536", "localhost", "::1:80", "1:2:3":
            self.assertIn("--listen needs", self.refusal("--listen", address))
        self.assertIn("TLS", self.refusal("--listen", "https://localhost:1"))
        self.assertIn("only one of", self.refusal("--listen", 0, "--public", "--token-file", token))
        self.assertIn("--listen", self.refusal(status=2))
        self.assertIn("need --listen", gsymfs("mount", self.folder, "--token-file", token, status=2).stderr)
        self.assertIn("absent: No such file", self.refusal("--listen", 0, "--token-file", self.folder / "absent"))
        for content, words in ("\n# none\n", "no token"), ("hush hush", "one token"), ("hush".encode("utf-16"), "UTF-16"):
            message = self.refusal("--listen", 0, "--token-file", self.write("bad", content))
            self.assertRegex(message, f"bad: .*{words}")
            self.assertNotIn("hush", message)

    def test_each_token_does_its_own_job(self):
        tokens = self.write("tokens", f"\ufeff{READ_TOKEN}\r\n# the next\r\n\r\n  second/+=  ")
        server, digits = self.serve("--token-file", tokens), install_sample(self.debug, 1)
        reads = [("GET", path, None) for path in (f"/{digits}.gsym", f"/{digits}.gsym.info", f"/{digits}-r3-v1.gsym", "/metrics", "/misses",
                                                   f"/lines/buildid/{digits}/debuginfo")]
        reads += ("POST", "/lookup", '{"modules": []}'), ("POST", "/symbolize", "text")
        for request, good, other in [(read, READ_TOKEN, UPLOAD_TOKEN) for read in reads] + [(("POST", "/upload", sample(2)), UPLOAD_TOKEN, READ_TOKEN)]:
            for headers in ({}, basic(""), basic(other), {"Authorization": good},
                            *({"Authorization": f"Bearer {bad}"} for bad in ("", other, good[:-1], good + "0", "# the next"))):
                reply = server.request(*request, headers=headers)
                self.assertEqual(reply.error, (401, "denied"), (request[1], headers))
                self.assertIn("Basic", str(reply.headers.get_all("WWW-Authenticate")))
            for headers in basic(good), {"authorization": f"bearer {good}", "Host": "symbols.example"}:
                self.assertEqual(server.request(*request, headers=headers).status, 200, (request[1], headers))
        self.assertEqual((server.get("/misses", token="second/+=").status, server.get("/health").status), (200, 200))
        self.assertNotRegex(server.log, f"{READ_TOKEN}|{UPLOAD_TOKEN}")

    def test_uploads_are_off_by_default_and_a_client_that_is_still_sending_hears_so(self):
        server = serve.Server(self.cache)
        self.addCleanup(server.stop)
        reply = server.upload(bytes(20 << 20))
        self.assertEqual(reply.error, (403, "denied"))
        self.assertIn("--upload-token-file", reply.json["error"]["message"])

    def test_a_web_page_cannot_use_a_loopback_server(self):
        server, public = self.serve(), self.serve("--public", name="public")
        own = f"127.0.0.1:{server.port}"
        for headers in ({"Host": "LocalHost"}, {"Host": "[::1]:1"}, {"Host": own, "Origin": f"http://{own}"}, {"Sec-Fetch-Site": "none"}):
            self.assertEqual(server.get("/misses", headers=headers).status, 200, headers)
        pages = ({"Origin": "https://page.example"}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "cross-site"})
        for headers in *pages, *({"Host": host, "Origin": f"http://{host}"} for host in ("page.example", "127.0.0.1.page.example", "localhost.page.example:80")):
            self.assertEqual((server.get("/misses", headers=headers).status, server.post("/lookup", "{}", headers=headers).status), (403, 403), headers)
        self.assertEqual([public.get("/misses", headers=headers).status for headers in ({"Host": "symbols.example"}, *pages)], [200, 403, 403, 403, 403])
