"""`gsymfs serve` as it is shipped: its unit under systemd in a container, and examples/serve under podman.

No Kubernetes runs here. The Deployment gives the flags, volumes, probes and hook."""
import ctypes
import fcntl
import json
import os
import pathlib
import re
import resource
import socket
import struct
import subprocess

from ship import machine, podman, recipes
from support import dumps, serve
from support.base import BUILD, SOURCE, build_id, run, symbol_address, wait_until
from support.fleet import MockStore
from support.mount import status_of
from support.serve import READ_TOKEN, UPLOAD_TOKEN
from support.servers import is_listening

CLONE_NEWNET, SIOCSIFFLAGS, IFF_UP = 0x40000000, 0x8914, 1
PORT, CONNECTIONS = 8002, 2048
CRASH = """namespace shop { __attribute__((noinline)) void pay(volatile int *till) {
    *till = 1;
} }
int main() { shop::pay(nullptr); }
"""


def call_libc(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), name)


class ServingTestCase(podman.TestCase):
    """Each test and its containers share a network of their own, so that the shipped port is free."""
    network = "host"

    def setUp(self):
        outer = self.enterContext(open("/proc/thread-self/ns/net", "rb"))
        call_libc("unshare", CLONE_NEWNET)
        self.addCleanup(call_libc, "setns", outer.fileno(), CLONE_NEWNET)
        with socket.socket() as control:
            fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        super().setUp()
        self.client = serve.Client(f"listening on http://127.0.0.1:{PORT}")
        self.crasher = self.folder / "crasher"
        run("g++", "-g", "-o", self.crasher, self.write("crash.cc", CRASH))

    def assertKnowsUpload(self):
        module = {"build_id": build_id(self.crasher), "addresses": [symbol_address(self.crasher, "_ZN4shop3payEPVi")]}
        question = json.dumps({"demangle": True, "modules": [module]})
        self.assertEqual(self.client.post("/lookup", question).status, 401)
        reply = self.client.post("/lookup", question, token=READ_TOKEN)
        self.assertEqual([(frame["function"], frame["line"]) for frame in reply.json["modules"][0]["results"][0]["frames"]],
                         [("shop::pay(int volatile*)", 1)], reply.body)

    def assertSymbolizesCore(self):
        core = dumps.gcore(self.folder / "core", self.crasher)
        reply = self.client.post("/symbolize", core.read_bytes(), token=READ_TOKEN)
        self.assertRegex(reply.body.decode(), r"pay.*crash\.cc:2\b[\s\S]*main.*crash\.cc:4\b")

    def assertUnpacksUpload(self):
        reply = self.client.upload(run("tar", "-C", self.program.parent, "-cz", self.program.name, text=False).stdout)
        self.assertEqual(reply.status, 200, reply.body)
        self.assertIsGsymOfProgram(self.client.get(f"/{self.id}.gsym", token=READ_TOKEN).body)

    def assertIsConfined(self, process):
        status = status_of(process)
        self.assertNotIn("0", status["Uid"].split())
        self.assertEqual([int(status[field], 16) for field in ("CapBnd", "NoNewPrivs", "Seccomp")], [0, 1, 2])
        self.assertTrue(os.statvfs(f"/proc/{process}/root").f_flag & os.ST_RDONLY)

    def check_stop_finishes_an_upload(self, *stop):
        content = self.crasher.read_bytes()
        connection = self.enterContext(self.client.connect(
            f"POST /upload HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {UPLOAD_TOKEN}\r\n"
            f"Expect: 100-continue\r\nContent-Length: {len(content)}\r\n\r\n".encode()))
        self.assertIn(b" 100 ", connection.recv(100))
        stopping = self.start(*stop, stdout=subprocess.DEVNULL)
        wait_until(lambda: not is_listening(PORT))
        connection.sendall(content)
        self.assertEqual(serve.read_reply(connection).status, 200)
        self.assertEqual(stopping.wait(60), 0)


