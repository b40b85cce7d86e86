"""The ways to mount, and what is said when something is missing."""
import os
import pathlib
import signal
import socket
import subprocess

from ship import machine
from ship.machine import AS_NOBODY, NOBODY
from support.base import run, wait_until
from support.mount import mounted_types, status_of

PROGRAM = "/usr/local/bin/gsymfs"


class TestCase(machine.MachineTestCase):
    def setUp(self):
        super().setUp()
        machine.install("/usr/local")
        self.home = self.folder / "home"
        self.point = self.home / "mnt"
        self.point.mkdir(parents=True)
        run("chown", "-R", f"{NOBODY}:{NOBODY}", self.home)
        self.as_user = (*AS_NOBODY, "env", "-u", "XDG_CACHE_HOME", f"HOME={self.home}")
        self.gsym = self.point / f"{self.id}.gsym"
        self.flags = ("--cache", self.cache, "--debug-dir", self.debug)
        self.options = f"cache={self.cache},debug-dir={self.debug}"
        pathlib.Path("/etc/fuse.conf").write_text("#user_allow_other\n")


class Daemon(TestCase):
    def test_it_returns_once_the_mount_answers_and_then_logs_to_syslog(self):
        pathlib.Path("/dev/log").unlink(missing_ok=True)
        syslog = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        syslog.bind("/dev/log")
        syslog.settimeout(30)
        done = run(PROGRAM, "mount", "home/mnt", "--cache", "cache/cache.db", "--debug-dir", "debug", cwd=self.folder)
        self.assertEqual(done.stdout + done.stderr, "")
        self.assertServes(self.gsym)
        daemon = self.daemon_of(self.cache)
        self.assertRegex(syslog.recv(4096).decode(), rf"gsymfs\[{daemon}\]: .*{self.id}")
        self.assertEqual((os.getsid(daemon), os.readlink(f"/proc/{daemon}/cwd")), (daemon, "/"))
        os.kill(daemon, signal.SIGTERM)
        wait_until(lambda: not machine.is_running(daemon), 5)
        self.assertNotIn(str(self.point), mounted_types())

    def test_a_failure_after_the_fork_reaches_the_caller(self):
        root = self.folder / "nothing"
        self.assertIn(str(root), run(PROGRAM, "mount", self.point, "--root", root, *self.flags, status=1).stderr)
        self.assertNotIn(str(self.point), mounted_types())

    def test_as_process_1_it_stays_reaps_orphans_and_obeys_sigterm(self):
        outer = self.start("unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", 'sleep 600 & exec "$@"', "-",
                           PROGRAM, "mount", self.point, *self.flags, stderr=subprocess.PIPE, text=True)
        self.assertIn("mounted at", outer.stderr.readline())
        daemon = self.daemon_of(self.cache)
        self.assertEqual(status_of(daemon)["NSpid"].split()[-1], "1")
        orphan = int(pathlib.Path(f"/proc/{daemon}/task/{daemon}/children").read_text().split()[0])
        os.kill(orphan, signal.SIGKILL)
        wait_until(lambda: not os.path.exists(f"/proc/{orphan}"))
        self.assertServes(f"/proc/{daemon}/root{self.gsym}")
        os.kill(daemon, signal.SIGTERM)
        self.assertEqual(outer.wait(5), 0)


class MountCommand(TestCase):
    def test_mount_with_a_type_is_always_read_only(self):
        run("mount", "-t", "fuse.gsymfs", "-o", f"rw,suid,dev,{self.options}", "gsymfs", self.point)
        self.assertServes(self.gsym)
        flags = os.ST_RDONLY | os.ST_NOSUID | os.ST_NODEV
        self.assertEqual(os.statvfs(self.point).f_flag & (flags | os.ST_NOATIME), flags)
        self.assertEndsAfter(self.cache, "umount", self.point)

    def test_the_fstab_line_of_the_manual_mounts_once(self):
        os.makedirs("/var/lib/gsym", exist_ok=True)
        pathlib.Path("/etc/fstab").write_text("gsymfs /var/lib/gsym fuse.gsymfs allow_other,hide_paths,nofail 0 0\n")
        run("mount", "--all")
        run("mount", "--all")
        self.assertServesLibc("/var/lib/gsym")
        self.assertServes(f"/var/lib/gsym{self.program}.gsym", *AS_NOBODY)
        self.assertEndsAfter("/var/cache/gsymfs/cache.db", "umount", "/var/lib/gsym")

    def test_options_that_are_meant_for_mount_and_systemd_pass(self):
        generic = "defaults,noauto,_netdev,noexec,lazytime,strictatime,x-systemd.automount,X-mount.mkdir"
        pathlib.Path("/etc/fstab").write_text(f"none {self.point} fuse.gsymfs {generic},{self.options} 0 0\n")
        run("mount", self.point)
        self.assertServes(self.gsym)
        self.assertEndsAfter(self.cache, "umount", self.point)

    def test_a_mistyped_option_is_named(self):
        done = run("mount", "-t", "fuse.gsymfs", "-o", "alow_other", "gsymfs", self.point, status=2)
        self.assertIn("did you mean -o allow-other?", done.stderr)

    def test_drop_privileges_leaves_a_daemon_with_no_capability(self):
        run("mount", "-t", "fuse.gsymfs", "-o", f"drop_privileges,allow_other,{self.options}", "gsymfs", self.point)
        self.assertEqual(int(status_of(self.daemon_of(self.cache))["CapPrm"], 16), 0)
        self.assertServes(self.gsym, *AS_NOBODY)
        self.assertEndsAfter(self.cache, "umount", self.point)


