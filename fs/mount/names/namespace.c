#include "fs/mount/names/namespace.h"

#include "convert/base/text.h"
#include "fs/mount/names/caller_link.h"
#include "fs/mount/names/lines.h"
#include "fs/resolve/common/name.h"
#include "fs/resolve/paths/location.h"
#include "fs/resolve/resolve.h"

struct lookup {
    struct resolver *resolver;
    struct readers *readers;
    struct caller *caller;
    const char *folder, *text;
    struct name name;
    struct entry *entry;
    struct answer answer;
};

struct content content_of(const struct result *result)
{
    const struct result_facts *facts = result_facts(result);
    return (struct content){result_number(result), facts->size, facts->digest, facts->created};
}

static bool fail_to_find(struct error *error)
{
    return fail(error, ERROR_NOT_FOUND, "no such name");
}

/* The length of the folders that both paths begin with. */
static size_t common_folders_size(const char *folder, const char *target)
{
    size_t common = 0;
    for (size_t i = 0; target[i]; i++) {
        if (target[i] == '/' && (folder[i] == '/' || folder[i] == 0))
            common = i;
        if (folder[i] != target[i])
            break;
    }
    return common;
}

/* The mount does not know where its callers see it, so links are relative. */
static bool make_link(const struct lookup *lookup, const char *target, const char *suffix,
                      struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer link = {0};
    const size_t common = common_folders_size(lookup->folder, target);
    for (const char *letter = lookup->folder + common; *letter; letter++)
        if (*letter == '/')
            buffer_printf(&link, "../");
    buffer_printf(&link, "%s%s", target + common + 1, suffix);
    lookup->entry->kind = ENTRY_LINK;
    return format_array(lookup->entry->subject, "%s", link.size ? buffer_string(&link) : ".") ||
           fail_to_find(error);
}

static bool is_common_folder(const struct lookup *lookup, const struct view *view, const char *path)
{
    if (path_is_within(path, PROC_FOLDER) || lookup->name.form != FORM_PLAIN)
        return false;
    return !lookup->resolver->settings->sources.is_shared || view_is_public(view, path);
}

static bool find_folder(struct lookup *lookup, struct error *error)
{
    char path[PATH_MAX];
    char target[PATH_MAX];
    if (!format_array(path, "%s/%s", lookup->folder, lookup->text))
        return fail_to_find(error);
    const bool is_self = strcmp(path, PROC_FOLDER "/self") == 0;
    CLEANUP(found_close) struct found found = FOUND_NOTHING;
    CLEANUP(location_close) struct location location;
    caller_identify(lookup->caller);
    if (!location_open(&location, lookup->resolver, lookup->caller, is_self ? PROC_FOLDER : path,
                       error))
        return false;
    if (is_self) {
        format_array(target, PROC_FOLDER "/%d", lookup->caller->process);
        return make_link(lookup, target, "", error);
    }
    const bool is_in_tree = location.kind == LOCATION_IN_TREE;
    if (is_in_tree && !view_find(&location.view, location.path, &found, error))
        return false;
    if (location.kind == LOCATION_PROGRAM || location_is_live(&location) ||
        (is_in_tree && !S_ISDIR(found.status.st_mode)))
        return fail_to_find(error);
    if (found.is_link) {
        if (!format_array(target, "%s%s", location.prefix, found.path))
            return fail_to_find(error);
        return make_link(lookup, target, "", error);
    }
    lookup->entry->kind = ENTRY_FOLDER;
    lookup->entry->is_common = is_common_folder(lookup, &location.view, path);
    return format_array(lookup->entry->subject, "%s", path);
}

static bool subject_exists(struct lookup *lookup)
{
    answer_deinit(&lookup->answer);
    return peek(lookup->resolver, lookup->caller, lookup->entry->subject,
                lookup->name.form == FORM_SMALL, &lookup->answer) ||
           exists_despite(&lookup->answer.error);
}

static bool find_path(struct lookup *lookup)
{
    struct answer *answer = &lookup->answer;
    struct caller *caller = lookup->caller;
    char *subject = lookup->entry->subject;
    char target[PATH_MAX];
    if (!format_into(subject, PATH_MAX, "%s/%.*s", lookup->folder,
                     TEXT_ARGUMENTS(lookup->name.stem)))
        return fail_to_find(&answer->error);
    const bool is_gsym = lookup->name.form == FORM_GSYM;
    enum link_verdict verdict = LINK_NONE;
    if (is_gsym && !lookup->folder[0])
        verdict = find_caller_link(lookup->resolver, lookup->readers, caller, subject + 1, target);
    if (verdict == LINK_REFUSED)
        return fail_to_find(&answer->error);
    if (verdict == LINK_FOUND)
        return make_link(lookup, target, ".gsym", &answer->error);
    if (subject_exists(lookup))
        return !is_gsym || !answer->link[0] ||
               make_link(lookup, answer->link, ".gsym", &answer->error);
    if (is_gsym && answer->input && caller->process)
        readers_add(lookup->readers, caller->process, subject, build_id_format(&answer->id).digits);
    return false;
}

/* A real file with an ID for its name is reached only if no source could have that ID. */
static bool find_id(struct lookup *lookup)
{
    const struct build_id_text id = build_id_format(&lookup->name.id);
    format_array(lookup->entry->subject, "%s", id.digits);
    if (subject_exists(lookup))
        return true;
    const bool is_miss = lookup->answer.error.kind == ERROR_NOT_FOUND;
    lookup->answer.input = 0;
    if (is_miss && find_path(lookup))
        return true;
    /* Unless there is such a real file, it is the ID that .info explains. */
    if (!lookup->answer.input)
        format_array(lookup->entry->subject, "%s", id.digits);
    return false;
}

