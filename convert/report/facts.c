#include "convert/report/facts.h"

#include "convert/report/json.h"

static void copy_members(json_t *facts, json_t *report, const char *key, json_type type)
{
    json_auto_t *copy = json_object();
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(report, key), name, value)
        if (json_typeof(value) == type)
            json_object_set(copy, name, value);
    if (json_object_size(copy))
        json_object_set(facts, key, copy);
}

json_t *facts_to_share(json_t *report, const struct image *record)
{
    json_t *facts = json_pack("{ss}", "build_id", json_text_at(report, "build_id"));
    image_to_json(record, facts);
    copy_members(facts, report, "counts", JSON_INTEGER);
    copy_members(facts, report, "apple", JSON_STRING);
    return facts;
}
