/* A GSYM file, mapped for reading. */
#pragma once

#include "convert/gsym/reader.h"
#include "convert/object/source.h"

struct gsym_file {
    struct source source;
    struct gsym_reader reader;
};

/* Errors name the file. Call gsym_file_close even if it fails. */
bool gsym_file_open(struct gsym_file *file, const char *path, struct error *error);
void gsym_file_close(struct gsym_file *file);
