#include "convert/report/json.h"

#include "convert/base/text.h"

#include <inttypes.h>
#include <stdlib.h>

json_t *json_of_text(const char *text)
{
    json_t *string = json_string(text);
    if (string)
        return string;
    CLEANUP(buffer_deinit) struct buffer escaped = {0};
    append_escaped(&escaped, text_of(text));
    return json_string(buffer_string(&escaped));
}

json_t *json_of_error(enum error_kind kind, const char *message)
{
    return json_pack("{s{ss so}}", "error", "kind", error_kind_name(kind), "message",
                     json_of_text(message));
}

json_t *json_of_hex(uint64_t number)
{
    return json_sprintf("0x%" PRIx64, number);
}

const char *json_text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

uint64_t json_number_at(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

bool json_read_hex(const json_t *json, uint64_t *number)
{
    enum { HEXADECIMAL = 16 };
    const char *text = json_string_value(json) ?: "";
    char *end = NULL;
    *number = strtoull(text, &end, HEXADECIMAL);
    return end > text && !*end;
}

bool json_hex_at(const json_t *object, const char *key, uint64_t *number)
{
    return json_read_hex(json_object_get(object, key), number);
}
