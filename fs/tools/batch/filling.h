/* Fills the cache from many inputs at once, for `warm` and `cache add`. */
#pragma once

#include "fs/tools/batch/client.h"

struct fill_settings {
    struct service_settings *service;
    enum control_action action;
    bool pin, publish, json, quiet;
};

/* Carries on past failures, and sums them up. False if there was one. */
bool fill_cache(const struct fill_settings *settings, char *const *operands, size_t count);
