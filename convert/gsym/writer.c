#include "convert/gsym/writer.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/gsym/format.h"
#include "convert/gsym/record_writer.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PREFETCH_DISTANCE = 2 };

/* The order of a file's pieces. A batch of records follows for each FUNCTIONS_PER_BATCH. */
enum { PIECE_TABLES, PIECE_STRINGS, PIECE_FIRST_BATCH };

struct encoder_thread {
    _Alignas(CACHE_LINE_SIZE) struct record_writer writer;
    struct arena arena;
};

struct encoder {
    struct gsym_model *model;
    const struct gsym_function *functions;
    size_t count;
    struct gsym_encoding encoding;
    struct gsym_output *output;
    struct gsym_numbering numbering;
    uint64_t *record_offsets; /* within their batches */
    struct encoder_thread threads[POOL_MAX_THREADS];
};

static struct span encode_batch(const struct encoder *encoder, size_t batch,
                                struct encoder_thread *thread)
{
    struct buffer *out = &thread->writer.out;
    out->size = 0;
    out->big_endian = encoder->encoding.big_endian;
    const size_t end = MIN((batch + 1) * FUNCTIONS_PER_BATCH, encoder->count);
    for (size_t i = batch * FUNCTIONS_PER_BATCH; i < end; i++) {
        const struct gsym_function *soon = &encoder->functions[MIN(i + PREFETCH_DISTANCE, end - 1)];
        __builtin_prefetch(soon->rows);
        __builtin_prefetch(soon->inlines);
        __builtin_prefetch(soon->ranges);
        encoder->record_offsets[i] = out->size;
        write_record(&thread->writer, &encoder->numbering, &encoder->functions[i]);
        if (i + 1 < encoder->count)
            buffer_align(out, GSYM_RECORD_ALIGNMENT);
    }
    return out->failed ? (struct span){0}
                       : (struct span){arena_copy(&thread->arena, out->data, out->size), out->size};
}

static void encode_piece(void *context, size_t index, uint32_t thread)
{
    struct encoder *encoder = context;
    encoder->output->pieces.items[PIECE_FIRST_BATCH + index] =
        encode_batch(encoder, index, &encoder->threads[thread]);
}

struct layout {
    size_t address_width;
    size_t word; /* the size of record and string offsets */
    struct {
        uint64_t offset;
        uint64_t size;
    } parts[GSYM_PART_COUNT];
    uint64_t end;
};

/* The order of the parts, in the file and in a version 2 directory. */
static const enum gsym_part part_order[] = {GSYM_PART_ID,      GSYM_PART_ADDRESSES,
                                            GSYM_PART_OFFSETS, GSYM_PART_FILES,
                                            GSYM_PART_STRINGS, GSYM_PART_RECORDS};

static void place_part(struct layout *layout, enum gsym_part part, size_t alignment, uint64_t size)
{
    layout->parts[part].offset = align_up(layout->end, alignment);
    layout->parts[part].size = size;
    layout->end = layout->parts[part].offset + size;
}

static struct layout plan_layout(const struct encoder *encoder)
{
    const struct gsym_model *model = encoder->model;
    struct layout layout = {.address_width = 1,
                            .word = encoder->numbering.string_offset_size,
                            .end = GSYM_V1_HEADER_SIZE};
    const uint64_t last = encoder->functions[encoder->count - 1].start - model->base;
    while (layout.address_width < sizeof last && last >> (8 * layout.address_width))
        layout.address_width *= 2;
    if (encoder->encoding.version == 2) {
        layout.end = GSYM_V2_HEADER_SIZE +
                     (COUNT_OF(part_order) + (model->id.size != 0)) * GSYM_V2_ENTRY_SIZE;
        place_part(&layout, GSYM_PART_ID, 1, model->id.size);
    }
    uint64_t records_size = 0;
    for (size_t piece = PIECE_FIRST_BATCH; piece < encoder->output->pieces.count; piece++)
        records_size += encoder->output->pieces.items[piece].size;
    place_part(&layout, GSYM_PART_ADDRESSES, layout.address_width,
               encoder->count * layout.address_width);
    place_part(&layout, GSYM_PART_OFFSETS, layout.word, encoder->count * layout.word);
    place_part(&layout, GSYM_PART_FILES, sizeof(uint32_t),
               sizeof(uint32_t) + (encoder->numbering.files.count + 1) * 2 * layout.word);
    place_part(&layout, GSYM_PART_STRINGS, 1, encoder->numbering.strings_size);
    place_part(&layout, GSYM_PART_RECORDS, GSYM_RECORD_ALIGNMENT, records_size);
    return layout;
}

