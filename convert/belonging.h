/*
 * The one rule for "this debug information belongs to this image". An equal build ID does not prove
 * it: Bazel gives all Go programs one, some linkers have repeated them, and prelink keeps it.
 */
#pragma once

#include "convert/base/pool.h"
#include "convert/gsym/reader.h"
#include "convert/object/image.h"

/* One side's record, and the functions that it names. Either may be unknown. */
struct evidence {
    const struct image *image;
    symbol_list functions; /* by address; they point into the file */
};

void evidence_deinit(struct evidence *evidence);

/* These append to `functions`, and are false if memory runs out. */

/* Its symbols, and those of Go's table. It also fills in `image`, which must be zeroed. */
bool evidence_of_object(struct evidence *evidence, struct image *image,
                        const struct object *object);
bool evidence_of_gsym(struct evidence *evidence, const struct gsym_reader *reader);

/* Records which public ones of `functions` lie in code for which `named`, by address, has other
 * names. */
void note_aliases(struct image *image, const symbol_list *functions, const symbol_list *named,
                  struct pool *pool);

/* Compares all that both have. The refusal, of kind ERROR_DAMAGED, speaks of the debug side as
 * "it". */
bool check_belonging(const struct evidence *image, const struct evidence *debug,
                     struct error *refusal);
