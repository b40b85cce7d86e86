/* Who claims which addresses: the pieces and the symbols, each kind made disjoint by its own rule.
 */
#pragma once

#include "convert/inputs/conversion.h"

/* A rank's low half is a position in `sorted`, whose ranks in turn index the pieces or symbols. */
struct claims {
    interval_list sorted; /* by start; among equal starts, the preferred one is last */
    interval_list cover;  /* sorted and disjoint */
};

void claims_deinit(struct claims *claims);

/* Of overlapping pieces the one that starts later wins, then the one that comes first in the input.
 */
bool claim_pieces(const piece_list *pieces, bool of_functions, struct claims *claims);

/*
 * A symbol with a size wins over one without, which reaches to the next symbol. Then the later
 * start wins, the shorter, and last the preferred alias.
 */
bool claim_symbols(const symbol_list *symbols, struct claims *claims);

/* The index of the piece or symbol that has this rank in the cover. */
static inline size_t claim_owner(const struct claims *claims, uint64_t rank)
{
    return claims->sorted.items[(uint32_t)rank].rank;
}

/* The positions of a layer's claims that start at `address`. */
static inline struct interval claims_at(const struct claims *layer, uint64_t address)
{
    const interval_list *sorted = &layer->sorted;
    return (struct interval){address ? count_up_to(sorted->items, sorted->count, start, address - 1)
                                     : 0,
                             count_up_to(sorted->items, sorted->count, start, address), 0};
}
