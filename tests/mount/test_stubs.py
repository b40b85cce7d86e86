"""Stubs are in the binary alone, so a result must not be made from the debug file where that can be avoided."""
import shutil

from convert.test_stubs import SOURCE, labels
from support import agree, mount, programs
from support.base import LIBC, gsymfs, run


class Stubs(mount.TestCase):
    def setUp(self):
        super().setUp()
        whole = self.folder / "whole.so"
        run("gcc", "-g", "-shared", "-fPIC", "-Wl,--build-id", self.write("a.c", SOURCE), "-o", whole)
        self.digits, _ = self.install(programs.objcopy(whole, self.folder / "only", "--only-keep-debug"))
        self.image = programs.objcopy(whole, self.folder / "bin/lib.so", "--strip-all")
        self.image.chmod(0o755)

    def names(self, gsym, image):
        """What the file has at the image's stubs, as `labels` gives them."""
        copy = shutil.copyfile(gsym, self.folder / "copy.gsym")
        answers = agree.gsym_answers(copy, [start for start, _ in labels(image)])
        self.assertTrue(answers)
        return [(start, frames[0].name) for start, frames in answers.items() if frames]

    def assert_has_stubs(self, gsym, image=None):
        self.assertEqual(self.names(gsym, image or self.image), labels(image or self.image))

    def test_path_and_then_id_are_one_conversion(self):
        point = self.mount()
        self.assert_has_stubs(point.gsym(self.image))
        self.assert_has_stubs(point.gsym(self.digits))
        self.assertEqual(point.conversions, 1)

    def test_id_without_a_binary_does_not_cost_the_path_its_stubs(self):
        point = self.mount()
        self.assertEqual(self.names(point.gsym(self.digits), self.image), [])
        for _ in range(2):
            self.assert_has_stubs(point.gsym(self.image))
        self.assertEqual(point.conversions, 2)

    def test_id_uses_a_binary_in_a_debug_folder(self):
        shutil.copy(self.image, self.debug / f".build-id/{self.digits[:2]}/{self.digits[2:]}")
        self.assert_has_stubs(self.mount().gsym(self.digits))

    def test_id_outlives_the_binary(self):
        point = self.mount()
        self.assert_has_stubs(point.gsym(self.image))
        self.image.unlink()
        self.assertIn("main", run("llvm-gsymutil-22", point.gsym(self.digits)).stdout)

    def test_untrusted_binary_has_its_stubs_and_gives_the_id_none(self):
        self.image.chmod(0o777)
        point = self.mount("--allow-other")
        self.assert_has_stubs(point.gsym(self.image))
        self.assertEqual(self.names(point.gsym(self.digits), self.image), [])

    def test_c_library(self):
        point = self.mount("--debug-dir", "/usr/lib/debug")
        self.assert_has_stubs(point.gsym(LIBC), LIBC)
        self.assertIn("full", point.info(LIBC))
        start, name = labels(LIBC)[0]
        for place in self.folder / "nowhere", point.point:
            answer = gsymfs("addr2line", "-f", "-e", LIBC, f"{start:x}",
                            env={"GSYMFS_MOUNT": str(place)})
            self.assertEqual(answer.stdout.split()[0], name)
