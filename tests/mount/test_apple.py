"""Mach-O programs and dSYM bundles, through the mount."""
import errno
import os
import shutil
import time
import uuid

from support import mount
from support.agree import agreement
from support.apple import build_program, dwarf_file, make_dsym, uuids
from support.base import run, wait_until
from support.mount import read, status_of
from support.samples import install_sample, mark, sample, sample_id
from support.servers import MockServer

BOTH = ("arm64", "x86_64")


class Apple(mount.TestCase):
    def assertAgrees(self, bundle, gsym, arch):
        result = agreement(dwarf_file(bundle), gsym, arch)
        self.assertGreaterEqual(result.percent, 99.9, result)

    def test_scanned_bundles_agree_with_their_dwarf(self):
        kinds = {"two": dict(flags=["-gdwarf-2"]), "four": dict(flags=["-gdwarf-4"], archs=BOTH),
                 "five": dict(flags=["-gdwarf-5"], archs=BOTH), "lto": dict(flags=["-flto"]),
                 "icf": dict(link_flags=["--icf=all"])}
        bundles = []
        for name, options in kinds.items():
            made = make_dsym(build_program(self.folder / "build", name, **options))
            bundles.append(shutil.copytree(made, self.folder / f"store/My App.xcarchive/dSYMs/{name} 1.DSYM"))
        self.write("store/broken.dSYM/Contents/Resources/DWARF/broken", read(dwarf_file(bundles[0]))[:200])
        fs = self.mount("--scan", self.folder / "store")
        for bundle in bundles:
            for arch, digits in uuids(dwarf_file(bundle)).items():
                with self.subTest(bundle=bundle.name, arch=arch):
                    self.assertAgrees(bundle, fs.gsym(str(uuid.UUID(digits)).upper()), arch)
                    self.assertIn(f"{digits}.gsym", os.listdir(fs.point))
        self.assertRegex(fs.log, "broken: left out of the scan")

    def test_slices_are_named_by_architecture(self):
        program = build_program(self.folder / "build", archs=BOTH)
        bundle = make_dsym(program)
        (program.parent / "Link").symlink_to("App")
        fs = self.mount()
        for path in program, bundle, program.parent / "Link":
            self.assertFalse(fs.gsym(path).exists())
            self.assertRegex(fs.info(path), "x86_64.*arm64|arm64.*x86_64")
            self.assertFalse(fs.gsym(f"{path}.armv7").exists())
            for arch in BOTH:
                self.assertIn(f"{path.name}.{arch}.gsym", os.listdir(fs / path.parent))
                self.assertAgrees(bundle, fs.gsym(f"{path}.{arch}"), arch)
        self.assertEqual(read(fs.gsym(f"{program}.X86-64")), read(fs.gsym(f"{program}.x86_64")))

    def test_program_is_paired_with_its_objects_or_a_scanned_bundle(self):
        program = build_program(self.folder / "build")
        (self.folder / "store").mkdir()
        bundle = make_dsym(program).rename(self.folder / "App.dSYM")
        fs = self.mount("--scan", self.folder / "store")
        self.assertAgrees(bundle, fs.gsym(program), "arm64")
        for path in program.parent.glob("*.o"):
            path.unlink()
        self.assertIn("missing_object", fs.info(program))
        run("zip", "-qr", "store/symbols.zip", bundle.name, cwd=self.folder)
        wait_until(lambda: b"first.c" in read(fs.gsym(program)))
        self.assertAgrees(bundle, fs.gsym(program), "arm64")

    def test_zip_is_served_by_path(self):
        bundle = make_dsym(build_program(self.folder, archs=BOTH))
        run("zip", "-qr", "App.dSYM.zip", bundle.name, cwd=self.folder)
        run("zip", "-q", "notes.zip", "first.c", cwd=self.folder)
        fs = self.mount()
        self.assertAgrees(bundle, fs.gsym(f"{bundle}.zip.arm64"), "arm64")
        self.assertEqual([fs.gsym(self.folder / name).exists() for name in ("App.dSYM.zip", "notes.zip")], [False, False])
        self.assertEqual({name for name in os.listdir(fs / self.folder) if ".zip" in name},
                         {"App.dSYM.zip.arm64.gsym", "App.dSYM.zip.x86_64.gsym"})

    def test_server_is_asked_with_plain_digits_and_may_give_every_slice(self):
        bundle = make_dsym(build_program(self.folder, archs=BOTH))
        server = MockServer(self)
        fs = self.mount("--debuginfod", server.url)
        for arch, digits in uuids(bundle).items():
            server.offer(digits, read(dwarf_file(bundle)))
            self.assertAgrees(bundle, fs.gsym(str(uuid.UUID(digits)).upper()), arch)

    def test_upload_resolves_at_once_and_can_be_deleted(self):
        bundle = make_dsym(build_program(self.folder, archs=BOTH))
        run("zip", "-qr", "App.dSYM.zip", bundle.name, cwd=self.folder)
        fs = self.mount("--debuginfod", MockServer(self).url)
        for digits in uuids(bundle).values():
            self.assertErrno(errno.ENOENT, read, fs.gsym(digits))
        added = fs.command("cache", "add", "App.dSYM.zip", cwd=self.folder)
        self.assertEqual({line["build_id"] for line in added}, set(uuids(bundle).values()))
        (self.folder / "App.dSYM.zip").unlink()
        for _ in range(2):
            for arch, digits in uuids(bundle).items():
                self.assertAgrees(bundle, fs.gsym(digits), arch)
            fs.kill()
            fs = self.mount()


class Scan(mount.TestCase):
    def test_files_added_later_are_found_and_a_half_copied_one_is_tried_again(self):
        half = self.write("store/a/half", sample(1)[:2000])
        fs = self.mount("--scan", self.folder / "store")
        self.assertFalse(fs.gsym(sample_id(1)).exists())
        half.write_bytes(sample(1))
        self.write("store/new/folder/late", sample(2))
        for number in 1, 2:
            wait_until(fs.gsym(sample_id(number)).exists)
            self.assertIn(mark(number), read(fs.gsym(sample_id(number))))

    def test_five_thousand_bundles_are_read_once(self):
        bundle = make_dsym(build_program(self.folder / "build"))
        content, own = read(dwarf_file(bundle)), bytes.fromhex(uuids(bundle)["arm64"])
        for number in range(5000):
            self.write(f"store/{number}.dSYM/Contents/Resources/DWARF/App", content.replace(own, number.to_bytes(16, "big")))
        digits = install_sample(self.debug, 1)
        fs = self.mount("--scan", self.folder / "store")
        self.assertIn(mark(1), read(fs.gsym(digits)))
        self.assertIn(b"store_twice", read(fs.gsym(f"{4999:032x}")))

        def reads_of_first_pass():
            while " 0 passes" in fs.status:
                time.sleep(0.5)
            return int(status_of(fs.server, "io")["syscr"])
        self.assertGreater(reads_of_first_pass(), 5000)
        fs.stop()
        fs = self.mount("--scan", self.folder / "store")
        self.assertIn(b"store_twice", read(fs.gsym(f"{4321:032x}")))
        self.assertLess(reads_of_first_pass(), 5000)
