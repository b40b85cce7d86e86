#include "convert/dwarf/unit.h"

enum { FIRST_VERSION = 2, LAST_VERSION = 5 };

void dwarf_file_init(struct dwarf_file *file)
{
    pthread_mutex_init(&file->lock, NULL);
}

void dwarf_file_deinit(struct dwarf_file *file)
{
    VECTOR_EACH (entry, &file->index) {
        struct dwarf_unit *unit = entry->unit;
        if (unit)
            dwarf_unit_deinit(unit);
        free(unit);
    }
    vector_deinit(&file->index);
    table_deinit(&file->abbrev_owners);
    pthread_mutex_destroy(&file->lock);
}

uint64_t dwarf_unit_end(struct span info, uint64_t offset, bool big_endian)
{
    struct cursor cursor = cursor_at(info, offset, big_endian);
    uint8_t offset_size;
    const uint64_t length = read_initial_length(&cursor, &offset_size);
    if (cursor.failed)
        return 0;
    const uint64_t start = (uint64_t)(cursor.at - info.data);
    return start + MIN(length, UINT64_MAX - start);
}

static bool read_header(struct dwarf_unit *unit, uint64_t *abbrev_offset, struct error *error)
{
    const struct dwarf_file *file = unit->file;
    struct dwarf_format *format = &unit->format;
    struct cursor rest = cursor_at(file->info, unit->offset, file->big_endian);
    struct cursor cursor = cursor_take(&rest, read_initial_length(&rest, &format->offset_size));
    if (cursor.failed)
        return fail(error, ERROR_DAMAGED, "it runs past the end of the section");
    unit->first_die = unit->end = (uint64_t)(cursor.end - file->info.data);
    unit->is_blank = cursor_left(&cursor) == 0;
    if (unit->is_blank)
        return true; /* Linkers pad with zeros. */
    const uint16_t version = cursor_u16(&cursor);
    if (version < FIRST_VERSION || version > LAST_VERSION)
        return fail(error, ERROR_DAMAGED, "unknown DWARF version %u", version);
    format->version = (uint8_t)version;
    if (version >= 5) {
        unit->type = cursor_u8(&cursor);
        format->address_size = cursor_u8(&cursor);
    }
    *abbrev_offset = cursor_uint(&cursor, format->offset_size);
    if (version < 5)
        format->address_size = cursor_u8(&cursor);
    if (unit->type == DW_UT_skeleton || unit->type == DW_UT_split_compile)
        unit->dwo_id = cursor_u64(&cursor);
    if (cursor.failed ||
        (format->address_size != 2 && format->address_size != 4 && format->address_size != 8))
        return fail(error, ERROR_DAMAGED, "its header is malformed");
    if (unit->type == DW_UT_type || unit->type == DW_UT_split_type)
        return true;
    unit->is_blank = cursor_left(&cursor) == 0 || *cursor.at == 0;
    if (!unit->is_blank)
        unit->first_die = (uint64_t)(cursor.at - file->info.data);
    return true;
}

static uint64_t size_of_length(uint8_t offset_size)
{
    return offset_size == 8 ? 12 : 4;
}

/*
 * llvm-dwp can widen the offsets of strings to 64 bits in a unit that stays at 32. Before DWARF 5
 * no header says so. But four narrow offsets, which all differ, do not read as two sound wide ones.
 */
static uint8_t size_of_split_string_offsets(const struct dwarf_unit *unit)
{
    const struct dwarf_file *file = unit->file;
    struct cursor cursor = cursor_at(file->str_offsets, 0, file->big_endian);
    uint8_t size = unit->format.offset_size;
    if (unit->format.version >= 5) {
        read_initial_length(&cursor, &size);
        return size;
    }
    const uint64_t first = cursor_u64(&cursor);
    const uint64_t second = cursor_u64(&cursor);
    return !cursor.failed && MAX(first, second) < file->str.size ? sizeof(uint64_t) : size;
}

