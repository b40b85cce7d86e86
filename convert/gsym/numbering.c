/*
 * Names stand in the order of first use, so that one lookup touches few pages. Each batch of
 * functions claims the names that it uses, and the earliest batch keeps them.
 */
#include "convert/gsym/numbering.h"

#include "convert/base/text.h"
#include "convert/gsym/format.h"

#include <stdatomic.h>

enum { PREFETCH_DISTANCE = 4 };

struct batch {
    uint32_t *names; /* those that it has claimed, in the order of first use */
    size_t name_count;
    uint64_t offset;
    uint64_t size;
};

/* One thread's memory. It is reused from batch to batch, since threads queue for malloc. */
struct surveyor {
    _Alignas(CACHE_LINE_SIZE) VECTOR(uint32_t) names;
    uint32_t rank;       /* of the batch at hand */
    uint32_t *file_uses; /* how often each file would be written */
    struct arena arena;
};

struct numberer {
    struct gsym_model *model;
    const struct gsym_function *functions;
    size_t count;
    struct gsym_numbering *out;
    struct batch *batches; /* one more follows those of functions, for the parts of paths */
    size_t batch_count;
    _Atomic uint32_t *claims; /* for each name, the highest rank of a batch that uses it */
    uint32_t path_limit;
    uint8_t *strings;
    atomic_bool failed;
    struct surveyor surveyors[POOL_MAX_THREADS];
};

/* Higher for an earlier batch, and never 0. */
static uint32_t rank_of(const struct numberer *numberer, size_t batch)
{
    return (uint32_t)(numberer->batch_count - batch);
}

static ALWAYS_INLINE void claim_name(struct numberer *numberer, struct surveyor *surveyor,
                                     uint32_t name)
{
    _Atomic uint32_t *claim = &numberer->claims[name];
    uint32_t rank = atomic_load_explicit(claim, memory_order_relaxed);
    while (rank < surveyor->rank)
        if (atomic_compare_exchange_weak(claim, &rank, surveyor->rank)) {
            if (!vector_push(&surveyor->names, name))
                numberer->failed = true;
            return;
        }
}

static void keep_claims(struct numberer *numberer, struct surveyor *surveyor, struct batch *batch)
{
    batch->name_count = surveyor->names.count;
    batch->names = arena_copy(&surveyor->arena, surveyor->names.items,
                              batch->name_count * sizeof *batch->names);
    surveyor->names.count = 0;
    if (!batch->names)
        numberer->failed = true;
}

static void survey_function(struct numberer *numberer, struct surveyor *surveyor,
                            const struct gsym_function *function)
{
    uint32_t *file_uses = surveyor->file_uses;
    uint32_t previous = 0;
    for (size_t i = 0; i < function->row_count; i++) {
        const uint32_t file = function->rows[i].file;
        file_uses[file] += file != previous;
        previous = file;
    }
    claim_name(numberer, surveyor, function->name);
    for (size_t i = 0; i < function->inline_count; i++) {
        file_uses[function->inlines[i].call_file]++;
        claim_name(numberer, surveyor, function->inlines[i].name);
    }
    const struct gsym_extras extras = gsym_function_extras(function);
    for (size_t i = 0; i < extras.site_count; i++)
        for (size_t callee = 0; callee < extras.sites[i].callee_count; callee++)
            claim_name(numberer, surveyor, extras.sites[i].callees[callee]);
    for (size_t i = 0; i < extras.merged_count; i++)
        survey_function(numberer, surveyor, &extras.merged[i]);
}

static void survey_batch(void *context, size_t index, uint32_t thread)
{
    struct numberer *numberer = context;
    struct surveyor *surveyor = &numberer->surveyors[thread];
    surveyor->rank = rank_of(numberer, index);
    surveyor->file_uses = surveyor->file_uses ?: calloc(numberer->path_limit, sizeof(uint32_t));
    if (!surveyor->file_uses) {
        numberer->failed = true;
        return;
    }
    const size_t end = MIN((index + 1) * FUNCTIONS_PER_BATCH, numberer->count);
    for (size_t i = index * FUNCTIONS_PER_BATCH; i < end; i++) {
        const struct gsym_function *soon =
            &numberer->functions[MIN(i + PREFETCH_DISTANCE, end - 1)];
        __builtin_prefetch(soon->rows);
        __builtin_prefetch(soon->inlines);
        survey_function(numberer, surveyor, &numberer->functions[i]);
    }
    keep_claims(numberer, surveyor, &numberer->batches[index]);
}

static int compare_files(const void *left_pointer, const void *right_pointer)
{
    const struct used_file *left = left_pointer;
    const struct used_file *right = right_pointer;
    return compare_numbers(right->uses, left->uses) ?: strcmp(left->path.data, right->path.data);
}

/* The most used files get the shortest indexes. */
static bool sort_files(struct numberer *numberer, uint32_t threads)
{
    for (uint32_t number = 1; number < numberer->path_limit; number++) {
        struct used_file file = {.number = number};
        for (uint32_t thread = 0; thread < threads; thread++)
            if (numberer->surveyors[thread].file_uses)
                file.uses += numberer->surveyors[thread].file_uses[number];
        if (file.uses == 0)
            continue;
        file.path = string_table_get(numberer->model->paths, number);
        if (!vector_push(&numberer->out->files, file))
            return false;
    }
    vector_sort(&numberer->out->files, compare_files);
    return true;
}

