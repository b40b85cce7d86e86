/* Random models through the writer, the decoder and lookups, in all four encodings. */
#include "convert/base/text.h"
#include "convert/gsym/decoder.h"
#include "convert/gsym/lookup.h"
#include "convert/gsym/writer.h"
#include "tests/unit/unit.h"

enum { MAX_ROWS = 30, MAX_CALLS = 24, MAX_RANGES = 3, MAX_EXTRAS = 3 };

static const struct gsym_encoding encodings[] = {{1, false}, {1, true}, {2, false}, {2, true}};

struct maker {
    uint64_t state;
    struct gsym_model *model;
};

static void *make_array(struct maker *maker, size_t count, size_t size)
{
    void *items = arena_allocate(&maker->model->arena, count * size);
    expect(items);
    return items;
}

static uint32_t make_name(struct maker *maker)
{
    char name[32];
    format_array(name, "name%u", (uint32_t)random_magnitude(&maker->state, 12));
    return string_table_add(maker->model->names, text_of(name));
}

static uint32_t make_file(struct maker *maker)
{
    static const char *const folders[] = {"", "/", "/usr/include/", "../a b/"};
    char path[64];
    const char *folder = folders[random_below(&maker->state, COUNT_OF(folders))];
    format_array(path, "%s%u.c", folder, (uint32_t)random_magnitude(&maker->state, 9));
    return string_table_add(maker->model->paths, text_of(path));
}

static void make_rows(struct maker *maker, struct gsym_function *function)
{
    const uint32_t wanted = 1 + random_below(&maker->state, MAX_ROWS);
    struct gsym_row row = {0};
    function->rows = make_array(maker, wanted, sizeof row);
    for (uint64_t offset = 0; offset < function->size && function->row_count < wanted;
         offset += 1 + random_magnitude(&maker->state, 8)) {
        row.offset = (uint32_t)offset;
        row.file = row.file && random_below(&maker->state, 3) ? row.file : make_file(maker);
        row.line = random_below(&maker->state, 4) ? row.line + random_below(&maker->state, 20) - 8
                                                  : (uint32_t)random_magnitude(&maker->state, 32);
        function->rows[function->row_count++] = row;
    }
}

/* Adds calls whose ranges lie in `room` and are disjoint. Returns how many ranges there are now. */
static size_t make_calls(struct maker *maker, struct gsym_function *function, size_t range_count,
                         struct gsym_range room, uint32_t depth)
{
    while (function->inline_count < MAX_CALLS && room.size >= 2 && random_below(&maker->state, 3)) {
        struct gsym_inline call = {make_name(maker), make_file(maker),
                                   (uint32_t)random_magnitude(&maker->state, 32), depth, 0};
        do {
            const uint32_t gap = random_below(&maker->state, room.size / 2);
            const uint32_t size = 1 + random_below(&maker->state, room.size / 2);
            function->ranges[range_count + call.range_count++] =
                (struct gsym_range){room.offset + gap, size};
            room = (struct gsym_range){room.offset + gap + size, room.size - gap - size};
        } while (call.range_count < MAX_RANGES && room.size >= 2 && random_below(&maker->state, 2));
        function->inlines[function->inline_count++] = call;
        const size_t chosen = range_count + random_below(&maker->state, call.range_count);
        range_count = make_calls(maker, function, range_count + call.range_count,
                                 function->ranges[chosen], depth + 1);
    }
    return range_count;
}

static struct gsym_function make_function(struct maker *maker, uint64_t start, bool is_merged)
{
    struct gsym_function function = {.start = start, .name = make_name(maker)};
    function.size = 1 + (uint32_t)random_magnitude(&maker->state, 31);
    if (random_below(&maker->state, 5) == 0)
        return function;
    make_rows(maker, &function);
    function.inlines = make_array(maker, MAX_CALLS, sizeof *function.inlines);
    function.ranges = make_array(maker, MAX_CALLS * MAX_RANGES, sizeof *function.ranges);
    make_calls(maker, &function, 0, (struct gsym_range){0, function.size}, 1);
    struct gsym_extras *extras = function.extras = make_array(maker, 1, sizeof *extras);
    *extras = (struct gsym_extras){.sites = make_array(maker, MAX_EXTRAS, sizeof *extras->sites),
                                   .merged = make_array(maker, MAX_EXTRAS, sizeof *extras->merged),
                                   .site_count = random_below(&maker->state, MAX_EXTRAS),
                                   .merged_count =
                                       is_merged ? 0 : random_below(&maker->state, MAX_EXTRAS)};
    for (size_t i = 0; i < extras->site_count; i++) {
        uint32_t *callees = make_array(maker, MAX_EXTRAS, sizeof *callees);
        for (size_t n = 0; n < MAX_EXTRAS; n++)
            callees[n] = make_name(maker);
        extras->sites[i] = (struct gsym_call_site){random_below(&maker->state, function.size),
                                                   callees, random_below(&maker->state, MAX_EXTRAS),
                                                   (uint8_t)random_below(&maker->state, 4)};
    }
    for (size_t i = 0; i < extras->merged_count; i++)
        extras->merged[i] = make_function(maker, start, true);
    return function;
}

