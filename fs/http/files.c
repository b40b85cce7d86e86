#include "fs/http/files.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/report/facts.h"
#include "fs/http/waiting.h"
#include "fs/http/wire/headers.h"
#include "fs/resolve/common/discretion.h"
#include "fs/resolve/fleet/files.h"

#include <inttypes.h>
#include <math.h>
#include <xxhash.h>

/* In seconds: how long a client of the store waits, if it would rather ask again. */
#define ASYNC_PATIENCE 1.0

static void put_back(void *item)
{
    shelved_put_back(&(struct shelved *){item});
}

static void send_result(struct api *api, struct exchange *exchange, struct result *result)
{
    const struct result_facts *facts = result_facts(result);
    struct http_reply *reply = &exchange->reply;
    struct error error;
    exchange->state = shelf_take(&api->shelf, result, &error);
    exchange->release = put_back;
    reply->file = exchange->state ? shelved_open(exchange->state, &error) : -1;
    if (reply->file < 0) {
        hide_folders(error.message);
        reply_fail(reply, &error);
        return;
    }
    reply->size = facts->size;
    reply_add_header(reply, "Last-Modified", format_date(facts->created).text);
    exchange_send_file(exchange, TYPE_BYTES, facts->digest);
}

static void send_text(struct exchange *exchange, const char *type)
{
    const struct buffer *body = &exchange->reply.body;
    exchange_send_file(exchange, type, XXH3_64bits(body->data, body->size));
}

static void send_json(struct exchange *exchange, const json_t *json)
{
    CLEANUP(free_string) char *text = json_dumps(json, JSON_ENSURE_ASCII);
    buffer_printf(&exchange->reply.body, "%s\n", text ?: "");
    exchange->reply.body.failed |= !text;
    send_text(exchange, TYPE_JSON);
}

/* A new reference, or NULL. */
static json_t *load_report(struct result *result)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    struct error ignored;
    return load_result(result, &text, &ignored) ? json_loads(buffer_string(&text), 0, NULL) : NULL;
}

static void send_info(struct exchange *exchange, struct result *result)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    struct error ignored;
    exchange->reply.body.failed |= !load_result(result, &text, &ignored);
    buffer_string(&text);
    char *rest = (char *)text.data;
    for (char *line; (line = strsep(&rest, "\n")) && rest;) {
        hide_folders(line);
        buffer_printf(&exchange->reply.body, "%s\n", line);
    }
    send_text(exchange, TYPE_TEXT);
}

/* If not, the exchange has its reply. */
static bool obtain(struct api *api, struct exchange *exchange, struct wanted *wanted)
{
    const struct outcome *outcome = &wanted->outcome;
    struct error error;
    if (!await_files(api, exchange, wanted, 1, &error))
        reply_fail(&exchange->reply, &error);
    else if (!outcome->result)
        reply_refuse(&exchange->reply, status_of_lack(outcome->error), outcome->error, "%s",
                     outcome->cause);
    return exchange->reply.status == 0;
}

void answer_file(struct api *api, struct exchange *exchange, const struct target *target)
{
    CLEANUP(wanted_deinit) struct wanted wanted = {.id = target->id, .kind = target->file};
    if (!obtain(api, exchange, &wanted))
        return;
    if (target->file == ENTRY_INFO) {
        send_info(exchange, wanted.outcome.result);
    } else if (target->file == ENTRY_REPORT) {
        json_auto_t *report = load_report(wanted.outcome.result);
        hide_folders_in_json(report);
        send_json(exchange, report);
    } else {
        send_result(api, exchange, wanted.outcome.result);
    }
}

static void refuse_name(struct http_reply *reply)
{
    reply_refuse(reply, HTTP_NOT_FOUND, ERROR_NOT_FOUND,
                 "the ID has no result of full quality and of that converter revision");
}

