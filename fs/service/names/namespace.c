#include "fs/service/names/namespace.h"

#include "convert/base/text.h"
#include "fs/service/names/caller_link.h"
#include "fs/service/resolve/name.h"
#include "fs/service/resolve/place.h"

void entry_deinit(struct entry *entry)
{
    answer_deinit(&entry->answer);
}

static bool fail_to_find(struct error *error)
{
    return fail(error, ERROR_NOT_FOUND, "no such name");
}

/* The mount does not know where its callers see it, so links are relative. */
static bool make_link(struct entry *entry, const char *folder, const char *target,
                      const char *suffix)
{
    CLEANUP(buffer_deinit) struct buffer link = {0};
    size_t common = 0;
    for (size_t i = 0;
         target[i] && (folder[i] == target[i] || (folder[i] == 0 && target[i] == '/')); i++) {
        if (target[i] == '/')
            common = i;
        if (folder[i] == 0)
            break;
    }
    for (const char *letter = folder + common; *letter; letter++)
        buffer_printf(&link, "%s", *letter == '/' ? "../" : "");
    buffer_printf(&link, "%s%s", target + common + 1, suffix);
    entry->kind = NODE_LINK;
    return format_array(entry->subject, "%s", link.size ? buffer_string(&link) : ".") ||
           fail_to_find(&entry->answer.error);
}

static bool find_folder(struct mount *mount, struct caller *caller, const char *folder,
                        const char *name, struct entry *entry, struct error *error)
{
    char path[PATH_MAX];
    char target[PATH_MAX];
    if (!format_array(path, "%s/%s", folder, name))
        return fail_to_find(error);
    const bool is_self = strcmp(path, PROC_FOLDER "/self") == 0;
    CLEANUP(found_close) struct found found = FOUND_NOTHING;
    CLEANUP(place_close) struct place place;
    if (!place_open(&place, mount->service, caller, is_self ? PROC_FOLDER : path, error))
        return false;
    if (is_self)
        return format_array(target, PROC_FOLDER "/%d", caller->process) &&
               make_link(entry, folder, target, "");
    if (place.kind == PLACE_IN_TREE && !view_find(&place.view, place.path, &found, error))
        return false;
    if (place.kind == PLACE_PROGRAM ||
        (place.kind == PLACE_IN_TREE && !S_ISDIR(found.status.st_mode)))
        return fail_to_find(error);
    if (found.is_link)
        return (format_array(target, "%s%s", place.prefix, found.path) || fail_to_find(error)) &&
               make_link(entry, folder, target, "");
    entry->kind = NODE_FOLDER;
    entry->is_common =
        !path_is_within(path, PROC_FOLDER) && name_parse(name).form == FORM_PLAIN &&
        (!mount->service->settings->sources.is_shared || view_is_public(&place.view, path));
    memcpy(entry->subject, path, sizeof path);
    return true;
}

static bool peek(struct mount *mount, struct caller *caller, struct entry *entry)
{
    answer_deinit(&entry->answer);
    return service_resolve(mount->service, caller, entry->subject, GOAL_PEEK, &entry->answer) ||
           exists_despite(&entry->answer.error);
}

static bool find_path(struct mount *mount, struct caller *caller, const char *folder,
                      const struct name *name, struct entry *entry)
{
    char basename[PATH_MAX];
    char target[PATH_MAX];
    if (!format_array(basename, "%.*s", TEXT_ARGUMENTS(name->stem)) ||
        !format_array(entry->subject, "%s/%s", folder, basename))
        return fail_to_find(&entry->answer.error);
    const bool is_gsym = name->form == FORM_GSYM;
    const enum link_verdict verdict =
        is_gsym && !folder[0] ? find_caller_link(mount, caller, basename, target) : LINK_NONE;
    if (verdict != LINK_NONE)
        return verdict == LINK_FOUND ? make_link(entry, folder, target, ".gsym")
                                     : fail_to_find(&entry->answer.error);
    if (peek(mount, caller, entry))
        return !is_gsym || !entry->answer.link[0] ||
               make_link(entry, folder, entry->answer.link, ".gsym");
    if (is_gsym && entry->answer.stamp && caller->process)
        readers_add(&mount->readers, caller->process, entry->subject,
                    build_id_format(&entry->answer.id).digits);
    return false;
}

/* A real file with an ID for its name is reached only if no source could have that ID. */
static bool find_file(struct mount *mount, struct caller *caller, const char *folder,
                      const struct name *name, struct entry *entry)
{
    const bool is_id = name->id.size && !folder[0];
    const struct build_id_text id = build_id_format(&name->id);
    entry->kind = name->form == FORM_GSYM   ? NODE_GSYM
                  : name->form == FORM_INFO ? NODE_INFO
                                            : NODE_TEXT;
    format_array(entry->subject, "%s", id.digits);
    if (is_id && peek(mount, caller, entry))
        return true;
    if ((!is_id || entry->answer.error.kind == ERROR_NOT_FOUND) &&
        find_path(mount, caller, folder, name, entry))
        return true;
    if (is_id && !entry->answer.stamp)
        format_array(entry->subject, "%s", id.digits);
    mount->service->counters.not_found +=
        name->form == FORM_GSYM && entry->answer.error.kind == ERROR_NOT_FOUND;
    return name->form == FORM_INFO && (!name->is_short || is_id || entry->answer.stamp);
}

bool namespace_lookup(struct mount *mount, struct caller *caller, const char *folder,
                      const char *entry_name, struct entry *entry)
{
    const struct name name = name_parse(entry_name);
    struct error *error = &entry->answer.error;
    struct error ignored;
    answer_init(&entry->answer);
    entry->kind = NODE_FOLDER;
    entry->is_common = false;
    format_array(entry->subject, CONTROL_FOLDER);
    if (!folder[0] && strcmp(entry_name, path_basename(CONTROL_FOLDER)) == 0)
        return true;
    if (strcmp(folder, CONTROL_FOLDER) == 0) {
        entry->kind = strcmp(entry_name, "status") == 0 ? NODE_STATUS : NODE_METRICS;
        return entry->kind == NODE_STATUS || strcmp(entry_name, "metrics") == 0 ||
               fail_to_find(error);
    }
    /* Of a folder and a file with one name, the one that is listed wins. */
    if (name.form == FORM_PLAIN)
        return find_folder(mount, caller, folder, entry_name, entry, error);
    if (name.form == FORM_GSYM)
        return find_file(mount, caller, folder, &name, entry) ||
               find_folder(mount, caller, folder, entry_name, entry, &ignored);
    return find_folder(mount, caller, folder, entry_name, entry, &ignored) ||
           find_file(mount, caller, folder, &name, entry);
}
