/* A unit's line table. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/dwarf/unit.h"

struct line_row {
    uint64_t address;
    uint32_t file;
    uint32_t line;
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

/* All zeros is ready for use, and the memory is reused from unit to unit. */
struct line_table {
    uint16_t version;
    VECTOR(struct value) directories;
    VECTOR(struct line_file) files; /* by the index that rows use */
    VECTOR(struct line_row) rows;
    VECTOR(struct line_sequence) sequences;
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
