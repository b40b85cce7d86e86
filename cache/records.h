/* The records in a page of a tree. No other page of that tree is needed to read them. */
#pragma once

#include "cache/pages.h"
#include "convert/base/buffer.h"

enum { MAX_COLUMNS = 15 };

/* The part of a record that is in the tree's page. It points into that. */
struct cell {
    bool is_index;
    int64_t rowid;               /* for a table's */
    char shape[MAX_COLUMNS + 1]; /* a letter a column: n null, i integer, t text, b blob */
    uint64_t types[MAX_COLUMNS];
    uint64_t size, header_size;
    struct span local;
    uint32_t overflow; /* the page that has the next part */
};

struct record {
    int64_t integers[MAX_COLUMNS];
    struct span bytes[MAX_COLUMNS];
    struct buffer payload;
    page_list overflow; /* the pages that it has to itself */
};

/* Whether it is of a kind that can have any. The two below need that. */
bool page_has_records(const struct page *page);
uint16_t page_cell_count(const struct page *page);

/* False if it is malformed, or like none that a cache has. */
bool cell_parse(const struct page *page, uint16_t index, struct cell *cell);

/* All zeros is an empty record, and one may be read into again and again. */
bool record_read(const struct pages *pages, const struct cell *cell, struct record *record);
void record_deinit(struct record *record);
