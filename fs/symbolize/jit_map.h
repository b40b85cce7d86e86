/*
 * The names that a JIT gives its code in /tmp/perf-<pid>.map: a line "START SIZE NAME" for each
 * function, with the numbers in hexadecimal.
 */
#pragma once

#include "convert/base/arena.h"
#include "convert/base/interval.h"
#include "discovery/files/jit_file.h"

struct jit_function {
    uint64_t start, end;
    const char *name;
};

/* All zeros is an empty one. */
struct jit_map {
    char path[JIT_PATH_SIZE]; /* as the process spells it */

    struct stat file;
    uint64_t size;              /* of the whole lines that were read */
    uint64_t tail_digest;       /* of the last of those */
    struct interval unfinished; /* the addresses on a line after them */
    struct arena names;
    VECTOR(struct jit_function) functions; /* in the file's order */

    /* Disjoint, with an index in `functions` as the rank. A few new lines change only the second.
     */
    interval_list older, newer;
    size_t older_count;
};

void jit_map_deinit(struct jit_map *map);

/* Reads what is new in the map of a thread's process. With no such file it is left empty. */
bool jit_map_update(struct jit_map *map, pid_t thread, struct error *error);

/*
 * Gives the last function that was put at the address, or NULL. It is valid until the next update.
 * Fails if that function's line is still being written.
 */
bool jit_map_find(const struct jit_map *map, uint64_t address, const struct jit_function **function,
                  struct error *error);
