/* Looks frames up, and writes the log with what was found. */
#pragma once

#include "fs/tools/conversation.h"
#include "fs/tools/logs/finder.h"
#include "fs/tools/wording.h"

struct log_writer {
    struct finder *finder;
    bool is_json; /* it writes a record for each frame, and none of the log */
    struct conversation conversation;
    struct wording text_wording, json_wording;
    struct frames frames;
};

void log_writer_deinit(struct log_writer *writer);

/* Passes bytes of the log on. */
void write_unchanged(struct log_writer *writer, struct text text);

/* `frame` points into `plain`, which is `line` as parsers take it. */
void write_frame_line(struct log_writer *writer, struct text line, const char *plain,
                      const struct log_frame *frame);

#define ADDED_KEY "symbolized"

/* Writes one more member, and a comma, for a frame that is a JSON object. */
void write_frame_member(struct log_writer *writer, const struct log_frame *frame, bool has_member);
