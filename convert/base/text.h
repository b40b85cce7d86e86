/* Strings and paths. */
#pragma once

#include "convert/base/buffer.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* It is inline so that a short, constant prefix costs only a few comparisons. */
static inline bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

static inline struct text text_between(const char *start, const char *end)
{
    return (struct text){start, (size_t)(end - start)};
}

static inline bool text_is(struct text text, const char *string)
{
    return text.size == strlen(string) && (!text.size || memcmp(text.data, string, text.size) == 0);
}

static inline bool text_starts_with(struct text text, const char *prefix)
{
    return text.size >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

/* Where `word` first occurs, or NULL. */
static inline const char *text_find(struct text text, const char *word)
{
    return text.size ? memmem(text.data, text.size, word, strlen(word)) : NULL;
}

/* -1 if it is no hexadecimal digit. */
static inline int hex_digit_value(char letter)
{
    static const int8_t from_one[UCHAR_MAX + 1] = {
        ['0'] = 1, 2,  3,  4,  5,  6,          7,  8,  9,  10, ['a'] = 11,
        12,        13, 14, 15, 16, ['A'] = 11, 12, 13, 14, 15, 16};
    return from_one[(unsigned char)letter] - 1;
}

/* Without the white space at its ends. */
struct text text_trimmed(struct text text);

bool ends_with(const char *string, const char *suffix);
bool ends_with_any_case(const char *string, const char *suffix);

/* Like snprintf, but says whether all of it fitted. */
bool format_into(char *out, size_t size, const char *format, ...) PRINTF_LIKE(3);
#define format_array(array, ...) format_into(array, sizeof(array), __VA_ARGS__)

/* What follows the last slash. */
const char *path_basename(const char *path);

/* What precedes the last slash: empty for "/a", "." for "a". Print it with "%.*s". */
struct text path_directory(const char *path);

/* Whether `path` is `directory` or lies below it. Both must be canonical. */
bool path_is_within(const char *path, const char *directory);

#define TEXT_ARGUMENTS(text) (int)(text).size, (text).data

/* Appends text that came from outside, with control characters and invalid UTF-8 as \xNN. */
void append_escaped(struct buffer *out, struct text text);

/* Appends a size such as "1.5 GiB". */
void append_size(struct buffer *out, uint64_t bytes);

/* A cleanup function for strings from malloc. */
void free_string(char **string);
