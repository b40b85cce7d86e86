"""libgsymfs as a linker sees it. tests/unit/test_library.c calls its functions."""
import re

from support.base import BUILD, SOURCE, TestCase, run

LIBRARY = BUILD / "libgsymfs.so"
HEADER = SOURCE / "fs/library/gsymfs.h"


class Library(TestCase):
    def test_it_exports_its_header_and_nothing_else(self):
        exported = run("llvm-nm-22", "-D", "--defined-only", "-j", LIBRARY).stdout.split()
        self.assertEqual(set(exported), set(re.findall(r"\b(gsymfs_\w+)\(", HEADER.read_text())))

    def test_it_has_a_soname_and_needs_no_fuse_or_seccomp(self):
        dynamic = run("llvm-readelf-22", "-d", LIBRARY).stdout
        self.assertIn("soname: [libgsymfs.so.0]", dynamic)
        self.assertNotRegex(dynamic, "fuse|seccomp")

    def test_header_stands_alone_in_c99_and_cxx(self):
        for language, standard in ("c", "c99"), ("c++", "c++11"):
            done = run("gcc", "-x", language, f"-std={standard}", "-Wall", "-pedantic", "-fsyntax-only", HEADER)
            self.assertEqual(done.stderr, "")
