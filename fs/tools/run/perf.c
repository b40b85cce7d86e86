#include "fs/tools/run/perf.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/tools/printing.h"
#include "fs/tools/run/environment.h"
#include "fs/tools/run/perf_cache.h"
#include "fs/tools/run/programs.h"

#include <fcntl.h>
#include <unistd.h>

#define RECORDING_MAGIC "PERFILE2"

/* perf 6.5 and later kill an addr2line that is silent for a second, and 7 prefers libdw to it. */
#define DEFAULT_SETTINGS "[core]\naddr2line-timeout = 3600000\n[addr2line]\nstyle = addr2line\n"

struct perf_command {
    char **name;       /* such as "report", among the words; it points at NULL if missing */
    char **cache_flag; /* the value of --buildid-dir, or NULL */
};

static struct perf_command parse_command(char **words)
{
    struct perf_command command = {.name = words + 1};
    for (; command.name[0] && command.name[0][0] == '-'; command.name++) {
        const char *flag = command.name[0];
        const bool is_cache = strcmp(flag, "--buildid-dir") == 0;
        if (command.name[1] &&
            (is_cache || strcmp(flag, "--debug") == 0 || strcmp(flag, "--debugfs-dir") == 0 ||
             strcmp(flag, "--debug-file") == 0))
            command.name++;
        if (is_cache)
            command.cache_flag = command.name;
    }
    return command;
}

static bool is_among(const char *word, const char *const *list)
{
    while (*list && strcmp(word, *list) != 0)
        list++;
    return *list != NULL;
}

/* The others must have the user's own cache and settings, because they may write to them. */
static bool only_reads(char *const *words)
{
    static const char *const readers[] = {"report", "annotate", "diff", "top", NULL};
    static const char *const with_modes[] = {"script", "c2c",   "mem",       "sched", "lock",
                                             "kmem",   "kwork", "timechart", NULL};
    static const char *const record[] = {"rec", "reco", "recor", "record", NULL};
    if (!words[0] || !is_among(words[0], with_modes))
        return words[0] && is_among(words[0], readers);
    while (*words && !is_among(*words, record))
        words++;
    return !*words;
}

/* Writes a line that `perf config --list` printed as a file has it. */
static void append_setting(struct buffer *out, struct text key, const char *value)
{
    const char *dot = memrchr(key.data, '.', key.size);
    if (!dot)
        return;
    buffer_printf(out, "[%.*s]\n%.*s = \"", TEXT_ARGUMENTS(text_between(key.data, dot)),
                  TEXT_ARGUMENTS(text_between(dot + 1, key.data + key.size)));
    for (; *value; value++)
        buffer_printf(out, "%s%c", strchr("\"\\", *value) ? "\\" : "", *value);
    buffer_printf(out, "\"\n");
}

/* With PERF_CONFIG set, perf reads no other file. Only perf knows where the system's is. */
static void copy_settings(const struct launch *launch, struct buffer *out,
                          char cache[static PATH_MAX])
{
    CLEANUP(buffer_deinit) struct buffer printed = {0};
    ask_program((const char *[]){launch->program, "config", "--list", NULL}, &printed);
    char *rest = printed.size ? (char *)buffer_string(&printed) : NULL;
    for (const char *line; !printed.failed && (line = strsep(&rest, "\n"));) {
        const char *equals = strchr(line, '=');
        if (starts_with(line, "buildid.dir="))
            format_into(cache, PATH_MAX, "%s", equals + 1);
        else if (equals)
            append_setting(out, text_between(line, equals), equals + 1);
    }
}

/* `perf record --threads` and `--kcore` write a folder. */
static bool is_recording(const char *path)
{
    char inner[PATH_MAX];
    char magic[sizeof RECORDING_MAGIC] = "";
    struct stat status;
    if (format_array(inner, "%s/data", path) && access(inner, F_OK) == 0)
        path = inner;
    CLEANUP(close_descriptor)
    int file =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    return file >= 0 && read_all_at(file, magic, sizeof magic - 1, 0) &&
           strcmp(magic, RECORDING_MAGIC) == 0;
}

static void warn_unreached(const char *reason)
{
    struct error error;
    error_set(&error, ERROR_INVALID, "perf will not name the functions of stripped binaries: %s",
              reason);
    print_complaint(error.message);
}

/* Where the recording has no ID, as with -z or -B, perf goes by that of the file at the path. */
static bool read_own_id(const char *path, struct build_id *id)
{
    CLEANUP(binary_close) struct binary binary;
    struct error error;
    if (!binary_open(&(struct view){0}, path, &(struct slice_selector){0}, &binary, &error))
        return false;
    *id = binary.slice.id;
    if (!id->size && !binary.slice.has_symbols) {
        error_set(&error, ERROR_NOT_FOUND, "%s: perf takes no debug file without a build ID", path);
        print_complaint(error.message);
    }
    return id->size != 0;
}

