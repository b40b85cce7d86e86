/* libgsymfs through its public header. The input is this very program. */
#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <gsymfs.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define SELF "/proc/self/exe"

static struct gsymfs_error error;
static volatile int sink;

enum { INNER_LINE = __LINE__ + 3, OUTER_LINE = __LINE__ + 8 };
static inline __attribute__((always_inline)) void inner(void)
{
    sink = 1;
}

static __attribute__((noinline)) void outer(void)
{
    inner();
}

static int note_load_bias(struct dl_phdr_info *program, size_t size, void *bias)
{
    (void)size;
    *(uint64_t *)bias = program->dlpi_addr;
    return 1;
}

static uint64_t address_of_outer(void)
{
    uint64_t bias = 0;
    dl_iterate_phdr(note_load_bias, &bias);
    return (uintptr_t)outer - bias;
}

static struct gsymfs_input map_self(enum gsymfs_role role)
{
    const int file = open(SELF, O_RDONLY | O_CLOEXEC);
    const size_t size = (size_t)lseek(file, 0, SEEK_END);
    const void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    ck_assert_ptr_ne(data, MAP_FAILED);
    close(file);
    return (struct gsymfs_input){role, data, size};
}

static struct gsymfs_model *convert_self(uint32_t flags)
{
    const struct gsymfs_options options = {.size = sizeof options,
                                           .flags = flags | GSYMFS_NO_DEBUGINFOD};
    struct gsymfs_model *model = gsymfs_convert_path(SELF, &options, &error);
    ck_assert_msg(model, "%s", error.message);
    return model;
}

static size_t find_outer(const struct gsymfs_model *model, struct gsymfs_function *function)
{
    size_t index = 0;
    while (gsymfs_model_get(model, index, function) && strcmp(function->name, "outer") != 0)
        index++;
    ck_assert_uint_lt(index, gsymfs_model_count(model));
    ck_assert_uint_eq(function->start, address_of_outer());
    return index;
}

struct encoded {
    void *bytes;
    size_t size;
    struct gsymfs_reader *reader;
};

/* Destroys the model. */
static struct encoded encode(struct gsymfs_model *model, uint32_t version,
                             enum gsymfs_byte_order order)
{
    struct encoded file = {0};
    file.bytes = gsymfs_model_encode(model, version, order, &file.size, &error);
    file.reader = gsymfs_reader_open_memory(file.bytes, file.size, &error);
    ck_assert_msg(file.reader, "%s", error.message);
    gsymfs_model_destroy(model);
    return file;
}

static void release(struct encoded file)
{
    gsymfs_reader_close(file.reader);
    free(file.bytes);
}

START_TEST(lookup_gives_inlined_frames_in_every_encoding)
{
    const bool is_big = _i & 1;
    const uint32_t version = 1 + (uint32_t)_i / 2;
    const struct encoded file =
        encode(convert_self(0), version, is_big ? GSYMFS_BIG_ENDIAN : GSYMFS_LITTLE_ENDIAN);
    ck_assert_mem_eq(file.bytes, is_big ? "GSYM" : "MYSG", 4);
    ck_assert_uint_eq(((const uint8_t *)file.bytes)[4 + is_big], version);
    struct gsymfs_frame frames[2] = {0};
    uint64_t address = address_of_outer();
    while (gsymfs_lookup(file.reader, address, frames, 1) == 1)
        address++;
    ck_assert_ptr_null(frames[1].name);
    ck_assert_int_eq(gsymfs_lookup(file.reader, address, frames, 2), 2);
    ck_assert_str_eq(frames[0].name, "inner");
    ck_assert_str_eq(frames[0].basename, "test_library.c");
    ck_assert_uint_eq(frames[0].line, INNER_LINE);
    ck_assert_str_eq(frames[1].name, "outer");
    ck_assert_uint_eq(frames[1].line, OUTER_LINE);
    ck_assert_int_eq(gsymfs_lookup(file.reader, UINT64_MAX, frames, 2), 0);
    release(file);
}
END_TEST

