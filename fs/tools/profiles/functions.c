#include "fs/tools/profiles/functions.h"

#include "convert/base/text.h"

#include <xxhash.h>

void functions_deinit(struct functions *functions)
{
    table_deinit(&functions->ids);
    table_deinit(&functions->names);
    table_deinit(&functions->files);
    buffer_deinit(&functions->text);
    buffer_deinit(&functions->escaped);
}

static uint64_t key_of(const char *name, const char *directory, const char *basename)
{
    const char *const places[] = {name, directory, basename};
    return XXH3_64bits(places, sizeof places);
}

/* Gives the value, or 0 if it is 0 or memory runs out. */
static uint64_t remember(struct table *table, uint64_t key, uint64_t value)
{
    return value && table_set(table, key, value) ? value : 0;
}

/* Strict readers of protobuf refuse a whole profile for one string that is not UTF-8. */
static uint64_t add_string(struct functions *functions, struct text text)
{
    struct buffer *escaped = &functions->escaped;
    escaped->size = 0;
    append_escaped(escaped, text);
    return escaped->failed ? 0 : pprof_add_string(functions->profile, buffer_text(escaped));
}

static uint64_t name_for(struct functions *functions, const char *name)
{
    const uint64_t key = key_of(name, NULL, NULL);
    return table_get(&functions->names, key)
               ?: remember(&functions->names, key, add_string(functions, text_of(name)));
}

static uint64_t add_file(struct functions *functions, const struct gsym_frame *frame)
{
    struct buffer *path = &functions->text;
    path->size = 0;
    append_plain_path(path, frame);
    return path->failed ? 0 : add_string(functions, buffer_text(path));
}

static uint64_t file_for(struct functions *functions, const struct gsym_frame *frame)
{
    const uint64_t key = key_of(NULL, frame->directory, frame->basename);
    return table_get(&functions->files, key)
               ?: remember(&functions->files, key, add_file(functions, frame));
}

/* pprof demangles a name that is the same as the system's, in the style that its user asks for. */
static uint64_t add_function(struct functions *functions, const struct gsym_frame *frame)
{
    const uint64_t name = frame->name[0] ? name_for(functions, frame->name) : 0;
    const uint64_t file = frame_has_file(frame) ? file_for(functions, frame) : 0;
    if ((frame->name[0] && !name) || (frame_has_file(frame) && !file))
        return 0;
    return pprof_add_function(functions->profile, name, name, file);
}

uint64_t function_for(struct functions *functions, const struct gsym_frame *frame)
{
    if (functions->generation != functions->modules->generation) {
        functions_deinit(functions);
        functions->generation = functions->modules->generation;
    }
    const uint64_t key = key_of(frame->name, frame->directory, frame->basename);
    return table_get(&functions->ids, key)
               ?: remember(&functions->ids, key, add_function(functions, frame));
}
