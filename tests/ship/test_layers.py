"""The check of includes and calls refuses each thing that it claims to."""
from support import base

PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(layers C)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX /unbuilt.c$)
add_library(layers OBJECT ${sources})
target_include_directories(layers PRIVATE .)
"""


def includes(*names):
    """The compiler does not follow these, so they may run in circles or name what is not installed."""
    quoted = [name if name.startswith("<") else f'"{name}"' for name in names]
    return "#if 0\n" + "".join(f"#include {name}\n" for name in quoted) + "#endif\n"


def function(name, *called):
    """It declares what it calls, so no include gives the call away."""
    return f"void {name}(void) {{ {''.join(f'void {other}(void); {other}();' for other in called)} }}\n"


SOUND = {"convert/base/a.h": "", "convert/base/a.c": includes("convert/base/a.h") + function("a"),
         "convert/gsym/b.h": includes("convert/base/a.h"), "convert/gsym/b.c": function("b", "a"),
         "convert/convert.h": includes("convert/gsym/b.h"),
         "cache/c.h": includes("convert/convert.h", "<sqlite3.h>"),
         "cache/open.c": includes("cache/c.h") + function("open_cache", "start_writer", "a"),
         "cache/writer.c": includes("cache/c.h") + function("start_writer"),
         "discovery/net/d.h": includes("convert/base/a.h", "<curl/curl.h>"),
         "fs/resolve/jobs/j.h": includes("cache/c.h", "discovery/net/d.h"), "fs/resolve/jobs/j.c": function("j"),
         "fs/mount/service/service.h": "", "fs/mount/service/service.c": includes("fs/mount/service/service.h", "fs/resolve/jobs/j.h"),
         "fs/mount/fuse/m.h": includes("fs/mount/service/service.h", "convert/base/a.h", "<fuse_lowlevel.h>"),
         "fs/mount/fuse/m.c": function("m", "a"),
         "fs/cli/main.c": includes("fs/mount/fuse/m.h"), "fs/mount/keeper/k.c": includes("<unistd.h>")}


class Layers(base.TestCase):
    def setUp(self):
        super().setUp()
        self.tree, self.build = self.folder / "a tree", self.folder / "build"
        self.write(self.tree / "CMakeLists.txt", PROJECT)
        self.lay_out(SOUND)
        base.run("cmake", "-S", self.tree, "-B", self.build, "-G", "Ninja", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON")

    def lay_out(self, files):
        """Leaves alone each file that is right already, so that it is not compiled again."""
        for path in list(self.tree.rglob("*.[ch]")):
            if files.get(str(path.relative_to(self.tree))) != path.read_text():
                path.unlink()
        for name, text in files.items():
            if not (self.tree / name).exists():
                self.write(self.tree / name, text)

    def check(self, changes, status):
        self.lay_out({**SOUND, **changes})
        return base.run(base.SOURCE / ".ci/layers", self.build, status=status).stderr

    def test_sound_tree_passes(self):
        self.assertEqual(self.check({}, 0), "")

    def test_circles_of_includes_fail(self):
        for changes, member in (
                ({"convert/base/z.h": includes("a.h"), "convert/base/a.h": includes("convert/base/z.h")}, "convert/base/z"),
                ({"convert/base/z.c": includes("convert/gsym/b.h")}, "convert/gsym/"),
                ({"convert/gsym/z.c": includes("convert/convert.h")}, "convert/convert"),
                ({"fs/mount/service/z.c": includes("fs/mount/fuse/m.h")}, "fs/mount/service/")):
            with self.subTest(member):
                self.assertRegex(self.check(changes, 1), f"^circle: .*{member} ->")

    def test_circles_of_calls_fail_until_they_are_untangled(self):
        back = "cache/writer.c uses open_cache of cache/open.c"
        for kind, changes, reason in (
                ("two files", {"cache/writer.c": function("start_writer", "open_cache")}, back),
                ("three files", {"cache/writer.c": function("start_writer", "z"), "cache/z.c": function("z", "open_cache")},
                 "cache/z.c uses open_cache of cache/open.c"),
                ("a pointer", {"cache/writer.c": function("start_writer") +
                               "void open_cache(void), (*pointer)(void) = open_cache;\n"}, back),
                ("folders", {"convert/base/z.c": function("z", "b")}, "convert/base/z.c uses b of convert/gsym/b.c"),
                ("an include one way", {"cache/z.h": "", "cache/z.c": function("z", "start_writer"),
                                        "cache/writer.h": includes("cache/z.h")}, "cache/writer.h includes cache/z.h")):
            with self.subTest(kind):
                self.assertRegex(self.check(changes, 1), f"(?s)^circle: .*\n    {reason}\n")
        self.assertEqual(self.check({}, 0), "")

    def test_forbidden_includes_fail(self):
        forbidden = (("convert/z.h", "cache/c.h"), ("cache/z.h", "discovery/net/d.h"), ("discovery/z.h", "cache/c.h"),
                     ("fs/mount/fuse/z.h", "fs/resolve/jobs/j.h"), ("fs/mount/fuse/z.h", "convert/gsym/b.h"),
                     ("fs/tools/z.h", "fs/mount/fuse/m.h"), ("fs/mount/keeper/z.h", "cache/c.h"),
                     ("fs/resolve/z.h", "fs/mount/service/service.h"),
                     ("fs/cli/z.h", "<fuse_lowlevel.h>"), ("fs/resolve/z.h", "<sqlite3.h>"),
                     ("discovery/z.h", "<curl/curl.h>"))
        for source, target in forbidden:
            with self.subTest(source=source, target=target):
                self.assertIn(f"{source} may not include {target.strip('<>')}", self.check({source: includes(target)}, 1))

    def test_forbidden_calls_fail(self):
        for source, symbol in ("discovery/z.c", "open_cache"), ("fs/mount/fuse/z.c", "b"), ("fs/tools/z.c", "m"):
            with self.subTest(source):
                self.assertIn(f"{source} may not use {symbol} of", self.check({source: function("z", symbol)}, 1))

    def test_file_whose_calls_are_unknown_fails(self):
        self.assertIn("cache/unbuilt.c is not built", self.check({"cache/unbuilt.c": ""}, 1))
        self.assertRegex(self.check({"cache/writer.c": "#error broken\n"}, 1), "(?s)#error broken.*failed")
