#include "fs/resolve/common/discretion.h"

#include "convert/base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool may_end_name(char letter)
{
    return isalnum((unsigned char)letter) || !isascii(letter) || strchr("._-+", letter);
}

/* NULL if there is none. The slashes of "usr/bin" and "Input/output" begin nothing. */
static char *find_first_path(char *message)
{
    char *slash = strchr(message, '/');
    while (slash && slash > message && may_end_name(slash[-1]))
        slash = strchr(slash + 1, '/');
    if (!slash || slash == message || slash[-1] != ':')
        return slash;
    char *scheme = slash - 1;
    while (scheme > message && isalnum((unsigned char)scheme[-1]))
        scheme--;
    return scheme;
}

/* The slashes in these phrases of libc's and libcurl's end no path. */
static bool is_in_known_phrase(const char *message, const char *slash)
{
    static const char *const phrases[] = {"Input/output error", "to disk/application", "SSL/TLS"};
    for (size_t i = 0; i < COUNT_OF(phrases); i++) {
        const size_t before = strcspn(phrases[i], "/");
        if ((size_t)(slash - message) >= before && starts_with(slash - before, phrases[i]))
            return true;
    }
    return false;
}

void hide_folders(char *message)
{
    char *start = find_first_path(message);
    if (!start)
        return;
    const char *last = strrchr(start, '/');
    if (is_in_known_phrase(start, last))
        last = memrchr(start, '/', (size_t)(last - start));
    const char *name = last + 1;
    memmove(start, name, strlen(name) + 1);
}

void hide_folders_in_json(json_t *json)
{
    const char *key = NULL;
    size_t index = 0;
    json_t *part = NULL;
    json_object_foreach (json, key, part)
        hide_folders_in_json(part);
    json_array_foreach (json, index, part)
        hide_folders_in_json(part);
    if (!json_is_string(json))
        return;
    char *text = strdup(json_string_value(json));
    if (text)
        hide_folders(text);
    json_string_set_nocheck(json, text ?: "");
    free(text);
}
