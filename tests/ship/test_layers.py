"""The check of includes refuses each thing that it claims to."""
from support import base

SOUND = {"convert/base/a.h": [], "convert/base/a.c": ["convert/base/a.h"], "convert/gsym/b.h": ["convert/base/a.h"],
         "convert/convert.h": ["convert/gsym/b.h"], "cache/c.h": ["convert/convert.h", "<sqlite3.h>"],
         "discovery/net/d.h": ["convert/base/a.h", "<curl/curl.h>"],
         "fs/service/jobs/j.h": ["cache/c.h", "discovery/net/d.h"], "fs/service/service.h": [],
         "fs/service/service.c": ["fs/service/service.h", "fs/service/jobs/j.h"],
         "fs/mount/m.h": ["fs/service/service.h", "convert/base/a.h", "<fuse_lowlevel.h>"],
         "fs/cli/main.c": ["fs/mount/m.h"], "fs/keeper/k.c": ["<unistd.h>"]}


class Layers(base.TestCase):
    def check(self, changes, status):
        for path in self.folder.rglob("*.[ch]"):
            path.unlink()
        for path, names in {**SOUND, **changes}.items():
            quoted = [name if name.startswith("<") else f'"{name}"' for name in names]
            self.write(path, "".join(f"#include {name}\n" for name in quoted).encode())
        return base.run(base.SOURCE / ".ci/layers", self.folder, status=status).stderr

    def test_sound_tree_passes(self):
        self.assertEqual(self.check({}, 0), "")

    def test_circles_fail(self):
        for changes, member in (
                ({"convert/base/z.h": ["a.h"], "convert/base/a.c": ["convert/base/z.h"]}, "convert/base/z"),
                ({"convert/base/z.c": ["convert/gsym/b.h"]}, "convert/gsym/"),
                ({"convert/gsym/z.c": ["convert/convert.h"]}, "convert/convert"),
                ({"fs/service/jobs/z.c": ["fs/service/service.h"]}, "fs/service/jobs/")):
            with self.subTest(member):
                self.assertRegex(self.check(changes, 1), f"^circle: .*{member} ->")

    def test_forbidden_includes_fail(self):
        for source, target in (
                ("convert/z.c", "cache/c.h"), ("cache/z.c", "discovery/net/d.h"), ("discovery/z.c", "cache/c.h"),
                ("fs/mount/z.c", "fs/service/jobs/j.h"), ("fs/mount/z.c", "convert/gsym/b.h"),
                ("fs/local/z.c", "fs/mount/m.h"), ("fs/keeper/z.c", "convert/base/a.h"),
                ("fs/cli/z.c", "<fuse_lowlevel.h>"), ("fs/service/z.c", "<sqlite3.h>"),
                ("discovery/z.c", "<curl/curl.h>")):
            with self.subTest(source=source, target=target):
                self.assertIn(f"{source} may not include {target.strip('<>')}", self.check({source: [target]}, 1))
