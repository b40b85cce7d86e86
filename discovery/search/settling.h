/*
 * Whether the files that a conversion read have stopped changing. No converter can tell a mix of
 * two builds from a whole file, so only a result of settled files goes to the fleet's store.
 */
#pragma once

#include "discovery/search/trace.h"

#include <stdatomic.h>

enum settling {
    INPUTS_SETTLED,
    INPUTS_CHANGED,   /* one is gone, or has settled as another file than was read */
    INPUTS_UNSETTLED, /* one has changed in the last 2 s, or in 10 minutes and is open for writing
                       */
};

/*
 * `read_at` is when they were read, in seconds since 1970. Unless they are settled, `cause` names
 * the file. It may hang with a disk.
 */
enum settling inputs_settling(const struct view *view, struct local_inputs inputs, int64_t read_at,
                              struct error *cause);

/* The same, after waiting up to 10 s while they are unsettled. */
enum settling inputs_await_settling(const struct view *view, const atomic_bool *is_stopping,
                                    struct local_inputs inputs, int64_t read_at,
                                    struct error *cause);

/* Whether they had settled before they were read, so that it matters not what became of them. */
bool inputs_had_settled(struct local_inputs inputs, int64_t read_at);
