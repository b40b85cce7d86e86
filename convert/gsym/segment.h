/* Splits a model into files of bounded size, each of which stands alone. */
#pragma once

#include "convert/gsym/writer.h"

struct gsym_segmenter {
    struct gsym_model *model;
    struct gsym_encoding encoding;
    struct pool *pool;
    uint64_t max_size;
    size_t next;       /* the first function that is in no segment yet */
    size_t last_count; /* of functions in the last segment */
};

/* Encodes as many functions from `next` as fit. Call gsym_output_deinit even if it fails. */
bool gsym_next_segment(struct gsym_segmenter *segmenter, struct gsym_output *output,
                       struct error *error);
