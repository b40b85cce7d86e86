#include "convert/report/segments.h"

#include <inttypes.h>

enum { HEXADECIMAL = 16 };

json_t *segments_to_json(const segment_list *segments)
{
    json_t *json = json_array();
    VECTOR_EACH (segment, segments) {
        json_t *offset =
            segment->has_offset ? json_sprintf("0x%" PRIx64, segment->offset) : json_null();
        json_array_append_new(json,
                              json_pack("{so so sI sb}", "address",
                                        json_sprintf("0x%" PRIx64, segment->address), "offset",
                                        offset, "size", (json_int_t)MIN(segment->size, INT64_MAX),
                                        "executable", segment->is_code));
    }
    return json;
}

bool json_address(const json_t *json, uint64_t *address)
{
    const char *text = json_string_value(json) ?: "";
    char *end = NULL;
    *address = strtoull(text, &end, HEXADECIMAL);
    return end > text && !*end;
}

bool segments_from_json(const json_t *json, segment_list *segments)
{
    size_t index = 0;
    const json_t *item = NULL;
    json_array_foreach (json, index, item) {
        struct segment segment = {.size =
                                      (uint64_t)json_integer_value(json_object_get(item, "size")),
                                  .is_code = json_is_true(json_object_get(item, "executable"))};
        segment.has_offset = json_address(json_object_get(item, "offset"), &segment.offset);
        if (index == MAX_SEGMENTS ||
            !json_address(json_object_get(item, "address"), &segment.address) ||
            !vector_push(segments, segment))
            return false;
    }
    return json_is_array(json);
}

bool segments_have_offsets(const segment_list *segments)
{
    VECTOR_EACH (segment, segments)
        if (segment->is_code && !segment->has_offset)
            return false;
    return segments->count > 0;
}
