/* Looks a placed frame up, and words the answer as text or as JSON. */
#pragma once

#include "fs/tools/conversation.h"
#include "fs/tools/frames/finder.h"
#include "fs/tools/frames/lacks.h"
#include "fs/tools/printing.h"
#include "fs/tools/wording.h"

/* It begins all that is added to a frame's text. */
#define ADDED_MARK " => "
/* And this stands before it on a line of its own. */
#define ADDED_INDENT "       "

/* What a frame's answer rests on. */
enum match { MATCH_NAME, MATCH_CODE, MATCH_ID };

struct frame_record {
    const char *format;
    const char *text;    /* may be NULL */
    const char *members; /* NULL, or more for JSON, each followed by ", " */
    struct module_label label;
    struct frame_position position;
    struct module *module; /* NULL unless the address is known */
    uint64_t address;      /* as linked, and moved back */
    enum match match;
    const struct error *error; /* why there is no module, or why the match is only by name */
    bool is_doubtful;          /* it may be no frame, or need nothing, so a miss is not told */
};

/* For one command. Its caller sets the conversation's descriptors for each input, and ends it. */
struct frame_writer {
    struct given_list given;
    struct lacks lacks;
    bool is_json;            /* it writes a record for each frame, and no text */
    string_list *complaints; /* NULL if they are printed */
    struct conversation conversation;
    struct wording text_wording, json_wording;
    struct frames frames; /* of the last look-up */
    struct error error;   /* and why there were none */
};

struct frame_writer frame_writer_for(struct modules *modules, bool is_json,
                                     string_list *complaints);
void frame_writer_deinit(struct frame_writer *writer);

/* Whether there are frames. A miss, or a match by name, is counted among the lacks. */
bool look_up_frame(struct frame_writer *writer, const struct frame_record *record);

/* These three write what the last look-up found. */

/* A line of JSON, to the conversation. */
void write_json_record(struct frame_writer *writer, const struct frame_record *record);

/* " => NAME at FILE:LINE" for each, with `between` before each caller of an inlined function. */
void append_text_frames(struct buffer *out, struct frame_writer *writer, enum match match,
                        const char *between);

/* A JSON array. */
void append_json_frames(struct buffer *out, struct frame_writer *writer);
