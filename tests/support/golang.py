"""One small Go program, built in many ways."""
import os

from support.base import BUILD, run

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
    """The cache outlives the tests, because compiling the runtime takes seconds for each target."""
    return run(go, *words, env={"GOCACHE": os.environ.get("GOCACHE", str(BUILD / "go-cache")), "GOROOT": "",
                                "GOPATH": str(BUILD / "go-path"), "GOPROXY": "off", "GOTOOLCHAIN": "local",
                                "CC": "gcc", "CGO_ENABLED": "0", **(env or {})}, timeout=600, **options)


def build(output, *flags, go="go", target="linux/amd64", cgo=False):
    sources = {"app.go": SOURCE, **({"c.go": C_SOURCE} if cgo else {})}
    for name, text in sources.items():
        output.with_name(name).write_text(text)
    system, machine = target.split("/")
    run_go(go, "build", *flags, "-o", output, *sources, cwd=output.parent,
           env={"GOOS": system, "GOARCH": machine, "CGO_ENABLED": str(int(cgo))})
    return output
