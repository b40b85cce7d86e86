/*
 * The pages of a database and its log, read through descriptors. SQLite needs names for that, and a
 * sound first page. The layout is that of SQLite's "Database File Format".
 */
#pragma once

#include "cache/heartbeat.h"
#include "convert/base/table.h"
#include "convert/base/vector.h"

/* Every format has had this size. */
enum { DATABASE_PAGE_SIZE = 8192 };

struct page {
    uint8_t bytes[DATABASE_PAGE_SIZE];
};

struct pages {
    int file, log;        /* both are the caller's; `log` may be -1 */
    uint32_t count;       /* the first page is number 1 */
    struct table offsets; /* from a page's number to where the log has its last committed bytes */
};

typedef VECTOR(uint32_t) page_list;

void page_list_deinit(page_list *numbers);

/* False if memory runs out. Call pages_deinit even then. */
bool pages_init(struct pages *pages, int file, int log);
void pages_deinit(struct pages *pages);
bool pages_read(const struct pages *pages, uint32_t number, struct page *page);

/* Appends the pages that may belong to a tree. Where the file's own map is damaged, all may. */
bool pages_list_trees(const struct pages *pages, page_list *numbers);

/* Writes what the log has into the database, and syncs that, as a checkpoint would. */
bool pages_apply_log(const struct pages *pages);

/* Gives these pages' room back to the filesystem. They read as zeros afterwards. */
void pages_punch(const struct pages *pages, const page_list *numbers);

/*
 * Writes the database as it is with its log into `copy`, which is empty or is left from an earlier
 * call. If the disk is full and `may_punch`, the room is taken from the pages that have been read.
 */
bool pages_copy(const struct pages *pages, int copy, bool may_punch, struct heartbeat *heartbeat);
