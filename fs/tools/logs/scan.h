/* Steps through a line. Each `take` moves `at` past what it names, or is false. */
#pragma once

#include "fs/tools/logs/frame.h"

#include <ctype.h>

static inline struct text text_between(const char *start, const char *end)
{
    return (struct text){start, (size_t)(end - start)};
}

bool take(const char **at, const char *literal);
bool take_through(const char **at, const char *literal); /* wherever it next occurs */
bool take_blanks(const char **at);
bool take_hex(const char **at, uint64_t *number); /* with or without "0x" */
bool take_decimal(const char **at, uint64_t *number);
bool take_id(const char **at, struct build_id *id);

/* The first "#12 ", wherever it is. */
bool take_frame_number(const char **at, uint64_t *number);

/* Reads "(BuildId: ...)" if it comes before any further frame. False if it is malformed. */
bool read_id_label(const char *at, struct build_id *id);

/* Where the run of bytes before `end` that are not in `stops` begins. */
const char *word_start(const char *line, const char *end, const char *stops);

/* The "(" that is still open at `end`, or NULL. */
const char *open_parenthesis(const char *line, const char *end);

/* Takes the first line, with the CRs and the newline that end it. */
struct text take_line(struct text *text);
