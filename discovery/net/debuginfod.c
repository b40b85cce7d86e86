#include "discovery/net/debuginfod.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/object/container.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define SYSTEM_URL_FILES "/etc/debuginfod/*.urls"
#define SPACE " \t\r\n"

enum { DEFAULT_TIMEOUT = 90, DEFAULT_RETRIES = 2, MAX_RETRIES = 20, MAX_SERVERS = 64 };

static bool add_server(struct debuginfod *client, struct text url, struct error *error)
{
    struct server server;
    bool is_sound = server_init(&server, url, error);
    bool is_new = is_sound;
    VECTOR_EACH (other, &client->servers)
        is_new = is_new && strcmp(other->base, server.base) != 0;
    if (is_new && client->servers.count < MAX_SERVERS && vector_push(&client->servers, server))
        return true;
    if (is_new)
        is_sound =
            fail(error, ERROR_LIMIT, "more than the limit of %d debuginfod servers", MAX_SERVERS);
    server_deinit(&server);
    return is_sound;
}

/* An "ima:" word sets the policy for the URLs after it. */
static bool add_servers(struct debuginfod *client, const char *list, struct error *error)
{
    bool is_enforcing = false;
    while (*(list += strspn(list, SPACE))) {
        const struct text word = {list, strcspn(list, list[0] == '#' ? "\r\n" : SPACE)};
        list += word.size;
        if (starts_with(word.data, "ima:"))
            is_enforcing = starts_with(word.data, "ima:enforcing") ||
                           (is_enforcing && !starts_with(word.data, "ima:ignore"));
        else if (word.data[0] != '#' && is_enforcing)
            client->skipped_enforcing = true;
        else if (word.data[0] != '#' && !add_server(client, word, error))
            return false;
    }
    return true;
}

/* The text of a file that a person wrote, or NULL. */
static char *read_text(const char *path, struct buffer *storage, struct error *error)
{
    if (!read_file(AT_FDCWD, path, MIB, storage)) {
        error_set_errno(error, "%s", path);
        return NULL;
    }
    char *text = (char *)storage->data;
    if (strlen(text) < storage->size) {
        error_set(error, ERROR_DAMAGED, "%s: it holds NUL bytes; save it as UTF-8, not UTF-16",
                  path);
        return NULL;
    }
    return starts_with(text, BYTE_ORDER_MARK) ? text + strlen(BYTE_ORDER_MARK) : text;
}

static bool add_system_servers(struct debuginfod *client, struct error *error)
{
    glob_t files = {0};
    glob(SYSTEM_URL_FILES, 0, NULL, &files);
    bool is_sound = true;
    for (size_t i = 0; is_sound && i < files.gl_pathc; i++) {
        CLEANUP(buffer_deinit) struct buffer storage = {0};
        const char *text = read_text(files.gl_pathv[i], &storage, error);
        is_sound = text && (add_servers(client, text, error) || fail_in(error, files.gl_pathv[i]));
    }
    globfree(&files);
    return is_sound;
}

/* As in elfutils, lines that are not "Name: value" are skipped. */
static bool read_headers(string_list *headers, const char *path, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer storage = {0};
    char *rest = read_text(path, &storage, error);
    if (!rest)
        return fail_in(error, "DEBUGINFOD_HEADERS_FILE");
    for (const char *line; (line = strsep(&rest, "\r\n"));) {
        line += strspn(line, SPACE);
        const char *colon = line + strcspn(line, ":#" SPACE);
        if (colon > line && *colon == ':' && colon[1 + strspn(colon + 1, SPACE)] &&
            !string_list_add(headers, text_of(line)))
            return fail_memory(error);
    }
    return true;
}

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

static double number_setting(const char *name, double fallback)
{
    const double value = setting(name) ? strtod(setting(name), NULL) : fallback;
    return value > 0 ? MIN(value, (double)(UINT64_MAX / 2)) : 0;
}

