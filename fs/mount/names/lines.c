#include "fs/mount/names/lines.h"

#include "convert/base/text.h"

#include <strings.h>

enum { PREFIX_DIGITS = 2 };

static size_t count_digits(const char *text)
{
    return strspn(text, "0123456789abcdefABCDEF");
}

/* "ab/cdef.debug" */
static enum lines_place parse_in_debug_tree(const char *path, struct build_id *id)
{
    char digits[2 * BUILD_ID_MAX_SIZE + 1];
    if (count_digits(path) != PREFIX_DIGITS)
        return LINES_NOTHING;
    if (path[PREFIX_DIGITS] != '/')
        return path[PREFIX_DIGITS] ? LINES_NOTHING : LINES_SUBFOLDER;
    const char *name = path + PREFIX_DIGITS + 1;
    const size_t size = count_digits(name);
    const bool is_file = strcasecmp(name + size, ".debug") == 0 &&
                         format_array(digits, "%.*s%.*s", PREFIX_DIGITS, path, (int)size, name) &&
                         build_id_parse(id, text_of(digits));
    return is_file ? LINES_FILE : LINES_NOTHING;
}

/* "abcdef/debuginfo" */
static enum lines_place parse_in_server_tree(const char *path, struct build_id *id)
{
    const size_t size = strcspn(path, "/");
    if (!build_id_parse(id, (struct text){path, size}))
        return LINES_NOTHING;
    if (!path[size])
        return LINES_SUBFOLDER;
    return strcmp(path + size, "/debuginfo") == 0 ? LINES_FILE : LINES_NOTHING;
}

enum lines_place lines_parse(const char *path, struct build_id *id)
{
    const char *rest = path + strlen(LINES_FOLDER);
    if (starts_with(rest, "/" DEBUG_TREE "/"))
        return parse_in_debug_tree(rest + strlen("/" DEBUG_TREE "/"), id);
    if (starts_with(rest, "/" SERVER_TREE "/"))
        return parse_in_server_tree(rest + strlen("/" SERVER_TREE "/"), id);
    const bool is_tree = strcmp(rest, "/" DEBUG_TREE) == 0 || strcmp(rest, "/" SERVER_TREE) == 0;
    return is_tree || !rest[0] ? LINES_SUBFOLDER : LINES_NOTHING;
}
