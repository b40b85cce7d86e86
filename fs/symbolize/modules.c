#include "fs/symbolize/modules.h"

#include "convert/base/system.h"

#include <xxhash.h>

/* In seconds. */
#define FAILURE_MEMORY 60.0

struct known_module {
    struct module *module;
    double failed_at;
    struct error failure;
};

void module_close(struct module *module)
{
    if (!module)
        return;
    layout_destroy(module->layout);
    symbols_destroy(module->symbols);
    module_free(module);
}

void modules_deinit(struct modules *modules)
{
    VECTOR_EACH (known, &modules->known) {
        module_close((*known)->module);
        free(*known);
    }
    vector_deinit(&modules->known);
    table_deinit(&modules->places);
    module_sources_deinit(&modules->sources);
}

/* An ID says which file is meant. A path alone means whatever is there now. */
static uint64_t key_of(const struct module_request *request)
{
    const struct slice_selector *slice = &request->slice;
    const char *path = request->path ?: "";
    struct stat status = {0};
    if (!slice->id.size)
        stat(path, &status);
    const uint64_t parts[] = {XXH3_64bits(path, strlen(path)),
                              XXH3_64bits(slice->id.bytes, slice->id.size),
                              XXH3_64bits(slice->arch, strlen(slice->arch)),
                              status.st_ino,
                              (uint64_t)status.st_mtim.tv_sec,
                              (uint64_t)status.st_mtim.tv_nsec};
    return XXH3_64bits(parts, sizeof parts);
}

static struct known_module *add(struct modules *modules, uint64_t key, struct error *error)
{
    if (modules->known.count == MAX_MODULES) {
        error_set(error, ERROR_LIMIT, "more modules than the limit of %d", MAX_MODULES);
        return NULL;
    }
    struct known_module *known = calloc(1, sizeof *known);
    if (known && vector_reserve(&modules->known, 1) &&
        table_set(&modules->places, key, modules->known.count + 1)) {
        modules->known.items[modules->known.count++] = known;
        return known;
    }
    free(known);
    fail_memory(error);
    return NULL;
}

struct module *modules_get(struct modules *modules, const struct module_request *request,
                           struct error *error)
{
    const uint64_t key = key_of(request);
    const uint64_t place = table_get(&modules->places, key);
    struct known_module *known = place ? modules->known.items[place - 1] : add(modules, key, error);
    if (!known)
        return NULL;
    if (!known->module && (!place || clock_seconds() > known->failed_at + FAILURE_MEMORY)) {
        known->module = module_open(&modules->sources, request, &known->failure);
        known->failed_at = clock_seconds();
    }
    if (!known->module)
        *error = known->failure;
    return known->module;
}
