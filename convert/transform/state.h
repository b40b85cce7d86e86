/* What the files of convert/transform/ share. */
#pragma once

#include "convert/dwarf/lines.h"
#include "convert/dwarf/outline.h"
#include "convert/inputs/dwarf_input.h"

/* A range that one piece will be built for. */
struct plan {
    uint64_t start;
    uint64_t end;
    uint32_t function; /* in the outline; NO_INDEX for lines outside every function */
    uint32_t sequence; /* the only one to take rows from, or NO_INDEX */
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
    struct line_table lines;
    struct error outline_error, lines_error;
    interval_list sequences;  /* live ones by start, ranked by sequence_rank */
    interval_list line_cover; /* the same, made disjoint */
    VECTOR(struct plan) plans;
    VECTOR(size_t) batches;                /* where each starts in the plans */
    VECTOR(_Atomic uint32_t) file_numbers; /* in the model, by line table index; 0 until needed */
};

static inline uint32_t sequence_of_rank(uint64_t rank)
{
    return ~(uint32_t)rank;
}

/* An inlined call of the function being built. */
struct call {
    uint64_t name_key;
    uint32_t parent;
    uint32_t depth;
    uint32_t file;
    uint32_t line;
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
    uint32_t unknown_name;
    uint32_t unknown_file;

    struct section_data sections[SECTION_DWARF_COUNT];
    struct dwarf_file file;
    struct dwarf_companion supplementary;
    struct workspace *workspaces;

    /* By offset in .debug_str, shifted: that offset, and below it the string's number as a name. */
    _Atomic uint64_t *string_memo;
    uint32_t string_memo_shift;

    pthread_mutex_t lock; /* for the rest */
    struct dwarf_companion package;
    bool sought_package;
    struct table claims; /* start of a range to its size and the first unit known to have it */
    VECTOR(struct late_name) late_names;
};

/* schedule.c: inflates the sections while it hands units to convert_unit. */
void convert_all_units(struct transform *transform);

/* unit.c. `number` counts units from 0. */
void convert_unit(struct transform *transform, uint64_t offset, uint32_t number, uint32_t thread);
void unit_work_deinit(struct unit_work *unit);

/* plan.c: decides which pieces the unit makes. False if the conversion has failed. */
bool plan_unit(struct unit_work *unit, struct workspace *workspace, uint32_t number);

/* build.c: makes the pieces for plans `first` to `end`, which hold whole functions. */
bool build_pieces(struct unit_work *unit, struct workspace *workspace, size_t first, size_t end);

/* The model's number for an entry of the line table, or that of the unknown file. */
uint32_t resolve_file(struct unit_work *unit, struct workspace *workspace, uint64_t index);

static ALWAYS_INLINE uint32_t file_number(struct unit_work *unit, struct workspace *workspace,
                                          uint64_t index)
{
    const uint32_t known =
        LIKELY(index < unit->file_numbers.count)
            ? atomic_load_explicit(&unit->file_numbers.items[index], memory_order_relaxed)
            : 0;
    return LIKELY(known) ? known : resolve_file(unit, workspace, index);
}

/* inlines.c: reads a function's calls once, then gives each of its pieces a tree. */
bool read_inlined_calls(struct unit_work *unit, struct workspace *workspace,
                        const struct outline_function *function);
bool build_inline_tree(struct unit_work *unit, struct workspace *workspace,
                       struct gsym_function *piece);

/* names.c: makes `string_memo`, once the sections' sizes are known. */
bool string_memo_init(struct transform *transform);

/* A key stands for the DIE whose name is wanted; DIEs with one origin share it. */
uint64_t name_key(const struct unit_work *unit, uint64_t offset, const struct die *die);

/* The model's number for a name; 0 if there is none. It may be a stand-in until the end. */
uint32_t name_of_key(struct unit_work *unit, struct workspace *workspace, uint64_t key);

/* Replaces the stand-ins in all workspaces' pieces. */
void resolve_late_names(struct transform *transform);

/* Charges the thread's work to the budget once enough has gathered. */
static inline bool charge_work(struct transform *transform, struct workspace *workspace,
                               uint64_t work)
{
    const uint64_t gathered = workspace->work + work;
    workspace->work = gathered < 64 * KIB ? gathered : 0;
    return workspace->work == gathered || conversion_spend(transform->conversion, gathered);
}
