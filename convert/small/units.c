#include "convert/small/units.h"

#include "convert/base/table.h"
#include "convert/base/text.h"
#include "convert/dwarf/constants.h"
#include "convert/gsym/items.h"
#include "convert/small/lines.h"
#include "convert/small/namesakes.h"

#include <inttypes.h>

/* A reader parses a whole unit for one address, and the root of every unit when it starts. */
#define UNIT_SIZE (4 * KIB)

#define PRODUCER "gsymfs"

enum { ARANGES_VERSION = 2 };

/* The codes of the last three kinds of DIE are these plus their traits. */
enum { WITH_PLAIN_NAME = 1, AS_EXTERNAL = 2, WITH_CHILDREN = 1, WITH_RANGES = 2, TRAIT_COUNT = 4 };
enum {
    ABBREV_UNIT = 1,
    ABBREV_UNKNOWN_TYPE,
    ABBREV_UNKNOWN_PARAMETERS,
    ABBREV_FUNCTION,
    ABBREV_CALL = ABBREV_FUNCTION + TRAIT_COUNT,
    ABBREV_ORIGIN = ABBREV_CALL + TRAIT_COUNT
};

struct writer {
    const struct gsym_reader *reader;
    struct buffer *parts;
    uint8_t address_size;
    struct line_writer lines;
    struct table entries;     /* as namesakes.h says */
    VECTOR(uint64_t) callers; /* where the first range of each open DIE starts */

    /* The present unit: a run of neighbouring functions. */
    uint64_t start, end;
    size_t offset; /* in .debug_info, which gets its root and its origins at once */
    size_t root;   /* where the root's attributes are that only its end can tell */
    size_t unknown_type;
    struct table origins; /* from a name to its abstract DIE */
    struct buffer functions;
    bool has_mangled_name;
};

static void begin_abbrev(struct buffer *out, uint32_t code, uint32_t tag, bool has_children)
{
    buffer_uleb(out, code);
    buffer_uleb(out, tag);
    buffer_byte(out, has_children);
}

static void add_attribute(struct buffer *out, uint32_t attribute, uint32_t form)
{
    buffer_uleb(out, attribute);
    buffer_uleb(out, form);
}

static void add_name_attributes(struct buffer *out, uint32_t traits)
{
    add_attribute(out, DW_AT_linkage_name, DW_FORM_strp);
    if (traits & WITH_PLAIN_NAME)
        add_attribute(out, DW_AT_name, DW_FORM_strp);
}

static void add_range_attributes(struct buffer *out)
{
    add_attribute(out, DW_AT_low_pc, DW_FORM_addr);
    add_attribute(out, DW_AT_high_pc, DW_FORM_udata);
}

