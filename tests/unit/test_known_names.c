#include "convert/base/text.h"
#include "fs/symbolize/demangle.h"
#include "fs/symbolize/known_names.h"
#include "tests/unit/unit.h"

#include <libiberty/demangle.h>
#include <pthread.h>

/* Together the texts are a quarter more than is ever kept. */
enum { THREADS = 4, NAME_COUNT = 1280, TEXT_SIZE = 48 * KIB, NAME_SIZE = 32 };

static struct name_key key_of(uint32_t number, char name[static NAME_SIZE])
{
    format_into(name, NAME_SIZE, "name %u", number);
    return name_key_for(text_of(name), 0);
}

static void make_text(uint32_t number, struct buffer *text)
{
    expect(buffer_reserve(text, TEXT_SIZE));
    text->size = TEXT_SIZE - number;
    memset(text->data, (uint8_t)number, text->size);
}

/* Checks the text if it is known. */
static bool is_known(uint32_t number)
{
    char name[NAME_SIZE];
    const struct name_key key = key_of(number, name);
    CLEANUP(buffer_deinit) struct buffer wanted = {0};
    CLEANUP(buffer_deinit) struct buffer found = {0};
    if (!known_names_recall(&key, &found))
        return false;
    make_text(number, &wanted);
    expect(found.size == wanted.size && memcmp(found.data, wanted.data, found.size) == 0);
    return true;
}

static void remember(uint32_t number)
{
    char name[NAME_SIZE];
    const struct name_key key = key_of(number, name);
    CLEANUP(buffer_deinit) struct buffer text = {0};
    make_text(number, &text);
    known_names_remember(&key, buffer_text(&text));
}

static void *remember_share(void *first)
{
    for (uint32_t number = *(uint32_t *)first; number < NAME_COUNT; number += THREADS) {
        remember(number);
        is_known(number ^ 1);
    }
    return NULL;
}

START_TEST(threads_recall_the_right_text_or_none_while_names_are_forgotten)
{
    pthread_t threads[THREADS];
    uint32_t firsts[THREADS];
    for (uint32_t i = 0; i < THREADS; i++) {
        firsts[i] = i;
        ck_assert_int_eq(pthread_create(&threads[i], NULL, remember_share, &firsts[i]), 0);
    }
    for (uint32_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    uint32_t known = 0;
    uint32_t forgotten = NAME_COUNT;
    for (uint32_t number = 0; number < NAME_COUNT; number++) {
        if (is_known(number))
            known++;
        else
            forgotten = number;
    }
    ck_assert(known > 0 && forgotten < NAME_COUNT);
    remember(forgotten);
    ck_assert(is_known(forgotten));
}
END_TEST

START_TEST(equal_hash_is_not_taken_for_the_name_or_its_flags)
{
    const struct name_key key = name_key_for(text_of("one"), 1);
    CLEANUP(buffer_deinit) struct buffer text = {0};
    known_names_remember(&key, text_of("first"));
    ck_assert(!known_names_recall(&(struct name_key){text_of("two"), 1, key.hash}, &text));
    ck_assert(!known_names_recall(&(struct name_key){text_of("on"), 1, key.hash}, &text));
    ck_assert(!known_names_recall(&(struct name_key){text_of("one"), 2, key.hash}, &text));
    ck_assert(known_names_recall(&key, &text));
    ck_assert_str_eq(buffer_string(&text), "first");
}
END_TEST

START_TEST(each_form_of_a_name_is_remembered_apart)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    for (size_t i = 0; i < 2; i++) {
        ck_assert(append_demangled(&text, "_Z1fi", DMGL_AUTO | DMGL_PARAMS));
        ck_assert(append_demangled(&text, "_Z1fi", DMGL_AUTO));
    }
    ck_assert_str_eq(buffer_string(&text), "f(int)ff(int)f");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, threads_recall_the_right_text_or_none_while_names_are_forgotten);
    tcase_add_test(tests, equal_hash_is_not_taken_for_the_name_or_its_flags);
    tcase_add_test(tests, each_form_of_a_name_is_remembered_apart);
}
