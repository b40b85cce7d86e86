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

bool ar_find_member(const struct source *archive, const char *name, int64_t modified, size_t skip,
                    struct source *member, struct error *error)
{
    if (archive->size < SARMAG || memcmp(archive->memory, ARMAG, SARMAG) != 0)
        return fail(error, ERROR_DAMAGED, "it is not a static library");
    struct cursor cursor = cursor_at((struct span){archive->memory, archive->size}, SARMAG, false);
    struct span gnu_names = {0};
    bool has_changed = false;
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
        const struct text found = member_name(header, &content, gnu_names);
        if (content.failed || found.size != strlen(name) ||
            memcmp(found.data, name, found.size) != 0)
            continue;
        const int64_t stored = (int64_t)decimal_field(header->ar_date, sizeof header->ar_date);
        if (modified && stored && stored != modified) {
            has_changed = true;
        } else if (skip-- == 0) {
            *member = source_part(archive, (uint64_t)(content.at - archive->memory),
                                  cursor_left(&content));
            return true;
        }
    }
    return fail(error, ERROR_NOT_FOUND,
                has_changed ? "its %s has changed since the link" : "it has no fitting member %s",
                name);
}
