#include "fs/http/front_end.h"

#include "convert/base/text.h"
#include "fs/http/routes.h"
#include "fs/http/wire/mhd.h"
#include "fs/resolve/common/log.h"
#include "fs/tools/files/temporary_folder.h"

/* Requests may parse in an eighth of the memory, and the shelf has as much. */
#define LEAST_MEMORY (256 * MIB)
enum { MEMORY_DIVISOR = 8, BODIES_ON_DISK = 4 };
enum { DEFAULT_MAX_CONNECTIONS = 2048, DEFAULT_MAX_IDLE = 75 };

/* Users that no process has. */
#define READER (UINT32_MAX - 2)
#define UPLOADER (UINT32_MAX - 3)

static void destroy(void *handle)
{
    struct api *api = handle;
    close_descriptor(&api->server.listener);
    guard_deinit(&api->guard);
    shelf_deinit(&api->shelf);
    free(api);
}

static void init(struct api *api, const struct service_settings *settings)
{
    const struct listen_settings *listen = &settings->listen;
    const uint64_t memory = MAX(available_memory() / MEMORY_DIVISOR, LEAST_MEMORY);
    api->settings = settings;
    api->server = (struct http_server){
        .listener = -1,
        .router = router_for(api),
        .places = {.limit = listen->max_connections ?: DEFAULT_MAX_CONNECTIONS,
                   .idle_time = listen->max_idle ?: DEFAULT_MAX_IDLE},
        .commons = {
            .memory = {.noun = "memory", .limit = memory},
            .disk = {.noun = "disk space", .limit = BODIES_ON_DISK * MAX(max_body(api), GIB)}}};
    shelf_init(&api->shelf, memory);
    format_array(api->posted, "%s.posted", settings->cache);
}

static void *create(const struct service_settings *settings, enum succession succession,
                    struct error *error)
{
    struct api *api = calloc(1, sizeof *api);
    if (!api) {
        error_set_memory(error);
        return NULL;
    }
    init(api, settings);
    if (listen_address_parse(&api->address, settings->listen.address, error) &&
        guard_init(&api->guard, &settings->listen, api->address.is_loopback, error) &&
        mhd_load(error))
        api->server.listener = listen_at(&api->address, succession, error);
    if (api->server.listener >= 0)
        return api;
    destroy(api);
    return NULL;
}

/* This process owns the cache, so any upload that is there was left by a dead one. */
static bool start(void *handle, struct resolver *resolver, struct error *error)
{
    struct api *api = handle;
    api->resolver = resolver;
    caller_init(&api->reader, &resolver->surroundings, READER, READER, 0);
    caller_init(&api->uploader, &resolver->surroundings, UPLOADER, UPLOADER, 0);
    remove_temporary_folder(api->posted);
    if (!http_server_start(&api->server, error))
        return false;
    log_line("listening on %s", api->address.url);
    return true;
}

static bool stop(void *handle, double deadline)
{
    struct api *api = handle;
    return http_server_stop(&api->server, deadline);
}

const struct front_end http_front_end = {create, start, stop, destroy};
