#include "convert/gsym/unpacked.h"

#include "convert/base/vector.h"

#include <stdatomic.h>

/* Functions may share a record, so the work is bounded by the file's size. */
enum { WORK_PER_BYTE = 2, MAX_DEPTH = 256 };

enum { PREFETCH_BYTES = 2048 };

struct row {
    uint32_t file, line;
};

struct call {
    const char *name;
    uint32_t file, line;
    uint32_t first_child, child_count; /* as ranges */
};

/* Siblings' ranges lie together, in the order in which a reader tries them. */
struct range {
    uint32_t start, size;
    uint32_t call;
};

/* One allocation, in which the arrays follow. */
struct function {
    const char *name;
    uint32_t size, row_count;
    size_t bytes;
    const struct call *calls; /* the first stands for the function, and has the root as its child */
    const struct range *ranges;
    const struct row *rows;
    uint32_t row_offsets[];
};

struct file {
    const char *directory, *basename;
};

struct gsym_unpacked {
    const struct gsym_reader *reader;
    uint32_t *starts; /* from the base */
    struct file *files;
    _Atomic(const struct function *) *functions;
    _Atomic int64_t work_left;
    _Atomic size_t bytes; /* of the functions */
};

static const struct function unusual;

struct gsym_unpacked *gsym_unpacked_create(const struct gsym_reader *reader)
{
    struct gsym_unpacked *unpacked = malloc(sizeof *unpacked);
    if (!unpacked)
        return NULL;
    *unpacked = (struct gsym_unpacked){reader,
                                       calloc(reader->function_count, sizeof(uint32_t)),
                                       calloc((size_t)reader->file_count + 1, sizeof(struct file)),
                                       calloc(reader->function_count, sizeof *unpacked->functions),
                                       (int64_t)reader->records.size * WORK_PER_BYTE,
                                       0};
    bool is_usable = unpacked->starts && unpacked->files && unpacked->functions;
    for (size_t i = 0; is_usable && i < reader->function_count; i++) {
        const uint64_t start = gsym_reader_start(reader, i);
        unpacked->starts[i] = (uint32_t)(start - reader->base);
        is_usable = start >= reader->base && start - reader->base <= UINT32_MAX &&
                    (i == 0 || unpacked->starts[i] >= unpacked->starts[i - 1]);
    }
    for (size_t i = 1; is_usable && i < reader->file_count; i++)
        is_usable = gsym_reader_file(reader, i, &unpacked->files[i].directory,
                                     &unpacked->files[i].basename);
    if (is_usable) {
        unpacked->files[0] = (struct file){"", ""};
        return unpacked;
    }
    gsym_unpacked_destroy(unpacked);
    return NULL;
}

void gsym_unpacked_destroy(struct gsym_unpacked *unpacked)
{
    if (!unpacked)
        return;
    for (size_t i = 0; unpacked->functions && i < unpacked->reader->function_count; i++)
        if (unpacked->functions[i] != &unusual)
            free((void *)unpacked->functions[i]);
    free(unpacked->functions);
    free(unpacked->files);
    free(unpacked->starts);
    free(unpacked);
}

size_t gsym_unpacked_size(const struct gsym_unpacked *unpacked)
{
    const struct gsym_reader *reader = unpacked->reader;
    return unpacked->bytes + reader->file_count * sizeof *unpacked->files +
           reader->function_count * (sizeof *unpacked->starts + sizeof *unpacked->functions);
}

struct draft {
    const struct gsym_reader *reader;
    VECTOR(uint32_t) row_offsets;
    VECTOR(struct row) rows;
    VECTOR(struct call) calls;
    VECTOR(struct range) ranges;
    VECTOR(struct range) open_ranges; /* of the lists of siblings that have not ended */
};

static void draft_deinit(struct draft *draft)
{
    vector_deinit(&draft->row_offsets);
    vector_deinit(&draft->rows);
    vector_deinit(&draft->calls);
    vector_deinit(&draft->ranges);
    vector_deinit(&draft->open_ranges);
}

static bool read_rows(struct draft *draft, struct cursor item)
{
    /* A row takes a byte at least. */
    if (!vector_reserve(&draft->rows, cursor_left(&item)) ||
        !vector_reserve(&draft->row_offsets, cursor_left(&item)))
        return false;
    struct gsym_lines lines = gsym_lines_begin(item);
    while (gsym_lines_next(&lines)) {
        if (lines.offset > UINT32_MAX || lines.file >= draft->reader->file_count)
            return false;
        draft->row_offsets.items[draft->row_offsets.count++] = (uint32_t)lines.offset;
        draft->rows.items[draft->rows.count++] = (struct row){(uint32_t)lines.file, lines.line};
    }
    return !lines.cursor.failed;
}

