"""Every way of reading a file that has never been converted gets every byte."""
import errno
import io
import mmap
import os
import tarfile

from support import mount
from support.agree import agreement
from support.base import LIBC, build_id, run
from support.mount import read
from support.samples import id_path, install_sample, mark, sample, sample_id


def with_mmap(path):
    with open(path, "rb") as file, mmap.mmap(file.fileno(), os.fstat(file.fileno()).st_size, prot=mmap.PROT_READ) as view:
        return view[:]


def from_the_end(path):
    with open(path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), file.seek(0, os.SEEK_END), 0)


class Reading(mount.TestCase):
    def with_sendfile(self, path):
        source, copy = os.open(path, os.O_RDONLY), os.open(self.folder / "sent", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        while os.sendfile(copy, source, None, 1 << 30):
            pass
        os.close(source)
        os.close(copy)
        return read(self.folder / "sent")

    def with_cp(self, path):
        run("cp", "--no-preserve=mode", path, self.folder / "copy")
        return read(self.folder / "copy")

    def test_libc_by_its_id_agrees_with_its_dwarf(self):
        digits = build_id(LIBC)
        fs = self.mount("--debug-dir", "/usr/lib/debug")
        by_path = read(fs.gsym(LIBC))
        result = agreement(id_path("/usr/lib/debug", digits), fs.gsym(digits), count=3000)
        self.assertGreaterEqual(result.percent, 99.9, result)
        self.assertEqual(by_path, self.converted(LIBC, "--debug-dir", "/usr/lib/debug"))
        self.assertEqual(fs.conversions, 1)

    def test_first_read_is_whole_however_it_is_made(self):
        fs = self.mount()
        ways = [lambda path: run("cat", path, text=False).stdout, self.with_cp, with_mmap, self.with_sendfile, from_the_end]
        for number, way in enumerate(ways):
            for kib in 0, 300:
                with self.subTest(way=way, kib=kib):
                    digits = install_sample(self.debug, 1000 * number + kib, kib)
                    self.assertEqual(way(fs.gsym(digits)), self.converted(id_path(self.debug, digits)))
                    path = self.write(f"app{number}-{kib}", sample(7, kib))
                    self.assertEqual(way(fs.gsym(path)), self.converted(path))

    def test_readers_at_once_share_one_conversion(self):
        fs = self.mount("--debug-dir", "/usr/lib/debug")
        name = fs.gsym(build_id(LIBC))
        contents = set(self.threads.map(lambda way: way(name), [read, with_mmap] * 16))
        self.assertEqual(contents, {self.converted(id_path("/usr/lib/debug", build_id(LIBC)))})
        self.assertEqual(fs.conversions, 1)

    def test_listing_and_stat_convert_nothing(self):
        digits = install_sample(self.debug, 1)
        path = self.write("bin/app", sample(2))
        fs = self.mount()
        self.assertIn(f"{digits}.gsym", run("ls", "-l", fs.point).stdout)
        self.assertIn("app.gsym", run("ls", "-l", fs / path.parent).stdout)
        self.assertEqual(fs.gsym(digits).stat().st_blocks, 0)
        self.assertEqual(fs.conversions, 0)

    def test_tar_and_rsync_are_right_with_exact_size(self):
        paths = [self.write(f"bin/app{number}", sample(number, 20)) for number in range(3)]
        fs = self.mount("--exact-size")
        self.assertEqual(fs.gsym(paths[0]).stat().st_size, len(self.converted(paths[0])))
        archive = tarfile.open(fileobj=io.BytesIO(run("tar", "c", "-C", fs / paths[0].parent, ".", text=False).stdout))
        for path in paths:
            self.assertEqual(archive.extractfile(f"./{path.name}.gsym").read(), self.converted(path))
        late = self.write("bin/late", sample(9))
        run("rsync", fs.gsym(late), self.folder / "synced")
        self.assertEqual(read(self.folder / "synced"), self.converted(late))

    def test_attributes_never_change_once_converted(self):
        digits = install_sample(self.debug, 1)
        fs = self.mount()
        before = fs.gsym(digits).stat()
        with open(fs.gsym(digits), "rb") as file:
            opened = os.fstat(file.fileno())
        fs.command("cache", "check")
        self.assertEqual(before.st_ino, opened.st_ino)
        self.assertEqual(fs.gsym(digits).stat(), opened)

    def test_replaced_binary_is_new_at_once_and_old_for_its_readers(self):
        path = self.write("app", sample(1, 300))
        old = self.converted(path)
        fs = self.mount()
        with open(fs.gsym(path), "rb") as held:
            self.write("next", sample(2, 300)).rename(path)
            self.assertEqual(read(fs.gsym(path)), self.converted(path))
            path.write_bytes(sample(3, 300))
            self.assertIn(mark(3), read(fs.gsym(path)))
            self.assertNotEqual(os.fstat(held.fileno()).st_ino, fs.gsym(path).stat().st_ino)
            self.assertEqual(held.read(), old)
        path.unlink()
        self.assertFalse(fs.gsym(path).exists())

    def test_id_outlives_its_source_and_a_remount(self):
        source = id_path(self.debug, install_sample(self.debug, 1, 200))
        wanted = self.converted(source)
        fs = self.mount()
        self.assertEqual(read(fs.gsym(sample_id(1))), wanted)
        fs.stop()
        source.unlink()
        fs = self.mount()
        self.assertIn(f"{sample_id(1)}.gsym", os.listdir(fs.point))
        self.assertEqual(fs.gsym(sample_id(1)).stat().st_size, len(wanted))
        self.assertEqual(with_mmap(fs.gsym(sample_id(1))), wanted)
        self.assertEqual(fs.conversions, 0)

    def test_output_options_are_part_of_the_key(self):
        source = id_path(self.debug, install_sample(self.debug, 1))
        for flags in (), ("--gsym-version", "2"), ("--no-dwarf",), ():
            fs = self.mount(*flags)
            self.assertEqual(read(fs.gsym(sample_id(1))), self.converted(source, *flags))
            converted = fs.conversions
            fs.stop()
        self.assertEqual(converted, 0)

    def test_every_write_is_refused(self):
        name = self.mount().gsym(install_sample(self.debug, 1))
        for write in (lambda: open(name, "wb"), lambda: open(name, "r+b"), name.unlink, lambda: name.chmod(0o666),
                      (name.parent / "new").mkdir, (name.parent / "new").touch):
            self.assertErrno(errno.EROFS, write)

    def test_bad_files_give_their_errors(self):
        fs = self.mount()
        for name, content, number, cause in (("text", b"#!/bin/sh\n" * 9, errno.ENOENT, "not an ELF"),
                                             ("empty", b"", errno.ENOENT, "empty"),
                                             ("cut", sample(1)[:3000], errno.EIO, "truncated")):
            with self.subTest(name):
                path = self.write(name, content)
                self.assertErrno(number, read, fs.gsym(path))
                self.assertRegex(fs.info(path), f"error: +{path}: .*{cause}")
