/* How open results, and the right to the cache's files, pass from a process to its successor. */
#pragma once

#include "convert/base/vector.h"

/* Beside results' numbers, which are above 0. The first two keep other processes from the cache. */
enum {
    KEPT_LOCK_FILE = -1,
    KEPT_DATABASE_FILE = -2,
    KEPT_LOG_FILE = -3,
    KEPT_FIRST_OLD_FILE = -4, /* and downwards, each file that is being rescued and then its log */
};

struct kept_descriptor {
    int64_t number;
    int descriptor;
};

/* Which bytes a file has. Its layout is part of the mount's ledger. */
struct content {
    int64_t result; /* its number in the cache; 0 while the file is pending, and has none yet */
    uint64_t size, digest;
    int64_t created; /* in seconds since 1970 */
};

struct open_result {
    struct content content;
    /* cache_open puts a reference here, or NULL if the bytes are lost. Its number may be new. */
    struct result *result;
};

struct inheritance {
    /* Is given each descriptor that a successor would need, and -1 once it would not. */
    void (*keep)(void *context, int64_t number, int descriptor);
    void *context;

    VECTOR(struct kept_descriptor) descriptors; /* what `keep` last had; cache_open takes them */
    VECTOR(struct open_result) open_results;    /* each once */
    int64_t last_number;                        /* new results get higher ones */

    /* What taking over has found to be gone: results that cannot be made again, and open files. */
    size_t lost_results, lost_files;
};

/* Takes the descriptor that was kept for this number, or gives -1. */
int inheritance_take(struct inheritance *inheritance, int64_t number);

/* Calls `keep`, unless `inheritance` is NULL. */
void inheritance_keep(const struct inheritance *inheritance, int64_t number, int descriptor);
