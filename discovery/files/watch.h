/*
 * Proves cheaply that repeating a series of calls on a guarded view would give the same answers.
 * It rests on inotify, which tells of a write through a mapping only once the file is unmapped.
 */
#pragma once

#include "convert/base/common.h"

#include <sys/stat.h>

/* Any thread may use `struct watches`. One that is being made belongs to its maker. */
struct watches;
struct watch;

/* NULL if memory runs out. Every watch must have ended before watches_destroy. */
struct watches *watches_create(void);
void watches_destroy(struct watches *watches);

/* Whether a watch was kept under this key and nothing that it saw has changed. Never blocks. */
bool watches_hold(struct watches *watches, uint64_t key);

/* Put the result in a view's `watch`. It is NULL if watching is impossible or does not pay now. */
struct watch *watch_begin(struct watches *watches);

/*
 * Drops what was kept under `key`, and keeps this watch there if `keeps` and if it missed nothing.
 * The least recently used watches make room. Does nothing for NULL.
 */
void watch_end(struct watch *watch, uint64_t key, bool keeps);

/* The rest is for view.c. A watch that cannot do what is asked gives up, and is then not kept. */

/* False for NULL, and once the watch has given up or seen a change. */
bool watch_is_active(const struct watch *watch);
void watch_give_up(struct watch *watch);

/* Gives up unless this process hears of new mounts below the folder. */
void watch_mounts_below(struct watch *watch, int root);

enum { WATCH_FAILED = -1, WATCH_DENIED = -2 };

/*
 * Watches a file's bytes and attributes, or a folder's attributes. Returns a mark for watch_name,
 * or WATCH_FAILED. WATCH_DENIED says that the thread may not read it: try again, or give up.
 */
int watch_inode(struct watch *watch, int descriptor, const struct stat *status);

/* Watches for a name to come or go in a marked folder. NULL is any name. */
void watch_name(struct watch *watch, int mark, const char *name);
