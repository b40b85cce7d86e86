"""What one user can learn or change through a mount that root shares, tried under real other users."""
import errno
import json
import os
import shutil
import struct
import subprocess

from support import base, mount
from support.apple import build_program
from support.base import SOURCE, run
from support.mount import read
from support.programs import build_dwz_pair, build_elf, objcopy
from support.samples import id_path, install_sample, mark, program_that_waits, sample, sample_id, split_program
from support.servers import MockServer

ALICE, BOB, STAFF = 5001, 5002, 6001
# Each way of asking, and all that it shows: its bytes, or its error.
ASK_EVERY_WAY = """
import json, os, sys
name = sys.argv[1]
def attempt(function, *arguments):
    try:
        return repr(function(*arguments))
    except OSError as error:
        return error.strerror
def read(path):
    return open(path, "rb").read()
print(json.dumps({"gsym": attempt(read, name), "info": attempt(read, name + ".info"),
                  "txt": attempt(read, name + ".txt"), "size": attempt(os.path.getsize, name),
                  "json": attempt(read, name + ".json"),
                  "id": attempt(os.getxattr, name, "user.gsymfs.build_id"),
                  "source": attempt(os.getxattr, name, "user.gsymfs.source"),
                  "listing": attempt(os.listdir, os.path.dirname(name))}))
"""
DENIED = os.strerror(errno.EACCES)


def run_as(uid, *command, groups=(), **options):
    return run(*command, user=uid, group=uid, extra_groups=list(groups), cwd="/", **options)


def ask(uid, name, *wrapper, **options):
    return json.loads(run_as(uid, *wrapper, "/usr/bin/python3", "-c", ASK_EVERY_WAY, name, **options).stdout)


class Shared(mount.TestCase):
    def mount(self, *flags, **options):
        return super().mount("--allow-other", *flags, **options)

    def assertShows(self, answers, secret, shows=True):
        self.assertEqual([secret in answers[way] for way in ("gsym", "txt")], [shows] * 2, answers)
        if not shows:
            self.assertNotIn(secret, json.dumps(answers))


