"""The recipes in examples/sidecar, run by podman and runc from an image of the installed files.

Neither Compose nor Kubernetes runs here. Their files give the flags, volumes and probes.
GSYMFS_KILLS and GSYMFS_RESTARTS set the length of the test under load, and GSYMFS_OTHER_BUILD names
a second build for it to change to and from."""
import base64
import dataclasses
import os
import subprocess
import time

from ship import machine, podman, recipes
from support import readers
from support.base import BUILD, gsymfs, run, wait_until
from support.hungry import MIB, needing
from support.mount import mounted_types, status_of

KILLS = int(os.environ.get("GSYMFS_KILLS", 4))
RESTARTS = int(os.environ.get("GSYMFS_RESTARTS", 2))
OTHER_BUILD = os.environ.get("GSYMFS_OTHER_BUILD", BUILD)


class Containers(podman.TestCase):
    def setUp(self):
        super().setUp()
        self.import_image("gsymfs", BUILD)
        run(*self.podman, "tag", "gsymfs", "gsymfs:keeper")
        self.shared = self.folder / "shared"
        self.shared.mkdir()
        run("mount", "--bind", "--make-shared", self.shared, self.shared)
        self.cache.parent.mkdir()
        self.volumes = {"/run/gsymfs": self.shared, "gsym": self.shared, "cache": self.cache.parent, "debug": self.debug,
                        "/srv/app": self.program.parent, "binaries": self.program.parent, "socket": self.folder / "socket"}
        self.volumes["socket"].mkdir()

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

    def start_sidecar(self, container, name="sidecar"):
        self.launch(container, name)
        self.wait_for_mount()

    def wait_for_mount(self):
        try:
            wait_until(lambda: gsymfs("health", self.shared / "mnt", status=None).returncode == 0)
        except AssertionError:
            containers = run(*self.podman, "ps", "--all", "--quiet").stdout.split()
            self.fail("no mount came:\n" + run(*self.podman, "logs", "--names", *containers).stderr)

    def check_serving(self, server, consumer, names):
        """The consumer starts last, so it would be the one to keep a dead mount."""
        self.start_sidecar(server)
        self.start_consumer(consumer)
        self.assertRegex(self.ask("while read -r line; do echo $line; done </proc/self/status")[1],
                         "Uid: 65534 .* CapBnd: 0+ ")
        self.assertEqual(status_of(self.process_of("sidecar"))["NSpid"].split()[-1], "1")
        self.assertTrue(server.probes)
        for probe in server.probes:
            self.assertEqual(run(*self.podman, "exec", "sidecar", *probe).stdout, "ok\n")
        for name in names:
            self.assertConsumerReads(name)
        self.assertEqual(self.ask("base64 /gsym/mnt/usr/bin/gsymfs.gsym")[0], 1)

    def check_return(self, containers, names):
        run(*self.podman, "start", *containers)
        self.wait_for_mount()
        for name in names:
            self.assertConsumerReads(name)
        self.assertIn("gsymfs_conversions_total 0\n", self.metrics())

    def check_life_cycle(self, keeper, server, consumer, names):
        self.assertEqual(keeper.probes, [], "a probe would end the keeper for want of a server")
        self.assertNotIn("socket", [volume[0] for volume in consumer.volumes])
        self.launch(keeper, "keeper")
        self.check_serving(server, consumer, names)
        # Bits 6 and 7 are SETGID and SETUID.
        self.assertEqual(int(status_of(self.process_of("sidecar"))["CapBnd"], 16),
                         0 if "--no-paths" in server.arguments else 0xc0)
        with open(self.shared / f"mnt/{self.id}.gsym", "rb") as file:
            self.kill("sidecar")
            probe = run(*self.podman, "exec", "keeper", *server.probes[0], status=1)
            self.assertIn("the mount has no server", probe.stderr)
            self.check_return(["sidecar"], names)
            self.assertIsGsymOfProgram(machine.read_afresh(file))

        self.kill("keeper")
        run(*self.podman, "wait", "sidecar", timeout=30)
        self.assertIn("the mount is dead", self.ask(" ".join(server.probes[0]))[1])
        self.check_return(["sidecar", "keeper"], names)

        self.stop("sidecar")
        self.stop("keeper")
        self.assertNotIn(f"{self.shared}/mnt", mounted_types())

    def compose(self, name="compose.yaml"):
        (document,) = recipes.load(name)
        return [recipes.from_compose(service) for service in document["services"].values()]

    def containers_of(self, pod):
        containers = [recipes.from_kubernetes(entry) for entry in pod.get("initContainers", []) + pod["containers"]]
        self.assertLessEqual({volume[0] for container in containers for volume in container.volumes},
                             {volume["name"] for volume in pod["volumes"]})
        return containers

    def test_compose(self):
        self.check_life_cycle(*self.compose(), [self.id, "app/app"])

    def test_compose_with_one_container(self):
        self.check_serving(*self.compose("compose-simple.yaml"), [self.id, "app/app"])
        self.kill("sidecar")
        self.assertIn("the mount is dead", self.ask("gsymfs health /gsym/mnt")[1])
        self.check_return(["sidecar"], [self.id, "app/app"])
        self.stop("sidecar")
        self.assertNotIn(f"{self.shared}/mnt", mounted_types())

    def test_pod(self):
        pod = recipes.load("pod.yaml")[0]["spec"]
        self.assertEqual([entry["restartPolicy"] for entry in pod["initContainers"]], ["Always"] * 2)
        self.check_life_cycle(*self.containers_of(pod), [self.id, "app/app"])

    def test_daemonset(self):
        containers = []
        for document in recipes.load("daemonset.yaml"):
            template = document["spec"]["template"]
            self.assertEqual(document["spec"]["selector"]["matchLabels"], template["metadata"]["labels"])
            containers += self.containers_of(template["spec"])
        self.check_life_cycle(*containers, self.compose()[-1], [self.id])

    def test_every_recipe_limits_its_memory_and_creates_nothing_under_usr(self):
        pods = [document["spec"].get("template", document)["spec"]
                for name in ("pod.yaml", "daemonset.yaml") for document in recipes.load(name)]
        for pod in pods:
            for container in pod.get("initContainers", pod["containers"]):
                self.assertEqual({kind: set(amounts) for kind, amounts in container["resources"].items()},
                                 {"requests": {"cpu", "memory"}, "limits": {"memory"}})
            self.assertEqual([volume for volume in pod["volumes"] if volume.get("hostPath", {}).get("path", "").startswith("/usr")], [])

    def test_an_input_too_large_for_the_pods_limit_costs_one_conversion(self):
        keeper, server, _ = self.containers_of(recipes.load("pod.yaml")[0]["spec"])
        self.assertIn("--memory=2g", server.flags)
        server.flags = [flag.replace("--memory=2g", "--memory=512m") for flag in server.flags]
        (self.program.parent / "large").write_bytes(needing(600 * MIB, 1))
        self.launch(keeper, "keeper")
        self.start_sidecar(server)
        large = self.shared / "mnt/app/large.gsym"
        for _ in range(2):
            self.assertIn("File too large", run("cat", large, status=1).stderr)
        self.assertIn("needs more than the 384 MiB of memory", run("cat", f"{large}.info").stdout)
        self.assertIn('gsymfs_failures_total{kind="limit"} 1\n', self.metrics())
        self.assertIn("gsymfs_restarts_total 0\n", self.metrics())
        self.assertServes(self.shared / f"mnt/{self.id}.gsym")

    def test_compose_asks_for_no_capability_that_it_can_do_without(self):
        def weakened(container):
            return [dataclasses.replace(container, flags=[other for other in container.flags if other != flag])
                    for flag in container.flags if flag.startswith("--cap-add")]

        keeper, server, consumer = self.compose()
        for weaker in weakened(keeper):
            self.assertIn("--cap-add SYS_ADMIN", run(*self.command(weaker), *weaker.arguments, status=1).stderr)
        self.launch(keeper, "keeper")
        self.start_consumer(consumer)
        for weaker in weakened(server):
            self.start_sidecar(weaker)
            self.assertConsumerReads(self.id)
            self.assertIn("Permission denied", self.ask("base64 /gsym/mnt/app/app.gsym")[1], weaker.flags)
            run(*self.podman, "rm", "--force", "sidecar")

    def test_readers_see_no_error_while_the_server_is_killed_and_replaced(self):
        random = self.random()
        self.import_image("other", OTHER_BUILD)
        self.volumes["debug"] = self.volumes["/srv/app"] = self.folder / "samples"
        models = readers.make_models(self.folder / "models", self.volumes["debug"])
        keeper, server, consumer = self.compose()
        server.volumes.append(("debug", "/usr/lib/debug", "ro"))
        server.arguments += ["--cache-size", readers.CACHE_SIZE]
        self.launch(keeper, "keeper")
        self.start_sidecar(server, "server0")
        volumes = [f"--volume={path}:{path}:ro" for path in (models, BUILD / "readers")]
        crowd = readers.Readers(self, "/gsym/mnt", models, seed=random.getrandbits(31),
                                prefix=self.command(consumer, "--interactive", "--entrypoint=env", *volumes))
        wait_until(lambda: crowd.check() or "gsymfs_cache_evictions_total 0\n" not in self.metrics(), 120)
        number = 0
        for is_kill in random.sample([True] * KILLS + [False] * RESTARTS, KILLS + RESTARTS):
            time.sleep(random.uniform(0, 0.3))
            if is_kill:
                self.kill(f"server{number}")
                run(*self.podman, "start", f"server{number}")
            else:
                number += 1
                self.replace_server(server, number)
            self.wait_for_mount()
            crowd.check()
        counts = crowd.finish()
        print(counts)
        self.assertGreater(min(counts.values()), 0)
        self.assertIn(f"gsymfs_restarts_total {KILLS + RESTARTS}\n", self.metrics())

    def replace_server(self, server, number):
        """The other image takes over from a server at work, and the first from one that was stopped."""
        old = f"server{number - 1}"
        if number % 2 == 0:
            self.stop(old)
        self.launch(dataclasses.replace(server, image="other") if number % 2 else server, f"server{number}")
        self.assertEqual(run(*self.podman, "wait", old, timeout=60).stdout, "0\n")
        run(*self.podman, "rm", old)

    def metrics(self):
        return (self.shared / "mnt/.gsymfs/metrics").read_text()

    def test_the_default_command_serves_ids_with_one_capability(self):
        self.start_sidecar(recipes.Container(["--cap-drop=ALL", "--cap-add=SYS_ADMIN", "--device=/dev/fuse",
                                              "--security-opt=apparmor=unconfined"],
                                             [("gsym", "/gsym", "rshared"), ("debug", "/usr/lib/debug", "ro")], [], []))
        self.assertServes(self.shared / f"mnt/{self.id}.gsym", *machine.AS_NOBODY)
