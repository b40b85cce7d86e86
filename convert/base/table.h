/* A hash table from 64-bit keys to 64-bit values. All zeros is an empty one. */
#pragma once

#include "convert/base/common.h"

struct table_slot {
    uint64_t key;
    uint64_t value; /* 0 marks a free slot */
};

struct table {
    struct table_slot *slots;
    size_t count;
    size_t capacity;
};

/* Spreads a number over 64 bits. Use the high bits. */
static inline uint64_t scramble(uint64_t value)
{
    return value * UINT64_C(0x9e3779b97f4a7c15);
}

/* The value of `key`, or 0. */
uint64_t table_get(const struct table *table, uint64_t key);

/* Sets a value other than 0. False if memory runs out. */
bool table_set(struct table *table, uint64_t key, uint64_t value);
void table_deinit(struct table *table);
