#include "fs/library/options.h"
#include "fs/resolve/common/log.h"
#include "fs/symbolize/demangle.h"
#include "fs/symbolize/layout.h"

#include <pthread.h>

_Static_assert(sizeof(struct gsymfs_frame) == sizeof(struct gsym_frame) &&
                   offsetof(struct gsymfs_frame, line) == offsetof(struct gsym_frame, line),
               "the public frame is the reader's");

/* Its resolver runs only during a call, and again if file offsets have to be sought. */
struct opened_module {
    struct service_settings settings;
    struct guest guest;
    struct module *module;
    pthread_mutex_t lock;
};

struct gsymfs_reader {
    struct gsym_file file;      /* with a module, only a copy of that one's reader */
    struct gsym_finder *finder; /* with a module, that one's */
    struct opened_module *opened;
};

static bool open_file(struct gsymfs_reader *reader, const char *path, struct span bytes,
                      struct error *error)
{
    if (path ? !gsym_file_open(&reader->file, path, GSYM_MAPPED, error)
             : !gsym_reader_init(&reader->file.reader, bytes, error))
        return false;
    reader->finder = gsym_finder_create(&reader->file.reader);
    return reader->finder || fail_memory(error);
}

static struct gsymfs_reader *open_reader(const char *path, struct span bytes,
                                         struct gsymfs_error *out)
{
    struct gsymfs_reader *reader = calloc(1, sizeof *reader);
    struct error error;
    if (reader ? open_file(reader, path, bytes, &error) : fail_memory(&error))
        return reader;
    gsymfs_reader_close(reader);
    export_error(out, &error);
    return NULL;
}

struct gsymfs_reader *gsymfs_reader_open(const char *path, struct gsymfs_error *error)
{
    return path || refuse(error, EINVAL, "the path is NULL")
               ? open_reader(path, (struct span){0}, error)
               : NULL;
}

struct gsymfs_reader *gsymfs_reader_open_memory(const void *data, size_t size,
                                                struct gsymfs_error *error)
{
    return open_reader(NULL, (struct span){data, size}, error);
}

static bool copy_text(char **copy, const char *text)
{
    return !text || (*copy = strdup(text));
}

static bool open_module(struct gsymfs_reader *reader, const struct module_request *request,
                        const char *mount, const struct gsymfs_options *options,
                        struct error *error)
{
    struct opened_module *opened = reader->opened = malloc(sizeof *opened);
    if (!opened)
        return fail_memory(error);
    struct service_settings *settings = &opened->settings;
    *opened = (struct opened_module){.settings = {.output.threads = options->threads,
                                                  .no_cache = !options->cache,
                                                  .is_unconfined = true},
                                     .guest.settings = settings,
                                     .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!read_sources(options, &settings->sources, error))
        return false;
    if (!copy_text(&settings->mount, mount) || !copy_text(&settings->cache, options->cache) ||
        !copy_text(&settings->sources.remote, options->remote))
        return fail_memory(error);
    log_nothing();
    struct module_failure failure;
    opened->module = module_open(&opened->guest, request, GSYM_SAFE_FROM_WRITERS, &failure);
    guest_close(&opened->guest);
    if (!opened->module) {
        *error = failure.error;
        return false;
    }
    reader->file.reader = opened->module->gsym.reader;
    reader->finder = opened->module->finder;
    return true;
}

static void close_module(struct opened_module *opened)
{
    if (!opened)
        return;
    module_close(opened->module);
    discovery_settings_deinit(&opened->settings.sources);
    free(opened->settings.mount);
    free(opened->settings.cache);
    free(opened);
}

struct gsymfs_reader *gsymfs_reader_open_module(const char *module, const char *mount,
                                                const struct gsymfs_options *options,
                                                struct gsymfs_error *error)
{
    struct gsymfs_options known;
    struct convert_job job = {0};
    if (!(module || refuse(error, EINVAL, "the module is NULL")) ||
        !read_options(options, &known, &job, error))
        return NULL;
    struct module_request request = module_request_for(module);
    memcpy(request.slice.arch, job.slice.arch, sizeof job.slice.arch);
    struct gsymfs_reader *reader = calloc(1, sizeof *reader);
    struct error failure;
    if (reader ? open_module(reader, &request, mount, &known, &failure) : fail_memory(&failure))
        return reader;
    gsymfs_reader_close(reader);
    export_error(error, &failure);
    return NULL;
}

void gsymfs_reader_close(struct gsymfs_reader *reader)
{
    if (!reader)
        return;
    if (!reader->opened)
        gsym_finder_destroy(reader->finder);
    gsym_file_close(&reader->file);
    close_module(reader->opened);
    free(reader);
}

static ptrdiff_t look_up(const struct gsymfs_reader *reader, struct gsym_place place,
                         struct gsymfs_frame *frames, size_t capacity)
{
    size_t count = 0;
    const enum gsym_lookup_status status =
        gsym_lookup(reader->finder, place, (struct gsym_frame *)frames, capacity, &count);
    return status == GSYM_DAMAGED ? -1 : (ptrdiff_t)count;
}

ptrdiff_t gsymfs_lookup(const struct gsymfs_reader *reader, uint64_t address,
                        struct gsymfs_frame *frames, size_t capacity)
{
    return look_up(reader, gsym_place_of(&reader->file.reader, address), frames, capacity);
}

void gsymfs_lookup_many(const struct gsymfs_reader *reader, const uint64_t *addresses, size_t count,
                        struct gsymfs_frame *frames, size_t capacity, ptrdiff_t *depths)
{
    struct gsym_place places[GSYM_GROUP_SIZE];
    for (size_t i = 0; i < count; i++) {
        if (i % GSYM_GROUP_SIZE == 0)
            gsym_look_ahead(reader->finder, addresses + i, count - i, places);
        depths[i] = look_up(reader, places[i % GSYM_GROUP_SIZE],
                            capacity ? frames + i * capacity : NULL, capacity);
    }
}

bool gsymfs_function_start(const struct gsymfs_reader *reader, uint64_t address, uint64_t *start)
{
    const struct gsym_place place = gsym_place_of(&reader->file.reader, address);
    if (!gsym_function_name(reader->finder, place))
        return false;
    *start = address - place.offset;
    return true;
}

bool gsymfs_address_of_offset(const struct gsymfs_reader *reader, uint64_t offset,
                              uint64_t *address, struct gsymfs_error *error)
{
    struct error failure;
    struct opened_module *opened = reader->opened;
    if (!opened)
        return refuse(error, EINVAL, "offsets need a reader from gsymfs_reader_open_module");
    pthread_mutex_lock(&opened->lock);
    const bool is_found = module_address_of_offset(opened->module, offset, address, &failure);
    guest_close(&opened->guest);
    pthread_mutex_unlock(&opened->lock);
    return is_found ||
           refuse(error, failure.kind == ERROR_NOT_FOUND ? ENOENT : EINVAL, failure.message);
}

uint64_t gsymfs_base_address(const struct gsymfs_reader *reader)
{
    return first_page_of(&reader->file.reader);
}

char *gsymfs_demangle(const char *name)
{
    log_nothing();
    return name ? demangle(name) : NULL;
}
