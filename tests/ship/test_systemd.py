"""The unit, and what systemd expects of the daemon. No systemd runs here, so the test acts its part."""
import configparser
import os
import pathlib
import re
import shlex
import socket

from ship import machine
from ship.machine import AS_NOBODY, NOBODY
from support.base import SOURCE, gsymfs, run
from support.mount import mounted_types

UNIT = "/usr/local/lib/systemd/system/gsymfs.service"


def status(field):
    return re.search(rf"^{field}: +(.*)", pathlib.Path("/var/lib/gsym/.gsymfs/status").read_text(), re.M)[1]


class ServiceTestCase(machine.MachineTestCase):
    def read_unit(self, path):
        unit = configparser.ConfigParser(interpolation=None)
        unit.read(path)
        self.service = unit["Service"]

    def command(self, key, flags):
        """One of the unit's commands, within the unit's capabilities."""
        allowed = "".join(f",+{name[4:].lower()}" for name in self.service["CapabilityBoundingSet"].split())
        return ["setpriv", "--no-new-privs", f"--bounding-set=-all{allowed}",
                *shlex.split(self.service[key].replace("$GSYMFS_FLAGS", flags))]

    def start_service(self, flags, address):
        """Runs the unit's command, and waits for its word."""
        listener = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        listener.bind(address.replace("@", "\0"))
        listener.settimeout(30)
        daemon = self.start(*self.command("ExecStart", flags), env={**os.environ, "NOTIFY_SOCKET": address})
        self.assertEqual(listener.recv(100), b"READY=1")
        return daemon

    def start_with_open_file(self):
        self.flags = f"--debug-dir {self.debug}"
        self.daemon = self.start_service(self.flags, "/run/notify")
        self.file = self.enterContext(open(f"/var/lib/gsym/{self.id}.gsym", "rb"))
        self.first_server = status("server process")

    def assertFileGoesOn(self, is_replaced):
        self.assertIsGsymOfProgram(machine.read_afresh(self.file))
        self.assertEqual(status("server process") != self.first_server, is_replaced)


class Unit(ServiceTestCase):
    def setUp(self):
        super().setUp()
        machine.install("/usr/local")
        self.read_unit(UNIT)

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

    def test_a_reload_applies_new_flags_and_variables_under_an_open_file(self):
        self.start_with_open_file()
        run(*self.command("ExecReload", f"{self.flags} --cache-size 3G"), env={"TMPDIR": str(self.folder)})
        self.assertFileGoesOn(is_replaced=True)
        self.assertEqual((status("cache limit"), status("restarts")), ("3.0 GiB", "1"))
        self.assertIn(f"TMPDIR={self.folder}",
                      pathlib.Path(f"/proc/{status('server process')}/environ").read_text().split("\0"))
        self.assertNotIn("usr", os.listdir("/var/lib/gsym"))
        self.assertServes(f"/var/lib/gsym{self.program}.gsym", *AS_NOBODY)

    def test_a_reload_names_a_flag_that_it_refuses_and_the_same_server_goes_on(self):
        self.start_with_open_file()
        for flags, code, reason in ((f"--cache {self.cache}", 1, "--cache cannot change without a remount"),
                                    (f"--root {self.folder}", 1, "--root cannot change without a remount"),
                                    ("--cache-size much", 2, "--cache-size needs a size")):
            self.assertIn(reason, run(*self.command("ExecReload", f"{self.flags} {flags}"), status=code).stderr)
            self.assertFileGoesOn(is_replaced=False)


class Upgrade(ServiceTestCase):
    def setUp(self):
        super().setUp()
        self.package = machine.package(self.folder)
        run("dpkg", "--no-triggers", "--install", self.package)
        self.read_unit("/usr/lib/systemd/system/gsymfs.service")
        os.makedirs("/run/systemd/system")
        # Container images have a policy that starts no service. /usr is this test's own copy.
        pathlib.Path("/usr/sbin/policy-rc.d").unlink(missing_ok=True)

    def upgrade(self, main_process, flags="", unit="gsymfs.service"):
        """Returns what the package has told systemctl to do to the service, and what it has said."""
        log = self.write("orders", "")
        script = self.write("bin/systemctl", f"""#!/bin/sh
            case $1 in show) [ "$4" = {unit} ] && echo {main_process} || echo 0; exit ;; daemon-reload) exit ;; esac
            echo "$@" >>{log}
            [ "$1" != reload ] || {shlex.join(self.command("ExecReload", flags))}
            """)
        script.chmod(0o755)
        done = run("dpkg", "--no-triggers", "--install", self.package,
                   env={"PATH": f"{script.parent}:{os.environ['PATH']}"})
        return log.read_text(), done.stderr

    def test_it_replaces_the_server_under_an_open_file_or_else_leaves_the_old(self):
        self.start_with_open_file()
        orders, said = self.upgrade(self.daemon.pid, f"--root {self.folder}")
        self.assertEqual(orders, "reload gsymfs.service\n")
        self.assertIn("journalctl -u gsymfs", said)
        self.assertFileGoesOn(is_replaced=False)

        self.assertEqual(self.upgrade(self.daemon.pid, self.flags)[0], "reload gsymfs.service\n")
        self.assertFileGoesOn(is_replaced=True)
        self.assertEqual(os.readlink(f"/proc/{status('server process')}/exe"), "/usr/bin/gsymfs")

    def test_it_starts_no_stopped_service(self):
        self.assertEqual(self.upgrade(0)[0], "")

    def test_it_restarts_a_running_http_service_and_a_purge_keeps_its_uploads(self):
        self.assertEqual(self.upgrade(1, unit="gsymfs-serve.service")[0], "try-restart gsymfs-serve.service\n")
        self.assertEqual(list(pathlib.Path("/etc/systemd/system").rglob("gsymfs-serve*")), [])
        os.rmdir("/run/systemd/system")
        cache = self.write("/var/lib/gsymfs-serve/cache.db", "uploads")
        run("dpkg", "--no-triggers", "--purge", "gsymfs")
        self.assertTrue(cache.exists())
