#include "convert/small/lines.h"

#include "convert/base/text.h"
#include "convert/dwarf/constants.h"
#include "convert/gsym/items.h"
#include "convert/gsym/model.h"

#include <stdlib.h>

enum {
    LINE_BASE = -5,
    LINE_RANGE = 14,
    OPCODE_BASE = 13,
    /* The most that a special opcode can advance with any line, and what DW_LNS_const_add_pc does.
     */
    SPECIAL_ADVANCE = (UINT8_MAX - OPCODE_BASE + 1) / LINE_RANGE - 1,
    CONSTANT_ADVANCE = (UINT8_MAX - OPCODE_BASE) / LINE_RANGE,
};

struct row {
    uint64_t offset, file;
    uint32_t line;
};

static uint32_t add_string(struct buffer *strings, const char *string)
{
    const size_t offset = strings->size;
    buffer_append(strings, string, strlen(string) + 1);
    return (uint32_t)offset;
}

bool line_writer_init(struct line_writer *writer)
{
    add_string(&writer->parts[PART_LINE_STR], ".");
    writer->program.big_endian = writer->parts[PART_LINE].big_endian;
    writer->files = calloc((size_t)writer->reader->file_count + 1, sizeof *writer->files);
    return writer->files != NULL;
}

void line_writer_deinit(struct line_writer *writer)
{
    free(writer->files);
    vector_deinit(&writer->used);
    buffer_deinit(&writer->program);
}

/*
 * Readers put "./" before a name in the compilation directory. So a relative path that begins
 * otherwise gets a directory of its own, by which the converter knows to add nothing.
 */
static void write_path(struct line_writer *writer, uint64_t index)
{
    struct buffer *strings = &writer->parts[PART_LINE_STR];
    struct source_file *file = &writer->files[index];
    const char *directory = "";
    const char *name = "";
    writer->is_damaged |= index && !gsym_reader_file(writer->reader, index, &directory, &name);
    if (writer->is_damaged || strings->size > INT32_MAX)
        return;
    const size_t start = strings->size;
    const size_t directory_size = strlen(directory);
    buffer_printf(strings, "%s%s", directory, directory_size ? "/" : "");
    const uint32_t name_offset = add_string(strings, name[0] ? name : GSYM_UNKNOWN);
    const char *path = strings->failed ? "/" : (const char *)strings->data + start;
    if (path[0] == '/') {
        file->name = (uint32_t)start;
    } else if (starts_with(path, "./") && path[2] != '/') {
        file->name = (uint32_t)start + 2;
    } else {
        file->name = name_offset;
        file->directory = add_string(strings, directory);
    }
}

uint32_t lines_file_number(struct line_writer *writer, uint64_t index)
{
    if (UNLIKELY(index && index >= writer->reader->file_count)) {
        writer->is_damaged = true;
        return 0;
    }
    struct source_file *file = &writer->files[index];
    if (LIKELY(file->number))
        return file->number;
    if (!file->name)
        write_path(writer, index);
    writer->program.failed |= !vector_push(&writer->used, (uint32_t)index);
    file->number = (uint32_t)writer->used.count;
    return file->number;
}

static void write_extended(struct buffer *program, uint8_t opcode, size_t operand_size)
{
    buffer_byte(program, DW_LNS_extended_op);
    buffer_uleb(program, 1 + operand_size);
    buffer_byte(program, opcode);
}

static void write_row(struct buffer *program, struct row last, struct row row)
{
    uint64_t advance = row.offset - last.offset;
    int64_t step = (int64_t)row.line - last.line;
    if (row.file != last.file) {
        buffer_byte(program, DW_LNS_set_file);
        buffer_uleb(program, row.file);
    }
    if (step < LINE_BASE || step >= LINE_BASE + LINE_RANGE) {
        buffer_byte(program, DW_LNS_advance_line);
        buffer_sleb(program, step);
        step = 0;
    }
    if (advance > CONSTANT_ADVANCE + SPECIAL_ADVANCE) {
        buffer_byte(program, DW_LNS_advance_pc);
        buffer_uleb(program, advance);
        advance = 0;
    } else if (advance > SPECIAL_ADVANCE) {
        buffer_byte(program, DW_LNS_const_add_pc);
        advance -= CONSTANT_ADVANCE;
    }
    buffer_byte(program,
                (uint8_t)(OPCODE_BASE + (uint64_t)(step - LINE_BASE) + LINE_RANGE * advance));
}

