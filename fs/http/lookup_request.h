/* The body of POST /lookup. */
#pragma once

#include "convert/base/build_id.h"
#include "convert/base/error.h"
#include "convert/base/vector.h"

#define MAX_LOOKUP_SIZE (32 * MIB)
enum { MAX_LOOKUP_NUMBERS = 1000000 };

struct asked_module {
    struct build_id id;
    size_t first; /* among the numbers: its addresses, and then its offsets */
    size_t address_count, offset_count;
};

/* All zeros is an empty one. */
struct lookup_request {
    VECTOR(struct asked_module) modules;
    VECTOR(uint64_t) numbers;
    bool demangles;
};

void lookup_request_deinit(struct lookup_request *request);

/* About the most memory that parsing takes, found with none. It fails if that shows a limit to be
 * passed. */
bool lookup_request_weigh(struct span body, size_t max_modules, uint64_t *bytes,
                          struct error *error);

bool lookup_request_parse(struct lookup_request *request, struct span body, size_t max_modules,
                          struct error *error);
