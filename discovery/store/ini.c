#include "discovery/store/ini.h"

#include "convert/base/text.h"

#include <ctype.h>

#define BLANKS " \t\f\v"
#define COMMENT_MARKS "#;"
#define QUOTES "\"'"

struct parser {
    json_t *sections, *section;
    json_t *nested;            /* under the open setting, or NULL */
    struct buffer name, value; /* of the open setting; there is none if the name is empty */
    size_t indent;             /* of its first line */
};

static void parser_deinit(struct parser *parser)
{
    json_decref(parser->sections);
    json_decref(parser->nested);
    buffer_deinit(&parser->name);
    buffer_deinit(&parser->value);
}

static struct text before(struct text text, size_t offset)
{
    return (struct text){text.data, offset};
}

static struct text from(struct text text, size_t offset)
{
    return (struct text){text.data + offset, text.size - offset};
}

static bool is_among(struct text text, size_t offset, const char *set)
{
    return offset < text.size && strchr(set, text.data[offset]);
}

/* The offset of the first character of the set, or the text's size. */
static size_t find_any(struct text text, const char *set)
{
    size_t offset = 0;
    while (offset < text.size && !is_among(text, offset, set))
        offset++;
    return offset;
}

static struct text skip_blanks(struct text text)
{
    while (is_among(text, 0, BLANKS))
        text = from(text, 1);
    return text;
}

static struct text trim(struct text text)
{
    text = skip_blanks(text);
    while (text.size && is_among(text, text.size - 1, BLANKS))
        text.size--;
    return text;
}

static bool is_empty_or_comment(struct text text)
{
    text = skip_blanks(text);
    return text.size == 0 || is_among(text, 0, COMMENT_MARKS);
}

/* The offset of the quote that closes the one at `offset`, or `offset` if there is no such pair. */
static size_t skip_quoted(struct text text, size_t offset)
{
    if (!is_among(text, offset, QUOTES))
        return offset;
    const char *end = memchr(text.data + offset + 1, text.data[offset], text.size - offset - 1);
    return end ? (size_t)(end - text.data) : offset;
}

/* A comment starts after a blank, outside quotes. A password may start with a mark, as in #abc. */
static struct text without_comment(struct text value)
{
    value = trim(value);
    if (is_among(value, 0, COMMENT_MARKS) && (value.size == 1 || is_among(value, 1, BLANKS)))
        return before(value, 0);
    for (size_t offset = 0; offset < value.size; offset = skip_quoted(value, offset) + 1)
        if (is_among(value, offset, BLANKS) && is_among(value, offset + 1, COMMENT_MARKS))
            return trim(before(value, offset));
    return value;
}

static bool split_setting(struct text line, const char *separators, struct buffer *name,
                          struct buffer *value, struct error *error)
{
    const size_t separator = find_any(line, separators);
    if (separator == 0 || separator == line.size)
        return fail(error, ERROR_DAMAGED, "it is not of the form NAME = VALUE");
    const struct text written = trim(before(line, separator));
    for (size_t i = 0; i < written.size; i++) {
        if (!isascii(written.data[i]))
            return fail(error, ERROR_DAMAGED,
                        "its name or indent has a character outside ASCII, like a no-break space");
        buffer_uint(name, 1, (uint8_t)tolower(written.data[i]));
    }
    const struct text rest = without_comment(from(line, separator + 1));
    buffer_append(value, rest.data, rest.size);
    return true;
}

/* Takes over `value`, which is NULL if memory ran out. */
static bool store(json_t *object, struct buffer *name, json_t *value, struct error *error)
{
    return (json_object_set_new_nocheck(object, buffer_string(name), value) == 0 &&
            !name->failed) ||
           fail_memory(error);
}

static json_t *string_of(struct buffer *buffer)
{
    const char *string = buffer_string(buffer);
    return buffer->failed ? NULL : json_string_nocheck(string);
}

static bool close_setting(struct parser *parser, struct error *error)
{
    if (parser->name.size == 0)
        return !parser->name.failed || fail_memory(error);
    const bool is_stored =
        store(parser->section, &parser->name, parser->nested ?: string_of(&parser->value), error);
    parser->nested = NULL;
    parser->name.size = parser->value.size = 0;
    return is_stored;
}

