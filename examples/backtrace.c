/*
 * A program that symbolizes its own stack through the mount. It reads no DWARF: for each module
 * it opens MOUNTPOINT/<path>.gsym, and looks up the address there.
 *
 *     cc -g -O2 backtrace.c $(pkg-config --cflags --libs gsymfs) -o backtrace
 *     ./backtrace [MOUNTPOINT]
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <dlfcn.h>
#include <execinfo.h>
#include <gsymfs.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_DEPTH = 64 };

static const char *mountpoint = "/var/lib/gsym";
static int status = EXIT_SUCCESS;

static void print_frames(const struct gsymfs_reader *reader, uint64_t address)
{
    struct gsymfs_frame frames[MAX_DEPTH];
    const ptrdiff_t count = gsymfs_lookup(reader, address, frames, MAX_DEPTH);
    if (count <= 0)
        printf("%#" PRIx64 "\n", address);
    for (ptrdiff_t i = 0; i < count && i < MAX_DEPTH; i++)
        printf("%s at %s:%" PRIu32 "%s\n", frames[i].name, frames[i].basename, frames[i].line,
               i + 1 < count ? " (inlined)" : "");
}

static void print_call(const void *return_address)
{
    Dl_info symbol;
    struct link_map *module = NULL;
    if (!dladdr1(return_address, &symbol, (void **)&module, RTLD_DL_LINKMAP)) {
        printf("%p\n", return_address);
        return;
    }

    /* The loader gives the program itself no name. */
    char binary[PATH_MAX] = "";
    char gsym[2 * PATH_MAX];
    const char *name = module->l_name[0] ? module->l_name : "/proc/self/exe";
    snprintf(gsym, sizeof gsym, "%s%s.gsym", mountpoint, realpath(name, binary) ? binary : name);

    struct gsymfs_error error;
    struct gsymfs_reader *reader = gsymfs_reader_open(gsym, &error);
    if (!reader) {
        fprintf(stderr, "%s\n", error.message);
        status = EXIT_FAILURE;
        return;
    }
    /* A GSYM holds addresses as linked, and the call ends just before the return address. */
    print_frames(reader, (uintptr_t)return_address - module->l_addr - 1);
    gsymfs_reader_close(reader);
}

static inline __attribute__((always_inline)) void print_stack(void)
{
    void *stack[MAX_DEPTH];
    const int depth = backtrace(stack, MAX_DEPTH);
    for (int i = 0; i < depth; i++)
        print_call(stack[i]);
}

static int compare(const void *left, const void *right)
{
    print_stack();
    return *(const char *)left - *(const char *)right;
}

int main(int count, char **arguments)
{
    char letters[] = {'b', 'a'};
    if (count > 1)
        mountpoint = arguments[1];
    /* So that the stack passes through the C library. */
    qsort(letters, sizeof letters, 1, compare);
    return status;
}
