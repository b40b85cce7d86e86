#include "fs/tools/wording.h"

#include "convert/base/text.h"
#include "convert/report/json.h"

#include <libiberty/demangle.h>

/* Past this it starts afresh. */
#define MAX_PHRASE_BYTES (64 * MIB)

/* Its text follows. */
struct phrase {
    const char *first, *second;
    size_t size;
};

void wording_deinit(struct wording *wording)
{
    table_deinit(&wording->known);
    buffer_deinit(&wording->phrases);
}

static uint64_t key_of(const char *first, const char *second)
{
    return scramble((uintptr_t)first) + (uintptr_t)second;
}

static bool recall(struct buffer *out, struct wording *wording, const char *first,
                   const char *second)
{
    if (wording->modules && wording->generation != wording->modules->generation) {
        wording_deinit(wording);
        wording->generation = wording->modules->generation;
    }
    const uint64_t place = table_get(&wording->known, key_of(first, second));
    if (!place)
        return false;
    struct phrase phrase;
    memcpy(&phrase, wording->phrases.data + place - 1, sizeof phrase);
    if (phrase.first != first || phrase.second != second)
        return false;
    buffer_append(out, wording->phrases.data + place - 1 + sizeof phrase, phrase.size);
    return true;
}

static int append_json(const char *text, size_t size, void *out)
{
    buffer_append(out, text, size);
    return 0;
}

/* Appends text that JSON takes as it is. Otherwise it is false. The loop has no exit, so that it
 * takes many letters at a time. */
static bool append_if_plain(struct buffer *out, const char *text)
{
    const size_t size = strlen(text);
    uint8_t needs_escape = 0;
    for (size_t i = 0; i < size; i++) {
        const uint8_t letter = (uint8_t)text[i];
        needs_escape |= (letter < ' ') | (letter > '~') | (letter == '"') | (letter == '\\');
    }
    if (!needs_escape)
        buffer_append(out, text, size);
    return !needs_escape;
}

/* Most names and paths need no escape, and to copy one is quicker than to recall it. */
static bool append_plain_json(struct buffer *out, const char *first, const char *between,
                              const char *second)
{
    const size_t start = out->size;
    buffer_byte(out, '"');
    bool is_plain = append_if_plain(out, first);
    append_text(out, between);
    is_plain = is_plain && append_if_plain(out, second);
    buffer_byte(out, '"');
    if (!is_plain)
        out->size = start;
    return is_plain;
}

void append_json_string(struct buffer *out, const char *text)
{
    json_auto_t *json = json_of_text(text);
    out->failed |=
        json_dump_callback(json, append_json, out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII) != 0;
}

static void learn(struct buffer *out, struct wording *wording, struct phrase phrase,
                  const char *text)
{
    const size_t start = out->size;
    if (wording->is_json)
        append_json_string(out, text);
    else
        append_escaped(out, text_of(text));
    if (wording->phrases.size > MAX_PHRASE_BYTES)
        wording_deinit(wording);
    phrase.size = out->size - start;
    if (!buffer_reserve(&wording->phrases, sizeof phrase + phrase.size) ||
        !table_set(&wording->known, key_of(phrase.first, phrase.second), wording->phrases.size + 1))
        return;
    buffer_append(&wording->phrases, &phrase, sizeof phrase);
    if (phrase.size)
        buffer_append(&wording->phrases, out->data + start, phrase.size);
}

void append_name(struct buffer *out, struct wording *wording, const char *name)
{
    if (wording->is_json && !wording->demangles && append_plain_json(out, name, "", ""))
        return;
    if (recall(out, wording, name, NULL))
        return;
    const int flags = (wording->style ?: DMGL_AUTO) | DMGL_PARAMS;
    CLEANUP(free_string) char *plain = wording->demangles ? demangle_as(name, flags) : NULL;
    learn(out, wording, (struct phrase){.first = name}, plain ?: name);
}

static const char *separator_for(const struct gsym_frame *frame)
{
    return frame->directory[0] && !ends_with(frame->directory, "/") ? "/" : "";
}

void append_plain_path(struct buffer *out, const struct gsym_frame *frame)
{
    buffer_printf(out, "%s%s%s", frame->directory, separator_for(frame), frame->basename);
}

void append_path(struct buffer *out, struct wording *wording, const struct gsym_frame *frame)
{
    if (wording->is_json &&
        append_plain_json(out, frame->directory, separator_for(frame), frame->basename))
        return;
    if (recall(out, wording, frame->directory, frame->basename))
        return;
    CLEANUP(buffer_deinit) struct buffer path = {0};
    append_plain_path(&path, frame);
    learn(out, wording, (struct phrase){.first = frame->directory, .second = frame->basename},
          buffer_string(&path));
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

static uint32_t digit_of(char letter)
{
    const uint32_t decimal = (uint32_t)(letter - '0');
    const uint32_t alphabetic = (uint32_t)((letter | ' ') - 'a');
    return decimal < 10 ? decimal : alphabetic < 6 ? alphabetic + 10 : UINT32_MAX;
}

bool parse_address(struct text word, uint64_t *address)
{
    const bool has_prefix = word.size > 2 && word.data[0] == '0' && (word.data[1] | ' ') == 'x';
    uint64_t value = 0;
    for (size_t i = has_prefix ? 2 : 0; i < word.size; i++) {
        const uint32_t digit = digit_of(word.data[i]);
        if (digit == UINT32_MAX || value >> 60)
            return false;
        value = value << 4 | digit;
    }
    *address = value;
    return word.size > 0;
}
