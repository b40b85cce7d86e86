#include "convert/object/codecs.h"

DEFINE_LIBRARY(libdeflate, DEFLATE_FUNCTIONS, "libdeflate.so.0")
DEFINE_LIBRARY(libisal, ISAL_FUNCTIONS, "libisal.so.2")
DEFINE_LIBRARY(liblzma, LZMA_FUNCTIONS, "liblzma.so.5")
DEFINE_LIBRARY(libz, ZLIB_FUNCTIONS, "libz.so.1")
DEFINE_LIBRARY(libzstd, ZSTD_FUNCTIONS, "libzstd.so.1")

bool compute_crc32(struct span bytes, uint32_t *crc, struct error *error)
{
    if (!libdeflate_load(error))
        return false;
    *crc = libdeflate.libdeflate_crc32(0, bytes.data, bytes.size);
    return true;
}
