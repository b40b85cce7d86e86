#include "fs/mount/fuse/nodes.h"

#include "convert/base/system.h"
#include "convert/base/table.h"
#include "fs/mount/names/namespace.h"

#include <float.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <xxhash.h>

/* For files, and again for folders, so that a flood of names costs nobody a working folder. */
#define MAX_BYTES (6 * MIB)

enum { BUCKETS = 1 << 14 };

struct node_record {
    uint64_t number, serial, owner, key, lookups;
    struct content content;
    uint8_t kind;
    bool is_provisional, is_size_unannounced;
    char subject[];
};

struct node {
    struct node_record *record; /* save() brings it up to date */
    struct node_facts facts;
    uint64_t key; /* 0 once no lookup is to find it */
    uint64_t lookups;
    uint32_t opens;
    double bound_at;
    struct result *kept; /* only while it is open */
    LIST_ENTRY(node) by_number, by_key;
    TAILQ_ENTRY(node) by_age; /* while it is not open */
};

/* The nodes that are not open, and so may be dropped. */
struct shelf {
    TAILQ_HEAD(, node) nodes; /* oldest first */
    size_t bytes;
};

struct nodes {
    pthread_mutex_t lock;
    struct ledger *ledger;
    uint64_t seed;
    struct shelf files, folders;
    LIST_HEAD(, node) by_number[BUCKETS], by_key[BUCKETS];
};

/* A record has bytes once it has a result's number, so that is written last. */
static void save(const struct node *node)
{
    struct node_record *record = node->record;
    const struct node_facts *facts = &node->facts;
    record->key = node->key;
    record->lookups = node->lookups;
    record->is_provisional = facts->is_provisional;
    record->is_size_unannounced = facts->is_size_unannounced;
    record->content.size = facts->content.size;
    record->content.digest = facts->content.digest;
    record->content.created = facts->content.created;
    ledger_keep_order();
    record->content.result = facts->content.result;
}

/* Whoever has a file open must see no change in its attributes, or blazesym would load it again. */
static struct node_facts facts_of(const struct node *node)
{
    struct node_facts facts = node->facts;
    facts.may_improve &= !node->kept;
    return facts;
}

static struct shelf *shelf_of(struct nodes *nodes, const struct node_facts *facts)
{
    return facts->kind == ENTRY_FOLDER ? &nodes->folders : &nodes->files;
}

static void shelve(struct nodes *nodes, struct node *node)
{
    struct shelf *shelf = shelf_of(nodes, &node->facts);
    TAILQ_INSERT_TAIL(&shelf->nodes, node, by_age);
    shelf->bytes += sizeof *node + sizeof *node->record + strlen(node->record->subject);
}

static void unshelve(struct nodes *nodes, struct node *node)
{
    struct shelf *shelf = shelf_of(nodes, &node->facts);
    TAILQ_REMOVE(&shelf->nodes, node, by_age);
    shelf->bytes -= sizeof *node + sizeof *node->record + strlen(node->record->subject);
}

static void retire(struct node *node)
{
    if (node->key)
        LIST_REMOVE(node, by_key);
    node->key = 0;
    save(node);
}

static void drop(struct nodes *nodes, struct node *node)
{
    retire(node);
    if (node->opens == 0)
        unshelve(nodes, node);
    LIST_REMOVE(node, by_number);
    result_release(&node->kept);
    ledger_remove(nodes->ledger, node->record);
    free(node);
}

/* Makes the node that a record describes. */
static struct node *load(struct nodes *nodes, struct node_record *record)
{
    struct node *node = malloc(sizeof *node);
    if (!node)
        return NULL;
    *node = (struct node){.record = record,
                          .facts = {.number = record->number,
                                    .serial = record->serial,
                                    .kind = record->kind,
                                    .owner = record->owner,
                                    .is_provisional = record->is_provisional,
                                    .is_size_unannounced = record->is_size_unannounced},
                          .key = record->key,
                          .lookups = record->lookups};
    if (record->content.result)
        node->facts.content = record->content;
    LIST_INSERT_HEAD(&nodes->by_number[record->number % BUCKETS], node, by_number);
    if (node->key)
        LIST_INSERT_HEAD(&nodes->by_key[(node->key >> 1) % BUCKETS], node, by_key);
    shelve(nodes, node);
    return node;
}

