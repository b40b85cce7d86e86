/* Units and their DIEs. */
#pragma once

#include "convert/base/interval.h"
#include "convert/dwarf/abbrev.h"

#include <pthread.h>
#include <stdatomic.h>

/* Whether a reference from one unit into another can be followed. */
enum unit_links {
    LINKS_READY, /* all of .debug_info is there */
    LINKS_LATER, /* it is still being inflated */
    LINKS_NEVER, /* no unit has such references, and finished ones are being let go */
};

/* One set of DWARF sections. Fill in the first group of fields, then call dwarf_file_init. */
struct dwarf_file {
    struct span info, abbrev, str, str_offsets, line_str, addr, ranges, rnglists;
    bool big_endian;
    bool has_whole_paths; /* so the compilation directory, which libdw wants, is no part of them */
    uint64_t mode_bit;    /* cleared in every address of code */
    struct dwarf_file *supplementary;
    _Atomic enum unit_links links;
    _Atomic int64_t *budget; /* see dwarf_charge; NULL if there is no limit */

    atomic_bool has_led_to_zeros; /* a reference or a name did */

    /* Units that other units refer to, loaded on demand and shared by all threads. */
    pthread_mutex_t lock;
    atomic_bool indexed;
    VECTOR(struct indexed_unit) index;
    struct table abbrev_owners; /* a table's offset and format to 1 + a place in `index` */
};

/* The most zeros that it takes to align a unit or a table. */
enum { MAX_DWARF_PADDING = 7 };

enum { FREE_READ_SIZE = 512, BYTES_READ_PER_WORK = 16 };

/*
 * Any number of units or DIEs can point at one long table, list or string. So long reads are paid
 * for, and none starts once the budget is overdrawn. The budget's owner then fails the conversion.
 */
static inline void dwarf_charge(const struct dwarf_file *file, uint64_t bytes_read)
{
    if (UNLIKELY(bytes_read > FREE_READ_SIZE) && file->budget)
        atomic_fetch_sub_explicit(file->budget, (int64_t)(bytes_read / BYTES_READ_PER_WORK),
                                  memory_order_relaxed);
}

static inline bool dwarf_is_overdrawn(const struct dwarf_file *file)
{
    return file->budget && atomic_load_explicit(file->budget, memory_order_relaxed) < 0;
}

/* span_string, paid for from the budget. */
struct text dwarf_string_at(const struct dwarf_file *file, struct span section, uint64_t offset);

/* A DIE that gives its name to those inside it. */
struct scope {
    uint64_t start;
    uint64_t end;
    uint32_t parent;
};

typedef VECTOR(struct scope) scope_list;

/* All zeros is ready for dwarf_unit_load, which can be repeated to reuse the memory. */
struct dwarf_unit {
    struct dwarf_file *file;
    struct dwarf_format format;
    uint8_t type;
    uint64_t offset;
    uint64_t first_die; /* equal to `end` if the unit holds nothing that describes code */
    uint64_t end;
    bool is_blank; /* it has zeros in place of its header or its first DIE */
    struct abbrev_table abbrevs;

    uint64_t language;
    uint64_t base_address;
    uint64_t line_offset; /* UINT64_MAX if it has no line table */
    uint64_t str_offsets_base;
    uint8_t str_offset_size;
    uint64_t addr_base;
    uint64_t rnglists_base;
    uint64_t ranges_base;       /* added to its own offsets into .debug_ranges */
    uint64_t split_ranges_base; /* the same, for its split unit */
    uint64_t dwo_id;
    struct text comp_dir;
    struct text dwo_name; /* set only in a skeleton */

    scope_list scopes; /* filled by dwarf_outline_read */
    atomic_bool has_scopes;
};

struct indexed_unit {
    uint64_t offset;
    struct dwarf_unit *_Atomic unit;
};

struct die {
    enum die_kind kind;
    uint32_t slots;
    struct value values[SLOT_COUNT];
};

void dwarf_file_init(struct dwarf_file *file);
void dwarf_file_deinit(struct dwarf_file *file);

/*
 * Where the unit at `offset` ends, if its length is among the bytes of `info`; else 0.
 * The end may be past them.
 */
uint64_t dwarf_unit_end(struct span info, uint64_t offset, bool big_endian);

/* Reads a unit's header and first DIE. A split unit takes its bases from `skeleton`. */
bool dwarf_unit_load(struct dwarf_unit *unit, struct dwarf_file *file, uint64_t offset,
                     const struct dwarf_unit *skeleton, struct error *error);
void dwarf_unit_deinit(struct dwarf_unit *unit);

/* The shared unit that holds `offset`, or NULL. The file's links must be LINKS_READY. */
struct dwarf_unit *dwarf_file_unit_at(struct dwarf_file *file, uint64_t offset);

/* A cursor at `offset` in .debug_info that ends with the unit. */
static inline struct cursor dwarf_unit_cursor(const struct dwarf_unit *unit, uint64_t offset)
{
    return cursor_at((struct span){unit->file->info.data, unit->end}, offset,
                     unit->file->big_endian);
}

/* Runs one of an abbreviation's programs. `values` may be NULL for a skip program. */
static ALWAYS_INLINE void dwarf_run_program(const struct dwarf_unit *unit, struct program program,
                                            struct cursor *cursor, struct value *values)
{
    for (uint32_t i = program.first; i < program.first + program.count; i++) {
        const struct step *step = &unit->abbrevs.steps.items[i];
        cursor_skip(cursor, step->skip);
        struct value value = form_read(cursor, step->form, unit->format, unit->file->info.data);
        value.number += step->constant;
        if (values)
            values[step->slot] = value;
    }
    cursor_skip(cursor, program.tail);
}

/* False if no whole DIE of the unit is at `offset`. */
bool dwarf_die_read(const struct dwarf_unit *unit, uint64_t offset, struct die *die);

/* A large unit has left the cache by the time its DIEs are read. Loops look so many ahead. */
enum { PREFETCHED_DIES = 8 };

static inline void dwarf_die_prefetch(const struct dwarf_unit *unit, uint64_t offset)
{
    if (offset < unit->end)
        __builtin_prefetch(unit->file->info.data + offset);
}

static inline bool die_has(const struct die *die, enum slot slot)
{
    return die->slots >> slot & 1;
}

static inline uint64_t die_number(const struct die *die, enum slot slot, uint64_t fallback)
{
    return die_has(die, slot) && die->values[slot].class == VALUE_NUMBER ? die->values[slot].number
                                                                         : fallback;
}

/* The string that a value stands for; empty if it cannot be had. */
struct text dwarf_string(const struct dwarf_unit *unit, struct value value);

static inline struct text die_string(const struct dwarf_unit *unit, const struct die *die,
                                     enum slot slot)
{
    return die_has(die, slot) ? dwarf_string(unit, die->values[slot]) : (struct text){0};
}

/* Like die_string, but it leaves the string unmeasured, and is NULL instead of empty. */
const char *die_name(const struct dwarf_unit *unit, const struct die *die, enum slot slot);

/* Measures such a string, paying from the budget. */
struct text dwarf_measure(const struct dwarf_file *file, const char *string);

bool dwarf_address(const struct dwarf_unit *unit, struct value value, uint64_t *address);

/* Entry `index` of a table of `size`-byte numbers that starts at `base` in `section`. */
bool dwarf_table_entry(const struct dwarf_unit *unit, struct span section, uint64_t base,
                       uint64_t index, size_t size, uint64_t *entry);
