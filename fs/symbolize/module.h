/*
 * A module is a GSYM file, a binary, a debug file, a dSYM or an ID. It is opened through a mount,
 * and is converted in memory if none has it. One thread at a time may use it.
 */
#pragma once

#include "convert/gsym/unpacked.h"
#include "fs/symbolize/gsym_file.h"
#include "fs/symbolize/mapped_object.h"

#include <jansson.h>

#define DEFAULT_MOUNTPOINT "/var/lib/gsym"

/* Where modules come from. */
struct module_sources {
    const char *mount; /* NULL for $GSYMFS_MOUNT, or else the usual place */
    const struct discovery_settings *settings;
    struct discovery *discovery; /* made on first need */
    bool may_tune_heap;          /* as a command may, and a library may not */
};

void module_sources_deinit(struct module_sources *sources);

/* NULL on failure. */
struct discovery *module_sources_discovery(struct module_sources *sources, struct error *error);

struct module_request {
    const char *path;            /* NULL if only the ID is known */
    struct slice_selector slice; /* a file with another ID is never used */
};

/* For what a user typed: a path if it exists or spells no ID. `name` must outlive the request. */
struct module_request module_request_for(const char *name);

struct module {
    struct module_sources *sources;
    char name[PATH_MAX];   /* for messages */
    struct gsym_file gsym; /* its reader has the ID */

    /* The rest is for this folder's core. */
    char gsym_path[PATH_MAX];    /* empty if it was converted in memory */
    uint8_t *converted;          /* and then these are the bytes */
    struct binary image;         /* closed if the module was not named by its binary */
    struct mapped_object object; /* of the image, once needed */
    json_t *report;              /* once needed */
    struct gsym_unpacked *unpacked;
    struct layout *layout; /* these two belong to layout.c and symbols.c */
    struct symbols *symbols;
};

/* Errors name the module. NULL on failure. modules.h has module_close. */
struct module *module_open(struct module_sources *sources, const struct module_request *request,
                           struct error *error);

/* Frees all but `layout` and `symbols`. */
void module_free(struct module *module);

/* The image's object, or NULL if there is none. */
const struct object *module_object(struct module *module);

/* The report that goes with the GSYM file, or NULL. The module owns it. */
const json_t *module_report(struct module *module);

/* What is at an address. All zeros is an empty one, and it may be used again and again. */
struct frames {
    VECTOR(struct gsym_frame) list; /* innermost first; the strings live as long as the module */
    uint64_t start;                 /* of the last, which is not inlined */
};

void frames_deinit(struct frames *frames);

/* Makes module_frames quicker, at a cost in memory and for the first use of each function. */
void module_expect_many(struct module *module);

/* Any threads may call this at once. For an address as linked. A miss gives no frames, and is no
 * failure. */
bool module_frames(const struct module *module, uint64_t address, struct frames *frames,
                   struct error *error);
