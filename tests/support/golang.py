"""One small Go program, built in many ways."""
import itertools
import struct

from support.base import BUILD, run

CODE_ADDRESS, DATA_ADDRESS = 0x1000, 0x100000

SOURCE = """package main

var sink int

func leaf(n int) int {
	sink += n * 3 // leaf
	return sink
}

func middle(n int) int {
	return leaf(n) + 1 // middle
}

//go:noinline
func outer(n int) int {
	return middle(n) * 7 // outer
}

func main() {
	println(outer(sink))
}
"""

C_SOURCE = """package main

// __attribute__((noinline)) int in_c(int n) { return n * 5; }
import "C"

func init() {
	sink = int(C.in_c(2))
}
"""

LEAF_FRAMES = [(f"main.{name}", "app.go", 1 + SOURCE[:SOURCE.index(f"// {name}")].count("\n"))
               for name in ("leaf", "middle", "outer")]


def run_go(go, *words, env=None, **options):
    return run(go, *words, env={"GOROOT": "", "GOPATH": str(BUILD / "go-path"), "GOPROXY": "off", "GOTOOLCHAIN": "local",
                                "CC": "gcc", "CGO_ENABLED": "0", **(env or {})}, timeout=600, **options)


def build(output, *flags, go="go", target="linux/amd64", cgo=False):
    sources = {"app.go": SOURCE, **({"c.go": C_SOURCE} if cgo else {})}
    for name, text in sources.items():
        output.with_name(name).write_text(text)
    system, machine = target.split("/")
    run_go(go, "build", *flags, "-o", output, *sources, cwd=output.parent,
           env={"GOOS": system, "GOARCH": machine, "CGO_ENABLED": str(int(cgo))})
    return output


def small_data(words_before_gofunc=40, words_after=0):
    """The data at DATA_ADDRESS of a program of Go 1.20 or later whose text has two sections.

    Each has a function of 16 bytes. In it, `b` is inlined into `a` from 8 to 12, and `a` from 4 to 12.
    """
    def values(*runs):
        steps = [value - before for (value, _), (before, _) in zip(runs, [(-1, 0), *runs])]
        return b"".join(bytes([2 * abs(step) - (step < 0), size]) for step, (_, size) in zip(steps, runs)) + b"\0"

    def words(*numbers):
        return struct.pack(f"<{len(numbers)}Q", *numbers)

    files, lines, calls = values((0, 16)), values((10, 4), (20, 4), (30, 4), (11, 4)), values((-1, 4), (0, 4), (1, 4), (-1, 4))
    functions = struct.pack("<6I", 0, 24, 16, 96, 32, 0) + b"".join(
        struct.pack("<10I3xB7I", start, name, 0, 0, 0, 1, 1 + len(files), 3, 0, 0, 4,
                    0, 0, 1 + len(files + lines), *[0xffffffff] * 3, 0) for start, name in [(0, 0), (16, 2)])
    parts = [b"f\0g\0a\0b\0", bytes(8), b"/x/a.go\0", (b"\0" + files + lines + calls).ljust(32, b"\0"), functions,
             struct.pack("<8I", 0, 4, 0, 0, 0, 6, 4, 0), words(0, 16, CODE_ADDRESS, 16, 32, CODE_ADDRESS + 0x100)]
    offsets = list(itertools.accumulate(map(len, parts), initial=72))
    starts = [DATA_ADDRESS + offset for offset in offsets]
    slices = [word for start, part in zip(starts, parts[:5]) for word in (start, len(part), len(part))]
    module = words(DATA_ADDRESS, *slices, starts[4], 3, 3, 0, 0, 0, CODE_ADDRESS).ljust(8 * words_before_gofunc, b"\0")
    return struct.pack("<I2xBB", 0xfffffff1, 1, 8) + words(2, 1, 0, *offsets[:5]) + b"".join(parts) + \
        module + words(starts[5], *[0] * words_after, starts[6], 2, 2)
