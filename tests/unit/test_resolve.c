/* The resolver's pure rules, as tables. */
#include "cache/rank.h"
#include "convert/base/backoff.h"
#include "convert/base/expiring.h"
#include "convert/report/report.h"
#include "tests/unit/unit.h"

#define RESULT(identity_, quality_, revision_, size_)                                              \
    {                                                                                              \
        .identity = (identity_), .quality = QUALITY_##quality_, .revision = (revision_),           \
        .size = (size_)                                                                            \
    }

/* The order that docs/cache.md gives. An upload has no identity. */
static const struct {
    struct result_facts held, new;
    bool is_remake;
    enum winner winner;
} contests[] = {
    {RESULT("a", SYMBOLS, 2, 9), RESULT("b", PARTIAL, 1, 1), false, WINNER_NEW},
    {RESULT("a", FULL, 1, 1), RESULT("", PARTIAL, 2, 9), false, WINNER_HELD},
    {RESULT("", FULL, 1, 9), RESULT("b", FULL, 2, 1), false, WINNER_NEW},
    {RESULT("a", FULL, 2, 1), RESULT("", FULL, 1, 9), false, WINNER_HELD},
    {RESULT("", FULL, 2, 1), RESULT("b", FULL, 2, 9), false, WINNER_HELD},
    {RESULT("a", FULL, 2, 9), RESULT("", FULL, 2, 1), false, WINNER_NEW},
    {RESULT("a", FULL, 2, 9), RESULT("b", FULL, 2, 1), false, WINNER_NEW},
    {RESULT("a", FULL, 2, 1), RESULT("b", FULL, 2, 9), true, WINNER_NEW},
    {RESULT("a", FULL, 2, 9), RESULT("b", FULL, 2, 1), true, WINNER_NEW_FOR_NOW},
    {RESULT("a", FULL, 2, 1), RESULT("b", PARTIAL, 2, 9), true, WINNER_NEW_ANYWAY},
    {RESULT("a", FULL, 2, 9), RESULT("b", PARTIAL, 2, 1), true, WINNER_HELD},
};

START_TEST(better_result_wins)
{
    ck_assert_int_eq(rank_results(&contests[_i].held, &contests[_i].new, contests[_i].is_remake),
                     contests[_i].winner);
}
END_TEST

START_TEST(pause_doubles_between_its_bounds)
{
    CLEANUP(expiring_clear) struct expiring table = EXPIRING_INITIAL(4);
    const double pauses[] = {3, 6, 12, 20, 20};
    for (size_t i = 0; i < COUNT_OF(pauses); i++) {
        expiring_back_off(&table, 1, 3, 20, (struct span){0});
        ck_assert_double_eq(expiring_get(&table, 1, NULL).pause, pauses[i]);
    }
    ck_assert_double_eq(back_off(0, 30, 20), 30);
}
END_TEST

START_TEST(entry_lasts_until_its_time_or_its_slot_goes)
{
    CLEANUP(expiring_clear) struct expiring table = EXPIRING_INITIAL(4);
    CLEANUP(buffer_deinit) struct buffer data = {0};
    expiring_add(&table, 1, 1000, (struct span){(const uint8_t *)"one", 3});
    expiring_add(&table, 2, 0, (struct span){(const uint8_t *)"two", 3});
    expiring_put(&table, 5, (struct expiry){0}, (struct span){0});
    ck_assert(!expiring_holds(&table, 2, &data) && !expiring_holds(&table, 5, &data));
    ck_assert(expiring_holds(&table, 1, &data));
    ck_assert_str_eq(buffer_string(&data), "one");
    expiring_add(&table, 5, 1000, (struct span){0});
    ck_assert(expiring_holds(&table, 5, NULL) && !expiring_holds(&table, 1, NULL));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, better_result_wins, 0, COUNT_OF(contests));
    tcase_add_test(tests, pause_doubles_between_its_bounds);
    tcase_add_test(tests, entry_lasts_until_its_time_or_its_slot_goes);
}
