#include "convert/belonging.h"

#include "convert/base/table.h"
#include "convert/go/names.h"
#include "convert/object/formats.h"

#include <xxhash.h>

#define OTHER_BUILD ", so it is another build"
#define MOVED_CODE                                                                                 \
    "its code is at other addresses than the image's, as after prelink or in another build"

/* Many symbols could share one huge name, or one address. */
enum { COMPARED_NAME_SIZE = 1024, MAX_COMPARED_ALIASES = 64 };

void evidence_deinit(struct evidence *evidence)
{
    vector_deinit(&evidence->functions);
}

static int compare_starts(const void *left, const void *right)
{
    return compare_numbers(((const struct symbol *)left)->start,
                           ((const struct symbol *)right)->start);
}

bool evidence_of_object(struct evidence *evidence, struct image *image, const struct object *object)
{
    symbol_list *functions = &evidence->functions;
    const bool is_read = image_of_object(image, object) &&
                         go_describe(object, &image->go_digest, functions) &&
                         object_read_symbols(object, &object->symbols, functions) &&
                         object_read_symbols(object, &object->dynamic_symbols, functions);
    image->has_aliases = true;
    evidence->image = image;
    vector_sort(functions, compare_starts);
    return is_read;
}

bool evidence_of_gsym(struct evidence *evidence, const struct gsym_reader *reader)
{
    for (size_t i = 0; i < reader->function_count; i++) {
        struct cursor cursor = gsym_reader_record(reader, i);
        struct gsym_record record;
        const uint64_t start = gsym_reader_start(reader, i);
        if (gsym_record_read(reader, &cursor, &record) &&
            !vector_push(&evidence->functions,
                         (struct symbol){.name = span_name(reader->strings, record.name),
                                         .start = start,
                                         .end = start + record.size,
                                         .has_size = true}))
            return false;
    }
    return true;
}

/* A version, a stub's suffix and Go's mark of a calling convention are no part of a name. */
static bool ends_name(const char *rest)
{
    return !rest[0] || rest[0] == '@' || strcmp(rest, "$plt") == 0 || strcmp(rest, ".abi0") == 0;
}

static bool is_same_name(const char *left, const char *right)
{
    if (strncmp(left, right, COMPARED_NAME_SIZE) == 0)
        return true;
    size_t size = 0;
    while (size < COMPARED_NAME_SIZE && left[size] == right[size] && left[size] &&
           left[size] != '@')
        size++;
    return size == COMPARED_NAME_SIZE || (ends_name(left + size) && ends_name(right + size));
}

/* A table may have been thinned, so code that it does not name proves nothing. */
static bool is_misnamed(const struct symbol *function, const symbol_list *named)
{
    const size_t end = count_up_to(named->items, named->count, start, function->start);
    bool is_covered = false;
    for (size_t i = end; i > 0 && named->items[i - 1].start == named->items[end - 1].start; i--) {
        const struct symbol *other = &named->items[i - 1];
        if (end - i == MAX_COMPARED_ALIASES ||
            (other->start == function->start && is_same_name(other->name, function->name)))
            return false;
        is_covered |=
            other->start == function->start || (other->has_size && function->start < other->end);
    }
    return is_covered;
}

enum { WORD_BITS = 64, SYMBOLS_PER_BATCH = 512 };

/* Reports keep the filter, so this must not change. */
static size_t alias_bit(uint64_t address)
{
    return (scramble(address) >> (WORD_BITS / 2)) % ((size_t)ALIAS_WORDS * WORD_BITS);
}

struct alias_search {
    const symbol_list *functions;
    const symbol_list *named;
    _Atomic uint64_t aliases[ALIAS_WORDS];
};

static void search_batch(void *context, size_t batch, uint32_t thread)
{
    struct alias_search *search = context;
    const size_t end = MIN((batch + 1) * SYMBOLS_PER_BATCH, search->functions->count);
    (void)thread;
    for (size_t i = batch * SYMBOLS_PER_BATCH; i < end; i++) {
        const struct symbol *function = &search->functions->items[i];
        const size_t bit = alias_bit(function->start);
        if (function->strength >= SYMBOL_WEAK && is_misnamed(function, search->named))
            search->aliases[bit / WORD_BITS] |= UINT64_C(1) << bit % WORD_BITS;
    }
}

