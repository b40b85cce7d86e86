/* A pprof profile in memory: read, checked, added to and written. */
#pragma once

#include "convert/base/arena.h"
#include "convert/base/table.h"
#include "convert/base/vector.h"
#include "fs/tools/conversation.h"

#include <pprof.pb-c.h>

/* All zeros is an empty one. */
struct pprof {
    struct arena arena; /* has the message, and whatever is put into it */
    uint64_t allowance; /* what reading may yet take from it */
    Pprof__Profile *message;
    uint64_t seed;
    struct table mapping_places, function_places; /* from an ID to its index, plus 1 */
    /* These two take the place of the message's, which cannot grow. */
    VECTOR(ProtobufCBinaryData) strings;
    VECTOR(Pprof__Function *) functions;
    uint64_t last_function_id;
};

void pprof_deinit(struct pprof *profile);

/* Takes the rest of the input. Afterwards, all that pprof.proto names refers to things that exist.
 */
bool pprof_read(struct pprof *profile, struct conversation *conversation, struct error *error);

/* Appends it, gzipped. */
bool pprof_write(struct pprof *profile, struct buffer *out, struct error *error);

struct text pprof_string(const struct pprof *profile, uint64_t index);

/* NULL if it is in none. */
Pprof__Mapping *pprof_mapping_of(const struct pprof *profile, const Pprof__Location *location);

/* Go gives a location that it cannot name a line, of a function with no name. */
bool pprof_has_name_for(const struct pprof *profile, const Pprof__Location *location);

/* These give the new string's index and the new function's ID, or 0 if memory runs out. */
uint64_t pprof_add_string(struct pprof *profile, struct text text);
uint64_t pprof_add_function(struct pprof *profile, uint64_t name, uint64_t system_name,
                            uint64_t file);

/* Gives a location empty lines in place of its own. False if memory runs out. */
bool pprof_renew_lines(struct pprof *profile, Pprof__Location *location, size_t count);
