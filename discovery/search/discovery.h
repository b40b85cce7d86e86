/* The configured sources of debug information. Any thread may search them. */
#pragma once

#include "discovery/net/debuginfod.h"
#include "discovery/scan/scan.h"
#include "discovery/store/remote.h"

#define DEFAULT_DEBUG_DIR "/usr/lib/debug"
#define DEFAULT_MAX_DOWNLOAD GIB

/* All zeros gives the defaults. */
struct discovery_settings {
    string_list debug_dirs;
    string_list scan_dirs;
    string_list debuginfod_urls;
    bool no_debuginfod;
    bool no_discovery;
    uint64_t max_download;
    double miss_ttl;
    double fallback_wait; /* for a server's first byte, if there is a lesser result without it */
    char *remote;
    const char *mountpoint; /* of a mount that may not be answering yet, or NULL */
    bool marks_downloads;   /* their identities name the servers, for a cache that others use too */
    bool is_shared; /* other users see what an ID yields, so its files must be in a source */
};

void discovery_settings_deinit(struct discovery_settings *settings);

struct discovery {
    const struct discovery_settings *settings;
    struct view view;
    string_list debug_dirs, scan_dirs, all_dirs; /* canonical */
    struct scan *scan;                           /* NULL if no tree is scanned */
    struct debuginfod debuginfod;
    struct remote remote;
    struct http *http;
    struct downloads *downloads;
};

/*
 * The sources lie in `view`. `settings` must outlive the result. NULL on failure. With no
 * `services`, discovery_start_scan must follow.
 */
struct discovery *discovery_create(const struct discovery_settings *settings,
                                   const struct view *view, const struct scan_services *services,
                                   struct error *error);
bool discovery_start_scan(struct discovery *discovery, const struct scan_services *services,
                          struct error *error);
void discovery_destroy(struct discovery *discovery);

/* view_find for the folder of a source, which never waits for the mount. */
bool discovery_find_source(const struct discovery *discovery, const char *path, struct found *found,
                           struct error *error);

/* The identity of what the servers have for an ID. `kind` is "debuginfo" or "executable". */
void discovery_name_download(const struct discovery *discovery, const struct build_id *id,
                             const char *kind, char identity[IDENTITY_SIZE]);

/* Appends the IDs that local sources have. There may be repeats. */
void discovery_list_ids(struct discovery *discovery, string_list *ids);
