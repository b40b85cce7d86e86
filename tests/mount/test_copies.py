"""A copy of a name that is not converted yet has the right bytes, or the program that makes it fails."""
import errno
import os
import re
import signal
import sys
import time

from support import mount
from support.base import gsymfs, run, wait_until
from support.mount import read
from support.programs import objcopy
from support.samples import id_path, install_sample, program_that_waits, sample, sample_id
from support.servers import MockServer

GO_TAR = """package main
import ("archive/tar"; "io"; "log"; "os")
func check(err error) { if err != nil { log.Fatal(err) } }
func main() {
    info, err := os.Lstat(os.Args[1]); check(err)
    header, err := tar.FileInfoHeader(info, ""); check(err)
    archive := tar.NewWriter(os.Stdout)
    check(archive.WriteHeader(header))
    file, err := os.Open(os.Args[1]); check(err)
    _, err = io.Copy(archive, file); check(err)
    check(archive.Close())
}"""

PYTHON = f"{sys.executable} -c"
UNTAR = "tar xOf $T/out"
PLAIN = "cat $T/out"
GIT = "git init -q --bare $T/git && git --git-dir=$T/git"
# What is padded is not kept whole.
KEEP_START = "{ head -c 4M >$T/out; cat >/dev/null; }"

# For each program: a script that copies the file $N to the folder $T, and one that prints the copy.
ASK_AGAIN = {
    "tar": ("tar cf $T/out $N", UNTAR),
    "tar to a pipe": ("tar c $N | cat >$T/out", UNTAR),
    "tar --sparse": ("tar cSf $T/out $N", UNTAR),
    "cp": ("cp $N $T/out", PLAIN),
    "install": ("install $N $T/out", PLAIN),
    "rsync": ("rsync $N $T/out", PLAIN),
    "zip": ("zip -q $T/out.zip $N", "bsdtar xOf $T/out.zip"),
    "git hash-object": (f"{GIT} hash-object -w $N >$T/hash", "git --git-dir=$T/git cat-file blob $(<$T/hash)"),
    "shutil": (f"{PYTHON} \"import shutil; shutil.copy('$N', '$T/out')\"", PLAIN),
    "zipfile": (f"{sys.executable} -m zipfile -c $T/out $N", "bsdtar xOf $T/out"),
}
KNOWN_BY_NAME = {
    # `git add` passes over a name that is not listed.
    "git add": (f"{GIT} --work-tree=. add $N && git --git-dir=$T/git --work-tree=. update-index --add $N",
                "git --git-dir=$T/git cat-file blob :$N"),
    "bsdtar": ("bsdtar cf $T/out $N", UNTAR),
    "cpio": (f"echo $N | cpio -o -H newc -C 1048576 | {KEEP_START}", "cpio -i --to-stdout <$T/out"),
    "busybox as tar": ("ln -s $(type -P busybox) $T/tar && $T/tar cf $T/out $N", UNTAR),
}
UNKNOWN = {
    "tarfile": (f"{sys.executable} -m tarfile -c $T/out $N", UNTAR),
    "busybox tar": ("busybox tar cf $T/out $N", UNTAR),
    "Go's archive/tar": ("$T/../gotar $N >$T/out", UNTAR),
}
PROGRAMS = ASK_AGAIN | KNOWN_BY_NAME | UNKNOWN
OWN_TEXTS = "status", "metrics", "misses"


def children(process):
    return [int(child) for child in read(f"/proc/{process}/task/{process}/children").split()]