class PrivateFiles(Shared):
    def test_private_file_stays_private_after_root_has_converted_it(self):
        secret = self.write("bin/secret", sample(1))
        os.chown(secret, ALICE, 0)
        secret.chmod(0o600)
        (self.folder / "bin/link").symlink_to("secret")
        fs = self.mount()
        with open(fs.gsym(secret), "rb") as held:
            self.assertIn(mark(1), held.read())
            self.assertShows(ask(ALICE, fs.gsym(secret)), mark(1).decode())
            for name in secret, self.folder / "bin/link":
                answers = ask(BOB, fs.gsym(name))
                self.assertShows(answers, mark(1).decode(), False)
                self.assertEqual({answers[way] for way in ("gsym", "txt", "size", "id", "source")}, {DENIED})
                self.assertEqual(answers["listing"], "[]")
                self.assertNotIn(sample_id(1), json.dumps(answers))
            # Nor does a descriptor that leads to root's node give Bob root's pages.
            path = os.open(fs.gsym(secret), os.O_PATH)
            self.assertEqual(run_as(BOB, "cat", f"/proc/self/fd/{path}", pass_fds=[path], status=1).stdout, "")
            os.close(path)
        shown = run_as(BOB, "sh", "-c", f"ls {fs.point}; cat {fs.point}/.gsymfs/*").stdout
        self.assertFalse("secret" in shown or sample_id(1) in shown)
        self.assertEqual(fs.conversions, 1)
        run_as(BOB, "cat", fs.cache, status=1)

    def test_private_folder_does_not_tell_what_is_in_it(self):
        there = self.write("private/sub/there", sample(1))
        (self.folder / "private").chmod(0o700)
        fs = self.mount()
        read(fs.gsym(there))
        for name in there, there.with_name("absent"), self.folder / "private/absent/x":
            self.assertEqual(set(ask(BOB, fs.gsym(name)).values()), {DENIED})

    def test_kernel_keeps_no_private_folder_for_others_to_find(self):
        # A POSIX ACL: everyone may search, except Bob.
        entries = [(0x01, 7, -1), (0x02, 0, BOB), (0x04, 5, -1), (0x10, 5, -1), (0x20, 5, -1)]
        acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
        folders = [self.write(f"{name}/sub/app", sample(1)).parent for name in ("by-mode", "by-acl", "public")]
        folders[0].parent.chmod(0o700)
        os.setxattr(folders[1].parent, "system.posix_acl_access", acl)
        fs = self.mount()
        # O_PATH is answered from the kernel's cache alone, if the entry is there.
        script = f"import os, sys; os.open(sys.argv[1], os.O_PATH); os.setuid({BOB}); os.open(sys.argv[1], os.O_PATH)"
        errors = [run("python3", "-c", script, fs / folder, status=None).stderr for folder in folders]
        self.assertEqual([DENIED in error for error in errors], [True, True, False], errors)

    def test_groups_and_later_changes_of_mode_count(self):
        path = self.write("app", sample(1))
        os.chown(path, 0, STAFF)
        path.chmod(0o640)
        fs = self.mount()
        self.assertShows(ask(BOB, fs.gsym(path), groups=[STAFF]), mark(1).decode())
        self.assertEqual(ask(BOB, fs.gsym(path))["gsym"], DENIED)
        path.chmod(0o600)
        self.assertEqual(ask(BOB, fs.gsym(path), groups=[STAFF])["gsym"], DENIED)

    def test_root_without_capabilities_gets_no_more_than_it_has(self):
        path = self.write("app", sample(1))
        os.chown(path, ALICE, ALICE)
        path.chmod(0o600)
        fs = self.mount()
        self.assertShows(ask(0, fs.gsym(path)), mark(1).decode())
        self.assertEqual(ask(0, fs.gsym(path), "setpriv", "--bounding-set=-all", "--inh-caps=-all")["gsym"], DENIED)

    def check_companions(self, image, companions, secret):
        """`secret` is only in the companions, which root alone may read."""
        for path in companions:
            path.chmod(0o600)
        fs = self.mount()
        for _ in range(2):
            self.assertShows(ask(0, fs.gsym(image)), secret)
            answers = ask(BOB, fs.gsym(image))
            self.assertShows(answers, secret, False)
            self.assertIn("leaf", answers["gsym"])
        self.assertEqual(fs.conversions, 2)

    def test_private_debug_link(self):
        program, debug_file = split_program(self.folder)
        image = objcopy(program, debug_file.with_name("app"), f"--add-gnu-debuglink={debug_file}")
        self.check_companions(image, [debug_file], "store_twice")

    def test_private_file_in_a_debug_folder(self):
        program, debug_file = split_program(self.folder)
        self.check_companions(program, [self.install(debug_file)[1]], "store_twice")

    def test_private_supplementary_file(self):
        _, program, common = build_dwz_pair(self.folder / "dwz", "common.debug")
        self.check_companions(program, [common], "store_twice")

    def test_private_split_units(self):
        program = build_elf(self.folder / "split", "-gsplit-dwarf")
        self.check_companions(program, list(program.parent.glob("*.dwo")), "store_twice")

    def test_private_objects_of_a_debug_map(self):
        program = build_program(self.folder / "apple")
        self.check_companions(program, list(program.parent.glob("*.o")), "store_twice")

    def test_processes_are_open_only_to_those_who_could_look_themselves(self):
        program = self.folder / "sleeper"
        run("gcc", "-g", "-o", program, self.write("sleeper.c", "int pause(void);\nint main(void) { return pause(); }"))
        process = subprocess.Popen([program], user=ALICE, group=ALICE)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        fs = self.mount()
        for name in f"proc/{process.pid}/exe", f"proc/{process.pid}/root{program}":
            self.assertShows(ask(ALICE, fs.gsym(name)), "sleeper.c")
            self.assertEqual(ask(BOB, fs.gsym(name))["gsym"], DENIED)
        for thread in os.listdir(f"/proc/{fs.server}/task")[:2]:
            self.assertEqual(ask(BOB, fs.gsym(f"proc/{thread}/exe"))["gsym"], DENIED)
        for number, target in enumerate((f"/proc/{process.pid}/exe", "/proc/self/exe", f"/proc/1/root{program}")):
            (self.folder / str(number)).symlink_to(target)
            self.assertEqual(ask(BOB, fs.gsym(self.folder / str(number)))["gsym"], os.strerror(errno.ENOENT))

    def test_deleted_library_is_open_to_those_who_may_inspect_the_process_and_read_it(self):
        library = self.folder / "libgone.so"
        run("gcc", "-g", "-shared", "-fPIC", "-o", library, self.write("gone.c", "int vanished(void) { return 1; }"))
        address = base.symbol_address(library, "vanished")
        process = subprocess.Popen(["sleep", "100"], user=ALICE, group=ALICE, env={"LD_PRELOAD": str(library)})
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)

        def ranges():
            return [line.split()[0] for line in read(f"/proc/{process.pid}/maps").decode().splitlines() if "libgone" in line]
        base.wait_until(lambda: "sleep" in read(f"/proc/{process.pid}/wchan").decode() and ranges())
        library.unlink()
        fs = self.mount()
        folder, first = f"/proc/{process.pid}/map_files", ranges()[0]
        run_as(ALICE, "cat", f"{folder}/{first}", status=1)
        for spelling in first, f"00{first.upper()}":
            self.assertShows(ask(ALICE, fs.gsym(f"{folder}/{spelling}")), "gone.c")
        self.assertIn(base.build_id(f"{folder}/{first}"), ask(ALICE, fs.gsym(f"{folder}/{first}"))["json"])
        lookup = shutil.copy(base.GSYMFS, self.folder), "lookup", "--mount", fs.point, "--pid", process.pid
        self.assertRegex(run_as(ALICE, *lookup, hex(int(first.split("-")[0], 16) + address)).stdout, "(?s)vanished.*gone.c:1")
        for wrong in "1000-2000", "exe", f"{first}x":
            self.assertErrno(errno.ENOENT, read, fs.gsym(f"{folder}/{wrong}"))
        self.assertEqual(set(ask(BOB, fs.gsym(f"{folder}/{first}")).values()), {DENIED})
        os.chmod(f"{folder}/{first}", 0o700)
        answers = ask(ALICE, fs.gsym(f"{folder}/{first}"))
        self.assertEqual((answers["gsym"], answers["json"]), (DENIED, DENIED))
        self.assertShows(answers, "gone.c", shows=False)

    def test_jobs_of_others_are_neither_named_nor_shared(self):
        server = MockServer(self)
        program = program_that_waits(self.folder, server)
        fs = self.mount("--debuginfod", server.url, "--fallback-wait", "0")
        waiters = [self.threads.submit(run_as, uid, "cat", fs.gsym(program)) for uid in (ALICE, ALICE, BOB)]
        base.wait_until(lambda: fs.status.count("waiting for a server") == 2 and " 2 waiting" in fs.status)
        counts = [run_as(uid, "cat", fs / ".gsymfs/status").stdout.count(str(program)) for uid in (0, ALICE, STAFF)]
        self.assertEqual(counts, [2, 1, 0])
        server.gate.set()
        for waiter in waiters:
            waiter.result(30)

    def test_odd_inputs_are_refused(self):
        os.mkfifo(self.folder / "fifo")
        fs = self.mount()
        os.link(fs.cache, self.folder / "alias")
        for path, cause in ((self.folder / "fifo", "not a regular file"), ("/dev/zero", "not a regular file"),
                            (fs.cache, "the cache of this mount"), (self.folder / "alias", "the cache of this mount")):
            self.assertErrno(errno.ENOENT, self.threads.submit(read, fs.gsym(path)).result, 10)
            self.assertIn(cause, fs.info(path))
        program, debug_file = split_program(self.folder)
        image = objcopy(program, self.folder / "image", f"--add-gnu-debuglink={debug_file}")
        os.mkfifo(self.folder / debug_file.name)
        self.assertIn("app.debug: not a regular file", self.threads.submit(fs.info, image).result(10))