static bool find_file(struct lookup *lookup)
{
    static const enum entry_kind kinds[] = {[FORM_GSYM] = ENTRY_GSYM,
                                            [FORM_INFO] = ENTRY_INFO,
                                            [FORM_TEXT] = ENTRY_DUMP,
                                            [FORM_REPORT] = ENTRY_REPORT,
                                            [FORM_SMALL] = ENTRY_SMALL};
    const struct name *name = &lookup->name;
    const bool is_id = name->id.size && !lookup->folder[0];
    lookup->entry->kind = kinds[name->form];
    if (is_id ? find_id(lookup) : find_path(lookup))
        return true;
    const bool is_miss = lookup->answer.error.kind == ERROR_NOT_FOUND;
    if (is_miss && name->form == FORM_GSYM)
        lookup->resolver->counters.not_found++;
    if (is_miss && is_id && (name->form == FORM_GSYM || name->form == FORM_REPORT))
        misses_add(&lookup->resolver->misses, &name->id);
    /* A miss has an .info. But "x.info" could be anything, unless x is an ID or a binary. */
    return name->form == FORM_INFO &&
           (!name->is_short || is_id || lookup->answer.input || lookup->answer.is_live);
}

/* With this folder among its servers, the daemon would wait for itself. */
static bool find_in_lines(struct lookup *lookup, const char *path)
{
    struct entry *entry = lookup->entry;
    struct build_id id;
    const enum lines_place place = lines_parse(path, &id);
    if (place == LINES_SUBFOLDER) {
        entry->is_common = true;
        return format_array(entry->subject, "%s", path);
    }
    caller_identify(lookup->caller);
    if (place == LINES_NOTHING || lookup->caller->is_this_daemon)
        return fail_to_find(&lookup->answer.error);
    lookup->name.form = FORM_SMALL;
    entry->kind = ENTRY_SMALL;
    format_array(entry->subject, "%s", build_id_format(&id).digits);
    return subject_exists(lookup);
}

static bool find_in_control_folder(struct lookup *lookup)
{
    char path[PATH_MAX];
    if (format_array(path, "%s/%s", lookup->folder, lookup->text) &&
        path_is_within(path, LINES_FOLDER))
        return find_in_lines(lookup, path);
    static const struct {
        const char *name;
        enum entry_kind kind;
    } texts[] = {{"status", ENTRY_STATUS}, {"metrics", ENTRY_METRICS}, {"misses", ENTRY_MISSES}};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        lookup->entry->kind = texts[i].kind;
        if (strcmp(lookup->text, texts[i].name) == 0)
            return true;
    }
    return fail_to_find(&lookup->answer.error);
}

static bool find(struct lookup *lookup)
{
    struct error ignored;
    format_array(lookup->entry->subject, CONTROL_FOLDER);
    if (!lookup->folder[0] && strcmp(lookup->text, path_basename(CONTROL_FOLDER)) == 0)
        return true;
    if (path_is_within(lookup->folder, CONTROL_FOLDER))
        return find_in_control_folder(lookup);
    if (lookup->name.form == FORM_PLAIN)
        return find_folder(lookup, &lookup->answer.error);
    /* Of a folder and a file with one name, the one that is listed wins. */
    if (lookup->name.form == FORM_GSYM)
        return find_file(lookup) || find_folder(lookup, &ignored);
    return find_folder(lookup, &ignored) || find_file(lookup);
}

static void describe_file(const struct lookup *lookup)
{
    struct entry *entry = lookup->entry;
    const struct answer *answer = &lookup->answer;
    const bool is_path = is_path_subject(entry->subject);
    if (is_path || is_text_kind(entry->kind)) {
        caller_identify(lookup->caller);
        entry->owner = caller_fingerprint(lookup->caller, lookup->resolver->seed);
    }
    if (!is_kept_kind(entry->kind) && entry->kind != ENTRY_DUMP && entry->kind != ENTRY_REPORT)
        return;
    entry->is_live = answer->is_live;
    entry->input = is_path ? answer->input : 0;
    entry->is_provisional =
        answer->is_provisional && (is_kept_kind(entry->kind) || !answer->result);
    const bool size_may_change = answer->is_provisional && lookup->resolver->settings->exact_size;
    if (is_kept_kind(entry->kind) && answer->result && !size_may_change)
        entry->content = content_of(answer->result);
    entry->may_improve = entry->content.result && entry->is_provisional;
}

enum error_kind namespace_lookup(struct resolver *resolver, struct readers *readers,
                                 struct caller *caller, const char *folder, const char *name,
                                 struct entry *entry)
{
    struct lookup lookup = {.resolver = resolver,
                            .readers = readers,
                            .caller = caller,
                            .folder = folder,
                            .text = name,
                            .name = name_parse(name),
                            .entry = entry};
    memset(entry, 0, offsetof(struct entry, subject));
    const bool is_found = find(&lookup);
    if (is_found && is_file_kind(entry->kind))
        describe_file(&lookup);
    answer_deinit(&lookup.answer);
    return is_found ? ERROR_NONE : lookup.answer.error.kind;
}
