/* Address intervals, and the one rule by which overlapping ones are made disjoint. */
#pragma once

#include "convert/base/vector.h"

/* The addresses from `start` up to but not including `end`. */
struct interval {
    uint64_t start;
    uint64_t end;
    uint64_t rank; /* decides overlaps, and tells the caller whose interval it is */
};

typedef VECTOR(struct interval) interval_list;

/* Sorts by start, keeping the order of equals. `scratch` is working memory that can be reused. */
bool intervals_sort(interval_list *list, interval_list *scratch);

/*
 * Gives each address to the highest-ranked interval that covers it. `out` is replaced by sorted,
 * disjoint intervals, each with the rank of its owner. `list` is left sorted.
 */
bool intervals_flatten(interval_list *list, interval_list *out, interval_list *scratch);

/* In a sorted, disjoint list: the index of the first interval that ends after `address`. */
static inline size_t intervals_first_after(const interval_list *list, uint64_t address)
{
    return count_up_to(list->items, list->count, end, address);
}

/* In a sorted, disjoint list: the interval that holds `address`, or NULL. */
static inline const struct interval *intervals_find(const interval_list *list, uint64_t address)
{
    const size_t index = intervals_first_after(list, address);
    return index < list->count && list->items[index].start <= address ? &list->items[index] : NULL;
}

void intervals_deinit(interval_list *list);
