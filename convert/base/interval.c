#include "convert/base/interval.h"

enum { INSERTION_SORT_LIMIT = 48, RADIX_BITS = 8, RADIX = 1 << RADIX_BITS };

static void insertion_sort(struct interval *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        const struct interval item = items[i];
        size_t place = i;
        for (; place && items[place - 1].start > item.start; place--)
            items[place] = items[place - 1];
        items[place] = item;
    }
}

static void radix_pass(const interval_list *from, struct interval *to, uint64_t lowest,
                       uint32_t shift)
{
    size_t places[RADIX] = {0};
    for (size_t i = 0; i < from->count; i++)
        places[(from->items[i].start - lowest) >> shift & (RADIX - 1)]++;
    for (size_t digit = 0, total = 0; digit < RADIX; digit++) {
        const size_t count = places[digit];
        places[digit] = total;
        total += count;
    }
    for (size_t i = 0; i < from->count; i++)
        to[places[(from->items[i].start - lowest) >> shift & (RADIX - 1)]++] = from->items[i];
}

bool intervals_sort(interval_list *list, interval_list *scratch)
{
    if (list->count <= INSERTION_SORT_LIMIT) {
        insertion_sort(list->items, list->count);
        return true;
    }
    uint64_t lowest = UINT64_MAX;
    uint64_t highest = 0;
    bool sorted = true;
    VECTOR_EACH (item, list) {
        sorted &= item->start >= highest;
        lowest = MIN(lowest, item->start);
        highest = MAX(highest, item->start);
    }
    if (sorted)
        return true;
    if (!vector_resize(scratch, list->count))
        return false;
    for (uint32_t shift = 0; shift < 64 && (highest - lowest) >> shift; shift += RADIX_BITS) {
        radix_pass(list, scratch->items, lowest, shift);
        const interval_list previous = *list;
        *list = *scratch;
        *scratch = previous;
    }
    return true;
}

static void heap_push(struct interval *heap, size_t count, struct interval item)
{
    size_t place = count;
    for (; place && heap[(place - 1) / 2].rank < item.rank; place = (place - 1) / 2)
        heap[place] = heap[(place - 1) / 2];
    heap[place] = item;
}

/* `count` is the size after the removal. */
static void heap_pop(struct interval *heap, size_t count)
{
    const struct interval item = heap[count];
    size_t place = 0;
    for (size_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && heap[child + 1].rank > heap[child].rank;
        if (heap[child].rank <= item.rank)
            break;
        heap[place] = heap[child];
    }
    heap[place] = item;
}

/*
 * The intervals that have begun. Nested ones come with rising ranks, and go on a stack that grows
 * down from `end`. Only the others need the heap.
 */
struct open_set {
    struct interval *heap;
    size_t heap_count;
    struct interval *top;
    const struct interval *end;
};

/* Forgets what has ended by `address`, and returns the highest-ranked interval left, or NULL. */
static ALWAYS_INLINE const struct interval *owner_at(struct open_set *open, uint64_t address)
{
    while (open->top < open->end && open->top->end <= address)
        open->top++;
    while (UNLIKELY(open->heap_count) && open->heap->end <= address)
        heap_pop(open->heap, --open->heap_count);
    const struct interval *top = open->top < open->end ? open->top : NULL;
    return UNLIKELY(open->heap_count) && (!top || open->heap->rank > top->rank) ? open->heap : top;
}

static ALWAYS_INLINE void open_interval(struct open_set *open, struct interval item)
{
    if (LIKELY(open->top == open->end || open->top->rank <= item.rank))
        *--open->top = item;
    else
        heap_push(open->heap, open->heap_count++, item);
}

bool intervals_flatten(interval_list *list, interval_list *out, interval_list *scratch)
{
    const size_t count = list->count;
    out->count = 0;
    if (count == 0)
        return true;
    if (!intervals_sort(list, scratch) || !vector_resize(scratch, count) ||
        !vector_reserve(out, 2 * count))
        return false;
    struct open_set open = {scratch->items, 0, scratch->items + count, scratch->items + count};
    struct interval *made = out->items;
    uint64_t address = 0;
    for (size_t next = 0; next <= count; next++) {
        const uint64_t limit = next < count ? list->items[next].start : UINT64_MAX;
        for (const struct interval *owner; (owner = owner_at(&open, address)) && address < limit;) {
            const uint64_t end = MIN(owner->end, limit);
            if (made > out->items && made[-1].rank == owner->rank && made[-1].end == address)
                made[-1].end = end;
            else
                *made++ = (struct interval){address, end, owner->rank};
            address = end;
        }
        address = limit;
        if (next < count)
            open_interval(&open, list->items[next]);
    }
    out->count = (size_t)(made - out->items);
    return true;
}

void intervals_deinit(interval_list *list)
{
    vector_deinit(list);
}
