#include "convert/dump/stream.h"

#include "convert/base/library.h"

#include <lz4frame.h>

#define LZ4_SONAME "liblz4.so.1"
#define LZ4_MAGIC "\x04\x22\x4d\x18"
#define INPUT_SIZE (128 * KIB)

#define LZ4_FUNCTIONS(X)                                                                           \
    X(LZ4F_createDecompressionContext)                                                             \
    X(LZ4F_freeDecompressionContext) X(LZ4F_decompress) X(LZ4F_isError)

struct lz4_functions {
    LZ4_FUNCTIONS(LIBRARY_FIELD)
};

struct stream {
    struct source source;
    uint64_t position; /* in the source, of what follows `input` */
    struct span input;
    struct buffer storage;
    bool has_ended;
    struct unpacker *unpacker; /* NULL for lz4 */
    struct lz4_functions call;
    LZ4F_dctx *lz4;
};

static bool is_lz4(struct span first_bytes)
{
    return first_bytes.size >= PACKED_MAGIC_SIZE &&
           memcmp(first_bytes.data, LZ4_MAGIC, PACKED_MAGIC_SIZE) == 0;
}

static bool identify(struct span first_bytes, enum container_kind *kind)
{
    const struct source source = source_of_memory(first_bytes);
    struct error ignored;
    return container_identify(&source, kind, &ignored) && container_is_packed(*kind) &&
           *kind != CONTAINER_ZIP;
}

bool is_packed_stream(struct span first_bytes)
{
    enum container_kind kind;
    return is_lz4(first_bytes) || identify(first_bytes, &kind);
}

static bool load_lz4(struct lz4_functions *call, struct error *error)
{
    static const char *const names[] = {LZ4_FUNCTIONS(LIBRARY_NAME)};
    return load_library(LZ4_SONAME, names, COUNT_OF(names), call, error);
}

void stream_preload(struct span first_bytes)
{
    struct lz4_functions call = {0};
    struct error ignored;
    if (is_lz4(first_bytes))
        load_lz4(&call, &ignored);
}

static bool refill(struct stream *stream, struct error *error)
{
    const uint64_t size = MIN(stream->source.size - stream->position, INPUT_SIZE);
    stream->position += size;
    return source_view(&stream->source, stream->position - size, size, "the compressed data",
                       &stream->storage, &stream->input, error);
}

static bool start(struct stream *stream, struct error *error)
{
    enum container_kind kind;
    if (!refill(stream, error))
        return false;
    if (identify(stream->input, &kind)) {
        stream->unpacker = unpacker_create(kind, error);
        return stream->unpacker != NULL;
    }
    if (!load_lz4(&stream->call, error))
        return fail_in(error, "lz4 needs the package liblz4-1");
    stream->call.LZ4F_createDecompressionContext(&stream->lz4, LZ4F_VERSION);
    return stream->lz4 || fail_memory(error);
}

struct stream *stream_create(const struct source *source, struct error *error)
{
    struct stream *stream = calloc(1, sizeof *stream);
    if (!stream) {
        error_set_memory(error);
        return NULL;
    }
    stream->source = *source;
    if (start(stream, error))
        return stream;
    stream_destroy(stream);
    return NULL;
}

void stream_destroy(struct stream *stream)
{
    if (!stream)
        return;
    if (stream->lz4)
        stream->call.LZ4F_freeDecompressionContext(stream->lz4);
    unpacker_destroy(stream->unpacker);
    buffer_deinit(&stream->storage);
    free(stream);
}

/* Sets `size` to the number of bytes written. False once no more can follow. */
static bool step(struct stream *stream, uint8_t *out, size_t *size, struct error *trouble)
{
    struct span *input = &stream->input;
    size_t taken = input->size;
    if (stream->unpacker) {
        const enum step_result result = unpacker_step(stream->unpacker, input, out, size);
        if (result == STEP_NO_MEMORY || result == STEP_WINDOW_TOO_LARGE)
            return fail_to_unpack(result, trouble);
        /* Another frame may follow the end of one. */
        return result == STEP_MORE || (result == STEP_END && input->size < taken);
    }
    if (stream->call.LZ4F_isError(
            stream->call.LZ4F_decompress(stream->lz4, out, size, input->data, &taken, NULL)))
        *size = taken = 0;
    *input = (struct span){input->data + taken, input->size - taken};
    return *size || taken;
}

size_t stream_read(struct stream *stream, uint8_t *out, size_t size, struct error *trouble)
{
    size_t done = 0;
    while (done < size && !stream->has_ended) {
        struct error ignored;
        size_t count = size - done;
        if (stream->input.size == 0 && !refill(stream, &ignored))
            break;
        stream->has_ended = !step(stream, out + done, &count, trouble);
        done += count;
    }
    return done;
}
