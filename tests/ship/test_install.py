"""What `cmake --install` and `cpack` give."""
import os
import re

from ship import machine
from support.base import BUILD, SOURCE, gsymfs, run

VERSION = re.search(r"project\(gsymfs VERSION (\S+)", (SOURCE / "CMakeLists.txt").read_text())[1]
BINARIES = ("bin/gsymfs", "libexec/gsymfs/gsymfs-worker", "libexec/gsymfs/gsymfs-keeper",
            "libexec/gsymfs/gsymfs-demangler", "lib/libgsymfs.so")
LINKS = [f"libexec/gsymfs/bin/{name}" for name in ("addr2line", "llvm-addr2line", "llvm-symbolizer")]
TOOL_LINKS = [f"libexec/gsymfs/tools/{name}/{name}"
              for name in ("eu-addr2line", "eu-stack", "gdb", "lldb", "perf", "valgrind")]
FILES = {*BINARIES, *LINKS, *TOOL_LINKS, "include/gsymfs.h", "lib/libgsymfs.so.0",
         f"lib/libgsymfs.so.{VERSION}", "lib/pkgconfig/gsymfs.pc", "lib/systemd/system/gsymfs.service",
         "lib/systemd/system/gsymfs-serve.service", "share/man/man1/gsymfs.1", "share/bash-completion/completions/gsymfs"}


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def commands():
    return re.findall(r"^  (\w+)  ", gsymfs("--help").stdout, re.M)


def options_of(command):
    """From --help: each option as it is headed there, and what it does."""
    return dict(re.findall(r"^  (-.*?)  +(.*)", gsymfs(command, "--help").stdout.split("\nOptions")[1], re.M))


class Prefix(machine.TestCase):
    def setUp(self):
        super().setUp()
        self.prefix = machine.install(self.folder / "a prefix")

    def test_it_holds_the_product_and_nothing_that_leads_back_to_the_build(self):
        self.assertEqual(files_in(self.prefix), FILES)
        for name in BINARIES:
            self.assertNotRegex(run("llvm-readelf-22", "-d", self.prefix / name).stdout, "RPATH|RUNPATH|LLVM|check")

    def test_the_program_finds_its_worker_after_the_tree_has_moved_and_through_a_link(self):
        link = self.folder / "link"
        link.symlink_to(self.prefix.rename(self.folder / "moved") / "bin/gsymfs")
        self.assertServes(self.mount(program=[link]).gsym(self.id))

    def test_run_finds_the_stand_ins_after_the_tree_has_moved(self):
        program = self.prefix.rename(self.folder / "moved") / "bin/gsymfs"
        for link in LINKS:
            self.assertIn(f"gsymfs {VERSION}", run(program, "run", link.split("/")[-1], "--version").stdout)
        self.assertIn("elfutils", run(program, "run", "sh", "-c", "eu-stack --version").stdout)

    def test_the_library_finds_its_demangler_after_the_tree_has_moved(self):
        libraries, name = self.prefix.rename(self.folder / "moved") / "lib", "_Z4sortIiEvT_"
        self.assertEqual(run(BUILD / "demangle_names", name, env={"LD_LIBRARY_PATH": str(libraries)}).stdout,
                         run("c++filt", name).stdout)

    def test_a_missing_worker_is_named(self):
        (self.prefix / "libexec/gsymfs/gsymfs-worker").unlink()
        with self.assertRaisesRegex(AssertionError, "not wholly installed: .*libexec/gsymfs/gsymfs-worker"):
            self.mount(program=[self.prefix / "bin/gsymfs"])

    def test_pkg_config_and_the_unit_name_this_prefix(self):
        def ask(*words):
            return run("pkg-config", *words, "gsymfs", env={"PKG_CONFIG_PATH": str(self.prefix / "lib/pkgconfig")}).stdout

        self.assertEqual(ask("--modversion").strip(), VERSION)
        self.assertEqual(run("xargs", "-n1", input=ask("--cflags", "--libs")).stdout.splitlines(),
                         [f"-I{self.prefix}/include", f"-L{self.prefix}/lib", "-lgsymfs"])
        self.assertIn(f'ExecStart="{self.prefix}/bin/gsymfs"',
                      (self.prefix / "lib/systemd/system/gsymfs.service").read_text())

    def test_the_man_page_has_the_commands_options_and_defaults_of_the_help(self):
        page = run("man", "--warnings=w", "-l", self.prefix / "share/man/man1/gsymfs.1",
                   env={"MANWIDTH": "500", "LC_ALL": "C"})
        self.assertEqual(page.stderr, "")
        sections = dict(re.findall(r"^([A-Z ]+)\n(.*?)(?=^\S)", page.stdout, re.M | re.S))
        self.assertEqual(re.findall(r"^ {7}(\w+) ", sections["COMMANDS"], re.M), commands())
        options = {head: text for command in commands() for head, text in options_of(command).items()}
        entries = dict(re.findall(r"^ {7}(-.*?)(?:\n +| +(?=[A-Z][a-z ]))(.*)", sections["OPTIONS"], re.M))
        self.assertEqual(set(entries), set(options))
        for head, text in options.items():
            for default in re.findall(r"\(\d.*\)", text):
                self.assertIn(default, entries[head], head)

    def test_bash_completes_commands_and_flags(self):
        def complete(*words):
            script = ('source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
                      '$(complete -p gsymfs | sed "s/.*-F //; s/ .*//") "$1" "${!#}"; echo "${COMPREPLY[@]}"')
            return run("bash", "-c", script, self.prefix / "share/bash-completion/completions/gsymfs",
                       self.prefix / "bin/gsymfs", *words).stdout.split()

        self.assertEqual(complete(""), [*commands(), "--help", "--version"])
        self.assertEqual(complete("mount", "--cach"), ["--cache", "--cache-size"])
        self.assertEqual(complete("lookup", "--cach") + complete("convert", "--cach"), ["--cache"])
        self.assertEqual(complete("keep", "--s") + complete("restart", "--rec"), ["--socket", "--reconfigure"])
        for command in "serve", "mount", "restart":
            self.assertEqual(complete(command, "--li") + complete(command, "--up"), ["--listen", "--upload-token-file"])
        self.assertEqual(complete("cache", ""), re.findall(r"^  (\w+)  ", gsymfs("cache", "--help").stdout, re.M))


