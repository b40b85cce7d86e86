/* Tells live code from what the linker discarded. */
#pragma once

#include "convert/transform/state.h"

/* What a unit says about address 0, where linkers leave discarded code. */
struct zero_evidence {
    struct table dead_ends; /* of dead functions there, noted only if there is code at 0 */
    bool has_live_function;
    bool is_assembly;
};

/* Notes what the symbols say about address 0. */
bool study_address_zero(struct transform *transform);

/* Cuts a range to the code that it starts in. False if it starts in none: the linker dropped it. */
bool keep_if_live(const struct transform *transform, struct interval *range);

/* Sorts the table's sequences into the live and the dead. */
bool sort_sequences(const struct transform *transform, struct workspace *workspace,
                    const struct zero_evidence *zero, struct unit_lines *lines);

/* For a function's range that starts in code. */
enum doubt doubt_of_range(const struct unit_work *unit, uint64_t start);
