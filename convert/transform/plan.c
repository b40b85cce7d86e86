#include "convert/transform/plan.h"

#include "convert/dwarf/name.h"
#include "convert/dwarf/ranges.h"
#include "convert/transform/live.h"

#include <inttypes.h>

enum { MAX_FOLDED_CANDIDATES = 256 };

static uint32_t sequence_at_offset(const struct unit_work *unit, uint64_t offset, uint64_t address)
{
    const struct line_sequence *sequences = unit->lines->table.sequences.items;
    const size_t before =
        count_up_to(sequences, unit->lines->table.sequences.count, offset, offset);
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
    const struct interval *sorted = unit->lines->sequences.items;
    const size_t first =
        address ? count_up_to(sorted, unit->lines->sequences.count, start, address - 1) : 0;
    if (first + 1 >= unit->lines->sequences.count || sorted[first + 1].start != address)
        return NO_INDEX;
    const uint64_t declared =
        dwarf_inherited_number(unit->dies, die_offset, SLOT_DECL_LINE, UINT64_MAX);
    const uint64_t declared_file =
        dwarf_inherited_number(unit->dies, die_offset, SLOT_DECL_FILE, UINT64_MAX);
    uint64_t nearest = UINT64_MAX;
    uint32_t best = NO_INDEX;
    for (size_t i = first; i < MIN(unit->lines->sequences.count, first + MAX_FOLDED_CANDIDATES) &&
                           sorted[i].start == address;
         i++) {
        const uint32_t index = sequence_of_rank(sorted[i].rank);
        const struct line_sequence *sequence = &unit->lines->table.sequences.items[index];
        for (size_t n = 0; n < MIN(sequence->row_count, (size_t)MAX_FOLDED_CANDIDATES); n++) {
            const struct line_row *row = &unit->lines->table.rows.items[sequence->first_row + n];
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
    struct zero_evidence zero;
};

static void tally_deinit(struct tally *tally)
{
    table_deinit(&tally->zero.dead_ends);
}

/* Plans the function's live ranges, and adds them to `workspace->closed`. */
static bool plan_function(struct unit_work *unit, struct workspace *workspace, uint32_t function,
                          struct tally *tally)
{
    struct transform *transform = unit->transform;
    const uint64_t offset = unit->outline.functions.items[function].offset;
    if (function + PREFETCHED_DIES < unit->outline.functions.count)
        dwarf_die_prefetch(unit->dies,
                           unit->outline.functions.items[function + PREFETCHED_DIES].offset);
    struct die die;
    if (!dwarf_die_read(unit->dies, offset, &die))
        return true;
    workspace->ranges.count = 0;
    const enum ranges_status status = dwarf_ranges(unit->dies, &die, 0, &workspace->ranges);
    if (status == RANGES_MALFORMED)
        report_warn(transform->conversion->report, WARNING_MALFORMED_RANGE_LIST,
                    unit->header.offset + offset, "of the function at .debug_info+0x%" PRIx64,
                    offset);
    if (status == RANGES_NO_MEMORY ||
        !charge_work(transform, workspace, workspace->ranges.count * WORK_PER_PIECE))
        return false;
    VECTOR_EACH (range, &workspace->ranges) {
        const bool is_dead_at_zero =
            range->start == 0 && transform->size_at_zero && range->end != transform->size_at_zero;
        if (is_dead_at_zero || !keep_if_live(transform, range)) {
            tally->rejected++;
            if (is_dead_at_zero && !table_set(&tally->zero.dead_ends, range->end, 1))
                return false;
            continue;
        }
        tally->zero.has_live_function |= range->start == 0;
        const struct plan plan = {.start = range->start,
                                  .end = range->end,
                                  .function = function,
                                  .statements = die_number(&die, SLOT_STMT_SEQUENCE, UINT64_MAX)};
        if (!vector_push(&unit->plans, plan) || !vector_push(&workspace->closed, *range))
            return false;
    }
    return true;
}

static uint32_t sequence_of_plan(const struct unit_work *unit, const struct plan *plan)
{
    const uint64_t offset = unit->outline.functions.items[plan->function].offset;
    const uint32_t named = sequence_at_offset(unit, plan->statements, plan->start);
    return named != NO_INDEX ? named : sequence_of_folded(unit, offset, plan->start);
}

/* Plans the addresses that have rows but lie in none of the sorted, disjoint `functions`. */
static bool plan_leftover_lines(struct unit_work *unit, const interval_list *functions)
{
    size_t next = 0;
    VECTOR_EACH (lines, &unit->lines->cover) {
        for (uint64_t address = lines->start; address < lines->end;) {
            while (next < functions->count && functions->items[next].end <= address)
                next++;
            const struct interval function = next < functions->count
                                                 ? functions->items[next]
                                                 : (struct interval){lines->end, lines->end, 0};
            if (function.start > address &&
                !vector_push(&unit->plans, (struct plan){.start = address,
                                                         .end = MIN(function.start, lines->end),
                                                         .function = NO_INDEX,
                                                         .sequence = NO_INDEX}))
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
        if (plan->function != NO_INDEX && plan->doubt == DOUBT_NONE) {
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
    CLEANUP(tally_deinit)
    struct tally tally = {.zero.is_assembly = unit->dies->language == DW_LANG_Mips_Assembler};
    unit->plans.count = workspace->closed.count = 0;
    for (uint32_t function = 0; function < unit->outline.functions.count; function++)
        if (!plan_function(unit, workspace, function, &tally))
            return false;
    report_add(unit->transform->conversion->report, COUNT_REJECTED_RANGES, tally.rejected);
    const bool owns_lines = unit->lines == &unit->own_lines;
    if (owns_lines && !sort_sequences(unit->transform, workspace, &tally.zero, &unit->own_lines))
        return false;
    VECTOR_EACH (plan, &unit->plans) {
        plan->sequence = sequence_of_plan(unit, plan);
        plan->doubt = doubt_of_range(unit, plan->start);
    }
    if (owns_lines &&
        !(intervals_flatten(&workspace->closed, &workspace->segments, &workspace->scratch) &&
          plan_leftover_lines(unit, &workspace->segments)))
        return false;
    return unit->transform->options->merged_functions ||
           dwarf_language_is_c(unit->dies->language) || drop_duplicates(unit, number);
}
