/* Counts the frames that were left or are in doubt, so that each cause is told once, at the end. */
#pragma once

#include "convert/base/error.h"
#include "convert/base/vector.h"
#include "fs/tools/frames/label.h"

/* All zeros is an empty one. */
struct lacks {
    VECTOR(struct lack) listed;
    uint64_t unlisted; /* frames of modules that the list had no room for */
};

void lacks_deinit(struct lacks *lacks);

/* `fate` is a constant, such as "left". */
void lacks_note(struct lacks *lacks, const char *fate, const struct module_label *label,
                const struct error *error);
void lacks_list(const struct lacks *lacks, string_list *complaints);
