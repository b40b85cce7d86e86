#include "fs/cli/options.h"

#include "convert/base/text.h"
#include "fs/cli/suggest.h"

#include <ctype.h>
#include <inttypes.h>
#include <libiberty/libiberty.h>
#include <strings.h>

enum { MAX_COUNT = 4096, MAX_SECONDS = 1000000000, HELP_COLUMN = 28 };

#define EACH_OPTION(row, wanted)                                                                   \
    for (const struct option_row *(row) = option_table; (row)->help; (row)++)                      \
        if ((row)->groups & (wanted))

static bool apply_mount_list(struct options *options, uint32_t groups, const char *list,
                             struct error *error);

/* A plain decimal number, with what follows it in `rest`. Negative if there is none. */
static double parse_number(const char *text, const char **rest)
{
    char *end = NULL;
    const double value = strtod(text, &end);
    *rest = end + strspn(end, " ");
    return end > text && (size_t)(end - text) == strspn(text, "0123456789.") ? value : -1;
}

static bool parse_size(const char *text, uint64_t *size)
{
    static const char units[] = "KMGT";
    const char *rest = NULL;
    double value = parse_number(text, &rest);
    const char *unit = rest[0] ? strchr(units, toupper((unsigned char)rest[0])) : NULL;
    if (unit) {
        value *= (double)(KIB << 10 * (unit - units));
        rest += 1 + (tolower((unsigned char)rest[1]) == 'i');
    }
    if ((rest[0] && strcasecmp(rest, "B") != 0) || value < 1 || value >= (double)(INT64_MAX / 2))
        return false;
    *size = (uint64_t)value;
    return true;
}

bool parse_age(const char *text, double *seconds)
{
    enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR, WEEK = 7 * DAY };
    static const struct {
        const char *word;
        uint32_t seconds;
    } units[] = {
        {"seconds", 1}, {"minutes", MINUTE}, {"hours", HOUR}, {"days", DAY}, {"weeks", WEEK}};
    const char *unit = NULL;
    const double number = parse_number(text, &unit);
    /* To many, M means months. */
    if (number < 0 || !unit[0] || strcmp(unit, "M") == 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        *seconds = MIN(number * units[i].seconds, (double)INT32_MAX);
        if (strncasecmp(unit, units[i].word, strlen(unit)) == 0)
            return true;
    }
    return false;
}

static bool parse_choice(const char *text, const char *choices, uint32_t *choice)
{
    for (*choice = 1; *choices; ++*choice) {
        const size_t size = strcspn(choices, "|");
        if (strlen(text) == size && strncasecmp(text, choices, size) == 0)
            return true;
        choices += size + (choices[size] != 0);
    }
    return false;
}

/* Returns what the value should have been, or NULL if it was that. */
static const char *store(const struct option_row *row, void *field, const char *value)
{
    const char *rest = NULL;
    const double number = parse_number(value, &rest);
    switch (row->type) {
    case OPTION_TEXT:
        free(*(char **)field);
        *(char **)field = strdup(value);
        return value[0] ? NULL : row->argument;
    case OPTION_LIST:
        return value[0] && string_list_add(field, text_of(value)) ? NULL : row->argument;
    case OPTION_COUNT:
        if (rest[0] || number < 0 || number > MAX_COUNT || strchr(value, '.'))
            return "a whole number up to 4096";
        *(uint32_t *)field = (uint32_t)number;
        return NULL;
    case OPTION_SIZE:
        return parse_size(value, field) ? NULL : "a size such as 500M or 10G";
    case OPTION_SECONDS:
        *(double *)field = number;
        return number >= 0 && number <= MAX_SECONDS && (!rest[0] || strcmp(rest, "s") == 0)
                   ? NULL
                   : "a number of seconds";
    default:
        return parse_choice(value, row->argument, field) ? NULL : row->argument;
    }
}

static bool apply(struct options *options, uint32_t groups, const struct option_row *row,
                  const char *value, struct error *error)
{
    void *field = (uint8_t *)options + row->offset;
    /* Of the two, the later counts. */
    options->service.no_cache &= field != &options->service.cache;
    options->has_server_flags |= row->name && row->groups & FOR_SERVER && row->groups != UINT32_MAX;
    if (row->type == OPTION_SWITCH) {
        *(bool *)field = true;
        return !value || fail(error, ERROR_INVALID, "--%s takes no value", row->name);
    }
    if (!value)
        return fail(error, ERROR_INVALID, "%s%s needs a value: %s", row->name ? "--" : "-o",
                    row->name ?: "", row->argument);
    if (row->type == OPTION_MOUNT_LIST)
        return apply_mount_list(options, groups, value, error);
    const char *wanted = store(row, field, value);
    return !wanted ||
           fail(error, ERROR_INVALID, "--%s needs %s, not \"%s\"", row->name, wanted, value);
}

