#include "fs/mount/life/keeper_socket.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "discovery/files/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/un.h>
#include <unistd.h>

/* An abstract name: this, and a random number, so that nobody can take the name beforehand. */
#define NAME_START "@gsymfs/%u/"

enum { GREETING_SECONDS = 5, DECIMAL = 10 };

struct address {
    struct sockaddr_un socket;
    socklen_t size;
    int folder;
};

static void address_close(struct address *address)
{
    close_descriptor(&address->folder);
}

/* A socket's path must be short, so it is reached through a descriptor of its folder. */
static bool address_of_file(struct address *address, const char *file)
{
    char folder[PATH_MAX];
    format_array(folder, "%.*s/", TEXT_ARGUMENTS(path_directory(file)));
    *address = (struct address){{.sun_family = AF_UNIX},
                                sizeof address->socket,
                                open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    if (address->folder < 0)
        return false;
    errno = ENAMETOOLONG;
    return format_array(address->socket.sun_path, "/proc/self/fd/%d/%s", address->folder,
                        path_basename(file));
}

static struct address address_of_name(const char *name)
{
    struct address address = {{.sun_family = AF_UNIX}, .folder = -1};
    format_array(address.socket.sun_path, "%s", name);
    address.size =
        (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(address.socket.sun_path));
    address.socket.sun_path[0] = 0;
    return address;
}

static int listen_at(const struct address *address)
{
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fchmod(listener, S_IRUSR | S_IWUSR) != 0 ||
        bind(listener, (const struct sockaddr *)&address->socket, address->size) != 0 ||
        listen(listener, SOMAXCONN) != 0)
        close_descriptor(&listener);
    return listener;
}

/* It does not wait for a listener whose queue is full, which may be an impostor's. */
static int connect_to(const struct address *address)
{
    int peer = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connect(peer, (const struct sockaddr *)&address->socket, address->size) != 0 ||
        fcntl(peer, F_SETFL, 0) != 0)
        close_descriptor(&peer);
    return peer;
}

int keeper_connect_at(const char *file, struct error *error)
{
    CLEANUP(address_close) struct address address;
    const int peer = address_of_file(&address, file) ? connect_to(&address) : -1;
    if (peer < 0)
        error_set_errno(error, "%s: cannot reach a keeper", file);
    return peer;
}

int keeper_listen_at(const char *file, struct error *error)
{
    CLEANUP(close_descriptor) int other = keeper_connect_at(file, error);
    struct stat status;
    if (other >= 0) {
        error_set(error, ERROR_BUSY, "%s: another keeper has this socket", file);
        return -1;
    }
    if (error->number == ECONNREFUSED && lstat(file, &status) == 0 && S_ISSOCK(status.st_mode))
        unlink(file);
    CLEANUP(address_close) struct address address;
    const int listener = address_of_file(&address, file) ? listen_at(&address) : -1;
    if (listener < 0)
        error_set_errno(error, "%s: cannot make the socket", file);
    return listener;
}

/* Asked for nothing, the kernel gives it without a request, and to any user. */
static dev_t device_at(const char *mountpoint)
{
    struct statx status;
    if (statx(AT_FDCWD, mountpoint, AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, 0, &status) != 0)
        return 0;
    return makedev(status.stx_dev_major, status.stx_dev_minor);
}

/* The minor number of a mount's device, which Linux tells from 6.16 on; else 0. */
static uint32_t connection_of(int device)
{
    static const char label[] = "fuse_connection:";
    char path[64];
    CLEANUP(buffer_deinit) struct buffer text = {0};
    format_array(path, "/proc/self/fdinfo/%d", device);
    read_file(AT_FDCWD, path, KIB, &text);
    const char *at = strstr(buffer_string(&text), label);
    return at ? (uint32_t)strtoul(at + strlen(label), NULL, DECIMAL) : 0;
}

int keeper_listen_for(const char *mountpoint, int device, struct error *error)
{
    char name[64];
    uint64_t random = 0;
    const dev_t mount = device_at(mountpoint);
    const uint32_t connection = is_gsymfs_device(mount) ? minor(mount) : connection_of(device);
    int listener = -1;
    if (getrandom(&random, sizeof random, 0) > 0 &&
        format_array(name, NAME_START "%016" PRIx64, connection, random)) {
        const struct address address = address_of_name(name);
        listener = listen_at(&address);
    }
    if (listener < 0)
        error_set_errno(error, "cannot make the keeper's socket");
    return listener;
}

/* Anyone can listen under such a name, so it must be root, the mount's maker, or this user. */
static int connect_if_trusted(const char *name, uid_t maker, uint32_t *user)
{
    const struct address address = address_of_name(name);
    struct ucred keeper = {0};
    int peer = connect_to(&address);
    if (getsockopt(peer, SOL_SOCKET, SO_PEERCRED, &keeper, &(socklen_t){sizeof keeper}) != 0 ||
        (keeper.uid != 0 && keeper.uid != maker && keeper.uid != geteuid()))
        close_descriptor(&peer);
    *user = keeper.uid;
    return peer;
}

static bool hear_greeting(int peer, struct keeper_facts *facts)
{
    struct message message;
    CLEANUP(close_descriptor) int ledger = -1;
    setsockopt(peer, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = GREETING_SECONDS},
               sizeof(struct timeval));
    const bool is_greeted = message_receive(peer, &message, &ledger) == MESSAGE_GREETING;
    setsockopt(peer, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0}, sizeof(struct timeval));
    *facts = message.facts;
    return is_greeted;
}

/* Keepers of earlier mounts with the same number may still be ending. They do not greet. */
static int search_sockets(dev_t mount, uid_t maker, struct keeper_facts *facts, uint32_t *user,
                          bool *met_silence)
{
    char wanted[32];
    format_array(wanted, " " NAME_START, minor(mount));
    FILE *table = fopen("/proc/net/unix", "re");
    if (!table)
        return -1;
    CLEANUP(free_string) char *line = NULL;
    int peer = -1;
    for (size_t capacity = 0; peer < 0 && getline(&line, &capacity, table) > 0;) {
        line[strcspn(line, "\n")] = 0;
        const char *name = strstr(line, wanted);
        if (name)
            peer = connect_if_trusted(name + 1, maker, user);
        if (peer >= 0 && !hear_greeting(peer, facts)) {
            *met_silence = true;
            close_descriptor(&peer);
        }
    }
    fclose(table);
    return peer;
}

int keeper_find(const char *mountpoint, struct keeper_facts *facts, uint32_t *user,
                struct error *error)
{
    uid_t maker = 0;
    const dev_t mount = device_at(mountpoint);
    if (!find_gsymfs_owner(mount, &maker)) {
        error_set(error, ERROR_NOT_FOUND, "%s: gsymfs is not mounted here", mountpoint);
        return -1;
    }
    bool met_silence = false;
    const int peer = search_sockets(mount, maker, facts, user, &met_silence);
    if (peer < 0 && met_silence)
        error_set(error, ERROR_UNREACHABLE, "%s: the mount does not answer", mountpoint);
    else if (peer < 0)
        error_set(error, ERROR_NOT_FOUND,
                  "%s: its keeper is not to be found. The mount is dead, or "
                  "kept in another container",
                  mountpoint);
    return peer;
}