/* A line of `perf buildid-list`. The kernel and its modules have their names from kallsyms. */
static void add_binary(const struct perf_cache *cache, const char *line)
{
    const struct text digits = {line, strcspn(line, " ")};
    const char *path = line + digits.size + strspn(line + digits.size, " ");
    struct build_id id;
    struct error error;
    if (path[0] != '/' || ends_with(path, ".ko") || strstr(path, ".ko."))
        return;
    if ((build_id_parse(&id, digits) || read_own_id(path, &id)) &&
        !perf_cache_add(cache, path, &id, &error))
        print_complaint(error.message);
}

static bool add_recording(const struct launch *launch, const struct perf_cache *cache,
                          const char *path)
{
    if (!is_recording(path))
        return false;
    CLEANUP(buffer_deinit) struct buffer printed = {0};
    const bool is_forced = launch_has_word(launch, "-f") || launch_has_word(launch, "--force");
    if (!ask_program((const char *[]){launch->program, "buildid-list", "-i", path,
                                      is_forced ? "-f" : NULL, NULL},
                     &printed))
        warn_unreached("`perf buildid-list` cannot read the recording");
    char *rest = printed.size ? (char *)buffer_string(&printed) : NULL;
    for (const char *line; !printed.failed && (line = strsep(&rest, "\n"));)
        add_binary(cache, line);
    return true;
}

/* Each command has flags of its own, so a recording is known by its content. */
static bool add_named_recordings(const struct launch *launch, const struct perf_cache *cache,
                                 char *const *words)
{
    bool has_one = false;
    for (; *words; words++) {
        const char *word = *words;
        if (starts_with(word, "--") && strchr(word, '='))
            word = strchr(word, '=') + 1;
        else if (starts_with(word, "-i"))
            word += strlen("-i");
        has_one |= word[0] && add_recording(launch, cache, word);
    }
    return has_one;
}

static bool reads_pipe(const struct launch *launch)
{
    struct stat status;
    return launch_has_word(launch, "-") || launch_has_word(launch, "-i-") ||
           launch_has_word(launch, "--input=-") ||
           (fstat(STDIN_FILENO, &status) == 0 && S_ISFIFO(status.st_mode));
}

/* Why perf's binaries cannot be known beforehand, or NULL once they are added. */
static const char *add_recordings(const struct launch *launch, const struct perf_cache *cache,
                                  char *const *words)
{
    const bool is_diff = strcmp(words[0], "diff") == 0;
    if (strcmp(words[0], "top") == 0)
        return "`perf top` has no recording that lists them";
    for (char *const *word = words; *word; word++)
        if (starts_with(*word, "--symfs"))
            return "with --symfs it looks only there";
    const bool has_named = add_named_recordings(launch, cache, words + 1);
    if (!has_named && !is_diff && reads_pipe(launch))
        return "it reads a pipe; record to a file";
    if (!has_named || is_diff)
        add_recording(launch, cache, "perf.data");
    if (!has_named && is_diff)
        add_recording(launch, cache, "perf.data.old");
    return NULL;
}

/* Called by a path, perf puts its own folder first in PATH, and so finds /usr/bin/addr2line. */
static bool hide_own_folder(struct launch *launch, struct error *error)
{
    char path[PATH_MAX];
    if (!strchr(launch->program, '/') || !absolute_path(launch->program, path))
        return true;
    return put_behind_stand_ins(path_directory(path), error) &&
           replace_word(launch->words, path_basename(launch->program), error);
}

bool reach_perf(struct launch *launch, struct error *error)
{
    const struct perf_command command = parse_command(launch->words);
    if (!only_reads(command.name))
        return true;
    char own[PATH_MAX];
    const char *home = getenv("HOME");
    format_array(own, "%s%s.debug", home ?: "", home ? "/" : "");
    CLEANUP(buffer_deinit) struct buffer settings = {0};
    buffer_printf(&settings, DEFAULT_SETTINGS);
    copy_settings(launch, &settings, own);
    struct perf_cache cache = {.modules = launch->modules,
                               .own = command.cache_flag ? *command.cache_flag : own};
    if (!launch_attend(launch, NULL, error))
        return false;
    format_array(cache.path, "%s/cache", launch->folder);
    append_setting(&settings, text_of("buildid.dir"), cache.path);
    if (!mirror_folder(cache.own, cache.path, error) ||
        !launch_write_script(launch, &settings, error))
        return false;
    const char *obstacle = add_recordings(launch, &cache, command.name);
    if (obstacle)
        warn_unreached(obstacle);
    return hide_own_folder(launch, error) &&
           (!command.cache_flag || replace_word(command.cache_flag, cache.path, error)) &&
           (setenv("PERF_CONFIG", launch->script, true) == 0 || fail_memory(error));
}
