/* Decodes one function of Go's table: its name, size, rows and inlined calls. */
#pragma once

#include "convert/go/module.h"
#include "convert/inputs/conversion.h"

/* A value that holds from `start` up to `end`, which are offsets in a function. */
struct go_run {
    uint32_t start;
    uint32_t end;
    int32_t value;
};

typedef VECTOR(struct go_run) go_run_list;

/* What runtime._func says. Its tables are offsets in the module's `values`, and 0 if absent. */
struct go_function {
    uint64_t start;
    uint32_t room; /* up to the next function */
    const char *name;
    uint32_t file_table;
    uint32_t line_table;
    uint32_t call_table;
    uint32_t first_file; /* of its unit, in `unit_files` */
    uint32_t calls;      /* an offset in `function_data`, or NO_INDEX */
};

/* An entry of a function's inline tree. Number 0 stands for the function itself. */
struct go_call {
    struct gsym_inline node;
    uint32_t parent;
    uint32_t family_size; /* it and the calls below it; 0 if it has no code */
    uint32_t next_place;  /* in depth-first order, for its next child */
    uint32_t reached;     /* the end of its last range, or 0 */
    size_t first_range;
};

/* Working memory. Set the first two members, and the rest to zero. */
struct go_decoder {
    struct conversion *conversion;
    const struct go_module *module;
    struct table path_numbers; /* by offset in the module's `paths` */
    go_run_list files;
    go_run_list lines;
    go_run_list inlined;
    VECTOR(struct gsym_row) rows;
    VECTOR(struct go_call) calls;
    VECTOR(uint32_t) order; /* the numbers of the calls, depth first */
};

void go_decoder_deinit(struct go_decoder *decoder);

/* Each of these is false if the function is damaged, or if the conversion has failed. */
bool go_function_read(struct go_decoder *decoder, uint64_t index, struct go_function *out);

/* The size is where the lines end. It is 0 for what Go did not compile or assemble. */
bool go_function_measure(struct go_decoder *decoder, const struct go_function *function,
                         uint32_t *size);

/* `function` must be the last one measured, and have a size. */
bool go_function_decode(struct go_decoder *decoder, const struct go_function *function,
                        struct gsym_function *out);