/* `word` is NAME or NAME=VALUE, and followed `dashes`. Mount options often have underscores. */
static const struct option_row *find_by_name(uint32_t groups, const char *dashes, const char *word,
                                             struct error *error)
{
    char name[64];
    format_array(name, "%.*s", (int)strcspn(word, "="), word);
    for (char *letter = name; *letter; letter++)
        *letter = (char)(*letter == '_' ? '-' : tolower((unsigned char)*letter));
    struct suggestion suggestion = {.word = name};
    EACH_OPTION (row, groups) {
        if (row->name && strcmp(row->name, name) == 0)
            return row;
        if (row->name)
            suggestion_consider(&suggestion, row->name);
    }
    error_set(error, ERROR_INVALID, "unknown option %s%.*s", dashes, (int)strcspn(word, "="), word);
    if (suggestion.best)
        error_set(error, ERROR_INVALID, "%s; did you mean %s%s?", error->message, dashes,
                  suggestion.best);
    return NULL;
}

static const char *value_in(const char *word)
{
    return strchr(word, '=') ? strchr(word, '=') + 1 : NULL;
}

/* mount(8) adds these. The mount is always ro, nosuid and nodev. */
static bool is_generic_mount_option(const char *word)
{
    static const char *const names[] = {
        "",         "defaults",   "rw",       "ro",          "dev",       "nodev",
        "suid",     "nosuid",     "exec",     "noexec",      "atime",     "noatime",
        "relatime", "nodiratime", "async",    "auto",        "noauto",    "nofail",
        "user",     "users",      "nouser",   "_netdev",     "owner",     "group",
        "sync",     "dirsync",    "lazytime", "strictatime", "norelatime"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(word, names[i]) == 0)
            return true;
    return starts_with(word, "x-") || starts_with(word, "user=") || starts_with(word, "comment=");
}

static bool apply_mount_list(struct options *options, uint32_t groups, const char *list,
                             struct error *error)
{
    CLEANUP(free_string) char *copy = strdup(list);
    char *rest = copy;
    for (const char *word; (word = strsep(&rest, ","));) {
        if (is_generic_mount_option(word))
            continue;
        const struct option_row *row = find_by_name(groups, "-o ", word, error);
        if (!row || !apply(options, groups, row, value_in(word), error))
            return false;
    }
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the analyzer does not know CLEANUP. */
    return true;
}

static const struct option_row *find_by_letter(uint32_t groups, const char *word,
                                               const char *letter, struct error *error)
{
    EACH_OPTION (row, groups)
        if (row->letter == *letter)
            return row;
    error_set(error, ERROR_INVALID, "unknown option -%c in %s", *letter, word);
    return NULL;
}

/* Takes the option at `*next`, and its value if that is the next argument. */
static bool take_option(struct options *options, uint32_t groups, char *const **next,
                        struct error *error)
{
    const char *word = *(*next)++;
    const bool is_long = word[1] == '-';
    /* LLVM's tools take long options with one dash. */
    if (!is_long && find_by_name(groups, "-", word + 1, error))
        return fail(error, ERROR_INVALID, "unknown option %s; did you mean -%s?", word, word);
    for (const char *letter = word + 1; *letter; letter++) {
        const struct option_row *row = is_long ? find_by_name(groups, "--", word + 2, error)
                                               : find_by_letter(groups, word, letter, error);
        if (!row)
            return false;
        const bool takes_value = row->type != OPTION_SWITCH;
        const char *value = is_long ? value_in(word) : takes_value && letter[1] ? letter + 1 : NULL;
        if (takes_value && !value && **next && !starts_with(**next, "--"))
            value = *(*next)++;
        if (!apply(options, groups, row, value, error))
            return false;
        if (is_long || takes_value)
            break;
    }
    return true;
}

static bool take_arguments(struct options *options, uint32_t groups, char *const *arguments,
                           struct error *error)
{
    for (bool are_options_over = false; *arguments;) {
        const char *word = *arguments;
        if (are_options_over || word[0] != '-' || !word[1]) {
            if (!string_list_add(&options->operands, text_of(*arguments++)))
                return fail_memory(error);
            are_options_over |= (groups & FOR_RUN) != 0;
        } else if (strcmp(word, "--") == 0) {
            are_options_over = true;
            arguments++;
        } else if (!take_option(options, groups, &arguments, error)) {
            return false;
        }
    }
    return true;
}

static bool take_handed_on(struct options *options, uint32_t groups, struct error *error)
{
    const char *variable = groups & FOR_MODULES ? getenv(OPTIONS_VARIABLE) : NULL;
    if (!variable || !variable[strspn(variable, " \t\n")])
        return true;
    char **words = buildargv(variable);
    const bool is_taken = take_arguments(options, FOR_GUEST, words, error);
    freeargv(words);
    return (is_taken && (options->operands.count == 0 ||
                         fail(error, ERROR_INVALID, "it takes only options"))) ||
           fail_in(error, OPTIONS_VARIABLE);
}

static bool is_url(const char *value)
{
    return value && (strstr(value, "://") || strcmp(value, "system") == 0);
}

