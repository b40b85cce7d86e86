#include "convert/gsym/segment.h"

#include <inttypes.h>

bool gsym_next_segment(struct gsym_segmenter *segmenter, struct gsym_output *output,
                       struct error *error)
{
    /* Strings are shared within a file, so its size is known only by encoding it. */
    const size_t left = segmenter->model->functions.count - segmenter->next;
    size_t fitting = 0;
    size_t too_many = left + 1;
    uint64_t least_size = 0;
    *output = (struct gsym_output){0};
    for (size_t count = MIN(MAX(segmenter->last_count, 1), left); fitting + 1 < too_many;
         count = MIN(2 * count, fitting + (too_many - fitting) / 2)) {
        CLEANUP(gsym_output_deinit) struct gsym_output trial = {0};
        if (!gsym_encode(segmenter->model, segmenter->next, count, segmenter->encoding,
                         segmenter->pool, &trial, error))
            return false;
        if (trial.size > segmenter->max_size) {
            too_many = count;
            least_size = trial.size;
            continue;
        }
        const struct gsym_output smaller = *output;
        *output = trial;
        trial = smaller;
        fitting = count;
    }
    if (fitting == 0)
        return fail(error, ERROR_LIMIT,
                    "the function at 0x%" PRIx64 " needs a segment of %" PRIu64 " bytes by itself",
                    segmenter->model->functions.items[segmenter->next].start, least_size);
    segmenter->next += fitting;
    segmenter->last_count = fitting;
    return true;
}
