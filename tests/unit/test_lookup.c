/*
 * Lookups against a plain decoder, in random files that no converter would write: calls overlap and
 * stray from their parents, rows share an offset, and functions share a start or have no size.
 */
#include "convert/base/buffer.h"
#include "convert/gsym/lookup.h"
#include "tests/unit/unit.h"

#include <pthread.h>
#include <sys/mman.h>

enum { BASE = 0x1000, FILES = 6, STRINGS = 200, MAX_CODE = 300, MAX_FRAMES = 16, THREADS = 4 };

/* The linker sends the product's calls here. */
static _Thread_local size_t allocations;
static bool refuses_mappings;

#define WRAP(function, parameters, arguments, result)                                              \
    void *real_##function parameters __asm__("__real_" #function);                                 \
    void *wrap_##function parameters __asm__("__wrap_" #function);                                 \
    void *wrap_##function parameters                                                               \
    {                                                                                              \
        allocations++;                                                                             \
        return (result) ?: real_##function arguments; /* NOLINT(bugprone-macro-parentheses) */     \
    }
WRAP(malloc, (size_t size), (size), NULL)
WRAP(calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(realloc, (void *old, size_t size), (old, size), NULL)
WRAP(mmap64, (void *at, size_t size, int access, int flags, int file, off_t offset),
     (at, size, access, flags, file, offset), refuses_mappings ? MAP_FAILED : NULL)

static void write_lines(struct buffer *out, uint64_t *state)
{
    const int64_t smallest = (int64_t)random_below(state, 20) - 12;
    buffer_sleb(out, smallest);
    buffer_sleb(out, smallest + 8 + (int64_t)random_magnitude(state, 10));
    buffer_uleb(out, random_magnitude(state, 20));
    for (uint64_t left = random_magnitude(state, 7); left; left--) {
        const uint32_t opcode = 1 + random_below(state, random_below(state, 2) ? 3 : 255);
        buffer_byte(out, (uint8_t)opcode);
        if (opcode == GSYM_LINE_SET_FILE)
            buffer_uleb(out, random_below(state, FILES));
        if (opcode == GSYM_LINE_ADVANCE_ADDRESS)
            buffer_uleb(out, random_magnitude(state, 6));
        if (opcode == GSYM_LINE_ADVANCE_LINE)
            buffer_sleb(out, (int64_t)random_magnitude(state, 18) - 1000);
    }
    buffer_byte(out, GSYM_LINE_END);
}

static void write_node(struct buffer *out, uint64_t *state, uint32_t depth)
{
    const uint32_t range_count = 1 + random_below(state, 3);
    buffer_uleb(out, range_count);
    for (uint32_t i = 0; i < range_count; i++) {
        buffer_uleb(out, random_magnitude(state, i ? 8 : 4));
        buffer_uleb(out, random_below(state, 30) ? random_below(state, MAX_CODE >> depth / 2)
                                                 : UINT64_MAX);
    }
    const bool has_children = random_below(state, 8) > depth;
    buffer_byte(out, has_children);
    buffer_uint(out, 4, random_below(state, STRINGS));
    buffer_uleb(out, random_below(state, FILES));
    buffer_uleb(out, random_magnitude(state, 20));
    for (uint32_t left = has_children ? random_below(state, 4) : 0; left; left--)
        write_node(out, state, depth + 1);
    if (has_children)
        buffer_byte(out, 0);
}

static void write_record(struct buffer *out, uint64_t *state)
{
    buffer_uint(out, 4, random_below(state, 10) ? random_below(state, MAX_CODE) : 0);
    buffer_uint(out, 4, random_below(state, STRINGS));
    for (uint32_t type = GSYM_ITEM_LINES; type <= GSYM_ITEM_INLINES; type++) {
        CLEANUP(buffer_deinit) struct buffer item = {.big_endian = out->big_endian};
        if (random_below(state, 10) == 0)
            continue;
        if (type == GSYM_ITEM_LINES)
            write_lines(&item, state);
        else
            write_node(&item, state, 0);
        buffer_uint(out, 4, type);
        buffer_uint(out, 4, item.size);
        buffer_append(out, item.data, item.size);
    }
    buffer_uint(out, 8, GSYM_ITEM_END);
}

struct sample {
    struct buffer bytes;
    size_t first_record;
    uint32_t code_size;
    struct gsym_reader reader;
    struct gsym_finder *finder;
};

static void sample_deinit(struct sample *sample)
{
    gsym_finder_destroy(sample->finder);
    buffer_deinit(&sample->bytes);
}

/* Version 1. The functions take turns at the records, so there may be fewer of those. */
static void write_sample(struct sample *sample, uint64_t state, uint32_t count,
                         uint32_t record_count)
{
    const size_t width = (size_t)4 << random_below(&state, 2);
    const size_t strings = GSYM_V1_HEADER_SIZE + count * (width + 4) + 4 + FILES * 8;
    *sample = (struct sample){.bytes.big_endian = random_below(&state, 2),
                              .first_record = strings + STRINGS};
    struct buffer *out = &sample->bytes;
    const uint64_t header[][2] = {{4, GSYM_MAGIC}, {2, 1},     {1, width},   {1, 0},
                                  {8, BASE},       {4, count}, {4, strings}, {4, STRINGS},
                                  {8, 0},          {8, 0},     {4, 0}};
    for (size_t i = 0; i < COUNT_OF(header); i++)
        buffer_uint(out, header[i][0], header[i][1]);
    for (uint32_t i = 0; i < count; i++) {
        sample->code_size += random_below(&state, 4) ? random_below(&state, MAX_CODE) : 0;
        buffer_uint(out, width, sample->code_size);
    }
    sample->code_size += MAX_CODE;
    CLEANUP(buffer_deinit) struct buffer records = {.big_endian = out->big_endian};
    const size_t offsets = out->size;
    for (uint32_t i = 0; i < record_count; i++) {
        buffer_uint(out, 4, sample->first_record + records.size);
        write_record(&records, &state);
    }
    for (uint32_t i = record_count; i < count; i++)
        buffer_uint(out, 4,
                    load_uint(out->data + offsets + i % record_count * 4, 4, out->big_endian));
    buffer_uint(out, 4, FILES);
    for (uint32_t i = 0; i < 2 * FILES; i++)
        buffer_uint(out, 4, i < 2 ? 0 : random_below(&state, STRINGS));
    for (uint32_t i = 0; i < STRINGS; i++)
        buffer_byte(out, i % 10 == 0 || i == STRINGS - 1 ? 0 : 'a' + random_below(&state, 26));
    buffer_append(out, records.data, records.size);
}

static void open_sample(struct sample *sample)
{
    struct error error = {0};
    ck_assert_msg(gsym_reader_init(&sample->reader, buffer_span(&sample->bytes), &error), "%s",
                  error.message);
    sample->finder = gsym_finder_create(&sample->reader);
    ck_assert(sample->finder);
}

struct answer {
    enum gsym_lookup_status status;
    size_t count;
    struct gsym_frame frames[MAX_FRAMES]; /* innermost first */
};

static const char *plain_string(const struct gsym_reader *reader, uint64_t offset)
{
    return (const char *)reader->strings.data + offset;
}

static void plain_set_line(const struct gsym_reader *reader, uint64_t file, uint64_t line,
                           struct gsym_frame *frame)
{
    struct cursor entry = cursor_at(reader->files, file * 8, reader->big_endian);
    frame->directory = plain_string(reader, cursor_u32(&entry));
    frame->basename = plain_string(reader, cursor_u32(&entry));
    frame->line = (uint32_t)line;
}

static void plain_lines(const struct gsym_reader *reader, struct cursor item, uint64_t offset,
                        struct gsym_frame *frame)
{
    const int64_t smallest = cursor_sleb(&item);
    const int64_t step_count = cursor_sleb(&item) - smallest + 1;
    int64_t line = (int64_t)cursor_uleb(&item);
    uint64_t file = 1;
    uint64_t at = 0;
    for (int64_t opcode; (opcode = cursor_u8(&item)) != GSYM_LINE_END;) {
        if (opcode == GSYM_LINE_SET_FILE) {
            file = cursor_uleb(&item);
            continue;
        }
        if (opcode == GSYM_LINE_ADVANCE_LINE) {
            line += cursor_sleb(&item);
            continue;
        }
        if (opcode == GSYM_LINE_ADVANCE_ADDRESS) {
            at += cursor_uleb(&item);
        } else {
            line += smallest + (opcode - GSYM_LINE_FIRST_SPECIAL) % step_count;
            at += (uint64_t)((opcode - GSYM_LINE_FIRST_SPECIAL) / step_count);
        }
        if (at <= offset)
            plain_set_line(reader, file, (uint64_t)line, frame);
    }
}

/* Reads a node with all below it. It is followed if it `may_hold` the offset, and does. */
static bool plain_node(const struct gsym_reader *reader, struct cursor *tree, uint64_t base,
                       uint64_t offset, bool may_hold, struct answer *answer)
{
    uint64_t first = 0;
    bool holds = false;
    const uint64_t range_count = cursor_uleb(tree);
    for (uint64_t i = 0; i < range_count; i++) {
        const uint64_t start = base + cursor_uleb(tree);
        const uint64_t size = cursor_uleb(tree);
        first = i ? first : start;
        holds |= may_hold && start <= offset && offset - start < size;
    }
    const bool has_children = cursor_u8(tree);
    const char *name = plain_string(reader, cursor_u32(tree));
    const uint64_t file = cursor_uleb(tree);
    const uint64_t line = cursor_uleb(tree);
    if (holds && file) {
        memmove(answer->frames + 1, answer->frames, answer->count++ * sizeof *answer->frames);
        plain_set_line(reader, file, line, &answer->frames[1]);
        answer->frames[0].name = name;
    }
    for (bool is_open = holds; has_children && *tree->at;)
        is_open &= !plain_node(reader, tree, first, offset, is_open, answer);
    cursor_skip(tree, has_children);
    return holds;
}

static struct answer plain_lookup(const struct gsym_reader *reader, uint64_t address)
{
    uint64_t start = 0;
    for (size_t i = 0; i < reader->function_count && gsym_reader_start(reader, i) <= address; i++)
        start = gsym_reader_start(reader, i);
    for (size_t i = 0; i < reader->function_count; i++) {
        struct cursor cursor = gsym_reader_record(reader, i);
        struct gsym_record record;
        if (gsym_reader_start(reader, i) != start || !gsym_record_read(reader, &cursor, &record) ||
            (record.size && address - start >= record.size))
            continue;
        struct answer answer = {GSYM_FOUND, 1, {{plain_string(reader, record.name), "", "", 0}}};
        if (!record.items[GSYM_ITEM_LINES].at)
            return answer;
        plain_lines(reader, record.items[GSYM_ITEM_LINES], address - start, answer.frames);
        if (record.items[GSYM_ITEM_INLINES].at)
            plain_node(reader, &record.items[GSYM_ITEM_INLINES], 0, address - start, true, &answer);
        return answer;
    }
    return (struct answer){.status = GSYM_MISS};
}

static struct answer walk(const struct gsym_reader *reader, uint64_t address)
{
    const struct gsym_place place = gsym_place_of(reader, address);
    struct gsym_record record;
    struct answer answer = {.status = gsym_record_at(reader, place, &record)};
    if (answer.status == GSYM_FOUND)
        answer.status = gsym_record_frames(reader, &record, place.offset, answer.frames, MAX_FRAMES,
                                           &answer.count);
    return answer;
}

/* With room for a random number of frames, past which nothing may be stored. */
static void expect_answer(const struct sample *sample, struct gsym_place place,
                          const struct answer *wanted, uint64_t *state)
{
    struct answer got = {0};
    const size_t capacity = random_below(state, 2) ? MAX_FRAMES : random_below(state, 4);
    got.status = gsym_lookup(sample->finder, place, got.frames, capacity, &got.count);
    expect(got.status == wanted->status && got.count == wanted->count);
    expect(capacity == MAX_FRAMES || !got.frames[capacity].name);
    for (size_t i = 0; i < MIN(capacity, got.count); i++)
        expect(got.frames[i].name == wanted->frames[i].name &&
               got.frames[i].line == wanted->frames[i].line &&
               strcmp(got.frames[i].directory, wanted->frames[i].directory) == 0 &&
               strcmp(got.frames[i].basename, wanted->frames[i].basename) == 0);
    const char *name = gsym_function_name(sample->finder, place);
    if (got.status == GSYM_MISS)
        expect(!name);
    if (got.status == GSYM_FOUND && got.count <= MAX_FRAMES)
        expect(name == wanted->frames[got.count - 1].name);
}

static uint64_t random_address(const struct sample *sample, uint64_t *state)
{
    return BASE - 2 + random_below(state, sample->code_size);
}

static void expect_plain_answers(const struct sample *sample, uint64_t state, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const uint64_t address = random_address(sample, &state);
        const struct answer wanted = plain_lookup(&sample->reader, address);
        expect_answer(sample, gsym_place_of(&sample->reader, address), &wanted, &state);
    }
}

