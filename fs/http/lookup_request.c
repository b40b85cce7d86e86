/* jansson's tree of a request would cost more than its lookups, so this takes YAJL's events. */
#include "fs/http/lookup_request.h"

#include "convert/base/text.h"
#include "fs/tools/wording.h"

#include <yajl/yajl_parse.h>

#define SHAPE                                                                                      \
    "{\"modules\": [{\"build_id\": \"ID\", \"addresses\": [\"0x1139\"], \"offsets\": []}]}"

enum { LONGEST_QUOTE = 200, DECIMAL = 10 };

enum depth { OUTSIDE, IN_REQUEST, IN_MODULES, IN_MODULE, IN_NUMBERS };
enum value {
    VALUE_NULL,
    VALUE_FALSE,
    VALUE_TRUE,
    VALUE_NUMBER,
    VALUE_STRING,
    VALUE_OBJECT,
    VALUE_ARRAY
};
enum member {
    MEMBER_MODULES,
    MEMBER_DEMANGLE,
    MEMBER_ID,
    MEMBER_ADDRESSES,
    MEMBER_OFFSETS,
    MEMBER_COUNT
};

static const char *const member_names[MEMBER_COUNT] = {"modules", "demangle", "build_id",
                                                       "addresses", "offsets"};

struct parser {
    struct lookup_request *request;
    size_t max_modules;
    struct error *error;
    enum depth depth;
    enum member member; /* the last that was named */
    bool is_seen[MEMBER_COUNT];
};

void lookup_request_deinit(struct lookup_request *request)
{
    vector_deinit(&request->modules);
    vector_deinit(&request->numbers);
}

static bool fail_as_too_many(const struct parser *parser)
{
    return fail(parser->error, ERROR_LIMIT,
                "a request may have %zu modules, and %d addresses and offsets in all; split it",
                parser->max_modules, MAX_LOOKUP_NUMBERS);
}

static bool fail_for_shape(const struct parser *parser)
{
    return fail(parser->error, ERROR_INVALID, "a request is " SHAPE);
}

/* A member that is misspelt would otherwise be passed over in silence. */
static int on_key(void *context, const unsigned char *data, size_t size)
{
    struct parser *parser = context;
    const struct text name = {(const char *)data, MIN(size, LONGEST_QUOTE)};
    const enum member end = parser->depth == IN_REQUEST ? MEMBER_ID : MEMBER_COUNT;
    enum member member = parser->depth == IN_REQUEST ? MEMBER_MODULES : MEMBER_ID;
    while (member < end && !text_is(name, member_names[member]))
        member++;
    if (member == end)
        return fail(parser->error, ERROR_INVALID, "unknown member \"%.*s\"; a request is " SHAPE,
                    TEXT_ARGUMENTS(name));
    if (parser->is_seen[member])
        return fail(parser->error, ERROR_INVALID, "\"%s\" is there twice", member_names[member]);
    parser->is_seen[member] = true;
    parser->member = member;
    return true;
}

static bool take_in_request(struct parser *parser, enum value value)
{
    if (parser->member == MEMBER_MODULES)
        return value == VALUE_ARRAY || fail_for_shape(parser);
    parser->request->demangles = value == VALUE_TRUE;
    return value == VALUE_TRUE || value == VALUE_FALSE ||
           fail(parser->error, ERROR_INVALID, "\"demangle\" must be true or false");
}

static bool begin_module(struct parser *parser)
{
    struct lookup_request *request = parser->request;
    parser->is_seen[MEMBER_ID] = parser->is_seen[MEMBER_ADDRESSES] =
        parser->is_seen[MEMBER_OFFSETS] = false;
    if (request->modules.count == parser->max_modules)
        return fail_as_too_many(parser);
    return vector_push(&request->modules, (struct asked_module){0}) || fail_memory(parser->error);
}

static struct number_run *open_run(const struct parser *parser)
{
    struct asked_module *module = vector_last(&parser->request->modules);
    return parser->member == MEMBER_ADDRESSES ? &module->addresses : &module->offsets;
}

/* Go writes an empty list as null. */
static bool take_in_module(struct parser *parser, enum value value, struct text text)
{
    struct build_id *id = &vector_last(&parser->request->modules)->id;
    if (parser->member == MEMBER_ID)
        return (value == VALUE_STRING && build_id_parse(id, text_trimmed(text))) ||
               fail(parser->error, ERROR_INVALID,
                    "\"build_id\" must be a string with a build ID or a UUID in hexadecimal, not "
                    "\"%.*s\"",
                    (int)MIN(text.size, LONGEST_QUOTE), text.data);
    open_run(parser)->first = parser->request->numbers.count;
    return value == VALUE_ARRAY || value == VALUE_NULL ||
           fail(parser->error, ERROR_INVALID, "\"%s\" must be an array",
                member_names[parser->member]);
}

