/*
 * Places the frames of one stack after another. A file that no ID has chosen is used only if every
 * frame of the stack that is in it agrees with it.
 */
#pragma once

#include "fs/tools/frames/records.h"
#include "fs/tools/logs/stepping.h"

/* Set the first three, and zero the rest. */
struct judge {
    struct given_list *given;
    const struct address_space *space; /* for run-time addresses; it may be empty */
    const struct timespec *log_time;   /* may be NULL */

    struct stepping stepping;
    struct frame_position last;
    VECTOR(struct file_verdict) verdicts;
    uint32_t generation; /* of the modules in those */
    VECTOR(struct found_module) found;
};

void judge_deinit(struct judge *judge);

/* Call this when more input has come. It may be of files that have changed since they were found.
 */
void judge_look_again(struct judge *judge);

struct ruling {
    struct module *module; /* NULL if the frame has no address; it lives until judge_begin */
    uint64_t address;
    enum match match;
    bool is_checked;
    bool is_exact; /* no call was made there, so the frame could prove nothing by itself */
    struct error error;
};

/* Call this before each stack, or each part of one. It may close modules. */
void judge_begin(struct judge *judge);

/* Then this for each frame in turn. It may add to the frame's label. */
void judge_frame(struct judge *judge, struct log_frame *frame, struct ruling *ruling);

/* And this for each, once as much of the stack has been judged as can be waited for. */
void judge_conclude(const struct judge *judge, struct ruling *ruling);
