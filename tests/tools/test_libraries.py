"""Libraries that are loaded on first need. An empty file of a library's name stands for its absence."""
import gzip
import lzma
import re

from support.base import BUILD, TestCase, convert, gsymfs, run, symbol_address
from support.programs import build_elf, objcopy

NAMES = "libdeflate", "libexpat", "libisal", "liblzma", "libplist-2.0", "libsqlite3", "libz", "libzstd"


class Libraries(TestCase):
    def setUp(self):
        super().setUp()
        self.program = build_elf(self.folder)
        self.address = hex(symbol_address(self.program, "main"))

    def without(self, *names):
        """An environment in which these libraries cannot be loaded."""
        known = re.findall(r"^\s+((\S+)\.so\.\d+) ", run("/sbin/ldconfig", "-p").stdout, re.M)
        for name in names:
            self.write(f"{'+'.join(names)}/{max(soname for soname, stem in known if stem == name)}", "")
        return {"LD_LIBRARY_PATH": str(self.folder / "+".join(names))}

    def test_a_plain_conversion_and_a_lookup_need_none(self):
        env, output = self.without(*NAMES), self.folder / "app.gsym"
        self.assertEqual(convert(self.program, output, env=env)["quality"], "full")
        self.assertRegex(gsymfs("lookup", output, self.address, env=env).stdout, r"main.* at .*\.c:\d+")
        self.assertEqual(run(BUILD / "demangle_names", "_Z1fi", env=env).stdout, "f(int)\n")

    def test_a_conversion_needs_only_its_own_and_names_one_that_is_missing(self):
        zlib, zstd = (objcopy(self.program, self.folder / kind, f"--compress-debug-sections={kind}")
                      for kind in ("zlib", "zstd"))
        needs = {zlib: {"libdeflate", "libisal"}, zstd: {"libzstd"},
                 self.write("app.xz", lzma.compress(self.program.read_bytes())): {"liblzma"},
                 self.write("app.gz", gzip.compress(self.program.read_bytes())): {"libz"}}
        for source, needed in needs.items():
            with self.subTest(source.name):
                output = self.folder / "out.gsym"
                others = self.without(*sorted(set(NAMES) - needed))
                self.assertEqual(convert(source, output, env=others)["quality"], "full")
                for name in needed:
                    done = gsymfs("convert", source, "-o", output, env=self.without(name), status=1)
                    self.assertRegex(done.stderr, rf"\Agsymfs: .*{name}\.so\.\d+: .*\n\Z")

    def test_without_sqlite_a_lookup_is_answered_and_the_cache_says_why_it_is_not_used(self):
        env = {**self.without("libsqlite3"), "GSYMFS_CACHE": str(self.folder / "cache.db")}
        self.assertIn("libsqlite3.so.0", gsymfs("warm", self.program, env=env, status=1).stderr)
        gsymfs("warm", self.program, "--cache", self.folder / "cache.db")
        self.assertIn("libsqlite3.so.0", gsymfs("cache", "list", env=env, status=1).stderr)
        done = gsymfs("lookup", self.program, self.address, env=env)
        self.assertRegex(done.stdout, r"main.* at .*\.c:\d+")
        self.assertRegex(done.stderr, r"\Agsymfs: .*new results are not kept: .*libsqlite3\.so\.0: .*\n\Z")