START_TEST(walks_and_indexes_answer_as_a_plain_decoder_does_and_allocate_nothing)
{
    CLEANUP(sample_deinit) struct sample sample;
    uint64_t state = (uint64_t)_i;
    write_sample(&sample, state, 20, 20);
    open_sample(&sample);
    const size_t first_size = gsym_finder_size(sample.finder);
    const size_t first_allocations = allocations;
    for (uint64_t address = BASE - 2; address < BASE + sample.code_size; address++) {
        const struct answer wanted = plain_lookup(&sample.reader, address);
        const struct answer walked = walk(&sample.reader, address);
        expect_answer(&sample, gsym_place_of(&sample.reader, address), &wanted, &state);
        expect_answer(&sample, gsym_place_of(&sample.reader, address), &walked, &state);
    }
    ck_assert_uint_eq(allocations, first_allocations);
    ck_assert_uint_gt(first_allocations, 0);
    ck_assert_uint_gt(gsym_finder_size(sample.finder), first_size + 1000);
}
END_TEST

START_TEST(an_index_changes_no_answer_in_a_damaged_file)
{
    CLEANUP(sample_deinit) struct sample sample;
    uint64_t state = (uint64_t)_i;
    write_sample(&sample, state, 10, 10);
    const size_t first = _i % 4 ? sample.first_record : GSYM_V1_HEADER_SIZE;
    for (size_t i = 0; i < 20; i++) {
        const size_t place = first + random_below(&state, (uint32_t)(sample.bytes.size - first));
        sample.bytes.data[place] = (uint8_t)random_bits(&state);
    }
    if (!gsym_reader_init(&sample.reader, buffer_span(&sample.bytes), &(struct error){0}))
        return;
    open_sample(&sample);
    for (size_t i = 0; i < 2000; i++) {
        const uint64_t address = random_address(&sample, &state);
        const struct answer walked = walk(&sample.reader, address);
        expect_answer(&sample, gsym_place_of(&sample.reader, address), &walked, &state);
    }
}
END_TEST

