#include "convert/base/text.h"
#include "fs/cli/command.h"

#include <errno.h>
#include <paths.h>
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

/* Once this is set, neither pprof looks in PATH for nm and objdump, so it lists that too. */
static void append_pprof_tools(struct buffer *out, const char *links, const char *search_path)
{
    const char *own = getenv("PPROF_TOOLS") ?: "";
    buffer_printf(out, "%s/%s%s", links, own[0] ? "," : "", own);
    while (*search_path) {
        const struct text folder = {search_path, strcspn(search_path, ":")};
        if (folder.size && !memchr(folder.data, ',', folder.size))
            buffer_printf(out, ",%.*s/", TEXT_ARGUMENTS(folder));
        search_path += folder.size + (search_path[folder.size] != 0);
    }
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
    append_pprof_tools(&value, links, search_path);
    if (!set_variable("PPROF_TOOLS", &value))
        return false;
    /* Older releases of TSan have no variable for it. Of two values, the last wins. */
    buffer_printf(&value, "external_symbolizer_path=\"%s/llvm-symbolizer\" %s", links,
                  getenv("TSAN_OPTIONS") ?: "");
    if (!strchr(links, '"') && !set_variable("TSAN_OPTIONS", &value))
        return false;
    value.size = 0;
    buffer_printf(&value, "%s%s%s", links, search_path[0] ? ":" : "", search_path);
    return set_variable("PATH", &value);
}

/* The command may change its directory. */
static bool pass_mount_on(const char *mount)
{
    CLEANUP(buffer_deinit) struct buffer value = {0};
    CLEANUP(free_string) char *directory = mount[0] == '/' ? NULL : getcwd(NULL, 0);
    buffer_printf(&value, "%s%s%s", directory ?: "", directory ? "/" : "", mount);
    return set_variable("GSYMFS_MOUNT", &value);
}

static enum status run(struct options *options)
{
    char links[PATH_MAX];
    struct error error;
    if (!find_links(links, &error))
        return complain(error.message);
    string_list *words = &options->operands;
    if (!point_tools_at(links) || (options->mount && !pass_mount_on(options->mount)) ||
        !vector_push(words, (char *)NULL)) {
        error_set_memory(&error);
        return complain(error.message);
    }
    execvp(words->items[0], words->items);
    error_set_errno(&error, "cannot run %s", words->items[0]);
    complain(error.message);
    return error.number == ENOENT ? STATUS_NO_COMMAND : STATUS_CANNOT_RUN;
}

const struct command run_command = {
    .name = "run",
    .summary = "run perf, pprof or a sanitized program with gsymfs as its symbolizer",
    .usage = "run [OPTION]... COMMAND [ARGUMENT]...",
    .details = "Runs the command with PATH, PPROF_TOOLS and the sanitizers' variables pointing at\n"
               "gsymfs's addr2line and llvm-symbolizer. The exit status is the command's.\n\n"
               "Examples:\n"
               "  gsymfs run perf report -s srcline\n"
               "  gsymfs run pprof -top -lines ./server cpu.prof\n"
               "  gsymfs run ./sanitized-test\n",
    .groups = FOR_MODULES | FOR_RUN,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};
