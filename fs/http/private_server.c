#include "fs/http/private_server.h"

#include "convert/base/build_id.h"
#include "convert/base/system.h"
#include "convert/base/text.h"

#include <arpa/inet.h>
#include <microhttpd.h>
#include <sys/stat.h>

enum { SECRET_SIZE = 16 };

#define MHD_FUNCTIONS(X)                                                                           \
    X(MHD_start_daemon)                                                                            \
    X(MHD_create_response_from_buffer)                                                             \
    X(MHD_create_response_from_fd64)                                                               \
    X(MHD_add_response_header)                                                                     \
    X(MHD_queue_response)                                                                          \
    X(MHD_destroy_response)

static struct {
    MHD_FUNCTIONS(LIBRARY_FIELD)
} library;

bool private_server_listen(struct private_server *server, struct error *error)
{
    static const char *const names[] = {MHD_FUNCTIONS(LIBRARY_NAME)};
    if (!load_library("libmicrohttpd.so.12", names, COUNT_OF(names), &library, error))
        return false;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    server->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (server->listener < 0 || bind(server->listener, (struct sockaddr *)&address, size) != 0 ||
        listen(server->listener, SOMAXCONN) != 0 ||
        getsockname(server->listener, (struct sockaddr *)&address, &size) != 0)
        return fail_errno(error, "cannot listen on 127.0.0.1");
    struct build_id secret = {.size = SECRET_SIZE};
    arc4random_buf(secret.bytes, secret.size);
    format_array(server->url, "http://127.0.0.1:%u/%s", ntohs(address.sin_port),
                 build_id_format(&secret).digits);
    return true;
}

/* What follows the secret, or NULL. Its time does not tell how much of a guess was right. */
static const char *after_secret(const struct private_server *server, const char *path)
{
    const char *secret = strrchr(server->url, '/');
    const size_t size = strlen(secret);
    if (strlen(path) < size)
        return NULL;
    uint8_t difference = 0;
    for (size_t i = 0; i < size; i++)
        difference |= (uint8_t)(secret[i] ^ path[i]);
    return difference ? NULL : path + size;
}

/* elfutils gives a file this time, and gdb warns of each source file that is newer. */
static void add_time(struct MHD_Response *response, time_t time)
{
    char text[64];
    struct tm parts;
    if (gmtime_r(&time, &parts) && strftime(text, sizeof text, "%a, %d %b %Y %T GMT", &parts))
        library.MHD_add_response_header(response, MHD_HTTP_HEADER_LAST_MODIFIED, text);
}

static enum MHD_Result reply(struct MHD_Connection *connection, int file)
{
    struct stat status;
    const bool is_found = file >= 0 && fstat(file, &status) == 0;
    struct MHD_Response *response =
        is_found ? library.MHD_create_response_from_fd64((uint64_t)status.st_size, file)
                 : library.MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);
    if (!response || !is_found)
        close_descriptor(&file);
    if (!response)
        return MHD_NO;
    if (is_found)
        add_time(response, status.st_mtime);
    const enum MHD_Result result = library.MHD_queue_response(
        connection, is_found ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND, response);
    library.MHD_destroy_response(response);
    return result;
}

/* NOLINTBEGIN(readability-non-const-parameter): the library fixes these types. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *whole_path, const char *method, const char *version,
                                  const char *body, size_t *body_size, void **state)
/* NOLINTEND(readability-non-const-parameter) */
{
    (void)version, (void)body, (void)body_size, (void)state;
    const struct private_server *server = context;
    const char *path = after_secret(server, whole_path);
    const bool is_allowed = path && strcmp(method, MHD_HTTP_METHOD_GET) == 0;
    return reply(connection, is_allowed ? server->open_file(server->context, path) : -1);
}

bool private_server_start(struct private_server *server, struct error *error)
{
    return library.MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD, 0, NULL, NULL, on_request, server,
                                    MHD_OPTION_LISTEN_SOCKET, server->listener, MHD_OPTION_END) ||
           fail_errno(error, "cannot start an HTTP server");
}