class Copying:
    """What holds whether or not the server can see its callers."""
    count = 0
    padders = ()

    def copy(self, program, name):
        """The bytes of the copy, or None if the program has failed and said so."""
        self.count += 1
        target = self.folder / f"copy{self.count}"
        target.mkdir()
        if "gotar" in PROGRAMS[program][0] and not (self.folder / "gotar").exists():
            run("go", "build", "-o", self.folder / "gotar", self.write("gotar.go", GO_TAR))
        options = {"cwd": name.parent, "env": {"N": name.name, "T": str(target)}, "text": False, "timeout": 120}
        done = run("bash", "-o", "pipefail", "-c", PROGRAMS[program][0], status=None, **options)
        if done.returncode:
            self.assertRegex(done.stderr.decode(), "short read|failed to read|unexpected end|missed writing|Stale file")
            return None
        return run("bash", "-o", "pipefail", "-c", f"{PROGRAMS[program][1]} | head -c 4M", **options).stdout

    def new_subject(self, is_path=False):
        """An ID or a path that has never been asked for, and its source."""
        self.count += 1
        if is_path:
            path = self.write(f"bin/app{self.count}", sample(self.count, 20))
            return path, path
        digits = install_sample(self.debug, self.count, 20)
        return digits, id_path(self.debug, digits)

    def assertWholeText(self, copy, *models):
        """Texts of one kind differ in their numbers and IDs at most."""
        copy, *models = (re.sub(rb"\d[\da-f.]*( ?[KMG]iB| bytes)?", b"0", text) for text in (copy, *models))
        self.assertIn(copy, models)

    def check_program(self, fs, program, suffix, is_path, may_fail):
        subject, source = self.new_subject(is_path)
        name = fs.gsym(subject, suffix)
        copy = self.copy(program, name)
        if copy is None:
            self.assertTrue(may_fail, "it failed")
        elif suffix == "":
            self.assertEqual(copy, self.converted(source))
        elif suffix == ".txt":
            self.assertEqual(copy, gsymfs("dump", self.write("model.gsym", self.converted(source)), text=False).stdout)
        elif suffix == ".json":
            self.assertEqual(copy, read(name))
        else:
            # Only the reading that converts lists the places tried.
            self.assertWholeText(copy, read(name), read(fs.gsym(self.new_subject(is_path)[0], suffix)))

    def check_programs(self, fs, programs, may_fail=False):
        for program in programs:
            for suffix, is_path in ("", False), ("", True), (".txt", True), (".info", False), (".json", True):
                with self.subTest(program, suffix=suffix, is_path=is_path):
                    self.check_program(fs, program, suffix, is_path, may_fail)

    def test_programs_that_ask_again_after_opening_get_the_bytes(self):
        self.check_programs(self.mount(), ASK_AGAIN)

    def test_unknown_programs_get_the_bytes_or_fail(self):
        self.check_programs(self.mount(), UNKNOWN, may_fail=True)

    def test_program_that_failed_gets_the_bytes_the_next_time(self):
        fs = self.mount()
        digits, source = self.new_subject()
        self.copy("tarfile", fs.gsym(digits))
        self.assertEqual(self.copy("tarfile", fs.gsym(digits)), self.converted(source))

    def test_all_get_the_bytes_with_exact_size(self):
        self.check_programs(self.mount("--exact-size"), ["cpio", "tarfile"])

    def test_all_get_the_mounts_own_texts(self):
        fs = self.mount()
        self.assertFalse(fs.gsym(sample_id(9999)).exists())
        for program in PROGRAMS:
            for text in OWN_TEXTS:
                with self.subTest(program, text=text):
                    self.assertWholeText(self.copy(program, fs / ".gsymfs" / text), read(fs / ".gsymfs" / text))

    def test_text_that_grows_between_stat_and_open_is_not_cut(self):
        fs = self.mount()
        misses = fs / ".gsymfs/misses"
        self.assertFalse(fs.gsym(sample_id(1)).exists())
        before = read(misses)
        self.assertEqual(misses.stat().st_size, len(before))
        self.assertFalse(fs.gsym(sample_id(2)).exists())
        self.assertEqual(read(misses), before)
        self.assertIn(sample_id(2), misses.read_text())

    def test_result_that_its_open_improves_is_not_cut(self):
        server = MockServer(self)
        fs = self.mount("--debuginfod", server.url, "--miss-ttl", "0", "--fallback-wait", "0")
        for number, program in enumerate(name for name in ("tarfile", "tar", "bsdtar", "cpio") if name not in self.padders):
            with self.subTest(program):
                whole = self.write("whole", sample(number, 20))
                name = fs.gsym(objcopy(whole, self.folder / f"app{number}", "--strip-debug"))
                symbols_only = read(name)
                server.offer(sample_id(number), read(whole))
                copy = self.copy(program, name)
                self.assertGreater(len(read(name)), len(symbols_only))
                self.assertIn(copy, (None, read(name)))

    def test_looking_converts_nothing(self):
        fs = self.mount()
        names = [fs.gsym(self.new_subject(is_path)[0], suffix)
                 for is_path in (False, True) for suffix in ("", ".txt", ".info", ".json")]
        folders = fs / self.folder / "bin", fs / ".gsymfs"
        for prefix in (), ("busybox",):
            self.assertIn(names[0].name, run(*prefix, "ls", "-l", fs.point, *folders, *names).stdout)
            self.assertIn(str(names[4]), run(*prefix, "find", *folders, "-mtime", "-9").stdout)
            self.assertEqual(run(*prefix, "du", "-s", folders[0]).stdout.split()[0], "0")
            for name in names:
                run(*prefix, "test", "-e", name)
        self.assertEqual(fs.conversions, 0)

    def test_readers_that_stat_first_see_no_error(self):
        def with_fstat(file):
            return os.read(file, os.fstat(file).st_size + 1)

        def with_no_read_past_the_end(file):
            return os.pread(file, len(wanted), 0)

        def with_sendfile(file):
            with open(self.folder / "sent", "wb") as copy:
                while os.sendfile(copy.fileno(), file, None, 1 << 30):
                    pass
            return read(self.folder / "sent")

        def up_to_its_hole(file):
            return os.pread(file, os.lseek(file, 0, os.SEEK_HOLE), os.lseek(file, 0, os.SEEK_DATA))

        fs = self.mount()
        for way in with_fstat, with_no_read_past_the_end, with_sendfile, up_to_its_hole:
            with self.subTest(way.__name__):
                digits, source = self.new_subject()
                wanted = self.converted(source)
                os.stat(fs.gsym(digits))
                file = os.open(fs.gsym(digits), os.O_RDONLY)
                try:
                    self.assertEqual(way(file), wanted)
                finally:
                    os.close(file)

    def test_slow_reader_that_never_asks_for_the_size_again_sees_no_error(self):
        fs = self.mount()
        digits, source = self.new_subject()
        os.stat(fs.gsym(digits))
        file = os.open(fs.gsym(digits), os.O_RDONLY)
        try:
            self.assertEqual(b"".join(iter(lambda: os.read(file, 512), b"")), self.converted(source))
            time.sleep(0.2)
            os.stat(fs.gsym(digits))
        finally:
            os.close(file)

    def test_reader_that_stats_first_and_walks_the_data_finds_its_end(self):
        name = self.mount().gsym(self.new_subject()[0])
        name.stat()
        with open(name, "rb") as file:
            end = os.lseek(file.fileno(), 0, os.SEEK_HOLE)
            self.assertErrno(errno.ENXIO, os.lseek, file.fileno(), end, os.SEEK_DATA)

    def test_many_copies_of_one_name_at_once_all_succeed(self):
        fs = self.mount()
        for _ in range(4):
            digits, source = self.new_subject()
            copies = [self.folder / f"{digits}.{number}" for number in range(16)]
            list(self.threads.map(run, ["cp"] * len(copies), [fs.gsym(digits)] * len(copies), copies))
            self.assertEqual(set(map(read, copies)), {self.converted(source)})


