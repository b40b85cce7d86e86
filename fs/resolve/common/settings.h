/* How a service behaves. */
#pragma once

#include "convert/convert.h"
#include "discovery/search/discovery.h"

#define DEFAULT_MOUNTPOINT "/var/lib/gsym"
#define DEFAULT_CACHE_SIZE (10 * GIB)

enum {
    DEFAULT_MAX_WAIT = 300,
    DEFAULT_FALLBACK_WAIT = 4,
    DEFAULT_MISS_TTL = 60,
    DEFAULT_JOB_TIME = 900
};

/* For `serve`, and a mount with --listen. A limit of 0 is the default one. */
struct listen_settings {
    char *address; /* NULL if it does not listen */
    char *token_file, *upload_token_file;
    bool is_public;
    uint32_t max_connections;
    uint32_t max_idle; /* in seconds */
    uint64_t max_body;
};

struct service_settings {
    struct discovery_settings sources;
    struct convert_options output;
    struct listen_settings listen;
    char *cache;
    uint64_t cache_size;
    char *root; /* NULL unless the operator gave one */
    bool no_paths;
    bool hide_paths;
    bool exact_size;
    bool remote_write;
    uint32_t jobs;
    double max_wait;
    double max_job_time;
    uint64_t max_job_memory;

    /*
     * A guest answers one user's own questions, as `lookup` and the library do. It opens files as
     * the process would, uses the cache beside its owner, and decides no ID for anybody else.
     */
    bool is_guest;
    bool no_cache;
    bool is_unconfined; /* it converts in this process */
    char *mount;        /* that it asks first; NULL for $GSYMFS_MOUNT, or else the usual place */

    /* From a mount's keeper. */
    uint64_t seed; /* for hashes of what other users choose */
    uint64_t restarts;
};

/* How many conversions run at once. */
uint32_t job_limit(const struct service_settings *settings);

/* Like realpath, but the last names need not exist. */
bool absolute_path(const char *path, char out[PATH_MAX]);

/* Unless one is set: $GSYMFS_CACHE, or else the user's. */
bool choose_cache(struct service_settings *settings, struct error *error);

/* Makes the paths absolute, so that the working folder may change. */
bool settle_given_paths(struct service_settings *settings, struct error *error);

/* Both of those. */
bool settle_paths(struct service_settings *settings, struct error *error);
