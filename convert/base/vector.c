#include "convert/base/vector.h"

#include "convert/base/arena.h"

enum { FIRST_CAPACITY = 16 };

bool vector_grow(void *items_pointer, size_t *capacity, size_t count, size_t extra,
                 size_t item_size)
{
    if (extra > SIZE_MAX / 2 - count)
        return false;
    const size_t wanted = MAX(count + extra, MAX(*capacity * 2, (size_t)FIRST_CAPACITY));
    void *items;
    memcpy(&items, items_pointer, sizeof items);
    items = wanted <= SIZE_MAX / item_size
                ? block_grow(items, count * item_size, wanted * item_size)
                : NULL;
    if (!items)
        return false;
    memcpy(items_pointer, &items, sizeof items);
    *capacity = wanted;
    return true;
}

void vector_shrink(void *items_pointer, size_t *capacity, size_t count, size_t item_size)
{
    const size_t wanted = MAX(count, 1U);
    void *items;
    memcpy(&items, items_pointer, sizeof items);
    items = wanted < *capacity ? realloc(items, wanted * item_size) : NULL;
    if (!items)
        return;
    memcpy(items_pointer, &items, sizeof items);
    *capacity = wanted;
}

bool string_list_add(string_list *list, struct text text)
{
    char *copy = strndup(text.data, text.size);
    if (copy && vector_push(list, copy))
        return true;
    free(copy);
    return false;
}

bool string_list_contains(const string_list *list, const char *string)
{
    VECTOR_EACH (item, list)
        if (strcmp(*item, string) == 0)
            return true;
    return false;
}

static int compare_strings(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

void string_list_sort(string_list *list)
{
    vector_sort(list, compare_strings);
    size_t kept = 0;
    VECTOR_EACH (item, list) {
        if (kept && strcmp(list->items[kept - 1], *item) == 0)
            free(*item);
        else
            list->items[kept++] = *item;
    }
    list->count = kept;
}

void string_list_deinit(string_list *list)
{
    VECTOR_EACH (item, list)
        free(*item);
    vector_deinit(list);
}
