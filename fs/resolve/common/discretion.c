#include "fs/resolve/common/discretion.h"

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

void hide_folders(char *message)
{
    char *start = find_first_path(message);
    if (!start)
        return;
    const char *name = strrchr(start, '/') + 1;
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
