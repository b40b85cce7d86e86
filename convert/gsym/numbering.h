/* Gives a file's names their offsets and its paths their indexes. Private to the writer. */
#pragma once

#include "convert/base/pool.h"
#include "convert/gsym/model.h"

enum { FUNCTIONS_PER_BATCH = 256 };

struct used_file {
    struct text path;
    uint64_t uses;
    uint32_t number;
    uint32_t directory;
    uint32_t basename;
};

/* How the model's numbers appear in one file. */
struct gsym_numbering {
    size_t string_offset_size;
    uint64_t *name_offsets;
    uint32_t *file_indexes;
    VECTOR(struct used_file) files; /* from index 1 on */
    struct span strings;            /* padded to the alignment of the records that follow */
    uint64_t strings_size;          /* without the padding */
};

/*
 * Fills in all but `string_offset_size`, and makes the string table in `arena`. False if memory
 * runs out. Call gsym_numbering_deinit either way.
 */
bool gsym_number(struct gsym_model *model, const struct gsym_function *functions, size_t count,
                 struct pool *pool, struct arena *arena, struct gsym_numbering *numbering);
void gsym_numbering_deinit(struct gsym_numbering *numbering);
