/* Lines in and text out, in large blocks. All that is written is sent before any wait for input. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/error.h"

/* How a server bounds a request. A refusal ends the conversation, with ECANCELED. */
struct conversation_limits {
    void *context;
    bool (*may_write)(void *context,
                      uint64_t size); /* asked before each block, even an empty one */
    bool (*may_hold)(void *context, uint64_t bytes); /* of memory at once */
};

/* Set the first four, and zero the rest. */
struct conversation {
    int input, output;
    size_t longest_line;                      /* a longer one comes in pieces; 0 for no limit */
    const struct conversation_limits *limits; /* may be NULL */

    struct buffer out; /* for the caller to append to */
    struct buffer in;
    size_t taken;
    int read_error, write_error; /* an errno, or 0 */
};

static inline bool is_line_end(char letter)
{
    return letter == '\n' || letter == '\r';
}

/* What has arrived and is not yet taken. It waits for a line, or for a file's magic number. */
struct span conversation_peek(struct conversation *conversation);

/* Waits for more to arrive. False at the end of the input. */
bool conversation_read_more(struct conversation *conversation);

/* Gives a line with its newline, if it has one. It is valid until the next call. */
bool conversation_next_line(struct conversation *conversation, struct text *line);

/* The same for all the whole lines that have arrived. A lone CR ends one too. */
bool conversation_next_lines(struct conversation *conversation, struct text *lines);

/* Whether the next line has arrived, so that to take it is not to wait. */
bool conversation_has_line(const struct conversation *conversation);

/* Whether what has been read may take about this much memory, in all, from now on. */
bool conversation_may_hold(struct conversation *conversation, uint64_t bytes);

bool conversation_flush(struct conversation *conversation);
bool conversation_flush_if_full(struct conversation *conversation);

/* Flushes, and then sends and empties another buffer. */
bool conversation_send(struct conversation *conversation, struct buffer *text);

/* Flushes, and frees it. False if reading or writing has failed. */
bool conversation_end(struct conversation *conversation, struct error *error);
