#include "fs/http/wire/exchange.h"

#include "convert/base/text.h"
#include "fs/http/wire/headers.h"
#include "fs/http/wire/mhd.h"
#include "fs/resolve/common/log.h"

#include <inttypes.h>
#include <poll.h>

#define MAX_BODY_IN_MEMORY (64 * KIB)

/* In seconds. A client that has left looks like one that has only finished sending, as `nc -N`
 * does. */
#define HALF_CLOSED_TIME 1.0

static bool draw(struct allowance *allowance, uint64_t *held, uint64_t wanted, struct error *error)
{
    if (wanted > allowance->limit)
        return fail(error, ERROR_LIMIT,
                    "it needs more than the %" PRIu64 " MiB of %s that requests may use here",
                    allowance->limit / MIB, allowance->noun);
    uint64_t used = allowance->used;
    do {
        if (used - *held + wanted > allowance->limit)
            return fail(error, ERROR_BUSY, "other requests hold the %s that it needs; try again",
                        allowance->noun);
    } while (!atomic_compare_exchange_weak(&allowance->used, &used, used - *held + wanted));
    *held = wanted;
    return true;
}

bool exchange_set_memory(struct exchange *exchange, uint64_t bytes, struct error *error)
{
    return draw(&exchange->commons->memory, &exchange->memory, bytes, error);
}

bool exchange_add_disk(struct exchange *exchange, uint64_t bytes, struct error *error)
{
    return draw(&exchange->commons->disk, &exchange->disk, exchange->disk + bytes, error);
}

void exchange_drop_body(struct exchange *exchange)
{
    const uint64_t kept = MIN(exchange->disk, exchange->reply.size);
    buffer_deinit(&exchange->body.bytes);
    close_descriptor(&exchange->body.file);
    if (exchange->disk > kept)
        exchange->commons->disk.used -= exchange->disk - kept;
    exchange->disk = kept;
}

void exchange_deinit(struct exchange *exchange)
{
    reply_deinit(&exchange->reply);
    exchange_drop_body(exchange);
    if (exchange->release)
        exchange->release(exchange->state);
    exchange->commons->memory.used -= exchange->memory;
    exchange->release = NULL;
    exchange->memory = 0;
}

