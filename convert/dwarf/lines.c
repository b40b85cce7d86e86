#include "convert/dwarf/lines.h"

enum { MAX_OPCODE = 255, MAX_ENTRY_FIELDS = 255 };

struct line_header {
    struct dwarf_format format;
    const uint8_t *section;
    const uint8_t *operand_counts; /* of the standard opcodes, from opcode 1 */
    uint8_t instruction_size;
    int8_t line_base;
    uint8_t line_range;
    uint8_t opcode_base;
};

static struct value read_inline_string(const struct line_header *header, struct cursor *cursor,
                                       bool *is_empty)
{
    const struct value value = {(uint64_t)(cursor->at - header->section), VALUE_STRING_INLINE};
    *is_empty = cursor_string(cursor).size == 0;
    return value;
}

/* False at the end of the list. */
static bool read_old_file(const struct line_header *header, struct cursor *cursor,
                          struct line_file *file)
{
    bool is_empty;
    file->name = read_inline_string(header, cursor, &is_empty);
    if (is_empty)
        return false;
    file->directory = cursor_uleb(cursor);
    cursor_uleb(cursor); /* time */
    cursor_uleb(cursor); /* size */
    return true;
}

/* Before DWARF 5, both lists count from 1. False if memory runs out. */
static bool read_old_lists(struct line_table *table, const struct line_header *header,
                           struct cursor *cursor)
{
    struct line_file file = {0};
    for (bool is_empty = false; !is_empty;
         file.name = read_inline_string(header, cursor, &is_empty))
        if (!vector_push(&table->directories, file.name))
            return false;
    file = (struct line_file){0};
    do {
        if (!vector_push(&table->files, file))
            return false;
    } while (read_old_file(header, cursor, &file));
    return true;
}

/* A DWARF 5 list of directories or of files. False if memory runs out. */
static bool read_list(struct line_table *table, const struct line_header *header,
                      struct cursor *cursor, bool of_files)
{
    struct {
        uint64_t content;
        struct form form;
    } fields[MAX_ENTRY_FIELDS];
    const size_t field_count = cursor_u8(cursor);
    for (size_t i = 0; i < field_count; i++) {
        fields[i].content = cursor_uleb(cursor);
        fields[i].form = form_describe(cursor_uleb(cursor), header->format);
    }
    uint64_t count = cursor_uleb(cursor);
    if (count > cursor_left(cursor))
        cursor_fail(cursor);
    for (; count && !cursor->failed; count--) {
        struct line_file entry = {0};
        for (size_t i = 0; i < field_count; i++) {
            const struct value value =
                form_read(cursor, fields[i].form, header->format, header->section);
            if (fields[i].content == DW_LNCT_path)
                entry.name = value;
            else if (fields[i].content == DW_LNCT_directory_index)
                entry.directory = value.number;
        }
        if (!(of_files ? vector_push(&table->files, entry)
                       : vector_push(&table->directories, entry.name)))
            return false;
    }
    return true;
}

/* Leaves `program` at the first opcode. */
static bool read_header(struct line_table *table, struct line_header *header,
                        struct cursor *program, struct error *error)
{
    table->version = cursor_u16(program);
    if (table->version < 2 || table->version > 5)
        return fail(error, ERROR_DAMAGED, "its line table is cut short or has unknown version %u",
                    table->version);
    header->format.version = (uint8_t)table->version;
    if (table->version >= 5)
        cursor_skip(program, 2); /* address and segment selector sizes */
    struct cursor cursor = cursor_take(program, cursor_uint(program, header->format.offset_size));
    header->instruction_size = cursor_u8(&cursor);
    cursor_skip(&cursor, table->version >= 4 ? 2 : 1); /* operations an instruction, is_stmt */
    header->line_base = (int8_t)cursor_u8(&cursor);
    header->line_range = cursor_u8(&cursor);
    header->opcode_base = cursor_u8(&cursor);
    header->operand_counts = cursor.at;
    cursor_skip(&cursor, header->opcode_base - 1U);
    const bool stored = table->version >= 5 ? read_list(table, header, &cursor, false) &&
                                                  read_list(table, header, &cursor, true)
                                            : read_old_lists(table, header, &cursor);
    if (!stored)
        return fail_memory(error);
    if (cursor.failed || header->line_range == 0 || header->opcode_base == 0) {
        table->files.count = 0;
        return fail(error, ERROR_DAMAGED, "the header of its line table is malformed");
    }
    return true;
}

