/* Opens a binary, a debug file or a dSYM bundle, reading its headers only. */
#pragma once

#include "convert/object/companion.h"
#include "convert/object/container.h"
#include "discovery/files/view.h"

struct binary {
    struct found file;
    bool is_packed; /* it is compressed or a zip, so `slice` is only what was asked for */
    struct slice_summary slice;
    char debuglink[NAME_MAX + 1];
    enum input_origin origin;
    bool is_filed_by_id;          /* a configured source has it under its ID */
    bool is_download;             /* and then its path is a URL */
    char identity[IDENTITY_SIZE]; /* changes whenever the file does */
};

#define BINARY_NOTHING ((struct binary){.file.descriptor = -1})

void binary_close(struct binary *binary);

/* Whether the name is that of a dSYM bundle or an Xcode archive. */
bool is_bundle_name(const char *path);

/* Whether the name is that of a compressed binary or a zip, and so worth unpacking to look. */
bool is_packed_name(const char *path);

/* The objects in a file or a bundle. All zeros is an empty one. */
struct contents {
    bool is_packed; /* and then the lists are empty */
    slice_list slices;
    string_list paths; /* for a bundle, the file that holds each slice */
};

void contents_deinit(struct contents *contents);

/*
 * Lists what view_find found. A file is left open for reading. Errors do not repeat the path. On
 * success, `error` tells of a damaged file in a bundle that was passed over, or is ERROR_NONE.
 */
bool contents_list(const struct view *view, struct found *found, struct contents *contents,
                   struct error *error);

/* Opens one object of what view_find put in `binary->file`. Call binary_close even if it fails. */
bool binary_select(const struct view *view, const struct slice_selector *selector,
                   struct binary *binary, struct error *error);

/* view_find, then binary_select. */
bool binary_open(const struct view *view, const char *path, const struct slice_selector *selector,
                 struct binary *binary, struct error *error);

/* Reads the selected object's headers again. Call object_deinit on a zeroed `object` either way. */
bool binary_read_headers(const struct binary *binary, struct object *object);

/* How the converter is given it. The descriptor stays the binary's. */
void binary_as_input(const struct binary *binary, struct input_file *file);
