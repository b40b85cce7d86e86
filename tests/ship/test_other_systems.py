"""Where install-packages cannot install, it says what is needed."""
import shutil

from support.base import SOURCE, TestCase, run

SCRIPT = SOURCE / "fs/packaging/install-packages"


class OtherSystems(TestCase):
    def setUp(self):
        super().setUp()
        for tool in "grep", "fold", "xargs", "echo":
            (self.folder / tool).symlink_to(shutil.which(tool))

    def test_without_apt_the_packages_are_named(self):
        said = run(SCRIPT, "build", status=1, env={"PATH": str(self.folder), "GSYMFS_PACKAGES": ""}).stderr
        self.assertLess({"libfuse3-dev", "cmake", "GSYMFS_PACKAGES=installed"}, set(said.split()))
        self.assertNotIn("llvm-22", said)

    def test_packages_installed_by_hand_are_trusted(self):
        done = run(SCRIPT, "build", env={"PATH": str(self.folder), "GSYMFS_PACKAGES": "installed"})
        self.assertEqual(done.stderr, "")
