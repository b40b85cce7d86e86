/* The libraries that decompress. A worker is linked with them all, as it can open no file later. */
#pragma once

#include "convert/base/library.h"

#include <isa-l/igzip_lib.h>
#include <libdeflate.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#define DEFLATE_FUNCTIONS(X)                                                                       \
    X(libdeflate_adler32)                                                                          \
    X(libdeflate_alloc_compressor)                                                                 \
    X(libdeflate_alloc_decompressor)                                                               \
    X(libdeflate_crc32)                                                                            \
    X(libdeflate_free_compressor)                                                                  \
    X(libdeflate_free_decompressor)                                                                \
    X(libdeflate_gzip_compress)                                                                    \
    X(libdeflate_gzip_compress_bound)                                                              \
    X(libdeflate_zlib_decompress)
#define ISAL_FUNCTIONS(X) X(isal_inflate) X(isal_inflate_init) X(isal_read_zlib_header)
#define LZMA_FUNCTIONS(X) X(lzma_code) X(lzma_end) X(lzma_stream_decoder)
#define ZLIB_FUNCTIONS(X) X(inflate) X(inflateEnd) X(inflateInit2_) X(inflateReset)
#define ZSTD_FUNCTIONS(X)                                                                          \
    X(ZSTD_createDCtx)                                                                             \
    X(ZSTD_DCtx_setParameter)                                                                      \
    X(ZSTD_decompressStream)                                                                       \
    X(ZSTD_freeDCtx)                                                                               \
    X(ZSTD_getErrorCode)                                                                           \
    X(ZSTD_isError)

DECLARE_LIBRARY(libdeflate, DEFLATE_FUNCTIONS)
DECLARE_LIBRARY(libisal, ISAL_FUNCTIONS)
DECLARE_LIBRARY(liblzma, LZMA_FUNCTIONS)
DECLARE_LIBRARY(libz, ZLIB_FUNCTIONS)
DECLARE_LIBRARY(libzstd, ZSTD_FUNCTIONS)

/* The CRC-32 of gzip and of debug links. It fails only for want of a library. */
bool compute_crc32(struct span bytes, uint32_t *crc, struct error *error);
