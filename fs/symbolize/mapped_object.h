/* The binaries and debug files behind a module, for what its GSYM file does not hold. */
#pragma once

#include "discovery/search/discovery.h"

/* All zeros is a closed one. */
struct mapped_object {
    bool is_open;
    struct source whole;
    struct unwrapped unwrapped;
    struct object object;
};

/* If it fails, it is left closed. */
bool mapped_object_open(struct mapped_object *mapped, const struct binary *binary,
                        struct error *error);
void mapped_object_close(struct mapped_object *mapped);

/* For an image, or else for an ID. False also if `discovery` is NULL. */
bool find_debug_file(struct discovery *discovery, const struct binary *image,
                     const struct build_id *id, struct binary *out);