struct nodes *nodes_create(struct ledger *ledger, uint64_t seed, int64_t *last_result)
{
    struct nodes *nodes = calloc(1, sizeof *nodes);
    if (!nodes)
        return NULL;
    pthread_mutex_init(&nodes->lock, NULL);
    TAILQ_INIT(&nodes->files.nodes);
    TAILQ_INIT(&nodes->folders.nodes);
    nodes->ledger = ledger;
    nodes->seed = seed;
    for (struct node_record *record = NULL; (record = ledger_next(ledger, RECORD_NODE, record));) {
        struct node *node = load(nodes, record);
        if (!node) {
            nodes_destroy(nodes);
            return NULL;
        }
        /* Long ago, by a server before this one. */
        node->bound_at = record->content.result ? DBL_MIN : 0;
        *last_result = MAX(*last_result, record->content.result);
    }
    return nodes;
}

void nodes_destroy(struct nodes *nodes)
{
    for (size_t i = 0; nodes && i < BUCKETS; i++) {
        for (struct node *node = LIST_FIRST(&nodes->by_number[i]), *next; node; node = next) {
            next = LIST_NEXT(node, by_number);
            free(node);
        }
    }
    free(nodes);
}

static struct node *find(struct nodes *nodes, uint64_t number)
{
    struct node *node = LIST_FIRST(&nodes->by_number[number % BUCKETS]);
    while (node && node->facts.number != number)
        node = LIST_NEXT(node, by_number);
    return node;
}

static struct node *find_current(struct nodes *nodes, uint64_t key, const char *subject)
{
    struct node *node = LIST_FIRST(&nodes->by_key[(key >> 1) % BUCKETS]);
    while (node && (node->key != key || strcmp(node->record->subject, subject) != 0))
        node = LIST_NEXT(node, by_key);
    return node;
}

static bool bind_node(struct node *node, const struct content *content)
{
    struct content *own = &node->facts.content;
    if (own->result == 0) {
        *own = *content;
        node->bound_at = clock_seconds();
    }
    if (own->size != content->size || own->digest != content->digest)
        return false;
    own->result = content->result;
    save(node);
    return true;
}

/* A node that was converted during the lookup is as good as the pending one that it was. */
static bool stands_for(struct node *node, const struct content *content, double began)
{
    if (content->result)
        return bind_node(node, content);
    return node->facts.content.result == 0 || node->bound_at >= began;
}

static struct node *create(struct nodes *nodes, uint64_t key, const char *subject,
                           const struct node_facts *facts)
{
    struct shelf *shelf = shelf_of(nodes, facts);
    while (shelf->bytes > MAX_BYTES)
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): drop() takes it off its shelf. */
        drop(nodes, TAILQ_FIRST(&shelf->nodes));
    const size_t size = strlen(subject) + 1;
    struct node_record *record = ledger_reserve(nodes->ledger, sizeof *record + size);
    if (!record)
        return NULL;
    uint64_t *last_number = &ledger_front(nodes->ledger)->last_node;
    *last_number = MAX(*last_number, ROOT_NODE) + 1;
    *record = (struct node_record){.number = *last_number,
                                   .serial = facts->serial,
                                   .owner = facts->owner,
                                   .key = key,
                                   .content = facts->content,
                                   .kind = (uint8_t)facts->kind,
                                   .is_size_unannounced = is_pending(facts)};
    memcpy(record->subject, subject, size);
    ledger_commit(record, RECORD_NODE);
    struct node *node = load(nodes, record);
    if (!node)
        ledger_remove(nodes->ledger, record);
    return node;
}

/* Positive as a signed number, and never that of the top folder. */
static uint64_t serial_from(uint64_t hash)
{
    return hash >> 1 | 2;
}

