#include "convert/gsym/function_index.h"

#include "convert/gsym/items.h"

/* Past these a record is walked, so that an index costs no more than a few walks. */
enum { MAX_DEPTH = 256, MAX_STEPS_GIVEN_PER_BYTE = 64 };

/* A range of a call, which claims what its parent has there. */
struct claim {
    uint32_t start, last;
    uint32_t call, parent;
};

/* A node whose list of children has not ended. */
struct parent {
    uint32_t call;
    uint32_t base; /* from which their ranges count */
};

/*
 * The index grows up from the start of the room, and the claims down from the parents at its end.
 * Those are not on the stack, since that may be a signal handler's.
 */
struct maker {
    struct function_index *index;
    uint8_t *next;
    struct claim *claims;
    struct parent *parents;
};

/* NULL if there is no room. */
static ALWAYS_INLINE void *take(struct maker *maker, size_t size)
{
    if (size > (size_t)((uint8_t *)maker->claims - maker->next))
        return NULL;
    maker->next += size;
    return maker->next - size;
}

static uint32_t size_so_far(const struct maker *maker)
{
    return (uint32_t)(maker->next - (uint8_t *)maker->index);
}

static uint64_t mark_for(uint64_t offset)
{
    return UINT64_C(1) << offset % BLOCK_BYTES;
}

/* Of the rows at one offset, the last counts. */
static ALWAYS_INLINE bool add_rows(struct maker *maker, struct cursor item)
{
    struct function_index *index = maker->index;
    const uint32_t code_size = index->code_size;
    struct gsym_lines lines = gsym_lines_begin(item);
    index->rows = size_so_far(maker);
    struct index_row *row = take(maker, sizeof *row);
    if (!row)
        return false;
    *row = (struct index_row){0};
    for (uint64_t first_unmarked = 0; gsym_lines_next(&lines) && lines.offset < code_size;) {
        if (lines.offset >= first_unmarked)
            row = take(maker, sizeof *row);
        if (!row || lines.file > UINT32_MAX || lines.offset + 1 < first_unmarked)
            return false;
        *row = (struct index_row){(uint32_t)lines.file, lines.line};
        index->blocks[lines.offset / BLOCK_BYTES].row_marks |= mark_for(lines.offset);
        first_unmarked = lines.offset + 1;
    }
    return !lines.cursor.failed;
}

/* Passes a node's ranges, and gives it the start of the first as its base. */
static ALWAYS_INLINE bool add_claims(struct maker *maker, struct cursor *tree, uint64_t count,
                                     struct parent parent, struct parent *node)
{
    struct function_index *index = maker->index;
    for (uint64_t i = 0; i < count && !tree->failed; i++) {
        const uint64_t distance = cursor_uleb(tree);
        const uint64_t size = cursor_uleb(tree);
        if (distance > UINT32_MAX - parent.base)
            return false;
        const uint32_t start = parent.base + (uint32_t)distance;
        node->base = i ? node->base : start;
        if (size == 0 || start >= index->code_size)
            continue;
        const uint32_t end = start + (uint32_t)MIN(size, index->code_size - start);
        if (sizeof(struct claim) > (size_t)((uint8_t *)maker->claims - maker->next))
            return false;
        *--maker->claims = (struct claim){start, end - 1, node->call, parent.call};
        index->blocks[start / BLOCK_BYTES].call_marks |= mark_for(start);
        index->blocks[end / BLOCK_BYTES].call_marks |= mark_for(end);
    }
    return true;
}

