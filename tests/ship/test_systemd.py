"""The unit, and what systemd expects of the daemon. No systemd runs here, so the test acts its part."""
import configparser
import os
import pathlib
import shlex
import socket

from ship import machine
from ship.machine import AS_NOBODY, NOBODY
from support.base import SOURCE, gsymfs, run
from support.mount import mounted_types

UNIT = "/usr/local/lib/systemd/system/gsymfs.service"


class Unit(machine.MachineTestCase):
    def setUp(self):
        super().setUp()
        machine.install("/usr/local")
        unit = configparser.ConfigParser(interpolation=None)
        unit.read(UNIT)
        self.service = unit["Service"]

    def start_service(self, flags, address):
        """Runs the unit's command within the unit's capabilities, and waits for its word."""
        listener = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        listener.bind(address.replace("@", "\0"))
        listener.settimeout(30)
        allowed = "".join(f",+{name[4:].lower()}" for name in self.service["CapabilityBoundingSet"].split())
        daemon = self.start("setpriv", "--no-new-privs", f"--bounding-set=-all{allowed}",
                            *shlex.split(self.service["ExecStart"].replace("$GSYMFS_FLAGS", flags)),
                            env={**os.environ, "NOTIFY_SOCKET": address})
        self.assertEqual(listener.recv(100), b"READY=1")
        return daemon

    def test_systemd_analyze_has_no_complaint(self):
        done = run("systemd-analyze", "verify", UNIT)
        self.assertEqual(done.stdout + done.stderr, "")
        self.assertEqual((self.service["Type"], self.service["Restart"]), ("notify", "on-failure"))

    def test_once_ready_it_serves_all_users_and_sigterm_unmounts(self):
        secret = self.folder / "secret"
        secret.mkdir(0o700)
        os.link(self.program, secret / "app")
        os.chown(secret, NOBODY, NOBODY)
        daemon = self.start_service(f"--debug-dir {self.debug}", "/run/notify")
        self.assertEqual(os.listdir("/var/lib/gsym").count("usr"), 0)
        self.assertServes(f"/var/lib/gsym/{self.id}.gsym", *AS_NOBODY)
        self.assertServes(f"/var/lib/gsym{secret}/app.gsym", *AS_NOBODY)
        self.assertServes(f"/var/lib/gsym{secret}/app.gsym")
        self.assertServes(f"/var/lib/gsym/proc/{os.getpid()}/root{self.program}.gsym")
        daemon.terminate()
        self.assertEqual(daemon.wait(5), 0)
        self.assertNotIn("/var/lib/gsym", mounted_types())

    def test_a_restart_after_sigkill_replaces_the_dead_mount(self):
        for attempt in range(2):
            daemon = self.start_service(f"--debug-dir {self.debug}", f"@{self.folder}/{attempt}")
            self.assertServes(f"/var/lib/gsym/{self.id}.gsym")
            daemon.kill()
            daemon.wait()
        self.assertEqual(pathlib.Path("/proc/self/mounts").read_text().count("fuse.gsymfs"), 1)

    def test_the_example_in_the_settings_file_works(self):
        self.assertEqual(self.service["EnvironmentFile"], "-/etc/default/gsymfs")
        settings = (SOURCE / "fs/packaging/gsymfs.default").read_text()
        self.start_service(settings.split("#GSYMFS_FLAGS=")[1].splitlines()[0], "/run/notify")
        self.assertRegex(pathlib.Path("/var/lib/gsym/.gsymfs/status").read_text(), r"cache limit: +20.0 GiB")

    def test_a_mistake_in_the_settings_is_not_restarted(self):
        gsymfs("mount", "--cache-size", "much", status=int(self.service["RestartPreventExitStatus"]))
