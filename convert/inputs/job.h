/* What a conversion is asked to do. */
#pragma once

#include "convert/base/pool.h"
#include "convert/object/companion.h"
#include "convert/object/container.h"
#include "convert/object/image.h"

#define DEFAULT_MAX_DEBUGDATA GIB

/* All zeros gives the defaults. */
struct convert_options {
    uint32_t gsym_version;
    uint32_t threads;
    uint64_t max_debugdata;
    bool no_dwarf;
    bool no_symbols;
    bool no_inline;
    bool call_sites;
    bool merged_functions;
    bool stubs_suffice; /* an image that names nothing else still has a result */
};

/* A result that was made for the image's ID, with the record from its report. */
struct id_result {
    struct span gsym;
    const struct image *image;
};

struct convert_job {
    const struct input_file *image; /* stays the caller's */
    struct slice_selector slice;
    const struct id_result *base; /* NULL, or what to use in place of any DWARF and symbols */
    struct convert_options options;
    uint32_t given_roles; /* a bit for each role that the user filled, wanted by the image or not */
    companion_finder *find;
    void *find_context;
    struct pool *pool;
};
