#include "convert/base/build_id.h"
#include "convert/base/error.h"
#include "convert/base/interval.h"
#include "convert/base/pool.h"
#include "convert/base/table.h"
#include "convert/base/text.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#define CURSOR(bytes, big_endian)                                                                  \
    cursor_at((struct span){(const uint8_t *)(bytes), sizeof(bytes) - 1}, 0, big_endian)

/* The examples of DWARF 5, section 7.6. */
START_TEST(leb_numbers_read_as_the_standard_says)
{
    struct cursor cursor = CURSOR("\x7f\x80\x01\xb9\x64\x7e\xff\x00\x81\x7f\xff\x7e", false);
    ck_assert_uint_eq(cursor_uleb(&cursor), 127);
    ck_assert_uint_eq(cursor_uleb(&cursor), 128);
    ck_assert_uint_eq(cursor_uleb(&cursor), 12857);
    ck_assert_int_eq(cursor_sleb(&cursor), -2);
    ck_assert_int_eq(cursor_sleb(&cursor), 127);
    ck_assert_int_eq(cursor_sleb(&cursor), -127);
    ck_assert_int_eq(cursor_sleb(&cursor), -129);
    ck_assert(!cursor.failed && cursor_left(&cursor) == 0);
}
END_TEST

START_TEST(leb_numbers_survive_writing_and_fail_when_cut)
{
    uint64_t state = 1;
    for (size_t round = 0; round < 100000; round++) {
        uint8_t bytes[2 * LEB_MAX_SIZE];
        const uint64_t plain = random_magnitude(&state, 64);
        const int64_t with_sign = (int64_t)(random_magnitude(&state, 64) ^ -(round & 1));
        const size_t size = (size_t)(store_sleb(store_uleb(bytes, plain), with_sign) - bytes);
        struct cursor whole = cursor_at((struct span){bytes, size}, 0, false);
        struct cursor cut = cursor_at((struct span){bytes, size - 1}, 0, false);
        expect(cursor_uleb(&whole) == plain && cursor_sleb(&whole) == with_sign && !whole.failed);
        expect(cursor_uleb(&cut) == plain && !cut.failed);
        cursor_sleb(&cut);
        expect(cut.failed && cursor_left(&cut) == 0);
    }
}
END_TEST

START_TEST(cursor_reads_both_orders_and_remembers_failure)
{
    struct cursor little = CURSOR("\1\2\3\4\5", false);
    struct cursor big = CURSOR("\1\2\3\4\5", true);
    ck_assert_uint_eq(cursor_uint(&little, 3), 0x030201);
    ck_assert_uint_eq(cursor_u32(&big), 0x01020304);
    ck_assert_uint_eq(cursor_u16(&big), 0);
    ck_assert_uint_eq(cursor_u8(&big), 0);
    ck_assert(big.failed && !little.failed);
    ck_assert_str_eq(cursor_string(&little).data, "");
    ck_assert(little.failed);
}
END_TEST

START_TEST(flattening_gives_each_address_to_the_highest_rank)
{
    enum { SPACE = 3000 };
    uint64_t state = (uint64_t)_i;
    uint64_t owners[SPACE] = {0};
    const uint64_t base = random_magnitude(&state, 63);
    CLEANUP(intervals_deinit) interval_list list = {0};
    CLEANUP(intervals_deinit) interval_list flat = {0};
    CLEANUP(intervals_deinit) interval_list scratch = {0};
    for (uint64_t count = random_magnitude(&state, 9); count; count--) {
        const uint64_t start = random_below(&state, SPACE / 2);
        const uint64_t end = start + random_magnitude(&state, 10);
        const uint64_t rank = 1 + random_below(&state, 100);
        expect(vector_push(&list, (struct interval){base + start, base + end, rank}));
        for (uint64_t address = start; address < end; address++)
            owners[address] = MAX(owners[address], rank);
    }
    ck_assert(intervals_flatten(&list, &flat, &scratch));
    for (uint64_t address = 0; address < SPACE; address++) {
        const struct interval *found = intervals_find(&flat, base + address);
        expect((found ? found->rank : 0) == owners[address]);
    }
}
END_TEST

