/*
 * What a database of any format still holds, found by looking at each page alone. A record's table
 * is known by its shape, so a damaged page costs only what was in it. Rows and chunks count only if
 * their checksums hold.
 */
#pragma once

#include "cache/records.h"
#include "cache/rows.h"

/* Where a record is. All zeros is nowhere. */
struct place {
    uint32_t page;
    uint16_t cell;
};

/* What the tables and indexes say of one result. Damage may have taken any part. */
struct relic {
    int64_t number;
    char *build_id; /* if an ID led to it */
    int64_t used;
    enum rank rank;
    bool has_rank, is_orphan;
};

/* A chunk, or else a row, which then has the last key that a chunk of its result could have. */
struct part {
    int64_t key;
    struct place place;
    bool is_released;
};

struct salvage {
    struct pages pages;
    VECTOR(struct relic) relics;
    struct table relic_indexes; /* from a number to its place in `relics`, plus 1 */
    VECTOR(struct part) parts;  /* by key */
    struct table notes;         /* from the hash of a name to its place in `note_places`, plus 1 */
    VECTOR(struct place) note_places;
    struct table part_counts; /* from a page to its parts that are not released, plus 1 */
    bool has_trees;
};

/* The descriptors stay the caller's. False if memory runs out. Call salvage_deinit even then. */
bool salvage_init(struct salvage *salvage, int file, int log);
void salvage_deinit(struct salvage *salvage);

const struct relic *salvage_relic(const struct salvage *salvage, int64_t number);

/* All zeros is an empty one. */
struct salvaged_row {
    struct result_facts facts;
    struct record record;
    string_list texts;
};

bool salvage_row(const struct salvage *salvage, const struct relic *relic,
                 struct salvaged_row *row);
void salvaged_row_deinit(struct salvaged_row *row);

/* Whether there is a record for this chunk. It reads nothing. */
bool salvage_has_chunk(const struct salvage *salvage, int64_t number, uint64_t offset);

/* The chunk that starts at `offset`, which points into `record`. It is empty if it is damaged. */
struct span salvage_chunk(const struct salvage *salvage, int64_t number,
                          const struct result_facts *facts, uint64_t offset, struct record *record);

/* Gives the room of a result's rows and sound chunks back to the filesystem. */
void salvage_release(struct salvage *salvage, int64_t number, const struct result_facts *facts);

/* These read a note, whose name and data are then the record's first two columns. */
bool salvage_note_at(const struct salvage *salvage, struct place place, struct record *record);
bool salvage_note(const struct salvage *salvage, const char *name, struct record *record);
