"""A private mount namespace, also in a chroot, where `unshare --mount` fails."""
import ctypes
import os
import sys

from support import mount
from support.base import SOURCE, run

CLONE_NEWNS = 0x20000


def enter_private_namespace():
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS):
        raise OSError(ctypes.get_errno(), "these tests need root")
    if "/" not in mount.mounted_types():
        # In a plain chroot, / is no mount and so cannot be made private. A copy of it can.
        run("mount", "--make-rprivate", "/proc")
        run("mount", "--rbind", "/", "/proc/fs")
        os.chroot("/proc/fs")
        os.chdir("/")
    run("mount", "--make-rprivate", "/")
    # A copy here would keep another test's mount alive after that test has unmounted it.
    for point, kind in mount.mounted_types().items():
        if kind == "fuse.gsymfs":
            run("umount", "--lazy", "--no-canonicalize", point, status=None)


def run_with_bind(folder, place, *command):
    """Runs a command that sees `folder` at `place`."""
    return run(sys.executable, "-B", "-m", "support.namespace", folder, place, *command, cwd=SOURCE / "tests")


if __name__ == "__main__":
    enter_private_namespace()
    run("mount", "--bind", *sys.argv[1:3])
    os.execv(sys.argv[3], sys.argv[3:])