START_TEST(table_keeps_the_last_value_of_each_key)
{
    enum { KEYS = 5000 };
    static uint64_t values[KEYS];
    uint64_t state = 1;
    CLEANUP(table_deinit) struct table table = {0};
    for (uint64_t value = 1; value < KEYS; value++) {
        const uint64_t key = random_below(&state, KEYS);
        values[key] = value;
        expect(table_set(&table, key << 40, value));
    }
    for (uint64_t key = 0; key < KEYS; key++)
        expect(table_get(&table, key << 40) == values[key]);
}
END_TEST

enum { OUTER_TASKS = 20, INNER_TASKS = 500 };

struct tally {
    struct pool *pool;
    atomic_int runs[INNER_TASKS];
};

static void count_run(void *context, size_t index, uint32_t thread)
{
    struct tally *tally = context;
    tally->runs[index] += thread < pool_threads(tally->pool);
}

static void start_inner_loop(void *context, size_t index, uint32_t thread)
{
    (void)index;
    pool_for(((struct tally *)context)->pool, thread, INNER_TASKS, count_run, context);
}

START_TEST(nested_loops_run_each_task_once)
{
    struct tally tally = {.pool = pool_create((uint32_t)_i)};
    pool_for(tally.pool, 0, OUTER_TASKS, start_inner_loop, &tally);
    pool_destroy(tally.pool);
    for (size_t i = 0; i < INNER_TASKS; i++)
        expect(tally.runs[i] == OUTER_TASKS);
}
END_TEST

START_TEST(an_errand_runs_once_beside_loops)
{
    struct tally loops = {.pool = pool_create((uint32_t)_i)};
    struct tally errands = {.pool = loops.pool};
    pool_finish_errand(loops.pool);
    for (int round = 1; round <= OUTER_TASKS; round++) {
        pool_start_errand(loops.pool, count_run, &errands);
        pool_for(loops.pool, 0, INNER_TASKS, count_run, &loops);
        pool_finish_errand(loops.pool);
        expect(errands.runs[0] == round);
        pool_finish_errand(loops.pool);
    }
    pool_destroy(loops.pool);
    expect(errands.runs[0] == OUTER_TASKS && loops.runs[0] == OUTER_TASKS);
}
END_TEST

static void meet(void *barrier, size_t index, uint32_t thread)
{
    (void)index;
    (void)thread;
    pthread_barrier_wait(barrier);
}

START_TEST(time_is_shared_only_by_several_threads)
{
    const uint32_t threads = (uint32_t)_i;
    struct pool *pool = pool_create(threads);
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, threads);
    pool_for(pool, 0, threads, meet, &barrier);
    expect((pool_shared_seconds(pool) > 0) == (threads > 1));
    pool_destroy(pool);
    pthread_barrier_destroy(&barrier);
}
END_TEST

static void meet_and_compare_affinity(void *barrier, size_t index, uint32_t thread)
{
    cpu_set_t own;
    cpu_set_t creators;
    meet(barrier, index, thread);
    expect(sched_getaffinity(0, sizeof own, &own) == 0 &&
           sched_getaffinity(getpid(), sizeof creators, &creators) == 0);
    expect(CPU_EQUAL(&own, &creators));
}

START_TEST(threads_may_run_wherever_their_creator_may)
{
    struct pool *pool = pool_create(3);
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 3);
    pool_for(pool, 0, 3, meet_and_compare_affinity, &barrier);
    pool_destroy(pool);
    pthread_barrier_destroy(&barrier);
}
END_TEST

START_TEST(default_threads_follow_the_affinity)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
    ck_assert_uint_eq(available_processors(), 1);
}
END_TEST

START_TEST(ids_have_one_plain_spelling)
{
    static const char *const refused[] = {"", "abcdef", "abcdef012", "abcdef0g",
                                          "0123456-789ab-cdef-0123-456789abcdef"};
    struct build_id id;
    ck_assert(build_id_parse(&id, text_of("01234567-89AB-cdef-0123-456789ABCDEF")));
    const struct build_id_text text = build_id_format(&id);
    ck_assert_str_eq(text.digits, "0123456789abcdef0123456789abcdef");
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        ck_assert_msg(!build_id_parse(&id, text_of(refused[i])), "%s", refused[i]);
}
END_TEST