static void make_model(struct gsym_model *model, int seed)
{
    struct maker maker = {(uint64_t)seed, model};
    ck_assert(gsym_model_init(model));
    model->base = random_magnitude(&maker.state, 63);
    model->id.size = (uint8_t)random_below(&maker.state, GSYM_V1_MAX_ID_SIZE + 1);
    for (size_t i = 0; i < model->id.size; i++)
        model->id.bytes[i] = (uint8_t)random_bits(&maker.state);
    uint64_t address = model->base;
    for (uint64_t count = 1 + random_magnitude(&maker.state, 10); count; count--) {
        const struct gsym_function function =
            make_function(&maker, address + random_magnitude(&maker.state, 12), false);
        expect(vector_push(&model->functions, function));
        address = gsym_function_end(&function);
    }
}

/* Two models number their strings differently. */
struct pair {
    const struct gsym_model *left, *right;
};

#define SAME(pair, table, one, other)                                                              \
    (strcmp(string_table_get((pair).left->table, one).data,                                        \
            string_table_get((pair).right->table, other).data) == 0)

static void expect_same_function(struct pair pair, const struct gsym_function *left,
                                 const struct gsym_function *right)
{
    expect(left->start == right->start && left->size == right->size);
    expect(SAME(pair, names, left->name, right->name));
    expect(left->row_count == right->row_count && left->inline_count == right->inline_count);
    for (size_t i = 0; i < left->row_count; i++)
        expect(left->rows[i].offset == right->rows[i].offset &&
               left->rows[i].line == right->rows[i].line &&
               SAME(pair, paths, left->rows[i].file, right->rows[i].file));
    size_t ranges = 0;
    for (size_t i = 0; i < left->inline_count; i++) {
        const struct gsym_inline one = left->inlines[i];
        const struct gsym_inline other = right->inlines[i];
        expect(one.depth == other.depth && one.call_line == other.call_line &&
               one.range_count == other.range_count && SAME(pair, names, one.name, other.name) &&
               SAME(pair, paths, one.call_file, other.call_file));
        ranges += one.range_count;
    }
    expect(!ranges || memcmp(left->ranges, right->ranges, ranges * sizeof *left->ranges) == 0);
    const struct gsym_extras one = gsym_function_extras(left);
    const struct gsym_extras other = gsym_function_extras(right);
    expect(one.site_count == other.site_count && one.merged_count == other.merged_count);
    for (size_t i = 0; i < one.site_count; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): sites that are counted exist. */
        expect(one.sites[i].return_offset == other.sites[i].return_offset &&
               one.sites[i].flags == other.sites[i].flags &&
               one.sites[i].callee_count == other.sites[i].callee_count);
        for (size_t n = 0; n < one.sites[i].callee_count; n++)
            expect(SAME(pair, names, one.sites[i].callees[n], other.sites[i].callees[n]));
    }
    for (size_t i = 0; i < one.merged_count; i++)
        expect_same_function(pair, &one.merged[i], &other.merged[i]);
}

static void encode(struct gsym_model *model, struct gsym_encoding encoding, uint32_t threads,
                   struct buffer *out, struct gsym_reader *reader)
{
    CLEANUP(gsym_output_deinit) struct gsym_output output = {0};
    struct pool *pool = pool_create(threads);
    struct error error = {0};
    const bool encoded =
        gsym_encode(model, 0, model->functions.count, encoding, pool, &output, &error);
    pool_destroy(pool);
    *out = (struct buffer){.data = encoded ? gsym_output_join(&output) : NULL, .size = output.size};
    ck_assert_msg(encoded && gsym_reader_init(reader, buffer_span(out), &error), "%s",
                  error.message);
    ck_assert(reader->version == encoding.version && reader->big_endian == encoding.big_endian);
}