START_TEST(looking_ahead_gives_each_address_its_place)
{
    CLEANUP(sample_deinit) struct sample sample;
    uint64_t state = (uint64_t)_i;
    write_sample(&sample, state, 1 + (uint32_t)_i, 1 + (uint32_t)_i);
    open_sample(&sample);
    for (size_t count = 1; count <= GSYM_GROUP_SIZE; count++) {
        uint64_t addresses[count];
        struct gsym_place places[GSYM_GROUP_SIZE];
        for (size_t i = 0; i < count; i++)
            addresses[i] = i % 5 == 4 ? random_bits(&state) : random_address(&sample, &state);
        gsym_look_ahead(sample.finder, addresses, count, places);
        for (size_t i = 0; i < count; i++) {
            const struct answer wanted = plain_lookup(&sample.reader, addresses[i]);
            expect_answer(&sample, places[i], &wanted, &state);
        }
    }
}
END_TEST

START_TEST(a_first_question_indexes_nothing)
{
    CLEANUP(sample_deinit) struct sample sample;
    write_sample(&sample, 1, 50, 50);
    open_sample(&sample);
    const size_t first_size = gsym_finder_size(sample.finder);
    for (size_t round = 0; round < 2; round++) {
        ck_assert_uint_eq(gsym_finder_size(sample.finder), first_size);
        for (uint32_t function = 0; function < 50; function++)
            gsym_lookup(sample.finder, (struct gsym_place){function, 0}, NULL, 0, &(size_t){0});
    }
    ck_assert_uint_gt(gsym_finder_size(sample.finder), first_size);
}
END_TEST

