/* What one pass over the scanned trees found. All zeros is an empty one. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/build_id.h"
#include "convert/base/vector.h"

/* These numbers are saved. */
enum scan_rank { RANK_NO_CODE, RANK_SOME_NAMES, RANK_SYMBOLS, RANK_DWARF, RANK_DWARF_AND_SYMBOLS };

struct scan_entry {
    uint64_t file_hash; /* of the file's path and identity */
    uint32_t path;      /* an offset in `paths` */
    uint8_t rank;
    struct build_id id; /* empty for a file that is worth remembering as useless */
};

struct scan_index {
    VECTOR(struct scan_entry) entries; /* in the order of the walk, so a file's are together */
    VECTOR(uint32_t) by_id;            /* entry numbers by ID, and the best file first */
    struct buffer paths;
};

void scan_index_deinit(struct scan_index *index);
bool scan_index_add(struct scan_index *index, struct scan_entry entry, const char *path);

/* Call after the last entry is added. */
bool scan_index_sort(struct scan_index *index);

/* Appends the paths of the files with this ID, best first. */
void scan_index_find(const struct scan_index *index, const struct build_id *id, string_list *paths);

/* The saved form is the same on every machine. Loading stops at the first damaged entry. */
void scan_index_save(const struct scan_index *index, struct buffer *out);
void scan_index_load(struct scan_index *index, struct span saved);
