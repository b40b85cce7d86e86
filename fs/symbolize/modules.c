#include "fs/symbolize/modules.h"

#include "convert/base/backoff.h"
#include "convert/base/system.h"

#include <math.h>
#include <xxhash.h>

/* The last few stay whatever their size, since one stack may need them all. */
#define MAX_MODULE_BYTES (256 * MIB)
enum { MAX_MODULES = 4096, ALWAYS_KEPT = 8 };

/* In seconds. A try that took long, as with a silent server, is put off for many times that. */
#define FIRST_RETRY 1.0
#define LONGEST_RETRY 60.0
#define RETRY_COST_FACTOR 10

struct known_module {
    uint64_t key;
    uint64_t name_key; /* of the path and ID that it was first opened by, or 0 */
    uint64_t used;
    struct module *module;
    struct module_failure failure; /* if that is NULL */
    double pause, retry_at;
};

static void forget(struct known_module *known)
{
    module_close(known->module);
    free(known);
}

void modules_deinit(struct modules *modules)
{
    VECTOR_EACH (known, &modules->known)
        forget(*known);
    vector_deinit(&modules->known);
    table_deinit(&modules->places);
    archives_deinit(&modules->archives);
    guest_close(&modules->guest);
}

static uint64_t key_of_name(const struct module_request *request)
{
    const struct slice_selector *slice = &request->slice;
    const uint64_t seed = XXH3_64bits_withSeed(slice->id.bytes, slice->id.size,
                                               XXH3_64bits(slice->arch, strlen(slice->arch)));
    return request->path ? XXH3_64bits_withSeed(request->path, strlen(request->path), seed) : seed;
}

/* A path means whatever is there now, however it is spelt. */
static uint64_t key_of(const struct module_request *request)
{
    struct stat status;
    if (!request->path || stat(request->path, &status) != 0)
        return ~key_of_name(request);
    const uint64_t parts[] = {status.st_dev, status.st_ino, (uint64_t)status.st_size,
                              (uint64_t)status.st_ctim.tv_sec, (uint64_t)status.st_ctim.tv_nsec};
    return XXH3_64bits_withSeed(parts, sizeof parts,
                                key_of_name(&(struct module_request){.slice = request->slice}));
}

static struct known_module *find(struct modules *modules, uint64_t key)
{
    const uint64_t place = table_get(&modules->places, key);
    struct known_module *known = place ? modules->known.items[place - 1] : NULL;
    if (known)
        known->used = ++modules->uses;
    return known;
}

/* A module that cannot be listed is only opened again. */
static void list(struct modules *modules, size_t index)
{
    const struct known_module *known = modules->known.items[index];
    table_set(&modules->places, known->key, index + 1);
    if (known->name_key)
        table_set(&modules->places, known->name_key, index + 1);
}

/* Whoever holds the module gets the better one. */
static void renew(struct modules *modules, struct module *module, struct module *better)
{
    const struct module old = *module;
    *module = *better;
    module->is_pinned = old.is_pinned;
    *better = old;
    modules->generation++;
}

static void try_to_open(struct modules *modules, struct known_module *known,
                        const struct module_request *request)
{
    const double start = clock_seconds();
    struct module *module =
        module_open(&modules->guest, request, modules->holding, &known->failure);
    const double now = clock_seconds();
    if (!known->module) {
        known->module = module;
    } else if (module) {
        if (module->is_full ||
            gsym_file_bytes(&module->gsym).size > gsym_file_bytes(&known->module->gsym).size)
            renew(modules, known->module, module);
        module_close(module);
    }
    known->pause =
        back_off(known->pause, MAX(FIRST_RETRY, RETRY_COST_FACTOR * (now - start)), LONGEST_RETRY);
    known->retry_at = known->module && known->module->is_full ? INFINITY : now + known->pause;
    if (known->module)
        known->module->renew_at = known->retry_at;
}

