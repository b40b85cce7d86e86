#include "convert/object/unpack.h"

#include "convert/object/codecs.h"

#include <inttypes.h>

#define STEP_SIZE MIB
#define MAX_XZ_MEMORY (256 * MIB)
#define MAX_ZSTD_WINDOW_BITS 30
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

struct unpacker {
    enum container_kind kind;
    lzma_stream xz;
    z_stream gzip;
    ZSTD_DCtx *zstd;
};

static bool load_codec(enum container_kind kind, struct error *error)
{
    if (kind == CONTAINER_XZ)
        return liblzma_load(error);
    return kind == CONTAINER_GZIP ? libz_load(error) : libzstd_load(error);
}

static bool unpacker_start(struct unpacker *unpacker)
{
    if (unpacker->kind == CONTAINER_XZ)
        return liblzma.lzma_stream_decoder(&unpacker->xz, MAX_XZ_MEMORY, 0) == LZMA_OK;
    if (unpacker->kind == CONTAINER_GZIP)
        return libz.inflateInit2(&unpacker->gzip, GZIP_WINDOW_BITS) == Z_OK;
    unpacker->zstd = libzstd.ZSTD_createDCtx();
    return unpacker->zstd && !libzstd.ZSTD_isError(libzstd.ZSTD_DCtx_setParameter(
                                 unpacker->zstd, ZSTD_d_windowLogMax, MAX_ZSTD_WINDOW_BITS));
}

static void unpacker_deinit(struct unpacker *unpacker)
{
    if (unpacker->kind == CONTAINER_XZ)
        liblzma.lzma_end(&unpacker->xz);
    else if (unpacker->kind == CONTAINER_GZIP)
        libz.inflateEnd(&unpacker->gzip);
    else
        libzstd.ZSTD_freeDCtx(unpacker->zstd);
}

struct unpacker *unpacker_create(enum container_kind kind, struct error *error)
{
    if (!load_codec(kind, error))
        return NULL;
    struct unpacker *unpacker = calloc(1, sizeof *unpacker);
    if (unpacker)
        unpacker->kind = kind;
    if (unpacker && unpacker_start(unpacker))
        return unpacker;
    unpacker_destroy(unpacker);
    error_set_memory(error);
    return NULL;
}

void unpacker_destroy(struct unpacker *unpacker)
{
    if (unpacker)
        unpacker_deinit(unpacker);
    free(unpacker);
}

static enum step_result step_xz(lzma_stream *stream, ZSTD_inBuffer *in, ZSTD_outBuffer *out)
{
    stream->next_in = in->src;
    stream->avail_in = in->size;
    stream->next_out = out->dst;
    stream->avail_out = out->size;
    const lzma_ret status = liblzma.lzma_code(stream, LZMA_RUN);
    in->pos = in->size - stream->avail_in;
    out->pos = out->size - stream->avail_out;
    if (status == LZMA_OK || status == LZMA_STREAM_END)
        return status == LZMA_OK ? STEP_MORE : STEP_END;
    if (status == LZMA_MEMLIMIT_ERROR)
        return STEP_WINDOW_TOO_LARGE;
    return status == LZMA_MEM_ERROR ? STEP_NO_MEMORY : STEP_FAULT;
}

static enum step_result step_gzip(z_stream *stream, ZSTD_inBuffer *in, ZSTD_outBuffer *out)
{
    stream->next_in = (Bytef *)in->src;
    stream->avail_in = (uInt)in->size;
    stream->next_out = out->dst;
    stream->avail_out = (uInt)out->size;
    const int status = libz.inflate(stream, Z_NO_FLUSH);
    in->pos = in->size - stream->avail_in;
    out->pos = out->size - stream->avail_out;
    /* bgzip writes many members, and `cat` joins them. */
    if (status == Z_STREAM_END && is_gzipped((struct span){stream->next_in, stream->avail_in}))
        return libz.inflateReset(stream) == Z_OK ? STEP_MORE : STEP_FAULT;
    if (status == Z_OK || status == Z_STREAM_END)
        return status == Z_OK ? STEP_MORE : STEP_END;
    return status == Z_MEM_ERROR ? STEP_NO_MEMORY : STEP_FAULT;
}

static enum step_result step_zstd(ZSTD_DCtx *stream, ZSTD_inBuffer *in, ZSTD_outBuffer *out)
{
    const size_t status = libzstd.ZSTD_decompressStream(stream, out, in);
    const ZSTD_ErrorCode code = libzstd.ZSTD_getErrorCode(status);
    if (code == ZSTD_error_no_error)
        return status == 0 && in->pos == in->size ? STEP_END : STEP_MORE;
    if (code == ZSTD_error_frameParameter_windowTooLarge)
        return STEP_WINDOW_TOO_LARGE;
    return code == ZSTD_error_memory_allocation ? STEP_NO_MEMORY : STEP_FAULT;
}

/* zstd's buffer types serve for all three. */
static enum step_result step(struct unpacker *unpacker, ZSTD_inBuffer *in, ZSTD_outBuffer *out)
{
    if (unpacker->kind == CONTAINER_XZ)
        return step_xz(&unpacker->xz, in, out);
    return unpacker->kind == CONTAINER_GZIP ? step_gzip(&unpacker->gzip, in, out)
                                            : step_zstd(unpacker->zstd, in, out);
}

bool fail_to_unpack(enum step_result result, struct error *error)
{
    if (result == STEP_NO_MEMORY)
        return fail_memory(error);
    if (result == STEP_WINDOW_TOO_LARGE)
        return fail(error, ERROR_LIMIT,
                    "it was compressed with a window that takes too much memory, as by `zstd "
                    "--long=31`; unpack it first");
    return fail(error, ERROR_DAMAGED, "its compressed data is damaged or cut short");
}

enum step_result unpacker_step(struct unpacker *unpacker, struct span *packed, void *out,
                               size_t *size)
{
    ZSTD_inBuffer input = {packed->data, MIN(packed->size, GIB), 0};
    ZSTD_outBuffer output = {out, *size, 0};
    const enum step_result result = step(unpacker, &input, &output);
    *packed = (struct span){packed->data + input.pos, packed->size - input.pos};
    *size = output.pos;
    return result == STEP_MORE && input.pos == 0 && output.pos == 0 ? STEP_FAULT : result;
}

bool unpack(enum container_kind kind, struct span packed, uint64_t limit, struct buffer *out,
            struct error *error)
{
    if (!load_codec(kind, error))
        return false;
    CLEANUP(unpacker_deinit) struct unpacker unpacker = {.kind = kind};
    if (!unpacker_start(&unpacker))
        return fail_memory(error);
    for (enum step_result result = STEP_MORE; result != STEP_END;) {
        if (!buffer_reserve(out, STEP_SIZE))
            return fail_memory(error);
        size_t size = STEP_SIZE;
        result = unpacker_step(&unpacker, &packed, out->data + out->size, &size);
        if (result != STEP_MORE && result != STEP_END)
            return fail_to_unpack(result, error);
        out->size += size;
        if (out->size > limit)
            return fail(error, ERROR_LIMIT,
                        "it unpacks to more than the limit of %" PRIu64 " bytes", limit);
    }
    return true;
}
