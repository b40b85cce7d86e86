#include "convert/dwarf/line_survey.h"

#include "convert/dwarf/constants.h"

/*
 * Each lane is for one byte of the program. A comparison gives all ones or none, and a byte that
 * has LEB_MORE is negative.
 */
typedef int8_t lanes __attribute__((vector_size(LINE_SURVEY_LANES)));
typedef uint8_t unsigned_lanes __attribute__((vector_size(LINE_SURVEY_LANES)));

/* With a number of one byte, as nearly all have. */
enum { COLUMN_SIZE = 2, DISCRIMINATOR_SIZE = 4 };

enum { LONGEST_STRIDE = COLUMN_SIZE + 1 + DISCRIMINATOR_SIZE };

static ALWAYS_INLINE lanes load_lanes(const uint8_t *bytes)
{
    lanes loaded;
    memcpy(&loaded, bytes, sizeof loaded);
    return loaded;
}

static ALWAYS_INLINE lanes choose(lanes condition, lanes if_true, lanes if_false)
{
    return (condition & if_true) | (~condition & if_false);
}

static ALWAYS_INLINE void survey_lanes(struct line_survey *survey, const uint8_t *at, size_t place,
                                       uint8_t opcode_base)
{
    const lanes has_column = (load_lanes(at) == DW_LNS_set_column) & (load_lanes(at + 1) >= 0);
    lanes after_column[4];
    for (size_t i = 0; i < COUNT_OF(after_column); i++)
        after_column[i] = choose(has_column, load_lanes(at + COLUMN_SIZE + i), load_lanes(at + i));
    const lanes has_negation = after_column[0] == DW_LNS_negate_stmt;
    const lanes opcode = choose(has_negation, after_column[1], after_column[0]);
    const lanes first = choose(has_negation, after_column[2], after_column[1]);
    const lanes second = choose(has_negation, after_column[3], after_column[2]);

    const lanes is_bare = ((unsigned_lanes)opcode >= opcode_base) | (opcode == DW_LNS_copy) |
                          (opcode == DW_LNS_const_add_pc);
    const lanes is_long = first < 0;
    const lanes has_operand =
        (opcode >= DW_LNS_advance_pc) & (opcode <= DW_LNS_set_column) & ((first & second) >= 0);
    const lanes is_discriminator =
        (opcode == DW_LNS_extended_op) & (first == 2) & (second == DW_LNE_set_discriminator);
    const lanes size =
        (is_bare & 1) | (has_operand & (2 - is_long)) | (is_discriminator & DISCRIMINATOR_SIZE);
    const lanes stride = (size != 0) & ((has_column & COLUMN_SIZE) + (has_negation & 1) + size);

    /* The operand is `high` times 128, plus `low`. */
    const lanes low = first & LEB_BITS;
    const lanes is_negative =
        (opcode == DW_LNS_advance_line) & (choose(is_long, second, first) >= LEB_SIGN);
    const lanes high = choose(is_long, second | (is_negative & INT8_MIN), is_negative);

    memcpy(survey->strides + place, &stride, sizeof stride);
    memcpy(survey->opcodes + place, &opcode, sizeof opcode);
    memcpy(survey->lows + place, &low, sizeof low);
    memcpy(survey->highs + place, &high, sizeof high);
}

void line_survey_make(struct line_survey *survey, struct cursor program, uint8_t opcode_base)
{
    /* With a lower base, some of the opcodes that are named here would be special ones. */
    const bool is_usual = opcode_base > DW_LNS_const_add_pc;
    const size_t left = cursor_left(&program);
    const size_t room = is_usual && left > LONGEST_STRIDE ? left - LONGEST_STRIDE : 0;
    const size_t size = MIN(room - room % LINE_SURVEY_LANES, (size_t)LINE_SURVEY_SIZE);
    survey->start = program.at;
    survey->size = size;
    for (size_t place = 0; place < size; place += LINE_SURVEY_LANES)
        survey_lanes(survey, program.at + place, place, opcode_base);
}
