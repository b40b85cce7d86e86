#include "convert/object/section_data.h"

#include "convert/base/arena.h"
#include "convert/object/codecs.h"
#include "convert/object/relocations.h"

#include <elf.h>
#include <inttypes.h>
#include <limits.h>

enum { COMPRESSION_ZLIB = 1, COMPRESSION_ZSTD = 2 };

#define ZDEBUG_MAGIC "ZLIB"

/* ISA-L counts in 32 bits, and input is given back between calls. */
#define MAX_STEP (8 * MIB)

/* Inflation copies from as far back as this in what it has already written. */
#define HISTORY_SIZE (64 * KIB)

/* So much finished output is kept for reuse. */
#define SPARE_SIZE (6 * MIB)

static bool read_compression_header(struct section_data *data, uint32_t *type, uint64_t *size)
{
    const size_t word = data->object->address_size;
    const bool zdebug = data->section->packing == PACKING_ZDEBUG;
    struct cursor cursor = cursor_at(data->bytes, 0, zdebug || data->object->big_endian);
    if (zdebug) {
        cursor_skip(&cursor, strlen(ZDEBUG_MAGIC));
        const bool known =
            !cursor.failed && memcmp(data->bytes.data, ZDEBUG_MAGIC, strlen(ZDEBUG_MAGIC)) == 0;
        *type = known ? COMPRESSION_ZLIB : 0;
        *size = cursor_u64(&cursor);
    } else {
        *type = cursor_u32(&cursor);
        cursor_skip(&cursor, word - sizeof(Elf32_Word)); /* reserved */
        *size = cursor_uint(&cursor, word);
        cursor_skip(&cursor, word); /* alignment */
    }
    data->packed = (struct span){cursor.at, cursor_left(&cursor)};
    data->packed_released = cursor.at;
    return !cursor.failed;
}

static bool start_inflating(struct section_data *data, struct error *error)
{
    uint32_t type;
    uint64_t size;
    if (!read_compression_header(data, &type, &size))
        return fail(error, ERROR_DAMAGED, "its compression header is cut short");
    if (type != COMPRESSION_ZLIB && type != COMPRESSION_ZSTD)
        return fail(error, ERROR_DAMAGED, "unknown compression type %u", type);
    if (size > MAX_INFLATED_SIZE ||
        size > MAX(EXPANSION_ALLOWANCE, data->packed.size * MAX_EXPANSION_RATIO))
        return fail(error, ERROR_LIMIT,
                    "%zu bytes claim to inflate to %" PRIu64 "; the limits are %" PRIu64
                    " GiB and %d times the size",
                    data->packed.size, size, MAX_INFLATED_SIZE / GIB, MAX_EXPANSION_RATIO);
    data->bytes.size = size;
    if (type == COMPRESSION_ZSTD) {
        if (!libzstd_load(error))
            return false;
        data->zstd = libzstd.ZSTD_createDCtx();
        return data->zstd || fail_memory(error);
    }
    if (!libisal_load(error) || !libdeflate_load(error))
        return false;
    data->zlib = malloc(sizeof *data->zlib);
    if (!data->zlib)
        return fail_memory(error);
    libisal.isal_inflate_init(data->zlib);
    data->checksum = libdeflate.libdeflate_adler32(0, NULL, 0);
    return true;
}

bool section_data_init(struct section_data *data, const struct object *object,
                       const struct section *section, struct error *error)
{
    *data = (struct section_data){
        .bytes = object_bytes(object, *section),
        .object = object,
        .section = section,
        .needs_relocation = elf_needs_relocation(object, section),
    };
    const bool is_packed = section->size && section->packing != PACKING_NONE;
    if (is_packed && !start_inflating(data, error))
        return false;
    if (is_packed || data->needs_relocation) {
        data->pages = pages_allocate(data->bytes.size);
        if (!data->pages)
            return fail_memory(error);
        data->bytes.data = data->pages;
    } else {
        data->ready = data->bytes.size;
    }
    data->released = data->bytes.data;
    return true;
}

static void stop_inflating(struct section_data *data)
{
    free(data->zlib);
    if (data->zstd)
        libzstd.ZSTD_freeDCtx(data->zstd);
    data->zlib = NULL;
    data->zstd = NULL;
}

void section_data_deinit(struct section_data *data)
{
    stop_inflating(data);
    pages_free(data->pages, data->bytes.size);
    *data = (struct section_data){0};
}

static bool fail_to_inflate(struct error *error)
{
    return fail(error, ERROR_DAMAGED, "its compressed data is damaged");
}

/* False unless it announces deflate with no dictionary. */
static bool read_zlib_header(struct inflate_state *state)
{
    struct isal_zlib_header header = {0};
    return libisal.isal_read_zlib_header(state, &header) == ISAL_DECOMP_OK && !header.dict_flag;
}

/* It follows the deflated data, of which ISA-L has read some bytes too many. */
static bool has_right_checksum(const struct section_data *data)
{
    const struct span section = object_bytes(data->object, *data->section);
    const size_t end = (size_t)(data->zlib->next_in - section.data) -
                       (size_t)data->zlib->read_in_length / CHAR_BIT;
    struct cursor cursor = cursor_at(section, end, true);
    return cursor_u32(&cursor) == data->checksum && !cursor.failed;
}

