/*
 * Distinct strings, each with a number. Any thread may add one, so the numbers depend on timing
 * and must never decide an order. Number 0 is the empty string.
 */
#pragma once

#include "convert/base/common.h"

struct string_table;

struct string_table *string_table_create(void);
void string_table_destroy(struct string_table *table);

/* Copies the text if it is new. If memory runs out, gives 0 and the table remembers it. */
uint32_t string_table_add(struct string_table *table, struct text text);
bool string_table_failed(const struct string_table *table);

/* These two may not run while a string is being added. The text ends in NUL and never moves. */
struct text string_table_get(const struct string_table *table, uint32_t number);

/* Every number is below this, and this is below 2^31. */
uint32_t string_table_limit(const struct string_table *table);