/* Each function is a sequence, so that what lies between two has no line. */
void lines_add_function(struct line_writer *writer, uint64_t start,
                        const struct gsym_record *record)
{
    struct buffer *program = &writer->program;
    struct gsym_lines lines = gsym_lines_begin(record->items[GSYM_ITEM_LINES]);
    struct row last = {.file = 1, .line = 1};
    write_extended(program, DW_LNE_set_address, writer->address_size);
    buffer_uint(program, writer->address_size, start);
    while (gsym_lines_next(&lines) && lines.offset < record->size) {
        const struct row row = {lines.offset, lines_file_number(writer, lines.file), lines.line};
        write_row(program, last, row);
        last = row;
    }
    writer->is_damaged |= lines.cursor.failed;
    buffer_byte(program, DW_LNS_advance_pc);
    buffer_uleb(program, record->size - last.offset);
    write_extended(program, DW_LNE_end_sequence, 0);
}

static void write_directories(const struct line_writer *writer, struct buffer *out)
{
    static const uint8_t format[] = {1, DW_LNCT_path, DW_FORM_line_strp};
    size_t count = 1;
    VECTOR_EACH (index, &writer->used)
        count += writer->files[*index].directory != 0;
    buffer_append(out, format, sizeof format);
    buffer_uleb(out, count);
    buffer_uint(out, sizeof(uint32_t), CURRENT_DIRECTORY);
    VECTOR_EACH (index, &writer->used)
        if (writer->files[*index].directory)
            buffer_uint(out, sizeof(uint32_t), writer->files[*index].directory);
}

/* File 0 repeats file 1, as gcc has it, since readers disagree on which of them rows begin with. */
static void write_files(const struct line_writer *writer, struct buffer *out)
{
    static const uint8_t format[] = {2, DW_LNCT_path, DW_FORM_line_strp, DW_LNCT_directory_index,
                                     DW_FORM_udata};
    size_t directories = 0;
    buffer_append(out, format, sizeof format);
    buffer_uleb(out, writer->used.count + 1);
    for (size_t number = 0; number <= writer->used.count; number++) {
        const struct source_file *file = &writer->files[writer->used.items[MAX(number, 1) - 1]];
        directories += file->directory && number != 1;
        buffer_uint(out, sizeof(uint32_t), file->name);
        buffer_uleb(out, file->directory ? directories : 0);
    }
}

static void write_header(const struct line_writer *writer, struct buffer *out)
{
    /* The size of an instruction, its operations, and whether a row is a statement. */
    static const uint8_t settings[] = {1, 1, true, (uint8_t)LINE_BASE, LINE_RANGE, OPCODE_BASE};
    static const uint8_t operand_counts[OPCODE_BASE - 1] = {0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1};
    buffer_uint(out, sizeof(uint16_t), WRITTEN_DWARF_VERSION);
    buffer_byte(out, writer->address_size);
    buffer_byte(out, 0); /* the size of a segment selector */
    const size_t header = begin_length(out);
    buffer_append(out, settings, sizeof settings);
    buffer_append(out, operand_counts, sizeof operand_counts);
    write_directories(writer, out);
    write_files(writer, out);
    end_length(out, header);
}

uint32_t lines_end_unit(struct line_writer *writer)
{
    struct buffer *out = &writer->parts[PART_LINE];
    if (writer->used.count == 0)
        lines_file_number(writer, 0);
    out->failed |= writer->program.failed;
    if (out->failed)
        return 0;
    const size_t table = begin_length(out);
    write_header(writer, out);
    buffer_append(out, writer->program.data, writer->program.size);
    end_length(out, table);
    VECTOR_EACH (index, &writer->used)
        writer->files[*index].number = 0;
    writer->program.size = writer->used.count = 0;
    return writer->files[writer->used.items[0]].name;
}
