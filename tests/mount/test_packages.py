"""`cache add` of packages that their own tools have made."""
import gzip
import io
import lzma
import os
import shutil
import tarfile
import zipfile

from support import agree, mount
from support.base import build_id, gsymfs, run
from support.mount import read
from support.programs import build_dwz_pair, objcopy
from support.samples import mark, sample, sample_id

SPECIFICATION = """Name: {name}
Version: 1
Release: 1
Summary: A test
License: none
AutoReqProv: no
%description
%install
cp -a {root}/. %{{buildroot}}
%files
/usr
"""


class Packages(mount.TestCase):
    def setUp(self):
        super().setUp()
        self.temporary = self.folder / "tmp"
        self.temporary.mkdir()

    def add(self, fs, *packages, **options):
        done = fs.command("cache", "add", *packages, env={"TMPDIR": str(self.temporary)}, **options)
        self.assertEqual(os.listdir(self.temporary), [])
        return done

    def tree(self, name, files):
        for path, content in files.items():
            (self.folder / name / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name / path).write_bytes(content)
        return self.folder / name

    def deb(self, root, compression="xz", suffix=".deb"):
        self.tree(root.name, {"DEBIAN/control": b"Package: test\nVersion: 1\nArchitecture: all\nDescription: test\n"})
        run("dpkg-deb", f"-Z{compression}", "--build", root, root.with_suffix(suffix))
        shutil.rmtree(root / "DEBIAN")
        return root.with_suffix(suffix)

    def rpm(self, root):
        specification = self.write("test.spec", SPECIFICATION.format(name=root.name, root=root).encode())
        run("rpmbuild", "-bb", specification, "-D", f"_topdir {self.folder}/rpm", "-D", "__os_install_post %nil",
            "-D", "_build_id_links none", env={"HOME": str(self.folder)})
        return next(self.folder.glob(f"rpm/RPMS/*/{root.name}-1-1.*.rpm"))

    def tar(self, root, suffix):
        run("tar", "-C", root, "-caf", root.with_suffix(suffix), ".")
        return root.with_suffix(suffix)

    def android(self, root):
        run("zip", "-qr", root.with_suffix(".apk"), ".", cwd=root)
        return root.with_suffix(".apk")

    def alpine(self, root):
        """Two gzip streams, of which the first is a tar file with no end."""
        control = tarfile.TarInfo(".PKGINFO")
        return self.write(f"{root.name} (1).APK", gzip.compress(control.tobuf()) + read(self.tar(root, ".tgz")))

    def test_a_binary_its_debug_file_and_its_dwz_file_meet_across_packages(self):
        original, program, common = build_dwz_pair(self.folder / "dwz", "/nowhere/common.debug")
        digits = build_id(program)
        roots = [self.tree("app", {"usr/bin/app": read(objcopy(program, self.folder / "stripped", "--strip-all")), "usr/notes": b"text"}),
                 self.tree("dbg", {"usr/lib/debug/app.debug": read(objcopy(program, self.folder / "app.debug", "--only-keep-debug"))}),
                 self.tree("common", {"usr/lib/debug/.dwz/other-name": read(common)})]
        shutil.move(original, self.folder / "original")
        shutil.rmtree(self.folder / "dwz")
        fs = self.mount()
        makers = {"deb": self.deb, "ddeb": lambda root: self.deb(root, "zstd", ".ddeb"), "rpm": self.rpm,
                  "android": self.android, "alpine": self.alpine,
                  **{suffix: lambda root, suffix=suffix: self.tar(root, suffix) for suffix in (".tar", ".tar.xz", ".tar.bz2", ".tar.zst")}}
        for name, make in makers.items():
            with self.subTest(name):
                packages = [make(root) for root in roots]
                added, = self.add(fs, *packages)
                self.assertEqual((added["build_id"], added["quality"]), (digits, "full"))
                self.assertEqual(added["source"], f"{packages[0]}(usr/bin/app)")
                self.assertEqual(agree.agreement(self.folder / "original", fs.gsym(digits)).percent, 100)
                self.assertIn(b"store_twice", read(fs.gsym(digits)))
                fs.command("cache", "remove", digits)
        self.assertEqual(self.add(fs, self.deb(roots[1]))[0]["quality"], "partial")

    def test_compressed_modules_count_and_a_damaged_member_costs_only_itself(self):
        root = self.tree("kernel", {"usr/a.ko.xz": lzma.compress(sample(1)), "usr/b": sample(2)[:100], "usr/c": sample(3)})
        fs = self.mount()
        lines = self.add(fs, self.deb(root), status=1)
        failure, = [line for line in lines if "error" in line]
        self.assertIn("kernel.deb(usr/b)", failure["error"]["message"])
        for number in 1, 3:
            self.assertIn(mark(number), read(fs.gsym(sample_id(number))))

    def assert_only_one_is_lost(self, package, member, cause):
        fs = self.mount()
        failure, = [line for line in self.add(fs, package, status=1) if "error" in line]
        self.assertRegex(failure["error"]["message"], rf"{package}\({member}\): .*{cause}")
        for number in 1, 3:
            self.assertIn(mark(number), read(fs.gsym(sample_id(number))))
        fs.command("cache", "remove", "--all")
        fs.stop()

    def test_a_module_that_cannot_be_unpacked_costs_only_itself(self):
        for name, content, cause in (("b.ko.xz", lzma.compress(sample(2))[:-40], "damaged or cut short"),
                                     ("b.ko.gz", gzip.compress(bytes(70 << 20)), "more than the limit")):
            root = self.tree(name[-2:], {"usr/a.ko.xz": lzma.compress(sample(1)), f"usr/{name}": content, "usr/c": sample(3)})
            self.assert_only_one_is_lost(self.deb(root), f"usr/{name}", cause)

    def test_a_damaged_member_of_a_zip_costs_only_itself(self):
        for method in zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED:
            package = self.folder / "app.apk"
            with zipfile.ZipFile(package, "w", method) as archive:
                for number in 1, 2, 3:
                    archive.writestr(f"lib/{number}.so", sample(number))
                damaged = archive.getinfo("lib/2.so")
            content = bytearray(read(package))
            content[damaged.header_offset + damaged.compress_size // 2] ^= 0xff
            package.write_bytes(content)
            self.assert_only_one_is_lost(package, "lib/2.so", "damaged")

    def test_a_compressed_binary_with_tar_in_its_name_is_no_package(self):
        binary = self.write("app.target.gz", gzip.compress(sample(1)))
        added, = self.add(self.mount(), binary)
        self.assertEqual(added["build_id"], sample_id(1))

    def test_names_in_a_package_are_never_paths(self):
        package = self.folder / "odd.tar"
        with tarfile.open(package, "w") as archive:
            member = tarfile.TarInfo("../../escaped\033[31m")
            member.size = len(sample(1))
            archive.addfile(member, io.BytesIO(sample(1)))
        done = gsymfs("cache", "add", package, "--cache", self.cache, env={"TMPDIR": str(self.temporary)})
        self.assertIn("escaped\\x1b", done.stdout)
        self.assertEqual(list(self.folder.parent.glob("escaped*")) + list(self.folder.glob("escaped*")), [])

    def test_bad_packages_are_named_with_the_cause(self):
        whole = read(self.deb(self.tree("whole", {"usr/a": sample(1, 200)})))
        bomb = self.tree("bomb", {"usr/zeros": b""})
        os.truncate(bomb / "usr/zeros", 200 << 20)
        for package, cause in ((self.write("cut.deb", whole[:-200]), "damaged package"),
                               (self.deb(self.tree("empty", {"usr/notes": b"text"})), "holds no ELF or Mach-O file"),
                               (self.tar(bomb, ".tar.zst"), "more than the limit")):
            self.assertRegex(gsymfs("cache", "add", package, "--cache", self.cache, status=1).stderr, f"{package}: .*{cause}")