static bool open_setting(struct parser *parser, struct text line, struct error *error)
{
    if (!parser->section)
        return fail(error, ERROR_DAMAGED, "it comes before any [section]");
    return split_setting(line, "=:", &parser->name, &parser->value, error) &&
           (!json_object_get(parser->section, buffer_string(&parser->name)) ||
            fail(error, ERROR_DAMAGED, "its section has that setting already"));
}

static bool continue_setting(struct parser *parser, struct text line, struct error *error)
{
    if (parser->value.size) {
        buffer_printf(&parser->value, "\n%.*s", TEXT_ARGUMENTS(without_comment(line)));
        return true;
    }
    CLEANUP(buffer_deinit) struct buffer name = {0};
    CLEANUP(buffer_deinit) struct buffer value = {0};
    parser->nested = parser->nested ?: json_object();
    return split_setting(line, "=", &name, &value, error) &&
           store(parser->nested, &name, string_of(&value), error);
}

static bool open_section(struct parser *parser, struct text line, struct error *error)
{
    size_t end = 1;
    while (end < line.size && !(line.data[end] == ']' && is_empty_or_comment(from(line, end + 1))))
        end++;
    if (end == line.size)
        return fail(error, ERROR_DAMAGED, "it starts with [ and does not end with ]");
    CLEANUP(buffer_deinit) struct buffer title = {0};
    buffer_append(&title, line.data + 1, end - 1);
    if (json_object_get(parser->sections, buffer_string(&title)))
        return fail(error, ERROR_DAMAGED, "the file has that section already");
    parser->section = json_object();
    return store(parser->sections, &title, parser->section, error);
}

static bool take_line(struct parser *parser, struct text line, struct error *error)
{
    if (is_empty_or_comment(line))
        return true;
    const size_t indent = line.size - skip_blanks(line).size;
    line = trim(line);
    if (parser->name.size && indent > parser->indent)
        return continue_setting(parser, line, error);
    parser->indent = indent;
    if (!close_setting(parser, error))
        return false;
    return line.data[0] == '[' ? open_section(parser, line, error)
                               : open_setting(parser, line, error);
}

static struct text without_prefix(struct text text, const char *prefix)
{
    const size_t size = strlen(prefix);
    return text.size >= size && memcmp(text.data, prefix, size) == 0 ? from(text, size) : text;
}

static bool take_lines(struct parser *parser, struct text rest, struct error *error)
{
    if (memchr(rest.data, 0, rest.size))
        return fail(error, ERROR_DAMAGED, "it is not UTF-8 text");
    for (uint32_t number = 1; rest.size; number++) {
        const size_t size = find_any(rest, "\r\n");
        if (!take_line(parser, without_prefix(before(rest, size), BYTE_ORDER_MARK), error)) {
            error_reword(error, "line %u: %s", number, error->message);
            return false;
        }
        rest = without_prefix(without_prefix(from(rest, size), "\r"), "\n");
    }
    return close_setting(parser, error);
}

json_t *ini_parse(struct text text, struct error *error)
{
    CLEANUP(parser_deinit) struct parser parser = {.sections = json_object()};
    if (!parser.sections) {
        error_set_memory(error);
        return NULL;
    }
    return take_lines(&parser, text, error) ? json_incref(parser.sections) : NULL;
}

struct ini_title ini_split_title(const char *title)
{
    const struct text whole = trim(text_of(title));
    const size_t blank = find_any(whole, BLANKS);
    const size_t kind_size = blank < whole.size ? blank : 0;
    return (struct ini_title){whole, before(whole, kind_size), trim(from(whole, kind_size))};
}

bool ini_spells(struct text written, const char *name)
{
    char quote = 0;
    for (size_t i = 0; i < written.size; i++) {
        const char character = written.data[i];
        if (quote ? character == quote : is_among(written, i, QUOTES)) {
            quote = quote ? 0 : character;
            continue;
        }
        const bool may_escape =
            quote ? quote == '"' && is_among(written, i + 1, "\"\\") : i + 1 < written.size;
        if (character == '\\' && may_escape)
            i++;
        if (*name++ != written.data[i])
            return false;
    }
    return !quote && !*name;
}