class Ids(Shared):
    def test_forged_id_neither_fills_nor_replaces_nor_blocks(self):
        forged = self.write("forged", sample(1, marked=666))
        broken = self.write("broken", sample(1)[:3000])
        fs = self.mount()
        self.assertShows(ask(BOB, fs.gsym(forged)), mark(666).decode())
        ask(BOB, fs.gsym(broken))
        self.assertFalse(fs.gsym(sample_id(1)).exists())
        install_sample(self.debug, 1)
        self.assertIn(mark(1), read(fs.gsym(sample_id(1))))
        os.utime(forged)
        self.assertShows(ask(BOB, fs.gsym(forged)), mark(666).decode())
        self.assertIn(mark(1), read(fs.gsym(sample_id(1))))

    def test_forged_id_reveals_no_private_result(self):
        secret = self.write("secret", sample(1))
        secret.chmod(0o600)
        stub = objcopy(self.write("own", sample(1, marked=666)), self.folder / "stub", "--strip-debug")
        fs = self.mount()
        read(fs.gsym(secret))
        self.assertShows(ask(BOB, fs.gsym(stub)), mark(1).decode(), False)

    def test_companions_of_an_id_come_only_from_sources(self):
        program = build_elf(self.folder / "outside", "-gsplit-dwarf")
        digits, filed = self.install(program)
        (self.folder / "scanned").mkdir()
        (self.folder / "scanned/link").symlink_to(self.write("elsewhere", sample(1)))
        fs = self.mount("--scan", self.folder / "scanned")
        self.assertShows(ask(BOB, fs.gsym(digits)), "store_twice", False)
        self.assertFalse(fs.gsym(sample_id(1)).exists())
        for unit in program.parent.glob("*.dwo"):
            shutil.copy(unit, filed.parent)
        self.assertShows(ask(BOB, fs.gsym(digits)), "store_twice")

    def test_source_that_anyone_can_write_earns_a_warning(self):
        self.assertNotIn("anyone can write", self.mount(name="first", cache=self.folder / "first.db").log)
        self.debug.chmod(0o777)
        self.assertIn(f"{self.debug}: anyone can write", self.mount().log)

    def test_only_the_owner_commands_the_cache(self):
        program = shutil.copy(mount.GSYMFS, self.folder)
        forged = self.write("forged", sample(1))
        fs = self.mount()
        for mode in None, 0o777:
            if mode:
                os.chmod(f"{fs.cache}.sock", mode)
            run_as(BOB, program, "cache", "add", forged, "--cache", fs.cache, status=1)
        self.assertFalse(fs.gsym(sample_id(1)).exists())

    def test_other_users_need_allow_other(self):
        digits = install_sample(self.debug, 1)
        self.assertEqual(ask(BOB, mount.TestCase.mount(self).gsym(digits))["gsym"], DENIED)

    def test_unseen_caller_gets_paths_only_under_a_given_root(self):
        digits, path = install_sample(self.debug, 1), self.write("root/app", sample(2))
        self.write("root/private", sample(3)).chmod(0o600)
        hidden = ("unshare", "--pid", "--fork", "--kill-child", mount.GSYMFS)
        fs = self.mount(program=hidden)
        self.addCleanup(fs.kill)
        self.assertIn(mark(1), read(fs.gsym(digits)))
        self.assertErrno(errno.ENOENT, read, fs.gsym(path))
        self.assertEqual(sorted(os.listdir(fs.point)), [".gsymfs", f"{digits}.gsym"])
        self.assertIn("another container", fs.info("app"))
        fs = self.mount("--root", path.parent, program=hidden, name="second", cache=self.folder / "second.db")
        self.addCleanup(fs.kill)
        self.assertShows(ask(BOB, fs.gsym("app")), mark(2).decode())
        self.assertEqual(ask(BOB, fs.gsym("private"))["gsym"], DENIED)
        self.assertFalse(fs.gsym(f"proc/{os.getpid()}/exe").exists())

    def test_caller_with_another_root_gets_ids_only(self):
        digits, path = install_sample(self.debug, 1), self.write("app", sample(2))
        fs = self.mount(name="jail/mnt")
        script = "import os, sys; os.chroot(sys.argv[1]); print(*map(os.path.exists, sys.argv[2:]))"
        self.install(id_path(self.debug, digits), self.folder / "jail/debug")
        done = run("python3", "-c", script, self.folder / "jail", f"/mnt/{digits}.gsym", f"/mnt{path}.gsym")
        self.assertEqual((done.stdout, fs.gsym(path).exists()), ("True False\n", True))


class Sandbox(base.TestCase):
    def test_worker_can_only_compute(self):
        probe = self.folder / "probe"
        run("gcc", "-D_GNU_SOURCE", f"-I{SOURCE}", SOURCE / "tests/mount/sandbox_probe.c", SOURCE / "fs/resolve/worker/sandbox.c",
            *SOURCE.glob("convert/base/*.c"), "-lseccomp", "-o", probe)
        outside, inside = (dict(line.split("=") for line in run(probe, *words).stdout.split()) for words in (["outside"], []))
        self.assertEqual(set(outside.values()), {"yes"})
        self.assertEqual(inside, {name: "yes" if name.startswith(("thread", "sysinfo", "small")) else "no" for name in outside})
