#include "convert/transform/plan.h"

#include "convert/dwarf/name.h"
#include "convert/dwarf/ranges.h"

#include <inttypes.h>

enum { MAX_FOLDED_CANDIDATES = 256 };

/* Cuts a range to the code that it starts in. False if it starts in none: the linker dropped it. */
static bool keep_if_live(const struct transform *transform, struct interval *range)
{
    if (transform->code->count) {
        const struct interval *code = intervals_find(transform->code, range->start);
        if (!code)
            return false;
        range->end = MIN(range->end, code->end);
    }
    return range->end - range->start <= UINT32_MAX;
}

/* Where sequences overlap the first wins, except that one at address 0 is likely to be dead. */
static uint64_t sequence_rank(const struct transform *transform,
                              const struct line_sequence *sequence, size_t index)
{
    const uint64_t trust = sequence->start ? 2 : sequence->end == transform->size_at_zero;
    return trust << 32 | (uint32_t)~index;
}

static bool cover_with_sequences(struct unit_work *unit, struct workspace *workspace)
{
    /* Only an assembler makes code that has rows and no symbol with a size. */
    const bool zero_is_dead = unit->transform->size_at_zero == UINT64_MAX &&
                              unit->dies->language != DW_LANG_Mips_Assembler;
    unit->sequences.count = 0;
    for (size_t index = 0; index < unit->lines.sequences.count; index++) {
        const struct line_sequence *sequence = &unit->lines.sequences.items[index];
        struct interval range = {sequence->start, sequence->end,
                                 sequence_rank(unit->transform, sequence, index)};
        if ((range.start || !zero_is_dead) && keep_if_live(unit->transform, &range) &&
            !vector_push(&unit->sequences, range))
            return false;
    }
    return intervals_flatten(&unit->sequences, &unit->line_cover, &workspace->scratch);
}

static uint32_t sequence_at_offset(const struct unit_work *unit, uint64_t offset, uint64_t address)
{
    const struct line_sequence *sequences = unit->lines.sequences.items;
    const size_t before = count_up_to(sequences, unit->lines.sequences.count, offset, offset);
    const struct line_sequence *found = before ? &sequences[before - 1] : NULL;
    return found && found->offset == offset && found->start <= address && address < found->end
               ? (uint32_t)(before - 1)
               : NO_INDEX;
}

/* Folded functions have a sequence each at one address. The line of declaration tells whose is
 * whose. */
static uint32_t sequence_of_folded(const struct unit_work *unit, uint64_t die_offset,
                                   uint64_t address)
{
    const struct interval *sorted = unit->sequences.items;
    const size_t first =
        address ? count_up_to(sorted, unit->sequences.count, start, address - 1) : 0;
    if (first + 1 >= unit->sequences.count || sorted[first + 1].start != address)
        return NO_INDEX;
    const uint64_t declared =
        dwarf_inherited_number(unit->dies, die_offset, SLOT_DECL_LINE, UINT64_MAX);
    const uint64_t declared_file =
        dwarf_inherited_number(unit->dies, die_offset, SLOT_DECL_FILE, UINT64_MAX);
    uint64_t nearest = UINT64_MAX;
    uint32_t best = NO_INDEX;
    for (size_t i = first; i < MIN(unit->sequences.count, first + MAX_FOLDED_CANDIDATES) &&
                           sorted[i].start == address;
         i++) {
        const uint32_t index = sequence_of_rank(sorted[i].rank);
        const struct line_sequence *sequence = &unit->lines.sequences.items[index];
        for (size_t n = 0; n < MIN(sequence->row_count, (size_t)MAX_FOLDED_CANDIDATES); n++) {
            const struct line_row *row = &unit->lines.rows.items[sequence->first_row + n];
            if (row->file == declared_file && row->line >= declared &&
                row->line - declared < nearest) {
                nearest = row->line - declared;
                best = index;
            }
        }
    }
    return best;
}

/* What a unit's functions turned out to be. */
struct tally {
    uint64_t rejected;
    struct table dead_ends; /* of ranges at address 0, noted only if there is code at 0 */
    bool lives_at_zero;
};

static void tally_deinit(struct tally *tally)
{
    table_deinit(&tally->dead_ends);
}

