/*
 * Where an opcode starts depends on the one before, and waiting for that is most of the cost of a
 * line program. So each byte of a stretch is decoded as if an opcode started there, many at once in
 * vector registers. Finding the next opcode then takes one load.
 */
#pragma once

#include "convert/base/cursor.h"

enum { LINE_SURVEY_SIZE = 512, LINE_SURVEY_LANES = 16 };

/*
 * The arrays say what comes next at each byte from `start`. They pass over a change of the column
 * and then of is_stmt, which no row keeps. An extended opcode with a stride changes nothing either.
 */
struct line_survey {
    const uint8_t *start;
    size_t size;
    uint8_t strides[LINE_SURVEY_SIZE]; /* 0 for a rare opcode or a long operand */
    uint8_t opcodes[LINE_SURVEY_SIZE];
    uint8_t lows[LINE_SURVEY_SIZE];
    int8_t highs[LINE_SURVEY_SIZE];
};

/* Surveys what comes next in `program`, which may be nothing. No stride reaches its end. */
void line_survey_make(struct line_survey *survey, struct cursor program, uint8_t opcode_base);

/* It means nothing if the opcode takes none. */
static inline uint64_t line_survey_operand(const struct line_survey *survey, size_t place)
{
    return (uint64_t)((int64_t)survey->highs[place] * LEB_MORE + survey->lows[place]);
}
