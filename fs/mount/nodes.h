/*
 * The files and folders that the kernel knows. A node's content is set once, and new content is
 * a new node. Numbers are never reused, so a node that was dropped can only give ESTALE.
 */
#pragma once

#include "cache/cache.h"

#include <limits.h>

enum node_kind {
    NODE_FOLDER,
    NODE_LINK,
    NODE_GSYM,
    NODE_INFO,
    NODE_TEXT,
    NODE_STATUS,
    NODE_METRICS
};

enum { ROOT_NODE = 1 };

struct content {
    int64_t result; /* its number in the cache; 0 while the node is pending */
    uint64_t size, digest;
    int64_t created;
};

static inline struct content content_of(const struct result *result)
{
    const struct result_facts *facts = result_facts(result);
    return (struct content){result_number(result), facts->size, facts->digest, facts->created};
}

struct node_facts {
    uint64_t number;
    uint64_t serial; /* st_ino, which outlasts the node */
    enum node_kind kind;
    uint64_t owner; /* the fingerprint of the one caller that it is for, or 0 for all */
    uint64_t stamp;
    bool is_provisional;
    bool was_pending; /* so the kernel may still take its size for 0 */
    struct content content;
};

/* A copy, which stays valid whatever becomes of the node. */
struct node_copy {
    struct node_facts facts;
    char subject[PATH_MAX]; /* for a folder its path, empty at the top; for a link its target */
};

struct nodes;

struct nodes *nodes_create(uint64_t seed);
void nodes_destroy(struct nodes *nodes);

/*
 * Counts one lookup of the node for these facts, making it if need be, and completes the facts.
 * `began` is when the lookup did, by clock_seconds().
 */
bool nodes_intern(struct nodes *nodes, const char *subject, struct node_facts *facts, double began);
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

static inline bool has_same_bytes(const struct content *left, const struct content *right)
{
    return left->size == right->size && left->digest == right->digest;
}