static void inherit_bases(struct dwarf_unit *unit, const struct dwarf_unit *skeleton)
{
    unit->addr_base = skeleton->addr_base;
    unit->base_address = skeleton->base_address;
    unit->ranges_base = skeleton->split_ranges_base;
    unit->str_offset_size = size_of_split_string_offsets(unit);
    if (unit->format.version >= 5) {
        /* A split unit's tables start right after their headers. */
        unit->str_offsets_base = size_of_length(unit->str_offset_size) + 2 * sizeof(uint16_t);
        unit->rnglists_base = size_of_length(unit->format.offset_size) + 2 * sizeof(uint32_t);
    }
}

static void read_root(struct dwarf_unit *unit, const struct die *root,
                      const struct dwarf_unit *skeleton)
{
    unit->language = die_number(root, SLOT_LANGUAGE, 0);
    unit->dwo_id = die_number(root, SLOT_DWO_ID, unit->dwo_id);
    unit->str_offset_size = unit->format.offset_size;
    if (skeleton) {
        inherit_bases(unit, skeleton);
        return;
    }
    /* dwz points each partial unit at another unit's line table, only for its list of files. */
    if (root->kind != DIE_PARTIAL_UNIT || die_has(root, SLOT_LOW_PC) || die_has(root, SLOT_RANGES))
        unit->line_offset = die_number(root, SLOT_STMT_LIST, UINT64_MAX);
    unit->str_offsets_base = die_number(root, SLOT_STR_OFFSETS_BASE, 0);
    unit->addr_base = die_number(root, SLOT_ADDR_BASE, 0);
    unit->rnglists_base = die_number(root, SLOT_RNGLISTS_BASE, 0);
    unit->split_ranges_base = die_number(root, SLOT_GNU_RANGES_BASE, 0);
    if (!unit->file->has_whole_paths)
        unit->comp_dir = die_string(unit, root, SLOT_COMP_DIR);
    unit->dwo_name = die_string(unit, root, SLOT_DWO_NAME);
    if (die_has(root, SLOT_LOW_PC))
        dwarf_address(unit, root->values[SLOT_LOW_PC], &unit->base_address);
}

bool dwarf_unit_load(struct dwarf_unit *unit, struct dwarf_file *file, uint64_t offset,
                     const struct dwarf_unit *skeleton, struct error *error)
{
    const struct abbrev_table abbrevs = unit->abbrevs;
    const scope_list scopes = {unit->scopes.items, 0, unit->scopes.capacity};
    *unit = (struct dwarf_unit){.file = file,
                                .type = DW_UT_compile,
                                .offset = offset,
                                .line_offset = UINT64_MAX,
                                .abbrevs = abbrevs,
                                .scopes = scopes};
    uint64_t abbrev_offset = 0;
    if (!read_header(unit, &abbrev_offset, error))
        return false;
    if (unit->first_die == unit->end)
        return true;
    if (dwarf_is_overdrawn(file))
        return fail(error, ERROR_LIMIT, "the limit on work has been reached");
    const bool compiled =
        abbrev_table_compile(&unit->abbrevs, file->abbrev, abbrev_offset, unit->format, error);
    dwarf_charge(file, unit->abbrevs.bytes_read);
    if (!compiled)
        return false;
    struct die root = {0};
    if (!dwarf_die_read(unit, unit->first_die, &root) || root.kind < DIE_UNIT)
        return fail(error, ERROR_DAMAGED, "its first DIE is malformed");
    read_root(unit, &root, skeleton);
    return true;
}

void dwarf_unit_deinit(struct dwarf_unit *unit)
{
    abbrev_table_deinit(&unit->abbrevs);
    vector_deinit(&unit->scopes);
}

static void index_units(struct dwarf_file *file)
{
    pthread_mutex_lock(&file->lock);
    for (uint64_t offset = 0, end;
         !file->indexed && (end = dwarf_unit_end(file->info, offset, file->big_endian));
         offset = end)
        if (!vector_push(&file->index, (struct indexed_unit){.offset = offset}))
            break;
    file->indexed = true;
    pthread_mutex_unlock(&file->lock);
}

