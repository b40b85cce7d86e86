#include "fs/symbolize/jit_map.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>
#include <xxhash.h>

#define MAX_MAP_SIZE GIB

/* Most JITs append, but the JVM writes its file anew. This much is compared, to tell which. */
#define TAIL_SIZE (16 * MIB)

enum { HEXADECIMAL = 16, MAX_NEWER = 1 << 14, MAX_FUNCTIONS = 1 << 24 };

void jit_map_deinit(struct jit_map *map)
{
    arena_deinit(&map->names);
    vector_deinit(&map->functions);
    intervals_deinit(&map->older);
    intervals_deinit(&map->newer);
}

static void forget(struct jit_map *map)
{
    jit_map_deinit(map);
    map->names = (struct arena){0};
    map->file = (struct stat){0};
    map->unfinished = (struct interval){0};
    map->size = map->older_count = 0;
}

static bool take_number(const char **at, uint64_t *number)
{
    char *end = NULL;
    *at += strspn(*at, " \t");
    if (!isxdigit((unsigned char)**at))
        return false;
    *number = strtoull(*at, &end, HEXADECIMAL);
    *at = end;
    return isblank((unsigned char)*end);
}

static const char *keep_name(struct jit_map *map, struct text name)
{
    CLEANUP(buffer_deinit) struct buffer escaped = {0};
    if (memchr(name.data, 0, name.size)) {
        append_escaped(&escaped, name);
        name = buffer_text(&escaped);
    }
    char *copy = escaped.failed ? NULL : arena_allocate(&map->names, name.size + 1);
    if (copy)
        *(char *)mempcpy(copy, name.data, name.size) = 0;
    return copy;
}

/* Returns where the name begins, or NULL if the line is no function's. */
static const char *take_range(const char *at, struct interval *range)
{
    uint64_t size = 0;
    if (starts_with(at, BYTE_ORDER_MARK))
        at += strlen(BYTE_ORDER_MARK);
    if (!take_number(&at, &range->start) || !take_number(&at, &size) || !size ||
        size >= UINT64_MAX - range->start)
        return NULL;
    range->end = range->start + size;
    return at;
}

/* Other lines are passed over: V8 writes a name as it is, even with a newline in it. */
static bool add_line(struct jit_map *map, const char *line, const char *newline)
{
    struct interval range = {0};
    const struct text name =
        text_trimmed(text_between(take_range(line, &range) ?: newline, newline));
    if (!name.size)
        return true;
    const struct jit_function function = {range.start, range.end, keep_name(map, name)};
    return function.name && map->functions.count < MAX_FUNCTIONS &&
           vector_push(&map->functions, function);
}

static bool flatten_from(const struct jit_map *map, size_t first, interval_list *out)
{
    CLEANUP(intervals_deinit) interval_list all = {0};
    CLEANUP(intervals_deinit) interval_list scratch = {0};
    for (size_t i = first; i < map->functions.count; i++) {
        const struct jit_function *function = &map->functions.items[i];
        if (!vector_push(&all, (struct interval){function->start, function->end, i}))
            return false;
    }
    return intervals_flatten(&all, out, &scratch);
}

static bool index_functions(struct jit_map *map)
{
    if (map->functions.count - map->older_count > MAX_NEWER) {
        map->older_count = map->functions.count;
        if (!flatten_from(map, 0, &map->older))
            return false;
    }
    return flatten_from(map, map->older_count, &map->newer);
}

static uint64_t digest_of_tail(const struct buffer *text, size_t end)
{
    const size_t size = MIN(end, TAIL_SIZE);
    return XXH3_64bits(text->data + end - size, size);
}

/* `text` has the file from some way before its new lines, which begin at `first`. */
static bool add_lines(struct jit_map *map, struct buffer *text, size_t first)
{
    const char *start = buffer_string(text);
    if (text->failed)
        return false;
    const char *at = start + first;
    for (const char *newline; (newline = memchr(at, '\n', (size_t)(start + text->size - at)));
         at = newline + 1)
        if (!add_line(map, at, newline))
            return false;
    map->unfinished = (struct interval){0};
    take_range(at, &map->unfinished);
    map->size += (size_t)(at - start) - first;
    map->tail_digest = digest_of_tail(text, (size_t)(at - start));
    return true;
}

/* The file may shrink meanwhile. */
static bool read_from(const struct found *file, uint64_t offset, struct buffer *text,
                      struct error *error)
{
    const uint64_t size = MAX((uint64_t)file->status.st_size, offset) - offset;
    text->size = 0;
    if (!buffer_reserve(text, size + 1))
        return fail_memory(error);
    for (ssize_t step = 1; step > 0 && text->size < size; text->size += (size_t)step) {
        step = TEMP_FAILURE_RETRY(pread(file->descriptor, text->data + text->size,
                                        size - text->size, (off_t)(offset + text->size)));
        if (step < 0)
            return fail_errno(error, "cannot read it");
    }
    return true;
}

static bool read_new_lines(struct jit_map *map, const struct found *file, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    size_t known = MIN(map->size, TAIL_SIZE);
    if ((uint64_t)file->status.st_size > MAX_MAP_SIZE)
        return fail(error, ERROR_LIMIT, "it is larger than the limit of 1 GiB");
    if (!read_from(file, map->size - known, &text, error))
        return false;
    if (known && (text.size < known || digest_of_tail(&text, known) != map->tail_digest)) {
        forget(map);
        known = 0;
        if (!read_from(file, 0, &text, error))
            return false;
    }
    if (add_lines(map, &text, known))
        return true;
    return map->functions.count == MAX_FUNCTIONS
               ? fail(error, ERROR_LIMIT, "it has more than the limit of %d lines", MAX_FUNCTIONS)
               : fail_memory(error);
}

static bool take_file(struct jit_map *map, const struct found *file, struct error *error)
{
    if (status_is_same(&map->file, &file->status))
        return true;
    /* It could be written again within the tick, and look the same. */
    const struct stat seen = status_is_recent(&file->status) ? (struct stat){0} : file->status;
    if (!read_new_lines(map, file, error))
        return fail_in(error, map->path);
    map->file = seen;
    return index_functions(map) || fail_memory(error);
}

bool jit_map_update(struct jit_map *map, pid_t thread, struct error *error)
{
    CLEANUP(found_close) struct found file = FOUND_NOTHING;
    const bool is_sound = jit_file_open(thread, map->path, &file, error) &&
                          (file.descriptor < 0 || take_file(map, &file, error));
    if (!is_sound || file.descriptor < 0)
        forget(map);
    return is_sound;
}

bool jit_map_find(const struct jit_map *map, uint64_t address, const struct jit_function **function,
                  struct error *error)
{
    if (address >= map->unfinished.start && address < map->unfinished.end)
        return fail(error, ERROR_DAMAGED,
                    "%s: its last line has no newline, so the name may be cut short", map->path);
    const struct interval *found =
        intervals_find(&map->newer, address) ?: intervals_find(&map->older, address);
    *function = found ? &map->functions.items[found->rank] : NULL;
    return true;
}
