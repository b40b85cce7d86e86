#include "fs/tools/frames/finder.h"

#include "convert/base/text.h"
#include "fs/symbolize/code.h"

bool is_usable_path(const struct given_list *list, const char *path, struct stat *status)
{
    return !list->modules->guest.host && strchr(path, '/') && stat(path, status) == 0 &&
           S_ISREG(status->st_mode) && status->st_size > 0;
}

static struct module *find_by_id(struct given_list *list, const struct module_label *label,
                                 const char *path, struct error *error)
{
    struct given_module *given = given_with_id(list, &label->id);
    if (given)
        return given_open(list, given, error);
    struct stat status;
    const struct module_request request = {
        .path = is_usable_path(list, path, &status) ? path : NULL, .slice.id = label->id};
    struct module *module = modules_get(list->modules, &request, error);
    if (module)
        return module;
    if (given_named(list, label, &given, &(struct error){0}) && given) {
        given->is_used = true;
        error_set(error, ERROR_NOT_FOUND, "%s has another ID", given->request.path ?: given->name);
    } else if (error->kind == ERROR_NOT_FOUND && !request.path) {
        error_set(error, ERROR_NOT_FOUND, "no source has this ID");
    }
    error_reword(error, "%s; give that build with --module FILE, or a source such as --debug-dir",
                 error->message);
    return NULL;
}

bool is_later(const struct timespec *time, const struct timespec *other)
{
    return (compare_numbers(time->tv_sec, other->tv_sec)
                ?: compare_numbers(time->tv_nsec, other->tv_nsec)) > 0;
}

/* A given file may be the debug file of the one at the path, whatever it is called. */
static struct module *open_path(struct given_list *list, const char *path, struct error *error)
{
    struct module *module =
        modules_get(list->modules, &(struct module_request){.path = path}, error);
    if ((module && module->is_full) || list->all.count == 0)
        return module;
    CLEANUP(binary_close) struct binary binary = BINARY_NOTHING;
    if (!module)
        binary_open(&(struct view){0}, path, &(struct slice_selector){0}, &binary,
                    &(struct error){0});
    struct given_module *given =
        given_with_id(list, module ? &module->gsym.reader.id : &binary.slice.id);
    return given ? given_open(list, given, error) : module;
}

static struct module *open_member(struct given_list *list, const char *path, uint64_t offset,
                                  struct error *error)
{
    struct archive_member member = {0};
    struct module *module = modules_get_member(list->modules, path, offset, &member, error);
    struct given_module *given = given_with_id(list, &member.slice.id);
    if (given && !(module && module->is_full))
        module = given_open(list, given, error);
    if (module)
        module_offer_code(module, path, member.offset, member.size);
    return module;
}

static struct module *find_at_path(struct given_list *list, const struct module_label *label,
                                   const char *path, const struct timespec *log_time,
                                   struct error *error)
{
    struct stat status;
    const bool is_usable = is_usable_path(list, path, &status);
    if (!is_usable && label->archive_offset)
        error_set(error, ERROR_NOT_FOUND,
                  "the log has no ID for it; give the APK that has a library at that offset with "
                  "--module FILE");
    else if (!is_usable)
        error_set(error, ERROR_NOT_FOUND,
                  "the log has no ID for it; give its file with --module FILE");
    else if (log_time && is_later(&status.st_mtim, log_time))
        error_set(error, ERROR_NOT_FOUND,
                  "the log has no ID for it, and the file at that path is newer than the log; give "
                  "the build that ran with --module FILE");
    else if (label->archive_offset)
        return open_member(list, path, label->archive_offset, error);
    else
        return open_path(list, path, error);
    return NULL;
}

struct module *find_module(struct given_list *given, const struct module_label *label,
                           const struct timespec *log_time, struct error *error)
{
    char path[PATH_MAX];
    format_array(path, "%.*s", (int)label->path.size, label->path.data ?: "");
    if (label->id.size)
        return find_by_id(given, label, path, error);
    struct given_module *named = NULL;
    if (!given_named(given, label, &named, error))
        return NULL;
    struct module *module =
        named ? given_open(given, named, error) : find_at_path(given, label, path, log_time, error);
    struct stat status;
    /* A debug file has no code, which the same build at the log's path then supplies. */
    if (module && module->gsym.reader.id.size && !module_has_code(module) &&
        is_usable_path(given, path, &status))
        module_offer_code(module, path, 0, 0);
    return module;
}