/* Equal for units that compile the same table alike. 0 if the unit needs none. */
static uint64_t abbrev_key(struct dwarf_file *file, uint64_t offset)
{
    struct dwarf_unit unit = {.file = file, .offset = offset};
    uint64_t abbrev_offset = 0;
    struct error ignored;
    if (!read_header(&unit, &abbrev_offset, &ignored) || unit.first_die == unit.end ||
        abbrev_offset >= file->abbrev.size)
        return 0;
    return abbrev_offset << 12 | (uint64_t)unit.format.version << 8 |
           (uint64_t)unit.format.address_size << 4 | unit.format.offset_size;
}

/* dwz and dsymutil give thousands of units one table of abbreviations, which is compiled once. */
static struct dwarf_unit *load_shared_unit(struct dwarf_file *file, size_t place)
{
    struct dwarf_unit *unit = calloc(1, sizeof *unit);
    if (!unit)
        return NULL;
    const uint64_t offset = file->index.items[place].offset;
    const uint64_t key = abbrev_key(file, offset);
    const uint64_t owner = table_get(&file->abbrev_owners, key);
    if (owner) {
        unit->abbrevs = file->index.items[owner - 1].unit->abbrevs;
        unit->abbrevs.is_borrowed = true;
    }
    struct error ignored;
    if (!dwarf_unit_load(unit, file, offset, NULL, &ignored))
        unit->first_die = unit->end;
    if (!owner && key) {
        /* This table stays in memory, so it costs more than reading it. */
        dwarf_charge(file, unit->abbrevs.bytes_read * BYTES_READ_PER_WORK);
        vector_trim(&unit->abbrevs.steps);
        if (unit->abbrevs.compiled_from)
            table_set(&file->abbrev_owners, key, place + 1);
    }
    return unit;
}

struct dwarf_unit *dwarf_file_unit_at(struct dwarf_file *file, uint64_t offset)
{
    if (!file->indexed)
        index_units(file);
    const size_t position = count_up_to(file->index.items, file->index.count, offset, offset);
    if (position == 0)
        return NULL;
    struct indexed_unit *entry = &file->index.items[position - 1];
    if (!entry->unit) {
        pthread_mutex_lock(&file->lock);
        if (!entry->unit)
            entry->unit = load_shared_unit(file, position - 1);
        pthread_mutex_unlock(&file->lock);
    }
    return entry->unit;
}

static bool has_zeros_at(struct span bytes, uint64_t offset)
{
    static const uint8_t zeros[MAX_DWARF_PADDING + 1];
    return fits_within(offset, sizeof zeros, bytes.size) &&
           memcmp(bytes.data + offset, zeros, sizeof zeros) == 0;
}

/* Always false. Only the unit's own bytes are sure to be inflated. */
static bool miss_die(const struct dwarf_unit *unit, uint64_t offset)
{
    const struct span bytes = {unit->file->info.data, unit->end};
    if (offset >= unit->offset && offset < unit->end &&
        (unit->is_blank || has_zeros_at(bytes, offset)))
        unit->file->has_led_to_zeros = true;
    return false;
}

bool dwarf_die_read(const struct dwarf_unit *unit, uint64_t offset, struct die *die)
{
    if (offset < unit->first_die || offset >= unit->end || dwarf_is_overdrawn(unit->file))
        return miss_die(unit, offset);
    struct cursor cursor = dwarf_unit_cursor(unit, offset);
    const struct abbrev *abbrev = abbrev_find(&unit->abbrevs, cursor_uleb(&cursor));
    if (abbrev) {
        die->kind = abbrev->kind;
        die->slots = abbrev->slots;
        dwarf_run_program(unit, abbrev->capture, &cursor, die->values);
    }
    dwarf_charge(unit->file, (uint64_t)(cursor.at - unit->file->info.data) - offset);
    return abbrev ? !cursor.failed : miss_die(unit, offset);
}

