#include "convert/transform/zeros.h"

#include <inttypes.h>

void report_zeros_met(struct transform *transform, const struct dwarf_file *file, const char *path)
{
    if (file->has_led_to_zeros)
        report_warn(transform->conversion->report, WARNING_DAMAGED_UNIT, UINT64_MAX,
                    "%s: it has zeros where a DIE, a name or a range list should be, as if it were "
                    "half written",
                    path);
}

/* The offset of the first table that has rows and no unit, or UINT64_MAX. */
static uint64_t find_unowned_table(struct transform *transform, struct span section)
{
    CLEANUP(dwarf_lines_deinit) struct line_table table = {.section = section};
    struct dwarf_unit reader = {.file = &transform->file,
                                .format.address_size = transform->input->object.address_size};
    for (uint64_t offset = 0, end;
         (end = dwarf_unit_end(section, offset, transform->file.big_endian)); offset = end) {
        if (table_get(&transform->line_owners, offset))
            continue;
        struct error ignored;
        reader.line_offset = offset;
        dwarf_lines_read(&table, &reader, &ignored);
        if (table.sequences.count)
            return offset;
    }
    return UINT64_MAX;
}

void report_blank_units(struct transform *transform)
{
    struct span section;
    struct error error;
    if (transform->blank_bytes <= MAX_DWARF_PADDING)
        return;
    if (!line_window_whole(&transform->line_window, &section, &error)) {
        abort_in_section(transform, SECTION_LINE, &error);
        return;
    }
    const uint64_t offset = find_unowned_table(transform, section);
    if (offset != UINT64_MAX)
        report_warn(transform->conversion->report, WARNING_DAMAGED_UNIT, UINT64_MAX,
                    "%s: .debug_info has zeros, and no unit for the line table at "
                    ".debug_line+0x%" PRIx64 ", as if it were half written",
                    transform->input->path, offset);
}
