/* Finds what a mistyped word was meant to be. */
#pragma once

#include "convert/base/common.h"

/* Start with only `word` set. */
struct suggestion {
    const char *word;
    const char *best; /* NULL while nothing is close */
    size_t distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *candidate);
