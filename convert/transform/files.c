#include "convert/transform/files.h"

#include <inttypes.h>

uint32_t resolve_file(struct unit_work *unit, struct workspace *workspace, uint64_t index)
{
    struct transform *transform = unit->transform;
    if (!dwarf_lines_path(&unit->lines, &unit->header, index, &workspace->text)) {
        report_warn(transform->conversion->report, WARNING_MISSING_FILE, unit->header.offset,
                    "the unit at .debug_info+0x%" PRIx64 " names file %" PRIu64
                    ", which its line table lacks",
                    unit->header.offset, index);
        return transform->unknown_file;
    }
    if (workspace->text.failed)
        conversion_out_of_memory(transform->conversion);
    if (!charge_work(transform, workspace, workspace->text.size / WORK_PER_BYTE))
        return transform->unknown_file;
    const uint32_t number =
        string_table_add(transform->conversion->model->paths, buffer_text(&workspace->text));
    atomic_store_explicit(&unit->file_numbers.items[index], number, memory_order_relaxed);
    return number;
}
