/* Random line programs, against the rows that their writer meant. */
#include "convert/dwarf/lines.h"
#include "tests/unit/unit.h"

enum { LINE_BASE = -5, LINE_RANGE = 14, INSTRUCTION_SIZE = 2, MAX_OPCODES = 3000 };
enum { LAST_STANDARD_OPCODE = 12, LAST_OPCODE = 255 };

static const uint8_t operand_counts[LAST_STANDARD_OPCODE + 1] = {0, 0, 1, 1, 1, 1, 0,
                                                                 0, 0, 1, 0, 0, 1};

struct writer {
    uint64_t state;
    uint8_t opcode_base;
    struct buffer out;
    struct line_row row;
    VECTOR(struct line_row) rows; /* the last at each address */
};

static void emit_row(struct writer *writer)
{
    if (writer->rows.count && vector_last(&writer->rows)->address == writer->row.address)
        writer->rows.count--;
    expect(vector_push(&writer->rows, writer->row));
}

static uint64_t address_step(const struct writer *writer, uint32_t opcode)
{
    return (uint64_t)(opcode - writer->opcode_base) / LINE_RANGE * INSTRUCTION_SIZE;
}

static void put_special(struct writer *writer, uint8_t opcode)
{
    buffer_byte(&writer->out, opcode);
    writer->row.address += address_step(writer, opcode);
    writer->row.line += LINE_BASE + (opcode - writer->opcode_base) % LINE_RANGE;
    emit_row(writer);
}

static void put_discriminator(struct writer *writer, uint64_t number)
{
    uint8_t bytes[1 + LEB_MAX_SIZE] = {DW_LNE_set_discriminator};
    const size_t size = (size_t)(store_uleb(bytes + 1, number) - bytes);
    buffer_uleb(&writer->out, size);
    buffer_append(&writer->out, bytes, size);
}

static void put_line_step(struct writer *writer, int64_t step)
{
    uint8_t bytes[LEB_MAX_SIZE];
    buffer_append(&writer->out, bytes, (size_t)(store_sleb(bytes, step) - bytes));
    writer->row.line += (uint32_t)step;
}

static void put_standard(struct writer *writer, uint8_t opcode)
{
    const uint64_t number = random_magnitude(&writer->state, 18);
    buffer_byte(&writer->out, opcode);
    if (opcode == DW_LNS_extended_op) {
        put_discriminator(writer, number);
    } else if (opcode == DW_LNS_advance_line) {
        put_line_step(writer, random_below(&writer->state, 2) ? (int64_t)number : -(int64_t)number);
    } else if (opcode == DW_LNS_fixed_advance_pc) {
        buffer_uint(&writer->out, sizeof(uint16_t), (uint16_t)number);
        writer->row.address += (uint16_t)number;
    } else if (operand_counts[opcode]) {
        buffer_uleb(&writer->out, number);
    }
    if (opcode == DW_LNS_copy)
        emit_row(writer);
    else if (opcode == DW_LNS_advance_pc)
        writer->row.address += number * INSTRUCTION_SIZE;
    else if (opcode == DW_LNS_const_add_pc)
        writer->row.address += address_step(writer, LAST_OPCODE);
    else if (opcode == DW_LNS_set_file)
        writer->row.file = (uint32_t)number;
}

/* A table of DWARF 3 with no files, and one sequence. */
static void put_table(struct writer *writer)
{
    struct buffer *out = &writer->out;
    const uint8_t coding[] = {INSTRUCTION_SIZE, true, (uint8_t)LINE_BASE, LINE_RANGE,
                              writer->opcode_base};
    const uint8_t empty_lists[2] = {0};
    const uint8_t ending[] = {DW_LNS_advance_pc, 1, DW_LNS_extended_op, 1, DW_LNE_end_sequence};
    buffer_uint(out, sizeof(uint32_t), 0);
    buffer_uint(out, sizeof(uint16_t), 3);
    buffer_uint(out, sizeof(uint32_t),
                sizeof coding + writer->opcode_base - 1 + sizeof empty_lists);
    buffer_append(out, coding, sizeof coding);
    buffer_append(out, operand_counts + 1, writer->opcode_base - 1);
    buffer_append(out, empty_lists, sizeof empty_lists);
    for (uint32_t left = random_below(&writer->state, MAX_OPCODES); left; left--) {
        const uint32_t limit =
            random_below(&writer->state, 4) ? writer->opcode_base : LAST_OPCODE + 1;
        const uint8_t opcode = (uint8_t)random_below(&writer->state, limit);
        (opcode < writer->opcode_base ? put_standard : put_special)(writer, opcode);
    }
    buffer_append(out, ending, sizeof ending);
    store_uint(out->data, sizeof(uint32_t), false, out->size - sizeof(uint32_t));
}

START_TEST(rows_are_those_that_were_written)
{
    static const uint8_t opcode_bases[] = {13, 13, 10, 9, 8, 6};
    struct writer writer = {.state = (uint64_t)_i,
                            .opcode_base = opcode_bases[_i % COUNT_OF(opcode_bases)],
                            .row = {.file = 1, .line = 1}};
    put_table(&writer);
    struct dwarf_file file = {0};
    const struct dwarf_unit unit = {.file = &file};
    CLEANUP(dwarf_lines_deinit) struct line_table table = {.section = buffer_span(&writer.out)};
    struct error error = {0};
    ck_assert_msg(dwarf_lines_read(&table, &unit, &error), "%s", error.message);
    size_t count = 0;
    VECTOR_EACH (row, &writer.rows) {
        if (row > writer.rows.items && row->place == row[-1].place)
            continue;
        expect(count < table.rows.count && memcmp(row, &table.rows.items[count], sizeof *row) == 0);
        count++;
    }
    ck_assert_uint_eq(table.rows.count, count);
    buffer_deinit(&writer.out);
    vector_deinit(&writer.rows);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, rows_are_those_that_were_written, 0, 120);
}