class Descriptor(TestCase):
    def test_an_ordinary_user_serves_what_root_has_mounted(self):
        with open("/dev/fuse", "r+b", buffering=0) as device:
            number = device.fileno()
            run("mount", "--internal-only", "-t", "fuse", "driver", self.point, "-o",
                f"fd={number},rootmode=40000,user_id={NOBODY},group_id={NOBODY},allow_other", pass_fds=[number])
            os.unlink("/dev/fuse")
            daemon = self.start(*self.as_user, PROGRAM, "mount", "-f", f"/dev/fd/{number}", "--allow-other",
                                "--debug-dir", self.debug, pass_fds=[number], stderr=subprocess.DEVNULL)
        self.assertServes(self.gsym)
        self.assertServes(f"{self.point}{self.program}.gsym", *AS_NOBODY)
        self.assertEqual(run(PROGRAM, "health", self.point).stdout, "ok\n")
        self.assertIn("Read-only file system", run("touch", self.point / "new", status=1).stderr)
        # It was not told its mountpoint, and must still not wait for itself.
        run(*AS_NOBODY, "cat", f"{self.point}{self.gsym}.gsym", status=1, timeout=10)
        run("umount", self.point)
        self.assertEqual(daemon.wait(5), 0)


class OrdinaryUser(TestCase):
    def mount_as_user(self, *flags):
        run(*self.as_user, PROGRAM, "mount", self.point, "--debug-dir", self.debug, *flags)
        return self.home / ".cache/gsymfs/cache.db"

    def test_the_mount_and_its_cache_are_private(self):
        cache = self.mount_as_user()
        self.assertServes(self.gsym, *AS_NOBODY)
        self.assertServes(f"{self.point}{self.program}.gsym", *AS_NOBODY)
        self.assertEqual((cache.stat().st_uid, cache.stat().st_mode & 0o077), (NOBODY, 0))
        self.assertIn("another user's mount", run(PROGRAM, "health", self.point, status=1).stderr)
        self.assertEndsAfter(cache, *AS_NOBODY, "fusermount3", "-u", self.point)

    def test_a_dead_mount_is_cleared_and_sigterm_unmounts(self):
        for number in signal.SIGKILL, signal.SIGTERM:
            daemon = self.daemon_of(self.mount_as_user())
            self.assertServes(self.gsym, *AS_NOBODY)
            os.kill(daemon, number)
            wait_until(lambda: not machine.is_running(daemon))
        self.assertNotIn(str(self.point), mounted_types())

    def test_allow_other_needs_the_line_in_fuse_conf(self):
        refusal = run(*self.as_user, PROGRAM, "mount", self.point, "--allow-other", status=1).stderr
        self.assertIn("user_allow_other in /etc/fuse.conf", refusal)
        pathlib.Path("/etc/fuse.conf").write_text("user_allow_other\n")
        cache = self.mount_as_user("--allow-other")
        self.assertServes(self.gsym)
        self.assertEndsAfter(cache, *AS_NOBODY, "fusermount3", "-u", self.point)


class Messages(TestCase):
    def as_root(self, point, *wrapper):
        return run(*wrapper, PROGRAM, "mount", point, *self.flags, status=1).stderr

    def as_nobody(self, *words):
        return run(*self.as_user, PROGRAM, "mount", *words, status=1).stderr

    def test_no_device(self):
        os.unlink("/dev/fuse")
        self.assertRegex(self.as_root(self.point), "/dev/fuse is missing.*modprobe fuse.*--device /dev/fuse")

    def test_a_device_for_root_only(self):
        os.chmod("/dev/fuse", 0o600)
        self.assertRegex(self.as_nobody(self.point), "/dev/fuse: Permission denied.*chmod 666")

    def test_no_mountpoint_until_mkdir_is_given(self):
        point = self.folder / "new/mnt"
        self.assertRegex(self.as_root(point), f"{point}: the mountpoint does not exist.*--mkdir")
        run(PROGRAM, "mount", point, "--mkdir", *self.flags)
        self.assertServes(point / self.gsym.name)
        self.assertIn("mounted here already", self.as_root(point))
        self.assertEndsAfter(self.cache, "umount", point)

    def test_a_file_or_a_closed_descriptor_as_mountpoint(self):
        self.assertIn("must be a folder", self.as_root(self.program))
        self.assertIn("/dev/fd/77: no such descriptor", self.as_root("/dev/fd/77"))

    def test_a_folder_of_another_user(self):
        self.assertIn(f"{self.debug}: you may not mount here. Use sudo", self.as_nobody(self.debug))
        run("rm", "-df", "/var/lib/gsym")
        self.assertIn("/var/lib/gsym: you may not mount here. Use sudo", self.as_nobody())

    def test_root_without_the_capability(self):
        self.assertIn("--cap-add SYS_ADMIN", self.as_root(self.point, "setpriv", "--bounding-set=-sys_admin"))

    def test_no_fusermount(self):
        os.unlink("/bin/fusermount3")
        self.assertIn("the package fuse3", self.as_nobody(self.point))
