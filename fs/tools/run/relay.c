#include "fs/tools/run/relay.h"

#include "convert/base/library.h"
#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/small/units.h"
#include "discovery/files/maps.h"
#include "fs/tools/printing.h"
#include "fs/tools/run/section_table.h"
#include "fs/tools/run/small_file.h"

#include <elfutils/debuginfod.h>
#include <unistd.h>

#define CLIENT_FUNCTIONS(X)                                                                        \
    X(debuginfod_begin)                                                                            \
    X(debuginfod_find_debuginfo)                                                                   \
    X(debuginfod_find_executable)                                                                  \
    X(debuginfod_find_source)

/* Only the attendant's copy is used. */
struct service {
    const struct relay *relay;
    pid_t tool;
    bool has_servers;
    debuginfod_client *client;
    struct {
        CLIENT_FUNCTIONS(LIBRARY_FIELD)
    } library;
};

/* Requests for a section are misses, after which gdb asks for the whole file. */
static int ask_users_servers(struct service *service, const struct build_id *id, const char *kind)
{
    if (service->has_servers && !service->client)
        service->client = service->library.debuginfod_begin();
    debuginfod_client *client = service->client;
    const int size = (int)id->size;
    if (!client)
        return -1;
    if (strcmp(kind, "debuginfo") == 0)
        return service->library.debuginfod_find_debuginfo(client, id->bytes, size, NULL);
    if (strcmp(kind, "executable") == 0)
        return service->library.debuginfod_find_executable(client, id->bytes, size, NULL);
    if (starts_with(kind, "source/"))
        return service->library.debuginfod_find_source(client, id->bytes, size,
                                                       kind + strlen("source"), NULL);
    return -1;
}

static bool try_path(const char *path, const struct build_id *id, struct binary *binary)
{
    binary_close(binary);
    return open_binary_with_id(path, id, binary);
}

/* A request has only the ID, but Go's table, the debug link and more symbols are in the binary. */
static bool find_named_binary(const struct service *service, const struct build_id *id,
                              struct binary *binary)
{
    for (char *const *word = service->relay->launch->words + 1; *word; word++)
        if (try_path(*word, id, binary) ||
            (strchr(*word, '=') && try_path(strchr(*word, '=') + 1, id, binary)))
            return true;
    return false;
}

static bool find_mapped_binary(const struct service *service, const struct build_id *id,
                               struct binary *binary)
{
    CLEANUP(maps_deinit) struct maps maps = {0};
    maps_read(&maps, service->tool);
    VECTOR_EACH (mapping, &maps.mappings)
        if (mapping->offset == 0 && mapping->path[0] == '/' && try_path(mapping->path, id, binary))
            return true;
    return false;
}

/* lldb and libdw read one table alone, and a small file's has no variables and no aliases. */
static bool add_own_symbols(const struct object *binary, struct buffer *file, struct error *error)
{
    const struct symbol_table *table =
        binary->symbols.entries.size ? &binary->symbols : &binary->dynamic_symbols;
    CLEANUP(buffer_deinit) struct buffer symbol_storage = {0};
    CLEANUP(buffer_deinit) struct buffer name_storage = {0};
    struct span symbols;
    struct span names;
    return source_view(&binary->source, table->entries.offset, table->entries.size, "the symbols",
                       &symbol_storage, &symbols, error) &&
           source_view(&binary->source, table->strings.offset, table->strings.size,
                       "the symbols' names", &name_storage, &names, error) &&
           (add_symbols(file, symbols, names) || fail_memory(error));
}

/* Where a binary has a debug link, valgrind checks that link's checksum in place of the ID. */
static bool fit_to_binary(const struct binary *binary, struct buffer *file, struct error *error)
{
    CLEANUP(object_deinit) struct object object = {0};
    if (!binary_read_headers(binary, &object))
        return true;
    if (!add_own_symbols(&object, file, error))
        return fail_in(error, binary->file.path);
    if (object.debuglink[0])
        give_checksum(file, object.debuglink_crc);
    return true;
}

/* `binary` may be NULL. As with make_small_file, `file` may stay empty. */
static bool make_for_tool(const struct relay *relay, const struct binary *binary,
                          const struct build_id *id, struct buffer *file, struct error *error)
{
    if (!make_small_file(relay->launch->modules, binary ? binary->file.path : NULL, id, file,
                         error))
        return false;
    if (file->size == 0)
        return true;
    if (relay->finds_by_symbols) {
        const struct span abbrevs = find_section(file, ".debug_abbrev");
        drop_plain_names((uint8_t *)abbrevs.data, abbrevs.size);
    }
    return !binary || fit_to_binary(binary, file, error);
}

