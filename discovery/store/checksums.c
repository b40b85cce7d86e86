#include "discovery/store/checksums.h"

#include <inttypes.h>

#define CHECKSUMS_KEY "xxh3"

enum { MAX_CHECKSUMS = 8 };

static json_t *json_of_digest(uint64_t digest)
{
    return json_sprintf("%016" PRIx64, digest);
}

bool checksums_exist(const json_t *facts)
{
    return json_object_get(facts, CHECKSUMS_KEY) != NULL;
}

bool checksums_include(const json_t *facts, uint64_t digest)
{
    json_auto_t *wanted = json_of_digest(digest);
    size_t index = 0;
    const json_t *item = NULL;
    json_array_foreach (json_object_get(facts, CHECKSUMS_KEY), index, item)
        if (json_equal(item, wanted))
            return true;
    return false;
}

bool checksums_begin_with(const json_t *facts, uint64_t digest)
{
    json_auto_t *wanted = json_of_digest(digest);
    return json_equal(json_array_get(json_object_get(facts, CHECKSUMS_KEY), 0), wanted);
}

void checksums_set(json_t *facts, uint64_t digest, const json_t *earlier)
{
    json_t *list = json_pack("[o]", json_of_digest(digest));
    size_t index = 0;
    json_t *item = NULL;
    json_array_foreach (json_object_get(earlier, CHECKSUMS_KEY), index, item)
        if (json_array_size(list) < MAX_CHECKSUMS && json_is_string(item) &&
            !json_equal(item, json_array_get(list, 0)))
            json_array_append(list, item);
    json_object_set_new(facts, CHECKSUMS_KEY, list);
}
