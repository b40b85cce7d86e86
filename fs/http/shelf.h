/*
 * The results that were used lately, each copied out of the cache into a file that can be sent or
 * mapped. Any thread may use it.
 */
#pragma once

#include "fs/symbolize/module.h"

enum { SHELF_BUCKETS = 1024 };

struct shelf {
    uint64_t
        limit; /* on its memory. A file that does not fit beside those in use goes to the disk. */
    pthread_mutex_t lock;
    LIST_HEAD(, shelved) buckets[SHELF_BUCKETS];
    TAILQ_HEAD(shelved_list, shelved) idle; /* the least lately used first */
    uint32_t count;
    _Atomic uint64_t bytes;
};

void shelf_init(struct shelf *shelf, uint64_t limit);
void shelf_deinit(struct shelf *shelf);

/* Lets go of what has long been unused. */
void shelf_tidy(struct shelf *shelf);

/* NULL on failure, which is a passing one. */
struct shelved *shelf_take(struct shelf *shelf, struct result *result, struct error *error);

/* Sets the pointer, which may be NULL, to NULL. */
void shelved_put_back(struct shelved **pointer);

/* A new descriptor, or -1. Its position is shared, and must not be used. */
int shelved_open(const struct shelved *item, struct error *error);

/* For a GSYM file. NULL on failure. */
const struct module *shelved_module(struct shelved *item, const char *name, struct error *error);

/* Copies the segments of a record, if that has file offsets. One that lacks them may yet learn
 * them. */
void shelved_keep_layout(struct shelved *item, const struct image *record);

/* Gives them to a zeroed record. False if it has none. */
bool shelved_recall_layout(struct shelved *item, struct image *record);
