#include "convert/base/table.h"

enum { FIRST_CAPACITY = 64 };

static struct table_slot *find_slot(const struct table *table, uint64_t key)
{
    size_t index = (size_t)(scramble(key) >> (64 - __builtin_ctzll(table->capacity)));
    while (table->slots[index].value && table->slots[index].key != key)
        index = (index + 1) & (table->capacity - 1);
    return &table->slots[index];
}

uint64_t table_get(const struct table *table, uint64_t key)
{
    return table->count ? find_slot(table, key)->value : 0;
}

static bool grow(struct table *table)
{
    struct table larger = {.count = table->count,
                           .capacity = table->capacity ? table->capacity * 2 : FIRST_CAPACITY};
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->slots[i].value)
            *find_slot(&larger, table->slots[i].key) = table->slots[i];
    free(table->slots);
    *table = larger;
    return true;
}

bool table_set(struct table *table, uint64_t key, uint64_t value)
{
    if (table->count >= table->capacity / 2 && !grow(table))
        return false;
    struct table_slot *slot = find_slot(table, key);
    table->count += slot->value == 0;
    *slot = (struct table_slot){key, value};
    return true;
}

void table_deinit(struct table *table)
{
    free(table->slots);
    *table = (struct table){0};
}