struct machine {
    struct line_row row;
    size_t first_row; /* of the open sequence */
    uint64_t offset;
    bool is_dead;
};

static ALWAYS_INLINE bool emit_row(struct line_table *table, const struct machine *machine)
{
    if (UNLIKELY(!vector_reserve(&table->rows, 1)))
        return false;
    struct line_row *rows = table->rows.items;
    const struct line_row row = machine->row;
    size_t count = table->rows.count;
    /* An advance that wraps around must not unsort the sequence. */
    if (UNLIKELY(count > machine->first_row && rows[count - 1].address > row.address))
        return true;
    /* Neither test can be predicted, so both are arithmetic instead of branches. */
    if (LIKELY(count > machine->first_row))
        count -= rows[count - 1].address == row.address;
    rows[count] = row;
    if (LIKELY(count > machine->first_row))
        count += (rows[count - 1].file != row.file) | (rows[count - 1].line != row.line);
    else
        count++;
    table->rows.count = count;
    return true;
}

/* Closes the open sequence at the current address. */
static bool end_sequence(struct line_table *table, struct machine machine)
{
    size_t count = machine.is_dead ? machine.first_row : table->rows.count;
    while (count > machine.first_row && table->rows.items[count - 1].address >= machine.row.address)
        count--;
    table->rows.count = count;
    if (count == machine.first_row)
        return true;
    const uint64_t start = table->rows.items[machine.first_row].address;
    return vector_push(&table->sequences,
                       (struct line_sequence){start, machine.row.address, machine.offset,
                                              machine.first_row, count - machine.first_row});
}

static ALWAYS_INLINE bool run_extended(struct line_table *table, const struct line_header *header,
                                       struct cursor *cursor, struct machine *machine)
{
    struct cursor operands = cursor_take(cursor, cursor_uleb(cursor));
    const uint8_t opcode = cursor_u8(&operands);
    bool stored = true;
    if (opcode == DW_LNE_end_sequence) {
        stored = end_sequence(table, *machine);
        *machine = (struct machine){.row = {.file = 1, .line = 1},
                                    .first_row = table->rows.count,
                                    .offset = (uint64_t)(cursor->at - header->section)};
    } else if (opcode == DW_LNE_set_address) {
        const size_t size = cursor_left(&operands);
        const uint64_t address = cursor_uint(&operands, size);
        const bool is_dead = operands.failed || size == 0 || is_tombstone(address, size);
        /* gcc lets one sequence run through several sections, which may be placed anywhere. */
        if (address < machine->row.address || is_dead != machine->is_dead) {
            stored = end_sequence(table, *machine);
            machine->first_row = table->rows.count;
        }
        machine->row.address = address;
        machine->is_dead = is_dead;
    } else if (opcode == DW_LNE_define_file && table->version < 5) {
        struct line_file file;
        stored = !read_old_file(header, &operands, &file) || vector_push(&table->files, file);
    }
    return stored;
}

