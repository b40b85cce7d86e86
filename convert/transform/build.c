#include "convert/transform/build.h"

#include "convert/dwarf/name.h"
#include "convert/transform/files.h"
#include "convert/transform/inlines.h"
#include "convert/transform/names.h"

/* The index of the row in force at `address`, which the sequence must hold. */
static size_t row_at(const struct unit_work *unit, const struct line_sequence *sequence,
                     uint64_t at)
{
    return sequence->first_row +
           count_up_to(unit->lines->table.rows.items + sequence->first_row, sequence->row_count,
                       address, at) -
           1;
}

/* Appends the rows for `part`, whose rank names a sequence. The first is moved up to its start. */
static bool append_rows(struct unit_work *unit, struct workspace *workspace, struct interval part,
                        uint64_t origin)
{
    const struct line_sequence *sequence =
        &unit->lines->table.sequences.items[sequence_of_rank(part.rank)];
    const struct line_row *row = unit->lines->table.rows.items + row_at(unit, sequence, part.start);
    const struct line_row *end =
        unit->lines->table.rows.items + sequence->first_row + sequence->row_count;
    if (!vector_reserve(&workspace->rows, (size_t)(end - row)))
        return false;
    struct gsym_row *out = workspace->rows.items + workspace->rows.count;
    struct gsym_row previous = workspace->rows.count ? out[-1] : (struct gsym_row){0};
    for (; row < end && row->address < part.end; row++) {
        const struct gsym_row next = {(uint32_t)(MAX(row->address, part.start) - origin),
                                      file_number(unit, workspace, row->file), row->line};
        *out = next;
        out += (next.file != previous.file) | (next.line != previous.line);
        previous = next;
    }
    workspace->rows.count = (size_t)(out - workspace->rows.items);
    return true;
}

/* Where no row applies, a row that says so keeps the one before from reaching too far. */
static bool append_gap(struct unit_work *unit, struct workspace *workspace, uint64_t offset)
{
    return vector_push(&workspace->rows,
                       (struct gsym_row){(uint32_t)offset, unit->transform->unknown_file, 0});
}

static bool gather_rows(struct unit_work *unit, struct workspace *workspace,
                        const struct plan *plan)
{
    uint64_t address = plan->start;
    workspace->rows.count = 0;
    if (plan->sequence != NO_INDEX) {
        address = MIN(plan->end, unit->lines->table.sequences.items[plan->sequence].end);
        if (!append_rows(unit, workspace, (struct interval){plan->start, address, ~plan->sequence},
                         plan->start))
            return false;
    }
    const interval_list *cover = &unit->lines->cover;
    for (size_t i = intervals_first_after(cover, address);
         address < plan->end && i < cover->count && cover->items[i].start < plan->end; i++) {
        const struct interval part = {MAX(cover->items[i].start, address),
                                      MIN(cover->items[i].end, plan->end), cover->items[i].rank};
        if ((part.start > address && !append_gap(unit, workspace, address - plan->start)) ||
            !append_rows(unit, workspace, part, plan->start))
            return false;
        address = part.end;
    }
    return address == plan->start || address == plan->end ||
           append_gap(unit, workspace, address - plan->start);
}

/* A function with no rows gets the place of its declaration. Readers need a row to show calls. */
static bool substitute_row(struct unit_work *unit, struct workspace *workspace, uint64_t die_offset,
                           bool has_inlines)
{
    const uint64_t file =
        dwarf_inherited_number(unit->dies, die_offset, SLOT_DECL_FILE, UINT64_MAX);
    const uint64_t line =
        dwarf_inherited_number(unit->dies, die_offset, SLOT_DECL_LINE, UINT64_MAX);
    if (file < unit->lines->table.files.count && line <= UINT32_MAX)
        return vector_push(
            &workspace->rows,
            (struct gsym_row){0, file_number(unit, workspace, file), (uint32_t)line});
    return !has_inlines || append_gap(unit, workspace, 0);
}

static bool read_call_site(struct unit_work *unit, struct workspace *workspace, uint64_t offset,
                           const struct gsym_function *piece)
{
    struct die die;
    uint64_t address;
    if (!dwarf_die_read(unit->dies, offset, &die))
        return true;
    /* The GNU form has the return address in DW_AT_low_pc. */
    const enum slot slot = die_has(&die, SLOT_RETURN_PC) ? SLOT_RETURN_PC : SLOT_LOW_PC;
    if (!die_has(&die, slot) || !dwarf_address(unit->dies, die.values[slot], &address))
        return true;
    address &= ~unit->dies->file->mode_bit;
    if (address - piece->start >= piece->size)
        return true;
    const uint32_t callee = name_of_key(unit, workspace, name_key(unit, offset, &die));
    uint32_t *callees = arena_copy(&workspace->arena, &callee, sizeof callee);
    return callees &&
           vector_push(&workspace->sites,
                       (struct gsym_call_site){address - piece->start, callees, callee != 0, 0});
}