static void write_directory_entry(struct buffer *out, const struct layout *layout,
                                  enum gsym_part part)
{
    buffer_uint(out, sizeof(uint32_t), part);
    buffer_uint(out, sizeof(uint64_t), layout->parts[part].offset);
    buffer_uint(out, sizeof(uint64_t), layout->parts[part].size);
}

static void write_header(struct buffer *out, const struct encoder *encoder,
                         const struct layout *layout)
{
    const struct build_id *id = &encoder->model->id;
    const bool is_first_version = encoder->encoding.version == 1;
    buffer_uint(out, sizeof(uint32_t), GSYM_MAGIC);
    buffer_uint(out, sizeof(uint16_t), encoder->encoding.version);
    buffer_uint(out, sizeof(uint8_t), layout->address_width);
    buffer_uint(out, sizeof(uint8_t), is_first_version ? id->size : 0);
    buffer_uint(out, sizeof(uint64_t), encoder->model->base);
    buffer_uint(out, sizeof(uint32_t), encoder->count);
    if (is_first_version) {
        buffer_uint(out, sizeof(uint32_t), layout->parts[GSYM_PART_STRINGS].offset);
        buffer_uint(out, sizeof(uint32_t), layout->parts[GSYM_PART_STRINGS].size);
        buffer_append(out, id->bytes, GSYM_V1_MAX_ID_SIZE);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(part_order); i++)
        if (layout->parts[part_order[i]].size)
            write_directory_entry(out, layout, part_order[i]);
    write_directory_entry(out, layout, GSYM_PART_END);
    buffer_append(out, id->bytes, id->size);
}

static void write_tables(struct buffer *out, const struct encoder *encoder,
                         const struct layout *layout)
{
    buffer_align(out, layout->address_width);
    for (size_t i = 0; i < encoder->count; i++)
        buffer_uint(out, layout->address_width, encoder->functions[i].start - encoder->model->base);
    buffer_align(out, layout->word);
    uint64_t batch_start =
        encoder->encoding.version == 1 ? layout->parts[GSYM_PART_RECORDS].offset : 0;
    for (size_t i = 0; i < encoder->count; i++) {
        buffer_uint(out, layout->word, batch_start + encoder->record_offsets[i]);
        if ((i + 1) % FUNCTIONS_PER_BATCH == 0)
            batch_start +=
                encoder->output->pieces.items[PIECE_FIRST_BATCH + i / FUNCTIONS_PER_BATCH].size;
    }
    buffer_uint(out, sizeof(uint32_t), encoder->numbering.files.count + 1);
    buffer_uint(out, layout->word, 0);
    buffer_uint(out, layout->word, 0);
    VECTOR_EACH (file, &encoder->numbering.files) {
        buffer_uint(out, layout->word, encoder->numbering.name_offsets[file->directory]);
        buffer_uint(out, layout->word, encoder->numbering.name_offsets[file->basename]);
    }
}