/* Functions that share records would need far more room than the file's size gives. */
START_TEST(answers_stay_right_once_the_room_is_full)
{
    CLEANUP(sample_deinit) struct sample sample;
    write_sample(&sample, 1, 1000, 10);
    open_sample(&sample);
    const size_t bound = 64 * KIB + 4 * sample.bytes.size + SMALLEST_PAGE;
    const size_t first_size = gsym_finder_size(sample.finder);
    expect_plain_answers(&sample, 1, 5000);
    ck_assert_uint_le(gsym_finder_size(sample.finder) - first_size, bound);
    ck_assert_uint_gt(gsym_finder_size(sample.finder) - first_size, bound - 2 * SMALLEST_PAGE);
}
END_TEST

START_TEST(answers_stay_right_if_the_system_gives_no_room)
{
    CLEANUP(sample_deinit) struct sample sample;
    write_sample(&sample, 1, 20, 20);
    refuses_mappings = true;
    open_sample(&sample);
    refuses_mappings = false;
    const size_t first_size = gsym_finder_size(sample.finder);
    expect_plain_answers(&sample, 1, 500);
    ck_assert_uint_eq(gsym_finder_size(sample.finder), first_size);
}
END_TEST

struct asker {
    const struct sample *sample;
    pthread_barrier_t start;
};

