/*
 * The open files, which hold a result, and the open folders, which hold a listing. A handle has the
 * number of the request that opened it, so one that is sent again finds what it left half done.
 */
#pragma once

#include "fs/mount/fuse/nodes.h"
#include "fs/mount/fuse/quota.h"

struct handle_record {
    uint64_t number, node;
    uint64_t weight; /* in its user's share */
    struct content content;
    uint64_t names_size;
    uint32_t uid;
    uint8_t names[];
};

struct handle {
    LIST_ENTRY(handle) link;
    struct handle_record *record;
    struct result *result; /* NULL for a folder, and for a file whose bytes are lost */
};

struct handle_table;

/* Appends to the inheritance the results that the ledger's handles hold. */
struct handle_table *handle_table_create(struct ledger *ledger, struct nodes *nodes,
                                         struct inheritance *inheritance);

/* Makes those handles, once the cache has filled in the inheritance. Takes its references. */
bool handle_table_resume(struct handle_table *table, struct inheritance *inheritance);

/* The kernel sends no release for what is open when the mount ends. */
void handle_table_destroy(struct handle_table *table);

/* `result` may be NULL, and stays the caller's. Returns 0 or an errno. */
int handle_add(struct handle_table *table, const struct handle_record *draft, struct span names,
               struct result *result);

/* NULL if there is none. The kernel releases no handle that it is using, so it stays valid. */
const struct handle *handle_find(struct handle_table *table, uint64_t number);

/* Does nothing if there is none. */
void handle_release(struct handle_table *table, uint64_t number);
