/* The places where each kind of companion is sought, in order. */
#include "discovery/search/gate.h"

#include "convert/base/text.h"
#include "convert/object/macho.h"
#include "discovery/search/layouts.h"

#define MAX_LOG_SIZE (64 * KIB)

void search_init(struct search *search, struct discovery *discovery, const struct view *view)
{
    *search = (struct search){.discovery = discovery, .view = *view, .reach = REACH_ALL};
}

void search_deinit(struct search *search)
{
    buffer_deinit(&search->log);
}

void search_set_image(struct search *search, const struct binary *image)
{
    format_array(search->image, "%s", image->file.path);
    format_array(search->debug, "%s", image->file.path);
    search->image_slice = image->slice;
    search->has_fallback |= image->slice.has_some_names;
}

void search_note(struct search *search, const char *subject, const char *outcome)
{
    if (search->log.size >= MAX_LOG_SIZE)
        return;
    append_escaped(&search->log, text_of(subject));
    buffer_printf(&search->log, ": ");
    append_escaped(&search->log, text_of(outcome));
    buffer_printf(&search->log, search->log.size + 1 >= MAX_LOG_SIZE ? "\n(and more)\n" : "\n");
}

void search_record_failure(struct search *search, const struct error *error)
{
    if (search->failure.kind == ERROR_NONE && error->kind != ERROR_NOT_FOUND)
        search->failure = *error;
}

void search_blame(const struct search *search, struct error *error)
{
    if (error->kind == ERROR_NOT_FOUND && search->failure.kind != ERROR_NONE)
        error_set(error, search->failure.kind, "%s; %s", error->message, search->failure.message);
}

void search_release(struct search *search, const struct binary *download)
{
    downloads_drop(search->discovery->downloads, download->identity);
}

struct companion_request debug_request_for(const struct binary *image)
{
    struct companion_request request = {.role = ROLE_DEBUG, .id = image->slice.id};
    memcpy(request.arch, image->slice.arch, sizeof request.arch);
    format_array(request.name, "%s", image->debuglink);
    return request;
}

/* A download has a URL for its path, and nothing lies beside it. */
static bool is_local(const char *path)
{
    return path[0] == '/';
}

static bool try_beside(struct gate *gate, uint32_t link, const char *file, const char *folder,
                       const char *name)
{
    return is_local(file) && gate_try(gate, PLACE_NAMED | link, "%.*s/%s%s",
                                      TEXT_ARGUMENTS(path_directory(file)), folder, name);
}

/* Under another root, that root's own debug folder counts too, unless folders were given. */
static bool has_own_debug_dir(const struct search *search)
{
    return search->view.prefix && search->discovery->settings->debug_dirs.count == 0;
}

static bool try_in_debug_dirs(struct gate *gate, uint32_t link, struct text folder,
                              const char *name, const char *suffix)
{
    VECTOR_EACH (directory, &gate->search->discovery->debug_dirs)
        if (gate_try(gate, PLACE_MIRRORED | link, "%s%.*s/%s%s", *directory, TEXT_ARGUMENTS(folder),
                     name, suffix))
            return true;
    return has_own_debug_dir(gate->search) &&
           gate_try(gate, PLACE_NAMED | link, DEFAULT_DEBUG_DIR "%.*s/%s%s", TEXT_ARGUMENTS(folder),
                    name, suffix);
}

/* Where /lib is a link to /usr/lib, packages still mirror the path without /usr. */
static bool try_mirrored(struct gate *gate, uint32_t link, const char *name, const char *suffix)
{
    const char *image = gate->search->image;
    return is_local(image) &&
           (try_in_debug_dirs(gate, link, path_directory(image), name, suffix) ||
            (starts_with(image, "/usr/") &&
             try_in_debug_dirs(gate, link, path_directory(image + strlen("/usr")), name, suffix)));
}

static bool try_debuglink(struct gate *gate)
{
    const char *image = gate->search->image;
    const char *name = gate->request->name;
    return name[0] && (try_beside(gate, PLACE_LINK, image, "", name) ||
                       try_beside(gate, PLACE_LINK, image, ".debug/", name) ||
                       try_mirrored(gate, PLACE_LINK, name, "") ||
                       try_in_debug_dirs(gate, PLACE_LINK, text_of(""), name, ""));
}

