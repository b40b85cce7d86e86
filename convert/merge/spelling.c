#include "convert/merge/spelling.h"

#include "convert/base/text.h"

#include <ctype.h>

enum { MAX_STEM_SIZE = 240, MAX_SEARCHED_SIZE = 4096 };

static bool is_rust_v0(const char *name)
{
    return starts_with(name, "_RN") || starts_with(name, "_RI");
}

bool is_mangled(const char *name)
{
    return starts_with(name, "_Z") || starts_with(name, "$s") || starts_with(name, "$S") ||
           is_rust_v0(name);
}

bool symbol_has_scope(const char *symbol)
{
    return starts_with(symbol, "_ZN") || starts_with(symbol, "_ZZ") || is_rust_v0(symbol);
}

bool symbol_spells(const char *symbol, const char *name)
{
    if (!is_mangled(symbol))
        return false;
    name += name[0] == '~';
    size_t stem = 0;
    while (stem < MAX_STEM_SIZE && name[stem] && name[stem] != '<')
        stem++;
    const char *separator = is_rust_v0(symbol) && name[0] == '_' ? "_" : "";
    char spelling[MAX_STEM_SIZE + sizeof "240_"];
    return stem && format_array(spelling, "%zu%s%.*s", stem, separator, (int)stem, name) &&
           memmem(symbol, strnlen(symbol, MAX_SEARCHED_SIZE), spelling, strlen(spelling));
}

bool is_coded_name(const char *name)
{
    if (!starts_with(name, "operator"))
        return name[0] == '{' || starts_with(name, "__ct_") || starts_with(name, "__dt_");
    const unsigned char next = (unsigned char)name[strlen("operator")];
    return next && next != '_' && !isalnum(next);
}

bool symbol_is_of(const char *symbol, const char *name)
{
    const size_t size = strnlen(name, MAX_SEARCHED_SIZE);
    if (strncmp(symbol, name, size) == 0)
        return size == MAX_SEARCHED_SIZE || strchr(".@", symbol[size]);
    const char *arguments = memchr(name, '<', size);
    const char *colon = memrchr(name, ':', arguments ? (size_t)(arguments - name) : size);
    return symbol_spells(symbol, colon ? colon + 1 : name);
}
