/* Encodes one function's record. Private to the writer. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/gsym/numbering.h"

/* Working memory of one thread. All zeros is ready for use. */
struct record_writer {
    struct buffer out;
    VECTOR(uint32_t) bases; /* at each depth, the start of the open call's first range */
    bool too_large;
};

/* Appends the record to `writer->out`, without padding. */
void write_record(struct record_writer *writer, const struct gsym_numbering *numbering,
                  const struct gsym_function *function);
void record_writer_deinit(struct record_writer *writer);