static bool encode(struct encoder *encoder, struct pool *pool, struct error *error)
{
    struct gsym_output *output = encoder->output;
    encoder->record_offsets = calloc(encoder->count, sizeof *encoder->record_offsets);
    if (!encoder->record_offsets ||
        !gsym_number(encoder->model, encoder->functions, encoder->count, pool, &output->arena,
                     &encoder->numbering) ||
        !vector_resize(&output->pieces,
                       PIECE_FIRST_BATCH + batch_count(encoder->count, FUNCTIONS_PER_BATCH)))
        return fail_memory(error);
    output->pieces.items[PIECE_STRINGS] = encoder->numbering.strings;
    pool_for(pool, 0, output->pieces.count - PIECE_FIRST_BATCH, encode_piece, encoder);
    for (uint32_t thread = 0; thread < pool_threads(pool); thread++)
        if (encoder->threads[thread].writer.too_large)
            return fail(error, ERROR_LIMIT,
                        "a function's record is larger than GSYM's limit of 4 GiB");

    const struct layout layout = plan_layout(encoder);
    if (encoder->encoding.version == 1 && layout.end > UINT32_MAX)
        return fail(error, ERROR_LIMIT,
                    "the result is %" PRIu64
                    " bytes, and GSYM version 1 holds at most 4 GiB; use --gsym-version 2",
                    layout.end);
    CLEANUP(buffer_deinit) struct buffer tables = {.big_endian = encoder->encoding.big_endian};
    write_header(&tables, encoder, &layout);
    write_tables(&tables, encoder, &layout);
    output->pieces.items[PIECE_TABLES] =
        (struct span){arena_copy(&output->arena, tables.data, tables.size), tables.size};
    output->size = layout.end;
    VECTOR_EACH (piece, &output->pieces)
        if (!piece->data || tables.failed)
            return fail_memory(error);
    return true;
}

bool gsym_encode(struct gsym_model *model, size_t first, size_t count,
                 struct gsym_encoding encoding, struct pool *pool, struct gsym_output *output,
                 struct error *error)
{
    *output = (struct gsym_output){0};
    if (count == 0)
        return fail(error, ERROR_NOT_FOUND, "no functions to encode");
    if (count > UINT32_MAX)
        return fail(error, ERROR_LIMIT, "more functions than GSYM can count");
    if (encoding.version == 1 && model->id.size > GSYM_V1_MAX_ID_SIZE)
        return fail(
            error, ERROR_LIMIT,
            "its build ID has %u bytes, and GSYM version 1 holds at most %d; use --gsym-version 2",
            model->id.size, GSYM_V1_MAX_ID_SIZE);
    struct encoder encoder = {.model = model,
                              .functions = model->functions.items + first,
                              .count = count,
                              .encoding = encoding,
                              .output = output,
                              .numbering.string_offset_size =
                                  encoding.version == 1 ? sizeof(uint32_t) : sizeof(uint64_t)};
    const bool encoded = encode(&encoder, pool, error);
    for (uint32_t thread = 0; thread < pool_threads(pool); thread++) {
        record_writer_deinit(&encoder.threads[thread].writer);
        arena_adopt(&output->arena, &encoder.threads[thread].arena);
    }
    gsym_numbering_deinit(&encoder.numbering);
    free(encoder.record_offsets);
    return encoded;
}

void gsym_output_deinit(struct gsym_output *output)
{
    vector_deinit(&output->pieces);
    arena_deinit(&output->arena);
}

/* Writes at most IOV_MAX pieces. One large write lets the kernel use large pages for the file. */
static bool write_pieces(int descriptor, const struct span *pieces, size_t count)
{
    struct iovec parts[IOV_MAX];
    for (size_t i = 0; i < count; i++)
        parts[i] = (struct iovec){(void *)pieces[i].data, pieces[i].size};
    const ssize_t written = TEMP_FAILURE_RETRY(writev(descriptor, parts, (int)count));
    if (written < 0)
        return false;
    /* A short write leaves a rest. */
    size_t ahead = (size_t)written;
    for (size_t i = 0; i < count; i++) {
        const size_t done = MIN(ahead, pieces[i].size);
        ahead -= done;
        if (!write_all(descriptor, pieces[i].data + done, pieces[i].size - done))
            return false;
    }
    return true;
}

bool gsym_output_write(const struct gsym_output *output, int descriptor)
{
    for (size_t first = 0; first < output->pieces.count; first += IOV_MAX)
        if (!write_pieces(descriptor, output->pieces.items + first,
                          MIN(output->pieces.count - first, (size_t)IOV_MAX)))
            return false;
    return true;
}

uint8_t *gsym_output_join(const struct gsym_output *output)
{
    uint8_t *bytes = malloc(output->size);
    uint8_t *at = bytes;
    if (bytes)
        VECTOR_EACH (piece, &output->pieces)
            at = mempcpy(at, piece->data, piece->size);
    return bytes;
}