/* Plans the function's live ranges, and adds them to `workspace->closed`. */
static bool plan_function(struct unit_work *unit, struct workspace *workspace, uint32_t function,
                          struct tally *tally)
{
    struct transform *transform = unit->transform;
    const uint64_t offset = unit->outline.functions.items[function].offset;
    struct die die;
    if (!dwarf_die_read(unit->dies, offset, &die))
        return true;
    workspace->ranges.count = 0;
    const enum ranges_status status = dwarf_ranges(unit->dies, &die, 0, &workspace->ranges);
    if (status == RANGES_MALFORMED)
        report_warn(transform->conversion->report, WARNING_MALFORMED_RANGE_LIST,
                    unit->header.offset + offset, "of the function at .debug_info+0x%" PRIx64,
                    offset);
    if (status == RANGES_NO_MEMORY || !charge_work(transform, workspace, workspace->ranges.count))
        return false;
    VECTOR_EACH (range, &workspace->ranges) {
        const bool is_dead_at_zero =
            range->start == 0 && transform->size_at_zero && range->end != transform->size_at_zero;
        if (is_dead_at_zero || !keep_if_live(transform, range)) {
            tally->rejected++;
            if (is_dead_at_zero && unit->sequences.count && unit->sequences.items[0].start == 0 &&
                !table_set(&tally->dead_ends, range->end, 1))
                return false;
            continue;
        }
        tally->lives_at_zero |= range->start == 0;
        uint32_t sequence =
            die_has(&die, SLOT_STMT_SEQUENCE)
                ? sequence_at_offset(unit, die.values[SLOT_STMT_SEQUENCE].number, range->start)
                : NO_INDEX;
        if (sequence == NO_INDEX)
            sequence = sequence_of_folded(unit, offset, range->start);
        if (!vector_push(&unit->plans,
                         (struct plan){range->start, range->end, function, sequence}) ||
            !vector_push(&workspace->closed, *range))
            return false;
    }
    return true;
}

/* A discarded function's rows would otherwise go to whatever has none, such as start-up code. */
static bool drop_dead_sequences(struct unit_work *unit, struct workspace *workspace,
                                const struct tally *tally)
{
    if (tally->dead_ends.count == 0)
        return true;
    size_t kept = 0;
    VECTOR_EACH (range, &unit->sequences) {
        const uint64_t end = unit->lines.sequences.items[sequence_of_rank(range->rank)].end;
        if (range->start || (tally->lives_at_zero && !table_get(&tally->dead_ends, end)))
            unit->sequences.items[kept++] = *range;
    }
    unit->sequences.count = kept;
    return intervals_flatten(&unit->sequences, &unit->line_cover, &workspace->scratch);
}

/* Plans the addresses that have rows but lie in none of the sorted, disjoint `functions`. */
static bool plan_leftover_lines(struct unit_work *unit, const interval_list *functions)
{
    size_t next = 0;
    VECTOR_EACH (lines, &unit->line_cover) {
        for (uint64_t address = lines->start; address < lines->end;) {
            while (next < functions->count && functions->items[next].end <= address)
                next++;
            const struct interval function = next < functions->count
                                                 ? functions->items[next]
                                                 : (struct interval){lines->end, lines->end, 0};
            if (function.start > address &&
                !vector_push(&unit->plans, (struct plan){address, MIN(function.start, lines->end),
                                                         NO_INDEX, NO_INDEX}))
                return false;
            address = function.end;
        }
    }
    return true;
}

/*
 * ld.bfd points every discarded copy of an inline function at the copy that it kept. The first
 * unit's would win the merge, so later ones need not be built. Whether one is skipped depends on
 * timing; the result does not.
 */
static bool drop_duplicates(struct unit_work *unit, uint32_t number)
{
    struct transform *transform = unit->transform;
    bool stored = true;
    size_t kept = 0;
    pthread_mutex_lock(&transform->lock);
    VECTOR_EACH (plan, &unit->plans) {
        const uint32_t size = (uint32_t)(plan->end - plan->start);
        const uint64_t claim = table_get(&transform->claims, plan->start);
        if (plan->function != NO_INDEX) {
            if ((uint32_t)claim == size && claim >> 32 < number)
                continue;
            stored =
                stored && table_set(&transform->claims, plan->start, (uint64_t)number << 32 | size);
        }
        unit->plans.items[kept++] = *plan;
    }
    pthread_mutex_unlock(&transform->lock);
    unit->plans.count = kept;
    return stored;
}

bool plan_unit(struct unit_work *unit, struct workspace *workspace, uint32_t number)
{
    CLEANUP(tally_deinit) struct tally tally = {0};
    unit->plans.count = workspace->closed.count = 0;
    if (!cover_with_sequences(unit, workspace))
        return false;
    for (uint32_t function = 0; function < unit->outline.functions.count; function++)
        if (!plan_function(unit, workspace, function, &tally))
            return false;
    report_add(unit->transform->conversion->report, COUNT_REJECTED_RANGES, tally.rejected);
    return drop_dead_sequences(unit, workspace, &tally) &&
           intervals_flatten(&workspace->closed, &workspace->segments, &workspace->scratch) &&
           plan_leftover_lines(unit, &workspace->segments) &&
           (unit->transform->options->merged_functions ||
            dwarf_language_is_c(unit->dies->language) || drop_duplicates(unit, number));
}
