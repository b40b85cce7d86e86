#include "fs/tools/run/perf_cache.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/tools/run/section_table.h"
#include "fs/tools/run/small_file.h"
#include "fs/tools/stand_in.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_COPY_SIZE (2 * GIB)

/* A binary of the recording. */
struct wanted {
    const struct build_id *id;
    const char *path;
    char entry[PATH_MAX];  /* its folder in the user's cache, which need not exist */
    char source[PATH_MAX]; /* `path`, or the cache's copy if that file has been replaced */
    char debuglink[NAME_MAX + 1];
    struct binary symbols; /* the file in which perf would find a full symbol table */
};

PRINTF_LIKE(2) static bool try_file(struct wanted *wanted, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    binary_close(&wanted->symbols);
    return open_binary_with_id(path, wanted->id, &wanted->symbols) &&
           wanted->symbols.slice.has_symbols;
}

static bool follow_debug_link(struct wanted *wanted)
{
    const struct text folder = path_directory(wanted->path);
    const char *link = wanted->debuglink;
    return link[0] && (try_file(wanted, "%.*s/%s", TEXT_ARGUMENTS(folder), link) ||
                       try_file(wanted, "%.*s/.debug/%s", TEXT_ARGUMENTS(folder), link) ||
                       try_file(wanted, DEFAULT_DEBUG_DIR "%.*s/%s", TEXT_ARGUMENTS(folder), link));
}

/* These are perf's places, in its order. What is added to the cache would hide the later ones. */
static bool find_symbols(struct wanted *wanted)
{
    const struct build_id_text id = build_id_format(wanted->id);
    const char *path = wanted->path;
    return follow_debug_link(wanted) || try_file(wanted, "%s", wanted->entry) ||
           try_file(wanted, "%s/elf", wanted->entry) ||
           try_file(wanted, "%s/debug", wanted->entry) ||
           try_file(wanted, DEFAULT_DEBUG_DIR "%s.debug", path) ||
           try_file(wanted, DEFAULT_DEBUG_DIR "%s", path) ||
           try_file(wanted, DEFAULT_DEBUG_DIR "/.build-id/%.2s/%s.debug", id.digits,
                    id.digits + 2) ||
           try_file(wanted, "%s", path) ||
           try_file(wanted, "%.*s/.debug/%s", TEXT_ARGUMENTS(path_directory(path)),
                    path_basename(path)) ||
           (starts_with(path, "/usr/") &&
            try_file(wanted, DEFAULT_DEBUG_DIR "%s", path + strlen("/usr")));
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

static bool put_link(const char *target, const char *path, struct error *error)
{
    unlink(path);
    return symlink(target, path) == 0 || fail_errno(error, "cannot make %s", path);
}

static void name_own_entry(const struct perf_cache *cache, const struct build_id *id,
                           char folder[static PATH_MAX])
{
    format_into(folder, PATH_MAX, "%s-%s", cache->path, build_id_format(id).digits);
}

/* The entry stays a link, or `perf annotate` would not look in it for the binary. */
static bool store(const struct perf_cache *cache, const struct wanted *wanted, const char *name,
                  const struct buffer *bytes, struct error *error)
{
    const struct build_id_text id = build_id_format(wanted->id);
    char index[PATH_MAX];
    char group[PATH_MAX];
    char link[PATH_MAX];
    char folder[PATH_MAX];
    char file[PATH_MAX];
    char origin[PATH_MAX];
    format_array(index, "%s/.build-id", cache->path);
    format_array(group, "%s/%.2s", index, id.digits);
    format_array(link, "%s/%s", group, id.digits + 2);
    name_own_entry(cache, wanted->id, folder);
    format_array(file, "%s/%s", folder, name);
    format_array(origin, "%s" ORIGIN_SUFFIX, file);
    if (!make_own(index, error) || !make_own(group, error) ||
        !mirror_folder(wanted->entry, folder, error))
        return false;
    unlink(file);
    return write_private_file(file, bytes, error) && put_link(wanted->source, origin, error) &&
           put_link(folder, link, error);
}

static bool add_small_file(const struct perf_cache *cache, const struct wanted *wanted,
                           struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    return make_small_file(cache->modules, wanted->source, wanted->id, &bytes, error) &&
           (bytes.size == 0 || store(cache, wanted, "debug", &bytes, error));
}

/*
 * perf 6.12 runs addr2line only if the file with the symbols has a .debug_line. A small file would
 * cost it the variables' symbols, so it gets a copy of that file with an empty one.
 */
static bool add_marked_copy(const struct perf_cache *cache, const struct wanted *wanted,
                            struct error *error)
{
    const char *path = wanted->symbols.file.path;
    struct module *module = modules_get(
        cache->modules, &(struct module_request){.path = wanted->source, .slice.id = *wanted->id},
        error);
    if (!module)
        return false;
    const bool is_worth_it = knows_more_than_binary(module);
    modules_tidy(cache->modules);
    if (!is_worth_it)
        return true;
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    if (!read_file(AT_FDCWD, path, MAX_COPY_SIZE, &bytes))
        return fail_errno(error, "%s: perf may get no lines for it", path);
    if (!add_empty_section(&bytes, ".debug_line"))
        return fail(error, ERROR_DAMAGED,
                    "%s: perf may get no lines for it: its section table cannot grow", path);
    return store(cache, wanted, wanted->symbols.slice.has_code ? "elf" : "debug", &bytes, error);
}

static void describe(const struct perf_cache *cache, struct wanted *wanted)
{
    const struct build_id_text id = build_id_format(wanted->id);
    CLEANUP(binary_close) struct binary binary;
    char copy[PATH_MAX];
    format_array(wanted->entry, "%s/.build-id/%.2s/%s", cache->own, id.digits, id.digits + 2);
    format_array(copy, "%s/elf", wanted->entry);
    const bool is_in_place = open_binary_with_id(wanted->path, wanted->id, &binary);
    if (is_in_place)
        format_array(wanted->debuglink, "%s", binary.debuglink);
    if (is_in_place || !realpath(copy, wanted->source))
        format_array(wanted->source, "%s", wanted->path);
}

bool perf_cache_add(const struct perf_cache *cache, const char *path, const struct build_id *id,
                    struct error *error)
{
    char folder[PATH_MAX];
    name_own_entry(cache, id, folder);
    if (access(folder, F_OK) == 0)
        return true;
    struct wanted wanted = {.id = id, .path = path, .symbols = BINARY_NOTHING};
    describe(cache, &wanted);
    bool is_done = true;
    if (!find_symbols(&wanted))
        is_done = add_small_file(cache, &wanted, error);
    else if (!wanted.symbols.slice.has_dwarf && !wanted.symbols.slice.is_small)
        is_done = add_marked_copy(cache, &wanted, error);
    binary_close(&wanted.symbols);
    return is_done;
}
