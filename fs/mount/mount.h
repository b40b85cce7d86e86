/* A FUSE mount of a service. */
#pragma once

#include "fs/service/service.h"

struct mount;

/* `on_ready` is called, on another thread, once the kernel's first request has come. */
struct mount *mount_create(struct service *service, const struct service_settings *settings,
                           const char *mountpoint, void (*on_ready)(void *context), void *context,
                           struct error *error);

/*
 * Serves until SIGTERM, SIGINT, SIGHUP or an unmount, and then unmounts. Those signals must be
 * blocked in every thread.
 */
bool mount_serve(struct mount *mount, struct error *error);

/* The service must have stopped, so that no thread still uses the mount. */
void mount_destroy(struct mount *mount);
