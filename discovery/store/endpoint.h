/* Which endpoint of a service the variables and the profile name. Nothing here connects. */
#pragma once

#include "discovery/store/profile.h"

enum aws_service { AWS_S3, AWS_STS };

enum { ENDPOINT_SIZE = 2048 };

struct endpoint {
    char url[ENDPOINT_SIZE]; /* with a trailing slash */
};

/* It is Amazon's only if nothing names another, or seems meant to. Errors quote no URL. */
bool endpoint_find(struct endpoint *endpoint, enum aws_service service,
                   const struct profile *profile, const char *region, struct error *error);

/* Where keys and tokens go. */
struct endpoints {
    struct endpoint store;
    struct endpoint sts; /* empty if it is unclear, which fails only those who need it */
};

bool endpoints_find(struct endpoints *endpoints, const struct profile *profile, const char *region,
                    struct error *error);
