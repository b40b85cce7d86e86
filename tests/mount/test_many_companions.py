"""However often a program with many .dwo files has been opened, a change to one shows at the next open."""
import os
import shutil

from support import mount
from support.base import rewrite, run
from support.mount import read
from support.samples import inlined_name, program_with_units

UNITS, CHOSEN = 40, 19
OLD_NAME = inlined_name(CHOSEN)
NEW_NAME = OLD_NAME.replace(b"inlined", b"changed")
BOB = 5002


class ManyUnits(mount.TestCase):
    def setUp(self):
        super().setUp()
        self.program = self.folder / "bin/app"
        self.objects = self.folder / "project/build/objects"
        self.unit = program_with_units(self.program, self.objects, UNITS)[CHOSEN]
        self.changed = read(self.unit).replace(OLD_NAME, NEW_NAME)

    def bind(self, source, place):
        run("mount", "--bind", source, place)


class Changes:
    """What holds for a path and for an ID. A subclass says which `subject` is opened."""

    def warm(self):
        self.fs = self.mount()
        self.name = self.fs.gsym(self.subject())
        self.first = self.converted(self.program)
        for _ in range(5):
            self.assertEqual(read(self.name), self.first)
        self.assertEqual(self.fs.conversions, 1)

    def assertFollows(self):
        wanted = self.converted(self.program)
        self.assertNotEqual(wanted, self.first)
        self.assertEqual(read(self.name), wanted)

    def test_unit_is_replaced(self):
        self.warm()
        self.write("next", self.changed).rename(self.unit)
        self.assertFollows()

    def test_unit_is_rewritten_through_a_hard_link(self):
        os.link(self.unit, self.folder / "alias")
        self.warm()
        rewrite(self.folder / "alias", self.changed)
        self.assertFollows()

    def test_unit_is_rewritten_through_a_new_hard_link(self):
        self.warm()
        os.link(self.unit, self.folder / "alias")
        rewrite(self.folder / "alias", self.changed)
        self.assertFollows()

    def test_missing_unit_is_created(self):
        self.unit.unlink()
        self.warm()
        self.unit.write_bytes(self.changed)
        self.assertFollows()

    def test_missing_folder_of_the_units_is_created(self):
        aside = self.objects.parent.rename(self.folder / "aside")
        self.warm()
        aside.rename(self.objects.parent)
        self.assertFollows()

    def test_folder_above_the_units_is_replaced(self):
        self.warm()
        other = shutil.copytree(self.objects.parent, self.folder / "other")
        (other / "objects" / self.unit.name).write_bytes(self.changed)
        self.objects.parent.rename(self.folder / "aside")
        other.rename(self.objects.parent)
        self.assertFollows()

    def test_target_of_a_linked_unit_is_replaced(self):
        target = self.write("store/unit", read(self.unit))
        self.unit.unlink()
        self.unit.symlink_to(target)
        self.warm()
        self.write("next", self.changed).rename(target)
        self.assertFollows()

    def test_unit_is_covered_by_a_mount(self):
        self.warm()
        self.bind(self.write("cover", self.changed), self.unit)
        self.assertFollows()


class ById(Changes, ManyUnits):
    def subject(self):
        return self.install(self.program)[0]

    def test_id_outlives_a_deleted_unit(self):
        self.warm()
        self.unit.unlink()
        self.assertEqual(read(self.name), self.first)


class ByPath(Changes, ManyUnits):
    def subject(self):
        return self.program

    def test_unit_is_deleted(self):
        self.warm()
        self.unit.unlink()
        self.assertFollows()

    def test_missing_unit_is_created_beside_the_program(self):
        self.unit.unlink()
        self.warm()
        self.program.with_name(self.unit.name).write_bytes(self.changed)
        self.assertFollows()

    def test_folder_above_the_units_is_covered_by_a_mount_and_uncovered(self):
        self.warm()
        (self.folder / "empty").mkdir()
        self.bind(self.folder / "empty", self.objects.parent)
        self.assertFollows()
        run("umount", "--lazy", self.objects.parent)
        self.assertEqual(read(self.name), self.first)


class Rights(ManyUnits):
    def check_made_private(self, path):
        name = self.mount("--allow-other").gsym(self.program)

        def read_as_bob():
            return run("cat", name, user=BOB, group=BOB, extra_groups=[], cwd="/", text=False).stdout
        for _ in range(5):
            self.assertIn(OLD_NAME, read(name))
            self.assertIn(OLD_NAME, read_as_bob())
        mode = path.stat().st_mode
        path.chmod(0o700)
        self.assertNotIn(OLD_NAME, read_as_bob())
        for _ in range(3):
            self.assertIn(OLD_NAME, read(name))
            self.assertNotIn(OLD_NAME, read_as_bob())
        path.chmod(mode)
        self.assertIn(OLD_NAME, read_as_bob())

    def test_unit_is_made_private(self):
        self.check_made_private(self.unit)

    def test_folder_of_the_units_is_made_private(self):
        self.check_made_private(self.objects)

    def test_folder_far_above_the_units_is_made_private(self):
        self.check_made_private(self.folder / "project")
