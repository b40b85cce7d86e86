#include "fs/http/lookup.h"

#include "convert/base/text.h"
#include "fs/http/lookup_request.h"
#include "fs/http/waiting.h"
#include "fs/resolve/common/discretion.h"
#include "fs/tools/question.h"

/* A longer answer is made as it is sent. */
#define BLOCK_SIZE (256 * KIB)
#define USUAL_SIZE (32 * KIB)

/* The body, and a copy of its longest string or the numbers in it. */
enum { PARSING_RATIO = 3 };

struct lookup {
    struct answer_writer writer;
    struct api *api;
    struct lookup_request request;
    struct wanted *files;  /* these two have one for each module */
    struct image *records; /* empty unless it has offsets */

    /* How far the answer has come. */
    size_t module_index, number_index;
    bool is_inside_module;
    struct shelved *item;
    const struct module *module; /* NULL for one that has no file */
};

static void destroy(void *state)
{
    struct lookup *lookup = state;
    for (size_t i = 0; lookup->files && lookup->records && i < lookup->request.modules.count; i++) {
        wanted_deinit(&lookup->files[i]);
        image_deinit(&lookup->records[i]);
    }
    shelved_put_back(&lookup->item);
    answer_writer_deinit(&lookup->writer);
    lookup_request_deinit(&lookup->request);
    free(lookup->files);
    free(lookup->records);
    free(lookup);
}

static bool read_request(struct lookup *lookup, struct exchange *exchange, struct error *error)
{
    struct body *body = &exchange->body;
    struct lookup_request *request = &lookup->request;
    if (!exchange_set_memory(exchange, PARSING_RATIO * body->size, error) ||
        !body_into_memory(body, error) ||
        !lookup_request_parse(request, buffer_span(&body->bytes), MAX_REQUEST_MODULES, error))
        return false;
    buffer_deinit(&body->bytes);
    const size_t count = request->modules.count;
    lookup->writer.wording = (struct wording){.demangles = request->demangles, .is_json = true};
    lookup->files = calloc(count + 1, sizeof *lookup->files);
    lookup->records = calloc(count + 1, sizeof *lookup->records);
    if (!lookup->files || !lookup->records)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++)
        lookup->files[i] = (struct wanted){.id = request->modules.items[i].id, .kind = ENTRY_GSYM};
    return exchange_set_memory(exchange, request->numbers.count * sizeof(uint64_t) + count * KIB,
                               error);
}

/* If the ID has no record for now, the module takes the report's error. */
static bool learn_record(struct lookup *lookup, const struct exchange *exchange, size_t index,
                         struct error *error)
{
    struct wanted *file = &lookup->files[index];
    CLEANUP(wanted_deinit) struct wanted report = {.id = file->id, .kind = ENTRY_REPORT};
    if (!await_record(lookup->api, exchange, &report, &lookup->records[index], error))
        return false;
    if (!report.outcome.result) {
        wanted_deinit(file);
        *file = report;
        report.cause = NULL;
    }
    return true;
}

static bool find_record(struct lookup *lookup, const struct exchange *exchange, size_t index,
                        struct error *error)
{
    struct result *result = lookup->files[index].outcome.result;
    struct image *record = &lookup->records[index];
    if (!result || lookup->request.modules.items[index].offsets.count == 0)
        return true;
    CLEANUP(shelved_put_back) struct shelved *item = shelf_take(&lookup->api->shelf, result, error);
    if (!item)
        return false;
    if (shelved_recall_layout(item, record))
        return true;
    if (!learn_record(lookup, exchange, index, error))
        return false;
    shelved_keep_layout(item, record);
    return true;
}

static bool prepare(struct lookup *lookup, struct exchange *exchange, struct error *error)
{
    if (!read_request(lookup, exchange, error) ||
        !await_files(lookup->api, exchange, lookup->files, lookup->request.modules.count, error))
        return false;
    for (size_t i = 0; i < lookup->request.modules.count; i++) {
        if (!find_record(lookup, exchange, i, error)) {
            hide_folders(error->message);
            return false;
        }
    }
    return true;
}

static void append_lack(struct buffer *out, const struct outcome *outcome)
{
    buffer_printf(out,
                  "\"error\": {\"kind\": \"%s\", \"message\": ", error_kind_name(outcome->error));
    append_json_string(out, outcome->cause);
    append_text(out, "}, ");
}

