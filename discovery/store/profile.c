#include "discovery/store/profile.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "discovery/store/address.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <ini.h>

#define MAX_FILE_SIZE (16 * MIB)
#define BLANKS " \t"

struct reading {
    const char *name;
    bool is_config; /* whose sections are "profile NAME" */
    char *rest, *line;
    const char *section;
    json_t *profile;
};

/*
 * inih's lines are shorter than a session token, and its sections shorter than a profile's name. It
 * gets the lines' starts, and both come from here.
 */
static char *next_line(char *out, int size, void *context)
{
    struct reading *reading = context;
    char *line = strsep(&reading->rest, "\n");
    if (!line)
        return NULL;
    reading->line = line + strspn(line, BLANKS);
    format_into(out, (size_t)size / 2, "%s", reading->line);
    char *start = reading->line + strspn(reading->line, BYTE_ORDER_MARK);
    char *end = strchr(start, ']');
    if (*start == '[' && end) {
        *end = 0;
        reading->section = start + 1;
        out[0] = 0;
    }
    return out;
}

static bool is_wanted(const struct reading *reading)
{
    const char *section = reading->section ?: "";
    if (reading->is_config && starts_with(section, "profile ")) {
        section += strlen("profile ");
        section += strspn(section, BLANKS);
    } else if (reading->is_config && strcmp(section, "default") != 0) {
        return false;
    }
    return strcmp(section, reading->name) == 0;
}

static int on_setting(void *context, const char *section, const char *name, const char *start)
{
    const struct reading *reading = context;
    const char *value = strpbrk(reading->line, "=:");
    char key[INI_MAX_LINE];
    (void)section;
    (void)start;
    if (!format_array(key, "%s", name) || !value || !is_wanted(reading))
        return true;
    for (char *at = key; *at; at++)
        *at = (char)tolower((uint8_t)*at);
    value += 1 + strspn(value + 1, BLANKS);
    size_t size = strlen(value);
    while (size && isspace((uint8_t)value[size - 1]))
        size--;
    return json_object_set_new(reading->profile, key, json_stringn_nocheck(value, size)) == 0;
}

static bool add_file(struct reading reading, const char *variable, const char *usual,
                     struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer path = {0};
    CLEANUP(buffer_deinit) struct buffer text = {0};
    const char *given = aws_variable(variable);
    const char *name = given ?: usual;
    const char *home = aws_variable("HOME");
    const bool is_at_home = starts_with(name, "~/");
    if (is_at_home && !home)
        return true;
    buffer_printf(&path, "%s%s", is_at_home ? home : "", name + is_at_home);
    /* A service often has a HOME that it may not enter. */
    if (!read_file(AT_FDCWD, buffer_string(&path), MAX_FILE_SIZE, &text))
        return errno == ENOENT || errno == ENOTDIR || (errno == EACCES && !given) ||
               fail_errno(error, "%s: cannot read", buffer_string(&path));
    reading.rest = (char *)text.data;
    const int line = ini_parse_stream(next_line, &reading, on_setting, &reading);
    return line == 0 || fail(error, ERROR_DAMAGED, "%s: line %d is no [section] and no setting",
                             buffer_string(&path), line);
}

json_t *profile_read(struct error *error)
{
    json_auto_t *profile = json_object();
    const struct reading keys = {.name = aws_variable("AWS_PROFILE") ?: "default",
                                 .profile = profile};
    struct reading config = keys;
    config.is_config = true;
    if (!add_file(config, "AWS_CONFIG_FILE", "~/.aws/config", error) ||
        !add_file(keys, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", error))
        return NULL;
    if (json_object_size(profile) || (profile && strcmp(keys.name, "default") == 0))
        return json_incref(profile);
    error_set(error, ERROR_DAMAGED,
              "AWS_PROFILE is %s, of which no readable config or credentials file says anything",
              keys.name);
    return NULL;
}

const char *profile_setting(const json_t *profile, const char *name)
{
    const char *value = json_string_value(json_object_get(profile, name));
    return value && value[0] ? value : NULL;
}
