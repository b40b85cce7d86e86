/* Chooses the module that a label means. */
#pragma once

#include "fs/tools/frames/given.h"

/* A log may name a FIFO, a device or an endless file of /proc, and none of them is opened. To a
 * server, every path is only a label. */
bool is_usable_path(const struct given_list *list, const char *path, struct stat *status);

bool is_later(const struct timespec *time, const struct timespec *other);

/*
 * With an ID, only that build: a given file, the file at the path, or whatever the resolver has.
 * With none, the given file of that name, or else the one at the path, unless it was written after
 * `log_time`, which may be NULL. It lives until modules_tidy. NULL on failure, and the error says
 * what to do.
 */
struct module *find_module(struct given_list *given, const struct module_label *label,
                           const struct timespec *log_time, struct error *error);
