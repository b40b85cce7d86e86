/* The profile that AWS_PROFILE names, from AWS's shared config and credentials files. */
#pragma once

#include "convert/base/error.h"

#include <jansson.h>

/* An object of its settings, or NULL on failure. Only the default profile may be missing. */
json_t *profile_read(struct error *error);

/* NULL if it is unset or empty. */
const char *profile_setting(const json_t *profile, const char *name);
