/* The body of POST /lookup. */
#pragma once

#include "convert/base/build_id.h"
#include "convert/base/error.h"
#include "convert/base/vector.h"

#define MAX_LOOKUP_SIZE (32 * MIB)
enum { MAX_LOOKUP_NUMBERS = 1000000 };

/* A part of the request's numbers. */
struct number_run {
    size_t first, count;
};

struct asked_module {
    struct build_id id;
    struct number_run addresses, offsets;
};

/* All zeros is an empty one. */
struct lookup_request {
    VECTOR(struct asked_module) modules;
    VECTOR(uint64_t) numbers;
    bool demangles;
};

void lookup_request_deinit(struct lookup_request *request);

bool lookup_request_parse(struct lookup_request *request, struct span body, size_t max_modules,
                          struct error *error);
