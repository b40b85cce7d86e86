#include "fs/tools/run/debuggers.h"

#include "convert/base/text.h"
#include "fs/tools/run/programs.h"
#include "fs/tools/run/relay.h"

#define LLDB_SETTINGS "plugin.symbol-locator.debuginfod"

/* Appends the quoted value after the next `label`, and moves past it. False if there is none. */
static bool take_quoted(const char **text, const char *label, struct buffer *out)
{
    const char *found = strstr(*text, label);
    if (!found || found[strlen(label)] != '"')
        return false;
    const char *value = found + strlen(label) + 1;
    const size_t size = strcspn(value, "\"\n");
    buffer_append(out, value, size);
    *text = value + size;
    return true;
}

/* The first of these flags that the command has, or NULL. */
static const char *given_flag(const struct launch *launch, const char *const *flags)
{
    while (*flags && !launch_has_word(launch, *flags))
        flags++;
    return *flags;
}

/* The settings are in a file because other users can read a command line. */
static bool add_script(struct launch *launch, const char *flag, struct buffer *text,
                       struct error *error)
{
    if (!launch_write_script(launch, text, error))
        return false;
    launch->script_flag = flag;
    return true;
}

/* The servers that it has after its init files, or none if those turn debuginfod off. */
static bool ask_gdb(const struct launch *launch, struct buffer *servers)
{
    static const char *const no_init[] = {"-n", "-nx", "--nx", "-nh", "--nh", NULL};
    const char *const words[] = {
        launch->program,
        "-batch",
        "-iex=interpreter-exec mi \"-gdb-show debuginfod enabled\"",
        "-iex=interpreter-exec mi \"-gdb-show debuginfod urls\"",
        "-iex=quit", /* before ./.gdbinit, which may start or flash something */
        given_flag(launch, no_init),
        NULL};
    CLEANUP(buffer_deinit) struct buffer printed = {0};
    CLEANUP(buffer_deinit) struct buffer state = {0};
    ask_program(words, &printed);
    const char *rest = buffer_string(&printed);
    if (!take_quoted(&rest, "^done,value=", &state))
        return false;
    if (!text_is(buffer_text(&state), "off"))
        take_quoted(&rest, "^done,value=", servers);
    return true;
}

bool reach_gdb(struct launch *launch, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer servers = {0};
    CLEANUP(buffer_deinit) struct buffer script = {0};
    if (!ask_gdb(launch, &servers))
        return fail(error, ERROR_INVALID, "it lacks the debuginfod settings of gdb 12");
    struct relay relay = {
        .launch = launch, .servers = buffer_string(&servers), .small_kind = "debuginfo"};
    if (!relay_start(&relay, error))
        return false;
    buffer_printf(&script, "set debuginfod urls %s\nset debuginfod enabled on\n", relay.server.url);
    return add_script(launch, "-ix", &script, error);
}

static void append_llvm_cache(struct buffer *out)
{
    if (getenv("DEBUGINFOD_CACHE_PATH"))
        buffer_printf(out, "%s", getenv("DEBUGINFOD_CACHE_PATH"));
    else if (getenv("XDG_CACHE_HOME"))
        buffer_printf(out, "%s/llvm-debuginfod/client", getenv("XDG_CACHE_HOME"));
    else
        buffer_printf(out, "%s/.cache/llvm-debuginfod/client", getenv("HOME") ?: "");
}

/* The servers and the cache that it has after its init files. */
static bool ask_lldb(const struct launch *launch, struct buffer *servers, struct buffer *cache)
{
    static const char *const no_init[] = {"-x", "--no-lldbinit", NULL};
    static const char question[] = "settings show " LLDB_SETTINGS;
    const char *const words[] = {
        launch->program, "-b", "-o", question, given_flag(launch, no_init), NULL};
    CLEANUP(buffer_deinit) struct buffer printed = {0};
    ask_program(words, &printed);
    const char *rest = strstr(buffer_string(&printed), LLDB_SETTINGS ".server-urls (");
    if (!rest)
        return false;
    while (take_quoted(&rest, "]: ", servers))
        buffer_printf(servers, " ");
    if (!take_quoted(&rest, ".cache-path (string) = ", cache) || cache->size == 0)
        append_llvm_cache(cache);
    return true;
}

/*
 * lldb asks its servers for a debug file before it looks on the disk. It asks for an unstripped
 * executable only when both have failed, so that is what the small file answers. It takes a
 * function that it finds in the DWARF to return void, and then refuses a cast of its result.
 */
bool reach_lldb(struct launch *launch, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer servers = {0};
    CLEANUP(buffer_deinit) struct buffer cache = {0};
    CLEANUP(buffer_deinit) struct buffer script = {0};
    if (!ask_lldb(launch, &servers, &cache))
        return fail(error, ERROR_INVALID, "it lacks the debuginfod settings of lldb 18");
    struct relay relay = {.launch = launch,
                          .servers = buffer_string(&servers),
                          .small_kind = "executable",
                          .finds_by_symbols = true};
    if (!relay_start(&relay, error) || !mirror_folder(buffer_string(&cache), relay.cache, error))
        return false;
    buffer_printf(&script,
                  "settings set " LLDB_SETTINGS ".server-urls %s\n"
                  "settings clear " LLDB_SETTINGS ".cache-path\n"
                  "settings clear " LLDB_SETTINGS ".timeout\n",
                  relay.server.url);
    if (!add_script(launch, "-O", &script, error))
        return false;
    /* With -S it would print each line, and so the secret. */
    char path[PATH_MAX];
    format_array(path, "%s", launch->script);
    return (!strchr(path, '\'') &&
            format_array(launch->script, "command source -s true -- '%s'", path)) ||
           fail(error, ERROR_INVALID, "%s: lldb cannot be given this path", path);
}

bool reach_libdw(struct launch *launch, struct error *error)
{
    struct relay relay = {
        .launch = launch, .servers = getenv("DEBUGINFOD_URLS"), .small_kind = "debuginfo"};
    return relay_start(&relay, error);
}

bool reach_valgrind(struct launch *launch, struct error *error)
{
    if (getpid() == 1)
        return fail(error, ERROR_INVALID,
                    "as process 1, its program would have the relay for a child");
    if (!has_real_program("debuginfod-find"))
        return fail(error, ERROR_NOT_FOUND, "it needs debuginfod-find; install debuginfod");
    return reach_libdw(launch, error);
}
