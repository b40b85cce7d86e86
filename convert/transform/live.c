#include "convert/transform/live.h"

static bool has_code_at_zero(const struct transform *transform)
{
    return transform->code->count == 0 || transform->code->items[0].start == 0;
}

/* Where code really starts at 0, its symbol tells it from dead code that the linker left there. */
static uint64_t size_of_symbol_at_zero(const symbol_list *symbols)
{
    bool has_sizes = false;
    VECTOR_EACH (symbol, symbols) {
        if (symbol->start == 0 && symbol->has_size)
            return symbol->end;
        has_sizes |= symbol->has_size;
    }
    return has_sizes ? UINT64_MAX : 0;
}

bool study_address_zero(struct transform *transform)
{
    /* The symbols of a Mach-O file have no sizes, and a debug map's are not those of its objects.
     */
    if (!has_code_at_zero(transform) || transform->input->object.format != FORMAT_ELF)
        return true;
    pool_finish_errand(transform->pool); /* it reads the symbols */
    symbol_list symbols = transform->conversion->symbols;
    symbols.count -= transform->conversion->stub_count;
    CLEANUP(intervals_deinit) interval_list sized = {0};
    CLEANUP(intervals_deinit) interval_list scratch = {0};
    transform->size_at_zero = size_of_symbol_at_zero(&symbols);
    VECTOR_EACH (symbol, &symbols)
        if (symbol->has_size &&
            !vector_push(&sized, (struct interval){symbol->start, symbol->end, symbol->start}))
            return false;
    return intervals_flatten(&sized, &transform->sized_symbols, &scratch);
}

bool keep_if_live(const struct transform *transform, struct interval *range)
{
    if (transform->code->count) {
        const struct interval *code = intervals_find(transform->code, range->start);
        if (!code)
            return false;
        range->end = MIN(range->end, code->end);
    }
    return range->end - range->start <= UINT32_MAX;
}

/* Where sequences overlap the first wins. One at address 0 comes last, and by how well it fits. */
static uint64_t sequence_rank(const struct transform *transform,
                              const struct line_sequence *sequence, size_t index)
{
    uint64_t trust = UINT32_MAX;
    if (sequence->start == 0)
        trust = sequence->end == transform->size_at_zero ? UINT32_MAX - 1
                                                         : MIN(sequence->end, UINT32_MAX - 2);
    return trust << 32 | (uint32_t)~index;
}

/* A discarded function's rows would otherwise go to whatever has none, such as start-up code. */
static bool lives_at_zero(const struct transform *transform, const struct zero_evidence *zero,
                          uint64_t end)
{
    if (table_get(&zero->dead_ends, end))
        return false;
    if (zero->has_live_function)
        return true;
    /* Only an assembler makes code that has rows, but no DIE and no symbol with a size. */
    if (!zero->is_assembly)
        return zero->dead_ends.count == 0 && transform->size_at_zero != UINT64_MAX;
    const struct interval *symbol = intervals_find(&transform->sized_symbols, end);
    const bool ends_inside_symbol = symbol && symbol->start != end;
    return !ends_inside_symbol &&
           (transform->code->count == 0 || end <= transform->code->items[0].end);
}

bool sort_sequences(const struct transform *transform, struct workspace *workspace,
                    const struct zero_evidence *zero, struct unit_lines *lines)
{
    CLEANUP(intervals_deinit) interval_list dead = {0};
    lines->sequences.count = 0;
    for (size_t index = 0; index < lines->table.sequences.count; index++) {
        const struct line_sequence *sequence = &lines->table.sequences.items[index];
        struct interval range = {sequence->start, sequence->end,
                                 sequence_rank(transform, sequence, index)};
        const bool is_live = (range.start || lives_at_zero(transform, zero, range.end)) &&
                             keep_if_live(transform, &range);
        if (!vector_push(is_live ? &lines->sequences : &dead, range))
            return false;
    }
    return intervals_flatten(&dead, &lines->dead, &workspace->scratch) &&
           intervals_flatten(&lines->sequences, &lines->cover, &workspace->scratch);
}

/*
 * gold leaves a discarded function at its offset in its section, which may be an address of live
 * code. The section's rows start at 0, and so show which addresses are affected.
 */
enum doubt doubt_of_range(const struct unit_work *unit, uint64_t start)
{
    if (start == 0)
        return unit->transform->size_at_zero ? DOUBT_LIKELY_DEAD : DOUBT_NONE;
    if (!intervals_find(&unit->lines->dead, start))
        return DOUBT_NONE;
    return intervals_find(&unit->lines->cover, start) ? DOUBT_MAYBE_DEAD : DOUBT_LIKELY_DEAD;
}
