#include "convert/base/expiring.h"

#include "convert/base/backoff.h"
#include "convert/base/system.h"

#include <stdlib.h>

struct expiring_slot {
    uint64_t key;
    struct expiry expiry;
    uint8_t *data;
    size_t size;
};

void expiring_clear(struct expiring *table)
{
    pthread_mutex_lock(&table->lock);
    for (size_t i = 0; table->slots && i < table->slot_count; i++)
        free(table->slots[i].data);
    free(table->slots);
    table->slots = NULL;
    pthread_mutex_unlock(&table->lock);
}

/* Needs the lock. */
static struct expiring_slot *slot_for(const struct expiring *table, uint64_t key)
{
    return table->slots ? &table->slots[key % table->slot_count] : NULL;
}

void expiring_put(struct expiring *table, uint64_t key, struct expiry expiry, struct span data)
{
    uint8_t *copy = data.size ? malloc(data.size) : NULL;
    if (data.size && !copy)
        return;
    if (copy)
        memcpy(copy, data.data, data.size);
    pthread_mutex_lock(&table->lock);
    const bool forgets = expiry.until == 0;
    if (!table->slots && !forgets)
        table->slots = calloc(table->slot_count, sizeof *table->slots);
    struct expiring_slot *slot = slot_for(table, key);
    uint8_t *unused = copy;
    if (slot && (slot->key == key || !forgets)) {
        unused = slot->data;
        *slot = (struct expiring_slot){key, expiry, copy, data.size};
    }
    pthread_mutex_unlock(&table->lock);
    free(unused);
}

/* Gives whether it holds. */
static bool find(struct expiring *table, uint64_t key, struct expiry *expiry, struct buffer *data)
{
    pthread_mutex_lock(&table->lock);
    const struct expiring_slot *slot = slot_for(table, key);
    const bool is_known = slot && slot->key == key;
    const bool holds = is_known && clock_seconds() < slot->expiry.until;
    *expiry = is_known ? slot->expiry : (struct expiry){0};
    if (holds && data && slot->size)
        buffer_append(data, slot->data, slot->size);
    pthread_mutex_unlock(&table->lock);
    return holds && !(data && data->failed);
}

struct expiry expiring_get(struct expiring *table, uint64_t key, struct buffer *data)
{
    struct expiry expiry;
    find(table, key, &expiry, data);
    return expiry;
}

bool expiring_holds(struct expiring *table, uint64_t key, struct buffer *data)
{
    struct expiry expiry;
    return find(table, key, &expiry, data);
}

void expiring_add(struct expiring *table, uint64_t key, double seconds, struct span data)
{
    expiring_put(table, key, (struct expiry){seconds, clock_seconds() + seconds}, data);
}

void expiring_back_off(struct expiring *table, uint64_t key, double shortest, double longest,
                       struct span data)
{
    const double last = expiring_get(table, key, NULL).pause;
    expiring_add(table, key, back_off(last, shortest, longest), data);
}