static void write_abbrevs(struct buffer *out)
{
    begin_abbrev(out, ABBREV_UNIT, DW_TAG_compile_unit, true);
    add_attribute(out, DW_AT_producer, DW_FORM_string);
    add_attribute(out, DW_AT_comp_dir, DW_FORM_line_strp);
    add_attribute(out, DW_AT_stmt_list, DW_FORM_sec_offset);
    add_attribute(out, DW_AT_low_pc, DW_FORM_addr);
    add_attribute(out, DW_AT_high_pc, DW_FORM_data4);
    add_attribute(out, DW_AT_name, DW_FORM_line_strp);
    add_attribute(out, DW_AT_language, DW_FORM_data4);
    add_attribute(out, 0, 0);
    begin_abbrev(out, ABBREV_UNKNOWN_TYPE, DW_TAG_unspecified_type, false);
    add_attribute(out, 0, 0);
    begin_abbrev(out, ABBREV_UNKNOWN_PARAMETERS, DW_TAG_unspecified_parameters, false);
    add_attribute(out, 0, 0);
    for (uint32_t traits = 0; traits < TRAIT_COUNT; traits++) {
        begin_abbrev(out, ABBREV_FUNCTION + traits, DW_TAG_subprogram, true);
        add_name_attributes(out, traits);
        add_range_attributes(out);
        add_attribute(out, DW_AT_type, DW_FORM_ref_udata);
        if (traits & AS_EXTERNAL)
            add_attribute(out, DW_AT_external, DW_FORM_flag_present);
        add_attribute(out, 0, 0);
    }
    for (uint32_t traits = 0; traits < TRAIT_COUNT; traits++) {
        begin_abbrev(out, ABBREV_CALL + traits, DW_TAG_inlined_subroutine, traits & WITH_CHILDREN);
        add_attribute(out, DW_AT_abstract_origin, DW_FORM_ref_udata);
        if (traits & WITH_RANGES)
            add_attribute(out, DW_AT_ranges, DW_FORM_sec_offset);
        else
            add_range_attributes(out);
        add_attribute(out, DW_AT_call_file, DW_FORM_udata);
        add_attribute(out, DW_AT_call_line, DW_FORM_udata);
        add_attribute(out, 0, 0);
    }
    for (uint32_t traits = 0; traits <= WITH_PLAIN_NAME; traits++) {
        begin_abbrev(out, ABBREV_ORIGIN + traits, DW_TAG_subprogram, false);
        add_name_attributes(out, traits);
        add_attribute(out, DW_AT_inline, DW_FORM_data1);
        add_attribute(out, 0, 0);
    }
    buffer_byte(out, 0);
}

void drop_plain_names(uint8_t *abbrevs, size_t size)
{
    static const uint8_t of_function[] = {DW_AT_name, DW_FORM_strp, DW_AT_low_pc};
    for (uint8_t *name; size && (name = memmem(abbrevs, size, of_function, sizeof of_function));)
        *name = DW_AT_description;
}

/* GNU addr2line distrusts a plain name in C++, and others know no other kind, so it is both. */
static void write_named(struct writer *writer, struct buffer *out, uint32_t code, uint64_t name)
{
    writer->lines.is_damaged |= name >= writer->reader->strings.size;
    const char *text = span_name(writer->reader->strings, name);
    const bool is_mangled = starts_with(text, "_Z") || starts_with(text, "_R");
    writer->has_mangled_name |= is_mangled;
    buffer_uleb(out, code + (is_mangled ? 0 : WITH_PLAIN_NAME));
    buffer_uint(out, sizeof(uint32_t), name);
    if (!is_mangled)
        buffer_uint(out, sizeof(uint32_t), name);
}

static uint64_t origin_of(struct writer *writer, uint64_t name)
{
    struct buffer *info = &writer->parts[PART_INFO];
    uint64_t origin = table_get(&writer->origins, name);
    if (origin)
        return origin;
    origin = info->size - writer->offset;
    write_named(writer, info, ABBREV_ORIGIN, name);
    buffer_byte(info, DW_INL_inlined);
    info->failed |= !table_set(&writer->origins, name, origin);
    return origin;
}

static void write_range_list(struct writer *writer, struct gsym_node node, uint64_t base)
{
    struct buffer *lists = &writer->parts[PART_RNGLISTS];
    buffer_uint(&writer->functions, sizeof(uint32_t), lists->size);
    for (uint64_t i = 0; i < node.range_count; i++) {
        const uint64_t offset = base + cursor_uleb(&node.ranges) - writer->start;
        buffer_byte(lists, DW_RLE_offset_pair);
        buffer_uleb(lists, offset);
        buffer_uleb(lists, offset + cursor_uleb(&node.ranges));
    }
    buffer_byte(lists, DW_RLE_end_of_list);
}

static void open_children(struct writer *writer, struct gsym_node node, uint64_t base)
{
    if (node.has_children)
        writer->functions.failed |=
            !vector_push(&writer->callers, base + cursor_uleb(&node.ranges));
}