static struct known_module *add(struct modules *modules, uint64_t key,
                                const struct module_request *request)
{
    struct known_module *known = malloc(sizeof *known);
    if (!known || !vector_push(&modules->known, known)) {
        free(known);
        return NULL;
    }
    *known = (struct known_module){.key = key, .used = ++modules->uses};
    try_to_open(modules, known, request);
    if (known->module && request->path && request->slice.id.size)
        known->name_key = key_of_name(request);
    modules->failures += !known->module;
    list(modules, modules->known.count - 1);
    return known;
}

/* NULL if memory runs out. */
static struct known_module *get(struct modules *modules, const struct module_request *request)
{
    const uint64_t key = key_of(request);
    struct known_module *known = find(modules, key) ?: add(modules, key, request);
    if (known && known->retry_at != INFINITY && clock_seconds() >= known->retry_at)
        try_to_open(modules, known, request);
    return known;
}

struct module *modules_get(struct modules *modules, const struct module_request *request,
                           struct error *error)
{
    const struct known_module *known = get(modules, request);
    if (!known) {
        error_set_memory(error);
        return NULL;
    }
    if (known->module)
        return known->module;
    *error = known->failure.error;
    if (!request->path || !request->slice.id.size || known->failure.is_final)
        return NULL;
    /* The build that is still running may have been replaced on the disk, or be another machine's.
     */
    known = find(modules, key_of_name(request))
                ?: get(modules, &(struct module_request){.slice = request->slice});
    return known ? known->module : NULL;
}

struct module *modules_hold(struct modules *modules, const struct module_request *request,
                            struct module *held, struct error *error)
{
    if (held && (held->is_full || clock_seconds() < held->renew_at))
        return held;
    struct module *module = modules_get(modules, request, error);
    if (held && module != held)
        held->renew_at = INFINITY;
    if (!held && module)
        module->is_pinned = true;
    return held ?: module;
}

struct module *modules_get_member(struct modules *modules, const char *path, uint64_t offset,
                                  struct archive_member *member, struct error *error)
{
    if (!archives_find(&modules->archives, &modules->guest, path, offset, member, error))
        return NULL;
    return modules_get(modules, &(struct module_request){path, member->slice}, error);
}

static int compare_latest_first(const void *left, const void *right)
{
    return compare_numbers((*(struct known_module *const *)right)->used,
                           (*(struct known_module *const *)left)->used);
}

static size_t size_of(const struct known_module *known)
{
    return known->module ? module_size(known->module) : 0;
}

/* It leaves a quarter of the room free, so that it is seldom needed. */
static void close_least_used(struct modules *modules)
{
    size_t count = 0;
    size_t bytes = 0;
    vector_sort(&modules->known, compare_latest_first);
    table_deinit(&modules->places);
    VECTOR_EACH (known, &modules->known) {
        bytes += size_of(*known);
        const bool has_room = count < MAX_MODULES - MAX_MODULES / 4 &&
                              bytes <= MAX_MODULE_BYTES - MAX_MODULE_BYTES / 4;
        if (has_room || count < ALWAYS_KEPT || ((*known)->module && (*known)->module->is_pinned))
            modules->known.items[count++] = *known;
        else
            forget(*known);
    }
    modules->generation += count < modules->known.count;
    modules->known.count = count;
    /* Of two with one name, the later is listed last. */
    while (count > 0)
        list(modules, --count);
}

void modules_tidy(struct modules *modules)
{
    /* Indexes grow with each question, so the modules are also measured now and then. */
    const bool is_due = ++modules->calls_since_tidying > modules->known.count;
    if (!is_due && !modules->guest.is_busy && modules->tidied_count == modules->known.count)
        return;
    modules->calls_since_tidying = 0;
    guest_rest(&modules->guest);
    size_t bytes = 0;
    VECTOR_EACH (known, &modules->known)
        bytes += size_of(*known);
    if (modules->known.count > MAX_MODULES || bytes > MAX_MODULE_BYTES)
        close_least_used(modules);
    modules->tidied_count = modules->known.count;
}