/* The count is no multiple of any group's size, and every third address is a miss. */
START_TEST(many_lookups_in_one_call_give_what_single_ones_do)
{
    enum { COUNT = 101, MOST_FRAMES = 2 };
    const size_t capacity = (size_t)_i;
    const struct encoded file = encode(convert_self(0), 1, GSYMFS_ORDER_OF_IMAGE);
    uint64_t addresses[COUNT];
    ptrdiff_t depths[COUNT];
    struct gsymfs_frame frames[COUNT * MOST_FRAMES + 1] = {0};
    for (size_t i = 0; i < COUNT; i++)
        addresses[i] = i % 3 ? address_of_outer() + (COUNT - i) / 2 : UINT64_MAX - i;
    gsymfs_lookup_many(file.reader, NULL, 0, NULL, capacity, NULL);
    gsymfs_lookup_many(file.reader, addresses, COUNT, capacity ? frames : NULL, capacity, depths);
    ptrdiff_t deepest = 0;
    for (size_t i = 0; i < COUNT; i++) {
        struct gsymfs_frame single[MOST_FRAMES];
        ck_assert_int_eq(depths[i], gsymfs_lookup(file.reader, addresses[i], single, capacity));
        for (size_t n = 0; n < capacity && n < (size_t)depths[i]; n++)
            ck_assert(frames[i * capacity + n].name == single[n].name &&
                      frames[i * capacity + n].line == single[n].line);
        deepest = depths[i] > deepest ? depths[i] : deepest;
    }
    ck_assert_int_ge(deepest, 2);
    ck_assert_ptr_null(frames[COUNT * capacity].name);
    release(file);
}
END_TEST

/* Sanitizers make frames larger, and do not follow a change of stack. */
#ifndef GSYMFS_SANITIZED
static const struct gsymfs_reader *asked_reader;
static uint64_t asked_address;
static ptrdiff_t depth_found;

static void ask_three_times(void)
{
    static struct gsymfs_frame frames[2];
    for (size_t i = 0; i < 3; i++)
        depth_found += gsymfs_lookup(asked_reader, asked_address, frames, 2);
}

START_TEST(lookups_need_little_stack_also_to_index)
{
    enum { MOST_USED = 2048 };
    static uint8_t stack[32 * MOST_USED];
    const struct encoded file = encode(convert_self(0), 1, GSYMFS_ORDER_OF_IMAGE);
    asked_reader = file.reader;
    asked_address = address_of_outer();
    /* This binds the test's own call. */
    gsymfs_lookup(file.reader, UINT64_MAX, NULL, 0);
    ucontext_t outside;
    ucontext_t inside;
    getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    inside.uc_link = &outside;
    makecontext(&inside, ask_three_times, 0);
    swapcontext(&outside, &inside);
    ck_assert_int_ge(depth_found, 3);
    for (size_t i = 0; i < sizeof stack - MOST_USED; i++)
        expect(stack[i] == 0);
    release(file);
}
END_TEST
#endif

START_TEST(memory_gives_the_bytes_that_the_path_gives)
{
    const struct gsymfs_input inputs[] = {map_self(GSYMFS_IMAGE), map_self(GSYMFS_DEBUG)};
    struct gsymfs_model *model = gsymfs_convert_memory(inputs, 2, NULL, &error);
    ck_assert_msg(model, "%s", error.message);
    munmap((void *)inputs[0].data, inputs[0].size);
    munmap((void *)inputs[1].data, inputs[1].size);
    ck_assert(strstr(gsymfs_model_report(model), "\"debug\":\"(the debug buffer)\""));
    const struct encoded from_memory = encode(model, 1, GSYMFS_ORDER_OF_IMAGE);
    const struct encoded from_path = encode(convert_self(0), 1, GSYMFS_ORDER_OF_IMAGE);
    ck_assert_uint_eq(from_memory.size, from_path.size);
    ck_assert(memcmp(from_memory.bytes, from_path.bytes, from_path.size) == 0);
    release(from_memory);
    release(from_path);
}
END_TEST

START_TEST(flags_leave_parts_out)
{
    static const uint32_t flags[] = {0, GSYMFS_NO_INLINE, GSYMFS_NO_DWARF};
    struct gsymfs_model *model = convert_self(flags[_i]);
    struct gsymfs_function function;
    find_outer(model, &function);
    ck_assert_uint_eq(function.inline_count, flags[_i] == 0);
    ck_assert_int_eq(function.line_count == 0, flags[_i] == GSYMFS_NO_DWARF);
    gsymfs_model_destroy(model);
}
END_TEST

START_TEST(edits_reach_the_file)
{
    struct gsymfs_model *model = convert_self(0);
    struct gsymfs_function own;
    const size_t index = find_outer(model, &own);
    ck_assert(!gsymfs_model_add(model, own.start + 1, 1, "overlaps", &error));
    ck_assert_int_eq(error.code, EINVAL);
    ck_assert(!gsymfs_model_rename(model, index, "", NULL));
    ck_assert(!gsymfs_model_drop(model, gsymfs_model_count(model), NULL));
    ck_assert(gsymfs_model_drop(model, index, &error));
    ck_assert(gsymfs_model_add(model, own.start + 1, 1, "added", &error));
    ck_assert(gsymfs_model_add(model, UINT64_C(1) << 40, 8, "far", &error));
    ck_assert(gsymfs_model_rename(model, gsymfs_model_count(model) - 1, "renamed", &error));
    const struct encoded file = encode(model, 1, GSYMFS_ORDER_OF_IMAGE);
    struct gsymfs_frame frame;
    ck_assert_int_eq(gsymfs_lookup(file.reader, own.start, &frame, 1), 0);
    ck_assert_int_eq(gsymfs_lookup(file.reader, own.start + 1, &frame, 1), 1);
    ck_assert_str_eq(frame.name, "added");
    ck_assert_int_eq(gsymfs_lookup(file.reader, (UINT64_C(1) << 40) + 7, &frame, 1), 1);
    ck_assert_str_eq(frame.name, "renamed");
    release(file);
}
END_TEST