static bool build_call_sites(struct unit_work *unit, struct workspace *workspace,
                             const struct outline_list *sites, struct gsym_function *piece)
{
    workspace->sites.count = 0;
    for (uint32_t index = sites->count ? sites->first : NO_INDEX; index != NO_INDEX;
         index = unit->outline.calls.items[index].next)
        if (!read_call_site(unit, workspace, unit->outline.calls.items[index].offset, piece))
            return false;
    if (workspace->sites.count == 0)
        return true;
    const struct gsym_extras extras = {
        .sites = arena_copy(&workspace->arena, workspace->sites.items,
                            workspace->sites.count * sizeof *extras.sites),
        .site_count = (uint32_t)workspace->sites.count,
    };
    piece->extras = arena_copy(&workspace->arena, &extras, sizeof extras);
    return extras.sites && piece->extras;
}

static bool describe_function(struct unit_work *unit, struct workspace *workspace,
                              const struct outline_function *function, struct piece *piece)
{
    struct die die;
    if (!dwarf_die_read(unit->dies, function->offset, &die))
        return true;
    piece->function.name = name_of_key(unit, workspace, name_key(unit, function->offset, &die));
    const bool is_bare =
        !die_has(&die, SLOT_DECL_LINE) &&
        dwarf_inherited_number(unit->dies, function->offset, SLOT_DECL_LINE, 0) == 0;
    piece->kind = is_bare ? PIECE_BARE_FUNCTION : PIECE_FUNCTION;
    /* gas writes a DIE for each alias of a function, and DWARF symbolizers report the last. */
    if (unit->dies->language == DW_LANG_Mips_Assembler)
        piece->position = ~piece->position;
    return build_inline_tree(unit, workspace, &piece->function) &&
           build_call_sites(unit, workspace, &function->sites, &piece->function) &&
           charge_work(unit->transform, workspace,
                       function->sites.count + workspace->sites.count * WORK_PER_RANGE) &&
           (workspace->rows.count ||
            substitute_row(unit, workspace, function->offset, piece->function.inline_count));
}

static enum piece_kind kind_of_leftover(const struct unit_work *unit,
                                        const struct workspace *workspace, uint64_t start)
{
    const struct line_sequence *sequence =
        &unit->lines->table.sequences
             .items[sequence_of_rank(intervals_find(&unit->lines->cover, start)->rank)];
    const bool has_own_row =
        workspace->rows.count > 1 ||
        unit->lines->table.rows.items[row_at(unit, sequence, start)].address == start;
    return has_own_row ? PIECE_LINES : PIECE_PADDING;
}

/* Of a unit's pieces with one start, the one with the lowest position wins. */
static uint64_t position_of(const struct unit_work *unit, const struct plan *plan)
{
    if (plan->function == NO_INDEX)
        return plan->start ? 0 : ~intervals_find(&unit->lines->cover, 0)->rank >> 32;
    /* Of folded functions, DWARF symbolizers give the lines of the first sequence. */
    const uint64_t first = plan->sequence != NO_INDEX ? plan->sequence : plan->function;
    return first << 32 | plan->function;
}

static bool build_piece(struct unit_work *unit, struct workspace *workspace, size_t index,
                        bool starts_function)
{
    const struct plan *plan = &unit->plans.items[index];
    struct piece piece = {
        .function = {.start = plan->start, .size = (uint32_t)(plan->end - plan->start)},
        .unit = unit->header.offset,
        .position = position_of(unit, plan),
        .line_table = (uint32_t)unit->header.line_offset,
        .doubt = plan->doubt};
    if (!gather_rows(unit, workspace, plan))
        return false;
    if (plan->function == NO_INDEX) {
        piece.kind = kind_of_leftover(unit, workspace, plan->start);
    } else {
        const struct outline_function *function = &unit->outline.functions.items[plan->function];
        if ((starts_function && !read_inlined_calls(unit, workspace, function)) ||
            !describe_function(unit, workspace, function, &piece))
            return false;
    }
    piece.function.row_count = (uint32_t)workspace->rows.count;
    piece.function.rows = arena_copy(&workspace->arena, workspace->rows.items,
                                     workspace->rows.count * sizeof(struct gsym_row));
    return piece.function.rows && vector_push(&workspace->pieces, piece) &&
           charge_work(unit->transform, workspace, workspace->rows.count * WORK_PER_ROW);
}

bool build_pieces(struct unit_work *unit, struct workspace *workspace, size_t first, size_t end)
{
    const struct plan *plans = unit->plans.items;
    for (size_t index = first; index < end; index++)
        if (!build_piece(unit, workspace, index,
                         index == first || plans[index].function != plans[index - 1].function))
            return false;
    return true;
}