START_TEST(ids_are_read_as_crash_logs_print_them)
{
    static const char *const accepted[] = {
        "0x0123456789abcdef0123456789abcdef",     "0X0123456789ABCDEF0123456789ABCDEF",
        "{01234567-89AB-CDEF-0123-456789ABCDEF}", "<0123456789abcdef0123456789abcdef>",
        "(01234567-89ab-cdef-0123-456789abcdef)", "[0x0123456789abcdef0123456789abcdef]"};
    static const char *const refused[] = {"0x",          "{}",           "<",
                                          "0xabcdef",    "{abcdef01",    "abcdef01>",
                                          "{abcdef01>",  "0x{abcdef01}", "<<abcdef01>>",
                                          "0x0xabcdef01"};
    struct build_id id;
    for (size_t i = 0; i < COUNT_OF(accepted); i++) {
        ck_assert_msg(build_id_parse(&id, text_of(accepted[i])), "%s", accepted[i]);
        const struct build_id_text text = build_id_format(&id);
        ck_assert_str_eq(text.digits, "0123456789abcdef0123456789abcdef");
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        ck_assert_msg(!build_id_parse(&id, text_of(refused[i])), "%s", refused[i]);
}
END_TEST

START_TEST(errors_keep_their_number_and_their_cause)
{
    char long_path[2 * ERROR_MESSAGE_SIZE] = {0};
    struct error error;
    errno = EACCES;
    error_set_errno(&error, "cannot open %d", 7);
    error_prefix(&error, "file");
    error_reword(&error, "%s!", error.message);
    ck_assert_str_eq(error.message, "file: cannot open 7: Permission denied!");
    ck_assert(error.kind == ERROR_DENIED && error.number == EACCES);
    fail_memory(&error);
    error_prefix(&error, memset(long_path, 'x', sizeof long_path - 1));
    ck_assert(starts_with(error.message, "...x") && ends_with(error.message, "x: out of memory"));
    error_prefix(&error, long_path);
    ck_assert_uint_eq(strlen(error.message), ERROR_MESSAGE_SIZE - 1);
    ck_assert_int_eq(error.number, ENOMEM);
    error_set(&error, ERROR_LIMIT, "too much");
    ck_assert_int_eq(error.number, 0);
}
END_TEST

START_TEST(escaping_leaves_only_printable_utf8)
{
    CLEANUP(buffer_deinit) struct buffer out = {0};
    append_escaped(&out, text_of("\xc3\xb6 \x1b \xc2\x9b \xc0\xaf \xed\xa0\x80 \xe2\x82"));
    ck_assert_str_eq(buffer_string(&out),
                     "\xc3\xb6 \\x1b \\xc2\\x9b \\xc0\\xaf \\xed\\xa0\\x80 \\xe2\\x82");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, leb_numbers_read_as_the_standard_says);
    tcase_add_test(tests, leb_numbers_survive_writing_and_fail_when_cut);
    tcase_add_test(tests, cursor_reads_both_orders_and_remembers_failure);
    tcase_add_loop_test(tests, flattening_gives_each_address_to_the_highest_rank, 0, 100);
    tcase_add_test(tests, table_keeps_the_last_value_of_each_key);
    tcase_add_loop_test(tests, nested_loops_run_each_task_once, 1, 9);
    tcase_add_loop_test(tests, an_errand_runs_once_beside_loops, 1, 9);
    tcase_add_loop_test(tests, time_is_shared_only_by_several_threads, 1, 4);
    tcase_add_test(tests, threads_may_run_wherever_their_creator_may);
    tcase_add_test(tests, default_threads_follow_the_affinity);
    tcase_add_test(tests, ids_have_one_plain_spelling);
    tcase_add_test(tests, ids_are_read_as_crash_logs_print_them);
    tcase_add_test(tests, errors_keep_their_number_and_their_cause);
    tcase_add_test(tests, escaping_leaves_only_printable_utf8);
}