bool nodes_intern(struct nodes *nodes, const struct entry *entry, double began,
                  struct node_facts *facts)
{
    const char *subject = entry->subject;
    const uint64_t name =
        XXH3_64bits_withSeed(subject, strlen(subject), entry->input + entry->kind);
    const uint64_t owned_name =
        XXH3_64bits_withSeed(&name, sizeof name, nodes->seed ^ entry->owner);
    const uint64_t key = is_text_kind(entry->kind) || entry->is_live ? 0 : owned_name | 1;
    *facts = (struct node_facts){.serial = serial_from(name),
                                 .kind = entry->kind,
                                 .owner = entry->owner,
                                 .is_provisional = entry->is_provisional,
                                 .content = entry->content};
    pthread_mutex_lock(&nodes->lock);
    struct node *node = key ? find_current(nodes, key, subject) : NULL;
    if (node && !stands_for(node, &facts->content, began)) {
        facts->serial = serial_from(scramble(node->facts.serial));
        retire(node);
        node = NULL;
    }
    node = node ?: create(nodes, key, subject, facts);
    if (node && node->opens == 0) {
        unshelve(nodes, node);
        shelve(nodes, node);
    }
    if (node) {
        node->lookups++;
        node->facts.is_provisional = facts->is_provisional;
        node->facts.may_improve = entry->may_improve;
        save(node);
        *facts = facts_of(node);
    }
    pthread_mutex_unlock(&nodes->lock);
    return node != NULL;
}

void nodes_forget(struct nodes *nodes, uint64_t number, uint64_t lookups)
{
    pthread_mutex_lock(&nodes->lock);
    struct node *node = find(nodes, number);
    if (node) {
        node->lookups -= MIN(lookups, node->lookups);
        /* A lookup that is still under way may make the kernel's inode anew, with size 0. */
        node->facts.is_size_unannounced |= node->bound_at > 0;
        save(node);
    }
    if (node && node->lookups == 0)
        drop(nodes, node);
    pthread_mutex_unlock(&nodes->lock);
}

bool nodes_get(struct nodes *nodes, uint64_t number, struct node_copy *copy)
{
    copy->facts = (struct node_facts){.number = ROOT_NODE, .serial = ROOT_NODE};
    copy->subject[0] = 0;
    if (number == ROOT_NODE)
        return true;
    pthread_mutex_lock(&nodes->lock);
    const struct node *node = find(nodes, number);
    if (node) {
        copy->facts = facts_of(node);
        memcpy(copy->subject, node->record->subject, strlen(node->record->subject) + 1);
    }
    pthread_mutex_unlock(&nodes->lock);
    return node != NULL;
}

bool nodes_bind(struct nodes *nodes, struct node_facts *facts, struct result *result)
{
    const struct content content = content_of(result);
    pthread_mutex_lock(&nodes->lock);
    struct node *node = find(nodes, facts->number);
    const bool is_bound = node && bind_node(node, &content);
    if (is_bound && node->opens && !node->kept)
        node->kept = result_retain(result);
    if (node)
        *facts = facts_of(node);
    pthread_mutex_unlock(&nodes->lock);
    return is_bound;
}

struct result *nodes_kept_result(struct nodes *nodes, uint64_t number)
{
    pthread_mutex_lock(&nodes->lock);
    const struct node *node = find(nodes, number);
    struct result *result = node && node->kept ? result_retain(node->kept) : NULL;
    pthread_mutex_unlock(&nodes->lock);
    return result;
}

bool nodes_open(struct nodes *nodes, uint64_t number)
{
    pthread_mutex_lock(&nodes->lock);
    struct node *node = find(nodes, number);
    if (node && node->opens++ == 0)
        unshelve(nodes, node);
    pthread_mutex_unlock(&nodes->lock);
    return node || number == ROOT_NODE;
}

void nodes_close(struct nodes *nodes, uint64_t number)
{
    pthread_mutex_lock(&nodes->lock);
    struct node *node = find(nodes, number);
    if (node && --node->opens == 0) {
        shelve(nodes, node);
        result_release(&node->kept);
    }
    pthread_mutex_unlock(&nodes->lock);
}

void nodes_note_announced(struct nodes *nodes, uint64_t number)
{
    pthread_mutex_lock(&nodes->lock);
    struct node *node = find(nodes, number);
    if (node) {
        node->facts.is_size_unannounced = false;
        save(node);
    }
    pthread_mutex_unlock(&nodes->lock);
}
