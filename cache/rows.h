/* A result's row, and the proof that it is whole and is the one that was asked for. */
#pragma once

#include "cache/cache.h"
#include "cache/database.h"
#include "cache/rank.h"

/* In SQL, `r` is the table of results. */
#define SHORT_FACTS                                                                                \
    "identity, variant, r.options, r.build_id, source, maker, revision, quality, r.size, digest, " \
    "created"
#define ALL_FACTS SHORT_FACTS ", report, trace"
#define ROW_CHECKSUM "row_checksum(" ALL_FACTS ")"
enum { FACT_COUNT = 13 };

/* How long a result is spared from eviction. It is the column `uses.standing`. */
enum rank {
    RANK_SOURCE_GONE = 0, /* a path's, whose source is gone */
    RANK_ORDINARY = 1,
    RANK_IRREPLACEABLE = 2, /* an ID's, whose source is gone */
    RANK_PINNED = 3,
    RANK_UPLOAD = 4, /* the result of an ID that was uploaded, and that no store is known to have */
    RANK_COUNT
};

/* These are never evicted, and pass to the next result of their ID. */
static inline bool is_entrusted(enum rank rank)
{
    return rank >= RANK_PINNED;
}
#define IS_ENTRUSTED "standing >= 3"

static inline enum rank stronger_rank(enum rank one, enum rank other)
{
    return one == RANK_PINNED || other == RANK_PINNED ? RANK_PINNED : MAX(one, other);
}

/* This is part of the format. */
int64_t facts_checksum(const struct result_facts *facts);

/* Defines the function that ROW_CHECKSUM calls. */
void rows_define_checksum(struct database *database);

/* From the first FACT_COUNT columns. They point into the statement. */
struct result_facts facts_of_columns(sqlite3_stmt *statement);

/* facts_are_better, between results of two files. Where neither is better, the later number wins.
 */
bool facts_succeed(const struct result_facts *one, int64_t number, const struct result_facts *other,
                   int64_t other_number);

enum row_state { ROW_ABSENT, ROW_DAMAGED, ROW_SOUND };

/* It points into its connection until row_end. */
struct row {
    enum row_state state;
    int64_t number;
    struct result_facts facts;
    sqlite3_stmt *statement;
};

/* A damaged row that has a spare marks the database as damaged, so that a rescue restores it. */
struct row row_of_number(struct database *database, int64_t number);

/* If the ID leads to a result that is not its own, the database is marked as damaged. */
struct row row_of_id(struct database *database, const char *build_id, const char *options);
void row_end(struct row *row);

/* Appends the numbers of the latest results of an input, newest first. */
void rows_of_input(struct database *database, const char *identity, const char *variant,
                   number_list *numbers);

/* Appends a note. False if there is none. */
bool note_read(struct database *database, const char *name, struct buffer *out);

/* The lowest for a result that has no row. */
enum rank rank_of_number(struct database *database, int64_t number);

/* Adds the result to `results` and `uses`. */
void row_insert(struct database *database, int64_t number, const struct result_facts *facts,
                enum rank rank, int64_t used);
