/* Tells whether a file is still what it was. */
#pragma once

#include "convert/base/common.h"

#include <sys/stat.h>

enum { IDENTITY_SIZE = PATH_MAX + 128 };

/* A text that changes whenever the file does. Caches store it, so its form is fixed. */
void identity_format(const struct stat *status, const char *path, char identity[IDENTITY_SIZE]);

/* Compares inode, size, mtime and ctime. Not the device, which changes across boots. */
bool identity_matches(const char *identity, const struct stat *status);

/* The path inside the text, or NULL if identity_format did not write it. */
const char *identity_path(const char *identity);

/* The ctime inside a text that identity_format wrote, in seconds since 1970. */
int64_t identity_change_time(const char *identity);

/* Seconds since the file last changed. It is negative if the file's clock is ahead. */
double status_age(const struct stat *status);

/* Compares device, inode, size, mtime and ctime. */
bool status_is_same(const struct stat *left, const struct stat *right);

/*
 * Whether the file changed within the last tick of its filesystem's clock, so that it could change
 * again and keep its times. Ask before reading what is to be remembered.
 */
bool status_is_recent(const struct stat *status);