void note_aliases(struct image *image, const symbol_list *functions, const symbol_list *named,
                  struct pool *pool)
{
    struct alias_search search = {.functions = functions, .named = named};
    pool_for(pool, 0, batch_count(functions->count, SYMBOLS_PER_BATCH), search_batch, &search);
    image->has_aliases = true;
    for (size_t word = 0; word < ALIAS_WORDS; word++)
        image->aliases[word] |= search.aliases[word];
}

/* One name of a function that agrees is enough, since a table may have lost the others. */
static bool has_misnamed_function(const symbol_list *functions, const struct evidence *debug)
{
    for (size_t i = 0; i < functions->count;) {
        const uint64_t start = functions->items[i].start;
        const size_t bit = alias_bit(start);
        bool is_public = false;
        bool agrees = debug->image->aliases[bit / WORD_BITS] >> bit % WORD_BITS & 1;
        for (; i < functions->count && functions->items[i].start == start; i++) {
            is_public |= functions->items[i].strength >= SYMBOL_WEAK;
            agrees = agrees || !is_misnamed(&functions->items[i], &debug->functions);
        }
        if (is_public && !agrees)
            return true;
    }
    return false;
}

static uint64_t name_key(const struct image_section *section)
{
    return XXH3_64bits(section->name, strlen(section->name));
}

/* An object file's addresses are made up, and depend on which sections it has kept. */
static uint64_t place_key(const struct image *image, const struct image_section *section)
{
    const uint64_t place[] = {image->is_relocatable ? 0 : section->address, section->size};
    return XXH3_64bits_withSeed(place, sizeof place, name_key(section));
}

/* A section that only one of them has was added or removed after the link. */
static bool check_sections(const struct image *image, const struct image *debug, bool *shares_code,
                           struct error *refusal)
{
    CLEANUP(table_deinit) struct table known = {0};
    VECTOR_EACH (section, &debug->sections)
        if (!table_set(&known, name_key(section), 1) ||
            !table_set(&known, place_key(debug, section), 1))
            return fail_memory(refusal);
    VECTOR_EACH (section, &image->sections) {
        if (!table_get(&known, name_key(section)))
            continue;
        if (!table_get(&known, place_key(image, section)))
            return section->is_code ? fail(refusal, ERROR_DAMAGED, MOVED_CODE)
                                    : fail(refusal, ERROR_DAMAGED,
                                           "its %s is not the image's" OTHER_BUILD, section->name);
        *shares_code |= section->is_code;
    }
    return true;
}

/* Not where it starts, which patchelf moves to make room for headers. 0 if there is none. */
static uint64_t end_of_code(const struct image *image)
{
    uint64_t end = 0;
    VECTOR_EACH (segment, &image->segments)
        if (segment->is_code)
            end = MAX(end, segment->address + segment->size);
    return end;
}

static bool is_in_code(const struct image *image, uint64_t address)
{
    VECTOR_EACH (segment, &image->segments)
        if (segment->is_code && address - segment->address <= segment->size)
            return true;
    return false;
}

/* For where a file has no section headers, or an older release recorded less. */
static bool has_same_code(const struct image *image, const struct evidence *debug)
{
    if (end_of_code(image) == 0)
        return true;
    if (end_of_code(debug->image))
        return end_of_code(image) == end_of_code(debug->image);
    VECTOR_EACH (function, &debug->functions)
        if (!is_in_code(image, function->start))
            return false;
    return true;
}

bool check_belonging(const struct evidence *image, const struct evidence *debug,
                     struct error *refusal)
{
    const struct image *ours = image->image;
    const struct image *theirs = debug->image;
    bool shares_code = false;
    if (ours->arch[0] && theirs->arch[0] && strcmp(ours->arch, theirs->arch) != 0)
        return fail(refusal, ERROR_DAMAGED, "its architecture is %s, not %s", theirs->arch,
                    ours->arch);
    if (!check_sections(ours, theirs, &shares_code, refusal))
        return false;
    if (!shares_code && !has_same_code(ours, debug))
        return fail(refusal, ERROR_DAMAGED, MOVED_CODE);
    if (ours->go_digest && theirs->go_digest)
        return ours->go_digest == theirs->go_digest ||
               fail(refusal, ERROR_DAMAGED, "its Go table is not the image's" OTHER_BUILD);
    const bool can_compare_names = theirs->has_aliases && !ours->is_relocatable;
    return !can_compare_names || !has_misnamed_function(&image->functions, debug) ||
           fail(refusal, ERROR_DAMAGED, "it has other names for the image's functions" OTHER_BUILD);
}
