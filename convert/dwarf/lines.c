#include "convert/dwarf/lines.h"

#include "convert/dwarf/line_survey.h"

enum { MAX_OPCODE = 255, MAX_ENTRY_FIELDS = 255 };

struct line_header {
    struct dwarf_format format;
    const uint8_t *section;
    const uint8_t *operand_counts; /* of the standard opcodes, from opcode 1 */
    struct line_coding coding;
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
    header->coding.instruction_size = cursor_u8(&cursor);
    cursor_skip(&cursor, table->version >= 4 ? 2 : 1); /* operations an instruction, is_stmt */
    header->coding.line_base = (int8_t)cursor_u8(&cursor);
    header->coding.line_range = cursor_u8(&cursor);
    header->coding.opcode_base = cursor_u8(&cursor);
    header->operand_counts = cursor.at;
    cursor_skip(&cursor, header->coding.opcode_base - 1U);
    const bool stored = table->version >= 5 ? read_list(table, header, &cursor, false) &&
                                                  read_list(table, header, &cursor, true)
                                            : read_old_lists(table, header, &cursor);
    if (!stored)
        return fail_memory(error);
    if (cursor.failed || header->coding.line_range == 0 || header->coding.opcode_base == 0) {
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

/* Drops the rows that no address leads to, and returns the end of those that are left. */
static struct line_row *drop_needless_rows(struct line_row *first, const struct line_row *end,
                                           uint64_t end_address)
{
    struct line_row *out = first;
    uint64_t kept = ~first->place;
    struct line_row open = *first;
    for (const struct line_row *next = first + 1; next < end; next++) {
        const struct line_row row = *next;
        /* An advance that wraps around must not unsort the sequence. */
        if (UNLIKELY(row.address < open.address))
            continue;
        /* Neither test can be predicted, so both are arithmetic instead of branches. */
        const bool stays = (row.address != open.address) & (open.place != kept);
        *out = open;
        out += stays;
        kept ^= (kept ^ open.place) & -(uint64_t)stays;
        open = row;
    }
    *out = open;
    out += open.place != kept;
    while (out > first && out[-1].address >= end_address)
        out--;
    return out;
}

/* Closes the open sequence at the current address. */
static bool end_sequence(struct line_table *table, struct machine machine)
{
    struct line_row *first = table->rows.items + machine.first_row;
    const struct line_row *end = table->rows.items + table->rows.count;
    if (table->mode_bit) {
        machine.row.address &= ~table->mode_bit;
        for (struct line_row *row = first; row < end; row++)
            row->address &= ~table->mode_bit;
    }
    const size_t count =
        machine.is_dead || first == end
            ? 0
            : (size_t)(drop_needless_rows(first, end, machine.row.address) - first);
    table->rows.count = machine.first_row + count;
    return count == 0 ||
           vector_push(&table->sequences,
                       (struct line_sequence){first->address, machine.row.address, machine.offset,
                                              machine.first_row, count});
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

static struct line_action action_of(struct line_coding coding, uint32_t opcode)
{
    const bool is_special = opcode >= coding.opcode_base;
    const uint32_t adjusted = (is_special ? opcode : MAX_OPCODE) - coding.opcode_base;
    const uint16_t step = (uint16_t)(adjusted / coding.line_range * coding.instruction_size);
    if (is_special)
        return (struct line_action){
            .address_step = step,
            .line_step = (int16_t)(coding.line_base + (int)(adjusted % coding.line_range)),
            .emits = true};
    switch (opcode) {
    case DW_LNS_copy:
        return (struct line_action){.emits = true};
    case DW_LNS_advance_pc:
        return (struct line_action){.address_scale = coding.instruction_size, .has_operand = true};
    case DW_LNS_advance_line:
        return (struct line_action){.line_scale = 1, .has_operand = true};
    case DW_LNS_set_file:
        return (struct line_action){.file_scale = 1, .has_operand = true};
    case DW_LNS_const_add_pc:
        return (struct line_action){.address_step = step};
    case DW_LNS_set_column:
        return (struct line_action){.has_operand = true};
    case DW_LNS_negate_stmt:
        return (struct line_action){0};
    default:
        return (struct line_action){.is_rare = true};
    }
}

/*
 * The order of opcodes cannot be predicted, so the common ones all take this path: each adds its
 * share of an operand to each register, and stores a row. Returns where the next row goes.
 */
static ALWAYS_INLINE struct line_row *act(const struct line_action *action, uint64_t operand,
                                          struct line_row *row, struct line_row *out)
{
    row->address += action->address_step + operand * action->address_scale;
    row->line += (uint32_t)action->line_step + (uint32_t)operand * action->line_scale;
    row->file += ((uint32_t)operand - row->file) & -(uint32_t)action->file_scale;
    out->address = row->address;
    out->file = row->file;
    out->line = row->line;
    return out + action->emits;
}

/* False if memory runs out. */
static ALWAYS_INLINE bool run_one_opcode(struct line_table *table, const struct line_header *header,
                                         struct cursor *cursor, struct machine *machine)
{
    const uint8_t opcode = cursor_u8(cursor);
    const struct line_action *action = &table->actions[opcode];
    if (opcode == DW_LNS_extended_op)
        return run_extended(table, header, cursor, machine);
    if (!action->is_rare) {
        const uint64_t operand = action->has_operand ? cursor_leb(cursor, action->line_scale) : 0;
        act(action, operand, &machine->row, table->rows.items + table->rows.count);
        table->rows.count += action->emits;
    } else if (opcode == DW_LNS_fixed_advance_pc) {
        machine->row.address += cursor_u16(cursor);
    } else {
        for (uint8_t left = header->operand_counts[opcode - 1]; left; left--)
            cursor_uleb(cursor);
    }
    return true;
}

/* Runs opcodes up to the end of the survey, or to one that it has not measured. */
static ALWAYS_INLINE void run_surveyed_opcodes(struct line_table *table,
                                               const struct line_survey *survey,
                                               struct cursor *cursor, struct line_row *registers)
{
    const uint8_t *const start = survey->start;
    const size_t size = survey->size;
    struct line_row *out = table->rows.items + table->rows.count;
    struct line_row row = *registers;
    size_t place = (size_t)(cursor->at - start);
    for (; place < size && survey->strides[place]; place += survey->strides[place])
        out = act(&table->actions[survey->opcodes[place]], line_survey_operand(survey, place), &row,
                  out);
    cursor->at = start + place;
    *registers = row;
    table->rows.count = (size_t)(out - table->rows.items);
}

/* Whether an extended opcode has a length of zero, and is no padding. */
static bool is_cut_by_zeros(const struct line_table *table, const struct machine *machine,
                            struct cursor cursor)
{
    const bool may_be_padding =
        cursor_left(&cursor) <= MAX_DWARF_PADDING && table->rows.count == machine->first_row;
    return !may_be_padding && cursor_u8(&cursor) == DW_LNS_extended_op &&
           cursor_uleb(&cursor) == 0 && !cursor.failed;
}

static bool run_program(struct line_table *table, const struct line_header header,
                        struct cursor cursor, struct error *error)
{
    if (memcmp(&table->coding, &header.coding, sizeof header.coding) != 0)
        for (uint32_t opcode = 0; opcode <= MAX_OPCODE; opcode++)
            table->actions[opcode] = action_of(header.coding, opcode);
    table->coding = header.coding;
    struct machine machine = {.row = {.file = 1, .line = 1},
                              .offset = (uint64_t)(cursor.at - header.section)};
    struct line_survey survey;
    line_survey_make(&survey, cursor, header.coding.opcode_base);
    while (cursor_left(&cursor)) {
        if (!vector_reserve(&table->rows, LINE_SURVEY_SIZE + 1))
            return fail_memory(error);
        if (cursor.at >= survey.start + survey.size)
            line_survey_make(&survey, cursor, header.coding.opcode_base);
        run_surveyed_opcodes(table, &survey, &cursor, &machine.row);
        if (is_cut_by_zeros(table, &machine, cursor))
            return fail(error, ERROR_DAMAGED, "its line program has zeros in place of opcodes");
        if (!run_one_opcode(table, &header, &cursor, &machine))
            return fail_memory(error);
    }
    return !cursor.failed || fail(error, ERROR_DAMAGED, "its line program is cut short");
}

bool dwarf_lines_read(struct line_table *table, const struct dwarf_unit *unit, struct error *error)
{
    table->directories.count = table->files.count = table->rows.count = table->sequences.count = 0;
    if (unit->line_offset == UINT64_MAX)
        return true;
    table->mode_bit = unit->file->mode_bit;
    struct line_header header = {.format = unit->format, .section = table->section.data};
    struct cursor rest = cursor_at(table->section, unit->line_offset, unit->file->big_endian);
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

static struct text table_string(const struct line_table *table, const struct dwarf_unit *unit,
                                struct value value)
{
    return value.class == VALUE_STRING_INLINE
               ? dwarf_string_at(unit->file, table->section, value.number)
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
    const struct text name = table_string(table, unit, entry->name);
    if (name.size == 0)
        return false;
    if (!is_absolute(name)) {
        const struct text directory =
            entry->directory < table->directories.count
                ? table_string(table, unit, table->directories.items[entry->directory])
                : (struct text){0};
        /* In DWARF 5, directory 0 is the compilation directory itself. */
        if (!is_absolute(directory) && (table->version < 5 || entry->directory != 0))
            append_component(out, unit->comp_dir);
        append_component(out, directory);
    }
    append_component(out, name);
    return true;
}
