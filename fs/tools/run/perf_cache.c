#include "fs/tools/run/perf_cache.h"

#include "convert/base/text.h"
#include "fs/tools/run/small_file.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

PRINTF_LIKE(2) static bool has_symbols_at(const struct build_id *id, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    CLEANUP(binary_close) struct binary binary;
    return open_binary_with_id(path, id, &binary) && binary.slice.has_symbols;
}

static bool has_linked_symbols(const char *path, const struct build_id *id)
{
    CLEANUP(binary_close) struct binary binary;
    if (!open_binary_with_id(path, id, &binary) || !binary.debuglink[0])
        return false;
    const struct text folder = path_directory(path);
    const char *link = binary.debuglink;
    return has_symbols_at(id, "%.*s/%s", TEXT_ARGUMENTS(folder), link) ||
           has_symbols_at(id, "%.*s/.debug/%s", TEXT_ARGUMENTS(folder), link) ||
           has_symbols_at(id, DEFAULT_DEBUG_DIR "%.*s/%s", TEXT_ARGUMENTS(folder), link);
}

/* These are perf's places. It takes the first with a symbol table, and its cache comes early. */
static bool perf_finds_symbols(const char *entry, const char *path, const struct build_id *id)
{
    const struct build_id_text text = build_id_format(id);
    return has_symbols_at(id, "%s", path) || has_symbols_at(id, "%s", entry) ||
           has_symbols_at(id, "%s/elf", entry) || has_symbols_at(id, "%s/debug", entry) ||
           has_symbols_at(id, DEFAULT_DEBUG_DIR "/.build-id/%.2s/%s.debug", text.digits,
                          text.digits + 2) ||
           has_symbols_at(id, DEFAULT_DEBUG_DIR "%s.debug", path) ||
           has_symbols_at(id, DEFAULT_DEBUG_DIR "%s", path) ||
           (starts_with(path, "/usr/") &&
            has_symbols_at(id, DEFAULT_DEBUG_DIR "%s", path + strlen("/usr"))) ||
           has_symbols_at(id, "%.*s/.debug/%s", TEXT_ARGUMENTS(path_directory(path)),
                          path_basename(path)) ||
           has_linked_symbols(path, id);
}

/* Turns what is missing, or a link to a folder of the user's, into a folder of our own. */
static bool make_own(const char *path, struct error *error)
{
    char source[PATH_MAX] = "";
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return true;
    if (readlink(path, source, sizeof source - 1) > 0)
        unlink(path);
    return mirror_folder(source, path, error);
}

/* The entry stays a link, or `perf annotate` would not look in it for the binary. */
static bool store(const struct perf_cache *cache, const char *entry, const struct build_id *id,
                  const struct buffer *bytes, struct error *error)
{
    const struct build_id_text text = build_id_format(id);
    char index[PATH_MAX];
    char group[PATH_MAX];
    char link[PATH_MAX];
    char folder[PATH_MAX];
    char file[PATH_MAX];
    format_array(index, "%s/.build-id", cache->path);
    format_array(group, "%s/%.2s", index, text.digits);
    format_array(link, "%s/%s", group, text.digits + 2);
    format_array(folder, "%s-%s", cache->path, text.digits);
    format_array(file, "%s/debug", folder);
    if (!make_own(index, error) || !make_own(group, error) || !mirror_folder(entry, folder, error))
        return false;
    unlink(file);
    if (!write_private_file(file, bytes, error))
        return false;
    unlink(link);
    return symlink(folder, link) == 0 || fail_errno(error, "cannot make %s", link);
}

bool perf_cache_add(const struct perf_cache *cache, const char *path, const struct build_id *id,
                    struct error *error)
{
    const struct build_id_text text = build_id_format(id);
    char entry[PATH_MAX];
    char added[PATH_MAX];
    char copy[PATH_MAX];
    format_array(entry, "%s/.build-id/%.2s/%s", cache->own, text.digits, text.digits + 2);
    format_array(added, "%s/.build-id/%.2s/%s", cache->path, text.digits, text.digits + 2);
    format_array(copy, "%s/elf", entry);
    if (perf_finds_symbols(added, path, id))
        return true;
    CLEANUP(binary_close) struct binary binary;
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    const bool is_replaced = !open_binary_with_id(path, id, &binary) && access(copy, R_OK) == 0;
    return make_small_file(cache->modules, is_replaced ? copy : path, id, &bytes, error) &&
           (bytes.size == 0 || store(cache, entry, id, &bytes, error));
}
