/* A GSYM file, in memory for reading. */
#pragma once

#include "convert/gsym/reader.h"
#include "convert/object/source.h"

/* All zeros is a closed one. */
struct gsym_file {
    struct source mapping;
    struct buffer copy; /* in its place */
    struct gsym_reader reader;
};

/* To overwrite a file that is mapped kills its readers, so only one who is soon done maps it. */
enum gsym_holding { GSYM_MAPPED, GSYM_SAFE_FROM_WRITERS };

bool has_gsym_magic(int descriptor);

/* Errors name the file. Call gsym_file_close even if it fails. */
bool gsym_file_open(struct gsym_file *file, const char *path, enum gsym_holding holding,
                    struct error *error);

/* The same for an open file, whose descriptor stays the caller's. Errors do not name it. */
bool gsym_file_take(struct gsym_file *file, int descriptor, enum gsym_holding holding,
                    struct error *error);

void gsym_file_close(struct gsym_file *file);

static inline struct span gsym_file_bytes(const struct gsym_file *file)
{
    return file->copy.data ? buffer_span(&file->copy)
                           : (struct span){file->mapping.memory, file->mapping.size};
}