static bool parse_decimal(struct text text, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < text.size; i++) {
        const uint8_t digit = (uint8_t)(text.data[i] - '0');
        if (digit >= DECIMAL || __builtin_mul_overflow(*number, DECIMAL, number) ||
            __builtin_add_overflow(*number, digit, number))
            return false;
    }
    return true;
}

static bool take_number(struct parser *parser, enum value value, struct text text)
{
    struct lookup_request *request = parser->request;
    struct number_run *run = open_run(parser);
    uint64_t number = 0;
    if (!(value == VALUE_STRING && parse_address(text_trimmed(text), &number)) &&
        !(value == VALUE_NUMBER && parse_decimal(text, &number)))
        return fail(parser->error, ERROR_INVALID,
                    "%s[%zu] must be a hexadecimal string such as \"0x1139\", or a whole number",
                    member_names[parser->member], run->count);
    if (request->numbers.count == MAX_LOOKUP_NUMBERS)
        return fail_as_too_many(parser);
    run->count++;
    return vector_push(&request->numbers, number) || fail_memory(parser->error);
}

static bool take(struct parser *parser, enum value value, struct text text)
{
    switch (parser->depth) {
    case OUTSIDE:
        return value == VALUE_OBJECT || fail_for_shape(parser);
    case IN_REQUEST:
        return take_in_request(parser, value);
    case IN_MODULES:
        return value == VALUE_OBJECT ? begin_module(parser) : fail_for_shape(parser);
    case IN_MODULE:
        return take_in_module(parser, value, text);
    default:
        return take_number(parser, value, text);
    }
}

static bool enter(struct parser *parser, enum value value)
{
    const bool is_taken = take(parser, value, text_of(""));
    parser->depth += is_taken;
    return is_taken;
}

static int on_end(void *context)
{
    struct parser *parser = context;
    if (parser->depth == IN_MODULE && !parser->is_seen[MEMBER_ID])
        return fail(parser->error, ERROR_INVALID, "it has no \"build_id\"");
    if (parser->depth == IN_REQUEST && !parser->is_seen[MEMBER_MODULES])
        return fail_for_shape(parser);
    parser->depth--;
    return true;
}

static int on_object(void *parser)
{
    return enter(parser, VALUE_OBJECT);
}

static int on_array(void *parser)
{
    return enter(parser, VALUE_ARRAY);
}

static int on_null(void *parser)
{
    return take(parser, VALUE_NULL, text_of(""));
}

static int on_boolean(void *parser, int truth)
{
    return take(parser, truth ? VALUE_TRUE : VALUE_FALSE, text_of(""));
}

static int on_number(void *parser, const char *data, size_t size)
{
    return take(parser, VALUE_NUMBER, (struct text){data, size});
}

static int on_string(void *parser, const unsigned char *data, size_t size)
{
    return take(parser, VALUE_STRING, (struct text){(const char *)data, size});
}

static void explain_syntax(yajl_handle handle, struct error *error)
{
    unsigned char *message = yajl_get_error(handle, false, NULL, 0);
    error_set(error, ERROR_INVALID, "the body is not JSON: %.*s",
              TEXT_ARGUMENTS(text_trimmed(text_of((char *)message ?: ""))));
    yajl_free_error(handle, message);
}

bool lookup_request_parse(struct lookup_request *request, struct span body, size_t max_modules,
                          struct error *error)
{
    static const yajl_callbacks callbacks = {.yajl_null = on_null,
                                             .yajl_boolean = on_boolean,
                                             .yajl_number = on_number,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_object,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_end,
                                             .yajl_start_array = on_array,
                                             .yajl_end_array = on_end};
    struct parser parser = {.request = request, .max_modules = max_modules, .error = error};
    const size_t mark = strlen(BYTE_ORDER_MARK);
    if (body.size >= mark && memcmp(body.data, BYTE_ORDER_MARK, mark) == 0)
        body = (struct span){body.data + mark, body.size - mark};
    yajl_handle handle = yajl_alloc(&callbacks, NULL, &parser);
    const yajl_status status =
        yajl_parse(handle, body.data, body.size) ?: yajl_complete_parse(handle);
    if (status == yajl_status_error)
        explain_syntax(handle, error);
    else if (status != yajl_status_ok && parser.depth >= IN_MODULE)
        error_reword(error, "modules[%zu]: %s", request->modules.count - 1, error->message);
    yajl_free(handle);
    return status == yajl_status_ok;
}
