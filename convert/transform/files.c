#include "convert/transform/files.h"

#include "convert/dwarf/name.h"
#include "convert/transform/sharing.h"

#include <inttypes.h>

bool reset_files(struct unit_work *unit, uint32_t number)
{
    const size_t before = unit->file_numbers.count;
    unit->stamp = number + 1;
    if (!vector_resize(&unit->file_numbers, MAX(before, unit->lines->table.files.count)))
        return false;
    for (size_t i = before; i < unit->file_numbers.count; i++)
        atomic_store_explicit(&unit->file_numbers.items[i], 0, memory_order_relaxed);
    return true;
}

/* Adds the path in `workspace->text` to the model. */
static uint32_t add_path(struct transform *transform, struct workspace *workspace)
{
    if (workspace->text.failed)
        conversion_out_of_memory(transform->conversion);
    if (!charge_work(transform, workspace, workspace->text.size / NAME_BYTES_PER_WORK))
        return transform->unknown_file;
    return string_table_add(transform->conversion->model->paths, buffer_text(&workspace->text));
}

uint32_t resolve_file(struct unit_work *unit, struct workspace *workspace, uint64_t index)
{
    struct transform *transform = unit->transform;
    if (!dwarf_lines_path(&unit->lines->table, &unit->header, index, &workspace->text)) {
        report_warn(transform->conversion->report, WARNING_MISSING_FILE, unit->header.offset,
                    "the unit at .debug_info+0x%" PRIx64 " names file %" PRIu64
                    ", which its line table lacks",
                    unit->header.offset, index);
        return transform->unknown_file;
    }
    const uint32_t number = add_path(transform, workspace);
    atomic_store_explicit(&unit->file_numbers.items[index], (uint64_t)unit->stamp << 32 | number,
                          memory_order_relaxed);
    return number;
}

uint32_t declared_file(struct unit_work *unit, struct workspace *workspace, uint64_t offset)
{
    struct transform *transform = unit->transform;
    /* While .debug_info is being inflated, timing would decide which units can be reached. */
    if (transform->sections[SECTION_INFO].pages)
        return 0;
    uint64_t index;
    const struct dwarf_unit *holder = dwarf_declaring_unit(unit->dies, offset, &index);
    if (holder == unit->dies)
        return file_number(unit, workspace, index);
    if (!holder || holder->file != &transform->file)
        return 0;
    const struct unit_lines *lines = borrow_lines(transform, workspace, holder);
    if (!lines)
        conversion_out_of_memory(transform->conversion);
    return lines && dwarf_lines_path(&lines->table, holder, index, &workspace->text)
               ? add_path(transform, workspace)
               : 0;
}
