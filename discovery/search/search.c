/* The places where each kind of companion is sought, in order. */
#include "discovery/search/search.h"

#include "convert/base/text.h"
#include "convert/object/macho.h"
#include "discovery/files/spellings.h"
#include "discovery/search/gate.h"
#include "discovery/search/layouts.h"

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
    return is_local(file) && gate_try(gate, LEAD_NAMED | link, "%.*s/%s%s",
                                      TEXT_ARGUMENTS(path_directory(file)), folder, name);
}

/* Under another root, that root's own debug folder counts too, unless folders were given. */
static bool has_own_debug_dir(const struct search_query *query)
{
    return query->view.prefix && query->discovery->settings->debug_dirs.count == 0;
}

static bool try_in_debug_dirs(struct gate *gate, uint32_t link, struct text folder,
                              const char *name, const char *suffix)
{
    VECTOR_EACH (directory, &gate->query->discovery->debug_dirs)
        if (gate_try(gate, LEAD_MIRRORED | link, "%s%.*s/%s%s", *directory, TEXT_ARGUMENTS(folder),
                     name, suffix))
            return true;
    return has_own_debug_dir(gate->query) &&
           gate_try(gate, LEAD_NAMED | link, DEFAULT_DEBUG_DIR "%.*s/%s%s", TEXT_ARGUMENTS(folder),
                    name, suffix);
}

/* Where /lib is a link to /usr/lib, packages still mirror the path without /usr. */
static bool try_mirrored(struct gate *gate, uint32_t link, const char *name, const char *suffix)
{
    const char *image = gate->image_path;
    return is_local(image) &&
           (try_in_debug_dirs(gate, link, path_directory(image), name, suffix) ||
            (starts_with(image, "/usr/") &&
             try_in_debug_dirs(gate, link, path_directory(image + strlen("/usr")), name, suffix)));
}

static bool try_debuglink(struct gate *gate)
{
    const char *image = gate->image_path;
    const char *name = gate->request->name;
    return name[0] && (try_beside(gate, LEAD_LINK, image, "", name) ||
                       try_beside(gate, LEAD_LINK, image, ".debug/", name) ||
                       try_mirrored(gate, LEAD_LINK, name, "") ||
                       try_in_debug_dirs(gate, LEAD_LINK, text_of(""), name, ""));
}

static bool try_layouts(struct gate *gate)
{
    const struct build_id *id = &gate->request->id;
    char path[PATH_MAX];
    VECTOR_EACH (folder, &gate->query->discovery->debug_dirs)
        for (enum layout layout = 0; layout < LAYOUT_COUNT; layout++)
            if (layout_path(layout, *folder, id, path) && gate_try(gate, LEAD_BY_ID, "%s", path))
                return true;
    return has_own_debug_dir(gate->query) && layout_path(LAYOUT_GDB, DEFAULT_DEBUG_DIR, id, path) &&
           gate_try(gate, LEAD_NAMED, "%s", path);
}

/* A file that lies in a .build-id tree may have its companions there, wherever that tree is. */
static bool try_same_tree(struct gate *gate, const char *file)
{
    const char *end = strstr(file, "/.build-id/");
    char tree[PATH_MAX];
    char path[PATH_MAX];
    return end && is_local(file) && format_array(tree, "%.*s", (int)(end - file), file) &&
           !string_list_contains(&gate->query->discovery->debug_dirs, tree) &&
           layout_path(LAYOUT_GDB, tree, &gate->request->id, path) &&
           gate_try(gate, LEAD_NAMED, "%s", path);
}

