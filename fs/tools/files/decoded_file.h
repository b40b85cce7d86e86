/* A GSYM file read back into a model, for the commands that check or rewrite one. */
#pragma once

#include "convert/convert.h"
#include "discovery/files/gsym_file.h"

struct decoded_file {
    struct gsym_file file;
    struct gsym_model model;
    struct gsym_encoding encoding; /* the file's own, but for what the options change */
    struct pool *pool;
};

/* Errors name the file. Call decoded_file_close even if it fails. */
bool decoded_file_open(struct decoded_file *decoded, const char *path, uint32_t version,
                       enum byte_order order, struct error *error);
void decoded_file_close(struct decoded_file *decoded);