/* A node's ranges count from `base`. Gives where its first begins, from which its children count.
 */
static bool add_call(struct draft *draft, const struct gsym_node *node, uint64_t base,
                     uint64_t *first)
{
    const struct call call = {span_string(draft->reader->strings, node->name).data,
                              (uint32_t)node->call_file, node->call_line, 0, 0};
    struct cursor ranges = node->ranges;
    for (uint64_t i = 0; i < node->range_count; i++) {
        const uint64_t offset = cursor_uleb(&ranges);
        const uint64_t size = cursor_uleb(&ranges);
        if (i == 0)
            *first = base + offset;
        if (offset > UINT32_MAX - base || size > UINT32_MAX - base - offset ||
            base + offset < *first ||
            !vector_push(&draft->open_ranges,
                         (struct range){(uint32_t)(base + offset), (uint32_t)size,
                                        (uint32_t)draft->calls.count}))
            return false;
    }
    return call.name && node->call_file < draft->reader->file_count &&
           vector_push(&draft->calls, call);
}

/* The root is alone in its list, which has no end mark. */
static bool read_children(struct draft *draft, struct cursor *cursor, size_t parent, uint64_t base,
                          uint32_t depth)
{
    const size_t first_open = draft->open_ranges.count;
    struct gsym_node node;
    do {
        if (depth == MAX_DEPTH || !gsym_node_read(draft->reader, cursor, &node))
            return false;
        uint64_t first = 0;
        if (node.range_count && !add_call(draft, &node, base, &first))
            return false;
        if (node.has_children &&
            !read_children(draft, cursor, draft->calls.count - 1, first, depth + 1))
            return false;
    } while (node.range_count && depth > 0);
    draft->calls.items[parent].first_child = (uint32_t)draft->ranges.count;
    draft->calls.items[parent].child_count = (uint32_t)(draft->open_ranges.count - first_open);
    for (size_t i = first_open; i < draft->open_ranges.count; i++)
        if (!vector_push(&draft->ranges, draft->open_ranges.items[i]))
            return false;
    draft->open_ranges.count = first_open;
    return true;
}

static const void *copy_to(uint8_t **next, const void *items, size_t size)
{
    uint8_t *place = *next;
    if (size)
        memcpy(place, items, size);
    *next += align_up(size, sizeof(void *));
    return place;
}

static struct function *finish(const struct draft *draft, const char *name, uint32_t size)
{
    const size_t sizes[] = {
        draft->rows.count * sizeof(uint32_t), draft->rows.count * sizeof(struct row),
        draft->calls.count * sizeof(struct call), draft->ranges.count * sizeof(struct range)};
    struct function *function =
        malloc(sizeof *function + sizes[0] + sizes[1] + sizes[2] + sizes[3] + sizeof(void *));
    if (!function)
        return NULL;
    *function = (struct function){name, size, .row_count = (uint32_t)draft->rows.count};
    uint8_t *next = (uint8_t *)function->row_offsets;
    copy_to(&next, draft->row_offsets.items, sizes[0]);
    function->rows = copy_to(&next, draft->rows.items, sizes[1]);
    function->calls = copy_to(&next, draft->calls.items, sizes[2]);
    function->ranges = copy_to(&next, draft->ranges.items, sizes[3]);
    function->bytes = (size_t)(next - (uint8_t *)function);
    return function;
}

/* NULL for a record that only gsym_lookup can judge. */
static struct function *unpack(struct gsym_unpacked *unpacked, size_t index)
{
    const struct gsym_reader *reader = unpacked->reader;
    struct cursor cursor = gsym_reader_record(reader, index);
    const size_t left = cursor_left(&cursor);
    struct gsym_record record;
    const bool shares_start = index && unpacked->starts[index - 1] == unpacked->starts[index];
    if (shares_start || !gsym_record_read(reader, &cursor, &record) ||
        atomic_fetch_sub(&unpacked->work_left, (int64_t)(left - cursor_left(&cursor))) < 0)
        return NULL;
    const char *name = span_string(reader->strings, record.name).data;
    const struct cursor lines = record.items[GSYM_ITEM_LINES];
    struct cursor calls = record.items[GSYM_ITEM_INLINES];
    CLEANUP(draft_deinit) struct draft draft = {.reader = reader};
    const bool is_read = name && vector_push(&draft.calls, (struct call){0}) &&
                         (!lines.at || read_rows(&draft, lines)) &&
                         (!lines.at || !calls.at || read_children(&draft, &calls, 0, 0, 0));
    return is_read ? finish(&draft, name, record.size) : NULL;
}

