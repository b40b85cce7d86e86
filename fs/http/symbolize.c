#include "fs/http/symbolize.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/http/waiting.h"
#include "fs/resolve/common/discretion.h"
#include "fs/tools/content.h"
#include "fs/tools/profiles/recognize.h"

#include <strings.h>
#include <unistd.h>
#include <xxhash.h>

#define INPUT_NAME "the body"

/* Proxies refuse a reply whose headers pass 4 KiB. */
enum { MAX_NOTES_SIZE = 2048, LONGEST_NOTE = 400 };

struct session {
    struct api *api;
    struct exchange *exchange;
    string_list arguments, notes;
    bool is_json;
    bool is_partial_wanted; /* a passing failure of a module then only leaves its frames */
    const char *arch;
    struct table ids;
    VECTOR(struct shelved *) lent;
    struct error failure; /* once it has a kind, the work ends and this is the reply */
};

static void session_deinit(struct session *session)
{
    VECTOR_EACH (item, &session->lent)
        shelved_put_back(item);
    vector_deinit(&session->lent);
    table_deinit(&session->ids);
    string_list_deinit(&session->arguments);
    string_list_deinit(&session->notes);
}

static bool goes_on(struct session *session)
{
    return !session->failure.kind && exchange_goes_on(session->exchange, &session->failure);
}

static bool is_still_wanted(void *session, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return goes_on(session);
}

static bool may_write(void *context, uint64_t size)
{
    struct session *session = context;
    return goes_on(session) && exchange_add_disk(session->exchange, size, &session->failure);
}

static bool may_hold(void *context, uint64_t bytes)
{
    struct session *session = context;
    return !session->failure.kind &&
           exchange_set_memory(session->exchange, bytes, &session->failure);
}

/* What is lacking only for now must not pass for a miss. */
static void hear(void *context, const struct error *error)
{
    struct session *session = context;
    if (is_passing(error->kind) && !session->is_partial_wanted && !session->failure.kind)
        error_set(&session->failure, ERROR_UNREACHABLE, "%s", error->message);
}

static bool count_module(struct session *session, const struct build_id *id)
{
    if (!table_set(&session->ids,
                   XXH3_64bits_withSeed(id->bytes, id->size, session->api->resolver->seed), 1))
        return fail_memory(&session->failure);
    return session->ids.count <= MAX_REQUEST_MODULES ||
           fail(&session->failure, ERROR_LIMIT, "it has frames in more than %d modules; split it",
                MAX_REQUEST_MODULES);
}

/* The item is held for as long as the module may have it mapped. */
static bool lend_result(struct session *session, struct result *result, struct answer *answer)
{
    struct error *failure = &session->failure;
    if (!vector_reserve(&session->lent, 1))
        return fail_memory(failure);
    struct shelved *item = shelf_take(&session->api->shelf, result, failure);
    session->lent.items[session->lent.count++] = item;
    const int file = item ? shelved_open(item, failure) : -1;
    if (file < 0)
        return false;
    struct result_facts facts = *result_facts(result);
    facts.identity = "";
    answer_take(answer, cache_wrap(session->api->resolver->cache, &facts, file));
    return answer->result || fail_memory(failure);
}

static bool lend(void *context, const struct build_id *id, struct answer *answer)
{
    struct session *session = context;
    CLEANUP(wanted_deinit) struct wanted wanted = {.id = *id, .kind = ENTRY_GSYM};
    const struct outcome *outcome = &wanted.outcome;
    if (!goes_on(session) || !count_module(session, id) ||
        !await_files(session->api, session->exchange, &wanted, 1, &session->failure) ||
        (outcome->result && !lend_result(session, outcome->result, answer)))
        return fail(&answer->error, ERROR_SYSTEM, "the request was given up");
    if (outcome->result)
        return true;
    error_set(&answer->error, outcome->error, "%s", outcome->cause);
    hear(session, &answer->error);
    return false;
}

static void describe(void *context, const struct build_id *id, struct image *record)
{
    struct session *session = context;
    CLEANUP(wanted_deinit) struct wanted report = {.id = *id, .kind = ENTRY_REPORT};
    struct error error;
    if (!goes_on(session) ||
        !await_record(session->api, session->exchange, &report, record, &session->failure) ||
        report.outcome.result)
        return;
    error_set(&error, report.outcome.error, "%s", report.outcome.cause);
    hear(session, &error);
}

static bool is_yes(const char *value)
{
    return !value[0] || strcmp(value, "1") == 0 || strcasecmp(value, "true") == 0;
}

