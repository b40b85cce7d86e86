#include "convert/merge/doubts.h"

#include "convert/base/table.h"
#include "convert/merge/spelling.h"

static bool is_named_by_symbol(const struct conversion *conversion, const struct claims *symbols,
                               const struct gsym_function *function)
{
    /* A nameless function at address 0 has already matched its symbol's size. */
    if (function->name == 0)
        return function->start == 0;
    const char *name = string_table_get(conversion->model->names, function->name).data;
    const struct interval here = claims_at(symbols, function->start);
    for (uint64_t i = here.start; i < MIN(here.end, here.start + MAX_COMPARED_SYMBOLS); i++)
        if (symbol_is_of(conversion->symbols.items[claim_owner(symbols, i)].name, name))
            return true;
    return false;
}

/* Whether the first symbol that reaches into the function has other bounds. */
static bool is_contradicted(const struct conversion *conversion, const struct claims *symbols,
                            const struct gsym_function *function)
{
    const uint64_t end = gsym_function_end(function);
    const size_t next = intervals_first_after(&symbols->cover, function->start);
    if (next == symbols->cover.count || symbols->cover.items[next].start >= end)
        return false;
    const struct symbol *symbol =
        &conversion->symbols.items[claim_owner(symbols, symbols->cover.items[next].rank)];
    return symbol->has_size && (symbol->start != function->start || symbol->end != end);
}

bool settle_doubts(struct conversion *conversion, const struct claims *symbols)
{
    piece_list *pieces = &conversion->pieces;
    bool has_doubts = false;
    VECTOR_EACH (piece, pieces)
        has_doubts |= piece->doubt != DOUBT_NONE;
    if (!has_doubts)
        return true;
    CLEANUP(table_deinit) struct table confirmed_starts = {0};
    VECTOR_EACH (piece, pieces) {
        if (piece->doubt == DOUBT_NONE ||
            !is_named_by_symbol(conversion, symbols, &piece->function))
            continue;
        piece->doubt = DOUBT_NONE;
        if (!table_set(&confirmed_starts, piece->function.start, 1))
            return false;
    }
    size_t kept = 0;
    VECTOR_EACH (piece, pieces) {
        const bool is_dead = piece->doubt == DOUBT_LIKELY_DEAD ||
                             (piece->doubt == DOUBT_MAYBE_DEAD &&
                              (table_get(&confirmed_starts, piece->function.start) ||
                               is_contradicted(conversion, symbols, &piece->function)));
        if (!is_dead)
            pieces->items[kept++] = *piece;
    }
    report_add(conversion->report, COUNT_REJECTED_RANGES, pieces->count - kept);
    pieces->count = kept;
    return true;
}
