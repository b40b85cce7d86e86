"""Small programs that need no C library, so that they link for any machine."""
import pathlib

from support.base import run

HEADER = """\
extern volatile int sink;
struct point { int x, y, z; const char *label; struct point *next; long weights[4]; };
static inline __attribute__((always_inline)) void store(int value) {
    sink = value; /* STORE */
}
static inline __attribute__((always_inline)) void store_twice(int value) {
    store(value); /* FIRST STORE */
    store(value + sink);
}
int leaf(int value);
int walk(struct point *point);
"""
FIRST = """\
#include "shared.h"
volatile int sink;
__attribute__((noinline)) int leaf(int value) {
    store_twice(value * 3); /* LEAF */
    return sink;
}
int main(void) {
    struct point point;
    point.x = sink;
    point.next = 0;
    for (int i = 0; i < sink; i++)
        store_twice(leaf(i));
    return walk(&point) + 1;
}
"""
SECOND = """\
#include "shared.h"
static __attribute__((noinline, cold)) void complain(int code) {
    for (;;)
        store(code);
}
__attribute__((noinline)) int walk(struct point *point) {
    int total = 0;
    for (; point; point = point->next) {
        if (__builtin_expect(point->x < 0, 0)) {
            store_twice(total);
            complain(point->x);
        }
        total += leaf(point->x);
        store_twice(total);
    }
    return total;
}
"""
FUNCTIONS = {"main", "leaf", "walk", "complain"}


def line_of(source, marker):
    return 1 + source[:source.index(f"/* {marker} */")].count("\n")


# The innermost frames of the first store in leaf, as (function, file, line).
LEAF_FRAMES = [("store", "shared.h", line_of(HEADER, "STORE")),
               ("store_twice", "shared.h", line_of(HEADER, "FIRST STORE")),
               ("leaf", "first.c", line_of(FIRST, "LEAF"))]


def write_sources(folder):
    """Writes the program, and returns the names of its C files relative to `folder`."""
    folder = pathlib.Path(folder)
    (folder / "include").mkdir(parents=True, exist_ok=True)
    (folder / "include/shared.h").write_text(HEADER)
    (folder / "first.c").write_text(FIRST)
    (folder / "second.c").write_text(SECOND)
    return ["first.c", "second.c"]


def compile_objects(folder, *flags, compiler="gcc", suffix=""):
    objects = []
    for source in write_sources(folder):
        objects.append(pathlib.Path(folder) / f"{source[:-2]}{suffix}.o")
        run(compiler, "-O2", "-g", "-Iinclude", "-fno-stack-protector", *flags, "-c", source,
            "-o", objects[-1].name, cwd=folder)
    return objects


def link(output, *inputs, compiler="gcc"):
    run(compiler, "-nostdlib", "-static", "-Wl,--build-id,-e,main", *inputs, "-o", output, cwd=output.parent)
    return output


def build_elf(folder, *flags, name="app", compiler="gcc", link_flags=()):
    objects = compile_objects(folder, *flags, compiler=compiler)
    return link(pathlib.Path(folder) / name, "-O2", "-g", *flags, *link_flags, *objects, compiler=compiler)


def objcopy(source, output, *flags):
    output.parent.mkdir(parents=True, exist_ok=True)
    run("llvm-objcopy-22", *flags, source, output)
    return output


def build_dwz_pair(folder, link_name, *dwz_flags):
    """Two programs whose common DWARF is in `folder`/common.debug, which they call `link_name`.

    Returns the first as it was before dwz, the first after it, and the common file."""
    first = build_elf(folder)
    second = build_elf(folder, name="other", link_flags=["-Wl,--build-id=md5"])
    plain = objcopy(first, folder / "plain")
    run("dwz", *dwz_flags, "-m", "common.debug", "-M", link_name, first, second, cwd=folder)
    return plain, first, folder / "common.debug"
