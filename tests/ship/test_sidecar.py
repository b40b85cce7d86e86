"""The recipes in examples/sidecar, run by podman and runc from an image of the installed files.

Neither Compose nor Kubernetes runs here. Their files give the flags, volumes and probes."""
import base64
import dataclasses
import re
import subprocess

from ship import machine, recipes
from support.base import LIBC, gsymfs, run, wait_until
from support.mount import mounted_types, status_of

CONTAINERFILE = (recipes.FOLDER / "Containerfile").read_text()


class Containers(machine.MachineTestCase):
    def setUp(self):
        super().setUp()
        self.podman = ("podman", "--root=/run/images", "--runroot=/run/state", "--storage-driver=vfs", "--runtime=runc",
                       "--cgroup-manager=cgroupfs", "--events-backend=none")
        self.import_image()
        self.addCleanup(run, *self.podman, "rm", "--all", "--force", "--time=0")
        self.shared = self.folder / "shared"
        self.shared.mkdir()
        run("mount", "--bind", "--make-shared", self.shared, self.shared)
        self.cache.parent.mkdir()
        self.volumes = {"/run/gsymfs": self.shared, "gsym": self.shared, "cache": self.cache.parent, "debug": self.debug,
                        "/srv/app": self.program.parent, "binaries": self.program.parent}

    def import_image(self):
        """Of gsymfs, a shell and their libraries, with the settings of the Containerfile."""
        root = self.folder / "image"
        machine.install(root / "usr")
        # glibc loads libgcc_s to cancel a thread, as libfuse does at the end.
        tools = ["/usr/bin/dash", "/usr/bin/base64", LIBC.with_name("libgcc_s.so.1")]
        libraries = run("ldd", root / "usr/bin/gsymfs", root / "usr/libexec/gsymfs/gsymfs-worker", *tools).stdout
        run("cp", "--parents", "--dereference", *tools, *set(re.findall(r"(/\S+) \(0x", libraries)), root)
        run("tar", "-C", root, "-cf", root.with_suffix(".tar"), ".")
        settings = re.findall(r"^(?:ENV|VOLUME|ENTRYPOINT|CMD) .*", CONTAINERFILE, re.M)
        run(*self.podman, "import", *(f"--change={line}" for line in settings), root.with_suffix(".tar"), "gsymfs")

    def command(self, container, *flags):
        # LeakSanitizer needs ptrace, which no recipe allows.
        return [*self.podman, "run", "--pull=never", "--network=none", "--ulimit=nofile=4096:4096",
                "--ulimit=nproc=4096:4096", "--env=PATH=/usr/bin", "--env=ASAN_OPTIONS=detect_leaks=0", *container.flags,
                *(f"--volume={self.volumes[source]}:{place}:{mode}" for source, place, mode in container.volumes),
                *flags, "gsymfs"]

    def start_consumer(self, container):
        self.consumer = self.start(*self.command(container, "--interactive", "--entrypoint=dash"),
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, command):
        """Runs a command in the consumer, and returns its status and its output."""
        print(f'output=$({command} 2>&1); echo "$?" $output', file=self.consumer.stdin, flush=True)
        status, _, output = self.threads.submit(self.consumer.stdout.readline).result(60).strip().partition(" ")
        return int(status), output

    def assertConsumerReads(self, name):
        status, output = self.ask(f"base64 /gsym/mnt/{name}.gsym")
        self.assertEqual(status, 0, output)
        self.assertIsGsymOfProgram(base64.b64decode(output))

    def start_sidecar(self, container):
        run(*self.command(container, "--detach", "--name=sidecar"), *container.arguments)
        self.wait_for_mount()

    def wait_for_mount(self):
        wait_until(lambda: gsymfs("health", self.shared / "mnt", status=None).returncode == 0)

    def check_life_cycle(self, sidecar, consumer, names):
        """The consumer starts second, so it would be the one to keep a dead mount."""
        self.start_sidecar(sidecar)
        self.start_consumer(consumer)
        self.assertRegex(self.ask("while read -r line; do echo $line; done </proc/self/status")[1],
                         "Uid: 65534 .* CapBnd: 0+ ")
        daemon = int(run(*self.podman, "inspect", "--format={{.State.Pid}}", "sidecar").stdout)
        self.assertEqual(status_of(daemon)["NSpid"].split()[-1], "1")
        self.assertTrue(sidecar.probes)
        for probe in sidecar.probes:
            self.assertEqual(self.ask(" ".join(probe)), (0, "ok"))
        for name in names:
            self.assertConsumerReads(name)
        self.assertEqual(self.ask("base64 /gsym/mnt/usr/bin/gsymfs.gsym")[0], 1)

        run(*self.podman, "kill", "--signal=KILL", "sidecar")
        run(*self.podman, "wait", "sidecar")
        self.assertIn("the mount is dead", self.ask(" ".join(sidecar.probes[0]))[1])
        run(*self.podman, "restart", "sidecar")
        self.wait_for_mount()
        for name in names:
            self.assertConsumerReads(name)
        self.assertIn("gsymfs_conversions_total 0\n", (self.shared / "mnt/.gsymfs/metrics").read_text())

        run(*self.podman, "stop", "--time=5", "sidecar")
        self.assertEqual(run(*self.podman, "wait", "sidecar").stdout, "0\n")
        self.assertNotIn(f"{self.shared}/mnt", mounted_types())

    def compose(self):
        services = recipes.load("compose.yaml")["services"]
        return recipes.from_compose(services["gsymfs"]), recipes.from_compose(services["app"])

    def test_compose(self):
        self.check_life_cycle(*self.compose(), [self.id, "app/app"])

    def test_pod(self):
        pod = recipes.load("pod.yaml")["spec"]
        self.assertEqual(pod["initContainers"][0]["restartPolicy"], "Always")
        self.check_life_cycle(self.container_of(pod, "initContainers"), self.container_of(pod), [self.id, "app/app"])

    def test_daemonset(self):
        daemons = recipes.load("daemonset.yaml")["spec"]
        self.assertEqual(daemons["selector"]["matchLabels"], daemons["template"]["metadata"]["labels"])
        self.check_life_cycle(self.container_of(daemons["template"]["spec"]), self.compose()[1], [self.id])

    def container_of(self, pod, kind="containers"):
        container = recipes.from_kubernetes(pod[kind][0])
        self.assertLessEqual({volume[0] for volume in container.volumes}, {volume["name"] for volume in pod["volumes"]})
        return container

    def test_compose_asks_for_no_capability_that_it_can_do_without(self):
        sidecar, consumer = self.compose()
        self.start_consumer(consumer)
        for flag in [flag for flag in sidecar.flags if flag.startswith("--cap-add")]:
            weaker = dataclasses.replace(sidecar, flags=[other for other in sidecar.flags if other != flag])
            if flag.endswith("SYS_ADMIN"):
                self.assertIn("--cap-add SYS_ADMIN", run(*self.command(weaker), *weaker.arguments, status=1).stderr)
                continue
            self.start_sidecar(weaker)
            self.assertConsumerReads(self.id)
            self.assertIn("Permission denied", self.ask("base64 /gsym/mnt/app/app.gsym")[1], flag)
            run(*self.podman, "rm", "--force", "sidecar")

    def test_the_default_command_serves_ids_with_one_capability(self):
        self.start_sidecar(recipes.Container(["--cap-drop=ALL", "--cap-add=SYS_ADMIN", "--device=/dev/fuse",
                                              "--security-opt=apparmor=unconfined"],
                                             [("gsym", "/gsym", "rshared"), ("debug", "/usr/lib/debug", "ro")], [], []))
        self.assertServes(self.shared / f"mnt/{self.id}.gsym", *machine.AS_NOBODY)
