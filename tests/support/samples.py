"""Cheap inputs for tests of the mount, which need many that differ but little in each."""
import functools
import pathlib
import re
import tempfile

from support.base import build_id, run
from support.programs import build_dwz_pair, build_elf, link, objcopy


@functools.cache
def template(padding):
    with tempfile.TemporaryDirectory() as folder:
        source = pathlib.Path(folder) / "sample.c"
        source.write_text("volatile int sink;\nint main(void) { return sink; }\n"
                          "int mark_00000000(void) { return sink + 1; }\n" +
                          "".join(f"int padding_{'x' * 900}_{i}(void) {{ return sink + {i}; }}\n"
                                  for i in range(padding)))
        run("gcc", "-g", "-nostdlib", "-static", f"-Wl,--build-id=0x{sample_id(0)},-e,main",
            f"-fdebug-prefix-map={folder}=/src", source, "-o", f"{folder}/sample")
        return (pathlib.Path(folder) / "sample").read_bytes()


def sample_id(number):
    return f"5a3b1e00c0ffee00c0ffee00c0ffee00{number:08x}"


def mark(number):
    """The name of the function that only this sample has."""
    return f"mark_{number:08x}".encode()


def source_name(edition):
    return f"s{edition:05}.c".encode() if edition else b"sample.c"


def renumber(content, number, marked=None, edition=0):
    return content.replace(bytes.fromhex(sample_id(0)), bytes.fromhex(sample_id(number))) \
        .replace(mark(0), mark(number if marked is None else marked)).replace(source_name(0), source_name(edition))


def sample(number, kib=0, marked=None, edition=0):
    """A program with DWARF, whose GSYM is about `kib` KiB larger than the least.

    `marked` makes it another build with that ID. An `edition` is the same build with other DWARF."""
    return renumber(template(kib), number, marked, edition)


def shrunk_sample(number, kib):
    """The same build as that sample, with short names in its DWARF, and so a small GSYM."""
    return sample(number, kib).replace(b"padding_x", b"padding\0x", kib)


def id_path(folder, digits):
    path = pathlib.Path(folder) / f".build-id/{digits[:2]}/{digits[2:]}.debug"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def install_sample(folder, number, kib=0):
    id_path(folder, sample_id(number)).write_bytes(sample(number, kib))
    return sample_id(number)


def split_program(folder, *flags):
    """Returns a program with symbols but no DWARF, and its debug file, in different folders."""
    whole = build_elf(folder / "build", *flags)
    return objcopy(whole, folder / "bin/app", "--strip-debug"), \
        objcopy(whole, folder / "aside/app.debug", "--only-keep-debug")


def program_that_waits(folder, server):
    """A program whose worker must wait for `server` to give its supplementary file."""
    _, program, common = build_dwz_pair(folder / "dwz", "/absent/common.debug")
    server.offer(build_id(common), server.held(common.read_bytes()))
    common.unlink()
    return program


def inlined_name(number):
    """The name of a function that only this split unit's .dwo file knows."""
    return f"inlined_n{number:04}".encode()


def program_with_units(program, folder, count, flags=("-gsplit-dwarf",), first_line=""):
    """Links `program` from `count` units that are built in `folder`, and returns their .dwo files.

    One unit is compiled, and the others are copies with other names and another unit ID."""
    folder.mkdir(parents=True, exist_ok=True)
    program.parent.mkdir(parents=True, exist_ok=True)
    (folder / "unit_n0000.c").write_text(
        f"{first_line}static volatile int sink;\n"
        "static inline __attribute__((always_inline)) void inlined_n0000(int value) { sink = value; }\n"
        "int unit_n0000(int value) { inlined_n0000(value); return sink; }\n")
    run("gcc", "-O1", "-gdwarf-5", *flags, "-c", "unit_n0000.c", cwd=folder)
    models = {path.suffix: path.read_bytes() for path in folder.glob("unit_n0000.*o")}
    unit_ids = re.findall(r"DWO_id = (\w+)", run("llvm-dwarfdump-22", folder / "unit_n0000.o").stdout)
    for number in range(count):
        for suffix, model in models.items():
            content = model.replace(b"_n0000", f"_n{number:04}".encode())
            for unit_id in unit_ids:
                content = content.replace(int(unit_id, 16).to_bytes(8, "little"), (number + 1).to_bytes(8, "little"))
            (folder / f"unit_n{number:04}{suffix}").write_bytes(content)
    link(program, f"-Wl,--defsym,main=unit_n0000,--build-id=0x{sample_id(count)}", *sorted(folder.glob("*.o")))
    return sorted(folder.glob("*.dwo"))
