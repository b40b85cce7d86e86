/* A unit's line table. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/dwarf/unit.h"

struct line_row {
    uint64_t address;
    union {
        struct {
            uint32_t file;
            uint32_t line;
        };
        uint64_t place; /* both, to compare them at once */
    };
};

/* Rows with rising addresses, the first of them at `start`. */
struct line_sequence {
    uint64_t start;
    uint64_t end;
    uint64_t offset; /* in .debug_line */
    size_t first_row;
    size_t row_count;
};

struct line_file {
    struct value name; /* most files are never used, so strings are looked up on demand */
    uint64_t directory;
};

/* The fields of a table's header that give opcodes their meaning. */
struct line_coding {
    uint8_t instruction_size;
    int8_t line_base;
    uint8_t line_range;
    uint8_t opcode_base;
};

/* What an opcode does. The scales say how much of its operand goes to each register. */
struct line_action {
    _Alignas(16) uint16_t address_step;
    int16_t line_step;
    uint8_t address_scale;
    bool line_scale;
    bool file_scale;
    bool emits;
    bool has_operand;
    bool is_rare; /* it does something else */
};

/* All zeros is ready for use, and the memory is reused from unit to unit. */
struct line_table {
    struct span section; /* .debug_line, which the caller sets */
    uint16_t version;
    uint64_t mode_bit;
    VECTOR(struct value) directories;
    VECTOR(struct line_file) files; /* by the index that rows use */
    VECTOR(struct line_row) rows;
    VECTOR(struct line_sequence) sequences;
    struct line_coding coding; /* that `actions` was made for */
    struct line_action actions[UINT8_MAX + 1];
};

/*
 * Runs the unit's line program. Of rows at one address only the last is kept, and a row that
 * repeats the previous file and line is dropped. On failure the sequences before the fault remain.
 */
bool dwarf_lines_read(struct line_table *table, const struct dwarf_unit *unit, struct error *error);
void dwarf_lines_deinit(struct line_table *table);

/* Replaces `out` with a file's full path. False if the table has no such file. */
bool dwarf_lines_path(const struct line_table *table, const struct dwarf_unit *unit, uint64_t file,
                      struct buffer *out);