static int open_small_file(const struct service *service, const struct build_id *id)
{
    CLEANUP(binary_close) struct binary binary = BINARY_NOTHING;
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    struct error error;
    const bool is_named = find_named_binary(service, id, &binary);
    const bool is_found = is_named || find_mapped_binary(service, id, &binary);
    if (!make_for_tool(service->relay, is_found ? &binary : NULL, id, &bytes, &error)) {
        /* Most libraries have no debug file anywhere, which the tools say themselves. */
        if (is_named || error.kind != ERROR_NOT_FOUND)
            print_complaint(error.message);
        return -1;
    }
    if (bytes.size == 0)
        return -1;
    int file = open_temporary_file();
    if (file >= 0 && !bytes.failed && write_all(file, bytes.data, bytes.size))
        return file;
    error_set_errno(&error, "%s: cannot write its debug file", build_id_format(id).digits);
    print_complaint(error.message);
    close_descriptor(&file);
    return -1;
}

static int open_file(void *context, const char *path)
{
    struct service *service = context;
    const char *digits = starts_with(path, "/buildid/") ? path + strlen("/buildid/") : "";
    const char *slash = strchr(digits, '/');
    struct build_id id;
    if (!slash || !build_id_parse(&id, text_between(digits, slash)))
        return -1;
    const int own = ask_users_servers(service, &id, slash + 1);
    if (own >= 0)
        return own;
    return strcmp(slash + 1, service->relay->small_kind) == 0 ? open_small_file(service, &id) : -1;
}

/* A proxy could not reach the relay, and would learn its secret. curl prefers the lower case. */
static bool avoid_proxy(void)
{
    if (!getenv("http_proxy") && !getenv("all_proxy") && !getenv("ALL_PROXY"))
        return true;
    CLEANUP(buffer_deinit) struct buffer hosts = {0};
    const char *own = getenv("no_proxy") ?: getenv("NO_PROXY") ?: "";
    buffer_printf(&hosts, "%s%s127.0.0.1", own, own[0] ? "," : "");
    const char *value = buffer_string(&hosts);
    return strcmp(own, "*") == 0 || (!hosts.failed && setenv("no_proxy", value, true) == 0);
}

/* The relay is silent while it downloads or converts, and has its own limits for both. */
static bool point_at(const struct relay *relay)
{
    return avoid_proxy() && setenv("DEBUGINFOD_TIMEOUT", "0", true) == 0 &&
           setenv("DEBUGINFOD_CACHE_PATH", relay->cache, true) == 0 &&
           setenv("DEBUGINFOD_URLS", relay->server.url, true) == 0;
}

/* Only of Go can gsymfs know more than the tool without an ID. */
static void warn_of_missing_ids(const struct launch *launch)
{
    for (char *const *word = launch->words + 1; *word; word++) {
        CLEANUP(binary_close) struct binary binary;
        struct error error;
        if (!binary_open(&(struct view){0}, *word, &(struct slice_selector){0}, &binary, &error) ||
            binary.slice.id.size || binary.slice.has_dwarf || !binary.slice.has_go_table)
            continue;
        error_set(&error, ERROR_NOT_FOUND,
                  "%s: it has no build ID, so %s asks for no debug file. Link it with -B, or "
                  "load what `gsymfs convert --format debug` makes of it",
                  *word, path_basename(launch->program));
        print_complaint(error.message);
    }
}

bool relay_start(struct relay *relay, struct error *error)
{
    static const char *const names[] = {CLIENT_FUNCTIONS(LIBRARY_NAME)};
    struct launch *launch = relay->launch;
    struct service service = {.relay = relay,
                              .tool = getpid(),
                              .has_servers =
                                  relay->servers && text_trimmed(text_of(relay->servers)).size &&
                                  !launch->modules->guest.settings->sources.no_debuginfod};
    warn_of_missing_ids(launch);
    relay->server = (struct private_server){.open_file = open_file, .context = &service};
    if (service.has_servers &&
        !load_library("libdebuginfod.so.1", names, COUNT_OF(names), &service.library, error))
        return false;
    if (relay->servers && setenv("DEBUGINFOD_URLS", relay->servers, true) != 0)
        return fail_memory(error);
    if (!launch->http->listen(&relay->server, error) ||
        !launch_attend(launch, &relay->server, error))
        return false;
    format_array(relay->cache, "%s/cache", launch->folder);
    return point_at(relay) || fail_memory(error);
}
