#include "discovery/search/layouts.h"

#include "convert/base/text.h"

#include <ctype.h>

#define HEX_DIGITS "0123456789abcdefABCDEF"

enum { UUID_SIZE = 16, PREFIX_DIGITS = 2, LLDB_GROUP_DIGITS = 4, LLDB_FOLDER_DIGITS = 20 };

bool layout_path(enum layout layout, const char *folder, const struct build_id *id,
                 char out[PATH_MAX])
{
    struct build_id_text text = build_id_format(id);
    char *digits = text.digits;
    if (id->size < 2)
        return false;
    if (layout == LAYOUT_GDB || layout == LAYOUT_GDB_BINARY)
        return format_into(out, PATH_MAX, "%s/.build-id/%.2s/%s%s", folder, digits,
                           digits + PREFIX_DIGITS, layout == LAYOUT_GDB ? ".debug" : "");
    if (layout != LAYOUT_LLDB)
        return format_into(out, PATH_MAX, "%s/%.2s/%s/%s", folder, digits, digits + PREFIX_DIGITS,
                           layout == LAYOUT_UNIFIED ? "debuginfo" : "executable");
    for (char *digit = digits; *digit; digit++)
        *digit = (char)toupper(*digit);
    return id->size == UUID_SIZE &&
           format_into(out, PATH_MAX, "%s/%.4s/%.4s/%.4s/%.4s/%.4s/%s", folder, digits, digits + 4,
                       digits + 8, digits + 12, digits + 16, digits + LLDB_FOLDER_DIGITS);
}

/* Every layout spells an ID as hex names along a path. `digits` are those met so far. */
static void list_below(const struct view *view, const char *folder, const char *digits,
                       string_list *ids)
{
    CLEANUP(found_close) struct found found;
    CLEANUP(string_list_deinit) string_list names = {0};
    struct error ignored;
    if (!view_find(view, folder, &found, &ignored) || !S_ISDIR(found.status.st_mode) ||
        !view_list(view, &found, &names, &ignored))
        return;
    const size_t known = strlen(digits);
    VECTOR_EACH (name, &names) {
        const size_t size = strspn(*name, HEX_DIGITS);
        const char *suffix = *name + size;
        struct build_id_text longer;
        struct build_id id;
        char path[PATH_MAX];
        if ((suffix[0] && strcmp(suffix, ".debug") != 0) ||
            !format_array(longer.digits, "%s%.*s", digits, (int)size, *name))
            continue;
        if (known == PREFIX_DIGITS || known == LLDB_FOLDER_DIGITS) {
            if (build_id_parse(&id, text_of(longer.digits)))
                string_list_add(ids, text_of(build_id_format(&id).digits));
        } else if ((size == LLDB_GROUP_DIGITS || (size == PREFIX_DIGITS && known == 0)) &&
                   join_path(path, folder, *name)) {
            list_below(view, path, longer.digits, ids);
        }
    }
}

void layouts_list(const struct view *view, const char *folder, string_list *ids)
{
    char path[PATH_MAX];
    if (join_path(path, folder, ".build-id"))
        list_below(view, path, "", ids);
    list_below(view, folder, "", ids);
}
