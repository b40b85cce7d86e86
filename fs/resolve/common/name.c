#include "fs/resolve/common/name.h"

#include "convert/base/text.h"

#include <ctype.h>
#include <strings.h>

static bool is_dots(const char *data, size_t size)
{
    return size <= 2 && strspn(data, ".") >= size;
}

static bool strip(struct text *stem, const char *suffix)
{
    const size_t size = strlen(suffix);
    if (stem->size < size || strncasecmp(stem->data + stem->size - size, suffix, size) != 0 ||
        is_dots(stem->data, stem->size - size))
        return false;
    stem->size -= size;
    return true;
}

struct name name_parse(const char *entry)
{
    struct name name = {.stem = text_of(entry)};
    if (strip(&name.stem, ".info"))
        name.form = FORM_INFO;
    else if (strip(&name.stem, ".txt"))
        name.form = FORM_TEXT;
    else if (ends_with_any_case(entry, ".gsym.json") && strip(&name.stem, ".json"))
        name.form = FORM_REPORT;
    if (name.form <= FORM_INFO && strip(&name.stem, ".gsym.debug"))
        name.form = name.form ?: FORM_SMALL;
    else if (strip(&name.stem, ".gsym"))
        name.form = name.form ?: FORM_GSYM;
    else
        name.is_short = name.form != FORM_PLAIN;
    if (!build_id_parse(&name.id, name.stem))
        name.id.size = 0;
    return name;
}

size_t name_split_arch(const char *stem, char arch[ARCH_NAME_SIZE])
{
    static const char *const families[] = {"arm", "x86_64", "i386", "ppc"};
    const char *last = path_basename(stem);
    const char *dot = strrchr(last, '.');
    if (!dot || is_dots(last, (size_t)(dot - last)) ||
        !format_into(arch, ARCH_NAME_SIZE, "%s", dot + 1))
        return 0;
    for (char *letter = arch; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : tolower((unsigned char)*letter));
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (starts_with(arch, families[i]))
            return (size_t)(dot - stem);
    return 0;
}
