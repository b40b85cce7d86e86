#include "discovery/scan/scan_index.h"

enum { MAX_FILES_FOR_ID = 16 };

void scan_index_deinit(struct scan_index *index)
{
    vector_deinit(&index->entries);
    vector_deinit(&index->by_id);
    buffer_deinit(&index->paths);
}

static const char *path_of(const struct scan_index *index, const struct scan_entry *entry)
{
    return (const char *)index->paths.data + entry->path;
}

bool scan_index_add(struct scan_index *index, struct scan_entry entry, const char *path)
{
    entry.path = (uint32_t)index->paths.size;
    buffer_append(&index->paths, path, strlen(path) + 1);
    return !index->paths.failed && index->paths.size < UINT32_MAX &&
           vector_push(&index->entries, entry);
}

static int compare_ids(const struct build_id *left, const struct build_id *right)
{
    return compare_numbers(left->size, right->size)
               ?: memcmp(left->bytes, right->bytes, left->size);
}

static int compare_entries(const void *left_pointer, const void *right_pointer, void *context)
{
    const struct scan_entry *entries = context;
    const struct scan_entry *left = &entries[*(const uint32_t *)left_pointer];
    const struct scan_entry *right = &entries[*(const uint32_t *)right_pointer];
    if (!build_id_equal(&left->id, &right->id))
        return compare_ids(&left->id, &right->id);
    if (left->rank != right->rank)
        return compare_numbers(right->rank, left->rank);
    return compare_numbers(left, right);
}

bool scan_index_sort(struct scan_index *index)
{
    if (!vector_resize(&index->by_id, index->entries.count))
        return false;
    for (uint32_t i = 0; i < index->by_id.count; i++)
        index->by_id.items[i] = i;
    if (index->by_id.count)
        qsort_r(index->by_id.items, index->by_id.count, sizeof(uint32_t), compare_entries,
                index->entries.items);
    return true;
}

void scan_index_find(const struct scan_index *index, const struct build_id *id, string_list *paths)
{
    size_t low = 0;
    for (size_t high = index->by_id.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (compare_ids(&index->entries.items[index->by_id.items[middle]].id, id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < index->by_id.count && paths->count < MAX_FILES_FOR_ID; low++) {
        const struct scan_entry *entry = &index->entries.items[index->by_id.items[low]];
        if (!build_id_equal(&entry->id, id) ||
            !string_list_add(paths, text_of(path_of(index, entry))))
            break;
    }
}

void scan_index_save(const struct scan_index *index, struct buffer *out)
{
    VECTOR_EACH (entry, &index->entries) {
        buffer_uint(out, sizeof entry->file_hash, entry->file_hash);
        buffer_uint(out, 1, entry->rank);
        buffer_uint(out, 1, entry->id.size);
        buffer_append(out, entry->id.bytes, entry->id.size);
        buffer_append(out, path_of(index, entry), strlen(path_of(index, entry)) + 1);
    }
}

void scan_index_load(struct scan_index *index, struct span saved)
{
    for (struct cursor cursor = cursor_at(saved, 0, false); cursor_left(&cursor);) {
        struct scan_entry entry = {.file_hash = cursor_u64(&cursor)};
        entry.rank = cursor_u8(&cursor);
        const struct cursor id = cursor_take(&cursor, cursor_u8(&cursor));
        const char *path = cursor_string(&cursor).data;
        if (cursor.failed || !build_id_set(&entry.id, id.at, cursor_left(&id)) ||
            !scan_index_add(index, entry, path))
            break;
    }
    scan_index_sort(index);
}
