/*
 * Inline trees. Compilers emit calls that overlap their siblings or stray outside their callers,
 * and GSYM allows neither. So each address goes to the last DIE that claims it, as in a DWARF
 * symbolizer, and a call's ranges are rebuilt from the addresses that it and its callees own.
 */
#include "convert/transform/inlines.h"

#include "convert/dwarf/ranges.h"
#include "convert/transform/files.h"
#include "convert/transform/names.h"

#include <inttypes.h>

bool read_inlined_calls(struct unit_work *unit, struct workspace *workspace,
                        const struct outline_function *function)
{
    workspace->ranges.count = workspace->segments.count = 0;
    if (function->inlined.count == 0)
        return true;
    if (!vector_resize(&workspace->calls, (size_t)function->inlined.count + 1))
        return false;
    struct call *calls = workspace->calls.items;
    calls[0] = (struct call){.offset = function->offset};
    uint32_t position = 1;
    for (uint32_t index = function->inlined.first; index != NO_INDEX; position++) {
        const struct outline_call *outline = &unit->outline.calls.items[index];
        if (index + PREFETCHED_DIES < unit->outline.calls.count)
            dwarf_die_prefetch(unit->dies, outline[PREFETCHED_DIES].offset);
        index = outline->next;
        struct die die;
        if (!dwarf_die_read(unit->dies, outline->offset, &die))
            die.slots = 0;
        calls[position] = (struct call){
            .offset = outline->offset,
            .name_key = name_key(unit, outline->offset, &die),
            .parent = outline->parent,
            .depth = calls[outline->parent].depth + 1,
            .file = (uint32_t)die_number(&die, SLOT_CALL_FILE, NO_INDEX),
            .line = (uint32_t)die_number(&die, SLOT_CALL_LINE, 0),
        };
        prefetch_name(unit, workspace, calls[position].name_key);
        const size_t count_before = workspace->ranges.count;
        const enum ranges_status status =
            dwarf_ranges(unit->dies, &die, position, &workspace->ranges);
        if (UNLIKELY(status == RANGES_MALFORMED))
            report_warn(unit->transform->conversion->report, WARNING_MALFORMED_RANGE_LIST,
                        unit->header.offset + outline->offset,
                        "of the inlined call at .debug_info+0x%" PRIx64, outline->offset);
        if (status == RANGES_NO_MEMORY ||
            !charge_work(unit->transform, workspace,
                         (workspace->ranges.count - count_before) * WORK_PER_RANGE))
            return false;
    }
    return intervals_flatten(&workspace->ranges, &workspace->segments, &workspace->scratch);
}

struct sweep {
    struct workspace *workspace;
    uint32_t current; /* the innermost open call; 0 is the function */
    uint32_t lowest;  /* the first and last call that has a range */
    uint32_t highest;
    uint32_t call_count;
};

/* Closes and opens calls at `offset` until `target` is the innermost. A parent precedes its child.
 */
static ALWAYS_INLINE bool move_to(struct sweep *sweep, uint32_t target, uint32_t offset)
{
    struct call *calls = sweep->workspace->calls.items;
    uint32_t closing = sweep->current;
    sweep->current = target;
    while (closing != target) {
        if (closing < target) {
            calls[target].opened_at = offset;
            target = calls[target].parent;
            continue;
        }
        if (!vector_push(&sweep->workspace->closed,
                         (struct interval){calls[closing].opened_at, offset, closing}))
            return false;
        sweep->call_count += calls[closing].range_count++ == 0;
        sweep->lowest = MIN(sweep->lowest, closing);
        sweep->highest = MAX(sweep->highest, closing);
        closing = calls[closing].parent;
    }
    return true;
}

static bool sweep_piece(struct transform *transform, struct sweep *sweep,
                        const struct gsym_function *piece)
{
    struct workspace *workspace = sweep->workspace;
    const interval_list *segments = &workspace->segments;
    const uint64_t end = gsym_function_end(piece);
    uint32_t reached = 0;
    for (size_t i = intervals_first_after(segments, piece->start);
         i < segments->count && segments->items[i].start < end; i++) {
        const struct interval *segment = &segments->items[i];
        const uint32_t offset = (uint32_t)(MAX(segment->start, piece->start) - piece->start);
        const size_t count_before = workspace->closed.count;
        if ((offset != reached && !move_to(sweep, 0, reached)) ||
            !move_to(sweep, (uint32_t)segment->rank, offset) ||
            !charge_work(transform, workspace,
                         (workspace->closed.count - count_before) * WORK_PER_RANGE))
            return false;
        reached = (uint32_t)(MIN(segment->end, end) - piece->start);
    }
    return move_to(sweep, 0, reached);
}

