"""Names as people read them. The judges are c++filt, llvm-cxxfilt and the tests of Swift's own demangler."""
import json
import os
import pathlib
import pty
import shutil
import signal
import subprocess

from support import handmade
from support.base import BUILD, GSYMFS, TestCase, convert, gsymfs, run, wait_until
from support.handmade import TEXT

MODERN = """
#include <concepts>
#include <type_traits>
template <std::integral T> T twice(T x) { return x * 2; }
template <class T> requires(sizeof(T) > 2) T thrice(T x) { return x * 3; }
template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0> T fivefold(T x) { return x * 5; }
struct Box { int size(this const Box &) { return 1; } };
int main(int n, char **) { return twice(n) + thrice(n) + fivefold(n) + Box().size(); }
"""
CONSTRAINED = "_Z5twiceITkSt8integraliET_S0_"
SIMPLE, TEMPLATE = "_ZN5space4pushEi", "_Z4sortI1AIS0_IiEEEvT_"
LONG = "_Z3runI" + "".join(f"9stage{number:04}" for number in range(200)) + "1AI1BIiEEEvv"
RUST = {"_ZN5crate4main17h0123456789abcdefE": "crate::main", "_RNvCs1234_5crate4main": "crate::main"}

# As test/Demangle/Inputs/manglings.txt of swiftlang/swift has them.
SWIFT = {"$s4test3StrCACycfC": "test.Str.__allocating_init() -> test.Str",
         "$S3abc6testityySiFTm": "merged abc.testit(Swift.Int) -> ()",
         "_T04main1_yyF": "main._() -> ()",
         "$sSD5IndexVy__GD": "$sSD5IndexVy__GD"}
HAS_SWIFT = "VERSION_CODENAME=bookworm" not in pathlib.Path("/etc/os-release").read_text()
DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def doubling(levels):
    """A C++ type in which each level holds the one below it twice. It must be a name's first substitution."""
    return "1AI" + "S_I" * (levels - 1) + "iiE" + "".join(f"S{DIGITS[level]}_E" for level in range(levels - 1))


def doubling_rust(levels):
    """Each tuple holds the one within it and a reference back to that."""
    base62, head = DIGITS[:10] + DIGITS[10:].lower() + DIGITS[10:], "INvC1a1f" + "T" * levels
    return f"_R{head}u" + "".join(f"B{base62[len(head) - level - 1]}_E" for level in range(levels)) + "E"


def doubling_swift(levels):
    """Each dictionary has the one within it for its key and its value."""
    return "$s" + "SDy" * levels + "S2iG" + "".join(
        f"A{DIGITS[10 + level]}G" if level < 26 else f"A{level - 27 if level > 26 else ''}_G"
        for level in range(levels - 1)) + "D"


def filtered(names, *tool):
    """What a tool makes of the names, which it must know."""
    texts = run(*tool, *names).stdout.splitlines()
    assert not set(texts) & set(names), texts
    return texts


def is_waiting_for_socket(pid):
    """In a system call whose first argument is one."""
    call = pathlib.Path(f"/proc/{pid}/syscall").read_text().split()
    descriptor = pathlib.Path(f"/proc/{pid}/fd/{int(call[1], 16)}") if len(call) > 3 else None
    return descriptor and descriptor.is_symlink() and os.readlink(descriptor).startswith("socket")


