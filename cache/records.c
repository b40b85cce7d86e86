#include "cache/records.h"

enum page_type { INDEX_BRANCH = 2, INDEX_LEAF = 10, TABLE_LEAF = 13 };
enum { CELL_COUNT_OFFSET = 3, LEAF_HEADER_SIZE = 8, BRANCH_HEADER_SIZE = 12, LINK_SIZE = 4 };

/* How much of a record stays in the tree's page. */
enum {
    MOST_LOCAL_IN_TABLE = DATABASE_PAGE_SIZE - 35,
    MOST_LOCAL_IN_INDEX = (DATABASE_PAGE_SIZE - 12) * 64 / 255 - 23,
    LEAST_LOCAL = (DATABASE_PAGE_SIZE - 12) * 32 / 255 - 23,
    OVERFLOW_ROOM = DATABASE_PAGE_SIZE - LINK_SIZE,
};

enum column_type { TYPE_NULL = 0, TYPE_REAL = 7, TYPE_ZERO, TYPE_ONE, TYPE_EMPTY_BLOB = 12 };

enum { VARINT_SHORT_BYTES = 8, LARGEST_RECORD = 1000000000 };

static uint64_t read_varint(struct cursor *cursor)
{
    uint64_t value = 0;
    for (size_t i = 0; i < VARINT_SHORT_BYTES; i++) {
        const uint8_t byte = cursor_u8(cursor);
        value = value << 7 | (byte & LEB_BITS);
        if (!(byte & LEB_MORE))
            return value;
    }
    return value << CHAR_BIT | cursor_u8(cursor);
}

static uint64_t size_of_type(uint64_t type)
{
    static const uint8_t sizes[TYPE_EMPTY_BLOB] = {0, 1, 2, 3, 4, 6, 8, 8};
    return type < TYPE_EMPTY_BLOB ? sizes[type] : (type - TYPE_EMPTY_BLOB) / 2;
}

static char letter_of_type(uint64_t type)
{
    if (type >= TYPE_EMPTY_BLOB)
        return type % 2 ? 't' : 'b';
    if (type == TYPE_REAL || type > TYPE_ONE)
        return '?';
    return type == TYPE_NULL ? 'n' : 'i';
}

static uint64_t local_size(const struct cell *cell)
{
    const uint64_t most = cell->is_index ? MOST_LOCAL_IN_INDEX : MOST_LOCAL_IN_TABLE;
    if (cell->size <= most)
        return cell->size;
    const uint64_t remainder = LEAST_LOCAL + (cell->size - LEAST_LOCAL) % OVERFLOW_ROOM;
    return remainder <= most ? remainder : LEAST_LOCAL;
}

bool page_has_records(const struct page *page)
{
    const uint8_t type = page->bytes[0];
    return type == INDEX_BRANCH || type == INDEX_LEAF || type == TABLE_LEAF;
}

uint16_t page_cell_count(const struct page *page)
{
    return (uint16_t)load_uint(page->bytes + CELL_COUNT_OFFSET, sizeof(uint16_t), true);
}

/* The columns' sizes must add up, which noise seldom does. */
static bool parse_header(struct cell *cell)
{
    struct cursor header = cursor_at(cell->local, 0, true);
    cell->header_size = read_varint(&header);
    if (cell->header_size > cell->local.size)
        return false;
    uint64_t size = cell->header_size;
    for (size_t i = 0; i < MAX_COLUMNS && header.at < cell->local.data + cell->header_size; i++) {
        cell->types[i] = read_varint(&header);
        cell->shape[i] = letter_of_type(cell->types[i]);
        size += MIN(size_of_type(cell->types[i]), (uint64_t)LARGEST_RECORD);
    }
    return !header.failed && size == cell->size && size < LARGEST_RECORD;
}

bool cell_parse(const struct page *page, uint16_t index, struct cell *cell)
{
    const struct span bytes = {page->bytes, sizeof *page};
    const bool is_branch = page->bytes[0] == INDEX_BRANCH;
    struct cursor places =
        cursor_at(bytes, is_branch ? BRANCH_HEADER_SIZE : LEAF_HEADER_SIZE, true);
    cursor_skip(&places, index * sizeof(uint16_t));
    struct cursor cursor = cursor_at(bytes, cursor_u16(&places), true);
    cursor_skip(&cursor, is_branch ? LINK_SIZE : 0);
    *cell = (struct cell){.is_index = page->bytes[0] != TABLE_LEAF, .size = read_varint(&cursor)};
    if (!cell->is_index)
        cell->rowid = (int64_t)read_varint(&cursor);
    cell->local = (struct span){cursor.at, local_size(cell)};
    cursor_skip(&cursor, cell->local.size);
    if (cell->local.size < cell->size)
        cell->overflow = cursor_u32(&cursor);
    return !places.failed && !cursor.failed && parse_header(cell);
}

static bool read_payload(const struct pages *pages, const struct cell *cell, struct record *record)
{
    struct buffer *payload = &record->payload;
    struct page page;
    payload->size = record->overflow.count = 0;
    buffer_append(payload, cell->local.data, cell->local.size);
    for (uint32_t next = cell->overflow; payload->size < cell->size && !payload->failed;) {
        if (!pages_read(pages, next, &page) || !vector_push(&record->overflow, next))
            return false;
        next = (uint32_t)load_uint(page.bytes, LINK_SIZE, true);
        buffer_append(payload, page.bytes + LINK_SIZE,
                      MIN(cell->size - payload->size, OVERFLOW_ROOM));
    }
    return !payload->failed;
}

static int64_t integer_of(uint64_t type, struct span bytes)
{
    if (bytes.size == 0)
        return type == TYPE_ONE;
    const size_t unused_bits = CHAR_BIT * (sizeof(int64_t) - bytes.size);
    return (int64_t)(load_uint(bytes.data, bytes.size, true) << unused_bits) >> unused_bits;
}

bool record_read(const struct pages *pages, const struct cell *cell, struct record *record)
{
    if (!read_payload(pages, cell, record))
        return false;
    const uint8_t *next = record->payload.data + cell->header_size;
    for (size_t i = 0; cell->shape[i]; i++) {
        record->bytes[i] = (struct span){next, size_of_type(cell->types[i])};
        record->integers[i] =
            cell->shape[i] == 'i' ? integer_of(cell->types[i], record->bytes[i]) : 0;
        next += record->bytes[i].size;
    }
    return true;
}

void record_deinit(struct record *record)
{
    buffer_deinit(&record->payload);
    page_list_deinit(&record->overflow);
}
