/* Writes a GSYM file so that a reader sees either the old file or all of the new one. */
#pragma once

#include "convert/gsym/writer.h"

/* "-" is standard output. It, a pipe and a device are written in place. */
bool write_output_file(const char *path, const struct gsym_output *output, struct error *error);
