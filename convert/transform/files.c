#include "convert/transform/files.h"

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
    if (workspace->text.failed)
        conversion_out_of_memory(transform->conversion);
    if (!charge_work(transform, workspace, workspace->text.size / NAME_BYTES_PER_WORK))
        return transform->unknown_file;
    const uint32_t number =
        string_table_add(transform->conversion->model->paths, buffer_text(&workspace->text));
    atomic_store_explicit(&unit->file_numbers.items[index], (uint64_t)unit->stamp << 32 | number,
                          memory_order_relaxed);
    return number;
}
