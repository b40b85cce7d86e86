/* The cache alone. Interleavings are forced by holding the writer's lock or the readers' pool. */
#include "cache/schema.h"
#include "cache/state.h"
#include "convert/base/system.h"
#include "convert/base/text.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define OPTIONS "v1"
#define UPLOAD ""
#define LIMIT (2 * MIB)
enum { SYMBOLS = 1, FULL = 2, SMALL = 1000, LARGE = 300 * 1024, PATIENCE = 60 };

static char folder[PATH_MAX];
static char path[PATH_MAX];
static struct cache *cache;
static struct error error;

static void ignore(const char *message)
{
    (void)message;
}

static struct cache *open_as(const char *owner)
{
    const struct cache_settings settings = {
        .path = path, .size_limit = LIMIT, .owner = owner, .log = ignore};
    return cache_open(&settings, &error);
}

static void flush(void)
{
    cache_flush(cache, clock_seconds() + PATIENCE);
}

static void close_cache(void)
{
    flush();
    cache_close(cache);
}

static void open_cache(void)
{
    cache = open_as("the test");
    ck_assert_msg(cache, "%s", error.message);
}

static void reopen(void)
{
    close_cache();
    open_cache();
}

static const char *const suffixes[] = {"", "-wal", "-shm", ".lock"};

static const char *file_with(const char *suffix)
{
    static char name[PATH_MAX];
    format_array(name, "%s%s", path, suffix);
    return name;
}

static void delete_files(void)
{
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        unlink(file_with(suffixes[i]));
}

