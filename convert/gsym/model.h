/*
 * What a GSYM file says, apart from how it is encoded. Names are numbers in the model's `names`,
 * files are numbers in its `paths`, and offsets count from the function's start.
 */
#pragma once

#include "convert/base/arena.h"
#include "convert/base/build_id.h"
#include "convert/base/vector.h"
#include "convert/gsym/strings.h"

enum { GSYM_MAX_INLINE_DEPTH = 1 << 16 };

/* Stands for a name or file that the input does not give. Readers treat an empty one as a fault. */
#define GSYM_UNKNOWN "??"

struct gsym_row {
    uint32_t offset;
    uint32_t file;
    uint32_t line;
};

struct gsym_range {
    uint32_t offset;
    uint32_t size;
};

/* An inlined call. Its ranges are sorted, and lie inside those of its parent. */
struct gsym_inline {
    uint32_t name;
    uint32_t call_file;
    uint32_t call_line;
    uint32_t depth; /* 1 for a call made by the function itself */
    uint32_t range_count;
};

struct gsym_call_site {
    uint64_t return_offset;
    uint32_t *callees;
    uint32_t callee_count;
    uint8_t flags;
};

/* What only a few functions have. */
struct gsym_extras {
    struct gsym_call_site *sites;
    struct gsym_function *merged; /* others with the same code; they have no merged ones */
    uint32_t site_count;
    uint32_t merged_count;
};

struct gsym_function {
    uint64_t start;
    uint32_t size;
    uint32_t name;
    uint32_t row_count;
    uint32_t inline_count;
    struct gsym_row *rows;       /* by rising offset */
    struct gsym_inline *inlines; /* depth first */
    struct gsym_range *ranges;   /* those of each inlined call in turn */
    struct gsym_extras *extras;  /* may be NULL */
};

struct gsym_model {
    uint64_t base;
    struct build_id id;
    bool big_endian;
    VECTOR(struct gsym_function) functions; /* by rising start */
    struct string_table *names;
    struct string_table *paths;
    struct arena arena; /* holds what the functions point at */
};

/* Call gsym_model_deinit whether or not it succeeds. */
bool gsym_model_init(struct gsym_model *model);
void gsym_model_deinit(struct gsym_model *model);

static inline uint64_t gsym_function_end(const struct gsym_function *function)
{
    return function->start + function->size;
}

/* Other converters give some functions no size. Such a one answers for any offset. */
static inline uint32_t gsym_function_reach(const struct gsym_function *function)
{
    return function->size ?: UINT32_MAX;
}

static inline struct gsym_extras gsym_function_extras(const struct gsym_function *function)
{
    return function->extras ? *function->extras : (struct gsym_extras){0};
}

/* The part of `function` from `start` to `end`, which must lie inside it, without merged ones. */
bool gsym_function_slice(const struct gsym_function *function, uint64_t start, uint64_t end,
                         struct arena *arena, struct gsym_function *out);
