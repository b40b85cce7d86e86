"""POST /lookup: its forms, its limits, and many clients at once."""
import json

from support import agree, serve
from support.base import LIBC, build_id, gsymfs, run, symbol_address
from support.programs import build_elf, objcopy
from support.samples import install_sample, mark, sample, sample_id
from support.servers import MockServer


def names(module):
    return [[frame["function"] for frame in result["frames"]] for result in module["results"]]


class Lookup(serve.TestCase):
    def setUp(self):
        super().setUp()
        self.marked = symbol_address(self.write("model", sample(0)), mark(0).decode())

    def test_a_long_answer_is_the_commands(self):
        digits, server = build_id(LIBC), self.serve("--debug-dir", "/usr/lib/debug", "--scan", self.write("lib/libc", LIBC.read_bytes()).parent)
        numbers = [hex(address) for address in agree.sample_addresses(LIBC.parents[2] / f"lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug", count=3000)] + ["0x1", "0xffffffffffffffff"]
        reply = server.lookup({"offsets": numbers[::-1], "build_id": digits, "addresses": numbers}, {"build_id": digits, "addresses": None})
        printed = "".join(gsymfs("lookup", "--json", digits, *flags, "--cache", server.cache, input="\n".join(words)).stdout
                          for flags, words in (((), numbers), (("--offset",), numbers[::-1])))
        self.assertEqual(reply.headers["Transfer-Encoding"], "chunked")
        self.assertEqual(reply.json, {"modules": [{"build_id": digits, "results": list(map(json.loads, printed.splitlines()))},
                                                  {"build_id": digits, "results": []}]})
        self.assertGreater(len(set(map(tuple, names(reply.json["modules"][0])))), 1000)

    def test_spellings_give_one_answer(self):
        digits, server = install_sample(self.debug, 1), self.serve()
        words = [hex(self.marked), f"{self.marked:X}", f" 0X{self.marked:016x} ", self.marked]
        body = "\ufeff" + json.dumps({"modules": [{"build_id": f" {digits.upper()} ", "addresses": words}]}, indent=1).replace("\n", "\r\n")
        module, = server.post("/Lookup/", body.encode()).json["modules"]
        self.assertEqual(server.lookup({"build_id": digits, "addresses": [(1 << 64) - 1]}).json["modules"][0]["results"][0]["address"], "0x" + "f" * 16)
        self.assertEqual((module["build_id"], names(module)), (digits, [[mark(1).decode()]] * 4))

    def test_names_stay_text_and_are_demangled_on_request(self):
        source = self.write('q"\\é\t/app.cpp', 'namespace a { int f(int) { return 1; } }\nextern "C" int main() { return a::f(1); }\n')
        run("g++", "-g", "-Wl,--build-id", source, "-o", self.folder / "app")
        asked = {"build_id": self.install(self.folder / "app")[0], "addresses": [symbol_address(self.folder / "app", "_ZN1a1fEi")]}
        server = self.serve()
        for members, name in ({}, "_ZN1a1fEi"), ({"demangle": True}, "a::f(int)"):
            frame, = server.lookup(asked, **members).json["modules"][0]["results"][0]["frames"]
            self.assertEqual((frame["function"], frame["file"], frame["line"]), (name, str(source), 1))

    def test_a_miss_spoils_no_other_module_and_a_passing_failure_sets_the_status(self):
        upstream = MockServer(self)
        upstream.offer(sample_id(3), 500)
        named = self.install(objcopy(self.write("named", sample(4)), self.folder / "stripped", "--strip-debug"))[0]
        server = self.serve("--debuginfod", upstream.url)
        found, missed, failing, lesser = ({"build_id": digits, "addresses": [self.marked]}
                                          for digits in (install_sample(self.debug, 1), sample_id(2), sample_id(3), named))
        reply = server.lookup(missed, found, lesser)
        self.assertEqual((reply.status, [(module.get("error", {}).get("kind"), module.get("quality"), names(module)) for module in reply.json["modules"]]),
                         (200, [("not_found", None, [[]]), (None, None, [[mark(1).decode()]]), (None, "symbols", [[mark(4).decode()]])]))
        reply = server.lookup(failing, found)
        self.assertEqual((reply.error, names(reply.json["modules"][1])), ((503, "unreachable"), [[mark(1).decode()]]))

    def test_offsets_work_once_the_binary_is_uploaded(self):
        whole = build_elf(self.folder / "app", link_flags=["-Wl,-Ttext-segment=0x700000"])
        digits, _ = self.install(objcopy(whole, self.folder / "only.debug", "--only-keep-debug"))
        server, leaf = self.serve(), symbol_address(whole, "leaf")
        asked = {"build_id": digits, "offsets": [leaf - 0x700000]}
        self.assertIn("file offsets", server.lookup(asked).json["modules"][0]["results"][0]["error"])
        self.assertEqual(server.upload(objcopy(whole, self.folder / "stripped", "--strip-all").read_bytes()).status, 200)
        result, = server.lookup(asked).json["modules"][0]["results"]
        self.assertEqual((result["linked"], result["frames"][-1]["function"]), (hex(leaf), "leaf"))

    def test_offsets_that_are_lacking_only_for_now_are_a_passing_failure(self):
        whole, upstream = build_elf(self.folder / "app"), MockServer(self, 500)
        digits, _ = self.install(objcopy(whole, self.folder / "only.debug", "--only-keep-debug"))
        server, leaf = self.serve("--debuginfod", upstream.url), symbol_address(whole, "leaf")
        reply = server.lookup({"build_id": digits, "offsets": [leaf - 0x400000]}, {"build_id": digits, "addresses": [leaf]})
        self.assertEqual((reply.error, names(reply.json["modules"][1])[0][-1]), ((503, "unreachable"), "leaf"))

    def test_a_malformed_request_is_told_its_fault(self):
        server, digits = self.serve(), sample_id(1)
        for body, words in (("", "not JSON"), ("[]", "a request is"), ('{"modules": [], "modules": []}', "twice"),
                            ({"modules": [], "demangle": 1}, "true or false"), ({"modules": [7]}, "a request is"),
                            ({}, "a request is"), ('{"modules": []} 1', "not JSON"), ({"modules": [{}]}, r"modules\[0\].*build_id"),
                            ({"modules": [{"build_id": "/etc/passwd"}]}, "build ID"),
                            ({"modules": [{"build_id": digits, "adresses": []}]}, "adresses"),
                            ({"modules": [{"build_id": digits, "addresses": "0x1"}]}, "an array"),
                            *(({"modules": [{"build_id": digits, "offsets": [1, bad]}]}, r"offsets\[1\]")
                              for bad in (-1, 1.5, 1 << 64, None, [],  "", "main", "0x" + "f" * 17))):
            reply = server.post("/lookup", body if isinstance(body, str) else json.dumps(body))
            self.assertEqual(reply.error, (400, "invalid"), body)
            self.assertRegex(reply.json["error"]["message"], words)
        self.assertEqual(server.lookup(*[{"build_id": digits}] * 4097).error, (413, "limit"))
        self.assertEqual(server.post("/lookup", f'{{"modules": [{{"build_id": "{digits}", "addresses": [{"1," * 1100000}1]}}]}}').error, (413, "limit"))
        self.assertEqual(server.get("/lookup").status, 405)

    def test_clients_share_conversions_and_each_gets_its_own_names(self):
        server, chooser = self.serve(), self.random()
        for number in range(12):
            install_sample(self.debug, number)
        requests = [chooser.sample(range(14), 10) for _ in range(48)]
        replies = self.threads.map(lambda numbers: server.lookup(*({"build_id": sample_id(number), "addresses": [self.marked], "offsets": [self.marked - 0x400000]}
                                                                   for number in numbers)), requests)
        for numbers, reply in zip(requests, replies):
            self.assertEqual(list(map(names, reply.json["modules"])), [[[mark(number).decode()] * (number < 12)] * 2 for number in numbers])
        self.assertEqual(server.metric("conversions_total"), 12)
