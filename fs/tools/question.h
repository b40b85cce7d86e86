/* One address of a lookup, and its answer in words. */
#pragma once

#include "fs/symbolize/jit_map.h"
#include "fs/tools/wording.h"

/* One word, once it is known which module and which address as linked it means. */
struct question {
    struct text word;
    bool is_number;
    uint64_t given, linked;
    const struct module *module;         /* NULL for a miss */
    const struct jit_function *function; /* in place of that */
    const char *path;                    /* of the mapping or the JIT's map, in a process */
    char *failure;
};

/* What one thread needs to word its answers. Set the wording, and zero the rest. */
struct answer_writer {
    _Alignas(CACHE_LINE_SIZE) struct wording wording;
    struct frames frames;
};

void answer_writer_deinit(struct answer_writer *writer);

/* Gives the writer the question's frames, for one of the next two. */
bool find_frames(struct answer_writer *writer, const struct question *question,
                 struct error *error);

/* An object, with no line end. */
void write_json_answer(struct buffer *out, struct answer_writer *writer,
                       const struct question *question);
void write_text_answer(struct buffer *out, struct answer_writer *writer,
                       const struct question *question);
