/* The data that the files of convert/transform/ share. */
#pragma once

#include "convert/dwarf/lines.h"
#include "convert/dwarf/outline.h"
#include "convert/inputs/dwarf_input.h"
#include "convert/transform/line_window.h"

/* A range that one piece will be built for. */
struct plan {
    uint64_t start;
    uint64_t end;
    uint64_t statements; /* the offset of the sequence that its DIE names, or UINT64_MAX */
    uint32_t function;   /* in the outline; NO_INDEX for lines outside every function */
    uint32_t sequence;   /* the only one to take rows from, or NO_INDEX */
    enum doubt doubt;
};

/* A line table, and which of its sequences count. */
struct unit_lines {
    struct line_table table;
    struct error error;
    interval_list sequences; /* live ones by start, ranked by sequence_rank */
    interval_list cover;     /* the same, made disjoint */
    interval_list dead;      /* the addresses of the other sequences, made disjoint */
};

/* One unit, as it is being converted. Its owner fills it in; then any thread may build from it. */
struct unit_work {
    struct transform *transform;
    struct dwarf_unit header; /* the unit in the main file, which has the line table */
    struct dwarf_unit split;
    struct dwarf_unit *dies; /* whichever of the two has the DIEs */
    struct dwarf_companion split_file;
    uint64_t name_space; /* tells this unit's DIE offsets from those of other files */
    struct outline outline;
    struct error outline_error;
    struct unit_lines own_lines;
    const struct unit_lines *lines; /* its own, or those of an earlier unit with the same table */
    VECTOR(struct plan) plans;
    VECTOR(size_t) batches; /* where each starts in the plans */
    /* By line table index: the stamp of the unit that last needed the file, and its number. */
    VECTOR(_Atomic uint64_t) file_numbers;
    uint32_t stamp;
};

static inline uint32_t sequence_of_rank(uint64_t rank)
{
    return ~(uint32_t)rank;
}

/* An inlined call of the function being built. */
struct call {
    uint64_t offset;
    uint64_t name_key;
    uint32_t parent;
    uint32_t depth;
    uint32_t file;
    uint32_t line;
    uint32_t own_file; /* in the model: of its first row outside its callees; 0 if not known */
    uint32_t opened_at;
    uint32_t range_count;
};

struct name_memo {
    uint64_t key;
    uint64_t name;
};

enum { NAME_MEMO_BITS = 13 };

/* One thread's memory. It is reused from function to function and from unit to unit. */
struct workspace {
    _Alignas(CACHE_LINE_SIZE) struct unit_work unit;
    struct arena arena;
    piece_list pieces;
    uint64_t work; /* not yet charged to the conversion's budget */
    struct buffer text;
    interval_list ranges, segments, closed, scratch;
    VECTOR(struct call) calls;
    VECTOR(struct gsym_row) rows;
    VECTOR(struct gsym_call_site) sites;
    struct name_memo memo[1 << NAME_MEMO_BITS];
};

/* A name that could not be read until all of .debug_info was inflated. */
struct late_name {
    uint64_t key;
    uint32_t name;
};

struct transform {
    struct conversion *conversion;
    const struct convert_options *options;
    struct pool *pool;
    const struct input *input;
    const interval_list *code;
    uint64_t size_at_zero; /* of the function at address 0: 0 if unknown, UINT64_MAX if none */
    interval_list sized_symbols; /* disjoint; filled only if there is code at address 0 */
    uint32_t unknown_name;
    uint32_t unknown_file;

    struct section_data sections[SECTION_DWARF_COUNT];
    struct line_window line_window;
    struct dwarf_file file;
    struct dwarf_companion supplementary;
    struct workspace *workspaces;
    _Atomic uint64_t blank_bytes; /* of the units that are blank */

    /* By offset in .debug_str, shifted: that offset, and below it the string's number as a name. */
    _Atomic uint64_t *string_memo;
    uint32_t string_memo_shift;

    pthread_mutex_t sharing_lock; /* for these two */
    struct table shared_places;   /* a line table's offset to 1 + a place in `shared_lines` */
    VECTOR(struct unit_lines *) shared_lines;

    pthread_mutex_t lock;       /* for the rest */
    struct table line_owners;   /* a line table's offset to 1 + that of its first known unit */
    struct table former_owners; /* the offsets of units that were taken for the first too soon */
    struct dwarf_companion package;
    bool sought_package;
    struct table claims; /* start of a range to its size and the first unit known to have it */
    VECTOR(struct late_name) late_names;
};

/* Ends the conversion because a section cannot be had. Returns false. */
static inline bool abort_in_section(struct transform *transform, enum section_id id,
                                    struct error *error)
{
    error_prefix(error, section_name(id));
    error_prefix(error, transform->input->path);
    return conversion_abort(transform->conversion, error);
}

/* Charges the thread's work to the budget once enough has gathered. */
static inline bool charge_work(struct transform *transform, struct workspace *workspace,
                               uint64_t work)
{
    const uint64_t gathered = workspace->work + work;
    workspace->work = gathered < 64 * KIB ? gathered : 0;
    return workspace->work == gathered || conversion_spend(transform->conversion, gathered);
}
