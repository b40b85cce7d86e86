/* What the fuzz targets share. */
#pragma once

#include "convert/base/error.h"

/* Divides an input into files or sections. seeds.py writes the same bytes. */
#define SEPARATOR "\n-next-\n"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Removes and returns what precedes the next separator, or all that is left. */
struct span take_part(struct span *input);

/* Aborts with the error's message unless `holds`. */
void require(bool holds, const struct error *error);

/* The same with a plain message. */
void promise(bool holds, const char *broken);

/*
 * Converts `image`, offering `companion` for every file that it asks for. Whatever converts must
 * be a sound GSYM file of sized, disjoint functions. `choice` selects the options.
 */
void convert_and_check(struct span image, struct span companion, const char *arch, size_t choice);

/* The same for an input that is an image, a separator and a companion. */
void convert_files_and_check(struct span input, const char *arch);

/* The same for the text of /proc/kallsyms. */
void convert_kallsyms_and_check(struct span text);
