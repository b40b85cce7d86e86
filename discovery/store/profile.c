#include "discovery/store/profile.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "discovery/store/address.h"
#include "discovery/store/ini.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <unistd.h>

#define MAX_FILE_SIZE (16 * MIB)

static bool is_word(struct text text, const char *word)
{
    return text.size == strlen(word) && memcmp(text.data, word, text.size) == 0;
}

static bool is_word_in_any_case(struct text text, const char *word)
{
    return text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
}

static bool is_name(struct text written, const char *name)
{
    return is_word(written, name) || ini_spells(written, name);
}

/*
 * The last section that is titled `KIND NAME` or `bare`, either of which may be NULL. As in
 * botocore, it inherits from [DEFAULT].
 */
static json_t *find_section(json_t *sections, const char *kind, const char *name, const char *bare)
{
    const char *key;
    json_t *section, *found = NULL;
    json_object_foreach (sections, key, section) {
        const struct ini_title title = ini_split_title(key);
        if ((kind && is_word(title.kind, kind) && is_name(title.name, name)) ||
            (bare && is_word(title.whole, bare)))
            found = section;
    }
    json_object_update_missing(found, json_object_get(sections, "DEFAULT"));
    return found;
}

static bool resembles(struct ini_title title, const char *name)
{
    return is_word_in_any_case(title.whole, name) || ini_spells(title.whole, name) ||
           (is_word_in_any_case(title.kind, "profile") && is_name(title.name, name));
}

static bool has_swallowed_endpoint(json_t *section)
{
    const char *name;
    json_t *setting;
    json_object_foreach (section, name, setting) {
        const char *value = json_string_value(setting) ?: "";
        if (strcasestr(value, "\nendpoint_url") || strcasestr(value, "\nservices"))
            return true;
    }
    return false;
}

static void look_for_strays(struct profile *profile, const struct profile_file *file)
{
    const char *key;
    json_t *section;
    json_object_foreach (file->sections, key, section) {
        const bool has_endpoint =
            json_object_get(section, "endpoint_url") || json_object_get(section, "services");
        const bool is_used =
            file->settings && (section == file->settings || strcmp(key, "DEFAULT") == 0);
        if (has_endpoint && !is_used && resembles(ini_split_title(key), profile->name))
            error_set(&profile->doubt, ERROR_DAMAGED,
                      "%s: [%s] names an endpoint, but is not the section of the profile %s, which "
                      "is the last [profile %s] of the config or [%s] of the credentials",
                      file->path, key, profile->name, profile->name, profile->name);
        if (has_swallowed_endpoint(section))
            error_set(&profile->doubt, ERROR_DAMAGED,
                      "%s: an indented endpoint_url or services in [%s] is part of the value above "
                      "it: remove the indent",
                      file->path, key);
    }
}

/* A service often has a HOME that it may not enter. */
static bool is_absent(const char *path, bool is_given, int number)
{
    return number == ENOENT || number == ENOTDIR ||
           (number == EACCES && !is_given && access(path, F_OK) != 0);
}

static bool read_sections(struct profile_file *file, const char *given, const char *usual,
                          struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    const char *name = given ?: usual;
    const char *home = aws_variable("HOME");
    const bool is_at_home = starts_with(name, "~/");
    if (!format_array(file->path, "%s%s", is_at_home ? home ?: "~" : "", name + is_at_home))
        return fail(error, ERROR_LIMIT, "the path is too long: %s", file->path);
    if (is_at_home && !home)
        return true;
    if (!read_file(AT_FDCWD, file->path, MAX_FILE_SIZE, &text)) {
        struct error failure;
        error_set_errno(&failure, "%s: cannot read", file->path);
        return is_absent(file->path, given, failure.number) ||
               fail(error, failure.kind, "%s", failure.message);
    }
    file->sections = ini_parse(buffer_text(&text), error);
    return file->sections || fail_in(error, file->path);
}

bool profile_init(struct profile *profile, struct error *error)
{
    const char *variable = aws_variable("AWS_PROFILE") ? "AWS_PROFILE" : "AWS_DEFAULT_PROFILE";
    const char *name = aws_variable(variable) ?: "default";
    const char *given_config = aws_variable("AWS_CONFIG_FILE");
    struct profile_file *config = &profile->config, *credentials = &profile->credentials;
    profile->name = name;
    profile->is_named = aws_variable(variable);
    if (!read_sections(config, given_config, "~/.aws/config", error) ||
        !read_sections(credentials, aws_variable("AWS_SHARED_CREDENTIALS_FILE"),
                       "~/.aws/credentials", error))
        return false;
    const bool is_default = strcmp(name, "default") == 0;
    config->settings = find_section(config->sections, "profile", name, is_default ? name : NULL);
    credentials->settings = find_section(credentials->sections, NULL, NULL, name);
    if (given_config && !config->sections)
        error_set(&profile->doubt, ERROR_DAMAGED, "%s: AWS_CONFIG_FILE names it, but it is missing",
                  config->path);
    look_for_strays(profile, config);
    look_for_strays(profile, credentials);
    return config->settings || credentials->settings || is_default ||
           fail(error, ERROR_DAMAGED,
                "%s is %s, but there is no [profile %s] in %s and no [%s] in %s", variable, name,
                name, config->path, name, credentials->path);
}

void profile_deinit(struct profile *profile)
{
    json_decref(profile->credentials.sections);
    json_decref(profile->config.sections);
}

const struct profile_file *profile_source(const struct profile *profile, const char *name)
{
    return json_object_get(profile->credentials.settings, name) ? &profile->credentials
                                                                : &profile->config;
}

const char *profile_setting(const struct profile *profile, const char *name)
{
    return member_text(profile_source(profile, name)->settings, name);
}

json_t *profile_services(const struct profile *profile, const char *name)
{
    return find_section(profile->config.sections, "services", name, NULL);
}

const char *member_text(const json_t *object, const char *name)
{
    const char *value = json_string_value(json_object_get(object, name));
    return value && value[0] ? value : NULL;
}
