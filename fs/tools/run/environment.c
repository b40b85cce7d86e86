#include "fs/tools/run/environment.h"

#include "convert/base/text.h"
#include "fs/tools/run/programs.h"

#include <dirent.h>
#include <paths.h>
#include <stdlib.h>
#include <unistd.h>

/* LLVM's own programs read the last when they crash. */
static const char *const symbolizer_variables[] = {"ASAN_SYMBOLIZER_PATH", "HWASAN_SYMBOLIZER_PATH",
                                                   "LSAN_SYMBOLIZER_PATH", "MSAN_SYMBOLIZER_PATH",
                                                   "TSAN_SYMBOLIZER_PATH", "UBSAN_SYMBOLIZER_PATH",
                                                   "LLVM_SYMBOLIZER_PATH"};

static bool find_links(char folder[static PATH_MAX], struct error *error)
{
    /* Below the program in a build folder, else where they are installed. */
    static const char *const places[] = {"libexec/gsymfs", GSYMFS_HELPER_FOLDER};
    char self[PATH_MAX] = "";
    char path[PATH_MAX];
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return fail_errno(error, "gsymfs needs /proc to be mounted: /proc/self/exe");
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (format_array(path, "%.*s/%s/bin", TEXT_ARGUMENTS(path_directory(self)), places[i]) &&
            realpath(path, folder))
            return !strpbrk(folder, ":,") ||
                   fail(error, ERROR_INVALID,
                        "%s: a folder with a colon or a comma cannot be in a tool's search path",
                        folder);
    return fail_errno(error, "gsymfs is not wholly installed: %s", path);
}

/* It empties the value. */
static bool set_variable(const char *name, struct buffer *value)
{
    const char *text = buffer_string(value);
    const bool is_set = !value->failed && setenv(name, text, true) == 0;
    value->size = 0;
    return is_set;
}

/* Once this is set, no pprof looks in PATH for nm and objdump, so it lists that too. */
static bool set_pprof_tools(const char *name, const char *links, const char *search_path)
{
    CLEANUP(buffer_deinit) struct buffer value = {0};
    const char *own = getenv(name) ?: "";
    buffer_printf(&value, "%s/%s%s", links, own[0] ? "," : "", own);
    for (struct text folder; next_folder(&search_path, &folder);)
        if (folder.size && !memchr(folder.data, ',', folder.size))
            buffer_printf(&value, ",%.*s/", TEXT_ARGUMENTS(folder));
    /* Where `file` is missing, jeprof takes every binary for Windows's, and ends unless these are
     * named. */
    buffer_printf(&value, ",nm-pdb:nm-pdb,addr2line-pdb:%s/addr2line", links);
    return set_variable(name, &value);
}

/* Each has a folder with one link, so that a tool that is not installed does not seem to be. */
static void append_tool_folders(struct buffer *out, const char *links)
{
    char path[PATH_MAX];
    format_array(path, "%.*s/tools", TEXT_ARGUMENTS(path_directory(links)));
    DIR *tools = opendir(path);
    if (!tools)
        return;
    for (const struct dirent *entry; (entry = readdir(tools));)
        if (has_real_program(entry->d_name))
            buffer_printf(out, ":%s/%s", path, entry->d_name);
    closedir(tools);
}

static bool point_tools_at(const char *links)
{
    CLEANUP(buffer_deinit) struct buffer value = {0};
    const char *search_path = getenv("PATH") ?: _PATH_DEFPATH;
    for (size_t i = 0; i < COUNT_OF(symbolizer_variables); i++) {
        buffer_printf(&value, "%s/llvm-symbolizer", links);
        if (!set_variable(symbolizer_variables[i], &value))
            return false;
    }
    if (!set_pprof_tools("PPROF_TOOLS", links, search_path) ||
        !set_pprof_tools("JEPROF_TOOLS", links, search_path))
        return false;
    /* Older releases of TSan have no variable for it. Of two values, the last wins. */
    buffer_printf(&value, "external_symbolizer_path=\"%s/llvm-symbolizer\" %s", links,
                  getenv("TSAN_OPTIONS") ?: "");
    if (!strchr(links, '"') && !set_variable("TSAN_OPTIONS", &value))
        return false;
    value.size = 0;
    buffer_printf(&value, "%s", links);
    append_tool_folders(&value, links);
    buffer_printf(&value, "%s%s", search_path[0] ? ":" : "", search_path);
    return set_variable("PATH", &value);
}

bool point_tools_at_stand_ins(struct error *error)
{
    char links[PATH_MAX];
    return find_links(links, error) && (point_tools_at(links) || fail_memory(error));
}

bool put_behind_stand_ins(struct text folder, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer value = {0};
    char links[PATH_MAX];
    if (!find_links(links, error))
        return false;
    buffer_printf(&value, "%s:%.*s:%s", links, TEXT_ARGUMENTS(folder),
                  getenv("PATH") ?: _PATH_DEFPATH);
    return set_variable("PATH", &value) || fail_memory(error);
}
