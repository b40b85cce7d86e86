"""Mach-O programs and dSYM bundles, built with LLVM's tools."""
import os
import pathlib
import shutil
import tempfile

from support.base import run
from support.programs import compile_objects

PLATFORMS = {"arm64": ("macos", "11.0"), "arm64e": ("macos", "11.0"), "x86_64": ("macos", "11.0"),
             "arm64_32": ("watchos", "7.0"), "armv7": ("ios", "9.0"), "i386": ("macos", "10.13")}
SDK = "12.3"


def target(arch):
    return f"--target={arch}-apple-{''.join(PLATFORMS[arch])}"


def link_program(output, *inputs, arch="arm64"):
    # The linker records the objects' times unless it is told to be reproducible.
    run("ld64.lld-22", "-arch", arch, "-platform_version", *PLATFORMS[arch], SDK, *inputs, "-o", output,
        env={"ZERO_AR_DATE": "0"})
    return output


def build_program(folder, name="App", archs=("arm64",), flags=(), link_flags=()):
    """Links the program of support.programs. Its objects stay in `folder`, for the debug map."""
    folder = pathlib.Path(folder).resolve()
    slices = []
    for arch in archs:
        # The UUID is a hash of the contents, so each name gets its own.
        objects = compile_objects(folder, target(arch), *flags, compiler="clang-22", suffix=f"-{name}-{arch}")
        slices.append(link_program(folder / (name if len(archs) == 1 else f"{name}.{arch}"), *objects,
                                   "-object_path_lto", folder / f"lto-{name}-{arch}", *link_flags, arch=arch))
    if len(archs) > 1:
        run("llvm-lipo-22", "-create", *slices, "-output", folder / name)
        for thin in slices:
            thin.unlink()
    return folder / name


def make_dsym(program):
    """Makes PROGRAM.dSYM, and returns its path."""
    with tempfile.TemporaryDirectory() as tools:
        os.symlink(shutil.which("llvm-lipo-22"), f"{tools}/lipo")
        run("dsymutil-22", program, env={"PATH": f"{tools}:{os.environ['PATH']}"})
    return pathlib.Path(f"{program}.dSYM")


def dwarf_file(bundle):
    return next((bundle / "Contents/Resources/DWARF").iterdir())


def uuids(path):
    """The UUID of each architecture, as plain lowercase digits."""
    lines = [line.split() for line in run("llvm-dwarfdump-22", "--uuid", path).stdout.splitlines()]
    return {words[2].strip("()"): words[1].replace("-", "").lower() for words in lines}