/* A node with no file gives no frame, so it is a copy of its parent. Such is the root. */
static ALWAYS_INLINE bool add_calls(struct maker *maker, const struct gsym_reader *reader,
                                    struct cursor tree, struct index_call *calls)
{
    struct parent *parents = maker->parents;
    parents[0] = (struct parent){0};
    uint32_t depth = 0;
    uint32_t call_count = 1;
    do {
        struct gsym_node node = {.range_count = cursor_uleb(&tree)};
        if (node.range_count == 0) {
            depth -= depth > 0;
            continue;
        }
        const struct parent parent = parents[depth];
        struct parent own = {.call = call_count++};
        struct index_call *call = take(maker, sizeof *call);
        if (!call || !add_claims(maker, &tree, node.range_count, parent, &own) ||
            !gsym_node_read_rest(reader, &tree, &node) || node.name > UINT32_MAX ||
            node.call_file > UINT32_MAX || depth + 1 == MAX_DEPTH)
            return false;
        *call = node.call_file ? (struct index_call){(uint32_t)node.name, (uint32_t)node.call_file,
                                                     node.call_line, parent.call}
                               : calls[parent.call];
        parents[depth + 1] = own;
        depth += node.has_children;
    } while (depth > 0);
    return !tree.failed;
}

/* Returns how many steps the calls have. */
static size_t count_marks(struct function_index *index, size_t block_count)
{
    uint32_t rows = 0;
    uint32_t calls = 0;
    for (struct index_block *block = index->blocks; block < index->blocks + block_count; block++) {
        block->rows_before = rows;
        block->calls_before = calls;
        rows += (uint32_t)__builtin_popcountll(block->row_marks);
        calls += (uint32_t)__builtin_popcountll(block->call_marks);
    }
    return (size_t)calls + 1;
}

/*
 * The claims are met in the order of the tree. So a call gets nothing outside its parent, and of
 * two siblings that overlap the first wins, just as in a walk.
 */
static bool grant_claims(const struct function_index *index, const struct claim *latest,
                         const struct claim *end, size_t allowance)
{
    for (const struct claim *claim = end; claim-- > latest;) {
        uint32_t *first = (uint32_t *)index_innermost_call_at(index, claim->start);
        const size_t count = (size_t)(index_innermost_call_at(index, claim->last) - first) + 1;
        const uint32_t parent = claim->parent;
        const uint32_t call = claim->call;
        if (count > allowance)
            return false;
        allowance -= count;
        for (size_t i = 0; i < count; i++)
            first[i] = first[i] == parent ? call : first[i];
    }
    return true;
}

size_t function_index_make(struct function_index *index, size_t room,
                           const struct gsym_reader *reader, const struct gsym_record *record)
{
    const struct cursor lines = record->items[GSYM_ITEM_LINES];
    const struct cursor tree = record->items[GSYM_ITEM_INLINES];
    const size_t tree_size = tree.at ? cursor_left(&tree) : 0;
    const size_t block_count = record->size / BLOCK_BYTES + 1;
    if (!lines.at || record->size == 0 || record->name > UINT32_MAX ||
        block_count > cursor_left(&lines) + tree_size || room < MAX_DEPTH * sizeof(struct parent))
        return 0;
    void *const claims_end = (uint8_t *)index + room - MAX_DEPTH * sizeof(struct parent);
    struct maker maker = {index, (uint8_t *)index, claims_end, claims_end};
    if (!take(&maker, sizeof *index + block_count * sizeof *index->blocks))
        return 0;
    index->name = (uint32_t)record->name;
    index->code_size = record->size;
    memset(index->blocks, 0, block_count * sizeof *index->blocks);
    if (!add_rows(&maker, lines))
        return 0;

    index->calls = size_so_far(&maker);
    struct index_call *calls = take(&maker, sizeof *calls);
    if (!calls)
        return 0;
    *calls = (struct index_call){.name = index->name};
    if (tree.at && !add_calls(&maker, reader, tree, calls))
        return 0;

    index->innermost_calls = size_so_far(&maker);
    const size_t size =
        align_up(count_marks(index, block_count) * sizeof(uint32_t), sizeof(uint64_t));
    void *innermost_calls = take(&maker, size);
    if (!innermost_calls)
        return 0;
    memset(innermost_calls, 0, size);
    return grant_claims(index, maker.claims, claims_end, tree_size * MAX_STEPS_GIVEN_PER_BYTE)
               ? size_so_far(&maker)
               : 0;
}