const char *exchange_header(const struct exchange *exchange, const char *name)
{
    return mhd.MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

char *exchange_password(const struct exchange *exchange)
{
    char *password = NULL;
    mhd.MHD_free(mhd.MHD_basic_auth_get_username_password(exchange->connection, &password));
    char *copy = password ? strdup(password) : NULL;
    mhd.MHD_free(password);
    return copy;
}

static enum MHD_Result add_argument(void *words, enum MHD_ValueKind kind, const char *name,
                                    size_t name_size, const char *value, size_t value_size)
{
    (void)kind;
    return string_list_add(words, (struct text){name, name_size}) &&
                   string_list_add(words, (struct text){value ?: "", value_size})
               ? MHD_YES
               : MHD_NO;
}

bool exchange_arguments(const struct exchange *exchange, string_list *words, struct error *error)
{
    const int count = mhd.MHD_get_connection_values_n(exchange->connection, MHD_GET_ARGUMENT_KIND,
                                                      add_argument, words);
    return words->count == 2 * (size_t)count || fail_memory(error);
}

bool exchange_goes_on(const struct exchange *exchange, struct error *error)
{
    struct pollfd event = {.fd = exchange->socket, .events = POLLRDHUP};
    const double now = clock_seconds();
    if (exchange->commons->is_cut_short)
        return fail(error, ERROR_SYSTEM, "gsymfs is stopping");
    if (now > exchange->deadline)
        return fail(error, ERROR_BUSY,
                    "it took longer than --max-wait. Any conversion goes on, so try again");
    return now < exchange->began + HALF_CLOSED_TIME || poll(&event, 1, 0) <= 0 ||
           fail(error, ERROR_SYSTEM, "the client has closed its side of the connection");
}

static bool fail_to_store(struct error *error)
{
    error_set(error, ERROR_SYSTEM, "cannot store a request's body: %m");
    log_line("%s (uploads go beside the cache, and others to $TMPDIR)", error->message);
    return false;
}

static bool spill(struct body *body, struct error *error)
{
    if (body->file >= 0)
        return true;
    body->file = open_temporary_file();
    if (body->file < 0 || !write_all(body->file, body->bytes.data, body->bytes.size))
        return fail_to_store(error);
    buffer_deinit(&body->bytes);
    return true;
}

bool exchange_check_size(const struct exchange *exchange, uint64_t size, struct error *error)
{
    return size <= exchange->body.limit ||
           fail(error, ERROR_LIMIT,
                "the body is larger than this request's limit of %" PRIu64 " bytes",
                exchange->body.limit);
}

bool exchange_receive(struct exchange *exchange, struct span bytes, struct error *error)
{
    struct body *body = &exchange->body;
    body->size += bytes.size;
    if (!exchange_check_size(exchange, body->size, error))
        return false;
    if (body->file < 0 && body->size <= MAX_BODY_IN_MEMORY) {
        buffer_append(&body->bytes, bytes.data, bytes.size);
        return !body->bytes.failed || fail_memory(error);
    }
    return exchange_add_disk(exchange, bytes.size, error) && spill(body, error) &&
           (write_all(body->file, bytes.data, bytes.size) || fail_to_store(error));
}

bool body_into_memory(struct body *body, struct error *error)
{
    if (body->file < 0)
        return true;
    if (!buffer_reserve(&body->bytes, body->size))
        return fail_memory(error);
    if (!read_all_at(body->file, body->bytes.data, body->size, 0))
        return fail_to_store(error);
    body->bytes.size = body->size;
    close_descriptor(&body->file);
    return true;
}

bool body_into_file(struct body *body, struct error *error)
{
    return spill(body, error) && (lseek(body->file, 0, SEEK_SET) == 0 || fail_to_store(error));
}

static void keep_part(struct http_reply *reply, struct byte_range range, uint64_t whole_size)
{
    char value[sizeof "bytes -/" + 3 * sizeof "18446744073709551615"];
    format_array(value, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, range.offset,
                 range.offset + range.size - 1, whole_size);
    reply_add_header(reply, "Content-Range", value);
    reply->offset = range.offset;
    reply->size = range.size;
    if (reply->file >= 0)
        return;
    memmove(reply->body.data, reply->body.data + range.offset, range.size);
    reply->body.size = range.size;
}

static void refuse_range(struct http_reply *reply, uint64_t size)
{
    char value[sizeof "bytes */18446744073709551615"];
    format_array(value, "bytes */%" PRIu64, size);
    reply_refuse(reply, HTTP_OUTSIDE_FILE, ERROR_INVALID,
                 "the range is outside the file's %" PRIu64 " bytes", size);
    reply_add_header(reply, "Content-Range", value);
}

/* An ID can gain a better result at any time, so caches must ask again. */
void exchange_send_file(struct exchange *exchange, const char *type, uint64_t digest)
{
    struct http_reply *reply = &exchange->reply;
    const uint64_t size = reply->file >= 0 ? reply->size : reply->body.size;
    char weak_tag[sizeof "W/\"0123456789abcdef\""];
    format_array(weak_tag, "W/\"%016" PRIx64 "\"", digest);
    const char *tag = weak_tag + strlen("W/");
    reply_add_header(reply, "ETag", tag);
    reply_add_header(reply, "Accept-Ranges", "bytes");
    reply_add_header(reply, "Cache-Control", "no-cache");
    const char *known = exchange_header(exchange, "If-None-Match");
    if (header_lists(known, tag) || header_lists(known, weak_tag) || header_lists(known, "*")) {
        reply_begin(reply, HTTP_NOT_MODIFIED, type);
        return;
    }
    const char *begun = exchange_header(exchange, "If-Range");
    const bool may_be_part =
        strcmp(exchange->method, "GET") == 0 && (!begun || strcmp(begun, tag) == 0);
    const struct byte_range range =
        parse_range(may_be_part ? exchange_header(exchange, "Range") : NULL, size);
    reply_begin(reply, range.kind == RANGE_PART ? HTTP_PARTIAL : HTTP_OK, type);
    if (range.kind == RANGE_PART)
        keep_part(reply, range, size);
    if (range.kind == RANGE_OUTSIDE)
        refuse_range(reply, size);
}
