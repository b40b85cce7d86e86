#include "convert/merge/claims.h"

/* Orders two intervals with one start, the less preferred first. */
typedef int tie_breaker(const void *left, const void *right, void *owners);

void claims_deinit(struct claims *claims)
{
    vector_deinit(&claims->sorted);
    vector_deinit(&claims->cover);
}

static bool sort_claims(interval_list *sorted, tie_breaker *compare, const void *owners)
{
    CLEANUP(intervals_deinit) interval_list scratch = {0};
    if (sorted->count > UINT32_MAX || !intervals_sort(sorted, &scratch))
        return false;
    for (size_t first = 0, end = 0; first < sorted->count; first = end) {
        while (end < sorted->count && sorted->items[end].start == sorted->items[first].start)
            end++;
        if (end - first > 1)
            qsort_r(sorted->items + first, end - first, sizeof *sorted->items, compare,
                    (void *)owners);
    }
    return true;
}

/* With `symbols`, those that have a size outrank the others. */
static bool cover_claims(struct claims *claims, const struct symbol *symbols)
{
    CLEANUP(intervals_deinit) interval_list ranked = {0};
    CLEANUP(intervals_deinit) interval_list scratch = {0};
    if (!vector_resize(&ranked, claims->sorted.count))
        return false;
    for (size_t position = 0; position < ranked.count; position++) {
        const struct interval *claim = &claims->sorted.items[position];
        const uint64_t class = symbols && symbols[claim->rank].has_size;
        ranked.items[position] =
            (struct interval){claim->start, claim->end, class << 32 | position};
    }
    if (!intervals_flatten(&ranked, &claims->cover, &scratch))
        return false;
    vector_trim(&claims->cover);
    return true;
}

static int compare_pieces(const void *left_claim, const void *right_claim, void *owners)
{
    const struct piece *left =
        (const struct piece *)owners + ((const struct interval *)left_claim)->rank;
    const struct piece *right =
        (const struct piece *)owners + ((const struct interval *)right_claim)->rank;
    /* Lines differ in position only at address 0, where it tells how likely they are to be live. */
    if (left->kind < PIECE_FUNCTION && left->position != right->position)
        return compare_numbers(right->position, left->position);
    return compare_numbers(right->unit, left->unit) ?: compare_numbers(right->position, left->position) ?: compare_numbers(right->function.size, left->function.size);
}

bool claim_pieces(const piece_list *pieces, bool of_functions, struct claims *claims)
{
    for (size_t index = 0; index < pieces->count; index++) {
        const struct piece *piece = &pieces->items[index];
        if ((piece->kind >= PIECE_FUNCTION) == of_functions &&
            !vector_push(&claims->sorted,
                         (struct interval){piece->function.start,
                                           gsym_function_end(&piece->function), index}))
            return false;
    }
    return sort_claims(&claims->sorted, compare_pieces, pieces->items) &&
           cover_claims(claims, NULL);
}

/*
 * Among aliases: global, weak, local, untyped; then a name with no version, then the one with the
 * fewest leading underscores, then the first in byte order. The table's order plays no part.
 */
static int compare_symbols(const void *left_claim, const void *right_claim, void *owners)
{
    const struct symbol *left =
        (const struct symbol *)owners + ((const struct interval *)left_claim)->rank;
    const struct symbol *right =
        (const struct symbol *)owners + ((const struct interval *)right_claim)->rank;
    return compare_numbers(left->has_size, right->has_size) ?: compare_numbers(right->end, left->end) ?:
           compare_numbers(left->strength, right->strength) ?: compare_numbers(!strchr(left->name, '@'), !strchr(right->name, '@')) ?:
           compare_numbers(strspn(right->name, "_"), strspn(left->name, "_")) ?: strcmp(right->name, left->name);
}

bool claim_symbols(const symbol_list *symbols, struct claims *claims)
{
    interval_list *sorted = &claims->sorted;
    if (!vector_resize(sorted, symbols->count))
        return false;
    for (size_t index = 0; index < symbols->count; index++) {
        const struct symbol *symbol = &symbols->items[index];
        sorted->items[index] = (struct interval){
            symbol->start, symbol->start + MIN(symbol->end - symbol->start, UINT32_MAX), index};
    }
    if (!sort_claims(sorted, compare_symbols, symbols->items))
        return false;
    uint64_t next_start = UINT64_MAX;
    for (size_t position = sorted->count; position-- > 0;) {
        struct interval *claim = &sorted->items[position];
        if (position + 1 < sorted->count && claim[1].start != claim->start)
            next_start = claim[1].start;
        if (!symbols->items[claim->rank].has_size)
            claim->end = MIN(claim->end, next_start);
    }
    return cover_claims(claims, symbols->items);
}