static void *ask(void *context)
{
    struct asker *asker = context;
    pthread_barrier_wait(&asker->start);
    expect_plain_answers(asker->sample, 1, 1000);
    return NULL;
}

/* All ask the same, so that they meet at each function. */
START_TEST(threads_share_a_finder)
{
    CLEANUP(sample_deinit) struct sample sample;
    write_sample(&sample, (uint64_t)_i, 100, 100);
    open_sample(&sample);
    struct asker asker = {.sample = &sample};
    pthread_t threads[THREADS];
    pthread_barrier_init(&asker.start, NULL, THREADS);
    for (size_t i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, ask, &asker), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&asker.start);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(
        tests, walks_and_indexes_answer_as_a_plain_decoder_does_and_allocate_nothing, 0, 60);
    tcase_add_loop_test(tests, an_index_changes_no_answer_in_a_damaged_file, 0, 100);
    tcase_add_loop_test(tests, looking_ahead_gives_each_address_its_place, 0, 20);
    tcase_add_test(tests, a_first_question_indexes_nothing);
    tcase_add_test(tests, answers_stay_right_once_the_room_is_full);
    tcase_add_test(tests, answers_stay_right_if_the_system_gives_no_room);
    tcase_add_loop_test(tests, threads_share_a_finder, 0, 5);
}
