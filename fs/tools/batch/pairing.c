#include "fs/tools/batch/pairing.h"

static int compare_ids(const struct input_item *one, const struct input_item *other)
{
    const struct build_id *left = &one->slice.id;
    const struct build_id *right = &other->slice.id;
    if (left->size != right->size)
        return compare_numbers(left->size, right->size);
    return memcmp(left->bytes, right->bytes, left->size)
               ?: strcmp(one->slice.arch, other->slice.arch);
}

static int compare_items(const void *left, const void *right)
{
    const struct input_item *one = *(const struct input_item *const *)left;
    const struct input_item *other = *(const struct input_item *const *)right;
    const int order = compare_ids(one, other) ?: compare_numbers(one->kind, other->kind);
    return order ?: compare_numbers(one, other);
}

bool pair_inputs(input_list *inputs)
{
    VECTOR(struct input_item *) sorted = {0};
    if (!vector_reserve(&sorted, inputs->count))
        return false;
    VECTOR_EACH (item, inputs)
        if (item->slice.id.size && !item->fault)
            sorted.items[sorted.count++] = item;
    vector_sort(&sorted, compare_items);
    for (size_t i = 1; i < sorted.count; i++) {
        struct input_item *before = sorted.items[i - 1];
        struct input_item *item = sorted.items[i];
        item->is_follower =
            compare_ids(before, item) == 0 && (before->is_follower || input_has_dwarf(before));
        if (item->is_follower)
            before->next = item;
    }
    vector_deinit(&sorted);
    return true;
}

const struct input_item *binary_for(const struct input_item *item)
{
    if (item->kind != INPUT_DWARF)
        return NULL;
    while (item && input_has_dwarf(item))
        item = item->next;
    return item;
}
