#include "fs/resolve/control/control_socket.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 30, PAUSE_MICROSECONDS = 100000 };

/* A socket's path must be short, so it is reached through a descriptor of its folder. */
struct address {
    int folder;
    struct sockaddr_un socket;
};

static void address_close(struct address *address)
{
    close_descriptor(&address->folder);
}

static bool address_open(struct address *address, const char *cache)
{
    enum { LONGEST_NAME = 64 };
    char folder[PATH_MAX];
    format_array(folder, "%.*s/", TEXT_ARGUMENTS(path_directory(cache)));
    const char *name = path_basename(cache);
    *address =
        (struct address){open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC), {.sun_family = AF_UNIX}};
    format_array(address->socket.sun_path, "/proc/self/fd/%d/%s.sock", address->folder,
                 name + (MAX(strlen(name), LONGEST_NAME) - LONGEST_NAME));
    return address->folder >= 0;
}

struct control_socket {
    struct resolver *resolver;
    struct address address;
    int listener;
    pthread_t thread;
};

struct connection {
    struct resolver *resolver;
    int socket;
};

static void serve(void *context)
{
    const struct connection connection = *(struct connection *)context;
    CLEANUP(close_descriptor) int socket = connection.socket;
    CLEANUP(buffer_deinit) struct buffer reply = {0};
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    struct control_request request = {0};
    struct ucred peer;
    struct caller caller;
    free(context);
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0 ||
        (peer.uid != 0 && peer.uid != geteuid()) ||
        recv(socket, &request, sizeof request, MSG_WAITALL) != sizeof request)
        return;
    request.subject[PATH_MAX - 1] = request.slice.arch[ARCH_NAME_SIZE - 1] = 0;
    request.origin[PATH_MAX - 1] = request.binary[PATH_MAX - 1] = 0;
    request.slice.only_among_several = false;
    caller_init(&caller, &connection.resolver->surroundings, peer.uid, peer.gid, peer.pid);
    caller_identify(&caller);
    /* Root, asking an ordinary user's mount, gets that user's rights. */
    if (peer.uid != geteuid())
        caller.credentials = connection.resolver->own;
    control_handle(connection.resolver, &caller, &request, &reply);
    write_all(socket, reply.data, reply.size);
}

static void *accept_all(void *context)
{
    const struct control_socket *control = context;
    for (;;) {
        int socket = accept4(control->listener, NULL, NULL, SOCK_CLOEXEC);
        if (socket < 0 && errno == EINVAL)
            return NULL;
        struct connection *connection = socket < 0 ? NULL : malloc(sizeof *connection);
        if (connection)
            *connection = (struct connection){control->resolver, socket};
        if (!connection || !threads_run(&control->resolver->threads, serve, connection)) {
            free(connection);
            close_descriptor(&socket);
            usleep(PAUSE_MICROSECONDS);
        }
    }
}

struct control_socket *control_listen(struct resolver *resolver, struct error *error)
{
    struct control_socket *control = malloc(sizeof *control);
    if (!control) {
        fail_memory(error);
        return NULL;
    }
    *control = (struct control_socket){.resolver = resolver,
                                       .listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    const struct sockaddr_un *address = &control->address.socket;
    /* This process owns the cache, so a socket that is there belongs to a dead one. */
    if (address_open(&control->address, resolver->settings->cache) &&
        (unlink(address->sun_path) == 0 || errno == ENOENT) &&
        fchmod(control->listener, S_IRUSR | S_IWUSR) == 0 &&
        bind(control->listener, (const struct sockaddr *)address, sizeof *address) == 0 &&
        listen(control->listener, SOMAXCONN) == 0 &&
        (errno = pthread_create(&control->thread, NULL, accept_all, control)) == 0)
        return control;
    error_set_errno(error, "%s.sock", resolver->settings->cache);
    close_descriptor(&control->listener);
    address_close(&control->address);
    free(control);
    return NULL;
}

bool control_is_lost(struct resolver *resolver, const struct control_socket *control)
{
    CLEANUP(address_close) struct address address;
    struct stat cache;
    if (!address_open(&address, resolver->settings->cache) ||
        (control && access(address.socket.sun_path, F_OK) == 0))
        return false;
    return stat(resolver->settings->cache, &cache) == 0 &&
           cache_owns_file(resolver->cache, cache.st_dev, cache.st_ino);
}

void control_close(struct control_socket *control)
{
    if (!control)
        return;
    unlink(control->address.socket.sun_path);
    shutdown(control->listener, SHUT_RDWR);
    pthread_join(control->thread, NULL);
    close_descriptor(&control->listener);
    address_close(&control->address);
    free(control);
}

bool control_send(const char *cache, const struct control_request *request, struct buffer *reply,
                  struct error *error)
{
    CLEANUP(address_close) struct address address;
    CLEANUP(close_descriptor) int peer = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (!address_open(&address, cache) ||
        connect(peer, (const struct sockaddr *)&address.socket, sizeof address.socket) != 0)
        return errno == EACCES
                   ? fail(error, ERROR_DENIED,
                          "%s: the cache belongs to another user; run as that user, or give "
                          "another --cache",
                          cache)
                   : fail(error, ERROR_NOT_FOUND, "%s: no mount has this cache: %m", cache);
    if (!request)
        return true;
    ssize_t size = send(peer, request, sizeof *request, MSG_NOSIGNAL);
    shutdown(peer, SHUT_WR);
    while (size > 0 && buffer_reserve(reply, MIB / 16)) {
        size = TEMP_FAILURE_RETRY(
            read(peer, reply->data + reply->size, reply->capacity - reply->size));
        reply->size += (size_t)MAX(size, 0);
    }
    return size == 0 ||
           fail(error, ERROR_SYSTEM,
                "%s: the mount broke off (%m); after an upgrade, run `gsymfs restart`", cache);
}
