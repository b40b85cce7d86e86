/* Indexes trees of binaries by ID, on a thread of its own, and keeps the index fresh by polling. */
#pragma once

#include "convert/base/waiting.h"
#include "discovery/files/binary.h"

/* What the scan needs from its owner. The functions are called on the scan's thread. */
struct scan_services {
    void *context;
    struct span saved;                              /* what `save` was last given, or nothing */
    void (*save)(void *context, struct span index); /* may be NULL */
    void (*warn)(void *context, const char *path, const char *why); /* may be NULL */

    /* If NULL, packed files are unpacked in this process. */
    bool (*list_packed)(void *context, const struct found *file, slice_list *slices,
                        struct error *error);
};

struct scan;

/* Links that lead outside `bounds`, if given, are not followed. The lists must outlive the scan. */
struct scan *scan_create(const struct view *view, const string_list *roots,
                         const string_list *bounds, const struct scan_services *services);
void scan_destroy(struct scan *scan);

/* Appends the paths of the files with this ID, best first. */
void scan_find(struct scan *scan, const struct build_id *id, string_list *paths);

/* Appends the IDs of all files that have code. */
void scan_list(struct scan *scan, string_list *ids);

/* Whether a miss should wait for scan_refresh. If not, a pass may be started in the background. */
bool scan_is_worth_waiting_for(struct scan *scan);

/*
 * Returns once a pass that began after this call has ended, or the hooks give up. The first pass
 * counts too, unless the tree is known to have changed under it.
 */
void scan_refresh(struct scan *scan, const struct wait_hooks *hooks);

struct scan_state {
    uint64_t passes;
    uint64_t entries;
    double seconds; /* that the last pass took */
};

struct scan_state scan_state(struct scan *scan);

/* Whether a canonical path lies in one of the folders. */
bool is_within_any(const char *path, const string_list *folders);