static bool try_layouts(struct gate *gate)
{
    const struct build_id *id = &gate->request->id;
    char path[PATH_MAX];
    VECTOR_EACH (folder, &gate->search->discovery->debug_dirs)
        for (enum layout layout = 0; layout < LAYOUT_COUNT; layout++)
            if (layout_path(layout, *folder, id, path) && gate_try(gate, PLACE_BY_ID, "%s", path))
                return true;
    return has_own_debug_dir(gate->search) &&
           layout_path(LAYOUT_GDB, DEFAULT_DEBUG_DIR, id, path) &&
           gate_try(gate, PLACE_NAMED, "%s", path);
}

/* Tries each bundle in a folder whose name, in any letter case, is `name` and ".dSYM". */
static bool try_bundles_named(struct gate *gate, struct text name)
{
    char folder[PATH_MAX];
    char wanted[PATH_MAX];
    if (gate_try(gate, PLACE_NAMED, "%.*s.dSYM", TEXT_ARGUMENTS(name)) ||
        gate_try(gate, PLACE_NAMED, "%.*s.dwarf", TEXT_ARGUMENTS(name)))
        return true;
    if (!format_array(wanted, "%.*s.dSYM", TEXT_ARGUMENTS(name)) ||
        !format_array(folder, "%.*s/", TEXT_ARGUMENTS(path_directory(wanted))))
        return false;
    CLEANUP(found_close) struct found found;
    CLEANUP(string_list_deinit) string_list names = {0};
    struct error ignored;
    if (view_find(&gate->search->view, folder, &found, &ignored))
        view_list(&gate->search->view, &found, &names, &ignored);
    VECTOR_EACH (other, &names)
        if (strcasecmp(*other, path_basename(wanted)) == 0 &&
            strcmp(*other, path_basename(wanted)) != 0 &&
            gate_try(gate, PLACE_NAMED, "%s%s", folder, *other))
            return true;
    return false;
}

/* A dSYM lies beside the program, or beside a folder such as App.app that encloses it. */
static bool try_dsym(struct gate *gate, const char *program)
{
    static const char *const wrappers[] = {".app", ".framework", ".appex", ".bundle",
                                           ".xpc", ".kext",      ".plugin"};
    char path[PATH_MAX];
    if (try_bundles_named(gate, text_of(program)))
        return true;
    format_array(path, "%s", program);
    for (char *slash; (slash = strrchr(path, '/'));) {
        *slash = 0;
        for (size_t i = 0; i < COUNT_OF(wrappers); i++)
            if (ends_with_any_case(path, wrappers[i]) && try_bundles_named(gate, text_of(path)))
                return true;
    }
    return false;
}

static bool find_debug(struct gate *gate)
{
    const struct search *search = gate->search;
    const bool has_id = gate->request->id.size != 0;
    const char *name = path_basename(search->image);
    const bool is_macho = search->image_slice.is_macho;
    if ((is_macho ? has_id && is_local(search->image) && try_dsym(gate, search->image)
                  : try_debuglink(gate)) ||
        try_layouts(gate) ||
        (has_id && !is_macho &&
         (try_mirrored(gate, 0, name, ".debug") || try_mirrored(gate, 0, name, ""))) ||
        gate_try_scan(gate) || gate_try_servers(gate, "debuginfo"))
        return true;
    const bool has_symbols = search->image_slice.has_symbols || gate->fallback->slice.has_symbols;
    return (!has_symbols && search->failed_requests == 0 && gate_try_servers(gate, "executable")) ||
           gate_try_fallback(gate);
}

/* A path as the build had it, and then its last name beside the files that are known. */
static bool try_build_path(struct gate *gate, const char *directory, const char *name)
{
    const struct search *search = gate->search;
    const bool has_moved = strcmp(search->debug, search->image) != 0;
    if (is_local(name)
            ? gate_try(gate, PLACE_NAMED, "%s", name)
            : is_local(directory) && gate_try(gate, PLACE_NAMED, "%s/%s", directory, name))
        return true;
    if (!is_local(name) && (try_beside(gate, 0, search->debug, "", name) ||
                            (has_moved && try_beside(gate, 0, search->image, "", name))))
        return true;
    char relative[PATH_MAX];
    if (!is_local(name) && directory[0] && !is_local(directory) &&
        join_path(relative, directory, name) && try_beside(gate, 0, search->image, "", relative))
        return true;
    const char *last = path_basename(name);
    return last != name && (try_beside(gate, 0, search->debug, "", last) ||
                            (has_moved && try_beside(gate, 0, search->image, "", last)));
}

