"""A name follows its sources as they change, and never gives a mix of two states."""
import shutil

from support import mount
from support.base import rewrite
from support.disk import Disk
from support.mount import read
from support.programs import build_dwz_pair, objcopy
from support.samples import id_path, install_sample, mark, program_with_units, sample, sample_id

ID = sample_id(1)


def with_hole(content, name):
    """Zeros in place of the end of a function's name, which no converter could know for damage."""
    return content.replace(name, name[:4].ljust(len(name), b"\0"))


class Unfinished(mount.TestCase):
    """A parallel download gives a file its full size first, and fills it in any order."""

    def setUp(self):
        super().setUp()
        self.tree = self.folder / "tree"
        self.tree.mkdir()

    def check(self, digits, path, whole, name, wanted, new_path=None, remount=False):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(with_hole(whole, name))
        fs = self.mount("--scan", self.tree)
        for _ in range(3):
            self.assertNotIn(name, read(fs.gsym(digits)))
        self.assertRegex(fs.info(digits), "quality: +full")
        if remount:
            fs.stop()
        rewrite(path, whole)
        if new_path:
            new_path.parent.mkdir(parents=True, exist_ok=True)
            path.rename(new_path)
        if remount:
            fs = self.mount("--scan", self.tree)
        self.assertEqual(read(fs.gsym(digits)), wanted)

    def check_image(self, path, **options):
        self.check(ID, path, sample(1), mark(1), self.converted(self.write("model", sample(1))), **options)

    def check_supplementary(self, **options):
        plain, program, common = build_dwz_pair(self.folder / "dwz", "/absent/common.debug")
        whole = read(common)
        common.unlink()
        self.check(self.install(program)[0], self.tree / "common.part", whole, b"store_twice", self.converted(plain), **options)

    def test_abandoned_second_download_does_not_spoil_the_id(self):
        path = self.write("tree/app", sample(1))
        fs = self.mount("--scan", self.tree)
        wanted = self.converted(path)
        self.assertEqual(read(fs.gsym(ID)), wanted)
        rewrite(path, with_hole(sample(1), mark(1)))
        read(fs.gsym(ID))
        path.unlink()
        self.assertEqual(read(fs.gsym(ID)), wanted)

    def test_scanned_file_becomes_whole(self):
        self.check_image(self.tree / "app")

    def test_scanned_file_becomes_whole_and_is_renamed(self):
        self.check_image(self.tree / "app.part", new_path=self.tree / "app")

    def test_scanned_file_becomes_whole_between_two_mounts(self):
        self.check_image(self.tree / "app", remount=True)

    def test_file_in_a_debug_folder_becomes_whole(self):
        self.check_image(id_path(self.debug, ID))

    def test_file_in_a_debug_folder_becomes_whole_and_is_renamed(self):
        self.check_image(id_path(self.debug, ID), new_path=self.debug / ID[:2] / ID[2:] / "debuginfo")

    def test_supplementary_file_becomes_whole(self):
        self.check_supplementary()

    def test_supplementary_file_becomes_whole_and_is_renamed(self):
        self.check_supplementary(new_path=self.tree / "common.debug")


class RewrittenDuringConversion(mount.TestCase):
    """The file keeps its inode, size and modification time."""

    def setUp(self):
        super().setUp()
        self.program = self.folder / "bin/app"

    def build(self, part, first_line=""):
        """Returns the contents of the files of `part`. Every build has the same IDs and sizes."""
        self.units = program_with_units(self.program, self.folder / "objects", 40, first_line=first_line)
        self.digits, self.image = self.install(self.program)
        return {path: read(path) for path in {"image": [self.image], "units": [self.units[19], self.units[29]]}[part]}

    def switch_to(self, build):
        for path, content in build.items():
            self.assertEqual(path.stat().st_size, len(content))
            rewrite(path, content)

    def check(self, part, subject):
        """The worker is held at the 25th unit, which is on a disk that hangs."""
        new_build = self.build(part, "#define inlined_n0000 changed_n0000\n")
        old_build = self.build(part)
        stripped = objcopy(self.program, self.folder / "stripped", "--strip-debug")
        self.switch_to(new_build)
        after = self.converted(self.image)
        self.switch_to(old_build)
        before = self.converted(self.image)
        self.assertNotEqual(before, after)

        fs = self.mount("--threads", "1")
        name = fs.gsym({"id": self.digits, "path": self.image, "stripped": stripped}[subject])
        slow = self.units[24]
        disk = Disk(self.folder / "disk", slow.rename(self.folder / slow.name))
        self.addCleanup(disk.close)
        slow.symlink_to(disk.path)
        disk.hang()
        reader = self.threads.submit(read, name)
        disk.await_caller(self.folder / "connections")
        self.switch_to(new_build)
        disk.resume()
        self.assertTrue(reader.result(30) in (before, after), "a mix of two builds")
        self.assertEqual(read(name), after)

    def test_image_of_an_id(self):
        self.check("image", "id")

    def test_image_of_a_path(self):
        self.check("image", "path")

    def test_debug_file_of_a_stripped_program(self):
        self.check("image", "stripped")

    def test_late_split_units_of_an_id(self):
        self.check("units", "id")

    def test_late_split_units_of_a_path(self):
        self.check("units", "path")


class Gone(mount.TestCase):
    def test_id_outlives_its_deleted_source(self):
        install_sample(self.debug, 1)
        scanned = self.write("tree/app", sample(2))
        fs = self.mount("--scan", scanned.parent)
        wanted = {sample_id(1): self.converted(id_path(self.debug, ID)), sample_id(2): self.converted(scanned)}
        self.assertEqual({digits: read(fs.gsym(digits)) for digits in wanted}, wanted)
        shutil.rmtree(self.debug / ".build-id")
        scanned.unlink()
        self.assertEqual({digits: read(fs.gsym(digits)) for digits in wanted}, wanted)
        fs.stop()
        fs = self.mount("--scan", scanned.parent)
        self.assertEqual({digits: read(fs.gsym(digits)) for digits in wanted}, wanted)

    def test_cached_id_is_served_while_the_disk_of_its_source_hangs(self):
        filed = id_path(self.debug, ID)
        source = self.write(filed.name, sample(1))
        other = self.write("app", sample(2))
        wanted = self.converted(source)
        fs = self.mount()
        disk = Disk(filed.parent, source)
        self.addCleanup(disk.close)
        self.assertEqual(read(fs.gsym(ID)), wanted)
        disk.hang()
        readers = [self.threads.submit(read, fs.gsym(ID)) for _ in range(20)]
        self.assertEqual({reader.result(30) for reader in readers}, {wanted})
        self.assertIn(mark(2), self.threads.submit(read, fs.gsym(other)).result(30))