static void note_own_file(struct workspace *workspace, uint64_t call, uint64_t at)
{
    uint32_t *file = &workspace->calls.items[call].own_file;
    const size_t before = count_up_to(workspace->rows.items, workspace->rows.count, offset, at);
    /* A row from before a call's start is still its caller's. */
    if (*file == 0 && before && (call == 0 || workspace->rows.items[before - 1].offset == at))
        *file = workspace->rows.items[before - 1].file;
}

/* Finds the file of the function and of each call, from the rows outside their callees. */
static void note_own_files(struct workspace *workspace, const struct gsym_function *piece)
{
    const interval_list *segments = &workspace->segments;
    const uint64_t end = gsym_function_end(piece);
    uint64_t reached = piece->start;
    for (size_t i = intervals_first_after(segments, piece->start);
         i < segments->count && segments->items[i].start < end; i++) {
        const struct interval *segment = &segments->items[i];
        if (segment->start > reached)
            note_own_file(workspace, 0, reached - piece->start);
        note_own_file(workspace, segment->rank, MAX(segment->start, reached) - piece->start);
        reached = segment->end;
    }
    if (reached < end)
        note_own_file(workspace, 0, reached - piece->start);
}

/* Zig's own backend gives a call a line but no file. The line is one of the caller's. */
static bool lacks_only_file(const struct call *call)
{
    return call->file == NO_INDEX && call->line;
}

static uint32_t file_of_call(struct unit_work *unit, struct workspace *workspace,
                             const struct call *call)
{
    if (call->file != NO_INDEX)
        return file_number(unit, workspace, call->file);
    if (!lacks_only_file(call))
        return unit->transform->unknown_file;
    const struct call *caller = &workspace->calls.items[call->parent];
    const uint32_t file = declared_file(unit, workspace, caller->offset) ?: caller->own_file;
    return file ?: unit->transform->unknown_file;
}

bool build_inline_tree(struct unit_work *unit, struct workspace *workspace,
                       struct gsym_function *piece)
{
    struct transform *transform = unit->transform;
    struct sweep sweep = {.workspace = workspace, .lowest = NO_INDEX};
    workspace->closed.count = 0;
    if (!sweep_piece(transform, &sweep, piece))
        return false;
    if (sweep.call_count == 0)
        return true;
    piece->inlines = arena_allocate(&workspace->arena, sweep.call_count * sizeof *piece->inlines);
    piece->ranges =
        arena_allocate(&workspace->arena, workspace->closed.count * sizeof *piece->ranges);
    if (!piece->inlines || !piece->ranges)
        return false;

    /* From here on, `opened_at` is where the call's next range belongs. */
    struct call *calls = workspace->calls.items;
    uint32_t place = 0;
    bool has_own_files = false;
    for (struct call *call = calls + sweep.lowest; call <= calls + sweep.highest; call++) {
        if (call->range_count == 0)
            continue;
        if (UNLIKELY(lacks_only_file(call)) && !has_own_files) {
            note_own_files(workspace, piece);
            has_own_files = true;
        }
        const uint32_t file = file_of_call(unit, workspace, call);
        const uint32_t name =
            name_of_key(unit, workspace, call->name_key) ?: transform->unknown_name;
        piece->inlines[piece->inline_count++] =
            (struct gsym_inline){name, file, call->line, call->depth, call->range_count};
        call->opened_at = place;
        place += call->range_count;
        call->range_count = 0;
    }
    VECTOR_EACH (range, &workspace->closed)
        piece->ranges[calls[range->rank].opened_at++] =
            (struct gsym_range){(uint32_t)range->start, (uint32_t)(range->end - range->start)};
    return charge_work(transform, workspace, (sweep.highest - sweep.lowest) / WORK_PER_BYTE);
}