/* Inflates at most `room` bytes. It fails if the stream is damaged or has stopped short. */
static bool inflate_step(struct section_data *data, size_t room, struct error *error)
{
    ZSTD_inBuffer in = {data->packed.data, MIN(data->packed.size, GIB), 0};
    ZSTD_outBuffer out = {data->pages + data->ready, room, 0};
    bool sound;
    if (data->zstd) {
        const size_t status = libzstd.ZSTD_decompressStream(data->zstd, &out, &in);
        if (libzstd.ZSTD_getErrorCode(status) == ZSTD_error_memory_allocation)
            return fail_memory(error);
        sound = !libzstd.ZSTD_isError(status);
    } else {
        struct inflate_state *state = data->zlib;
        const bool has_begun = state->next_in != NULL;
        state->next_in = (uint8_t *)in.src;
        state->avail_in = (uint32_t)in.size;
        state->next_out = out.dst;
        state->avail_out = (uint32_t)out.size;
        sound =
            (has_begun || read_zlib_header(state)) && libisal.isal_inflate(state) == ISAL_DECOMP_OK;
        in.pos = in.size - state->avail_in;
        out.pos = out.size - state->avail_out;
        /* ISA-L could do this itself, but takes three times as long. */
        data->checksum = libdeflate.libdeflate_adler32(data->checksum, out.dst, out.pos);
        if (data->ready + out.pos == data->bytes.size)
            sound = sound && state->block_state == ISAL_BLOCK_FINISH && has_right_checksum(data);
    }
    if (!sound)
        return fail_to_inflate(error);
    data->packed = (struct span){data->packed.data + in.pos, data->packed.size - in.pos};
    data->ready += out.pos;
    if (data->object->source.is_mapping)
        data->packed_released = pages_release(data->packed_released, data->packed.data);
    return in.pos || out.pos || fail_to_inflate(error);
}

/* libdeflate is faster than ISA-L, but cannot stop halfway. */
static bool inflate_at_once(struct section_data *data, struct error *error)
{
    struct libdeflate_decompressor *decompressor = libdeflate.libdeflate_alloc_decompressor();
    if (!decompressor)
        return fail_memory(error);
    const enum libdeflate_result result = libdeflate.libdeflate_zlib_decompress(
        decompressor, data->packed.data, data->packed.size, data->pages, data->bytes.size, NULL);
    libdeflate.libdeflate_free_decompressor(decompressor);
    if (result != LIBDEFLATE_SUCCESS)
        return fail_to_inflate(error);
    data->ready = data->bytes.size;
    if (data->object->source.is_mapping)
        pages_release(data->packed.data, data->packed.data + data->packed.size);
    return true;
}

bool section_data_advance(struct section_data *data, size_t step, struct error *error)
{
    const size_t left = data->bytes.size - data->ready;
    const size_t goal = data->ready + (data->needs_relocation ? left : MIN(step, left));
    if (left == 0)
        return true;
    if (data->section->packing == PACKING_NONE) {
        memcpy(data->pages, object_bytes(data->object, *data->section).data, left);
        data->ready = goal;
    }
    const bool wants_all = goal - data->ready == data->bytes.size;
    if (wants_all && !data->zstd && !inflate_at_once(data, error))
        return false;
    while (data->ready < goal)
        if (!inflate_step(data, MIN(goal - data->ready, MAX_STEP), error))
            return false;
    if (data->ready == data->bytes.size)
        stop_inflating(data);
    return !data->needs_relocation ||
           elf_relocate(data->object, data->section, data->pages, data->bytes.size, error);
}

bool section_data_load(struct section_data *data, const struct object *object,
                       const struct section *section, struct error *error)
{
    return section_data_init(data, object, section, error) &&
           section_data_advance(data, SIZE_MAX, error);
}

void section_data_release(struct section_data *data, size_t offset)
{
    if (!data->pages && data->object->source.is_mapping)
        data->released = pages_release(data->released, data->bytes.data + offset);
}

void section_data_release_others(const struct section_data *data)
{
    const struct source *source = &data->object->source;
    if (!source->is_mapping || data->section->size == 0)
        return;
    const struct span own = object_bytes(data->object, *data->section);
    pages_release(source->memory, own.data);
    pages_release(own.data + own.size, source->memory + source->size);
}

void section_data_recycle(struct section_data *data, size_t offset)
{
    /* A reader that was far behind leaves more than the next steps can use. */
    if (offset > SPARE_SIZE)
        data->released = pages_release(data->released, data->pages + offset - SPARE_SIZE);
    const size_t from = (size_t)(data->released - data->bytes.data);
    const size_t to = MAX(align_up(data->ready, HUGE_PAGE_SIZE), data->recycled_end);
    if (from + HUGE_PAGE_SIZE + HISTORY_SIZE > offset || to >= data->bytes.size ||
        to - data->ready >= HUGE_PAGE_SIZE)
        return;
    pages_move(data->pages + from, data->pages + to, HUGE_PAGE_SIZE);
    data->released += HUGE_PAGE_SIZE;
    data->recycled_end = to + HUGE_PAGE_SIZE;
}