/* A report has `store` only if its result is full. */
static void send_stored_facts(struct api *api, struct exchange *exchange,
                              const struct target *target, struct result *result)
{
    json_auto_t *report = load_report(result);
    const json_t *store = json_object_get(report, "store");
    char name[FLEET_KEY_SIZE];
    fleet_key(api->resolver, build_id_format(&target->id).digits, (uint32_t)target->revision,
              GSYM_SUFFIX, name);
    if (report && strcmp(name, json_text_at(store, "name")) != 0) {
        refuse_name(&exchange->reply);
        return;
    }
    CLEANUP(image_deinit) struct image record = {0};
    image_from_json(&record, report);
    json_auto_t *facts = report ? facts_to_share(report, &record) : NULL;
    json_object_set(facts, "xxh3", json_object_get(store, "xxh3"));
    send_json(exchange, facts);
}

/* A client backs off from a store that stalls or fails, so a fault of one ID is only a miss. */
static bool obtain_stored(struct api *api, struct exchange *exchange, struct wanted *wanted)
{
    struct http_reply *reply = &exchange->reply;
    const struct outcome *outcome = &wanted->outcome;
    const bool may_ask_again = header_lists(exchange_header(exchange, "Prefer"), "respond-async");
    wanted->takes_any_job = may_ask_again;
    /* Without the jitter, a search could end between two polls every time. */
    if (may_ask_again)
        exchange->deadline = clock_seconds() + with_jitter(ASYNC_PATIENCE);
    if (obtain(api, exchange, wanted))
        return true;
    if (reply->status == HTTP_TOO_MANY && may_ask_again) {
        reply_refuse(reply, HTTP_ACCEPTED, ERROR_BUSY, "it is being converted; ask again");
        reply_add_header(reply, "Cache-Control", "no-store");
    } else if (reply->status == HTTP_CONFLICT || reply->status == HTTP_UNUSABLE) {
        reply_refuse(reply, HTTP_NOT_FOUND, outcome->error, "%s", outcome->cause);
    }
    return false;
}

/* A client asks for each earlier revision after a miss, which counts once. */
void answer_stored(struct api *api, struct exchange *exchange, const struct target *target)
{
    CLEANUP(wanted_deinit)
    struct wanted wanted = {.id = target->id,
                            .kind = target->file,
                            .is_unrecorded = target->revision != CONVERTER_REVISION};
    if (strcmp(target->options, api->resolver->options) != 0 ||
        target->revision > CONVERTER_REVISION) {
        reply_refuse(&exchange->reply, HTTP_NOT_FOUND, ERROR_NOT_FOUND,
                     "this server has converter revision %d and the output options %s",
                     CONVERTER_REVISION, api->resolver->options);
        return;
    }
    if (!obtain_stored(api, exchange, &wanted))
        return;
    struct result *result = wanted.outcome.result;
    if (target->file == ENTRY_REPORT)
        send_stored_facts(api, exchange, target, result);
    else if (is_full(result) && result_facts(result)->revision == target->revision)
        send_result(api, exchange, result);
    else
        refuse_name(&exchange->reply);
}

/* Its clients remember any error for ten minutes, so they wait for as long as they will. */
void answer_debuginfod(struct api *api, struct exchange *exchange, const struct target *target)
{
    struct http_reply *reply = &exchange->reply;
    CLEANUP(wanted_deinit) struct wanted wanted = {.id = target->id, .kind = target->file};
    exchange->deadline = INFINITY;
    if (!obtain(api, exchange, &wanted))
        return;
    const uint64_t size = result_facts(wanted.outcome.result)->size;
    uint64_t largest = 0;
    if (parse_count(exchange_header(exchange, "X-DEBUGINFOD-MAXSIZE"), &largest) && largest &&
        size > largest) {
        reply_refuse(reply, HTTP_NOT_ACCEPTABLE, ERROR_LIMIT,
                     "the file has %" PRIu64 " bytes, which is more than X-DEBUGINFOD-MAXSIZE",
                     size);
        return;
    }
    char name[sizeof(struct build_id_text) + sizeof ".gsym.debug"];
    format_array(name, "%s.gsym.debug", build_id_format(&target->id).digits);
    reply_add_number(reply, "X-DEBUGINFOD-SIZE", size);
    reply_add_header(reply, "X-DEBUGINFOD-FILE", name);
    send_result(api, exchange, wanted.outcome.result);
}