/* False if memory runs out. */
static ALWAYS_INLINE bool run_opcode(struct line_table *table, const struct line_header *header,
                                     struct cursor *cursor, struct machine *machine)
{
    const uint8_t opcode = cursor_u8(cursor);
    struct line_row *row = &machine->row;
    if (opcode >= header->opcode_base) {
        const uint8_t adjusted = (uint8_t)(opcode - header->opcode_base);
        row->address += (uint64_t)(adjusted / header->line_range) * header->instruction_size;
        row->line += (uint32_t)(header->line_base + adjusted % header->line_range);
        return emit_row(table, machine);
    }
    switch (opcode) {
    case DW_LNS_extended_op:
        return run_extended(table, header, cursor, machine);
    case DW_LNS_copy:
        return emit_row(table, machine);
    case DW_LNS_advance_pc:
        row->address += cursor_uleb(cursor) * header->instruction_size;
        break;
    case DW_LNS_advance_line:
        row->line += (uint32_t)cursor_sleb(cursor);
        break;
    case DW_LNS_set_file:
        row->file = (uint32_t)cursor_uleb(cursor);
        break;
    case DW_LNS_set_column:
        cursor_uleb(cursor);
        break;
    case DW_LNS_negate_stmt:
        break;
    case DW_LNS_const_add_pc:
        row->address += (uint64_t)((MAX_OPCODE - header->opcode_base) / header->line_range) *
                        header->instruction_size;
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += cursor_u16(cursor);
        break;
    default:
        for (uint8_t left = header->operand_counts[opcode - 1]; left; left--)
            cursor_uleb(cursor);
    }
    return true;
}

static bool run_program(struct line_table *table, const struct line_header header,
                        struct cursor cursor, struct error *error)
{
    struct machine machine = {.row = {.file = 1, .line = 1},
                              .offset = (uint64_t)(cursor.at - header.section)};
    while (cursor_left(&cursor))
        if (UNLIKELY(!run_opcode(table, &header, &cursor, &machine)))
            return fail_memory(error);
    return !cursor.failed || fail(error, ERROR_DAMAGED, "its line program is cut short");
}

bool dwarf_lines_read(struct line_table *table, const struct dwarf_unit *unit, struct error *error)
{
    table->directories.count = table->files.count = table->rows.count = table->sequences.count = 0;
    if (unit->line_offset == UINT64_MAX)
        return true;
    struct line_header header = {.format = unit->format, .section = unit->file->line.data};
    struct cursor rest = cursor_at(unit->file->line, unit->line_offset, unit->file->big_endian);
    struct cursor program =
        cursor_take(&rest, read_initial_length(&rest, &header.format.offset_size));
    dwarf_charge(unit->file, cursor_left(&program));
    return read_header(table, &header, &program, error) &&
           run_program(table, header, program, error);
}

void dwarf_lines_deinit(struct line_table *table)
{
    vector_deinit(&table->directories);
    vector_deinit(&table->files);
    vector_deinit(&table->rows);
    vector_deinit(&table->sequences);
}

static struct text table_string(const struct dwarf_unit *unit, struct value value)
{
    return value.class == VALUE_STRING_INLINE
               ? dwarf_string_at(unit->file, unit->file->line, value.number)
               : dwarf_string(unit, value);
}

/* Cross-compiled programs carry Windows paths. */
static bool is_absolute(struct text path)
{
    return (path.size && (path.data[0] == '/' || path.data[0] == '\\')) ||
           (path.size > 2 && path.data[1] == ':' && (path.data[2] == '/' || path.data[2] == '\\'));
}

static void append_component(struct buffer *path, struct text component)
{
    if (component.size && path->size && path->data[path->size - 1] != '/')
        buffer_append(path, "/", 1);
    buffer_append(path, component.data, component.size);
}

bool dwarf_lines_path(const struct line_table *table, const struct dwarf_unit *unit, uint64_t file,
                      struct buffer *out)
{
    out->size = 0;
    if (file >= table->files.count)
        return false;
    const struct line_file *entry = &table->files.items[file];
    const struct text name = table_string(unit, entry->name);
    if (name.size == 0)
        return false;
    if (!is_absolute(name)) {
        const struct text directory =
            entry->directory < table->directories.count
                ? table_string(unit, table->directories.items[entry->directory])
                : (struct text){0};
        /* In DWARF 5, directory 0 is the compilation directory itself. */
        if (!is_absolute(directory) && (table->version < 5 || entry->directory != 0))
            append_component(out, unit->comp_dir);
        append_component(out, directory);
    }
    append_component(out, name);
    return true;
}
