#include "convert/dwarf/split.h"

#include <inttypes.h>

#define INDEX_REACH (UINT64_C(1) << 32)

enum { INDEX_HEADER_SIZE = 16, GNU_INDEX_VERSION = 2, MAX_COLUMNS = 16 };

static uint64_t read_at(const struct dwarf_file *file, struct span index, uint64_t offset,
                        size_t size)
{
    struct cursor cursor = cursor_at(index, offset, file->big_endian);
    return cursor_uint(&cursor, size);
}

/* The unit's row in the index, from 1; or 0. */
static uint64_t find_row(const struct dwarf_file *file, struct span index, uint64_t slots,
                         uint64_t id)
{
    const uint64_t stride = ((id >> 32) & (slots - 1)) | 1;
    for (uint64_t tries = 0, slot = id & (slots - 1); tries < slots;
         tries++, slot = (slot + stride) & (slots - 1)) {
        const uint64_t row = read_at(file, index, INDEX_HEADER_SIZE + slots * 8 + slot * 4, 4);
        if (row == 0 || read_at(file, index, INDEX_HEADER_SIZE + slot * 8, 8) == id)
            return row;
    }
    return 0;
}

static struct span *section_of_column(struct dwarf_file *file, uint64_t column, bool is_gnu)
{
    switch (column) {
    case DW_SECT_INFO:
        return &file->info;
    case DW_SECT_ABBREV:
        return &file->abbrev;
    case DW_SECT_STR_OFFSETS:
        return &file->str_offsets;
    case DW_SECT_RNGLISTS:
        return is_gnu ? NULL : &file->rnglists;
    default:
        return NULL;
    }
}

/* Narrows the sections to the unit's parts. `lap` is added to its offset in .debug_info. */
static bool select_parts(struct dwarf_file *file, struct span index, uint64_t dwo_id, uint64_t lap)
{
    struct cursor header = cursor_at(index, 0, file->big_endian);
    const bool is_gnu = cursor_u32(&header) == GNU_INDEX_VERSION;
    const uint64_t columns = cursor_u32(&header);
    const uint64_t units = cursor_u32(&header);
    const uint64_t slots = cursor_u32(&header);
    const uint64_t kinds = INDEX_HEADER_SIZE + slots * 12;
    if (header.failed || columns > MAX_COLUMNS ||
        !fits_within(kinds, (1 + 2 * units) * columns * 4, index.size))
        return false;
    const uint64_t row = find_row(file, index, slots, dwo_id);
    if (row == 0 || row > units)
        return false;
    for (uint64_t column = 0; column < columns; column++) {
        struct span *section =
            section_of_column(file, read_at(file, index, kinds + column * 4, 4), is_gnu);
        const uint64_t cells = kinds + column * 4;
        uint64_t offset = read_at(file, index, cells + row * columns * 4, 4);
        uint64_t size = read_at(file, index, cells + (units + row) * columns * 4, 4);
        const uint64_t last_end = read_at(file, index, cells + units * columns * 4, 4) +
                                  read_at(file, index, cells + 2 * units * columns * 4, 4);
        if (!section)
            continue;
        /* When llvm-dwp 22 widens DWARF 4's offsets of strings, it still indexes narrow ones. */
        if (is_gnu && section == &file->str_offsets && section->size == 2 * last_end) {
            offset *= 2;
            size *= 2;
        }
        if (section == &file->info)
            offset += lap;
        else if (section->size > INDEX_REACH)
            return false; /* Nothing would tell a wrapped offset from a true one. */
        if (!fits_within(offset, size, section->size))
            return false;
        *section = (struct span){size ? section->data + offset : NULL, size};
    }
    return true;
}

bool dwarf_split_load(struct dwarf_unit *unit, struct dwarf_file *file,
                      const struct dwarf_unit *skeleton, struct error *error)
{
    file->addr = skeleton->file->addr;
    file->ranges = skeleton->file->ranges;
    file->mode_bit = skeleton->file->mode_bit;
    /* The previous split file is gone, and this one may have been mapped in its place. */
    unit->abbrevs.compiled_from = NULL;
    for (uint64_t offset = 0; offset < file->info.size; offset = unit->end) {
        if (!dwarf_unit_load(unit, file, offset, skeleton, error))
            return false;
        if (unit->first_die != unit->end && unit->dwo_id == skeleton->dwo_id)
            return true;
    }
    return fail(error, ERROR_NOT_FOUND,
                "it has no unit with ID %016" PRIx64 ", so it is from another build",
                skeleton->dwo_id);
}

bool dwarf_package_load(struct dwarf_unit *unit, struct dwarf_file *file, struct span index,
                        const struct dwarf_unit *skeleton)
{
    const struct dwarf_file whole = *file;
    /* Past 4 GiB the index's offsets wrap. The unit's length and ID tell how often. */
    for (uint64_t lap = 0; lap < whole.info.size; lap += INDEX_REACH) {
        file->info = whole.info;
        file->abbrev = whole.abbrev;
        file->str_offsets = whole.str_offsets;
        file->rnglists = whole.rnglists;
        if (!select_parts(file, index, skeleton->dwo_id, lap))
            return false;
        const bool may_be_here = whole.info.size <= INDEX_REACH ||
                                 dwarf_unit_end(file->info, 0, file->big_endian) == file->info.size;
        struct error ignored;
        if (may_be_here && dwarf_split_load(unit, file, skeleton, &ignored))
            return true;
    }
    return false;
}
