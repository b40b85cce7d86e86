#include "discovery/search/discovery.h"

#include "convert/base/text.h"
#include "discovery/search/layouts.h"

#include <inttypes.h>
#include <xxhash.h>

void discovery_settings_deinit(struct discovery_settings *settings)
{
    string_list_deinit(&settings->debug_dirs);
    string_list_deinit(&settings->scan_dirs);
    string_list_deinit(&settings->debuginfod_urls);
    free(settings->remote);
}

bool discovery_find_source(const struct discovery *discovery, const char *path, struct found *found,
                           struct error *error)
{
    const char *mountpoint = discovery->settings->mountpoint;
    found->descriptor = -1;
    if (mountpoint && path_is_within(path, mountpoint))
        return fail(error, ERROR_NOT_FOUND, "the path leads into a gsymfs mount");
    return view_find(&discovery->view, path, found, error);
}

/* A folder that does not exist yet is kept as it was spelt. */
static bool add_folder(struct discovery *discovery, string_list *list, const char *path,
                       struct error *error)
{
    CLEANUP(found_close) struct found found;
    struct error ignored;
    const char *canonical =
        discovery_find_source(discovery, path, &found, &ignored) ? found.path : path;
    return string_list_contains(list, canonical) ||
           (string_list_add(list, text_of(canonical)) &&
            string_list_add(&discovery->all_dirs, text_of(canonical))) ||
           fail_memory(error);
}

static bool configure(struct discovery *discovery, const struct scan_services *services,
                      struct error *error)
{
    const struct discovery_settings *settings = discovery->settings;
    const uint64_t max_download = settings->max_download ?: DEFAULT_MAX_DOWNLOAD;
    discovery->http = http_create();
    discovery->downloads = downloads_create(settings->miss_ttl);
    if (!discovery->http || !discovery->downloads)
        return fail_memory(error);
    if (settings->no_discovery)
        return true;
    if (settings->debug_dirs.count == 0 &&
        !add_folder(discovery, &discovery->debug_dirs, DEFAULT_DEBUG_DIR, error))
        return false;
    VECTOR_EACH (path, &settings->debug_dirs)
        if (!add_folder(discovery, &discovery->debug_dirs, *path, error))
            return false;
    VECTOR_EACH (path, &settings->scan_dirs)
        if (!add_folder(discovery, &discovery->scan_dirs, *path, error))
            return false;
    if (!settings->no_debuginfod &&
        !debuginfod_init(&discovery->debuginfod, &settings->debuginfod_urls, max_download, error))
        return false;
    discovery->debuginfod.policy.fallback_limit = settings->fallback_wait;
    if (settings->remote && !remote_init(&discovery->remote, settings->remote, max_download, error))
        return false;
    return !services || discovery_start_scan(discovery, services, error);
}

bool discovery_start_scan(struct discovery *discovery, const struct scan_services *services,
                          struct error *error)
{
    if (discovery->scan_dirs.count == 0)
        return true;
    const string_list *bounds = discovery->settings->is_shared ? &discovery->all_dirs : NULL;
    discovery->scan = scan_create(&discovery->view, &discovery->scan_dirs, bounds, services);
    return discovery->scan || fail_memory(error);
}

struct discovery *discovery_create(const struct discovery_settings *settings,
                                   const struct view *view, const struct scan_services *services,
                                   struct error *error)
{
    struct discovery *discovery = malloc(sizeof *discovery);
    if (!discovery) {
        fail_memory(error);
        return NULL;
    }
    *discovery = (struct discovery){.settings = settings, .view = *view};
    if (configure(discovery, services, error))
        return discovery;
    discovery_destroy(discovery);
    return NULL;
}

void discovery_destroy(struct discovery *discovery)
{
    if (!discovery)
        return;
    scan_destroy(discovery->scan);
    downloads_destroy(discovery->downloads);
    http_destroy(discovery->http);
    remote_deinit(&discovery->remote);
    debuginfod_deinit(&discovery->debuginfod);
    string_list_deinit(&discovery->debug_dirs);
    string_list_deinit(&discovery->scan_dirs);
    string_list_deinit(&discovery->all_dirs);
    free(discovery);
}

void discovery_name_download(const struct discovery *discovery, const struct build_id *id,
                             const char *kind, char identity[IDENTITY_SIZE])
{
    char mark[32] = "";
    uint64_t servers = 0;
    VECTOR_EACH (server, &discovery->debuginfod.servers)
        servers += XXH3_64bits(server->label, strlen(server->label));
    if (discovery->settings->marks_downloads)
        format_array(mark, ":%016" PRIx64, servers);
    format_into(identity, IDENTITY_SIZE, "debuginfod:%s:%s%s", build_id_format(id).digits, kind,
                mark);
}

void discovery_list_ids(struct discovery *discovery, string_list *ids)
{
    VECTOR_EACH (folder, &discovery->debug_dirs)
        layouts_list(&discovery->view, *folder, ids);
    if (discovery->scan)
        scan_list(discovery->scan, ids);
}