START_TEST(model_survives_writing_reading_and_transcoding)
{
    CLEANUP(gsym_model_deinit) struct gsym_model model;
    struct buffer files[COUNT_OF(encodings)];
    struct gsym_reader readers[COUNT_OF(encodings)];
    make_model(&model, _i);
    for (size_t i = 0; i < COUNT_OF(encodings); i++)
        encode(&model, encodings[i], 1, &files[i], &readers[i]);
    for (size_t from = 0; from < COUNT_OF(encodings); from++) {
        CLEANUP(gsym_model_deinit) struct gsym_model read;
        struct error error = {0};
        ck_assert_msg(gsym_model_init(&read) && gsym_decode(&readers[from], &read, &error), "%s",
                      error.message);
        ck_assert(read.base == model.base && build_id_equal(&read.id, &model.id));
        ck_assert_uint_eq(read.functions.count, model.functions.count);
        for (size_t i = 0; i < model.functions.count; i++)
            expect_same_function((struct pair){&model, &read}, &model.functions.items[i],
                                 &read.functions.items[i]);
        for (size_t to = 0; to < COUNT_OF(encodings); to++) {
            CLEANUP(buffer_deinit) struct buffer again;
            encode(&read, encodings[to], 3, &again, &(struct gsym_reader){0});
            expect(again.size == files[to].size && !memcmp(again.data, files[to].data, again.size));
        }
    }
    for (size_t i = 0; i < COUNT_OF(encodings); i++)
        buffer_deinit(&files[i]);
}
END_TEST

static void expect_frame(const struct gsym_model *model, const struct gsym_frame *frame,
                         uint32_t name, uint32_t file, uint32_t line)
{
    char path[64];
    format_array(path, "%s%s%s", frame->directory, frame->directory[0] ? "/" : "", frame->basename);
    expect(strcmp(frame->name, string_table_get(model->names, name).data) == 0);
    expect(strcmp(path, string_table_get(model->paths, file).data) == 0 && frame->line == line);
}

/* Compares a lookup with a plain search of the model, from the outermost frame inwards. */
static void expect_lookup(const struct gsym_model *model, const struct gsym_reader *reader,
                          struct gsym_finder *finder, const struct gsym_function *function,
                          uint32_t offset)
{
    struct gsym_frame frames[MAX_CALLS + 1];
    size_t count = 0;
    expect(gsym_lookup(finder, gsym_place_of(reader, function->start + offset), frames,
                       COUNT_OF(frames), &count) == GSYM_FOUND);
    uint32_t name = function->name;
    const struct gsym_range *range = function->ranges;
    for (size_t i = 0; i < function->inline_count; i++) {
        const struct gsym_inline *call = &function->inlines[i];
        for (size_t n = 0; n < call->range_count; n++, range++) {
            if (offset - range->offset >= range->size)
                continue;
            expect(count > 1);
            expect_frame(model, &frames[--count], name, call->call_file, call->call_line);
            name = call->name;
        }
    }
    struct gsym_row row = {0};
    for (size_t i = 0; i < function->row_count && function->rows[i].offset <= offset; i++)
        row = function->rows[i];
    expect(count == 1);
    expect_frame(model, frames, name, row.file, row.line);
}

START_TEST(lookups_answer_as_the_model_does)
{
    CLEANUP(gsym_model_deinit) struct gsym_model model;
    CLEANUP(buffer_deinit) struct buffer file = {0};
    struct gsym_reader reader;
    uint64_t state = (uint64_t)_i;
    uint64_t previous_end = 0;
    size_t count = 0;
    make_model(&model, _i);
    encode(&model, encodings[(size_t)_i % COUNT_OF(encodings)], 2, &file, &reader);
    struct gsym_finder *finder = gsym_finder_create(&reader);
    VECTOR_EACH (function, &model.functions) {
        expect(function->start == previous_end ||
               gsym_lookup(finder, gsym_place_of(&reader, function->start - 1), NULL, 0, &count) ==
                   GSYM_MISS);
        for (size_t i = 0; i < function->row_count; i++)
            expect_lookup(&model, &reader, finder, function, function->rows[i].offset);
        for (size_t i = 0; i < 20; i++)
            expect_lookup(&model, &reader, finder, function, random_below(&state, function->size));
        previous_end = gsym_function_end(function);
    }
    ck_assert_int_eq(gsym_lookup(finder, gsym_place_of(&reader, previous_end), NULL, 0, &count),
                     GSYM_MISS);
    gsym_finder_destroy(finder);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, model_survives_writing_reading_and_transcoding, 0, 100);
    tcase_add_loop_test(tests, lookups_answer_as_the_model_does, 0, 100);
}