size_t options_count_own_words(uint32_t groups, char *const *arguments)
{
    struct error ignored;
    const char *word = arguments[0];
    const struct option_row *row =
        starts_with(word, "--") ? find_by_name(groups, "--", word + 2, &ignored) : NULL;
    if (!row || row->groups == UINT32_MAX ||
        (groups & FOR_SYMBOLIZER && strcmp(row->name, "debuginfod") == 0 &&
         !is_url(value_in(word) ?: arguments[1])))
        return 0;
    return row->type == OPTION_SWITCH || value_in(word) || !arguments[1] ? 1 : 2;
}

bool options_parse(struct options *options, uint32_t groups, char *const *arguments,
                   struct error *error)
{
    *options = (struct options){
        .service = {.sources.miss_ttl = DEFAULT_MISS_TTL,
                    .sources.fallback_wait = groups & FOR_WAITING ? DEFAULT_FALLBACK_WAIT : 0,
                    .max_wait = DEFAULT_MAX_WAIT,
                    .max_job_time = DEFAULT_JOB_TIME}};
    if (!take_handed_on(options, groups, error) ||
        !take_arguments(options, groups, arguments, error))
        return false;
    const struct service_settings *service = &options->service;
    if (service->output.no_dwarf && service->output.no_symbols)
        return fail(error, ERROR_INVALID,
                    "--no-dwarf and --no-symbols together leave nothing to convert");
    const struct listen_settings *listen = &service->listen;
    if (!listen->address && (listen->token_file || listen->upload_token_file || listen->is_public ||
                             listen->max_connections || listen->max_idle || listen->max_body))
        return fail(error, ERROR_INVALID, "the flags for HTTP need --listen");
    return !service->remote_write || service->sources.remote ||
           fail(error, ERROR_INVALID, "--remote-write needs --remote");
}

void options_deinit(struct options *options)
{
    EACH_OPTION (row, UINT32_MAX) {
        void *field = (uint8_t *)options + row->offset;
        if (row->type == OPTION_TEXT) {
            free(*(char **)field);
            *(char **)field = NULL;
        }
        if (row->type == OPTION_LIST)
            string_list_deinit(field);
    }
    string_list_deinit(&options->operands);
}

static struct text choice_word(const char *choices, uint32_t choice)
{
    while (--choice)
        choices += strcspn(choices, "|") + 1;
    return (struct text){choices, strcspn(choices, "|")};
}

void options_spell(const struct options *options, uint32_t groups, struct buffer *out)
{
    EACH_OPTION (row, groups) {
        const void *field = (const uint8_t *)options + row->offset;
        if (row->type == OPTION_SWITCH && *(const bool *)field)
            buffer_printf(out, "--%s%c", row->name, 0);
        if (row->type == OPTION_TEXT && *(char *const *)field)
            buffer_printf(out, "--%s=%s%c", row->name, *(char *const *)field, 0);
        if (row->type == OPTION_LIST)
            VECTOR_EACH (item, (const string_list *)field)
                buffer_printf(out, "--%s=%s%c", row->name, *item, 0);
        if (row->type == OPTION_COUNT && *(const uint32_t *)field)
            buffer_printf(out, "--%s=%u%c", row->name, *(const uint32_t *)field, 0);
        if (row->type == OPTION_SIZE && *(const uint64_t *)field)
            buffer_printf(out, "--%s=%" PRIu64 "%c", row->name, *(const uint64_t *)field, 0);
        if (row->type == OPTION_SECONDS)
            buffer_printf(out, "--%s=%.9f%c", row->name, *(const double *)field, 0);
        if (row->type == OPTION_CHOICE && *(const uint32_t *)field)
            buffer_printf(out, "--%s=%.*s%c", row->name,
                          TEXT_ARGUMENTS(choice_word(row->argument, *(const uint32_t *)field)), 0);
    }
}

void options_print_help(uint32_t groups, FILE *out)
{
    EACH_OPTION (row, groups) {
        int width = fprintf(out, "  ");
        if (row->letter)
            width += fprintf(out, "-%c%s", row->letter, row->name ? ", " : "");
        if (row->name)
            width += fprintf(out, "--%s", row->name);
        if (row->argument)
            width += fprintf(out, " %s", row->argument);
        fprintf(out, "%*s%s\n", MAX(HELP_COLUMN - width, 2), "", row->help);
    }
}

void options_print_names(uint32_t groups, FILE *out)
{
    EACH_OPTION (row, groups)
        if (row->name)
            fprintf(out, "--%s\n", row->name);
}

bool parse_process(const char *text, pid_t *process, struct error *error)
{
    enum { DECIMAL = 10 };
    char *end = NULL;
    const long number = strtol(text, &end, DECIMAL);
    *process = (pid_t)number;
    return (!*end && number > 0 && number <= INT32_MAX) ||
           fail(error, ERROR_INVALID, "--pid needs the number of a process, not \"%s\"", text);
}
