#include "fs/http/wire/private_server.h"

#include "convert/base/build_id.h"
#include "convert/base/text.h"
#include "fs/http/wire/headers.h"
#include "fs/http/wire/listener.h"
#include "fs/http/wire/mhd.h"

#include <sys/stat.h>

enum { SECRET_SIZE = 16 };

static bool choose_url(struct private_server *server, struct error *error)
{
    struct listen_address address;
    if (!mhd_load(error) || !listen_address_parse(&address, "0", error))
        return false;
    server->listener = listen_at(&address, SUCCESSION_NONE, error);
    struct build_id secret = {.size = SECRET_SIZE};
    arc4random_buf(secret.bytes, secret.size);
    format_array(server->url, "%s/%s", address.url, build_id_format(&secret).digits);
    return server->listener >= 0;
}

/* What follows the secret, or NULL. */
static const char *after_secret(const struct private_server *server, const char *path)
{
    const char *secret = strrchr(server->url, '/');
    const size_t size = strnlen(path, strlen(secret));
    return is_same_secret(secret, (struct text){path, size}) ? path + size : NULL;
}

static enum MHD_Result reply(struct MHD_Connection *connection, int file)
{
    struct stat status;
    const bool is_found = file >= 0 && fstat(file, &status) == 0;
    struct MHD_Response *response =
        is_found ? mhd.MHD_create_response_from_fd_at_offset64((uint64_t)status.st_size, file, 0)
                 : mhd.MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);
    if (!response || !is_found)
        close_descriptor(&file);
    if (!response)
        return MHD_NO;
    /* elfutils gives a file this time, and gdb warns of each source file that is newer. */
    if (is_found)
        mhd.MHD_add_response_header(response, MHD_HTTP_HEADER_LAST_MODIFIED,
                                    format_date(status.st_mtime).text);
    const enum MHD_Result result =
        mhd.MHD_queue_response(connection, is_found ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND, response);
    mhd.MHD_destroy_response(response);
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

static bool start(struct private_server *server, struct error *error)
{
    return mhd.MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD, 0, NULL, NULL, on_request, server,
                                MHD_OPTION_LISTEN_SOCKET, server->listener, MHD_OPTION_END) ||
           fail_errno(error, "cannot start an HTTP server");
}

const struct private_server_calls private_server_calls = {.listen = choose_url, .start = start};