/* dwz writes the path at which the file will be installed, and the tree may have been moved. */
static bool try_relocated(struct gate *gate, const char *name)
{
    const char *installed = strstr(name, DEFAULT_DEBUG_DIR "/");
    const char *below = installed ? installed + strlen(DEFAULT_DEBUG_DIR "/") : strstr(name, ".dwz/") ?: name + strspn(name, "/");
    const char *debug = gate->search->debug;
    const char *tree = strstr(debug, "/.build-id/");
    return try_in_debug_dirs(gate, 0, text_of(""), below, "") ||
           (tree && gate_try(gate, PLACE_NAMED, "%.*s/%s", (int)(tree - debug), debug, below));
}

static bool find_supplementary(struct gate *gate)
{
    const char *name = gate->request->name;
    return (name[0] && (try_build_path(gate, "", name) || try_relocated(gate, name))) ||
           try_layouts(gate) || gate_try_scan(gate) || gate_try_servers(gate, "debuginfo");
}

static bool find_package(struct gate *gate)
{
    const char *image = gate->search->image;
    const char *debug = gate->search->debug;
    const size_t stem = strlen(debug) - (ends_with(debug, ".debug") ? strlen(".debug") : 0);
    return (is_local(image) && gate_try(gate, PLACE_NAMED, "%s.dwp", image)) ||
           (is_local(debug) && strcmp(debug, image) != 0 &&
            gate_try(gate, PLACE_NAMED, "%s.dwp", debug)) ||
           (is_local(debug) && debug[stem] &&
            gate_try(gate, PLACE_NAMED, "%.*s.dwp", (int)stem, debug)) ||
           try_mirrored(gate, 0, path_basename(image), ".dwp");
}

static bool find_in_order(struct gate *gate)
{
    const struct companion_request *request = gate->request;
    char plist[PATH_MAX];
    /* It is part of the bundle, so it is not an outside search. */
    if (request->role == ROLE_PLIST)
        return bundle_plist_path(gate->search->debug, plist) &&
               gate_try(gate, PLACE_NAMED, "%s", plist);
    if (gate->search->discovery->settings->no_discovery)
        return false;
    switch (request->role) {
    case ROLE_DEBUG:
        return find_debug(gate);
    case ROLE_SUPPLEMENTARY:
        return find_supplementary(gate);
    case ROLE_DWP:
        return find_package(gate);
    case ROLE_LIBRARY:
        return is_local(request->name) &&
               (try_dsym(gate, request->name) || gate_try(gate, PLACE_NAMED, "%s", request->name));
    case ROLE_DWO:
    case ROLE_OBJECT:
        return request->name[0] && try_build_path(gate, request->directory, request->name);
    default:
        return false;
    }
}

/* The converter judges the file, so that its refusal names the role and the property. */
static bool open_given(struct search *search, const struct companion_request *request,
                       struct binary *out)
{
    const char *path = search->given[request->role];
    struct slice_selector selector = {.id = request->id, .only_among_several = true};
    struct error error;
    memcpy(selector.arch, request->arch, sizeof selector.arch);
    const bool opened =
        view_find(&search->view, path, &out->file, &error) &&
        (S_ISDIR(out->file.status.st_mode) ? binary_select(&search->view, &selector, out, &error)
                                           : view_reopen(&search->view, &out->file, &error));
    out->origin = ORIGIN_USER;
    if (!opened) {
        binary_close(out);
        error_set(&search->failure, ERROR_DAMAGED, "%s: refused as the %s file: %s", path,
                  input_role_name(request->role), error.message);
        search->is_given_unusable = true;
    }
    return opened;
}

bool search_find(struct search *search, const struct companion_request *request, struct binary *out)
{
    CLEANUP(binary_close) struct binary fallback = BINARY_NOTHING;
    struct gate gate = {search, request, request->attempt, out, &fallback};
    *out = BINARY_NOTHING;
    const bool found =
        search->given[request->role] ? open_given(search, request, out) : find_in_order(&gate);
    if (request->role == ROLE_DEBUG)
        format_array(search->debug, "%s", found ? out->file.path : search->image);
    return found;
}

bool search_offer(void *search, const struct companion_request *request, struct input_file *file)
{
    struct binary binary;
    if (!search_find(search, request, &binary))
        return false;
    binary_as_input(&binary, file);
    return true;
}