class Package(machine.MachineTestCase):
    def test_it_is_complete_installs_serves_libc_and_leaves_nothing_when_purged(self):
        package = machine.package(self.folder)
        self.assertIn(f"gsymfs_{VERSION}_", package.name)
        tree = self.folder / "tree"
        run("dpkg-deb", "--extract", package, tree)
        self.assertEqual(files_in(tree), {f"usr/{name}{'.gz' * name.endswith('gsymfs.1')}" for name in FILES} |
                         {"etc/default/gsymfs", "etc/default/gsymfs-serve",
                          "usr/share/doc/gsymfs/copyright", "usr/share/doc/gsymfs/changelog.gz"})
        run("lintian", "--allow-root", "--fail-on", "error", package)
        self.check_dependencies(package, tree)

        run("dpkg", "--no-triggers", "--purge", "gsymfs")
        settings = "/etc/default/gsymfs", "/etc/default/gsymfs-serve"
        run("rm", "-f", *settings)
        run("dpkg", "--no-triggers", "--install", package)
        for path in settings:
            self.assertEqual(os.stat(path).st_mode & 0o777, 0o600)
            self.assertIn(path, run("dpkg-query", "-W", "-f", "${Conffiles}", "gsymfs").stdout.split())
        self.assertEqual(run("pkg-config", "--variable=includedir", "gsymfs",
                             env={"PKG_CONFIG_LIBDIR": "/usr/lib/pkgconfig"}).stdout, "/usr/include\n")
        run("/usr/bin/gsymfs", "mount")
        self.assertServesLibc("/var/lib/gsym")
        self.assertEndsAfter("/var/cache/gsymfs/cache.db", "umount", "/var/lib/gsym")

        run("dpkg", "--no-triggers", "--purge", "gsymfs")
        for path in "/usr/bin/gsymfs", *settings, "/var/cache/gsymfs", "/var/lib/gsym":
            self.assertFalse(os.path.lexists(path), path)

    def check_dependencies(self, package, tree):
        """They are fuse3, and the owners of the libraries that are linked or named for loading."""
        sonames = set()
        for name in BINARIES:
            sonames.update(re.findall(r"lib[\w.+-]+\.so\.\d+(?=\0)", (tree / "usr" / name).read_text("latin-1")))
        self.assertLess({"libcurl", "libarchive", "libfuse3"}, {soname.split(".")[0] for soname in sonames})
        architecture = run("gcc", "-print-multiarch").stdout.strip()
        owners = {run("dpkg-query", "--search", f"*/{architecture}/{soname}").stdout.split(":")[0]
                  for soname in sonames - {"libgsymfs.so.0"}}
        depends = run("dpkg-deb", "--field", package, "Depends").stdout
        choices = [{choice.split()[0] for choice in entry.split("|")} for entry in depends.split(",")]
        self.assertEqual({min(names & owners or names) for names in choices}, owners | {"fuse3"})
        versions = re.findall(r"libLLVM\.so\.(\d+)", (tree / "usr/libexec/gsymfs/gsymfs-demangler").read_text("latin-1"))
        self.assertEqual(set(re.findall(r"libllvm(\d+)", run("dpkg-deb", "--field", package, "Recommends").stdout)),
                         {"22", *versions})
