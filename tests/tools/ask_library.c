/*
 * usage: ask_library MODULE MOUNT DEBUG_DIR SCAN_DIR SERVER STORE CACHE address|offset NUMBER...
 * Prints each frame as "NUMBER<tab>FUNCTION<tab>FILE<tab>LINE", or "NUMBER" for a miss.
 */
#include <gsymfs.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MODULE = 1, MOUNT, DEBUG_DIR, SCAN_DIR, SERVER, STORE, CACHE, KIND, FIRST_NUMBER };
enum { MAX_FRAMES = 64 };

static bool answer(const struct gsymfs_reader *reader, const char *number, bool is_offset,
                   struct gsymfs_error *error)
{
    struct gsymfs_frame frames[MAX_FRAMES];
    uint64_t address = strtoull(number, NULL, 0);
    if (is_offset && !gsymfs_address_of_offset(reader, address, &address, error))
        return false;
    const ptrdiff_t count = gsymfs_lookup(reader, address, frames, MAX_FRAMES);
    if (count == 0)
        puts(number);
    for (ptrdiff_t i = 0; i < count; i++)
        printf("%s\t%s\t%s\t%" PRIu32 "\n", number, frames[i].name, frames[i].basename,
               frames[i].line);
    return true;
}

int main(int count, char **words)
{
    const struct gsymfs_options options = {.size = sizeof options,
                                           .debug_dirs = (const char *[]){words[DEBUG_DIR], NULL},
                                           .scan_dirs = (const char *[]){words[SCAN_DIR], NULL},
                                           .debuginfod_urls = (const char *[]){words[SERVER], NULL},
                                           .remote = words[STORE],
                                           .cache = words[CACHE][0] ? words[CACHE] : NULL};
    struct gsymfs_error error;
    struct gsymfs_reader *reader =
        gsymfs_reader_open_module(words[MODULE], words[MOUNT], &options, &error);
    bool is_done = reader != NULL;
    for (int i = FIRST_NUMBER; is_done && i < count; i++)
        is_done = answer(reader, words[i], strcmp(words[KIND], "offset") == 0, &error);
    if (!is_done)
        fprintf(stderr, "%s\n", error.message);
    gsymfs_reader_close(reader);
    return !is_done;
}
