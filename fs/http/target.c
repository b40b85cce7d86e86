#include "fs/http/target.h"

#include "convert/base/text.h"
#include "fs/resolve/common/name.h"

#include <ctype.h>

enum { LONGEST_PATH = 512, DECIMAL = 10 };

static const struct target nothing = {
    .hint =
        "this server has /ID.gsym with its .json, .info and .debug, /lines for debuginfod's "
        "clients, "
        "/lookup, /symbolize, /upload, /health, /metrics and /misses. It serves no path's file"};

static const struct target no_debuginfo = {
    .hint = "of debuginfod's protocol, this server has /lines/buildid/ID/debuginfo alone"};

/* False if it is longer than any name. */
static bool make_plain(const char *path, char plain[LONGEST_PATH])
{
    size_t size = 0;
    for (; *path; path++) {
        if (*path == '/' && (size == 0 || path[1] == '/' || !path[1]))
            continue;
        if (size == LONGEST_PATH - 1)
            return false;
        plain[size++] = (char)tolower((unsigned char)*path);
    }
    plain[size] = 0;
    return true;
}

/* "ID/debuginfo" */
static struct target parse_debuginfod(const char *path)
{
    struct target target = {.kind = TARGET_DEBUGINFOD, .file = ENTRY_SMALL};
    const char *slash = strchrnul(path, '/');
    return build_id_parse(&target.id, text_between(path, slash)) && strcmp(slash, "/debuginfo") == 0
               ? target
               : no_debuginfo;
}

/* "ID-r3-v1", which a suffix follows. */
static struct target parse_stored(struct text stem, enum entry_kind file)
{
    struct target target = {.kind = TARGET_STORED, .file = file};
    const char *mark = text_find(stem, "-r");
    char *dash = NULL;
    if (!mark || !isdigit((unsigned char)mark[strlen("-r")]) ||
        !build_id_parse(&target.id, text_between(stem.data, mark)))
        return nothing;
    target.revision = strtoull(mark + strlen("-r"), &dash, DECIMAL);
    const bool has_options =
        *dash == '-' && format_array(target.options, "%.*s",
                                     TEXT_ARGUMENTS(text_between(dash + 1, stem.data + stem.size)));
    return has_options && (file == ENTRY_GSYM || file == ENTRY_REPORT) ? target : nothing;
}

static struct target parse_file(const char *path)
{
    static const enum entry_kind files[] = {[FORM_GSYM] = ENTRY_GSYM,
                                            [FORM_INFO] = ENTRY_INFO,
                                            [FORM_REPORT] = ENTRY_REPORT,
                                            [FORM_SMALL] = ENTRY_SMALL};
    const struct name name = name_parse(path);
    if (name.form == FORM_PLAIN || name.form == FORM_TEXT || strchr(path, '/'))
        return nothing;
    if (!name.id.size)
        return parse_stored(name.stem, files[name.form]);
    return (struct target){.kind = TARGET_FILE, .id = name.id, .file = files[name.form]};
}

struct target target_parse(const char *path)
{
    static const char *const names[TARGET_KIND_COUNT] = {
        [TARGET_LOOKUP] = "lookup", [TARGET_SYMBOLIZE] = "symbolize", [TARGET_UPLOAD] = "upload",
        [TARGET_HEALTH] = "health", [TARGET_METRICS] = "metrics",     [TARGET_MISSES] = "misses"};
    char plain[LONGEST_PATH];
    if (!make_plain(path, plain))
        return nothing;
    for (enum target_kind kind = TARGET_LOOKUP; kind < TARGET_KIND_COUNT; kind++)
        if (strcmp(plain, names[kind]) == 0)
            return (struct target){.kind = kind};
    if (starts_with(plain, "lines/buildid/"))
        return parse_debuginfod(plain + strlen("lines/buildid/"));
    return starts_with(plain, "buildid/") ? no_debuginfo : parse_file(plain);
}