class Demangling(TestCase):
    def module(self, names):
        """A GSYM file with a function of each name, and their addresses."""
        symbols = [(name, TEXT + 16 * index, 16) for index, name in enumerate(names)]
        convert(self.write("names.debug", handmade.elf({}, symbols)), self.folder / "names.gsym")
        return self.folder / "names.gsym", [hex(start) for _, start, _ in symbols]

    def lookup(self, names, program=GSYMFS, **options):
        """What is printed for each name, and standard error."""
        module, addresses = self.module(names)
        done = run(program, "lookup", "-C", module, *addresses, timeout=20, **options)
        return [line.split(": ", 1)[1] for line in done.stdout.splitlines()], done.stderr

    def assert_everywhere(self, names, texts):
        module, addresses = self.module(names)
        self.assertEqual(self.lookup(names), (texts, ""))
        self.assertEqual(gsymfs("addr2line", "-fCe", module, *addresses).stdout.splitlines()[::2], texts)
        self.assertEqual(gsymfs("symbolizer", "--obj", module, *addresses).stdout.splitlines()[::3], texts)
        self.assertEqual(run(BUILD / "demangle_names", *names).stdout.splitlines(), texts)

    def test_what_clang_writes_for_cxx23_is_read(self):
        run("clang++-22", "-std=c++23", "-c", self.write("a.cc", MODERN), "-o", self.folder / "a.o")
        names = [word for word in run("llvm-nm-22", self.folder / "a.o").stdout.split() if word.startswith("_Z")]
        self.assertEqual(len(names), 4)
        # Debian 13's GNU tools know one of them.
        both = zip(names, run("c++filt", *names).stdout.splitlines(), filtered(names, "llvm-cxxfilt-22"))
        self.assert_everywhere(names, [llvm if gnu == name else gnu for name, gnu, llvm in both])

    def test_older_names_of_any_length_are_spelled_as_gnu_does(self):
        names = [SIMPLE, SIMPLE + ".cold", TEMPLATE, LONG, "_GLOBAL__I_main", "_Z1f" + "P" * 500 + "i",
                 "_Z1f" + doubling(12)]
        self.assert_everywhere(names, filtered(names, "c++filt", "--no-recurse-limit"))

    def test_rust_names_of_both_kinds_are_read(self):
        self.assert_everywhere(list(RUST), list(RUST.values()))

    def test_logs_gain_too(self):
        module, (address,) = self.module([CONSTRAINED])
        self.assertIn(filtered([CONSTRAINED], "llvm-cxxfilt-22")[0],
                      gsymfs("symbolize", input=f"    #0 0x7f0000001000  ({module}+{address})\n").stdout)

    def test_short_names_lose_their_parameters(self):
        module, addresses = self.module([CONSTRAINED])
        self.assertEqual(gsymfs("symbolizer", "--functions=short", "--obj", module, *addresses).stdout.split("\n")[:1],
                         filtered([CONSTRAINED], "llvm-cxxfilt-22", "--no-params"))

    def test_name_that_takes_too_much_stays_mangled_and_the_next_is_read(self):
        makers = {"a long text": lambda size: "_Z1f" + doubling(size),
                  "a long search that prints nothing": lambda size: "_Z1fDp" + doubling(size),
                  "a long text from LLVM": lambda size: "_ZNH1fE" + doubling(size)}
        for kind, make in makers.items():
            with self.subTest(kind):
                filtered([make(3)], "llvm-cxxfilt-22")
                self.assertEqual(self.lookup([make(36), TEMPLATE]), ([make(36), *filtered([TEMPLATE], "c++filt")], ""))
        filtered([doubling_rust(3)], "llvm-cxxfilt-22")
        names = [doubling_rust(50), "_Z1f" + doubling(18), "_Z1f" + "P" * 60000 + "?", "_Z70000" + "f" * 70000 + "v"]
        self.assertEqual(self.lookup(names), (names, ""))
        self.assertEqual(run(BUILD / "demangle_names", names[2]).stdout.split(), names[2:3])

    def test_names_that_are_asked_together_keep_their_order_past_one_that_ends_the_child(self):
        good = [f"_Z5n{number:04}IiEvT_" if number % 3 else f"_Z5n{number:04}i" for number in range(2500)]
        names, texts = list(good), filtered(good, "c++filt")
        for names_or_texts in names, texts:
            names_or_texts.insert(100, "_Z1f" + doubling(36))
        module, addresses = self.module(names)
        done = gsymfs("addr2line", "-fCe", module, input="\n".join(addresses * 2))
        self.assertEqual(done.stdout.splitlines()[::2], texts * 2)

    def test_swift_is_read_or_else_commands_say_once_what_to_install(self):
        names = list(SWIFT)
        if HAS_SWIFT:
            self.assert_everywhere(names, list(SWIFT.values()))
            (small, large), _ = self.lookup([doubling_swift(3), doubling_swift(40)])
            self.assertEqual((small.count("Swift.Int"), large), (2**3, doubling_swift(40)))
        else:
            texts, complaints = self.lookup(names)
            self.assertEqual(texts, names)
            self.assertRegex(complaints, r"\Agsymfs: Swift names stay mangled: .*libswiftlang.*\n\Z")
            done = run(BUILD / "demangle_names", *names)
            self.assertEqual((done.stdout.split(), done.stderr), (names, ""))

    def test_without_llvm_older_names_are_read_and_it_is_named_once(self):
        for version in range(19, 23):
            self.write(f"broken/libLLVM.so.{version}.1", "")
        texts, complaints = self.lookup([CONSTRAINED, "_Z?", TEMPLATE],
                                        env={"LD_LIBRARY_PATH": str(self.folder / "broken")})
        self.assertEqual(texts, [CONSTRAINED, "_Z?", *filtered([TEMPLATE], "c++filt")])
        self.assertRegex(complaints, r"\Agsymfs: some C\+\+ names stay mangled: .*libllvm22.*\n\Z")

    def test_without_the_helper_simple_names_are_read_and_it_is_named_once(self):
        texts, complaints = self.lookup([TEMPLATE, CONSTRAINED, SIMPLE], shutil.copy(GSYMFS, self.folder))
        self.assertEqual(texts, [TEMPLATE, CONSTRAINED, "space::push(int)"])
        self.assertRegex(complaints, r"\Agsymfs: some names stay mangled: .*not wholly installed.*gsymfs-demangler.*\n\Z")

    def test_helper_starts_on_need_comes_back_and_ends_with_the_command(self):
        names = [SIMPLE, TEMPLATE, CONSTRAINED]
        module, addresses = self.module(names)
        with subprocess.Popen([GSYMFS, "lookup", "-C", module], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              text=True, bufsize=1) as process:
            def children_after(address):
                print(address, file=process.stdin)
                self.assertNotIn("_Z", process.stdout.readline())
                return pathlib.Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()

            self.assertEqual(children_after(addresses[0]), [])
            first, = children_after(addresses[1])
            os.kill(int(first), signal.SIGKILL)
            wait_until(lambda: ") Z " in pathlib.Path(f"/proc/{first}/stat").read_text())
            second, = children_after(addresses[2])
        self.assertFalse(os.path.exists(f"/proc/{second}"))

    def test_name_is_asked_again_if_somebody_else_killed_the_child(self):
        module, addresses = self.module([TEMPLATE, "_Z5otherIiEvT_"])
        with subprocess.Popen([GSYMFS, "lookup", "-C", module], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              text=True, bufsize=1) as process:
            def text_of(pid, name):
                return pathlib.Path(f"/proc/{pid}/task/{pid}/{name}").read_text()

            print(addresses[0], file=process.stdin)
            process.stdout.readline()
            child = int(text_of(process.pid, "children"))
            os.kill(child, signal.SIGSTOP)
            wait_until(lambda: ") T " in text_of(child, "stat"))
            print(addresses[1], file=process.stdin)
            wait_until(lambda: is_waiting_for_socket(process.pid))
            os.kill(child, signal.SIGKILL)
            self.assertIn("_Z5other", process.stdout.readline())
            print(addresses[1], file=process.stdin)
            self.assertIn("void other<int>(int)", process.stdout.readline())

    def test_name_is_demangled_once_whichever_module_has_it(self):
        module, (address,) = self.module([TEMPLATE])
        with subprocess.Popen([GSYMFS, "symbolizer"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              text=True, bufsize=1) as process:
            def children_after(path):
                print(path, address, file=process.stdin)
                name, _, _ = (process.stdout.readline() for _ in range(3))
                self.assertEqual([name.strip()], filtered([TEMPLATE], "c++filt"))
                return pathlib.Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()

            child, = children_after(module)
            os.kill(int(child), signal.SIGKILL)
            wait_until(lambda: ") Z " in pathlib.Path(f"/proc/{child}/stat").read_text())
            self.assertEqual(children_after(shutil.copy(module, self.folder / "copy.gsym")), [child])

    def test_lookup_demangles_text_on_a_terminal_unless_told_not_to(self):
        module, addresses = self.module([SIMPLE])

        def on_terminal(*flags):
            screen, terminal = pty.openpty()
            with open(screen) as shown, open(terminal, "w") as output:
                subprocess.run([GSYMFS, "lookup", module, *addresses, *flags], stdout=output, check=True)
                return shown.readline()

        self.assertEqual(on_terminal(), "0x1000: space::push(int)\n")
        self.assertEqual(on_terminal("--no-demangle"), f"0x1000: {SIMPLE}\n")
        self.assertEqual(json.loads(on_terminal("--json"))["frames"][0]["function"], SIMPLE)
        self.assertEqual(gsymfs("lookup", module, *addresses).stdout, f"0x1000: {SIMPLE}\n")
        self.assertIn("only one of", gsymfs("lookup", "-C", "--no-demangle", module, status=2).stderr)