static void split_paths(struct gsym_numbering *out, struct string_table *names)
{
    VECTOR_EACH (file, &out->files) {
        /* Readers join the two with a slash, so a file in the root keeps its path whole. */
        const char *slash = strrchr(file->path.data, '/');
        const bool splits = slash && slash != file->path.data && slash[1];
        out->file_indexes[file->number] = (uint32_t)(file - out->files.items) + 1;
        file->directory = splits ? string_table_add(names, path_directory(file->path.data)) : 0;
        file->basename = string_table_add(names, splits ? text_of(slash + 1) : file->path);
    }
}

/* Splitting paths has added names, so `claims` grows from `known` entries first. */
static bool claim_path_parts(struct numberer *numberer, size_t known)
{
    const size_t limit = string_table_limit(numberer->model->names);
    _Atomic uint32_t *claims = reallocarray(numberer->claims, limit, sizeof *claims);
    if (!claims)
        return false;
    numberer->claims = claims;
    for (size_t name = known; name < limit; name++)
        atomic_init(&claims[name], 0);
    const size_t last = numberer->batch_count - 1;
    struct surveyor *surveyor = &numberer->surveyors[0];
    surveyor->rank = rank_of(numberer, last);
    VECTOR_EACH (file, &numberer->out->files) {
        claim_name(numberer, surveyor, file->directory);
        claim_name(numberer, surveyor, file->basename);
    }
    keep_claims(numberer, surveyor, &numberer->batches[last]);
    return !numberer->failed;
}

/* Drops the names that an earlier batch took later, and adds up the rest. */
static void measure_batch(void *context, size_t index, uint32_t thread)
{
    const struct numberer *numberer = context;
    struct batch *batch = &numberer->batches[index];
    size_t kept = 0;
    (void)thread;
    for (size_t i = 0; i < batch->name_count; i++) {
        const uint32_t name = batch->names[i];
        if (numberer->claims[name] != rank_of(numberer, index))
            continue;
        batch->size += string_table_get(numberer->model->names, name).size + 1;
        batch->names[kept++] = name;
    }
    batch->name_count = kept;
}

static void place_batch(void *context, size_t index, uint32_t thread)
{
    const struct numberer *numberer = context;
    const struct batch *batch = &numberer->batches[index];
    uint64_t offset = batch->offset;
    (void)thread;
    for (size_t i = 0; i < batch->name_count; i++) {
        const struct text text = string_table_get(numberer->model->names, batch->names[i]);
        numberer->out->name_offsets[batch->names[i]] = offset;
        memcpy(numberer->strings + offset, text.data, text.size + 1);
        offset += text.size + 1;
    }
}

static bool place_names(struct numberer *numberer, struct pool *pool, struct arena *arena)
{
    struct gsym_numbering *out = numberer->out;
    pool_for(pool, 0, numberer->batch_count, measure_batch, numberer);
    out->strings_size = 1;
    for (size_t i = 0; i < numberer->batch_count; i++) {
        numberer->batches[i].offset = out->strings_size;
        out->strings_size += numberer->batches[i].size;
    }
    const size_t size = align_up(out->strings_size, GSYM_RECORD_ALIGNMENT);
    numberer->strings = arena_allocate(arena, size);
    out->name_offsets =
        reallocarray(NULL, string_table_limit(numberer->model->names), sizeof(uint64_t));
    if (!numberer->strings || !out->name_offsets)
        return false;
    pool_for(pool, 0, numberer->batch_count, place_batch, numberer);
    out->name_offsets[0] = 0;
    numberer->strings[0] = 0;
    memset(numberer->strings + out->strings_size, 0, size - out->strings_size);
    out->strings = (struct span){numberer->strings, size};
    return true;
}

static bool number(struct numberer *numberer, struct pool *pool, struct arena *arena)
{
    struct gsym_model *model = numberer->model;
    const size_t name_limit = string_table_limit(model->names);
    numberer->claims = calloc(name_limit, sizeof *numberer->claims);
    numberer->out->file_indexes = calloc(numberer->path_limit, sizeof(uint32_t));
    if (!numberer->claims || !numberer->out->file_indexes)
        return false;
    numberer->claims[0] = UINT32_MAX; /* the empty name has its place already */
    pool_for(pool, 0, numberer->batch_count - 1, survey_batch, numberer);
    if (!sort_files(numberer, pool_threads(pool)))
        return false;
    split_paths(numberer->out, model->names);
    return claim_path_parts(numberer, name_limit) && place_names(numberer, pool, arena) &&
           !string_table_failed(model->names) && !string_table_failed(model->paths);
}

bool gsym_number(struct gsym_model *model, const struct gsym_function *functions, size_t count,
                 struct pool *pool, struct arena *arena, struct gsym_numbering *numbering)
{
    struct numberer numberer = {.model = model,
                                .functions = functions,
                                .count = count,
                                .out = numbering,
                                .batch_count = batch_count(count, FUNCTIONS_PER_BATCH) + 1,
                                .path_limit = string_table_limit(model->paths)};
    numberer.batches = calloc(numberer.batch_count, sizeof *numberer.batches);
    const bool numbered = numberer.batches && number(&numberer, pool, arena);
    for (uint32_t thread = 0; thread < pool_threads(pool); thread++) {
        vector_deinit(&numberer.surveyors[thread].names);
        free(numberer.surveyors[thread].file_uses);
        arena_deinit(&numberer.surveyors[thread].arena);
    }
    free(numberer.batches);
    free(numberer.claims);
    return numbered;
}

void gsym_numbering_deinit(struct gsym_numbering *numbering)
{
    free(numbering->name_offsets);
    free(numbering->file_indexes);
    vector_deinit(&numbering->files);
}
