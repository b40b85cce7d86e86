"""`gsymfs restart`, `gsymfs keep`, `gsymfs mount --attach`, and what the keeper is and says."""
import os
import re
import select
import signal

from support import keeper
from support.base import GSYMFS, gsymfs, run, sanitizers, wait_until
from support.keeper import copy_programs, kill_server, restart, uncached
from support.mount import mounted_types, read
from support.samples import install_sample, mark, sample

ALICE = 5001


def run_as_alice(folder, *words, **options):
    """The build may lie where she cannot reach."""
    return run(copy_programs(folder / "copy") / "gsymfs", *words,
               user=ALICE, group=ALICE, extra_groups=[], cwd="/", timeout=60, **options)


class Restart(keeper.TestCase):
    def assertRefused(self, fs, reason, *flags):
        server = fs.server
        self.assertIn(reason, restart(fs, *flags, status=1).stderr)
        self.assertEqual((fs.server, fs.metric("restarts_total")), (server, 0))

    def test_program_that_cannot_start_leaves_the_old_server(self):
        fs = self.mount()
        self.break_program()
        self.assertRefused(fs, "the server is not replaced: a library is missing")
        self.program.unlink()
        self.assertRefused(fs, f"cannot run {self.program}: No such file")
        gsymfs("health", fs.point)

    def test_fixed_flags_are_refused_by_name(self):
        fs = self.mount()
        for flags in ["--cache", self.folder / "other.db"], ["--root", self.debug], ["--allow-other"]:
            self.assertRefused(fs, f"{flags[0]} cannot change without a remount", "--reconfigure", "--cache", self.cache, *flags)
        self.assertFalse((self.folder / "other.db").exists())
        kill_server(fs)
        gsymfs("health", fs.point)

    def test_allow_other_cannot_be_dropped(self):
        self.assertRefused(self.mount("--allow-other"), "--allow-other cannot change", "--reconfigure", "--cache", self.cache)

    def test_new_flags_outlast_their_server_and_open_files_keep_their_bytes(self):
        digits = install_sample(self.debug, 1)
        source = self.write("model", sample(1))
        fs = self.mount()
        file = self.hold(fs.gsym(digits))
        restart(fs, "--reconfigure", "--cache", self.cache, "--debug-dir", "debug", "--gsym-version", "2", cwd=self.folder)
        for replace in kill_server, restart:
            replace(fs)
            self.assertEqual(read(fs.gsym(digits)), self.converted(source, "--gsym-version", "2"))
            self.assertEqual(uncached(file), self.converted(source))

    def test_many_at_once(self):
        fs = self.mount()
        list(self.threads.map(lambda _: restart(fs), range(8)))
        self.assertEqual(fs.metric("restarts_total"), 8)

    def test_server_that_is_stopped_is_replaced(self):
        fs = self.mount()
        os.kill(fs.server, signal.SIGSTOP)
        restart(fs)
        self.assertEqual(fs.metric("restarts_total"), 1)

    def test_another_user_may_not(self):
        fs = self.mount("--allow-other")
        self.assertIn("the mount is that of user 0", run_as_alice(self.folder, "restart", fs.point, status=1).stderr)
        self.assertEqual(fs.metric("restarts_total"), 0)
        run_as_alice(self.folder, "health", fs.point)

    def test_user_0_of_a_container_may_not(self):
        fs = self.mount()
        for confinement in ("setpriv", "--bounding-set=-all"), ("unshare", "--pid", "--fork", "--mount-proc"):
            done = run(*confinement, GSYMFS, "restart", fs.point, status=1, env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
            self.assertIn("its own container", done.stderr)
        self.assertEqual(fs.metric("restarts_total"), 0)

    def test_folder_that_is_no_mount(self):
        self.assertIn("gsymfs is not mounted here", gsymfs("restart", self.debug, status=1).stderr)


class Attach(keeper.TestCase):
    def setUp(self):
        super().setUp()
        self.point, self.socket = self.folder / "mnt", self.folder / "socket"
        self.keeper = self.daemon("mounted at", GSYMFS, "keep", self.point, "--mkdir", "--socket", self.socket, "--allow-other")

    def attach(self):
        return self.daemon("serving the mount", GSYMFS, "mount", "--attach", self.socket, "--cache", self.cache,
                           "--debug-dir", self.debug)

    def test_servers_come_and_go(self):
        name = self.point / f"{install_sample(self.debug, 1, 300)}.gsym"
        wanted = self.converted(self.write("model", sample(1, 300)))
        self.assertIn("the mount has no server", gsymfs("health", self.point, status=1).stderr)
        opener = self.threads.submit(self.hold, name)
        first = self.attach()
        file = opener.result(30)
        second = self.attach()
        self.assertEqual(first.wait(10), 0)
        self.assertTrue(uncached(file) == wanted)
        for end in signal.SIGKILL, signal.SIGTERM:
            second.send_signal(end)
            second.wait(10)
            reader = self.threads.submit(uncached, file)
            second = self.attach()
            self.assertTrue(reader.result(30) == wanted)
        self.keeper.terminate()
        self.assertEqual((self.keeper.wait(10), second.wait(10)), (0, 0))
        self.assertNotIn(str(self.point), mounted_types())

    def test_another_user_may_not_even_if_the_socket_is_open_to_all(self):
        server = self.attach()
        words = "mount", "-f", "--attach", self.socket, "--cache", self.folder / "alice.db"
        self.assertIn("Permission denied", run_as_alice(self.folder, *words, status=1).stderr)
        self.socket.chmod(0o666)
        self.assertIn("only root and the user who runs the keeper", run_as_alice(self.folder, *words, status=1).stderr)
        self.assertIsNone(server.poll())

    def test_what_is_refused_leaves_the_server(self):
        server = self.attach()
        other = "--cache", self.folder / "other.db"
        self.assertIn("--cache cannot change", gsymfs("mount", "-f", "--attach", self.socket, *other, status=1).stderr)
        self.assertIn("this keeper starts no servers", gsymfs("restart", self.point, status=1).stderr)
        self.assertIn("another keeper has this socket", gsymfs("keep", self.debug, "--socket", self.socket, status=1).stderr)
        self.assertIn(mark(1), read(self.point / f"{install_sample(self.debug, 1)}.gsym"))
        self.assertIsNone(server.poll())

    def test_server_ends_with_its_keeper(self):
        server = self.attach()
        self.keeper.kill()
        self.assertEqual(server.wait(10), 1)
        self.assertIn("keeper has ended", server.stderr.read())


class Keeper(keeper.TestCase):
    def test_it_links_libc_alone(self):
        dynamic = run("llvm-readelf-22", "-d", f"/proc/{self.mount().process.pid}/exe").stdout
        needed = set(re.findall(r"Shared library: \[(lib[^.]+)", dynamic))
        # A build with a sanitizer adds its runtime, and what that needs.
        allowed = {"libasan", "libubsan", "libtsan", "libm", "libgcc_s", "libresolv"} if sanitizers() else set()
        self.assertEqual(needed - allowed, {"libc"})

    def test_killing_it_ends_the_server(self):
        fs = self.mount()
        server = os.pidfd_open(fs.server)
        self.addCleanup(os.close, server)
        fs.kill()
        self.assertTrue(select.select([server], [], [], 10)[0])
        self.assertIn("cleared a dead mount", self.mount().log)

    def test_restart_passes_over_keepers_whose_mounts_had_the_same_device_number(self):
        """Each lingers while its server ends. Their sockets are listed in a random order."""
        devices = []
        while len(devices) - len(set(devices)) < 5:
            self.assertLess(len(devices), 40, "the kernel does not reuse device numbers")
            fs = self.mount(name=f"mnt{len(devices)}", cache=self.folder / f"cache{len(devices)}/cache.db")
            devices.append(fs.point.stat().st_dev)
            restart(fs)
            self.assertEqual(fs.metric("restarts_total"), 1)
            os.kill(fs.server, signal.SIGSTOP)
            self.addCleanup(fs.process.wait, 10)
            self.addCleanup(run, "sh", "-c", f"kill -CONT {fs.server}", status=None)
            run("umount", "--no-canonicalize", fs.point)

    def test_log_says_why_a_server_ended(self):
        fs = self.mount()
        server = fs.server
        kill_server(fs)
        self.assertIn(f"the server (process {server}) was killed by signal 9 (Killed)", fs.log)
        restart(fs)
        self.assertIn("the server is being replaced", fs.log)
        count = fs.log.count("a new server has taken over")
        os.kill(fs.server, signal.SIGTERM)
        wait_until(lambda: fs.log.count("a new server has taken over") > count)
        self.assertIn("the server ends on a signal", fs.log)

    def test_log_says_why_the_mount_ended(self):
        fs = self.mount()
        fs.stop(signal.SIGINT)
        self.assertIn(f"ending the mount at {fs.point} on SIGINT", fs.log)
        fs = self.mount()
        run("fusermount3", "-u", fs.point)
        self.assertEqual(fs.process.wait(10), 0)
        self.assertEqual(fs.log.splitlines()[1:], [f"gsymfs: {fs.point} has been unmounted"])
