/* Steps through a line. Each `take` moves `at` past what it names, or is false. */
#pragma once

#include "fs/tools/logs/formats/frame.h"

#include <ctype.h>

static inline bool take(const char **at, const char *literal)
{
    if (!starts_with(*at, literal))
        return false;
    *at += strlen(literal);
    return true;
}

bool take_through(const char **at, const char *literal); /* wherever it next occurs */
bool take_blanks(const char **at);
bool take_hex(const char **at, uint64_t *number); /* with or without "0x" */
bool take_decimal(const char **at, uint64_t *number);
bool take_id(const char **at, struct build_id *id);

/* "0x" and at least so many digits. */
bool take_pointer(const char **at, size_t least_digits, uint64_t *number);

/* The first "#12 ", wherever it is. */
bool take_frame_number(const char **at, struct frame_position *position);

/* The first one that `next` follows. */
bool take_frame_number_before(const char **at, const char *next, struct frame_position *position);

/* Reads "(BuildId: ...)" if it comes before any further frame, and moves the frame's end past it.
 */
void read_id_label(struct log_frame *frame);

/* For a frame that is seen, but that nothing can place. Always true. */
bool leave_unplaced(struct log_frame *frame, const char *why);

#define IN_NO_FILE "its address is in no file, as with the vDSO or code that a JIT made"

/* The first frame of a stack is the program counter, and the others are of the given kind. */
static inline enum frame_kind unless_first(const struct log_frame *frame, enum frame_kind kind)
{
    return frame->position.index > 0 ? kind : FRAME_EXACT;
}

struct text base_name(struct text path);

/* Where the run of bytes before `end` that are not in `stops` begins. */
const char *word_start(const char *line, const char *end, const char *stops);

/* The "(" that is still open at `end`, or NULL. */
const char *open_parenthesis(const char *line, const char *end);

/* Takes the first line, with the CRs and the newline that end it. */
struct text take_line(struct text *text);
