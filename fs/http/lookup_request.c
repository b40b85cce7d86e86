#include "fs/http/lookup_request.h"

#include "convert/base/text.h"
#include "convert/report/json.h"
#include "fs/tools/wording.h"

#define SHAPE                                                                                      \
    "{\"modules\": [{\"build_id\": \"ID\", \"addresses\": [\"0x1139\"], \"offsets\": []}]}"

/* What jansson takes for a value, and for the copies of the text. */
enum { BYTES_FOR_A_VALUE = 128, COPIES = 3, MARKS_IN_A_MODULE = 8 };

void lookup_request_deinit(struct lookup_request *request)
{
    vector_deinit(&request->modules);
    vector_deinit(&request->numbers);
}

static bool fail_as_too_many(size_t max_modules, struct error *error)
{
    return fail(error, ERROR_LIMIT,
                "a request may have %zu modules, and %d addresses and offsets in all; split it",
                max_modules, MAX_LOOKUP_NUMBERS);
}

/* Each value follows one of three marks. */
bool lookup_request_weigh(struct span body, size_t max_modules, uint64_t *bytes,
                          struct error *error)
{
    uint64_t values = 0;
    for (size_t i = 0; i < body.size; i++)
        values += (uint8_t)((body.data[i] == ',') | (body.data[i] == '[') | (body.data[i] == '{'));
    *bytes = BYTES_FOR_A_VALUE * values + COPIES * body.size;
    return values <= MAX_LOOKUP_NUMBERS + MARKS_IN_A_MODULE * (max_modules + 1) ||
           fail_as_too_many(max_modules, error);
}

/* A member that is misspelt would otherwise be passed over in silence. */
static bool check_members(json_t *object, const char *const *names, struct error *error)
{
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach (object, key, value) {
        const char *const *name = names;
        while (*name && strcmp(*name, key) != 0)
            name++;
        if (!*name)
            return fail(error, ERROR_INVALID, "unknown member \"%.100s\"; a request is " SHAPE,
                        key);
    }
    return true;
}

static bool read_number(const json_t *json, uint64_t *number)
{
    if (json_is_string(json))
        return parse_address(
            text_trimmed((struct text){json_string_value(json), json_string_length(json)}), number);
    *number = (uint64_t)json_integer_value(json);
    return json_is_integer(json) && json_integer_value(json) >= 0;
}

/* Go writes an empty list as null. */
static bool add_numbers(struct lookup_request *request, const json_t *module, const char *key,
                        size_t *count, struct error *error)
{
    const json_t *list = json_object_get(module, key);
    if (list && !json_is_array(list) && !json_is_null(list))
        return fail(error, ERROR_INVALID, "\"%s\" must be an array", key);
    *count = json_array_size(list);
    if (!vector_reserve(&request->numbers, *count))
        return fail_memory(error);
    for (size_t i = 0; i < *count; i++)
        if (!read_number(json_array_get(list, i),
                         &request->numbers.items[request->numbers.count++]))
            return fail(
                error, ERROR_INVALID,
                "%s[%zu] must be a hexadecimal string such as \"0x1139\", or a whole number", key,
                i);
    return true;
}

static bool add_module(struct lookup_request *request, json_t *json, struct error *error)
{
    static const char *const names[] = {"build_id", "addresses", "offsets", NULL};
    struct asked_module module = {.first = request->numbers.count};
    const char *id = json_text_at(json, "build_id");
    if (!check_members(json, names, error))
        return false;
    if (!build_id_parse(&module.id, text_trimmed(text_of(id))))
        return fail(error, ERROR_INVALID,
                    "\"build_id\" must be a build ID or a UUID in hexadecimal, not \"%.200s\"", id);
    return add_numbers(request, json, "addresses", &module.address_count, error) &&
           add_numbers(request, json, "offsets", &module.offset_count, error) &&
           (vector_push(&request->modules, module) || fail_memory(error));
}

bool lookup_request_parse(struct lookup_request *request, struct span body, size_t max_modules,
                          struct error *error)
{
    static const char *const names[] = {"modules", "demangle", NULL};
    const size_t mark = strlen(BYTE_ORDER_MARK);
    if (body.size >= mark && memcmp(body.data, BYTE_ORDER_MARK, mark) == 0)
        body = (struct span){body.data + mark, body.size - mark};
    json_error_t fault;
    json_auto_t *root = json_loadb(body.size ? (const char *)body.data : "", body.size,
                                   JSON_REJECT_DUPLICATES, &fault);
    if (!root)
        return fail(error, ERROR_INVALID, "the body is not JSON, at line %d: %s", fault.line,
                    fault.text);
    const json_t *modules = json_object_get(root, "modules");
    const json_t *demangle = json_object_get(root, "demangle");
    if (!check_members(root, names, error))
        return false;
    if (!json_is_array(modules))
        return fail(error, ERROR_INVALID, "a request is " SHAPE);
    if (demangle && !json_is_boolean(demangle))
        return fail(error, ERROR_INVALID, "\"demangle\" must be true or false");
    request->demangles = json_is_true(demangle);
    if (json_array_size(modules) > max_modules)
        return fail_as_too_many(max_modules, error);
    for (size_t i = 0; i < json_array_size(modules); i++) {
        if (!add_module(request, json_array_get(modules, i), error)) {
            error_reword(error, "modules[%zu]: %s", i, error->message);
            return false;
        }
    }
    return request->numbers.count <= MAX_LOOKUP_NUMBERS || fail_as_too_many(max_modules, error);
}
