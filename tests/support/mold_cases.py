"""mold's stubs, judged by the symbols that it gives them. A subclass of ConverterCase names the linker in `mold`."""
import re

from support import programs
from support.base import run

# With PIC, a function whose address is taken has its stub in .plt.got. Without, that stub is its address.
CALLER = """
int called(void), also_called(void), taken(void);
int (*volatile pointer)(void);
int main(void) { pointer = taken; return called() + also_called() + taken(); }
"""
CALLEES = "called", "also_called", "taken"


class MoldCases:
    def link(self, machine, name, source, *flags):
        run("clang-22", f"--target={machine}-linux-gnu", f"--ld-path={self.mold}", "-nostdlib",
            self.write("a.c", source), *flags, "-o", self.folder / name)
        return self.folder / name

    def test_every_form_of_stub(self):
        for machine in "x86_64", "aarch64":
            library = self.link(machine, "libx.so", "".join(f"int {name}(void) {{ return 0; }}" for name in CALLEES), "-shared")
            for flags in ["-fPIC", "-shared"], ["-fno-pic", "-no-pie", "-Wl,-e,main,-E,-z,now"]:
                with self.subTest(machine=machine, flags=flags):
                    whole = self.link(machine, "app", CALLER, *flags, library)
                    symbols = re.findall(r"^(\w+) \w (\w+)\$plt(?:got)?$", run("llvm-nm-22", "-n", whole).stdout, re.M)
                    self.assertCountEqual([name for _, name in symbols], CALLEES)
                    result = self.convert(programs.objcopy(whole, self.folder / "stripped", "--strip-all"))
                    stubs = [function for function in result.functions() if function[2].endswith("@plt")]
                    self.assertEqual([(start, name) for start, _, name in stubs],
                                     [(int(start, 16), f"{name}@plt") for start, name in symbols])
                    sections = re.findall(r"\.plt(?:\.got)? +(\w+) \w+ TEXT", run("llvm-objdump-22", "-h", whole).stdout)
                    header_size = 32
                    self.assertEqual(sum(end - start for start, end, _ in stubs),
                                     sum(int(size, 16) for size in sections) - header_size)
