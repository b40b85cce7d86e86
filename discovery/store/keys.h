/* AWS keys, from the first of the standard sources that is set up. */
#pragma once

#include "discovery/store/endpoint.h"

#include <time.h>

enum { KEY_PART_SIZE = 1024, TOKEN_SIZE = 16 * 1024 };

struct keys {
    const char *source; /* in words; NULL if there are no keys */
    char id[KEY_PART_SIZE], secret[KEY_PART_SIZE], token[TOKEN_SIZE];
    time_t expiry;  /* 0 if none is known */
    bool is_issued; /* by a program or an endpoint */
};

/* Whether the environment itself holds keys. */
bool keys_are_in_environment(void);

/*
 * Finding none is no failure. A source that is set up and fails is not passed over. It fails if the
 * files have come to name other endpoints than these, because their keys are then meant for those.
 */
bool keys_find(struct keys *keys, const struct endpoints *endpoints, const char *region,
               struct error *error);