static void write_call(struct writer *writer, const struct gsym_node *node)
{
    struct buffer *out = &writer->functions;
    const uint64_t base = *vector_last(&writer->callers);
    const bool has_ranges = node->range_count > 1;
    buffer_uleb(out, ABBREV_CALL + (node->has_children ? WITH_CHILDREN : 0U) +
                         (has_ranges ? WITH_RANGES : 0U));
    buffer_uleb(out, origin_of(writer, node->name));
    if (has_ranges) {
        write_range_list(writer, *node, base);
    } else {
        struct cursor range = node->ranges;
        buffer_uint(out, writer->address_size, base + cursor_uleb(&range));
        buffer_uleb(out, cursor_uleb(&range));
    }
    buffer_uleb(out, lines_file_number(&writer->lines, node->call_file));
    buffer_uleb(out, node->call_line);
    open_children(writer, *node, base);
}

/* The root of a record's inline tree is the function itself. */
static void write_calls(struct writer *writer, uint64_t start, struct cursor tree)
{
    struct gsym_node node;
    if (gsym_node_read(writer->reader, &tree, &node))
        open_children(writer, node, start);
    while (writer->callers.count && gsym_node_read(writer->reader, &tree, &node)) {
        if (node.range_count)
            write_call(writer, &node);
        else if (--writer->callers.count)
            buffer_byte(&writer->functions, 0);
    }
    writer->lines.is_damaged |= tree.failed;
}

/*
 * Unless its type and parameters are called unknown, debuggers take it for `void f(void)` and
 * refuse to call it. Of functions with one name, gdb prefers an external one.
 */
static void write_function(struct writer *writer, uint32_t index, const struct gsym_record *record)
{
    struct buffer *out = &writer->functions;
    const uint64_t start = gsym_reader_start(writer->reader, index);
    const bool is_preferred = table_get(&writer->entries, record->name) == (uint64_t)index + 1;
    write_named(writer, out, ABBREV_FUNCTION + (is_preferred ? AS_EXTERNAL : 0U), record->name);
    buffer_uint(out, writer->address_size, start);
    buffer_uleb(out, record->size);
    buffer_uleb(out, writer->unknown_type);
    buffer_uleb(out, ABBREV_UNKNOWN_PARAMETERS);
    if (record->items[GSYM_ITEM_INLINES].at)
        write_calls(writer, start, record->items[GSYM_ITEM_INLINES]);
    buffer_byte(out, 0);
}

static void begin_unit(struct writer *writer, uint64_t start)
{
    struct buffer *info = &writer->parts[PART_INFO];
    writer->start = start;
    writer->offset = info->size;
    writer->has_mangled_name = false;
    begin_length(info);
    buffer_uint(info, sizeof(uint16_t), WRITTEN_DWARF_VERSION);
    buffer_byte(info, DW_UT_compile);
    buffer_byte(info, writer->address_size);
    buffer_uint(info, sizeof(uint32_t), 0); /* the one table of abbreviations */
    buffer_uleb(info, ABBREV_UNIT);
    buffer_append(info, PRODUCER, sizeof PRODUCER);
    buffer_uint(info, sizeof(uint32_t), CURRENT_DIRECTORY);
    buffer_uint(info, sizeof(uint32_t), writer->parts[PART_LINE].size);
    buffer_uint(info, writer->address_size, start);
    writer->root = info->size;
    buffer_append(info, (const uint32_t[3]){0}, sizeof(uint32_t[3]));
    writer->unknown_type = info->size - writer->offset;
    buffer_uleb(info, ABBREV_UNKNOWN_TYPE);
}

static void write_aranges(const struct writer *writer)
{
    struct buffer *out = &writer->parts[PART_ARANGES];
    const size_t word = writer->address_size;
    const size_t set = begin_length(out);
    buffer_uint(out, sizeof(uint16_t), ARANGES_VERSION);
    buffer_uint(out, sizeof(uint32_t), writer->offset);
    buffer_byte(out, writer->address_size);
    buffer_byte(out, 0); /* the size of a segment selector */
    buffer_align(out, 2 * word);
    const uint64_t ranges[] = {writer->start, writer->end - writer->start, 0, 0};
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        buffer_uint(out, word, ranges[i]);
    end_length(out, set);
}

