#include "fs/resolve/fleet/files.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <xxhash.h>

#define MAX_FACTS_SIZE (8 * MIB)

/* Other releases read and write these names, so they must not change. */
void fleet_key(const struct resolver *resolver, const char *digits, uint32_t revision,
               const char *suffix, char key[FLEET_KEY_SIZE])
{
    format_into(key, FLEET_KEY_SIZE, "%s-r%u-%s%s", digits, revision, resolver->options, suffix);
}

json_t *fleet_read_facts(int descriptor, const char *digits)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0 || (uint64_t)status.st_size > MAX_FACTS_SIZE)
        return NULL;
    const size_t size = (size_t)status.st_size;
    CLEANUP(free_string) char *text = malloc(size + 1);
    json_auto_t *json =
        text && read_all_at(descriptor, text, size, 0) ? json_loadb(text, size, 0, NULL) : NULL;
    return strcmp(json_text_at(json, "build_id"), digits) == 0 ? json_incref(json) : NULL;
}

bool fleet_read_digest(int descriptor, uint64_t *digest, struct error *error)
{
    CLEANUP(source_unmap) struct source source = {0};
    if (!source_map(&source, descriptor, error))
        return false;
    *digest = XXH3_64bits(source.memory, source.size);
    return true;
}
