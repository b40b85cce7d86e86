"""Which names exist, and what a folder shows."""
import errno
import lzma
import os
import pathlib
import re
import shutil
import uuid

from support import mount
from support.base import LIBC, build_id, run, wait_until
from support.mount import read
from support.programs import build_dwz_pair, build_elf, objcopy
from support.samples import id_path, install_sample, mark, sample, sample_id, split_program


class Names(mount.TestCase):
    def test_all_spellings_of_an_id_are_one_file(self):
        digits = "0123456789abcdef0123456789abcdef"
        self.install(build_elf(self.folder, link_flags=[f"-Wl,--build-id=0x{digits}"]))
        fs = self.mount("--hide-paths")
        dashed = str(uuid.UUID(digits))
        names = [fs.gsym(spelling) for spelling in (digits, digits.upper(), dashed, dashed.upper())] + [fs / f"{digits}.GSYM"]
        self.assertEqual(len({(read(name), name.stat().st_ino) for name in names}), 1)
        self.assertEqual(sorted(os.listdir(fs.point)), [".gsymfs", f"{digits}.gsym"])
        self.assertEqual(fs.conversions, 1)
        for wrong in digits[:-2], digits[:-1], "0123", "f" * 200:
            self.assertFalse(fs.gsym(wrong).exists())

    def test_folder_shows_subfolders_and_what_converts(self):
        for name in "app", "with space", "line\nbreak", os.fsdecode(b"bad\xff'%s"), "sub/inner":
            self.write(f"tree/{name}", sample(1))
        self.write("tree/mod.ko.xz", lzma.compress(sample(2)))
        self.write("tree/notes.txt", "text")
        self.write("tree/notes.xz", lzma.compress(b"text"))
        objcopy(self.folder / "tree/app", self.folder / "tree/bare", "--strip-all")
        os.mkfifo(self.folder / "tree/fifo")
        for link, target in ("to-app", "app"), ("to-sub", "sub"), ("to-nothing", "nothing"), ("to-text", "notes.txt"):
            (self.folder / "tree" / link).symlink_to(target)
        tree = self.mount() / self.folder / "tree"
        files = {"app.gsym", "with space.gsym", "line\nbreak.gsym", os.fsdecode(b"bad\xff'%s.gsym"), "to-app.gsym", "mod.ko.xz.gsym"}
        self.assertEqual(set(os.listdir(tree)), files | {"sub", "to-sub"})
        for name in files:
            self.assertEqual(read(tree / name)[:4], b"MYSG")
        for name in "app", "notes.txt.gsym", "notes.xz.gsym", "bare.gsym", "fifo.gsym", "sub.gsym", ".gsym", "..gsym":
            self.assertFalse((tree / name).exists(), name)

    def test_program_that_only_imports_does_not_exist(self):
        run("gcc", "-s", "-o", self.folder / "importer", self.write("main.c", "int main(void) { return 0; }"))
        run("gcc", "-s", "-shared", "-o", self.folder / "exporter", self.folder / "main.c")
        fs = self.mount()
        self.assertFalse(fs.gsym(self.folder / "importer").exists())
        self.assertIn(b"main", read(fs.gsym(self.folder / "exporter")))

    def test_links_stay_inside_the_mount(self):
        self.write("root/usr/lib/libz.so.1.2", sample(1))
        self.write("root/usr/libexec/tool", sample(2))
        root = self.folder / "root"
        for link, target in (("lib", "usr/lib"), ("usr/lib/libz.so.1", "libz.so.1.2"), ("usr/lib/top", "/"),
                             ("usr/libexec/z", "/lib/libz.so.1"), ("usr/lib/tool", "../libexec/tool"),
                             ("usr/lib/here", "."), ("usr/lib/up", ".."), ("out", "../../.."), ("loop", "loop"),
                             ("host", LIBC)):
            (root / link).symlink_to(target)
        fs = self.mount("--root", f"{root}/")
        for name in "lib/libz.so.1", "usr/libexec/z", "lib/top/lib/here/up/lib/libz.so.1.2", "out/lib/libz.so.1":
            self.assertIn(mark(1), read(fs.gsym(name)))
            self.assertEqual(fs.gsym(name).resolve(), fs.gsym("usr/lib/libz.so.1.2"))
        self.assertIn(mark(2), read(fs.gsym("lib/tool")))
        self.assertEqual(fs.conversions, 2)
        for name in "loop", "host", LIBC:
            self.assertErrno(errno.ENOENT, read, fs.gsym(name))
        self.assertIn(str(fs.gsym("usr/libexec/tool")), run("find", fs.point, timeout=20).stdout.splitlines())

    def test_path_back_into_the_mount_fails(self):
        digits = install_sample(self.debug, 1)
        fs = self.mount()
        (self.folder / "back").symlink_to(fs.point)
        (self.folder / "bound").mkdir()
        run("mount", "--bind", fs.point, self.folder / "bound")
        for way in fs.point, self.folder / "back", self.folder / "bound", f"/proc/{os.getpid()}/root{fs.point}":
            with self.subTest(way):
                self.assertErrno(errno.ENOENT, self.threads.submit(read, fs / f"{way}/{digits}.gsym.gsym").result, 10)
        self.assertEqual(sorted(os.listdir(fs / self.folder)), ["cache", "debug"])
        run("umount", self.folder / "bound")

    def test_replaced_folder_is_seen_at_once(self):
        old, new = self.write("current/app", sample(1)), self.write("next/app", sample(2))
        fs = self.mount()
        self.assertIn(mark(1), read(fs.gsym(old)))
        shutil.rmtree(old.parent)
        self.assertFalse((fs / old.parent).exists())
        self.write("current/app", sample(3))
        self.assertIn(mark(3), read(fs.gsym(old)))
        shutil.rmtree(old.parent)
        old.parent.symlink_to(new.parent)
        self.assertIn(mark(2), read(fs.gsym(old)))
        self.assertTrue((fs / old.parent).is_symlink())

    def test_top_lists_ids_and_folders(self):
        digits = install_sample(self.debug, 1)
        id_path(self.debug, sample_id(2)).symlink_to("nothing")
        self.install(build_dwz_pair(self.folder / "dwz", "common.debug")[2])
        names = set(os.listdir(self.mount().point))
        self.assertEqual([name for name in names if re.fullmatch(r"[0-9a-f]{8,}\.gsym", name)], [f"{digits}.gsym"])
        self.assertLessEqual({f"{digits}.gsym", "usr", "etc"}, names)
        self.assertFalse(names & {"proc", "sys", "dev"})

    def test_hidden_paths_still_open_and_list(self):
        path = self.write("bin/app", sample(1))
        fs = self.mount("--hide-paths")
        self.assertEqual(os.listdir(fs.point), [".gsymfs"])
        self.assertEqual(os.listdir(fs / path.parent), ["app.gsym"])
        self.assertIn(mark(1), read(fs.gsym(path)))

    def test_no_paths_serves_ids_only(self):
        digits = install_sample(self.debug, 1)
        fs = self.mount("--no-paths")
        self.assertIn(mark(1), read(fs.gsym(digits)))
        for name in id_path(self.debug, digits), f"proc/{os.getpid()}/exe":
            self.assertFalse(fs.gsym(name).exists())
        self.assertIn("--no-paths", fs.info("app"))

    def test_stripped_file_gains_lines_when_its_debug_file_comes(self):
        program, debug_file = split_program(self.folder)
        fs = self.mount()
        with open(fs.gsym(program), "rb") as old:
            self.assertEqual(os.getxattr(fs.gsym(program), "user.gsymfs.quality"), b"symbols")
            self.assertFalse(fs.gsym(build_id(program)).exists())
            self.install(debug_file)
            self.assertIn(b"first.c", read(fs.gsym(program)))
            self.assertNotIn(b"first.c", old.read())
        self.assertEqual(read(fs.gsym(program)), self.converted(program))
        self.assertEqual(read(fs.gsym(build_id(program))), self.converted(program))
        self.assertEqual(fs.conversions, 2)

    def test_id_gains_lines_when_a_better_source_comes(self):
        program, debug_file = split_program(self.folder)
        digits, filed = self.install(program)
        fs = self.mount()
        self.assertNotIn(b"first.c", read(fs.gsym(digits)))
        shutil.copy(debug_file, filed)
        self.assertIn(b"first.c", read(fs.gsym(digits)))
        shutil.copy(program, filed)
        self.assertIn(b"first.c", read(fs.gsym(digits)))

    def test_partial_result_is_replaced_when_its_parts_come(self):
        program = build_elf(self.folder / "split", "-gsplit-dwarf")
        wanted = self.converted(program)
        (program.parent / "first.dwo").rename(self.folder / "kept.dwo")
        fs = self.mount()
        self.assertRegex(fs.info(program), r"quality: +partial(.|\n)*missing_split_unit")
        (self.folder / "kept.dwo").rename(program.parent / "first.dwo")
        self.assertEqual(read(fs.gsym(program)), wanted)
        self.assertRegex(fs.info(program), "quality: +full")
        self.assertEqual(fs.conversions, 2)

    def build_sleeper(self, path):
        path.parent.mkdir(exist_ok=True)
        run("gcc", "-g", "-static", "-o", path, self.write("sleeper.c", "int pause(void);\nint main(void) { return pause(); }"))
        return self.converted(path)

    def test_running_program_is_served_also_when_deleted(self):
        program = self.folder / "sleeper"
        wanted = self.build_sleeper(program)
        process = self.start(program).pid
        fs = self.mount()
        self.assertEqual(read(fs.gsym(f"proc/{process}/exe")), wanted)
        program.unlink()
        self.assertEqual(read(fs.gsym(f"proc/{process}/exe")), wanted)
        self.assertEqual(sorted(os.listdir(fs / f"proc/{process}")), ["exe.gsym", "root"])
        self.assertEqual(os.readlink(fs / "proc/self"), str(os.getpid()))
        for name in f"proc/{process}/cwd", f"proc/{process}/fd", "proc/999999999", "proc/sys":
            self.assertFalse((fs / name).exists())

    def test_process_in_another_root_shows_its_own_files(self):
        jail = self.folder / "jail"
        wanted = self.build_sleeper(jail / "sleeper")
        self.write(f"jail{LIBC}", sample(1))
        (jail / "libc").symlink_to(LIBC)
        process = self.start("chroot", jail, "/sleeper").pid
        wait_until(lambda: pathlib.Path(f"/proc/{process}/exe").resolve().name == "sleeper")
        fs = self.mount()
        self.assertEqual(read(fs.gsym(f"proc/{process}/exe")), wanted)
        self.assertIn(mark(1), read(fs.gsym(f"proc/{process}/root{LIBC}")))
        self.assertIn(mark(1), read(fs.gsym(f"proc/{process}/root/libc")))
        self.assertFalse(fs.gsym(sample_id(1)).exists())
