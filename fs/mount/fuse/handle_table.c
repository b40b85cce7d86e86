#include "fs/mount/fuse/handle_table.h"

#include "fs/mount/names/namespace.h"
#include "fs/mount/service/service.h"

#include <errno.h>

/* For each user. */
#define MAX_WEIGHT GIB

enum { BUCKET_BITS = 12 };

LIST_HEAD(bucket, handle);

struct handle_table {
    struct ledger *ledger;
    struct nodes *nodes;
    struct quota weights;
    struct table inherited; /* from a result's number to its place in the inheritance, plus 1 */
    pthread_mutex_t lock;
    struct bucket buckets[1 << BUCKET_BITS];
};

static struct bucket *bucket_of(struct handle_table *table, uint64_t number)
{
    return &table->buckets[scramble(number) >> (64 - BUCKET_BITS)];
}

static struct handle_record *next_record(struct handle_table *table, struct handle_record *record)
{
    return ledger_next(table->ledger, RECORD_HANDLE, record);
}

struct handle_table *handle_table_create(struct ledger *ledger, struct nodes *nodes,
                                         struct inheritance *inheritance)
{
    struct handle_table *table = malloc(sizeof *table);
    if (!table)
        return NULL;
    *table = (struct handle_table){ledger, nodes, QUOTA_OF(MAX_WEIGHT),
                                   .lock = PTHREAD_MUTEX_INITIALIZER};
    for (struct handle_record *record = NULL; (record = next_record(table, record));) {
        const int64_t result = record->content.result;
        if (!result || table_get(&table->inherited, (uint64_t)result))
            continue;
        inheritance->last_number = MAX(inheritance->last_number, result);
        if (!vector_push(&inheritance->open_results, (struct open_result){record->content, NULL}) ||
            !table_set(&table->inherited, (uint64_t)result, inheritance->open_results.count)) {
            handle_table_destroy(table);
            return NULL;
        }
    }
    return table;
}

/* The node must be open, and the weight counted. */
static bool insert(struct handle_table *table, struct handle_record *record, struct result *result)
{
    struct handle *handle = malloc(sizeof *handle);
    if (!handle)
        return false;
    *handle = (struct handle){.record = record, .result = result ? result_retain(result) : NULL};
    pthread_mutex_lock(&table->lock);
    LIST_INSERT_HEAD(bucket_of(table, record->number), handle, link);
    pthread_mutex_unlock(&table->lock);
    return true;
}

/* If another file has taken the cache's place, the same number stands for other bytes. */
static struct result *result_of(const struct handle_table *table,
                                const struct inheritance *inheritance, const struct content *wanted)
{
    const uint64_t place = table_get(&table->inherited, (uint64_t)wanted->result);
    if (!place)
        return NULL;
    struct result *result = inheritance->open_results.items[place - 1].result;
    if (!result)
        return NULL;
    const struct content found = content_of(result);
    return found.size == wanted->size && found.digest == wanted->digest ? result : NULL;
}

bool handle_table_resume(struct handle_table *table, struct inheritance *inheritance)
{
    for (struct handle_record *record = NULL; (record = next_record(table, record));) {
        struct result *result = result_of(table, inheritance, &record->content);
        inheritance->lost_files += !result && record->content.result;
        record->content.result = result ? content_of(result).result : 0;
        nodes_open(table->nodes, record->node);
        if (result)
            nodes_bind(table->nodes, &(struct node_facts){.number = record->node}, result);
        /* What was granted stays open, even if this order of taking would not grant it. */
        if (!quota_take(&table->weights, record->uid, record->weight))
            record->weight = 0;
        if (!insert(table, record, result))
            return false;
    }
    VECTOR_EACH (open, &inheritance->open_results)
        result_release(&open->result);
    vector_deinit(&inheritance->open_results);
    table_deinit(&table->inherited);
    return true;
}

int handle_add(struct handle_table *table, const struct handle_record *draft, struct span names,
               struct result *result)
{
    if (!quota_take(&table->weights, draft->uid, draft->weight))
        return EMFILE;
    if (!nodes_open(table->nodes, draft->node)) {
        quota_return(&table->weights, draft->uid, draft->weight);
        return ESTALE;
    }
    struct handle_record *record = ledger_reserve(table->ledger, sizeof *record + names.size);
    if (record) {
        *record = *draft;
        record->content = result ? content_of(result) : (struct content){0};
        record->names_size = names.size;
        if (names.size)
            memcpy(record->names, names.data, names.size);
        ledger_commit(record, RECORD_HANDLE);
        if (insert(table, record, result))
            return 0;
        ledger_remove(table->ledger, record);
    }
    nodes_close(table->nodes, draft->node);
    quota_return(&table->weights, draft->uid, draft->weight);
    return ENOMEM;
}

/* Needs the lock. */
static struct handle *find(struct handle_table *table, uint64_t number)
{
    struct handle *handle = LIST_FIRST(bucket_of(table, number));
    while (handle && handle->record->number != number)
        handle = LIST_NEXT(handle, link);
    return handle;
}

const struct handle *handle_find(struct handle_table *table, uint64_t number)
{
    pthread_mutex_lock(&table->lock);
    const struct handle *handle = find(table, number);
    pthread_mutex_unlock(&table->lock);
    return handle;
}

/* The record goes first, so that none names a node or a result that has gone. */
static void destroy(struct handle_table *table, struct handle *handle)
{
    const struct handle_record record = *handle->record;
    ledger_remove(table->ledger, handle->record);
    nodes_close(table->nodes, record.node);
    quota_return(&table->weights, record.uid, record.weight);
    result_release(&handle->result);
    free(handle);
}

void handle_release(struct handle_table *table, uint64_t number)
{
    pthread_mutex_lock(&table->lock);
    struct handle *handle = find(table, number);
    if (handle)
        LIST_REMOVE(handle, link);
    pthread_mutex_unlock(&table->lock);
    if (handle)
        destroy(table, handle);
}

void handle_table_destroy(struct handle_table *table)
{
    if (!table)
        return;
    for (size_t i = 0; i < COUNT_OF(table->buckets); i++) {
        for (struct handle *handle = LIST_FIRST(&table->buckets[i]), *next; handle; handle = next) {
            next = LIST_NEXT(handle, link);
            destroy(table, handle);
        }
    }
    table_deinit(&table->inherited);
    quota_deinit(&table->weights);
    free(table);
}