static void expect_failure(const void *result, int code, const char *cause)
{
    ck_assert_ptr_null(result);
    ck_assert_msg(error.code == code && strstr(error.message, cause), "%d: %s", error.code,
                  error.message);
}

START_TEST(failures_have_a_code_and_a_cause)
{
    struct gsymfs_input inputs[] = {map_self(GSYMFS_IMAGE), {GSYMFS_SYMBOLS, "text", 4}};
    expect_failure(gsymfs_convert_path("/no/such/file", NULL, &error), ENOENT, "/no/such/file");
    expect_failure(gsymfs_convert_path(SELF, &(struct gsymfs_options){0}, &error), EINVAL, "size");
    expect_failure(gsymfs_convert_path(NULL, NULL, &error), EINVAL, "NULL");
    expect_failure(gsymfs_convert_memory(inputs + 1, 1, NULL, &error), EINVAL, "one image");
    expect_failure(gsymfs_convert_memory(inputs, 2, NULL, &error), ENOENT, "as the symbols file");
    expect_failure(gsymfs_reader_open(SELF, &error), EIO, "not a GSYM file");
    struct gsymfs_model *model = convert_self(0);
    size_t size = 0;
    expect_failure(gsymfs_model_encode(model, 3, GSYMFS_BIG_ENDIAN, &size, &error), EINVAL,
                   "version");
    gsymfs_model_destroy(model);
    inputs[0].size /= 2;
    expect_failure(gsymfs_convert_memory(inputs, 1, NULL, &error), EIO, "truncated");
}
END_TEST

static int note_offset_of_outer(struct dl_phdr_info *program, size_t size, void *offset)
{
    (void)size;
    const uint64_t address = address_of_outer();
    for (size_t i = 0; i < program->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &program->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            *(uint64_t *)offset = address - segment->p_vaddr + segment->p_offset;
    }
    return 1;
}

START_TEST(a_module_takes_offsets)
{
    uint64_t offset = 0;
    uint64_t address = 0;
    uint64_t start = 0;
    struct gsymfs_frame frames[2];
    dl_iterate_phdr(note_offset_of_outer, &offset);
    struct gsymfs_reader *reader = gsymfs_reader_open_module(SELF, "/nowhere", NULL, &error);
    ck_assert_msg(reader, "%s", error.message);
    ck_assert(gsymfs_address_of_offset(reader, offset + 1, &address, &error));
    ck_assert(gsymfs_function_start(reader, address, &start));
    ck_assert_uint_eq(start, address_of_outer());
    ck_assert_uint_eq(address, start + 1);
    ck_assert_str_eq(frames[gsymfs_lookup(reader, address, frames, 2) - 1].name, "outer");
    ck_assert(!gsymfs_address_of_offset(reader, UINT64_MAX, &address, &error));
    ck_assert_int_eq(error.code, ENOENT);
    gsymfs_reader_close(reader);
    expect_failure(gsymfs_reader_open_module("0123456789abcdef", "/nowhere", NULL, &error), ENOENT,
                   "0123456789abcdef");
}
END_TEST

START_TEST(names_are_demangled)
{
    char *name = gsymfs_demangle("_ZN5space4pushEi");
    ck_assert_str_eq(name, "space::push(int)");
    free(name);
    ck_assert_ptr_null(gsymfs_demangle("main"));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, lookup_gives_inlined_frames_in_every_encoding, 0, 4);
    tcase_add_loop_test(tests, many_lookups_in_one_call_give_what_single_ones_do, 0, 3);

#ifndef GSYMFS_SANITIZED
    tcase_add_test(tests, lookups_need_little_stack_also_to_index);
#endif
    tcase_add_test(tests, memory_gives_the_bytes_that_the_path_gives);
    tcase_add_loop_test(tests, flags_leave_parts_out, 0, 3);
    tcase_add_test(tests, edits_reach_the_file);
    tcase_add_test(tests, a_module_takes_offsets);
    tcase_add_test(tests, names_are_demangled);
    tcase_add_test(tests, failures_have_a_code_and_a_cause);
}
