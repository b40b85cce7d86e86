#!/usr/bin/env python3
"""`gsymfs serve` under wrk and curl, each measure against its peer in the same run. Prints Markdown. Run it as root."""
import argparse
import concurrent.futures
import contextlib
import json
import pathlib
import random
import signal
import subprocess
import sys
import tempfile
import time

sys.dont_write_bytecode = True
sys.path[0] = str(pathlib.Path(__file__).resolve().parents[1])
from bench.measuring import in_turn, row
from bench.tools import time_command
from support import agree
from support.base import GSYMFS, SOURCE, build_id, gsymfs, run, wait_until
from support.mount import status_of
from support.samples import install_sample, sample, sample_id
from support.serve import Server
from support.servers import free_port, is_listening

SMALL_MODULES = "libc", "libstdcxx", "python"
SECONDS, ROUNDS = 1, 7
# wrk's requests differ, so that the server's caches are not flattered.
SCRIPT = """
local requests, next = {}, 0
init = function(arguments)
    if not arguments[1] then requests[1] = wrk.format() return end
    for body in io.lines(arguments[1]) do table.insert(requests, wrk.format("POST", nil, nil, body)) end
end
request = function() next = next % #requests + 1 return requests[next] end
done = function(summary, latency)
    local errors = summary.errors
    print(errors.status + errors.read + errors.write + errors.connect + errors.timeout,
          summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3)
end
"""


def compare(measure, pair, unit, target, rounds=ROUNDS):
    row(measure, *in_turn(pair, rounds), target, unit)