class Unit(ServingTestCase):
    NAME = "gsymfs-serve.service"
    CACHE = "/var/lib/gsymfs-serve/cache.db"
    # systemd is given these units and no others, and only the container's own part of the cgroups.
    # Credentials reach a unit only through shared mounts.
    BOOT = """mount --make-rshared / && mount -t cgroup2 none /sys/fs/cgroup &&
              exec /lib/systemd/systemd --unit=basic.target"""

    def boot(self):
        """A machine with this one's /usr, where gsymfs is installed, and little else."""
        self.root = self.folder / "root"
        machine.install("/usr")
        for folder in "etc/default", "var/tmp", "var/lib", "tmp", "units", "srv/symbols":
            (self.root / folder).mkdir(parents=True)
        run("cp", "-a", "--parents", "/bin", *pathlib.Path("/").glob("lib*"), "/etc/ld.so.cache", "/etc/os-release",
            f"/etc/default/{self.NAME.removesuffix('.service')}", self.root)
        run("cp", f"/usr/lib/systemd/system/{self.NAME}", self.root / "units")
        for name in "basic", "sysinit":
            self.write(f"root/units/{name}.target", "[Unit]\nDefaultDependencies=no\n")
        # There is no journal. LeakSanitizer needs ptrace, which the unit does not allow.
        self.write(f"root/units/{self.NAME}.d/test.conf",
                   "[Service]\nStandardOutput=append:/log\nEnvironment=ASAN_OPTIONS=detect_leaks=0\n")
        self.log = self.write("root/log", "")
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        run(*self.podman, "run", "--detach", "--name=machine", "--network=host", "--cgroupns=private", "--systemd=false",
            "--cap-add=SYS_ADMIN,SYS_PTRACE,MKNOD", "--security-opt=seccomp=unconfined", "--security-opt=apparmor=unconfined",
            f"--ulimit=nofile={limit}:{limit}", "--ulimit=nproc=4096:4096", "--pids-limit=4096",
            "--volume=/usr:/usr:ro", "--tmpfs=/run", "--env=SYSTEMD_UNIT_PATH=/units", "--env=SYSTEMD_GENERATOR_PATH=/none",
            "--env=ASAN_OPTIONS=detect_leaks=0", "--rootfs", self.root, "/bin/sh", "-c", self.BOOT)
        self.inside = (*self.podman, "exec", "machine")
        wait_until(lambda: run(*self.inside, "systemctl", "is-active", "basic.target", status=None).returncode == 0)

    def systemctl(self, *words):
        done = run(*self.inside, "systemctl", *words, self.NAME, status=None)
        self.assertEqual(done.returncode, 0, done.stderr + self.log.read_text())
        return done.stdout.strip()

    def use_the_example_with_tokens(self):
        settings = self.root / "etc/default/gsymfs-serve"
        settings.write_text(re.sub(r"^#(GSYMFS_FLAGS=--listen|    --)", r"\1", settings.read_text(), flags=re.M))
        for name, token in ("read", READ_TOKEN), ("upload", UPLOAD_TOKEN):
            self.write(f"root/etc/credstore/gsymfs.{name}-tokens", token).chmod(0o600)

    def server_process(self):
        first = self.process_of("machine")
        children = pathlib.Path(f"/proc/{first}/task/{first}/children").read_text().split()
        return next(child for child in children if status_of(child)["Name"] == "gsymfs")

    def cache_command(self, *words):
        return run(*self.inside, "gsymfs", "cache", *words, "--json", "--cache", self.CACHE).stdout

    def check_all_connections_are_served(self):
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
        self.addCleanup(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        connections = [self.enterContext(self.client.connect()) for _ in range(CONNECTIONS)]
        for connection in connections:
            connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
            self.assertEqual(serve.read_reply(connection).status, 200)
        for connection in connections:
            connection.close()

    def test_systemd_analyze_has_no_complaint_and_finds_it_safe(self):
        unit = machine.install("/usr/local") / "lib/systemd/system" / self.NAME
        done = run("systemd-analyze", "verify", unit)
        self.assertEqual(done.stdout + done.stderr, "")
        run("systemd-analyze", "security", "--offline=true", "--threshold=15", unit)

    def test_as_installed_it_serves_loopback_and_takes_no_upload(self):
        self.boot()
        self.systemctl("start")
        self.assertIn(f"listening on http://127.0.0.1:{PORT}", self.log.read_text())
        self.assertIsConfined(self.server_process())
        self.assertEqual(self.client.upload(b"").status, 403)
        self.check_all_connections_are_served()

    def test_with_tokens_it_does_all_its_work_in_the_sandbox_and_keeps_uploads(self):
        self.boot()
        self.use_the_example_with_tokens()
        run("cp", self.program, self.root / "srv/symbols")
        self.systemctl("start")
        self.assertIn(f"listening on http://0.0.0.0:{PORT}", self.log.read_text())
        self.assertIsGsymOfProgram(self.client.get(f"/{self.id}.gsym", token=READ_TOKEN).body)
        self.check_stop_finishes_an_upload(*self.inside, "systemctl", "stop", self.NAME)
        self.assertEqual(self.systemctl("show", "--property=Result"), "Result=success")
        # What root writes there meanwhile must not lock the unit's user out.
        self.cache_command("remove", self.id)
        self.systemctl("start")
        self.assertIn(build_id(self.crasher), self.cache_command("list"))
        self.assertKnowsUpload()
        self.assertSymbolizesCore()
        self.assertUnpacksUpload()


class Deployment(ServingTestCase):
    def setUp(self):
        super().setUp()
        self.deployment, self.service = recipes.load("deployment.yaml", SOURCE / "examples/serve")
        self.pod = self.deployment["spec"]["template"]["spec"]
        (self.entry,) = self.pod["containers"]
        self.ports = {port["name"]: port["containerPort"] for port in self.entry["ports"]}

    def make_volume(self, replica, volume):
        """With the owners and modes that the kubelet gives it."""
        folder = self.folder / replica / volume["name"]
        folder.mkdir(parents=True)
        if "secret" in volume:
            for name, token in ("read", READ_TOKEN), ("upload", UPLOAD_TOKEN):
                path = self.write(folder / name, token)
                path.chmod(volume["secret"]["defaultMode"])
                os.chown(path, 0, self.pod["securityContext"]["fsGroup"])
        else:
            folder.chmod(0o777)
        return folder

    def start_replica(self, name, store):
        self.volumes = {volume["name"]: self.make_volume(name, volume) for volume in self.pod["volumes"]}
        container = recipes.from_kubernetes(self.entry)
        container.flags += ["--read-only-tmpfs=false", f"--env=AWS_ENDPOINT_URL={store.url}",
                            "--env=AWS_ACCESS_KEY_ID=KEY", "--env=AWS_SECRET_ACCESS_KEY=hush"]
        self.launch(container, name)
        wait_until(lambda: is_listening(PORT) or not self.process_of(name))
        self.assertTrue(is_listening(PORT), run(*self.podman, "logs", name).stderr)
        self.assertEqual(len(container.probes), 3)
        for probe in container.probes:
            self.assertEqual(self.client.get(probe["path"], headers={"Host": f"10.1.2.3:{self.ports[probe['port']]}"}).status, 200)

    def test_the_service_leads_to_the_pods_and_they_have_time_to_end(self):
        labels = self.deployment["spec"]["template"]["metadata"]["labels"]
        self.assertEqual([self.deployment["spec"]["selector"]["matchLabels"], self.service["spec"]["selector"]], [labels] * 2)
        self.assertEqual([self.ports[port["targetPort"]] for port in self.service["spec"]["ports"]], [PORT])
        arguments = self.entry["args"]
        pause, wait = self.entry["lifecycle"]["preStop"]["exec"]["command"][1], arguments[arguments.index("--max-wait") + 1]
        self.assertGreater(self.pod["terminationGracePeriodSeconds"], int(pause) + int(wait))

    def test_what_one_replica_takes_as_it_ends_the_next_serves_from_an_empty_cache(self):
        self.import_image("gsymfs", BUILD, "libmicrohttpd.so.12", "libcurl.so.4", "libarchive.so.13", "libdw.so.1", "libexpat.so.1")
        store = MockStore(self)
        self.start_replica("first", store)
        self.assertIsConfined(self.process_of("first"))
        self.assertEqual(status_of(self.process_of("first"))["NSpid"].split()[-1], "1")
        run(*self.podman, "exec", "first", self.entry["lifecycle"]["preStop"]["exec"]["command"][0], "0")
        self.check_stop_finishes_an_upload(*self.podman, "kill", "--signal=TERM", "first")
        self.assertEqual(run(*self.podman, "wait", "first").stdout, "0\n")
        self.assertIn("Credential=KEY/", store.requests[-1][1]["Authorization"])
        self.start_replica("second", store)
        self.assertKnowsUpload()
        self.assertSymbolizesCore()
        self.assertUnpacksUpload()
