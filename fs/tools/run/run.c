#include "fs/tools/run/run.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/tools/printing.h"
#include "fs/tools/run/debuggers.h"
#include "fs/tools/run/perf.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#define SHELL_BREAKS " \t\n;|&()=`'\""
#define SCRIPT_START_SIZE (64 * KIB)

struct tool {
    const char *pattern;
    bool (*reach)(struct launch *launch, struct error *error);
};

static const struct tool tools[] = {
    {"perf", reach_perf},         {"perf[-_][0-9]*", reach_perf}, {"gdb", reach_gdb},
    {"gdb-multiarch", reach_gdb}, {"*-*-gdb", reach_gdb},         {"lldb", reach_lldb},
    {"lldb-[0-9]*", reach_lldb},  {"eu-stack", reach_libdw},      {"eu-addr2line", reach_libdw},
    {"valgrind", reach_valgrind},
};

static const struct tool *tool_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(tools); i++)
        if (fnmatch(tools[i].pattern, name, 0) == 0)
            return &tools[i];
    return NULL;
}

bool is_known_tool(const char *name)
{
    return tool_named(name) != NULL;
}

static bool insert_first_argument(string_list *words, const char *word, struct error *error)
{
    if (!string_list_add(words, text_of(word)))
        return fail_memory(error);
    char *added = *vector_last(words);
    memmove(words->items + 2, words->items + 1, (words->count - 2) * sizeof *words->items);
    words->items[1] = added;
    return true;
}

void reach_tool(struct modules *modules, const struct private_server_calls *http,
                const char *program, string_list *words)
{
    struct launch launch = {
        .modules = modules, .http = http, .program = program, .words = words->items};
    struct error error;
    if (tool_named(path_basename(program))->reach(&launch, &error) &&
        (!launch.script_flag || (insert_first_argument(words, launch.script, &error) &&
                                 insert_first_argument(words, launch.script_flag, &error))))
        return;
    error_reword(&error, "%s gets no debug files from gsymfs: %s", program, error.message);
    print_complaint(error.message);
}

static bool is_regular_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool find_tool_path(const char *text, char path[static PATH_MAX])
{
    for (size_t size; *text; text += size + (text[size] != 0)) {
        size = strcspn(text, SHELL_BREAKS);
        if (memchr(text, '/', size) && format_into(path, PATH_MAX, "%.*s", (int)size, text) &&
            is_known_tool(path_basename(path)) && is_regular_file(path) && access(path, X_OK) == 0)
            return true;
    }
    return false;
}

static bool find_tool_path_in_script(const char *script, char path[static PATH_MAX])
{
    char text[SCRIPT_START_SIZE] = "";
    CLEANUP(close_descriptor)
    int file = is_regular_file(script) ? open(script, O_RDONLY | O_CLOEXEC) : -1;
    return file >= 0 && read(file, text, sizeof text - 1) > 0 && starts_with(text, "#!") &&
           find_tool_path(text, path);
}

void warn_of_tool_by_path(const string_list *words)
{
    char path[PATH_MAX];
    struct error error;
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        if (!find_tool_path(word, path) && !(i <= 1 && find_tool_path_in_script(word, path)))
            continue;
        error_set(&error, ERROR_INVALID,
                  "%s is not reached when another program runs it by its path; put `gsymfs run` "
                  "right before it",
                  path);
        print_complaint(error.message);
        return;
    }
}