static bool begin_module(struct lookup *lookup, struct buffer *out, struct error *error)
{
    const struct wanted *file = &lookup->files[lookup->module_index];
    struct result *result = file->outcome.result;
    const struct build_id_text id = build_id_format(&file->id);
    append_text(out, lookup->module_index ? ", {\"build_id\": \"" : "{\"build_id\": \"");
    append_text(out, id.digits);
    append_text(out, "\", ");
    if (!result)
        append_lack(out, &file->outcome);
    else if (!is_full(result))
        buffer_printf(out, "\"quality\": \"%s\", ", quality_name(result_facts(result)->quality));
    append_text(out, "\"results\": [");
    lookup->is_inside_module = true;
    lookup->number_index = 0;
    lookup->item = result ? shelf_take(&lookup->api->shelf, result, error) : NULL;
    lookup->module = lookup->item ? shelved_module(lookup->item, id.digits, error) : NULL;
    return !result || lookup->module;
}

static void end_module(struct lookup *lookup, struct buffer *out)
{
    append_text(out, "]}");
    shelved_put_back(&lookup->item);
    lookup->is_inside_module = false;
    lookup->module_index++;
}

static void append_answer(struct lookup *lookup, const struct asked_module *asked,
                          struct buffer *out)
{
    const size_t index = lookup->number_index++;
    const bool is_offset = index >= asked->addresses.count;
    const uint64_t *number = lookup->request.numbers.items +
                             (is_offset ? asked->offsets.first + index - asked->addresses.count
                                        : asked->addresses.first + index);
    const struct module *module = lookup->module;
    struct question question = {
        .is_number = true, .given = *number, .linked = *number, .module = module};
    struct error error;
    if (module && !is_offset && index % GSYM_GROUP_SIZE == 0)
        module_expect(module, number, asked->addresses.count - index);
    if (module && is_offset &&
        !image_address_of_offset(&lookup->records[lookup->module_index], module->name,
                                 question.given, &question.linked, &error)) {
        question.module = NULL;
        question.failure = error.kind == ERROR_NOT_FOUND ? NULL : error.message;
    }
    if (!find_frames(&lookup->writer, &question, &error))
        question.failure = error.message;
    if (index)
        append_text(out, ", ");
    write_json_answer(out, &lookup->writer, &question);
}

static enum continuation append_block(struct lookup *lookup, struct buffer *out,
                                      struct error *error)
{
    while (lookup->module_index < lookup->request.modules.count) {
        const struct asked_module *asked = &lookup->request.modules.items[lookup->module_index];
        if (out->size >= BLOCK_SIZE || out->failed)
            return BODY_GOES_ON;
        if (!lookup->is_inside_module && !begin_module(lookup, out, error))
            return BODY_BREAKS;
        if (lookup->number_index < asked->addresses.count + asked->offsets.count)
            append_answer(lookup, asked, out);
        else
            end_module(lookup, out);
    }
    append_text(out, "]}\n");
    return BODY_ENDS;
}

static enum continuation append_more(void *lookup, struct buffer *out)
{
    struct error ignored;
    return append_block(lookup, out, &ignored);
}

/* NULL if no module has met a passing failure. */
static const struct outcome *find_passing(const struct lookup *lookup)
{
    for (size_t i = 0; i < lookup->request.modules.count; i++)
        if (is_passing(lookup->files[i].outcome.error))
            return &lookup->files[i].outcome;
    return NULL;
}

/* A passing failure must not be kept as a miss, so it sets the status. The rest is still answered.
 */
static bool begin_answer(struct lookup *lookup, struct http_reply *reply, struct error *error)
{
    const struct outcome *passing = find_passing(lookup);
    reply_begin(reply, passing ? HTTP_UNAVAILABLE : HTTP_OK, TYPE_JSON);
    buffer_reserve(&reply->body, USUAL_SIZE);
    append_text(&reply->body, "{");
    if (passing)
        append_lack(&reply->body, passing);
    append_text(&reply->body, "\"modules\": [");
    const enum continuation next = append_block(lookup, &reply->body, error);
    if (next == BODY_BREAKS)
        hide_folders(error->message);
    reply->append_more = next == BODY_GOES_ON ? append_more : NULL;
    return next != BODY_BREAKS;
}

void answer_lookup(struct api *api, struct exchange *exchange, const struct target *target)
{
    struct lookup *lookup = aligned_alloc(_Alignof(struct lookup), sizeof *lookup);
    struct error error;
    (void)target;
    if (!lookup) {
        reply_refuse(&exchange->reply, HTTP_UNAVAILABLE, ERROR_SYSTEM, "out of memory");
        return;
    }
    *lookup = (struct lookup){.api = api};
    exchange->state = lookup;
    exchange->release = destroy;
    if (!prepare(lookup, exchange, &error) || !begin_answer(lookup, &exchange->reply, &error))
        reply_fail(&exchange->reply, &error);
}
