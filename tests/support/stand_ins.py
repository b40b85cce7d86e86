"""The links that stand in for other tools, and a program to ask them about."""
import re

from support import mount
from support.base import BUILD, run

LINKS = BUILD / "libexec/gsymfs/bin"

SOURCE = """\
int counter[4] = {1};
/* GNU addr2line 2.40 misnames an inlined C++ function that has no linkage name. */
inline __attribute__((always_inline)) int inner(int x) {
    return x * counter[1];
}
extern "C" __attribute__((noinline)) int plain(int x) {
    counter[2] = inner(x);
    return counter[0];
}
extern "C" __attribute__((noinline, section(".init.text"))) int early(int x) {
    counter[3] = x;
    return x + 7;
}
namespace shop {
template <typename T> __attribute__((noinline)) T twice(T x) {
    return x + x;
}
}
int main(int count, char **) {
    return plain(count) + shop::twice(count) + early(count);
}
"""


def code_addresses(path):
    """Every byte of each function that has a size."""
    found = re.findall(r"^(\w+) (\w+) [TtW] ", run("llvm-nm-22", "-S", path).stdout, re.M)
    return sorted({int(start, 16) + i for start, size in found for i in range(int(size, 16))})


class TestCase(mount.TestCase):
    def setUp(self):
        super().setUp()
        self.env = {"GSYMFS_MOUNT": str(self.folder / "no mount")}

    def build(self, name="app", *flags):
        source = self.write("app.cc", SOURCE)
        linking = () if "-c" in flags else ("-nostdlib", "-static", "-Wl,--build-id,-e,main")
        run("g++", "-g", "-O1", "-fno-pic", *linking, *flags, source, "-o", self.folder / name)
        return self.folder / name

    def ours(self, tool, *words, env=None, **options):
        return run(LINKS / tool, *words, env={**self.env, **(env or {})}, cwd=self.folder, timeout=60, **options)
