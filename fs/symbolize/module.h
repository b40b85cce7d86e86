/*
 * A module is a GSYM file, or what the resolver gives for a binary, a debug file, a dSYM or an ID.
 * It keeps no descriptor. One thread at a time may use it.
 */
#pragma once

#include "convert/base/table.h"
#include "convert/gsym/lookup.h"
#include "convert/tables.h"
#include "discovery/files/gsym_file.h"
#include "fs/resolve/guest.h"

struct module_request {
    const char *path;            /* NULL if only the ID is known */
    struct slice_selector slice; /* a file with another ID is never used */
};

/* For what a user typed: a path if it exists or spells no ID. `name` must outlive the request. */
struct module_request module_request_for(const char *name);

enum module_kind { MODULE_OF_ID, MODULE_OF_BINARY, MODULE_OF_GSYM };

/* What symbols.c has read. */
struct module_symbols {
    struct buffer own,
        other; /* the tables of the binary, and of a file with a full one if it has none */
    place_list functions; /* by name */
    place_list variables; /* by address */
    bool is_read, has_full_table;
};

/* Where code.c reads instructions, and what it has found. */
struct module_code {
    char *path; /* NULL unless a file has them */
    struct stat file;

    segment_list ranges; /* their offsets are in the whole file */
    struct table tried, sites;
    bool is_sought;
};

struct module {
    struct guest *guest;
    char *name; /* its path, or its ID */
    enum module_kind kind;
    struct gsym_file gsym; /* its reader has the ID */
    struct gsym_finder *finder;
    bool is_full;
    char *lack; /* NULL, or why it has nothing but stubs */

    /* The rest is for this folder. */
    struct stat file; /* of a binary */
    struct image image;
    json_t *inputs;    /* as in its report */
    bool is_described; /* those two are read */
    double next_offset_search;

    struct module_symbols symbols;
    struct module_code code;
    double renew_at;
    bool is_pinned;
};

struct module_failure {
    struct error error; /* it names the module */
    bool is_final; /* the path is a GSYM file's or has the ID, so that ID alone must not stand in
                      for it */
};

/* NULL on failure. */
struct module *module_open(struct guest *guest, const struct module_request *request,
                           enum gsym_holding holding, struct module_failure *failure);

/* A GSYM file that never changes, for module_frames alone. The descriptor stays the caller's. */
struct module *module_map(int descriptor, const char *name, struct error *error);

/* It may be NULL. */
void module_close(struct module *module);

/* The memory that it holds, but for what the kernel can take back. */
size_t module_size(const struct module *module);

/* For a GSYM file, this and the next are what "<path>.json" says, if there is one. */
const struct image *module_image(struct module *module);

/* The path that its conversion had for a role, such as "debug", or "". */
const char *module_input(struct module *module, const char *role);

/* Replaces `out` with the module's small debug file. */
bool module_debug_file(struct module *module, struct buffer *out, struct error *error);

/* A path or an ID, as the resolver takes it. */
bool name_subject(const char *path, const struct build_id *id, char subject[PATH_MAX],
                  struct error *error);

/* The name of the function that holds an address, or NULL, and the address's offset in it. */
const char *module_function_at(const struct module *module, uint64_t address, uint64_t *offset);

/* What is at an address. All zeros is an empty one, and it may be used again and again. */
struct frames {
    VECTOR(struct gsym_frame) list; /* innermost first; the strings live as long as the module */
    uint64_t start;                 /* of the last, which is not inlined */
};

void frames_deinit(struct frames *frames);

/* Makes module_frames quicker for the first GSYM_GROUP_SIZE of `count` addresses, which is not 0.
 */
void module_expect(const struct module *module, const uint64_t *addresses, size_t count);

/* Any threads may call this at once. For an address as linked. A miss gives no frames, and is no
 * failure. */
bool module_frames(const struct module *module, uint64_t address, struct frames *frames,
                   struct error *error);
