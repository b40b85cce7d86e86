/* libarchive would copy each member, and a debug map visits every member of a large library. */
#include "convert/object/ar.h"

#include <ar.h>

#define BSD_LONG_NAME "#1/"
#define GNU_NAME_TABLE "// "

static uint64_t decimal_field(const char *field, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size && field[i] >= '0' && field[i] <= '9'; i++)
        value = value * 10 + (uint64_t)(field[i] - '0');
    return value;
}

static struct text cut_at(const char *data, size_t size, const char *stops)
{
    size_t length = 0;
    while (length < size && !strchr(stops, data[length]))
        length++;
    return (struct text){data, length};
}

/* A BSD name stands in front of the content, and is stepped over. */
static struct text member_name(const struct ar_hdr *header, struct cursor *content,
                               struct span gnu_names)
{
    const size_t prefix = strlen(BSD_LONG_NAME);
    if (memcmp(header->ar_name, BSD_LONG_NAME, prefix) == 0) {
        const struct cursor name = cursor_take(
            content, decimal_field(header->ar_name + prefix, sizeof header->ar_name - prefix));
        return cut_at((const char *)name.at, cursor_left(&name), "");
    }
    if (header->ar_name[0] != '/')
        return cut_at(header->ar_name, sizeof header->ar_name,
                      memchr(header->ar_name, '/', sizeof header->ar_name) ? "/" : " ");
    const struct cursor name =
        cursor_at(gnu_names, decimal_field(header->ar_name + 1, sizeof header->ar_name - 1), false);
    return cut_at((const char *)name.at,
                  header->ar_name[1] == ' ' ? 0 : MIN(cursor_left(&name), (size_t)PATH_MAX), "/\n");
}

static int compare_name(const struct source *archive, const struct ar_member *member,
                        const void *name, size_t size)
{
    return compare_numbers(member->name_size, size)
               ?: memcmp(archive->memory + member->name_offset, name, size);
}

static int compare_members(const void *left_member, const void *right_member, void *context)
{
    const struct source *archive = context;
    const struct ar_member *left = left_member;
    const struct ar_member *right = right_member;
    return compare_name(archive, left, archive->memory + right->name_offset, right->name_size)
               ?: compare_numbers(left->offset, right->offset);
}

bool ar_read_index(const struct source *archive, ar_index *index, struct error *error)
{
    if (archive->size < SARMAG || memcmp(archive->memory, ARMAG, SARMAG) != 0)
        return fail(error, ERROR_DAMAGED, "it is not a static library");
    struct cursor cursor = cursor_at((struct span){archive->memory, archive->size}, SARMAG, false);
    struct span gnu_names = {0};
    while (cursor_left(&cursor) >= sizeof(struct ar_hdr)) {
        const struct ar_hdr *header =
            (const struct ar_hdr *)cursor_take(&cursor, sizeof *header).at;
        const uint64_t size = decimal_field(header->ar_size, sizeof header->ar_size);
        struct cursor content = cursor_take(&cursor, size);
        cursor_skip(&cursor, size % 2);
        if (memcmp(header->ar_name, GNU_NAME_TABLE, strlen(GNU_NAME_TABLE)) == 0) {
            gnu_names = (struct span){content.at, cursor_left(&content)};
            continue;
        }
        const struct text name = member_name(header, &content, gnu_names);
        if (content.failed || name.size == 0)
            continue;
        const struct ar_member member = {
            .name_offset = (uint64_t)((const uint8_t *)name.data - archive->memory),
            .name_size = name.size,
            .offset = (uint64_t)(content.at - archive->memory),
            .size = cursor_left(&content),
            .modified = (int64_t)decimal_field(header->ar_date, sizeof header->ar_date)};
        if (!vector_push(index, member))
            return fail_memory(error);
    }
    if (index->count > 1)
        qsort_r(index->items, index->count, sizeof *index->items, compare_members, (void *)archive);
    return true;
}

static size_t count_before(const struct source *archive, const ar_index *index, struct text name)
{
    size_t low = 0;
    for (size_t high = index->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (compare_name(archive, &index->items[middle], name.data, name.size) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool ar_find_member(const struct source *archive, const ar_index *index, const char *name,
                    int64_t modified, size_t skip, struct source *member, struct error *error)
{
    const struct text wanted = text_of(name);
    bool has_changed = false;
    for (size_t i = count_before(archive, index, wanted); i < index->count; i++) {
        const struct ar_member *found = &index->items[i];
        if (compare_name(archive, found, wanted.data, wanted.size) != 0)
            break;
        if (modified && found->modified && found->modified != modified) {
            has_changed = true;
        } else if (skip-- == 0) {
            *member = source_part(archive, found->offset, found->size);
            return true;
        }
    }
    return fail(error, ERROR_NOT_FOUND,
                has_changed ? "its %s has changed since the link" : "it has no fitting member %s",
                name);
}
