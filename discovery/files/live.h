/*
 * Images that are in no file: the running kernel's symbols, and a process's vDSO. Each is copied
 * into a memory file with the rights of the view's caller. Errors do not repeat the path. Call
 * binary_close even after a failure.
 */
#pragma once

#include "discovery/files/binary.h"

#define KALLSYMS_PATH "/proc/kallsyms"
#define VDSO_NAME "vdso"

/* Fails with ERROR_DENIED if the kernel hides its addresses from the caller. It is cheap. */
bool live_check_kernel(const struct view *view, struct error *error);

bool live_open_kernel(const struct view *view, struct binary *image, struct error *error);

/* `process` is its folder in /proc, and `path` is what to call the image. */
bool live_open_vdso(const struct view *view, int process, const char *path, struct binary *image,
                    struct error *error);

/* Whether it is /proc/kallsyms or /proc/<pid>/vdso. */
bool is_live_path(const char *path);

/* Opens such a path with the process's own rights. */
bool live_open(const char *path, struct binary *image, struct error *error);
