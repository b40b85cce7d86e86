#include "convert/dwarf/ranges.h"

struct collector {
    const struct dwarf_unit *unit;
    interval_list *out;
    uint64_t rank;
    uint64_t base;
    bool out_of_memory;
};

static ALWAYS_INLINE void collect(struct collector *collector, uint64_t start, uint64_t end)
{
    const uint64_t mask = ~collector->unit->file->mode_bit;
    const struct interval range = {start & mask, end & mask, collector->rank};
    if (range.start < range.end && !is_tombstone(start, collector->unit->format.address_size) &&
        !vector_push(collector->out, range))
        collector->out_of_memory = true;
}

static ALWAYS_INLINE void collect_from_base(struct collector *collector, uint64_t start,
                                            uint64_t end)
{
    if (!is_tombstone(collector->base, collector->unit->format.address_size))
        collect(collector, collector->base + start, collector->base + end);
}

/* DWARF 2 to 4. */
static bool read_pairs(struct collector *collector, struct cursor *cursor)
{
    const size_t size = collector->unit->format.address_size;
    for (size_t count = 0; count < MAX_RANGE_LIST_ENTRIES; count++) {
        const uint64_t start = cursor_uint(cursor, size);
        const uint64_t end = cursor_uint(cursor, size);
        if (cursor->failed || (start == 0 && end == 0))
            return !cursor->failed;
        if (start == largest_address(size))
            collector->base = end;
        else if (!is_tombstone(start, size))
            collect_from_base(collector, start, end);
    }
    return false;
}

static ALWAYS_INLINE uint64_t read_address(const struct dwarf_unit *unit, struct cursor *cursor,
                                           bool indexed)
{
    if (!indexed)
        return cursor_uint(cursor, unit->format.address_size);
    uint64_t address = 0;
    if (!dwarf_address(unit, (struct value){cursor_uleb(cursor), VALUE_ADDRESS_INDEX}, &address))
        cursor_fail(cursor);
    return address;
}

/* DWARF 5. */
static bool read_entries(struct collector *collector, struct cursor *cursor)
{
    const struct dwarf_unit *unit = collector->unit;
    for (size_t count = 0; count < MAX_RANGE_LIST_ENTRIES; count++) {
        const uint8_t kind = cursor_u8(cursor);
        if (kind == DW_RLE_end_of_list || kind > DW_RLE_start_length)
            return kind == DW_RLE_end_of_list && !cursor->failed;
        if (kind == DW_RLE_offset_pair) {
            const uint64_t start = cursor_uleb(cursor);
            const uint64_t end = cursor_uleb(cursor);
            if (!cursor->failed)
                collect_from_base(collector, start, end);
            continue;
        }
        const bool indexed = kind < DW_RLE_offset_pair;
        const uint64_t start = read_address(unit, cursor, indexed);
        if (kind == DW_RLE_base_address || kind == DW_RLE_base_addressx) {
            collector->base = start;
            continue;
        }
        const bool has_length = kind == DW_RLE_start_length || kind == DW_RLE_startx_length;
        const uint64_t end =
            has_length ? start + cursor_uleb(cursor) : read_address(unit, cursor, indexed);
        if (!cursor->failed)
            collect(collector, start, end);
    }
    return false;
}

/* An empty list is one zero, and a few may follow each other. Zig leaves room after its lists. */
static bool is_blank(const struct dwarf_unit *unit, const struct cursor *list)
{
    static const uint8_t zeros[64];
    return cursor_left(list) >= sizeof zeros && list->at[0] == 0 &&
           memcmp(list->at, zeros, sizeof zeros) == 0 && unit->language != DW_LANG_Zig;
}

static bool read_list(struct collector *collector, struct value value)
{
    const struct dwarf_unit *unit = collector->unit;
    uint64_t offset = value.number;
    if (value.class == VALUE_RANGES_INDEX) {
        if (!dwarf_table_entry(unit, unit->file->rnglists, unit->rnglists_base, value.number,
                               unit->format.offset_size, &offset))
            return false;
        offset += unit->rnglists_base;
    } else if (value.class != VALUE_NUMBER) {
        return false;
    }
    const struct dwarf_file *file = unit->file;
    const bool has_entries = unit->format.version >= 5;
    struct cursor cursor =
        has_entries ? cursor_at(file->rnglists, offset, file->big_endian)
                    : cursor_at(file->ranges, offset + unit->ranges_base, file->big_endian);
    const size_t left = cursor_left(&cursor);
    if (has_entries && is_blank(unit, &cursor))
        unit->file->has_led_to_zeros = true;
    const bool sound =
        has_entries ? read_entries(collector, &cursor) : read_pairs(collector, &cursor);
    dwarf_charge(file, left - cursor_left(&cursor));
    return sound;
}

static bool read_bounds(struct collector *collector, struct value low, struct value high)
{
    uint64_t start;
    if (!dwarf_address(collector->unit, low, &start))
        return false;
    uint64_t end = start + high.number;
    if (high.class != VALUE_NUMBER && !dwarf_address(collector->unit, high, &end))
        return false;
    collect(collector, start, end);
    return true;
}

enum ranges_status dwarf_ranges(const struct dwarf_unit *unit, const struct die *die, uint64_t rank,
                                interval_list *out)
{
    struct collector collector = {unit, out, rank, unit->base_address, false};
    bool sound = true;
    if (die_has(die, SLOT_LOW_PC) && die_has(die, SLOT_HIGH_PC))
        sound = read_bounds(&collector, die->values[SLOT_LOW_PC], die->values[SLOT_HIGH_PC]);
    else if (die_has(die, SLOT_RANGES))
        sound = read_list(&collector, die->values[SLOT_RANGES]);
    if (collector.out_of_memory)
        return RANGES_NO_MEMORY;
    return sound ? RANGES_SOUND : RANGES_MALFORMED;
}
