/* Words an answer in one of llvm-symbolizer's styles. */
#pragma once

#include "fs/tools/symbolizer/query.h"

enum symbolizer_style { STYLE_LLVM, STYLE_GNU, STYLE_JSON };

struct symbolizer_form {
    struct answer_form parts;
    enum symbolizer_style style;
    bool has_short_names; /* without scopes and parameters */
    bool is_verbose;
};

struct answer_frame {
    struct gsym_frame frame;
    bool has_start;
    uint64_t start;
};

struct symbolizer_answer {
    struct symbolizer_query query;
    VECTOR(struct answer_frame) frames; /* innermost first; for a symbol, one for each function */
    struct named_place variable;        /* all zeros if there is none */
    const char *failure;                /* why the module could not be opened, or NULL */
};

void append_text_answer(struct buffer *out, const struct wording *wording,
                        const struct symbolizer_form *form, const struct symbolizer_answer *answer);

/* NULL if memory runs out. */
json_t *json_answer(const struct wording *wording, const struct symbolizer_form *form,
                    const struct symbolizer_answer *answer);
