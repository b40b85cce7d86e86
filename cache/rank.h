/* Which of two results for one subject wins. */
#pragma once

#include "cache/cache.h"

enum winner {
    WINNER_HELD,
    WINNER_NEW,
    WINNER_NEW_FOR_NOW, /* it is served while its files are there, but the ID keeps the other */
    WINNER_NEW_ANYWAY,  /* though its quality is lower, so the other must be dropped */
};

/* `is_remake` if the new one was made because the files of the held one have changed. */
enum winner rank_results(const struct result_facts *held, const struct result_facts *fresh,
                         bool is_remake);

static inline bool facts_are_better(const struct result_facts *one,
                                    const struct result_facts *other)
{
    return rank_results(one, other, false) == WINNER_HELD;
}
