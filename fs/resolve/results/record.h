/*
 * The record of an ID's image. A debug-only file has lost its file offsets, so an ID learns them
 * from other files, and keeps them in a note in the cache.
 */
#pragma once

#include "fs/resolve/answer.h"

/* Fills in a zeroed record from its headers. Only a worker reads those of a packed file. */
void record_of_binary(struct image *record, const struct binary *binary);

/*
 * Takes the segments of `offered` if they say more, and are those of the same build. The GSYM file
 * is needed only if `known` has no segments at all. True if it has changed.
 */
bool record_learn(struct image *known, struct span gsym, const struct image *offered);

/* record_learn, from the ID's note. */
void record_recall(struct resolver *resolver, const char *digits, struct image *known,
                   struct span gsym);

/* Makes the record the ID's note. Unless it `waits`, the cache gets it a moment later. */
void record_save(struct resolver *resolver, const char *digits, const struct image *record,
                 bool waits);

/* An ID's result's record, with what the ID has learned. */
struct id_record {
    struct image image;
    struct buffer gsym; /* empty unless record_learn needs it */
};

void id_record_init(struct id_record *record, struct resolver *resolver, struct result *result);
void id_record_deinit(struct id_record *record);

/* Lets the result of an ID learn from a record. `waits` is as for record_save. */
void record_offer(struct resolver *resolver, struct result *result, const struct image *offered,
                  bool waits);

/* The same from the report of another result, which may be NULL. */
void record_inherit(struct resolver *resolver, struct result *result, const struct result *other,
                    bool waits);

/* A new reference to the report of an answer that has a result and its image. */
json_t *report_of_answer(const struct answer *answer);
