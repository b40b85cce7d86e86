#include "fs/resolve/results/rank.h"

/*
 * Of two states of a file, either may be the half-written one, whatever its quality says. That one
 * gives fewer bytes.
 */
enum winner rank_results(const struct result_facts *held, const struct result_facts *new,
                         bool is_remake)
{
    if (is_remake && new->size < held->size &&new->quality == held->quality)
        return WINNER_NEW_FOR_NOW;
    if (is_remake && new->size > held->size &&new->quality < held->quality)
        return WINNER_NEW_ANYWAY;
    return facts_are_better(held, new) ? WINNER_HELD : WINNER_NEW;
}