/* Tries each bundle in a folder whose name, in any letter case, is `name` and ".dSYM". */
static bool try_bundles_named(struct gate *gate, struct text name)
{
    char folder[PATH_MAX];
    char wanted[PATH_MAX];
    if (gate_try(gate, LEAD_NAMED, "%.*s.dSYM", TEXT_ARGUMENTS(name)) ||
        gate_try(gate, LEAD_NAMED, "%.*s.dwarf", TEXT_ARGUMENTS(name)))
        return true;
    if (!format_array(wanted, "%.*s.dSYM", TEXT_ARGUMENTS(name)) ||
        !format_array(folder, "%.*s/", TEXT_ARGUMENTS(path_directory(wanted))))
        return false;
    CLEANUP(found_close) struct found found;
    CLEANUP(string_list_deinit) string_list names = {0};
    struct error ignored;
    if (view_find(&gate->query->view, folder, &found, &ignored))
        view_find_spellings(&gate->query->view, &found, path_basename(wanted), &names, &ignored);
    VECTOR_EACH (other, &names)
        if (strcmp(*other, path_basename(wanted)) != 0 &&
            gate_try(gate, LEAD_NAMED, "%s%s", folder, *other))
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

static bool try_by_image(struct gate *gate, bool is_macho)
{
    if (!is_macho)
        return try_debuglink(gate);
    return gate->request->id.size && is_local(gate->image_path) && try_dsym(gate, gate->image_path);
}

static bool try_mirrored_image(struct gate *gate)
{
    const char *name = path_basename(gate->image_path);
    return gate->request->id.size &&
           (try_mirrored(gate, 0, name, ".debug") || try_mirrored(gate, 0, name, ""));
}

static bool wants_executable(const struct gate *gate)
{
    const struct search_query *query = gate->query;
    const bool has_symbols =
        (query->image && query->image->slice.has_symbols) || gate->fallback->slice.has_symbols;
    const bool is_executable = query->image && query->image->is_download;
    return !has_symbols && !is_executable && !query->needs_dwarf &&
           gate->outcome->failed_requests == 0;
}

static bool find_debug(struct gate *gate)
{
    const bool is_macho = gate->query->image && gate->query->image->slice.is_macho;
    if (try_by_image(gate, is_macho) || try_same_tree(gate, gate->image_path) || try_layouts(gate))
        return true;
    if (!is_macho && try_mirrored_image(gate))
        return true;
    if (gate_try_scan(gate) || gate_try_servers(gate, "debuginfo"))
        return true;
    if (wants_executable(gate) && gate_try_servers(gate, "executable"))
        return true;
    return gate_try_fallback(gate);
}

/* Beside the file that holds the DWARF, and then beside the image. */
static bool try_beside_either(struct gate *gate, const char *name)
{
    if (try_beside(gate, 0, gate->dwarf_path, "", name))
        return true;
    const bool has_debug_file = strcmp(gate->dwarf_path, gate->image_path) != 0;
    return has_debug_file && try_beside(gate, 0, gate->image_path, "", name);
}

static bool try_relative_path(struct gate *gate, const char *directory, const char *name)
{
    char relative[PATH_MAX];
    if (is_local(directory))
        return gate_try(gate, LEAD_NAMED, "%s/%s", directory, name) ||
               try_beside_either(gate, name);
    if (try_beside_either(gate, name))
        return true;
    return directory[0] && join_path(relative, directory, name) &&
           try_beside(gate, 0, gate->image_path, "", relative);
}

/* A path as the build had it, and then its last name beside the files that are known. */
static bool try_build_path(struct gate *gate, const char *directory, const char *name)
{
    const bool is_found = is_local(name) ? gate_try(gate, LEAD_NAMED, "%s", name)
                                         : try_relative_path(gate, directory, name);
    const char *last = path_basename(name);
    return is_found || (last != name && try_beside_either(gate, last));
}

/* The part of an installed file's path that is below the debug folder. */
static const char *below_debug_dir(const char *path)
{
    const char *installed = strstr(path, DEFAULT_DEBUG_DIR "/");
    if (installed)
        return installed + strlen(DEFAULT_DEBUG_DIR "/");
    return strstr(path, ".dwz/") ?: path + strspn(path, "/");
}

/* dwz writes the path at which the file will be installed, and the tree may have been moved. */
static bool try_relocated(struct gate *gate, const char *name)
{
    const char *below = below_debug_dir(name);
    const char *debug = gate->dwarf_path;
    const char *tree = strstr(debug, "/.build-id/");
    return try_in_debug_dirs(gate, 0, text_of(""), below, "") ||
           (tree && gate_try(gate, LEAD_NAMED, "%.*s/%s", (int)(tree - debug), debug, below));
}

static bool find_supplementary(struct gate *gate)
{
    const char *name = gate->request->name;
    return (name[0] && (try_build_path(gate, "", name) || try_relocated(gate, name))) ||
           try_same_tree(gate, gate->dwarf_path) || try_layouts(gate) || gate_try_scan(gate) ||
           gate_try_servers(gate, "debuginfo");
}

static bool find_package(struct gate *gate)
{
    const char *image = gate->image_path;
    const char *debug = gate->dwarf_path;
    const size_t stem = strlen(debug) - (ends_with(debug, ".debug") ? strlen(".debug") : 0);
    return (is_local(image) && gate_try(gate, LEAD_NAMED, "%s.dwp", image)) ||
           (is_local(debug) && strcmp(debug, image) != 0 &&
            gate_try(gate, LEAD_NAMED, "%s.dwp", debug)) ||
           (is_local(debug) && debug[stem] &&
            gate_try(gate, LEAD_NAMED, "%.*s.dwp", (int)stem, debug)) ||
           try_mirrored(gate, 0, path_basename(image), ".dwp");
}

static bool find_in_order(struct gate *gate)
{
    const struct companion_request *request = gate->request;
    char plist[PATH_MAX];
    /* It is part of the bundle, so it is not an outside search. */
    if (request->role == ROLE_PLIST)
        return bundle_plist_path(gate->dwarf_path, plist) &&
               gate_try(gate, LEAD_NAMED, "%s", plist);
    if (gate->query->discovery->settings->no_discovery)
        return false;
    switch (request->role) {
    case ROLE_IMAGE:
        return try_layouts(gate) || gate_try_scan(gate);
    case ROLE_DEBUG:
        return find_debug(gate);
    case ROLE_SUPPLEMENTARY:
        return find_supplementary(gate);
    case ROLE_DWP:
        return find_package(gate);
    case ROLE_LIBRARY:
        return is_local(request->name) &&
               (try_dsym(gate, request->name) || gate_try(gate, LEAD_NAMED, "%s", request->name));
    case ROLE_DWO:
    case ROLE_OBJECT:
        return request->name[0] && try_build_path(gate, request->directory, request->name);
    default:
        return false;
    }
}

/* The converter judges the file, so that its refusal names the role and the property. */
static bool open_given(const struct gate *gate, const char *path)
{
    const struct companion_request *request = gate->request;
    const struct view *view = &gate->query->view;
    struct binary *out = gate->out;
    struct slice_selector selector = {.id = request->id, .only_among_several = true};
    struct error error;
    memcpy(selector.arch, request->arch, sizeof selector.arch);
    bool is_open = view_find(view, path, &out->file, &error);
    if (is_open)
        is_open = S_ISDIR(out->file.status.st_mode) ? binary_select(view, &selector, out, &error)
                                                    : view_reopen(view, &out->file, &error);
    out->origin = ORIGIN_USER;
    if (is_open)
        found_identity(&out->file, out->identity);
    if (!is_open) {
        binary_close(out);
        error_set(&gate->outcome->failure, ERROR_DAMAGED, "%s: refused as the %s file: %s", path,
                  input_role_name(request->role), error.message);
        gate->outcome->is_given_unusable = true;
    }
    return is_open;
}

bool search_find(const struct search_query *query, const struct companion_request *request,
                 struct binary *out, struct search_outcome *outcome)
{
    CLEANUP(binary_close) struct binary fallback = BINARY_NOTHING;
    struct gate gate = {.query = query,
                        .request = request,
                        .outcome = outcome,
                        .image_path = search_image_path(query),
                        .dwarf_path = search_dwarf_path(query, outcome),
                        .to_skip = request->attempt,
                        .out = out,
                        .fallback = &fallback};
    const char *given = query->given ? query->given[request->role] : NULL;
    *out = BINARY_NOTHING;
    const bool is_found = given ? open_given(&gate, given) : find_in_order(&gate);
    if (request->role == ROLE_DEBUG)
        format_array(outcome->debug_file, "%s", is_found ? out->file.path : "");
    return is_found;
}

bool search_download_executable(const struct search_query *query, const struct build_id *id,
                                struct binary *out, struct error *trouble)
{
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    search_outcome_init(&outcome);
    const struct companion_request request = {.role = ROLE_IMAGE, .id = *id};
    struct binary fallback = BINARY_NOTHING;
    struct gate gate = {.query = query,
                        .request = &request,
                        .outcome = &outcome,
                        .out = out,
                        .fallback = &fallback};
    *out = BINARY_NOTHING;
    const bool is_found = gate_try_servers(&gate, "executable");
    keep_if_passing(trouble, &outcome.failure);
    return is_found;
}
