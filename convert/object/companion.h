/* The converter opens no path. This is how it is given files, and how it asks for more. */
#pragma once

#include "convert/object/object.h"

/* These numbers are stored in caches: add to the end only. */
enum input_role {
    ROLE_IMAGE,
    ROLE_DEBUG,
    ROLE_SYMBOLS,
    ROLE_SUPPLEMENTARY,
    ROLE_DWP,
    ROLE_DWO,
    ROLE_OBJECT,  /* an object file or archive that a Mach-O debug map names */
    ROLE_LIBRARY, /* the DWARF for a library that a debug map names */
    ROLE_PLIST,
    ROLE_COUNT
};

static inline const char *input_role_name(enum input_role role)
{
    static const char *const names[ROLE_COUNT] = {
        "image", "debug", "symbols", "supplementary", "dwp", "dwo", "object", "library", "plist"};
    return names[role];
}

/* How a file came to be offered, which says what the converter must still check. */
enum input_origin {
    ORIGIN_SEARCH,
    ORIGIN_DEBUGLINK, /* its CRC-32 must match the link's */
    ORIGIN_USER,      /* a mismatch is an error, not a reason to look further */
    ORIGIN_KALLSYMS,  /* an image that is the text of /proc/kallsyms */
};

/* Such a text may have added lines of this type, each with the address at which a function ends. */
#define KALLSYMS_END_TYPE '-'

struct input_file {
    int descriptor;     /* -1 if it is in memory */
    struct span memory; /* must outlive the conversion */
    int64_t modified;   /* in seconds since 1970 */
    enum input_origin origin;
    char path[PATH_MAX]; /* for messages only */
};

/* It holds no pointers, so that it can cross a socket. Strings are empty where not known. */
struct companion_request {
    enum input_role role;
    uint32_t attempt; /* how many files for this same request have been refused */
    struct build_id id;
    char arch[ARCH_NAME_SIZE];
    char name[PATH_MAX];      /* as the input spells it */
    char directory[PATH_MAX]; /* a split unit's compilation directory */
};

/*
 * Offers a file, whose descriptor the converter then closes, or returns false. Calls may come
 * from any thread, but one at a time.
 */
typedef bool companion_finder(void *context, const struct companion_request *request,
                              struct input_file *file);
