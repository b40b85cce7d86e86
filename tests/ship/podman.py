"""Runs containers with podman and runc, from an image of the installed files."""
import os
import re

from ship import machine, recipes
from support.base import LIBC, run, wait_until

CONTAINERFILE = (recipes.FOLDER / "Containerfile").read_text()
# podman 5 would put this warning among its containers' output.
os.environ["PODMAN_IGNORE_CGROUPSV1_WARNING"] = "1"


class TestCase(machine.MachineTestCase):
    """`self.volumes` has the folder for each volume that a container names."""
    network = "none"

    def setUp(self):
        super().setUp()
        self.podman = ("podman", "--root=/run/images", "--runroot=/run/state", "--storage-driver=vfs", "--runtime=runc",
                       "--cgroup-manager=cgroupfs", "--events-backend=none")
        # podman fails to remove a container that ends meanwhile, as a server does with its keeper.
        self.addCleanup(wait_until, lambda: run(*self.podman, "rm", "-af", "--time=0", status=None).returncode == 0)

    def import_image(self, name, build, *loaded):
        """Of gsymfs, a shell and their libraries and those in `loaded`, with the settings of the Containerfile."""
        root = self.folder / "images" / name
        machine.install(root / "usr", build)
        # glibc loads libgcc_s to cancel a thread, as libfuse does at the end.
        # libfuse 3.17 runs /bin/mount, which a real image has because the package fuse3 depends on it.
        tools = ["/usr/bin/dash", "/usr/bin/base64", "/usr/bin/env", "/usr/bin/sleep", "/bin/mount",
                 *map(LIBC.with_name, ("libgcc_s.so.1", "libsqlite3.so.0", *loaded))]
        libraries = run("ldd", root / "usr/bin/gsymfs", root / "usr/libexec/gsymfs/gsymfs-worker", *tools).stdout
        run("cp", "--parents", "--dereference", *tools, *set(re.findall(r"(/\S+) \(0x", libraries)), root)
        run("tar", "-C", root, "-cf", root.with_suffix(".tar"), ".")
        settings = re.findall(r"^(?:ENV|VOLUME|ENTRYPOINT|CMD) .*", CONTAINERFILE, re.M)
        run(*self.podman, "import", *(f"--change={line}" for line in settings), root.with_suffix(".tar"), name)

    def command(self, container, *flags):
        # LeakSanitizer needs ptrace, which no recipe allows.
        return [*self.podman, "run", "--pull=never", f"--network={self.network}", "--ulimit=nofile=4096:4096",
                "--ulimit=nproc=4096:4096", "--env=PATH=/usr/bin", "--env=ASAN_OPTIONS=detect_leaks=0", *container.flags,
                *(f"--volume={self.volumes[source]}:{place}:{mode}" for source, place, mode in container.volumes),
                *flags, container.image]

    def launch(self, container, name):
        run(*self.command(container, "--detach", f"--name={name}"), *container.arguments)

    def process_of(self, name):
        return int(run(*self.podman, "inspect", "--format={{.State.Pid}}", name).stdout)

    def kill(self, name):
        run(*self.podman, "kill", "--signal=KILL", name)
        run(*self.podman, "wait", name)

    def stop(self, name):
        run(*self.podman, "stop", "--time=5", name)
        self.assertEqual(run(*self.podman, "wait", name).stdout, "0\n")