static void set_up(void)
{
    format_array(folder, "%s/gsymfs-cache-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    ck_assert(mkdtemp(folder));
    format_array(path, "%s/cache.db", folder);
    open_cache();
}

static void tear_down(void)
{
    close_cache();
    delete_files();
    ck_assert_int_eq(rmdir(folder), 0);
}

/* Every byte of the result is `letter`. */
static struct result *put_facts(struct result_facts facts, char letter)
{
    char *bytes = memset(malloc(facts.size), letter, facts.size);
    const int file = memfd_create("result", 0);
    expect(write_all(file, bytes, facts.size));
    free(bytes);
    facts.options = OPTIONS;
    facts.variant = "variant";
    facts.digest = (uint64_t)letter;
    return cache_put(cache, &facts, file);
}

static struct result *put(const char *id, const char *identity, uint32_t quality, uint64_t size,
                          char letter)
{
    return put_facts(
        (struct result_facts){
            .build_id = id, .identity = identity, .quality = quality, .size = size},
        letter);
}

/* Releases the result. 0 for none. */
static char letter_of(struct result *result)
{
    char letter = 0;
    struct error failure;
    if (result)
        expect(result_read(result, &letter, 1, result_facts(result)->size - 1, &failure));
    result_release(&result);
    return letter;
}

static char letter_of_id(const char *id)
{
    return letter_of(cache_find_id(cache, id, OPTIONS));
}

/* Releases the candidate, and gives the winner's letter. */
static char publish(struct result *candidate, bool pin)
{
    struct result *winner = cache_publish_if_better(candidate, pin);
    result_release(&candidate);
    return letter_of(winner);
}

static void change_closed_cache(const char *sql)
{
    sqlite3 *database;
    close_cache();
    sqlite3_open(path, &database);
    ck_assert_int_eq(sqlite3_exec(database, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(database);
    open_cache();
}

static const struct {
    struct result_facts first, second;
    char winner;
} contests[] = {
    {{.identity = "x", .quality = FULL},
     {.identity = UPLOAD, .quality = SYMBOLS, .revision = 9},
     'a'},
    {{.identity = UPLOAD, .quality = SYMBOLS}, {.identity = "y", .quality = FULL}, 'b'},
    {{.identity = UPLOAD, .revision = 1}, {.identity = "y", .revision = 2}, 'b'},
    {{.identity = "x", .revision = 2}, {.identity = UPLOAD, .revision = 1}, 'a'},
    {{.identity = UPLOAD}, {.identity = "y"}, 'a'},
    {{.identity = "x"}, {.identity = UPLOAD}, 'b'},
    {{.identity = UPLOAD}, {.identity = UPLOAD}, 'b'},
    {{.identity = "x"}, {.identity = "y"}, 'b'},
};
enum { FIRST_IS_QUEUED, FIRST_IS_STORED, FIRST_IS_ONLY_ON_DISK, STAGE_COUNT };

START_TEST(better_result_wins_and_the_pin_stays_wherever_the_first_one_is)
{
    const int stage = _i % STAGE_COUNT;
    struct result_facts first = contests[_i / STAGE_COUNT].first;
    struct result_facts second = contests[_i / STAGE_COUNT].second;
    const char winner = contests[_i / STAGE_COUNT].winner;
    first.build_id = second.build_id = "01";
    first.size = second.size = SMALL;
    if (stage == FIRST_IS_QUEUED)
        pthread_mutex_lock(&cache->write_lock);
    publish(put_facts(first, 'a'), true);
    if (stage == FIRST_IS_STORED)
        flush();
    if (stage == FIRST_IS_ONLY_ON_DISK)
        reopen();
    ck_assert_int_eq(publish(put_facts(second, 'b'), false), winner);
    ck_assert_int_eq(letter_of_id("01"), winner);
    if (stage == FIRST_IS_QUEUED)
        pthread_mutex_unlock(&cache->write_lock);
    reopen();
    ck_assert(cache_remove(cache, NULL, NULL, &(struct cache_removal){0}, &error));
    ck_assert_int_eq(letter_of_id("01"), winner);
}
END_TEST

START_TEST(pinned_upload_outlasts_a_better_result_that_cannot_be_stored)
{
    pthread_mutex_lock(&cache->write_lock);
    publish(put("01", UPLOAD, SYMBOLS, SMALL, 'a'), true);
    struct result *huge = put("01", "x", FULL, 2 * LIMIT, 'b');
    ck_assert_int_eq(publish(result_retain(huge), false), 'b');
    pthread_mutex_unlock(&cache->write_lock);
    ck_assert(!cache_await(huge, &error));
    ck_assert_int_eq(error.kind, ERROR_LIMIT);
    result_release(&huge);
    reopen();
    ck_assert_int_eq(letter_of_id("01"), 'a');
    ck_assert_uint_eq(cache_stats(cache).pinned, 1);
}
END_TEST

START_TEST(result_is_published_though_its_like_was_stored_in_between)
{
    const char *identity = _i ? "x" : UPLOAD;
    struct result *slow = put("01", identity, FULL, SMALL, 'a');
    letter_of(put("02", identity, FULL, SMALL, 'b'));
    flush();
    publish(result_retain(slow), true);
    ck_assert_msg(cache_await(slow, &error), "%s", error.message);
    result_release(&slow);
    reopen();
    ck_assert_int_eq(letter_of_id("01"), 'a');
}
END_TEST

static char letter_of_input(const char *identity)
{
    CLEANUP(result_list_deinit) result_list results = {0};
    cache_find(cache, identity, "variant", &results);
    return results.count ? letter_of(result_retain(results.items[0])) : 0;
}

static int64_t number_of_id(const char *id)
{
    CLEANUP(result_release) struct result *result = cache_find_id(cache, id, OPTIONS);
    return result_number(result);
}

START_TEST(result_used_lately_is_found_while_no_connection_is_free)
{
    static const uint8_t trace[500 * 1024];
    publish(put_facts((struct result_facts){.build_id = "01",
                                            .identity = "x",
                                            .size = SMALL,
                                            .trace = {trace, sizeof trace}},
                      'a'),
            false);
    reopen();
    const int64_t number = number_of_id("01");
    ck_assert_int_eq(letter_of_input("x"), 'a');
    result_list results = {0};
    readers_pause(&cache->readers);
    ck_assert_int_eq(number_of_id("01"), number);
    cache_find(cache, "x", "variant", &results);
    ck_assert_uint_eq(results.count, 1);
    result_list_deinit(&results);
    struct result *by_number = cache_find_number(cache, number);
    readers_resume(&cache->readers);
    ck_assert_int_eq(letter_of(by_number), 'a');
}
END_TEST

static void store_large(int first, int end)
{
    for (int i = first; i < end; i++) {
        char id[16];
        format_array(id, "%02d", i);
        publish(put(id, id, FULL, LARGE, (char)('a' + i)), false);
        flush();
    }
}

START_TEST(being_in_memory_does_not_spare_a_result_but_being_held_does)
{
    store_large(0, 2);
    struct result *held = cache_find_id(cache, "00", OPTIONS);
    ck_assert_int_eq(letter_of_id("01"), 'b');
    store_large(2, 12);
    ck_assert_int_eq(letter_of_id("01"), 0);
    ck_assert_int_eq(letter_of_input("01"), 0);
    ck_assert_int_eq(letter_of_id("00"), 'a');
    ck_assert_int_eq(letter_of(held), 'a');
}
END_TEST

/* It writes to the cache, which would hang if the survey held a lock. */
static bool all_but_the_first_have_sources(void *context, const char *identity, const char *source)
{
    (void)source;
    cache_save_note(cache, "note", (struct span){0});
    ++*(int *)context;
    return strcmp(identity, "00") != 0;
}

START_TEST(survey_holds_no_lock_and_its_marks_spare_an_id)
{
    int calls = 0;
    ck_assert(!cache_wants_survey(cache, SMALL));
    store_large(0, 4);
    ck_assert(cache_wants_survey(cache, LIMIT / 2));
    cache_survey(cache, all_but_the_first_have_sources, &calls);
    ck_assert_int_eq(calls, 4);
    store_large(4, 12);
    ck_assert_int_eq(letter_of_id("00"), 'a');
    ck_assert_int_eq(letter_of_id("01"), 0);
}
END_TEST

static const char *const damages[] = {
    "UPDATE results SET build_id = '03'", "UPDATE results SET options = 'v3'",
    "UPDATE results SET identity = 'y'",  "UPDATE results SET trace = x'01'",
    "UPDATE results SET quality = 3",     "UPDATE results SET report = '{'",
};

START_TEST(damaged_row_is_not_served)
{
    publish(put("01", "x", FULL, SMALL, 'a'), false);
    change_closed_cache(damages[_i]);
    ck_assert_int_eq(letter_of_input("y"), 0);
    ck_assert_int_eq(letter_of_input("x"), 0);
    ck_assert_int_eq(letter_of_id("01"), 0);
    ck_assert_uint_eq(cache_stats(cache).damaged, 1);
}
END_TEST

static void expect_own_files(void)
{
    struct stat status;
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        ck_assert_int_eq(stat(file_with(suffixes[i]), &status), 0);
        ck_assert(cache_owns_file(cache, status.st_dev, status.st_ino));
    }
    stat(folder, &status);
    ck_assert(!cache_owns_file(cache, status.st_dev, status.st_ino));
}

START_TEST(new_file_is_left_to_its_owner_and_taken_over_once_free)
{
    publish(put("01", UPLOAD, FULL, SMALL, 'a'), true);
    flush();
    expect_own_files();
    struct cache *mount = cache;
    const int64_t number = number_of_id("01");
    pthread_mutex_lock(&mount->write_lock);
    delete_files();
    struct cache *command = cache = open_as("a command");
    ck_assert(command);
    pthread_mutex_unlock(&mount->write_lock);
    publish(put("02", UPLOAD, FULL, SMALL, 'b'), false);
    flush();
    cache = mount;
    struct result *late = put("03", UPLOAD, FULL, SMALL, 'c');
    publish(result_retain(late), false);
    ck_assert(!cache_await(late, &error));
    ck_assert_ptr_nonnull(strstr(error.message, "in use by a command"));
    cache_close(command);
    ck_assert_msg(cache_await(late, &error), "%s", error.message);
    result_release(&late);
    expect_own_files();
    ck_assert_int_eq(letter_of(cache_find_number(cache, number)), 'a');
    reopen();
    ck_assert_int_eq(letter_of_id("01"), 'a');
    ck_assert_int_eq(letter_of_id("02"), 'b');
    ck_assert_int_eq(letter_of_id("03"), 'c');
}
END_TEST

START_TEST(deleting_the_lock_file_lets_no_second_owner_in)
{
    pthread_mutex_lock(&cache->write_lock);
    unlink(file_with(".lock"));
    ck_assert_ptr_null(open_as("a command"));
    pthread_mutex_unlock(&cache->write_lock);
    ck_assert_int_eq(error.kind, ERROR_BUSY);
}
END_TEST

static void *read_while_replaced(void *is_done)
{
    while (!*(_Atomic bool *)is_done) {
        expect(letter_of_id("01") != 0);
        letter_of_input("x");
    }
    return NULL;
}

START_TEST(id_never_misses_while_its_result_is_replaced)
{
    _Atomic bool is_done = false;
    pthread_t threads[2];
    publish(put("01", "x", FULL, SMALL, 'a'), false);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, read_while_replaced, &is_done);
    for (int round = 0; round < 200; round++) {
        const char letter = (char)('a' + round % 26);
        publish(put("01", "x", FULL, SMALL, letter), false);
        flush();
        expect(letter_of_id("01") == letter);
    }
    is_done = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    ck_assert_uint_eq(cache_stats(cache).results, 1);
}
END_TEST

static int create_tables_midway(unsigned event, void *maker, void *statement, void *sql)
{
    (void)event;
    (void)statement;
    if (strstr(sql, "sqlite_schema"))
        ck_assert(schema_upgrade(maker));
    return 0;
}

START_TEST(file_that_gets_its_tables_while_it_is_inspected_is_not_foreign)
{
    struct database maker;
    struct database inspector;
    database_open(&maker, file_with(".new"), SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
    ck_assert(database_script(&maker, "PRAGMA journal_mode = WAL"));
    database_open(&inspector, file_with(".new"), SQLITE_OPEN_READONLY);
    sqlite3_trace_v2(inspector.connection, SQLITE_TRACE_STMT, create_tables_midway, &maker);
    ck_assert_int_eq(schema_inspect(&inspector), SCHEMA_EMPTY);
    ck_assert_int_eq(schema_inspect(&inspector), SCHEMA_CURRENT);
    database_close(&inspector);
    database_close(&maker);
    unlink(file_with(".new"));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, better_result_wins_and_the_pin_stays_wherever_the_first_one_is, 0,
                        COUNT_OF(contests) * STAGE_COUNT);
    tcase_add_test(tests, pinned_upload_outlasts_a_better_result_that_cannot_be_stored);
    tcase_add_loop_test(tests, result_is_published_though_its_like_was_stored_in_between, 0, 2);
    tcase_add_test(tests, result_used_lately_is_found_while_no_connection_is_free);
    tcase_add_test(tests, being_in_memory_does_not_spare_a_result_but_being_held_does);
    tcase_add_test(tests, survey_holds_no_lock_and_its_marks_spare_an_id);
    tcase_add_loop_test(tests, damaged_row_is_not_served, 0, COUNT_OF(damages));
    tcase_add_test(tests, new_file_is_left_to_its_owner_and_taken_over_once_free);
    tcase_add_test(tests, deleting_the_lock_file_lets_no_second_owner_in);
    tcase_add_test(tests, id_never_misses_while_its_result_is_replaced);
    tcase_add_test(tests, file_that_gets_its_tables_while_it_is_inspected_is_not_foreign);
}
