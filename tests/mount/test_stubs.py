"""Stubs are in the binary alone, so a path adds its own to its ID's result."""
import shutil

from convert.test_stubs import SOURCE, labels
from support import agree, mount, programs
from support.base import LIBC, gsymfs, run


class Stubs(mount.TestCase):
    def setUp(self):
        super().setUp()
        whole = self.folder / "whole.so"
        run("gcc", "-g", "-shared", "-fPIC", "-Wl,--build-id", self.write("a.c", SOURCE), "-o", whole)
        self.digits, self.debug_file = self.install(programs.objcopy(whole, self.folder / "only", "--only-keep-debug"))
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

    def test_id_has_the_same_bytes_whichever_is_opened_first_and_its_dwarf_is_read_once(self):
        wanted = {self.digits: self.converted(self.debug_file), self.image: self.converted(self.image)}
        for number, order in enumerate(((self.digits, self.image), (self.image, self.digits))):
            point = self.mount(name=f"mnt{number}", cache=self.folder / f"{number}.db")
            for subject in order * 2:
                self.assertEqual(point.gsym(subject).read_bytes(), wanted[subject])
            self.assert_has_stubs(point.gsym(self.image))
            self.assertEqual(point.conversions, 1)

    def test_path_gets_its_stubs_when_the_dwarf_is_gone(self):
        wanted = self.converted(self.image)
        point = self.mount()
        point.gsym(self.digits).read_bytes()
        self.debug_file.unlink()
        self.assertEqual(point.gsym(self.image).read_bytes(), wanted)

    def test_path_has_the_bytes_of_a_whole_conversion_with_each_linker_and_option(self):
        for number, (linker, option) in enumerate((("gold", "--call-sites"), ("lld", "--merged-functions"), ("bfd", "--no-inline"))):
            whole = self.folder / f"{linker}.so"
            run("gcc", "-g", "-O1", "-shared", "-fPIC", "-Wl,--build-id", f"-fuse-ld={linker}", "-B/usr/lib/llvm-22/bin",
                self.folder / "a.c", "-o", whole)
            self.install(programs.objcopy(whole, self.folder / "only", "--only-keep-debug"))
            image = programs.objcopy(whole, self.folder / f"bin/{linker}.so", "--strip-all")
            point = self.mount(option, name=f"mnt{number}", cache=self.folder / f"{number}.db")
            self.assertEqual(point.gsym(image).read_bytes(), self.converted(image, option), linker)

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
