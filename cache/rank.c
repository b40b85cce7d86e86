#include "cache/rank.h"

enum winner rank_results(const struct result_facts *held, const struct result_facts *fresh,
                         bool is_remake)
{
    /* Either state of a file may be the half-written one, whatever its quality says. That one gives
     * fewer bytes. */
    if (is_remake && fresh->size < held->size && fresh->quality == held->quality)
        return WINNER_NEW_FOR_NOW;
    if (is_remake && fresh->size > held->size && fresh->quality < held->quality)
        return WINNER_NEW_ANYWAY;
    if (held->quality != fresh->quality)
        return held->quality > fresh->quality ? WINNER_HELD : WINNER_NEW;
    if (held->revision != fresh->revision)
        return held->revision > fresh->revision ? WINNER_HELD : WINNER_NEW;
    return is_upload(held) && !is_upload(fresh) ? WINNER_HELD : WINNER_NEW;
}
