/* The profile that AWS_PROFILE names, from AWS's shared config and credentials files. */
#pragma once

#include "convert/base/error.h"

#include <jansson.h>
#include <limits.h>

struct profile_file {
    char path[PATH_MAX];
    json_t *sections; /* as ini_parse gives them; NULL if there is no file */
    json_t *settings; /* the profile's section among them, or NULL */
};

/* All zeros is a profile with no settings. */
struct profile {
    const char *name;
    bool is_named; /* by a variable */
    struct profile_file credentials, config;
    struct error doubt; /* why an endpoint that was meant for it may have been missed */
};

/* `profile` must be zeroed. Only the default may be missing. Call profile_deinit even if it fails.
 */
bool profile_init(struct profile *profile, struct error *error);
void profile_deinit(struct profile *profile);

/* The file whose value counts: the credentials if they have the setting, or else the config. */
const struct profile_file *profile_source(const struct profile *profile, const char *name);

/* NULL if it is unset, empty or a group of nested settings. */
const char *profile_setting(const struct profile *profile, const char *name);

/* The settings of the config's [services NAME], or NULL. */
json_t *profile_services(const struct profile *profile, const char *name);

/* An object's member, or NULL if that is missing, empty or no string. */
const char *member_text(const json_t *object, const char *name);
