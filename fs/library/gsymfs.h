/*
 * libgsymfs: converts debug information to GSYM, and looks up addresses in GSYM files.
 *
 * A function that can fail returns NULL or false, and fills in `error` unless that is NULL.
 * Different objects may be used by different threads at once. So may one reader.
 */
#ifndef GSYMFS_H
#define GSYMFS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct gsymfs_error {
    int code; /* ENOENT: nothing usable; EACCES; EIO: damaged; EFBIG: past a limit; EINVAL */
    char message[1024];
};

enum gsymfs_flag {
    GSYMFS_NO_DWARF = 1 << 0,
    GSYMFS_NO_SYMBOLS = 1 << 1,
    GSYMFS_NO_INLINE = 1 << 2,
    GSYMFS_CALL_SITES = 1 << 3,
    GSYMFS_MERGED_FUNCTIONS = 1 << 4,
    GSYMFS_NO_DISCOVERY = 1 << 5,
    GSYMFS_NO_DEBUGINFOD = 1 << 6,
};

/* Set `size` to sizeof(struct gsymfs_options). Zero means the default for every other field. */
struct gsymfs_options {
    size_t size;
    uint32_t flags;
    uint32_t threads;
    const char *arch; /* the slice of a universal Mach-O file */

    /* Lists that end in NULL, with the meaning of the command's flags. */
    const char *const *debug_dirs;
    const char *const *scan_dirs;
    const char *const *debuginfod_urls;
    /* For gsymfs_reader_open_module, as --cache and --remote. With no cache, nothing is kept. */
    const char *cache;
    const char *remote;
};

/* Functions in order of address, each with its lines and inlined calls. */
struct gsymfs_model;

/* Converts a binary, debug file or dSYM bundle, finding its companions. `options` may be NULL. */
struct gsymfs_model *gsymfs_convert_path(const char *path, const struct gsymfs_options *options,
                                         struct gsymfs_error *error);

enum gsymfs_role { GSYMFS_IMAGE, GSYMFS_DEBUG, GSYMFS_SYMBOLS, GSYMFS_SUPPLEMENTARY, GSYMFS_DWP };

struct gsymfs_input {
    enum gsymfs_role role;
    const void *data;
    size_t size;
};

/*
 * Converts an image, and at most one input of each other role. It opens no other input, and the
 * buffers are not needed once it returns.
 */
struct gsymfs_model *gsymfs_convert_memory(const struct gsymfs_input *inputs, size_t count,
                                           const struct gsymfs_options *options,
                                           struct gsymfs_error *error);

void gsymfs_model_destroy(struct gsymfs_model *model);

/* The conversion's report as JSON, as `gsymfs convert --json` prints it. The model owns it. */
const char *gsymfs_model_report(const struct gsymfs_model *model);

struct gsymfs_function {
    uint64_t start;
    uint32_t size;
    uint32_t line_count;
    uint32_t inline_count;
    const char *name; /* lives as long as the model */
};

size_t gsymfs_model_count(const struct gsymfs_model *model);

/* False if there is no such index. */
bool gsymfs_model_get(const struct gsymfs_model *model, size_t index,
                      struct gsymfs_function *function);

/* Adds a function with no lines. It may not overlap another. Later indexes move up by one. */
bool gsymfs_model_add(struct gsymfs_model *model, uint64_t start, uint32_t size, const char *name,
                      struct gsymfs_error *error);

/* Later indexes move down by one. */
bool gsymfs_model_drop(struct gsymfs_model *model, size_t index, struct gsymfs_error *error);
bool gsymfs_model_rename(struct gsymfs_model *model, size_t index, const char *name,
                         struct gsymfs_error *error);

enum gsymfs_byte_order { GSYMFS_ORDER_OF_IMAGE, GSYMFS_LITTLE_ENDIAN, GSYMFS_BIG_ENDIAN };

/* The bytes of a GSYM file of version 1 or 2. Release them with free(). */
void *gsymfs_model_encode(struct gsymfs_model *model, uint32_t version,
                          enum gsymfs_byte_order order, size_t *size, struct gsymfs_error *error);

/* A GSYM file of either version and byte order. It need not be trusted. */
struct gsymfs_reader;

/* Maps the file. */
struct gsymfs_reader *gsymfs_reader_open(const char *path, struct gsymfs_error *error);

/* The bytes must outlive the reader. */
struct gsymfs_reader *gsymfs_reader_open_memory(const void *data, size_t size,
                                                struct gsymfs_error *error);
/*
 * Opens a module: the path of a GSYM file, binary, debug file or dSYM, or else an ID. It gives what
 * `gsymfs lookup` would, but converts in this process. The mount at `mount` is asked first; if that
 * is NULL, the one at $GSYMFS_MOUNT or /var/lib/gsym. Of `options`, which may be NULL, the flags
 * for the output do not count.
 */
struct gsymfs_reader *gsymfs_reader_open_module(const char *module, const char *mount,
                                                const struct gsymfs_options *options,
                                                struct gsymfs_error *error);
void gsymfs_reader_close(struct gsymfs_reader *reader);

/* The strings live as long as the reader. Both parts of the path are empty if there is no line. */
struct gsymfs_frame {
    const char *name;
    const char *directory;
    const char *basename;
    uint32_t line;
};

/*
 * Stores up to `capacity` frames, innermost first, and returns how many there are: 0 for a miss,
 * and -1 if the file is damaged there. It calls no allocator and never waits for another thread.
 * A function that is asked for again is indexed, in room that the reader reserved when it opened.
 */
ptrdiff_t gsymfs_lookup(const struct gsymfs_reader *reader, uint64_t address,
                        struct gsymfs_frame *frames, size_t capacity);

/*
 * The same for `count` addresses in any order, and quicker. `frames` has room for `count` times
 * `capacity`. The frames of addresses[i] begin at frames[i * capacity], and depths[i] is what
 * gsymfs_lookup would return.
 */
void gsymfs_lookup_many(const struct gsymfs_reader *reader, const uint64_t *addresses, size_t count,
                        struct gsymfs_frame *frames, size_t capacity, ptrdiff_t *depths);

/* The start of the function at an address, into which all its frames but the last are inlined. */
bool gsymfs_function_start(const struct gsymfs_reader *reader, uint64_t address, uint64_t *start);

/*
 * Turns an offset in the binary's file into an address. The code is ENOENT if it is in no segment,
 * and EINVAL if the offsets are not known, as they are only to a reader of a module.
 */
bool gsymfs_address_of_offset(const struct gsymfs_reader *reader, uint64_t offset,
                              uint64_t *address, struct gsymfs_error *error);

/* Where the first mapping is linked. Add it to a run-time address, less the load address. */
uint64_t gsymfs_base_address(const struct gsymfs_reader *reader);

/*
 * A C++, Rust or Swift name as people write it. Release it with free(). It is NULL if the name is
 * none of those, if it would take too much work, or if the library that reads it is not installed.
 *
 * Any thread may call it, with a stack of any size. It may start one child process, which holds one
 * descriptor of the caller's and lasts until the caller exits.
 */
char *gsymfs_demangle(const char *name);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