/* gdb demangles Rust's names too in a unit of C++, and none in one of C. */
static void end_unit(struct writer *writer)
{
    struct buffer *info = &writer->parts[PART_INFO];
    const uint64_t root[] = {writer->end - writer->start, lines_end_unit(&writer->lines),
                             writer->has_mangled_name ? DW_LANG_C_plus_plus : DW_LANG_C99};
    for (size_t i = 0; i < COUNT_OF(root); i++)
        patch_offset(info, writer->root + i * sizeof(uint32_t), root[i]);
    info->failed |= writer->functions.failed;
    buffer_append(info, writer->functions.data, writer->functions.size);
    buffer_byte(info, 0);
    end_length(info, writer->offset + sizeof(uint32_t));
    write_aranges(writer);
    writer->functions.size = 0;
    table_deinit(&writer->origins);
}

static bool is_unit_full(const struct writer *writer, uint64_t next_end)
{
    return writer->functions.size + writer->lines.program.size >= UNIT_SIZE ||
           next_end - writer->start > UINT32_MAX;
}

static bool check_parts(const struct writer *writer, struct error *error)
{
    for (enum part part = 0; part < PART_COUNT; part++)
        if (!check_part(&writer->parts[part], error))
            return false;
    return true;
}

/* A function with no lines has a symbol alone. */
static bool add_function(struct writer *writer, uint32_t index, struct error *error)
{
    const uint64_t start = gsym_reader_start(writer->reader, index);
    struct cursor cursor = gsym_reader_record(writer->reader, index);
    struct gsym_record record;
    writer->lines.is_damaged |= !gsym_record_read(writer->reader, &cursor, &record);
    if (!writer->lines.is_damaged && record.size && record.items[GSYM_ITEM_LINES].at) {
        if (writer->functions.size && is_unit_full(writer, start + record.size))
            end_unit(writer);
        if (writer->functions.size == 0)
            begin_unit(writer, start);
        lines_add_function(&writer->lines, start, &record);
        write_function(writer, index, &record);
        writer->end = start + record.size;
    }
    if (writer->lines.is_damaged)
        return fail(error, ERROR_DAMAGED, "the record for 0x%" PRIx64 " is damaged", start);
    return check_part(&writer->functions, error) && check_parts(writer, error);
}

static bool add_functions(struct writer *writer, struct error *error)
{
    struct buffer *lists = &writer->parts[PART_RNGLISTS];
    const size_t table = begin_length(lists);
    buffer_uint(lists, sizeof(uint16_t), WRITTEN_DWARF_VERSION);
    buffer_byte(lists, writer->address_size);
    buffer_byte(lists, 0);                   /* the size of a segment selector */
    buffer_uint(lists, sizeof(uint32_t), 0); /* no array of offsets */
    for (uint32_t index = 0; index < writer->reader->function_count; index++)
        if (!add_function(writer, index, error))
            return false;
    if (writer->functions.size == 0) {
        lists->size = writer->parts[PART_LINE_STR].size = 0;
        return true;
    }
    end_unit(writer);
    end_length(lists, table);
    write_abbrevs(&writer->parts[PART_ABBREV]);
    return check_parts(writer, error);
}

bool write_units(const struct gsym_reader *reader, uint8_t address_size,
                 struct buffer parts[PART_COUNT], struct error *error)
{
    struct writer writer = {
        .reader = reader,
        .parts = parts,
        .address_size = address_size,
        .lines = {.reader = reader, .parts = parts, .address_size = address_size},
        .functions.big_endian = parts[PART_INFO].big_endian};
    const bool is_written =
        ((line_writer_init(&writer.lines) && find_entries_of_namesakes(reader, &writer.entries)) ||
         fail_memory(error)) &&
        add_functions(&writer, error);
    line_writer_deinit(&writer.lines);
    vector_deinit(&writer.callers);
    table_deinit(&writer.entries);
    table_deinit(&writer.origins);
    buffer_deinit(&writer.functions);
    return is_written;
}