static bool take_argument(struct session *session, const char *name, const char *value,
                          struct error *error)
{
    if (strcasecmp(name, "format") == 0 &&
        (strcasecmp(value, "json") == 0 || strcasecmp(value, "text") == 0))
        session->is_json = strcasecmp(value, "json") == 0;
    else if (strcasecmp(name, "partial") == 0 && is_yes(value))
        session->is_partial_wanted = true;
    else if (strcasecmp(name, "arch") == 0 && value[0])
        session->arch = value;
    else if (strcasecmp(name, "module") != 0)
        return fail(error, ERROR_INVALID,
                    "the query may have format=json, module=NAME=ID, arch=NAME and partial=1, but "
                    "not %.100s=%.100s",
                    name, value);
    return true;
}

static bool read_arguments(struct session *session, struct error *error)
{
    const string_list *words = &session->arguments;
    if (!exchange_arguments(session->exchange, &session->arguments, error))
        return false;
    for (size_t i = 0; i < words->count; i += 2)
        if (!take_argument(session, words->items[i], words->items[i + 1], error))
            return false;
    return true;
}

static bool give_modules(const struct session *session, struct given_list *given,
                         struct error *error)
{
    const string_list *words = &session->arguments;
    given->arch = session->arch;
    for (size_t i = 0; i < words->count; i += 2)
        if (strcasecmp(words->items[i], "module") == 0 &&
            !given_add_id(given, words->items[i + 1], error))
            return false;
    return true;
}

static bool converse(struct session *session, struct frame_writer *writer, struct error *error)
{
    struct http_reply *reply = &session->exchange->reply;
    const struct conversation_limits limits = {session, may_write, may_hold};
    writer->conversation = (struct conversation){
        .input = session->exchange->body.file, .output = reply->file, .limits = &limits};
    const bool is_profile = recognize_profile(&writer->conversation) == PROFILE_OF_PPROF;
    reply_begin(reply, HTTP_OK,
                session->is_json ? TYPE_JSON_LINES
                : is_profile     ? TYPE_BYTES
                                 : TYPE_TEXT);
    return symbolize_by_content(writer, &(struct address_space){0}, INPUT_NAME, NULL, error);
}

static bool symbolize(struct session *session, struct error *error)
{
    struct api *api = session->api;
    struct http_reply *reply = &session->exchange->reply;
    const struct host host = {.resolver = api->resolver,
                              .caller = &api->reader,
                              .interest = {.context = session, .progress = is_still_wanted},
                              .lend = lend,
                              .describe = describe,
                              .hear = hear};
    if (!read_arguments(session, error) || !body_into_file(&session->exchange->body, error))
        return false;
    reply->file = open_temporary_file();
    if (reply->file < 0)
        return fail(error, ERROR_SYSTEM, "cannot make a temporary file: %m");
    CLEANUP(modules_deinit) struct modules modules = {.guest.host = &host, .holding = GSYM_MAPPED};
    CLEANUP(frame_writer_deinit)
    struct frame_writer writer = frame_writer_for(&modules, session->is_json, &session->notes);
    if (!give_modules(session, &writer.given, error) || !converse(session, &writer, error))
        return false;
    list_lacks(&writer);
    reply->size = (uint64_t)lseek(reply->file, 0, SEEK_CUR);
    return true;
}

/* They are what the command prints on standard error. */
static void add_notes(struct http_reply *reply, const string_list *notes)
{
    char text[LONGEST_NOTE];
    size_t count = 0;
    bool asks_for_file = false;
    VECTOR_EACH (note, notes)
        asks_for_file |= strstr(*note, "--module") != NULL;
    if (asks_for_file)
        reply_add_header(reply, "Gsymfs-Hint",
                         "there is no --module over HTTP. Upload a module for its names, and add "
                         "?module=NAME=ID if the input has no ID for it. To unwind through it, "
                         "the server needs its binary from --scan or debuginfod");
    for (; count < notes->count && reply->headers.size < MAX_NOTES_SIZE; count++) {
        format_array(text, "%s", notes->items[count]);
        reply_add_header(reply, "Gsymfs-Note", text);
    }
    format_array(text, "and %zu more", notes->count - count);
    if (count < notes->count)
        reply_add_header(reply, "Gsymfs-Note", text);
}

void answer_symbolize(struct api *api, struct exchange *exchange, const struct target *target)
{
    CLEANUP(session_deinit) struct session session = {.api = api, .exchange = exchange};
    struct error error;
    (void)target;
    const bool is_done = symbolize(&session, &error);
    if (session.failure.kind) {
        hide_folders(session.failure.message);
        reply_fail(&exchange->reply, &session.failure);
    } else if (!is_done) {
        reply_fail(&exchange->reply, &error);
    } else {
        add_notes(&exchange->reply, &session.notes);
    }
    exchange_set_memory(exchange, 0, &error);
}
