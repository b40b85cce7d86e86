"""One table of questions, which every front end must answer as the DWARF does, whatever mount is up."""
import json
import os
import shutil

from support import agree, apple, serve
from support.base import BUILD, build_id, convert, gsymfs, run, symbol_address
from support.programs import build_elf, objcopy
from support.servers import MockServer

MISS = 0x7fff0000
# What is asked of a module. An error is a pattern for its message.
LINES, NAMES, OFFSETS = "lines", "names", "offsets"


def frames_by_llvm(program, addresses, arch=None, lines=True):
    answers = agree.dwarf_answers(program, addresses, arch)
    if not lines:
        return [[(answers[address][-1].name, "", 0)] for address in addresses]
    return [[(frame.name, os.path.basename(frame.file), frame.line) for frame in answers[address]] for address in addresses]


def frames_of(result):
    return [(frame["function"], os.path.basename(frame["file"]), frame["line"]) for frame in result["frames"]]


class OneAnswer(serve.TestCase):
    maxDiff = None

    def program(self, name, *flags):
        """A build with an ID of its own, its stripped copy, and its debug file, all outside the sources."""
        self.count += 1
        whole = build_elf(self.folder / name, *flags, link_flags=[f"-Wl,--build-id=0x{self.count:040x},-Ttext-segment=0x700000"])
        return (whole, objcopy(whole, self.folder / name / "stripped", "--strip-all"),
                objcopy(whole, self.folder / name / "only.debug", "--only-keep-debug"))

    def make_table(self):
        """Rows of a module (a path, or an ID as a string), the program that says what is right, and what is asked."""
        self.count, rows = 0, {}
        self.scan, self.store, self.uploads = self.folder / "scanned", self.folder / "stored", []
        self.scan.mkdir()
        self.server = MockServer(self)

        def publish(whole, debug_file):
            gsymfs("cache", "add", "--publish", whole, "--remote", f"file://{self.store}", "--cache", self.folder / "ci.db")

        def offer(whole, debug_file):
            self.server.offer(build_id(whole), debug_file.read_bytes())
            self.server.offer(build_id(whole), (whole.parent / "stripped").read_bytes(), "executable")

        self.store.mkdir()
        for source, supply in (("debug folder", lambda whole, debug_file: self.install(debug_file)),
                               ("scan", lambda whole, debug_file: shutil.copy(whole, self.scan)),
                               ("server", offer), ("store", publish),
                               ("upload", lambda whole, debug_file: self.uploads.append(whole))):
            whole, stripped, debug_file = self.program(source)
            supply(whole, debug_file)
            rows[f"stripped, {source}"] = stripped, whole, LINES
            rows[f"ID, {source}"] = build_id(whole), whole, LINES
            rows[f"offsets by ID, {source}"] = build_id(whole), whole, "file offsets" if source == "debug folder" else OFFSETS
        # An ID learns its offsets from its binary's path, so this one is asked for before that.
        rows = {"offsets by ID, debug folder": rows["offsets by ID, debug folder"], **rows}

        whole, stripped, debug_file = self.program("alone")
        convert(whole, self.folder / "alone/app.gsym")
        run("xz", "-k", "-S", ".xz", shutil.copy(whole, self.folder / "alone/app.so"))
        rows.update({"whole": (whole, whole, LINES), "offsets in a whole file": (whole, whole, OFFSETS),
                     "debug file": (debug_file, whole, LINES), "GSYM file": (self.folder / "alone/app.gsym", whole, LINES),
                     "compressed": (self.folder / "alone/app.so.xz", whole, LINES),
                     "symbols only": (objcopy(whole, self.folder / "alone/named", "--strip-debug"), whole, NAMES),
                     "debug link": (objcopy(stripped, self.folder / "alone/linked", f"--add-gnu-debuglink={debug_file}"), whole, LINES),
                     "no names": (stripped, whole, "no DWARF was found"), "unknown ID": (build_id(whole), whole, "has this ID|no source has ID"),
                     "absent": (self.folder / "absent", whole, "No such file"), "text": (self.write("text", "words"), whole, "not")})
        for name, flags in ("no ID", "none"), ("long ID", "0x" + "ab" * 32):
            program = build_elf(self.folder / name, link_flags=[f"-Wl,--build-id={flags}"])
            rows[name] = program, program, LINES

        first, stripped, debug_file = self.program("first")
        self.count -= 1
        second, other_stripped, _ = self.program("second", "-O0")
        shutil.copy(first, self.scan / "first")
        shutil.copy(second, self.scan / "second")
        rows.update({"ID of two builds": (build_id(first), first, "two different builds|.info says why"),
                     "first of two builds": (stripped, first, LINES), "second of two builds": (other_stripped, second, LINES)})

        app = apple.build_program(self.folder / "apple")
        bundle = apple.make_dsym(app)
        rows.update({"Mach-O": (app, apple.dwarf_file(bundle), LINES), "dSYM": (bundle, apple.dwarf_file(bundle), LINES)})

        bundle = apple.make_dsym(apple.build_program(self.folder / "apple by ID", "Other"))
        shutil.copytree(bundle, self.scan / bundle.name)
        rows["ID, Mach-O"] = apple.uuids(bundle)["arm64"], apple.dwarf_file(bundle), LINES
        whole, _, _ = self.program("named")
        objcopy(whole, self.scan / "named", "--strip-debug")
        rows.update({"ID, symbols only": (build_id(whole), whole, NAMES), "offsets by ID, symbols only": (build_id(whole), whole, NAMES)})
        return rows

    def ask_command(self, module, numbers, are_offsets, point, cache):
        done = gsymfs("lookup", "--json", module, *map(hex, numbers), *["--offset"] * are_offsets, *self.sources,
                      "--mount", point, "--cache", cache, status=None)
        if done.returncode:
            return done.stderr
        self.assertEqual(done.stderr, "")
        return [frames_of(json.loads(line)) for line in done.stdout.splitlines()]

    def ask_library(self, module, numbers, are_offsets, point, cache):
        done = run(BUILD / "ask_library", module, point, self.debug, self.scan, self.server.url, f"file://{self.store}", cache,
                   "offset" if are_offsets else "address", *map(hex, numbers), status=None)
        if done.returncode:
            self.assertEqual(done.returncode, 1, done.stderr)
            return done.stderr
        self.assertEqual(done.stderr, "")
        lines = [line.split("\t") for line in done.stdout.splitlines()]
        return [[(line[1], line[2], int(line[3])) for line in lines if line[0] == hex(number) and line[1:]] for number in numbers]

    def ask_http(self, module, numbers, are_offsets, client, cache):
        reply = client.lookup({"build_id": module, "offsets" if are_offsets else "addresses": list(map(hex, numbers))})
        self.assertEqual(reply.status, 200, reply.body)
        answer, = reply.json["modules"]
        errors = [part["error"] for part in (answer, *answer["results"]) if "error" in part]
        return errors or [frames_of(result) for result in answer["results"]]

    def test_table(self):
        rows = self.make_table()
        self.sources = ("--debug-dir", self.debug, "--scan", self.scan, "--debuginfod", self.server.url, "--remote", f"file://{self.store}")

        def cache(name):
            gsymfs("cache", "add", *self.uploads, "--cache", self.folder / f"{name}.db")
            return self.folder / f"{name}.db"

        def mounted(name, *flags):
            return self.mount(*flags, name=name, cache=cache(name)).point

        none, default = self.folder / "none", mounted("default", *self.sources)
        alone, library = cache("alone"), cache("library")
        ways = {"no mount": (self.ask_command, none, alone), "no mount, again": (self.ask_command, none, alone),
                "a default mount": (self.ask_command, default, self.folder / "empty.db"),
                "a mount with no sources": (self.ask_command, mounted("bare"), cache("beside bare")),
                "a mount with --no-inline": (self.ask_command, mounted("flat", "--no-inline", *self.sources), self.folder / "flat.db"),
                "a mount with --no-dwarf": (self.ask_command, mounted("names", "--no-dwarf", *self.sources), cache("beside names")),
                "a mount of IDs in version 2": (self.ask_command, mounted("ids", "--no-paths", "--gsym-version", "2", *self.sources),
                                                cache("beside ids")),
                "the library": (self.ask_library, none, library), "the library, again": (self.ask_library, none, library),
                "the library and a mount": (self.ask_library, default, "")}
        listening = self.mount("--listen", 0, *self.sources, name="listening", cache=cache("listening"))
        ways_for_ids = {**ways, "a server": (self.ask_http, self.serve(*self.sources, cache=cache("server")), None),
                        "a mount's port": (self.ask_http, serve.Client(listening.log), None)}
        for question, (module, program, kind) in rows.items():
            arch = "arm64" if "dSYM" in str(program) else None
            start = symbol_address(program, "_leaf" if arch else "leaf")
            addresses = [start, start + 4, start + 8]
            wanted = frames_by_llvm(program, addresses, arch, lines=kind != NAMES)
            are_offsets = question.startswith("offsets")
            numbers = [address - 0x700000 * are_offsets for address in addresses] + [MISS] * (not are_offsets)
            for way, (ask, point, cache_file) in (ways_for_ids if isinstance(module, str) else ways).items():
                with self.subTest(question=question, way=way):
                    answer = ask(module, numbers, are_offsets, point, cache_file)
                    if kind in (LINES, NAMES, OFFSETS):
                        self.assertEqual(answer, wanted + [[]] * (not are_offsets))
                    else:
                        self.assertRegex(str(answer), kind)
        self.assertTrue(any(len(frames) > 1 for frames in frames_by_llvm(rows["whole"][0], [
            symbol_address(rows["whole"][0], "leaf") + step for step in (0, 4, 8)])), "no inlined call was asked for")
