/* The wrappings that a binary arrives in: universal files, compression and zip archives. */
#pragma once

#include "convert/object/kind.h"
#include "convert/object/object.h"

/* What the headers say about one object in a file. It holds no pointers. */
struct slice_summary {
    struct build_id id;
    char arch[ARCH_NAME_SIZE];
    uint64_t base;
    bool is_macho;
    bool is_relocatable;
    bool has_code;
    bool has_dwarf; /* not set for a small debug file, so that any real one is preferred */
    bool is_small;
    bool has_symbols;    /* a full table */
    bool has_some_names; /* that, or exports, or .gnu_debugdata, or Go's table */
    bool has_go_table;
    bool has_stubs;
    bool has_debuglink;
};

typedef VECTOR(struct slice_summary) slice_list;

enum { MAX_SLICES = 4096 };

void slice_list_deinit(slice_list *slices);

/*
 * Appends a summary of each object. A packed source must be in memory. `debuglink`, if not NULL,
 * receives the name in an ELF file's link. On success, `error` tells of a damaged member of a zip
 * that was passed over, or has the kind ERROR_NONE.
 */
bool container_list(const struct source *source, slice_list *slices, char debuglink[NAME_MAX + 1],
                    struct error *error);

/* Where in a zip an object is. It holds no pointers. */
struct member_place {
    uint64_t offset, size;   /* both 0 if the member is compressed */
    char name[NAME_MAX + 1]; /* without its folders */
};

typedef VECTOR(struct member_place) member_place_list;

/* container_list for a source in memory. For a zip, `places` gets one for each slice. */
bool container_list_members(const struct source *source, slice_list *slices,
                            member_place_list *places, struct error *error);

/* Which object is meant. Empty fields match any. */
struct slice_selector {
    struct build_id id;
    char arch[ARCH_NAME_SIZE];
    bool only_among_several; /* a lone object is taken as it is, for the caller to judge */
};

/* Whether a name that a user gave, in any of its usual spellings, is that of the architecture. */
bool arch_is_named(const char *arch, const char *name);

/* Selects the object of a listed zip that is stored at an offset, and gives its place. Else NULL.
 */
const struct member_place *member_select(const slice_list *slices, const member_place_list *places,
                                         uint64_t offset, struct slice_selector *selector,
                                         struct error *error);

/* Picks the best match. It fails, listing the choices, if none or several different ones match. */
const struct slice_summary *
slice_select(const slice_list *slices, const struct slice_selector *selector, struct error *error);

/* All zeros is an empty one. */
struct unwrapped {
    struct source source;
    struct buffer storage; /* the decompressed bytes, if there are any */
    struct buffer plist;   /* the Info.plist of a bundle in a zip */
};

/* `source` must be in memory. Call unwrapped_deinit even if it fails. */
bool container_unwrap(const struct source *source, const struct slice_selector *selector,
                      struct unwrapped *out, struct error *error);
void unwrapped_deinit(struct unwrapped *unwrapped);