static bool read_policy(struct http_policy *policy, uint64_t max_download, struct error *error)
{
    const uint64_t max_size = (uint64_t)number_setting("DEBUGINFOD_MAXSIZE", 0);
    policy->size_limit = max_size ? MIN(max_size, max_download) : max_download;
    policy->stall_limit = number_setting("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT);
    policy->time_limit = number_setting("DEBUGINFOD_MAXTIME", 0);
    policy->retries =
        (uint32_t)MIN(number_setting("DEBUGINFOD_RETRY_LIMIT", DEFAULT_RETRIES), MAX_RETRIES);
    char header[64];
    format_array(header, "X-DEBUGINFOD-MAXSIZE: %" PRIu64, policy->size_limit);
    if (!string_list_add(&policy->headers, text_of(header)))
        return fail_memory(error);
    return !setting("DEBUGINFOD_HEADERS_FILE") ||
           read_headers(&policy->headers, setting("DEBUGINFOD_HEADERS_FILE"), error);
}

bool debuginfod_init(struct debuginfod *client, const string_list *urls, uint64_t max_download,
                     struct error *error)
{
    if (urls->count == 0 && !add_servers(client, setting("DEBUGINFOD_URLS") ?: "", error))
        return fail_in(error, "DEBUGINFOD_URLS");
    VECTOR_EACH (url, urls)
        if (!(strcasecmp(*url, "system") == 0 ? add_system_servers(client, error)
                                              : add_servers(client, *url, error)))
            return fail_in(error, "--debuginfod");
    if (client->servers.count == 0)
        return true;
    const char *cache_path = setting("DEBUGINFOD_CACHE_PATH");
    if (cache_path && !(client->cache_path = strdup(cache_path)))
        return fail_memory(error);
    return read_policy(&client->policy, max_download, error);
}

void debuginfod_deinit(struct debuginfod *client)
{
    VECTOR_EACH (server, &client->servers)
        server_deinit(server);
    vector_deinit(&client->servers);
    http_policy_deinit(&client->policy);
    free(client->cache_path);
}

static const struct slice_summary *find_slice(const struct debuginfod_query *query, int descriptor,
                                              slice_list *slices, struct error *refusal)
{
    struct stat status;
    enum container_kind kind;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
        error_set(refusal, ERROR_DAMAGED, "not a regular file");
        return NULL;
    }
    const struct source source = source_of_descriptor(descriptor, (uint64_t)status.st_size);
    if (!container_identify(&source, &kind, refusal))
        return NULL;
    if (container_is_packed(kind)) {
        error_set(refusal, ERROR_DAMAGED, "a compressed file, not an ELF or Mach-O file");
        return NULL;
    }
    return container_list(&source, slices, NULL, refusal)
               ? slice_select(slices, &(struct slice_selector){.id = query->id}, refusal)
               : NULL;
}

static bool check_download(void *context, int descriptor, struct error *refusal)
{
    const struct debuginfod_query *query = context;
    CLEANUP(slice_list_deinit) slice_list slices = {0};
    const struct slice_summary *slice = find_slice(query, descriptor, &slices, refusal);
    if (!slice) {
        refusal->kind = ERROR_DAMAGED;
        return false;
    }
    /* It would win the race against a full one, and then hide that in elfutils' cache. */
    if (slice->is_small)
        return fail(refusal, ERROR_NOT_FOUND, "it is only a small debug file");
    return !query->arch[0] || strcmp(query->arch, slice->arch) == 0 ||
           fail(refusal, ERROR_DAMAGED, "its architecture is %s, not %s", slice->arch, query->arch);
}

static bool cached_path(const struct debuginfod_query *query, const char *name, char path[PATH_MAX])
{
    return query->client->cache_path &&
           format_into(path, PATH_MAX, "%s/%s/%s", query->client->cache_path,
                       build_id_format(&query->id).digits, name);
}

/* elfutils marks a miss with an empty file, which fails the check like any other bad one. */
bool debuginfod_open_cached(struct debuginfod_query *query, struct download *download)
{
    struct error ignored;
    download->descriptor = cached_path(query, query->kind, download->url)
                               ? open(download->url, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                               : -1;
    if (download->descriptor >= 0 && !check_download(query, download->descriptor, &ignored))
        close_descriptor(&download->descriptor);
    return download->descriptor >= 0;
}

/* The download is of use even if this fails. */
static void keep_in_cache(const struct debuginfod_query *query, int descriptor)
{
    char folder[PATH_MAX];
    char path[PATH_MAX];
    char self[64];
    format_array(self, "/proc/self/fd/%d", descriptor);
    if (cached_path(query, "", folder) && cached_path(query, query->kind, path) &&
        make_directories(folder, S_IRWXU)) {
        unlink(path);
        linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
    }
}

bool debuginfod_fetch(void *context, struct download *download, struct error *error)
{
    struct debuginfod_query *query = context;
    const struct debuginfod *client = query->client;
    char path[NAME_MAX];
    format_array(path, "buildid/%s/%s", build_id_format(&query->id).digits, query->kind);
    struct http_request request = query->request;
    request.policy = &client->policy;
    request.path = path;
    request.folder = client->cache_path && make_directories(client->cache_path, S_IRWXU)
                         ? client->cache_path
                         : NULL;
    request.check = check_download;
    request.check_context = query;
    const struct server *winner = NULL;
    if (!http_get(query->http, client->servers.items, client->servers.count, &request,
                  &download->descriptor, &winner, error))
        return false;
    format_array(download->url, "%s/%s", winner->label, path);
    keep_in_cache(query, download->descriptor);
    return true;
}
