/* The keeper's side of /dev/fuse. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct device {
    int descriptor;
    bool can_resend; /* Linux 6.9 and later can deliver again what a dead server had read */
};

/* Answers the kernel's first request, which it never repeats. */
bool device_open(struct device *device, int descriptor);

/* A descriptor for one server, which the caller closes. -1 if none can be had. */
int device_lend(const struct device *device);

/* After that server's end: its unanswered calls are sent again, or else they have failed. */
void device_take_back(const struct device *device);

/* Fails one waiting call. If that was the closing of a file or folder, gives its handle, else 0. */
uint64_t device_refuse(const struct device *device);

bool device_is_unmounted(const struct device *device);
void device_unmount(const struct device *device, char *mountpoint);
