/*
 * A small debug file: a GSYM file written again as ELF with DWARF 5. It has symbols, functions,
 * inlined calls and lines. Its bytes depend on the GSYM file and the image's record alone.
 */
#pragma once

#include "convert/gsym/writer.h"
#include "convert/object/image.h"
#include "convert/small/parts.h"

/* Goes up whenever the same inputs give other bytes. */
enum { SMALL_FILE_REVISION = 1 };

/* All zeros is an empty one. */
struct small_file {
    struct gsym_output output; /* it points into the rest, and into the GSYM file */
    struct buffer head, tail;  /* the headers before the parts, and the sections' after them */
    struct buffer parts[PART_COUNT];
};

/* Whether the record has what it takes. If not, the error says why. */
bool small_file_is_possible(const struct image *image, struct error *error);

/* Call small_file_deinit even if it fails. */
bool small_file_make(struct small_file *file, struct span gsym, const struct image *image,
                     struct error *error);
void small_file_deinit(struct small_file *file);