static const struct function *function_at(struct gsym_unpacked *unpacked, size_t index)
{
    const struct function *known = unpacked->functions[index];
    if (LIKELY(known))
        return known;
    struct function *made = unpack(unpacked, index);
    if (!atomic_compare_exchange_strong(&unpacked->functions[index], &known, made ?: &unusual)) {
        free(made);
        return known;
    }
    unpacked->bytes += made ? made->bytes : 0;
    return made ?: &unusual;
}

/* As count_up_to, with no branch to mispredict. */
static ALWAYS_INLINE size_t count_at_most(const uint32_t *numbers, size_t count, uint64_t value)
{
    const uint32_t *first = numbers;
    for (; count > 1; count -= count / 2)
        first += first[count / 2] <= value ? count / 2 : 0;
    return (size_t)(first - numbers) + (count && *first <= value);
}

static const struct call *child_at(const struct function *function, const struct call *parent,
                                   uint64_t offset)
{
    const struct range *range = function->ranges + parent->first_child;
    for (const struct range *end = range + parent->child_count; range < end; range++)
        if (offset - range->start < range->size)
            return &function->calls[range->call];
    return NULL;
}

static struct gsym_frame frame_of(const struct gsym_unpacked *unpacked, const char *name,
                                  uint32_t file, uint32_t line)
{
    return (struct gsym_frame){name, unpacked->files[file].directory,
                               unpacked->files[file].basename, line};
}

bool gsym_unpacked_lookup(struct gsym_unpacked *unpacked, uint64_t address,
                          struct gsym_frame *frames, size_t capacity, size_t *count,
                          uint64_t *start)
{
    const struct gsym_reader *reader = unpacked->reader;
    const size_t end =
        address < reader->base
            ? 0
            : count_at_most(unpacked->starts, reader->function_count, address - reader->base);
    *count = 0;
    if (end == 0)
        return true;
    const struct function *function = function_at(unpacked, end - 1);
    *start = reader->base + unpacked->starts[end - 1];
    const uint64_t offset = address - *start;
    if (function == &unusual || capacity == 0 || offset > UINT32_MAX)
        return false;
    if (function->size && offset >= function->size)
        return true;
    const size_t rows = count_at_most(function->row_offsets, function->row_count, offset);
    const struct row row = rows ? function->rows[rows - 1] : (struct row){0};
    const struct call *chain[MAX_DEPTH];
    size_t depth = 0;
    for (const struct call *call = function->calls; (call = child_at(function, call, offset));)
        if (call->file)
            chain[depth++] = call;
    if (depth >= capacity)
        return false;
    const char *name = function->name;
    for (size_t i = 0; i < depth; i++) {
        frames[depth - i] = frame_of(unpacked, name, chain[i]->file, chain[i]->line);
        name = chain[i]->name;
    }
    frames[0] = frame_of(unpacked, name, row.file, row.line);
    *count = depth + 1;
    return true;
}

void gsym_unpacked_prefetch(const struct gsym_unpacked *unpacked, const uint64_t *addresses,
                            size_t count)
{
    size_t indexes[GSYM_PREFETCH_COUNT] = {0};
    const struct function *functions[GSYM_PREFETCH_COUNT];
    const uint64_t base = unpacked->reader->base;
    count = MIN(count, GSYM_PREFETCH_COUNT);
    for (size_t left = unpacked->reader->function_count; left > 1; left -= left / 2)
        for (size_t i = 0; i < count; i++)
            indexes[i] +=
                left / 2 * (unpacked->starts[indexes[i] + left / 2] <= addresses[i] - base);
    for (size_t i = 0; i < count; i++) {
        functions[i] = unpacked->functions[indexes[i]] ?: &unusual;
        __builtin_prefetch(functions[i]);
    }
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(functions[i]->name);
        for (size_t at = CACHE_LINE_SIZE; at < MIN(functions[i]->bytes, PREFETCH_BYTES);
             at += CACHE_LINE_SIZE)
            __builtin_prefetch((const uint8_t *)functions[i] + at);
    }
}
