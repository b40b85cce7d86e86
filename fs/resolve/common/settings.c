#include "fs/resolve/common/settings.h"

#include "convert/base/text.h"

#include <errno.h>
#include <pwd.h>
#include <unistd.h>

#define SYSTEM_CACHE "/var/cache/gsymfs/cache.db"

uint32_t job_limit(const struct service_settings *settings)
{
    return settings->jobs ?: MAX(available_processors(), 2);
}

bool absolute_path(const char *path, char out[PATH_MAX])
{
    char folder[PATH_MAX];
    char parent[PATH_MAX];
    if (realpath(path, out))
        return true;
    if (!format_array(parent, "%.*s", TEXT_ARGUMENTS(path_directory(path))) ||
        strcmp(parent, path) == 0 || !absolute_path(parent[0] ? parent : "/", folder))
        return false;
    return join_path(out, folder, path_basename(path));
}

static bool settle(char **path, struct error *error)
{
    char absolute[PATH_MAX];
    if (!*path)
        return true;
    if (!absolute_path(*path, absolute))
        return fail_errno(error, "%s", *path);
    free(*path);
    *path = strdup(absolute);
    return *path || fail_memory(error);
}

bool choose_cache(struct service_settings *settings, struct error *error)
{
    if (settings->cache)
        return true;
    const char *named = getenv("GSYMFS_CACHE");
    const char *folder = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    char path[PATH_MAX] = SYSTEM_CACHE;
    if (named && named[0]) {
        format_array(path, "%s", named);
    } else if (geteuid() != 0 && folder && folder[0] == '/') {
        format_array(path, "%s/gsymfs/cache.db", folder);
    } else if (geteuid() != 0) {
        const struct passwd *user = home && home[0] ? NULL : getpwuid(geteuid());
        home = user ? user->pw_dir : home;
        if (!home || !home[0])
            return fail(error, ERROR_NOT_FOUND,
                        "there is no home folder for the cache; give --cache FILE");
        format_array(path, "%s/.cache/gsymfs/cache.db", home);
    }
    settings->cache = strdup(path);
    return settings->cache || fail_memory(error);
}

static void settle_variable(const char *name)
{
    const char *value = getenv(name);
    char absolute[PATH_MAX];
    if (value && value[0] && value[0] != '/' && absolute_path(value, absolute))
        setenv(name, absolute, true);
}

bool settle_given_paths(struct service_settings *settings, struct error *error)
{
    settle_variable("DEBUGINFOD_CACHE_PATH");
    settle_variable("TMPDIR");
    VECTOR_EACH (folder, &settings->sources.debug_dirs)
        if (!settle(folder, error))
            return false;
    VECTOR_EACH (folder, &settings->sources.scan_dirs)
        if (!settle(folder, error))
            return false;
    return settle(&settings->cache, error) && settle(&settings->mount, error) &&
           settle(&settings->root, error) && settle(&settings->listen.token_file, error) &&
           settle(&settings->listen.upload_token_file, error);
}

bool settle_paths(struct service_settings *settings, struct error *error)
{
    return choose_cache(settings, error) && settle_given_paths(settings, error);
}
