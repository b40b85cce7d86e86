/* Turns a frame's strings into what is printed. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/gsym/walk.h"
#include "fs/symbolize/demangle.h"
#include "fs/symbolize/modules.h"

struct wording {
    bool demangles;
    int style;    /* of demangling, as libiberty numbers them; 0 for any language */
    bool is_json; /* a JSON string, with its quotes; else text with its control codes escaped */
};

/* Makes append_name quicker for these frames. */
void expect_names(const struct wording *wording, const struct gsym_frame *frames, size_t count);

void append_name(struct buffer *out, const struct wording *wording, const char *name);

/* The directory and the base name, joined. It is empty if the frame has no line. */
void append_plain_path(struct buffer *out, const struct gsym_frame *frame);

/* The same, as the wording asks. */
void append_path(struct buffer *out, const struct wording *wording, const struct gsym_frame *frame);

static inline bool frame_has_file(const struct gsym_frame *frame)
{
    return frame->directory[0] || frame->basename[0];
}

/* Hexadecimal, with or without "0x". */
bool parse_address(struct text word, uint64_t *address);

/* These are much quicker than buffer_printf. */
void append_decimal(struct buffer *out, uint64_t number);
void append_hex(struct buffer *out, uint64_t number); /* with "0x" */

static inline void append_text(struct buffer *out, const char *text)
{
    const size_t size = strlen(text);
    if (!buffer_reserve(out, size + 1))
        return;
    memcpy(out->data + out->size, text, size);
    out->size += size;
}

/* With its quotes. Bytes that are not UTF-8 are written \xNN. */
void append_json_string(struct buffer *out, const char *text);

/* "NAME at FILE:LINE", or the name alone. */
static inline void append_text_frame(struct buffer *out, const struct wording *wording,
                                     const struct gsym_frame *frame)
{
    append_name(out, wording, frame->name);
    if (!frame_has_file(frame))
        return;
    append_text(out, " at ");
    append_path(out, wording, frame);
    append_text(out, ":");
    append_decimal(out, frame->line);
}

/* The function, file and line of a JSON object, which the caller adds to and closes. */
static inline void open_json_frame(struct buffer *out, const struct wording *wording,
                                   const struct gsym_frame *frame)
{
    append_text(out, "{\"function\": ");
    append_name(out, wording, frame->name);
    append_text(out, ", \"file\": ");
    append_path(out, wording, frame);
    append_text(out, ", \"line\": ");
    append_decimal(out, frame->line);
}
