#include "fs/tools/symbolizer/query.h"

#include "convert/base/text.h"

#include <ctype.h>
#include <errno.h>

#define BLANKS " \t\r\n"

enum { BINARY = 2, OCTAL = 8 };

bool parse_llvm_number(const char *word, uint64_t *number)
{
    const int base = starts_with(word, "0b") ? BINARY : starts_with(word, "0o") ? OCTAL : 0;
    const char *digits = base ? word + strlen("0b") : word;
    char *end = NULL;
    errno = 0;
    *number = strtoull(digits, &end, base);
    return isdigit((unsigned char)digits[0]) && !*end && errno == 0;
}

static bool take_prefix(char **rest, const char *prefix)
{
    *rest += strspn(*rest, BLANKS);
    if (!starts_with(*rest, prefix))
        return false;
    *rest += strlen(prefix);
    return true;
}

/* NULL if a quote is not closed. */
static char *take_word(char **rest)
{
    char *word = *rest + strspn(*rest, BLANKS);
    const bool is_quoted = word[0] == '"' || word[0] == '\'';
    char *end = is_quoted ? strchr(word + 1, word[0]) : word + strcspn(word, BLANKS);
    if (!end)
        return NULL;
    *rest = end + (*end != 0);
    *end = 0;
    return word + is_quoted;
}

static void parse_place(char *word, bool is_addr2line, struct symbolizer_query *query)
{
    query->has_address = is_addr2line ? parse_address(text_of(word), &query->address)
                                      : parse_llvm_number(word, &query->address);
    if (query->has_address)
        return;
    char *plus = strrchr(word, '+');
    if (plus && plus > word && parse_llvm_number(plus + 1, &query->offset))
        *plus = 0;
    else
        query->offset = 0;
    query->symbol = word;
}

bool query_parse(char *line, bool names_module, bool is_addr2line, struct symbolizer_query *query,
                 struct error *error)
{
    *query = (struct symbolizer_query){.module = ""};
    if (take_prefix(&line, "DATA "))
        query->kind = QUERY_DATA;
    else if (take_prefix(&line, "FRAME "))
        query->kind = QUERY_FRAME;
    else
        take_prefix(&line, "CODE ");
    if (names_module) {
        query->is_id = !take_prefix(&line, "FILE:") && take_prefix(&line, "BUILDID:");
        query->module = take_word(&line) ?: "";
        if (!query->module[0])
            return fail(error, ERROR_INVALID, "it names no module");
    }
    char *word = take_word(&line);
    if (!word || !word[0])
        return fail(error, ERROR_INVALID, "it has no address");
    if (!is_addr2line && line[strspn(line, BLANKS)])
        return fail(error, ERROR_INVALID, "it has too many words; a path with spaces needs quotes");
    parse_place(word, is_addr2line, query);
    return true;
}