class Bench:
    def __init__(self, folder, corpus):
        self.folder, self.corpus = folder, corpus
        (folder / "load.lua").write_text(SCRIPT)

    def source(self, name):
        return (self.corpus / "debug" / name).resolve()

    @contextlib.contextmanager
    def serving(self, name, *flags):
        server = Server(self.folder / name / "cache.db", *flags)
        try:
            yield server
        finally:
            server.stop()

    def load(self, url, *bodies, connections=32, during=lambda: time.sleep(SECONDS)):
        """Requests a second, and the 99th percentile in milliseconds, for as long as `during` takes."""
        with subprocess.Popen(["wrk", "-t1", f"-c{connections}", "-d600", "-s", self.folder / "load.lua", url, "--", *bodies],
                              stdout=subprocess.PIPE, text=True) as wrk:
            try:
                time.sleep(0.1)
                during()
            finally:
                wrk.send_signal(signal.SIGINT)
            errors, rate, slowest = map(float, wrk.stdout.read().splitlines()[-1].split())
        if errors:
            raise RuntimeError(f"{errors:.0f} requests to {url} failed")
        return rate, slowest

    def addresses(self, name, count):
        """Spread over the functions, each in one."""
        spans, chooser = agree.function_spans(self.source(name)), random.Random(1)
        return [hex(start + chooser.randrange(size)) for start, size in chooser.choices(spans, k=count)]

    def small_lookups(self, server):
        asked = {build_id(self.source(name)): self.addresses(name, 20000) for name in SMALL_MODULES}
        requests = [[{"build_id": digits, "addresses": numbers[at:at + 10]} for digits, numbers in asked.items()]
                    for at in range(0, 20000, 10)]
        if not all(result["frames"] for module in server.lookup(*requests[0]).json["modules"] for result in module["results"]):
            raise RuntimeError("a lookup has missed")
        bodies = self.folder / "bodies"
        bodies.write_text("".join(json.dumps({"modules": modules}) + "\n" for modules in requests))
        url, large = f"{server.url}/lookup", build_id(self.source("ceph-osd"))
        compare("Lookups of 30 addresses in 3 modules, on 32 connections; against `GET /health`",
                lambda: (self.load(url, bodies)[0], self.load(f"{server.url}/health")[0]), "a second", "0.33 or more")

        def convert():
            before = server.metric("conversions_total")
            if server.request("HEAD", f"/{large}.gsym").status != 200 or server.metric("conversions_total") != before + 1:
                raise RuntimeError("ceph-osd was not converted")

        def busy_and_idle():
            gsymfs("cache", "remove", large, "--cache", server.cache, status=None)
            # The last round's result is stored and then deleted in the background.
            time.sleep(2)
            idle = self.load(url, bodies)[1]
            return self.load(url, bodies, during=convert)[1], idle
        compare("Their 99th percentile while ceph-osd converts; against idle", busy_and_idle, "ms", 5)

    def large_lookup(self, server, name):
        digits, numbers = build_id(self.source(name)), self.addresses(name, 100000)
        body, words, gsym = self.folder / "large.json", self.folder / "words", self.folder / "plain.gsym"
        body.write_text(json.dumps({"modules": [{"build_id": digits, "addresses": numbers}]}))
        words.write_text("\n".join(numbers))
        gsym.write_bytes(server.get(f"/{digits}.gsym").body)
        printed = gsymfs("lookup", "--json", gsym, input=words.read_text()).stdout
        if server.post("/lookup", body.read_bytes()).json["modules"][0]["results"] != list(map(json.loads, printed.splitlines())):
            raise RuntimeError("the answers differ")
        compare(f"One lookup of 100,000 addresses in {name}; against `gsymfs lookup --json`",
                lambda: (1000 * float(run("curl", "-sfo", "/dev/null", "-w", "%{time_total}", "--data-binary", f"@{body}", f"{server.url}/lookup").stdout),
                         time_command(GSYMFS, "lookup", "--json", digits, "--cache", server.cache, questions=words)), "ms", 1.5, 9)

    def files(self, server, names):
        """debuginfod gets a program that is padded to the size of each GSYM file."""
        folder, port = self.folder / "padded", free_port()
        folder.mkdir()
        urls = {}
        for number, name in enumerate(names):
            path = f"/{build_id(self.source(name))}.gsym"
            (folder / name).write_bytes(sample(number).ljust(len(server.get(path).body), b"x"))
            urls[name] = server.url + path, f"http://127.0.0.1:{port}/buildid/{sample_id(number)}/debuginfo"
        with subprocess.Popen(["debuginfod", "-F", "-p", str(port), "-d", self.folder / "debuginfod.db", folder],
                              stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as peer:
            try:
                wait_until(lambda: is_listening(port))
                for name, pair in urls.items():
                    wait_until(lambda: run("curl", "-sfo", "/dev/null", pair[1], status=None).returncode == 0)
                    compare(f"`GET` of {name}'s file, on one connection; against debuginfod",
                            lambda: [1000 / self.load(url, connections=1)[0] for url in pair], "ms", 1)
            finally:
                peer.terminate()

    def memory(self):
        """The server's own pages, and the files that it keeps in memory."""
        debug = self.folder / "many debug"
        for number in range(10000):
            install_sample(debug, number, 32)
        with self.serving("many", "--debug-dir", debug) as server, concurrent.futures.ThreadPoolExecutor(2) as threads:
            def ask(first):
                reply = server.lookup(*({"build_id": sample_id(number), "addresses": ["0x401000"]} for number in range(first, first + 50)))
                if not all(module["results"][0]["frames"] for module in reply.json["modules"]):
                    raise RuntimeError("a lookup has missed")

            def after(first, last):
                list(threads.map(ask, range(first, last, 50)))
                time.sleep(2)
                files = [path for path in pathlib.Path(f"/proc/{server.process.pid}/fd").iterdir() if "memfd" in str(path.readlink())]
                own = int(status_of(server.process.pid)["RssAnon"].split()[0]) * 1024
                return (own + sum(path.stat().st_blocks * 512 for path in files)) / 2 ** 20
            few, many = after(0, 1000), after(1000, 10000)
        row("Memory after 10,000 different modules; against 1,000", [many], [few], 1.5, "MiB")


def main(folder, settings):
    run(SOURCE / "fs/packaging/install-packages", "bench")
    bench = Bench(folder, settings.corpus)
    print("| Measure | serve | Against | Ratio | Target |\n|---|---:|---:|---:|---:|")
    with bench.serving("corpus", "--debug-dir", settings.corpus / "root/usr/lib/debug", "--scan", settings.corpus / "root/usr/lib/x86_64-linux-gnu/debug") as server:
        if "small" in settings.only:
            bench.small_lookups(server)
        for name in ("libc", "python", "ceph-osd") * ("large" in settings.only):
            bench.large_lookup(server, name)
        if "files" in settings.only:
            bench.files(server, ("libc", "ceph-osd"))
    if "memory" in settings.only:
        bench.memory()


if __name__ == "__main__":
    parts = "small", "large", "files", "memory"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=lambda name: pathlib.Path(name).resolve(), metavar="CORPUS")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="the parts to measure")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        main(pathlib.Path(scratch), parser.parse_args())
