#include "fs/http/wire/server.h"

#include "fs/http/wire/headers.h"
#include "fs/http/wire/mhd.h"

#include <errno.h>
#include <poll.h>

/* In seconds. */
#define SWEEP_INTERVAL 1.0
#define LINGER_TIME 5.0
#define CUT_SHORT_TIME 0.5
#define MILLISECONDS 1e3

/* The library keeps a request's headers and its own buffers in this much. */
#define CONNECTION_MEMORY (64 * KIB)

enum { SPARE_CONNECTIONS = 64, STOP_POLL_MICROSECONDS = 5000 };

struct connection {
    struct http_server *server;
    struct place place;
    struct exchange exchange;
    size_t sent; /* of the reply's present block */
};

static void on_connection(void *context, struct MHD_Connection *handle, void **state,
                          enum MHD_ConnectionNotificationCode code)
{
    struct http_server *server = context;
    struct connection *connection = *state;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        if (connection)
            place_close(&server->places, &connection->place);
        free(connection);
        return;
    }
    *state = connection = malloc(sizeof *connection);
    if (!connection)
        return;
    connection->server = server;
    place_open(&server->places, &connection->place,
               mhd.MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
}

static void on_end(void *context, struct MHD_Connection *handle, void **state,
                   enum MHD_RequestTerminationCode code)
{
    struct http_server *server = context;
    struct connection *connection = *state;
    (void)handle, (void)code;
    if (!connection)
        return;
    exchange_deinit(&connection->exchange);
    place_end(&server->places, &connection->place);
    *state = NULL;
}

static const char *next_string(const char *string)
{
    return string + strlen(string) + 1;
}

#define EACH_HEADER(name, reply)                                                                   \
    for (const char *(name) = (const char *)(reply)->headers.data;                                 \
         (name) < (const char *)(reply)->headers.data + (reply)->headers.size;                     \
         (name) = next_string(next_string(name)))

/* A client that is still sending would meet a reset, and might never read the reply. */
static void linger(int socket)
{
    uint8_t unwanted[CONNECTION_MEMORY];
    struct pollfd event = {.fd = socket, .events = POLLIN};
    const double deadline = clock_seconds() + LINGER_TIME;
    shutdown(socket, SHUT_WR);
    for (double left; (left = deadline - clock_seconds()) > 0;)
        if (poll(&event, 1, (int)(left * MILLISECONDS)) <= 0 ||
            recv(socket, unwanted, sizeof unwanted, 0) <= 0)
            return;
}

/* The library sends no reply in the middle of a body, so this one goes past it. */
static enum MHD_Result refuse_body(struct connection *connection)
{
    struct exchange *exchange = &connection->exchange;
    const struct http_reply *reply = &exchange->reply;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (reply->headers.failed)
        return MHD_NO;
    buffer_printf(&text, "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Length: %zu\r\n",
                  reply->status, mhd.MHD_get_reason_phrase_for(reply->status), reply->body.size);
    EACH_HEADER (name, reply)
        buffer_printf(&text, "%s: %s\r\n", name, next_string(name));
    buffer_printf(&text, "\r\n");
    buffer_append(&text, reply->body.data, reply->body.size);
    connection->server->replies[reply->status]++;
    exchange_deinit(exchange);
    send(exchange->socket, text.data, text.size, MSG_NOSIGNAL);
    place_end(&connection->server->places, &connection->place);
    linger(exchange->socket);
    return MHD_NO;
}

static ssize_t on_read(void *context, uint64_t position, char *out, size_t room)
{
    struct connection *connection = context;
    struct http_reply *reply = &connection->exchange.reply;
    (void)position;
    while (connection->sent == reply->body.size) {
        if (!reply->append_more)
            return MHD_CONTENT_READER_END_OF_STREAM;
        connection->sent = reply->body.size = 0;
        const enum continuation next = reply->append_more(connection->exchange.state, &reply->body);
        if (next == BODY_BREAKS || reply->body.failed)
            return MHD_CONTENT_READER_END_WITH_ERROR;
        if (next == BODY_ENDS)
            reply->append_more = NULL;
        place_credit(&connection->place, reply->body.size);
    }
    const size_t size = MIN(room, reply->body.size - connection->sent);
    memcpy(out, reply->body.data + connection->sent, size);
    connection->sent += size;
    return (ssize_t)size;
}

static struct MHD_Response *make_response(struct connection *connection)
{
    struct http_reply *reply = &connection->exchange.reply;
    connection->sent = 0;
    if (reply->append_more)
        return mhd.MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, CONNECTION_MEMORY, on_read,
                                                     connection, NULL);
    if (reply->file < 0)
        return mhd.MHD_create_response_from_buffer(reply->body.size, reply->body.data,
                                                   MHD_RESPMEM_PERSISTENT);
    struct MHD_Response *response =
        mhd.MHD_create_response_from_fd_at_offset64(reply->size, reply->file, reply->offset);
    if (response)
        reply->file = -1;
    return response;
}

