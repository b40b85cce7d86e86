#include "convert/transform/sharing.h"

#include "convert/transform/live.h"

static bool claim_table(struct transform *transform, const struct dwarf_unit *unit, bool *is_owner)
{
    pthread_mutex_lock(&transform->lock);
    const uint64_t owner = table_get(&transform->line_owners, unit->line_offset);
    *is_owner = owner == 0 || unit->offset < owner - 1;
    const bool stored =
        !*is_owner || (table_set(&transform->line_owners, unit->line_offset, unit->offset + 1) &&
                       (owner == 0 || table_set(&transform->former_owners, owner - 1, 1)));
    pthread_mutex_unlock(&transform->lock);
    return stored;
}

/* Needs the sharing lock. NULL if the conversion has failed. */
static const struct unit_lines *
shared_copy(struct transform *transform, struct workspace *workspace, const struct dwarf_unit *unit)
{
    const uint64_t place = table_get(&transform->shared_places, unit->line_offset);
    if (place)
        return transform->shared_lines.items[place - 1];
    struct unit_lines *lines = calloc(1, sizeof *lines);
    if (!lines || !vector_push(&transform->shared_lines, lines)) {
        free(lines);
        return NULL;
    }
    struct error error;
    if (!line_window_whole(&transform->line_window, &lines->table.section, &error)) {
        abort_in_section(transform, SECTION_LINE, &error);
        return NULL;
    }
    dwarf_lines_read(&lines->table, unit, &lines->error);
    const struct zero_evidence none = {0};
    const bool is_ready =
        charge_work(transform, workspace, lines->table.rows.count + lines->table.files.count) &&
        sort_sequences(transform, workspace, &none, lines) &&
        table_set(&transform->shared_places, unit->line_offset, transform->shared_lines.count);
    return is_ready ? lines : NULL;
}

const struct unit_lines *borrow_lines(struct transform *transform, struct workspace *workspace,
                                      const struct dwarf_unit *unit)
{
    pthread_mutex_lock(&transform->sharing_lock);
    const struct unit_lines *lines = shared_copy(transform, workspace, unit);
    pthread_mutex_unlock(&transform->sharing_lock);
    return lines;
}

bool choose_lines(struct unit_work *unit, struct workspace *workspace)
{
    struct transform *transform = unit->transform;
    bool is_owner = true;
    unit->lines = &unit->own_lines;
    if (unit->header.line_offset != UINT64_MAX && !claim_table(transform, &unit->header, &is_owner))
        return false;
    if (is_owner)
        return true;
    unit->lines = borrow_lines(transform, workspace, &unit->header);
    return unit->lines != NULL;
}

void drop_lines_of_former_owners(const struct transform *transform, piece_list *pieces)
{
    if (transform->former_owners.count == 0)
        return;
    size_t kept = 0;
    VECTOR_EACH (piece, pieces)
        if (piece->kind >= PIECE_FUNCTION || !table_get(&transform->former_owners, piece->unit))
            pieces->items[kept++] = *piece;
    pieces->count = kept;
}

void unit_lines_deinit(struct unit_lines *lines)
{
    dwarf_lines_deinit(&lines->table);
    vector_deinit(&lines->sequences);
    vector_deinit(&lines->cover);
    vector_deinit(&lines->dead);
}

void sharing_deinit(struct transform *transform)
{
    VECTOR_EACH (lines, &transform->shared_lines) {
        unit_lines_deinit(*lines);
        free(*lines);
    }
    vector_deinit(&transform->shared_lines);
    table_deinit(&transform->shared_places);
    table_deinit(&transform->line_owners);
    table_deinit(&transform->former_owners);
    pthread_mutex_destroy(&transform->sharing_lock);
}
