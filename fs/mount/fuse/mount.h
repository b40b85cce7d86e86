/* A server's time with a mount that a keeper holds. The functions come in the order of events. */
#pragma once

#include "fs/mount/keeper/protocol.h"
#include "fs/mount/service/service.h"

struct mount;

/*
 * Takes a socket to the keeper. Fails if the settings differ from the mount's in what only a
 * remount can change. They must outlive the mount.
 */
struct mount *mount_attach(int socket, struct service_settings *settings, struct error *error);

const struct keeper_facts *mount_keeper(const struct mount *mount);

/* Whether it has had a server, and has none now. */
bool mount_has_lost_server(const struct mount *mount);

/* Takes the service. Ends the last server, and gives what service_start needs of it, or NULL.
 */
struct inheritance *mount_claim(struct mount *mount, struct service *service, struct error *error);

/* Takes over what is open, and gets the device. From here on, calls wait for mount_serve. */
bool mount_resume(struct mount *mount, struct error *error);

enum mount_end {
    MOUNT_ENDED,   /* it is unmounted, or about to be */
    MOUNT_YIELDED, /* it goes on with another server */
    MOUNT_FAILED,
};

/* SIGTERM, SIGINT and SIGHUP make it yield, and must be blocked in every thread. */
enum mount_end mount_serve(struct mount *mount, struct error *error);

/* Whether that is why mount_resume has failed. */
bool mount_has_ended(const struct mount *mount);

/* service_secure, for which the keeper waits. */
bool mount_secure(struct mount *mount);

/*
 * Before mount_claim; or else after MOUNT_ENDED, once the service has stopped. In any other case
 * the process must just exit, since letting go of a result would let the cache delete it.
 */
void mount_destroy(struct mount *mount);
