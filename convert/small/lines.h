/* The line table of each unit of a small debug file. */
#pragma once

#include "convert/base/vector.h"
#include "convert/gsym/reader.h"
#include "convert/small/parts.h"

enum { WRITTEN_DWARF_VERSION = 5 };

/* Where .debug_line_str has ".", which is every unit's compilation directory. */
enum { CURRENT_DIRECTORY = 0 };

/* One of the GSYM file's. */
struct source_file {
    uint32_t name;      /* in .debug_line_str; 0 until it is written */
    uint32_t directory; /* the same; 0 if the name is enough */
    uint32_t number;    /* in the present unit, or 0 */
};

/* Its owner sets the first three. */
struct line_writer {
    const struct gsym_reader *reader;
    struct buffer *parts;
    uint8_t address_size;
    struct source_file *files;
    VECTOR(uint32_t) used; /* the present unit's files, in the order of their numbers */
    struct buffer program;
    bool is_damaged;
};

/* Call line_writer_deinit even if it fails. */
bool line_writer_init(struct line_writer *writer);
void line_writer_deinit(struct line_writer *writer);

/* The number that one of the GSYM file's files has in the present unit. */
uint32_t lines_file_number(struct line_writer *writer, uint64_t index);

void lines_add_function(struct line_writer *writer, uint64_t start,
                        const struct gsym_record *record);

/* Appends the table to .debug_line, and gives the name of its first file. */
uint32_t lines_end_unit(struct line_writer *writer);