static enum MHD_Result send_reply(struct connection *connection)
{
    struct http_server *server = connection->server;
    struct exchange *exchange = &connection->exchange;
    struct http_reply *reply = &exchange->reply;
    if (reply->headers.failed || reply->body.failed)
        reply_refuse(reply, HTTP_UNAVAILABLE, ERROR_SYSTEM, "out of memory");
    if (server->is_stopping || exchange->is_excess)
        reply_add_header(reply, "Connection", "close");
    struct MHD_Response *response = reply->headers.failed ? NULL : make_response(connection);
    if (!response)
        return MHD_NO;
    EACH_HEADER (name, reply)
        mhd.MHD_add_response_header(response, name, next_string(name));
    server->replies[reply->status]++;
    place_start_transfer(&server->places, &connection->place);
    place_credit(&connection->place, reply->body.size + reply->size);
    const enum MHD_Result result =
        mhd.MHD_queue_response(exchange->connection, reply->status, response);
    mhd.MHD_destroy_response(response);
    return result;
}

/* A refusal with no body to come waits for the library's next call, which keeps the connection. */
static enum MHD_Result begin(struct connection *connection, struct MHD_Connection *handle,
                             const char *method, const char *path)
{
    struct http_server *server = connection->server;
    struct exchange *exchange = &connection->exchange;
    *exchange = (struct exchange){.commons = &server->commons,
                                  .connection = handle,
                                  .socket = connection->place.socket,
                                  .method = method,
                                  .path = path,
                                  .is_excess = !place_begin(&server->places, &connection->place),
                                  .body.file = -1,
                                  .reply = NO_REPLY};
    server->router.begin(server->router.context, exchange);
    uint64_t size = 0;
    struct error error;
    parse_count(exchange_header(exchange, "Content-Length"), &size);
    if (!exchange->reply.status && !exchange_check_size(exchange, size, &error))
        reply_fail(&exchange->reply, &error);
    const bool is_refused = exchange->reply.status != 0;
    return is_refused && (size || exchange_header(exchange, "Transfer-Encoding"))
               ? refuse_body(connection)
               : MHD_YES;
}

static enum MHD_Result receive(struct connection *connection, struct span bytes)
{
    struct error error;
    place_note_progress(&connection->server->places, &connection->place, bytes.size);
    if (exchange_receive(&connection->exchange, bytes, &error))
        return MHD_YES;
    reply_fail(&connection->exchange.reply, &error);
    return refuse_body(connection);
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *handle, const char *path,
                                  const char *method, const char *version, const char *body,
                                  size_t *body_size, void **state)
{
    const struct http_server *server = context;
    struct connection *connection = *state;
    (void)version;
    if (!connection) {
        *state =
            mhd.MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
        return *state ? begin(*state, handle, method, path) : MHD_NO;
    }
    const struct span bytes = {(const uint8_t *)body, *body_size};
    *body_size = 0;
    if (bytes.size)
        return receive(connection, bytes);
    place_stop_clock(&connection->place);
    connection->exchange.began = clock_seconds();
    if (!connection->exchange.reply.status)
        server->router.answer(server->router.context, &connection->exchange);
    exchange_drop_body(&connection->exchange);
    return send_reply(connection);
}

static bool await_next_sweep(struct http_server *server)
{
    pthread_mutex_lock(&server->places.lock);
    if (!server->has_ended)
        condition_wait_until(&server->ended, &server->places.lock,
                             clock_seconds() + SWEEP_INTERVAL);
    const bool goes_on = !server->has_ended;
    pthread_mutex_unlock(&server->places.lock);
    return goes_on;
}

static void *sweep(void *context)
{
    struct http_server *server = context;
    while (await_next_sweep(server)) {
        places_cut_overdue(&server->places);
        server->router.tidy(server->router.context);
    }
    return NULL;
}

/* The library has room for connections past the limit, so that those can be told of it. */
bool http_server_start(struct http_server *server, struct error *error)
{
    pthread_mutex_init(&server->places.lock, NULL);
    pthread_cond_init(&server->ended, NULL);
    server->daemon = mhd.MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL, NULL,
        on_request, server, MHD_OPTION_LISTEN_SOCKET, server->listener, MHD_OPTION_CONNECTION_LIMIT,
        2 * server->places.limit + SPARE_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
        (uint32_t)server->places.idle_time, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        (size_t)CONNECTION_MEMORY, MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_end, server, MHD_OPTION_END);
    return (server->daemon &&
            (errno = pthread_create(&server->sweeper, NULL, sweep, server)) == 0) ||
           fail_errno(error, "cannot start an HTTP server");
}

static bool await_requests(struct http_server *server, double deadline)
{
    while (places_are_busy(&server->places)) {
        if (clock_seconds() > deadline)
            return false;
        usleep(STOP_POLL_MICROSECONDS);
    }
    return true;
}

/* The listener may not be closed while the library runs, and until then it is only shut. */
bool http_server_stop(struct http_server *server, double deadline)
{
    server->is_stopping = true;
    mhd.MHD_quiesce_daemon(server->daemon);
    shutdown(server->listener, SHUT_RDWR);
    const bool is_done = await_requests(server, deadline);
    server->commons.is_cut_short = true;
    if (!is_done && !await_requests(server, clock_seconds() + CUT_SHORT_TIME))
        return false;
    mhd.MHD_stop_daemon(server->daemon);
    pthread_mutex_lock(&server->places.lock);
    server->has_ended = true;
    pthread_cond_signal(&server->ended);
    pthread_mutex_unlock(&server->places.lock);
    pthread_join(server->sweeper, NULL);
    return true;
}