bool dwarf_table_entry(const struct dwarf_unit *unit, struct span section, uint64_t base,
                       uint64_t index, size_t size, uint64_t *entry)
{
    if (index > UINT32_MAX)
        return false;
    struct cursor cursor = cursor_at(section, base, unit->file->big_endian);
    cursor_skip(&cursor, index * size);
    *entry = cursor_uint(&cursor, size);
    return !cursor.failed;
}

struct text dwarf_string_at(const struct dwarf_file *file, struct span section, uint64_t offset)
{
    if (offset >= section.size || dwarf_is_overdrawn(file))
        return (struct text){0};
    const struct text text = span_string(section, offset);
    dwarf_charge(file, text.data ? text.size : section.size - offset);
    return text;
}

/* The section that holds a value's string; an empty one if there is none. */
static ALWAYS_INLINE struct span locate_string(const struct dwarf_unit *unit, struct value value,
                                               uint64_t *offset)
{
    const struct dwarf_file *file = unit->file;
    *offset = value.number;
    switch (value.class) {
    case VALUE_STRING_INLINE:
        return file->info;
    case VALUE_STRING:
        return file->str;
    case VALUE_STRING_LINE:
        return file->line_str;
    case VALUE_STRING_SUPPLEMENTARY:
        return file->supplementary ? file->supplementary->str : (struct span){0};
    case VALUE_STRING_INDEX:
        return dwarf_table_entry(unit, file->str_offsets, unit->str_offsets_base, value.number,
                                 unit->str_offset_size, offset)
                   ? file->str
                   : (struct span){0};
    default:
        return (struct span){0};
    }
}

/* In a table of strings, an empty one is followed by the next, and not by more zeros. */
static void check_empty_string(const struct dwarf_unit *unit, struct value value,
                               struct span section, uint64_t offset)
{
    if (value.class == VALUE_STRING_INLINE || !has_zeros_at(section, offset))
        return;
    struct dwarf_file *file =
        value.class == VALUE_STRING_SUPPLEMENTARY ? unit->file->supplementary : unit->file;
    file->has_led_to_zeros = true;
}

struct text dwarf_string(const struct dwarf_unit *unit, struct value value)
{
    uint64_t offset;
    const struct span section = locate_string(unit, value, &offset);
    const struct text text = dwarf_string_at(unit->file, section, offset);
    if (text.size == 0)
        check_empty_string(unit, value, section, offset);
    return text;
}

const char *die_name(const struct dwarf_unit *unit, const struct die *die, enum slot slot)
{
    if (!die_has(die, slot))
        return NULL;
    uint64_t offset;
    const struct span section = locate_string(unit, die->values[slot], &offset);
    if (offset >= section.size || section.data[offset] == 0) {
        check_empty_string(unit, die->values[slot], section, offset);
        return NULL;
    }
    /* The end of an inline string was found when its DIE was read. */
    const bool surely_ends =
        die->values[slot].class == VALUE_STRING_INLINE || section.data[section.size - 1] == 0;
    return surely_ends ? (const char *)section.data + offset
                       : dwarf_string_at(unit->file, section, offset).data;
}

struct text dwarf_measure(const struct dwarf_file *file, const char *string)
{
    const struct text text = text_of(string && !dwarf_is_overdrawn(file) ? string : "");
    dwarf_charge(file, text.size);
    return text;
}

bool dwarf_address(const struct dwarf_unit *unit, struct value value, uint64_t *address)
{
    if (value.class == VALUE_ADDRESS) {
        *address = value.number;
        return true;
    }
    const bool has_offset = value.class == VALUE_ADDRESS_INDEX_OFFSET;
    if ((value.class != VALUE_ADDRESS_INDEX && !has_offset) ||
        !dwarf_table_entry(unit, unit->file->addr, unit->addr_base,
                           has_offset ? value.number >> 32 : value.number,
                           unit->format.address_size, address))
        return false;
    if (has_offset && !is_tombstone(*address, unit->format.address_size))
        *address += value.number & UINT32_MAX;
    return true;
}
