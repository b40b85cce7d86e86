"""Inputs that need much memory."""
import struct
import zlib

from support import handmade, scaled

MIB = 1 << 20
ELFCOMPRESS_ZLIB = 1


def needing(size, number):
    """A small debug file whose strings inflate to `size`, so that only measuring shows what it needs."""
    dwarf = handmade.Dwarf().unit(scaled.small_function(number), lines=scaled.small_sequence(number))
    packer = zlib.compressobj(1)
    packed = b"".join(packer.compress(bytes(MIB)) for _ in range(size // MIB)) + packer.flush()
    dwarf.add("str", struct.pack("<IIQQ", ELFCOMPRESS_ZLIB, 0, size, 1) + packed)
    return dwarf.elf(compressed=[".debug_str"])
