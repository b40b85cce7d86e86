/* The state of one conversion. Private to convert/. */
#pragma once

#include "convert/gsym/model.h"
#include "convert/inputs/job.h"
#include "convert/report/report.h"

#include <pthread.h>
#include <stdatomic.h>

enum piece_kind {
    PIECE_PADDING,       /* lines outside every function, all from a row that starts before them */
    PIECE_LINES,         /* lines outside every function */
    PIECE_FUNCTION,      /* one range of a subprogram; its name may be 0 */
    PIECE_BARE_FUNCTION, /* the same, from DWARF so sparse that a symbol may name it better */
    PIECE_GO_FUNCTION,   /* a function of Go's own table */
};

/* Whether a piece may be code that the linker discarded. Symbols settle it. */
enum doubt { DOUBT_NONE, DOUBT_MAYBE_DEAD, DOUBT_LIKELY_DEAD };

/* What the DWARF says about a range of addresses. Pieces may overlap until they are merged. */
struct piece {
    struct gsym_function function;
    uint64_t unit; /* these two give its place in the input */
    uint64_t position;
    uint32_t line_table; /* the low half of its offset */
    enum piece_kind kind : 8;
    enum doubt doubt : 8;
};

typedef VECTOR(struct piece) piece_list;

struct conversion {
    const struct convert_job *job;
    struct gsym_model *model;
    struct report *report;
    piece_list pieces;
    /* Until the DWARF has been read, the pool's errand may be filling these. */
    symbol_list symbols;
    size_t stub_count; /* of the symbols; they follow those of the tables */

    atomic_bool failed;
    struct error *error;
    _Alignas(CACHE_LINE_SIZE) _Atomic int64_t budget;
    pthread_mutex_t lock; /* for the finder and the error */
};

/* Ends the conversion, from any thread. The first error stands. Always false. */
bool conversion_abort(struct conversion *conversion, const struct error *error);
void conversion_abort_for_memory(struct conversion *conversion);

static inline bool conversion_out_of_memory(struct conversion *conversion)
{
    conversion_abort_for_memory(conversion);
    return false;
}

/*
 * DIEs may share range lists, rows and strings, so a small file can describe a vast result.
 * Each byte of DWARF or symbols earns WORK_PER_BYTE. Reading a row, a byte of a symbol's name or 16
 * bytes of a long table, list or string costs 1. What stays in memory costs more, so that the limit
 * is reached while little is held.
 */
enum { WORK_PER_BYTE = 16, WORK_ALLOWANCE = 1 << 23 };
enum { WORK_PER_ROW = 6, WORK_PER_RANGE = 8, WORK_PER_PIECE = 48, NAME_BYTES_PER_WORK = 4 };
bool conversion_spend(struct conversion *conversion, uint64_t work);

/* For work beside the DWARF. It joins the budget afterwards, so that timing decides nothing. */
struct work_account {
    uint64_t earned;
    uint64_t spent;
};

bool conversion_spend_apart(struct conversion *conversion, struct work_account *account,
                            uint64_t work);

/* Ends the conversion with the error that names this limit. Always false. */
bool conversion_exceed_budget(struct conversion *conversion);