class Seen(Copying, mount.TestCase):
    def test_programs_known_by_name_get_the_bytes(self):
        self.check_programs(self.mount(), KNOWN_BY_NAME)

    def test_file_is_all_data_and_ends_as_lseek_is_specified(self):
        with open(self.mount().gsym(self.new_subject()[0]), "rb") as file:
            size = len(file.read())
            self.assertEqual([os.lseek(file.fileno(), 7, whence) for whence in (os.SEEK_DATA, os.SEEK_HOLE)], [7, size])
            for whence in os.SEEK_DATA, os.SEEK_HOLE:
                for offset in size, size + 1, -1:
                    self.assertErrno(errno.ENXIO, os.lseek, file.fileno(), offset, whence)

    def test_result_that_may_improve_keeps_its_attributes_while_it_is_open(self):
        stripped = objcopy(self.write("whole", sample(1)), self.folder / "app", "--strip-debug")
        fs = self.mount("--debuginfod", MockServer(self).url, "--miss-ttl", "0")
        with open(fs.gsym(stripped), "rb") as file:
            self.assertEqual(fs.gsym(stripped).stat(), os.fstat(file.fileno()))
            self.assertEqual(fs.gsym(stripped).stat().st_size, len(file.read()))


class Unseen(Copying, mount.TestCase):
    """The server is in a PID namespace of its own, as in a sidecar."""
    padders = ("cpio",)

    def mount(self, *flags):
        fs = super().mount("--root", "/", *flags, program=("unshare", "--pid", "--fork", "--kill-child", mount.GSYMFS))
        self.addCleanup(fs.kill)
        return fs

    def test_programs_known_by_name_get_the_bytes_or_fail(self):
        self.check_programs(self.mount(), [name for name in KNOWN_BY_NAME if name not in self.padders], may_fail=True)

    def test_cpio_gets_the_bytes_and_says_that_it_pads_them(self):
        """Its calls are those of any slow reader, so none of them may fail."""
        digits, source = self.new_subject()
        name = self.mount().gsym(digits)
        done = run("bash", "-c", PROGRAMS["cpio"][0], cwd=name.parent, env={"N": name.name, "T": str(self.folder)},
                   timeout=120)
        self.assertIn("padding with zeros", done.stderr)
        self.assertIn(self.converted(source), read(self.folder / "out"))

    def test_bsdtar_fails_though_the_server_is_replaced_while_it_waits(self):
        server = MockServer(self)
        program = program_that_waits(self.folder, server)
        fs = self.mount("--debuginfod", server.url, "--fallback-wait", "0")
        copy = self.threads.submit(self.copy, "bsdtar", fs.gsym(program))
        wait_until(lambda: server.requests)
        keeper, = children(fs.process.pid)
        os.kill(children(keeper)[0], signal.SIGKILL)
        wait_until(lambda: "a new server has taken over" in fs.log)
        server.gate.set()
        self.assertIsNone(copy.result(120))
