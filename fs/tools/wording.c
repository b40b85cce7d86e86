#include "fs/tools/wording.h"

#include "convert/base/text.h"
#include "convert/report/json.h"

#include <libiberty/demangle.h>

static int append_json(const char *text, size_t size, void *out)
{
    buffer_append(out, text, size);
    return 0;
}

void append_json_string(struct buffer *out, const char *text)
{
    json_auto_t *json = json_of_text(text);
    out->failed |=
        json_dump_callback(json, append_json, out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII) != 0;
}

/* Whether text and JSON take it as it is. The loop has no exit, so it takes many letters at once.
 */
static bool is_plain(const uint8_t *letters, size_t size)
{
    uint8_t needs_escape = 0;
    for (size_t i = 0; i < size; i++) {
        const uint8_t letter = letters[i];
        needs_escape |= (letter < ' ') | (letter > '~') | (letter == '"') | (letter == '\\');
    }
    return !needs_escape;
}

/* Gives the place where the letters of a name or a path will start. */
static size_t begin_phrase(struct buffer *out, const struct wording *wording)
{
    if (wording->is_json)
        buffer_byte(out, '"');
    return out->size;
}

static void escape_phrase(struct buffer *out, const struct wording *wording, size_t start)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    buffer_append(&text, out->data + start, out->size - start);
    buffer_byte(&text, 0);
    out->failed |= text.failed;
    if (out->failed)
        return;
    if (wording->is_json) {
        out->size = start - strlen("\"");
        append_json_string(out, buffer_string(&text));
    } else {
        out->size = start;
        append_escaped(out, text_of(buffer_string(&text)));
    }
}

/* Few names and paths need an escape, so each is copied first and checked afterwards. */
static void end_phrase(struct buffer *out, const struct wording *wording, size_t start)
{
    if (out->size > start && !is_plain(out->data + start, out->size - start))
        escape_phrase(out, wording, start);
    else if (wording->is_json)
        buffer_byte(out, '"');
}

static int flags_of(const struct wording *wording)
{
    return (wording->style ?: DMGL_AUTO) | DMGL_PARAMS;
}

void expect_names(const struct wording *wording, const struct gsym_frame *frames, size_t count)
{
    const char **names = wording->demangles && count ? calloc(count, sizeof *names) : NULL;
    if (!names)
        return;
    for (size_t i = 0; i < count; i++)
        names[i] = frames[i].name;
    demangle_ahead(names, count, flags_of(wording));
    free(names);
}

void append_name(struct buffer *out, const struct wording *wording, const char *name)
{
    const size_t start = begin_phrase(out, wording);
    if (!wording->demangles || !append_demangled(out, name, flags_of(wording)))
        append_text(out, name);
    end_phrase(out, wording, start);
}

void append_plain_path(struct buffer *out, const struct gsym_frame *frame)
{
    const size_t start = out->size;
    append_text(out, frame->directory);
    if (out->size > start && out->data[out->size - 1] != '/')
        buffer_byte(out, '/');
    append_text(out, frame->basename);
}

void append_path(struct buffer *out, const struct wording *wording, const struct gsym_frame *frame)
{
    const size_t start = begin_phrase(out, wording);
    append_plain_path(out, frame);
    end_phrase(out, wording, start);
}

static ALWAYS_INLINE void append_digits(struct buffer *out, uint64_t number, uint32_t base)
{
    enum { MOST_DIGITS = 20 };
    char digits[2 * MOST_DIGITS] = "";
    char *first = digits + MOST_DIGITS;
    do
        *--first = "0123456789abcdef"[number % base];
    while (number /= base);
    if (!buffer_reserve(out, MOST_DIGITS))
        return;
    /* A copy of constant size needs no call. */
    memcpy(out->data + out->size, first, MOST_DIGITS);
    out->size += (size_t)(digits + MOST_DIGITS - first);
}

void append_decimal(struct buffer *out, uint64_t number)
{
    append_digits(out, number, 10);
}

void append_hex(struct buffer *out, uint64_t number)
{
    append_text(out, "0x");
    append_digits(out, number, 16);
}

bool parse_address(struct text word, uint64_t *address)
{
    const bool has_prefix = word.size > 2 && word.data[0] == '0' && (word.data[1] | ' ') == 'x';
    uint64_t value = 0;
    for (size_t i = has_prefix ? 2 : 0; i < word.size; i++) {
        const int digit = hex_digit_value(word.data[i]);
        if (digit < 0 || value >> 60)
            return false;
        value = value << 4 | (uint64_t)digit;
    }
    *address = value;
    return word.size > 0;
}
