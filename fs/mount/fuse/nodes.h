/*
 * The files and folders that the kernel knows. A node's content is set once, and new content is
 * a new node. Numbers are never reused, so a node that was dropped can only give ESTALE.
 */
#pragma once

#include "fs/mount/fuse/ledger.h"
#include "fs/mount/service/files.h"

enum { ROOT_NODE = 1 };

struct node_facts {
    uint64_t number;
    uint64_t serial; /* st_ino, which outlasts the node */
    enum entry_kind kind;
    uint64_t owner; /* as for an entry, like the next two */
    bool is_provisional;
    struct content content;
    bool is_size_unannounced; /* it was pending, so the kernel may still take its size for 0 */
    bool may_improve;         /* as for an entry, but only while nobody has it open */
};

/* A file that has no bytes yet. */
static inline bool is_pending(const struct node_facts *facts)
{
    return is_file_kind(facts->kind) && facts->content.result == 0;
}

/* Whether an open is going to find a file of this node's size. */
static inline bool is_size_known(const struct node_facts *facts)
{
    return !is_pending(facts) && !facts->may_improve;
}

/* A copy, which stays valid whatever becomes of the node. */
struct node_copy {
    struct node_facts facts;
    char subject[PATH_MAX]; /* for a folder its path, empty at the top; for a link its target */
};

struct nodes;

/* It has the nodes that are in the ledger. `last_result` gets the highest result that they name. */
struct nodes *nodes_create(struct ledger *ledger, uint64_t seed, int64_t *last_result);
void nodes_destroy(struct nodes *nodes);

/*
 * Counts one lookup of the entry's node, making it if need be, and gives its facts. `began` is when
 * the lookup did, by clock_seconds().
 */
bool nodes_intern(struct nodes *nodes, const struct entry *entry, double began,
                  struct node_facts *facts);
void nodes_forget(struct nodes *nodes, uint64_t number, uint64_t lookups);

bool nodes_get(struct nodes *nodes, uint64_t number, struct node_copy *copy);

/*
 * Makes `result` the content unless the node has other bytes already, and updates the facts either
 * way. A node that is open keeps its first result, so that no eviction takes it from other opens.
 */
bool nodes_bind(struct nodes *nodes, struct node_facts *facts, struct result *result);

/* A new reference to the result that an open node keeps, or NULL. */
struct result *nodes_kept_result(struct nodes *nodes, uint64_t number);

/* A node that is open is never dropped. */
bool nodes_open(struct nodes *nodes, uint64_t number);
void nodes_close(struct nodes *nodes, uint64_t number);

void nodes_note_announced(struct nodes *nodes, uint64_t number);
