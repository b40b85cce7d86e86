#include "discovery/search/gate.h"

#include "convert/base/text.h"

#include <stdarg.h>
#include <stdio.h>

static bool wants_dwarf(const struct gate *gate)
{
    return gate->request->role == ROLE_DEBUG || gate->request->role == ROLE_LIBRARY;
}

/* The places before a refused candidate were logged when it was offered. */
static void note(const struct gate *gate, const char *path, const char *result)
{
    if (gate->to_skip == 0)
        search_note(gate->query, gate->outcome, path, result);
}

static void count_mismatch(const struct gate *gate, const char *path, const struct error *refusal)
{
    struct search_outcome *outcome = gate->outcome;
    if (gate->to_skip == 0 && outcome->mismatches++ == 0) {
        outcome->mismatch = *refusal;
        error_prefix(&outcome->mismatch, path);
    }
}

static bool check_debug_file(const struct gate *gate, uint32_t lead, struct error *refusal)
{
    const struct companion_request *request = gate->request;
    const struct binary *candidate = gate->out;
    const struct build_id *id = &candidate->slice.id;
    if (candidate->is_packed)
        return lead == LEAD_BY_ID || lead & LEAD_LINK ||
               fail(refusal, ERROR_NOT_FOUND, "it is compressed, so its ID is unknown");
    const bool has_checksum_only = id->size == 0 && lead & LEAD_LINK;
    if (request->id.size && !build_id_equal(id, &request->id) && !has_checksum_only) {
        error_set(refusal, ERROR_NOT_FOUND, "its %s is %s, not %s",
                  candidate->slice.is_macho ? "UUID" : "build ID",
                  id->size ? build_id_format(id).digits : "missing",
                  build_id_format(&request->id).digits);
        count_mismatch(gate, candidate->file.path, refusal);
        return false;
    }
    if (request->arch[0] && strcmp(request->arch, candidate->slice.arch) != 0)
        return fail(refusal, ERROR_NOT_FOUND, "its architecture is %s, not %s",
                    candidate->slice.arch, request->arch);
    return strcmp(candidate->file.path, gate->image_path) != 0 ||
           fail(refusal, ERROR_NOT_FOUND, "it is the image itself");
}

static bool open_candidate(const struct gate *gate, uint32_t lead, const char *path,
                           struct error *refusal)
{
    const struct search_query *query = gate->query;
    struct binary *candidate = gate->out;
    struct view view = lead & LEAD_NAMED ? query->view : query->discovery->view;
    view.caller = query->view.caller;
    view.watch = query->view.watch;
    *candidate = BINARY_NOTHING;
    candidate->origin = lead & LEAD_LINK ? ORIGIN_DEBUGLINK : ORIGIN_SEARCH;
    candidate->is_filed_by_id = lead == LEAD_BY_ID;
    if (query->only_folder && lead != LEAD_BY_ID &&
        (!path_is_within(path, query->only_folder) || strstr(path, "/..")))
        return fail(refusal, ERROR_NOT_FOUND, "no such file in the upload");
    const bool exists = wants_dwarf(gate) ? view_find(&view, path, &candidate->file, refusal)
                                          : view_open(&view, path, &candidate->file, refusal);
    /* One answer for both cases, so that a report does not tell what exists elsewhere. */
    if (query->is_confined && lead != LEAD_BY_ID &&
        !(exists && is_within_any(candidate->file.path, &query->discovery->all_dirs)))
        return fail(refusal, ERROR_NOT_FOUND, "no such file in a configured source");
    if (!exists)
        return false;
    if (!wants_dwarf(gate)) {
        found_identity(&candidate->file, candidate->identity);
        return true;
    }
    struct slice_selector selector = {.id = gate->request->id, .only_among_several = true};
    memcpy(selector.arch, gate->request->arch, sizeof selector.arch);
    if (binary_select(&view, &selector, candidate, refusal))
        return check_debug_file(gate, lead, refusal);
    if (is_bundle_name(path))
        count_mismatch(gate, path, refusal);
    return false;
}

static bool offer(struct gate *gate)
{
    if (gate->to_skip == 0) {
        note(gate, gate->out->file.path, "found");
        return true;
    }
    gate->to_skip--;
    binary_close(gate->out);
    return false;
}

static uint32_t worth(const struct binary *binary)
{
    return binary->file.descriptor < 0 ? 0
                                       : 1U + binary->slice.has_some_names +
                                             binary->slice.has_symbols + binary->slice.is_small;
}

/* A sound file with no DWARF, or a small one, is kept aside, in case nothing better turns up. */
static bool admit(struct gate *gate)
{
    struct binary *candidate = gate->out;
    if (!wants_dwarf(gate) || candidate->slice.has_dwarf)
        return offer(gate);
    note(gate, candidate->file.path,
         candidate->slice.is_small ? "it is only a small debug file" : "it has no DWARF");
    if (worth(candidate) > worth(gate->fallback)) {
        binary_close(gate->fallback);
        *gate->fallback = *candidate;
        candidate->file.descriptor = -1;
    }
    binary_close(candidate);
    return false;
}

bool gate_try_fallback(struct gate *gate)
{
    const bool adds_nothing = gate->query->image && !gate->fallback->slice.has_symbols;
    if (gate->fallback->file.descriptor < 0 || adds_nothing)
        return false;
    *gate->out = *gate->fallback;
    gate->fallback->file.descriptor = -1;
    return offer(gate);
}

bool gate_try(struct gate *gate, uint32_t lead, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    const int size = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    struct error refusal;
    if (size < 0 || size >= PATH_MAX)
        return false;
    if (open_candidate(gate, lead, path, &refusal))
        return admit(gate);
    binary_close(gate->out);
    note(gate, path, refusal.message);
    gate->outcome->was_denied |= refusal.kind == ERROR_DENIED;
    if (lead == LEAD_BY_ID && refusal.kind != ERROR_NOT_FOUND) {
        error_prefix(&refusal, path);
        search_record_failure(gate->outcome, &refusal);
    }
    return false;
}

static bool try_indexed(struct gate *gate, string_list *tried)
{
    CLEANUP(string_list_deinit) string_list paths = {0};
    scan_find(gate->query->discovery->scan, &gate->request->id, &paths);
    VECTOR_EACH (path, &paths)
        if (!string_list_contains(tried, *path) && string_list_add(tried, text_of(*path)) &&
            gate_try(gate, LEAD_BY_ID, "%s", *path))
            return true;
    return false;
}

/* True if a new pass has ended, or was waited for. */
static bool wait_for_scan(const struct gate *gate)
{
    const struct search_query *query = gate->query;
    struct scan *scan = query->discovery->scan;
    if (gate->outcome->has_waited_for_scan || !scan_is_worth_waiting_for(scan))
        return false;
    if (!query->may_wait) {
        gate->outcome->is_unsure = true;
        return false;
    }
    scan_refresh(scan, &query->hooks);
    gate->outcome->has_waited_for_scan = true;
    return true;
}

bool gate_try_scan(struct gate *gate)
{
    CLEANUP(string_list_deinit) string_list tried = {0};
    if (!gate->query->discovery->scan || !gate->request->id.size)
        return false;
    if (try_indexed(gate, &tried) || (wait_for_scan(gate) && try_indexed(gate, &tried)))
        return true;
    if (tried.count == 0)
        VECTOR_EACH (folder, &gate->query->discovery->scan_dirs)
            note(gate, *folder, "no scanned file has this ID");
    return false;
}

static bool download(struct gate *gate, const char *kind, const char *name, struct download *file)
{
    const struct search_query *query = gate->query;
    struct search_outcome *outcome = gate->outcome;
    struct discovery *discovery = query->discovery;
    const bool has_fallback = query->has_fallback || gate->fallback->file.descriptor >= 0 ||
                              (query->image && query->image->slice.has_some_names);
    struct debuginfod_query question = {
        .client = &discovery->debuginfod,
        .http = discovery->http,
        .id = gate->request->id,
        .arch = gate->request->arch,
        .kind = kind,
        .request = {.has_fallback = has_fallback,
                    .hooks = &query->hooks,
                    .log = query->wants_log ? &outcome->log : NULL}};
    struct download_request request = {.name = name,
                                       .may_wait = query->may_wait,
                                       .hooks = &query->hooks,
                                       .fetch = debuginfod_fetch,
                                       .context = &question};
    struct error error;
    if (debuginfod_open_cached(&question, file) ||
        downloads_get(discovery->downloads, &request, file, &error))
        return true;
    if (query->wants_log && !request.was_fetched)
        VECTOR_EACH (server, &discovery->debuginfod.servers)
            buffer_printf(&outcome->log, "%s/buildid/%s/%s: %s\n", server->label,
                          build_id_format(&question.id).digits, kind, error.message);
    outcome->is_unsure |= request.is_unknown;
    outcome->failed_requests += error.kind != ERROR_NOT_FOUND;
    search_record_failure(outcome, &error);
    return false;
}

bool gate_try_servers(struct gate *gate, const char *kind)
{
    const struct search_query *query = gate->query;
    struct binary *candidate = gate->out;
    if (query->discovery->debuginfod.servers.count == 0 || !query->uses_servers ||
        !gate->request->id.size)
        return false;
    *candidate = BINARY_NOTHING;
    candidate->is_filed_by_id = candidate->is_download = true;
    discovery_name_download(query->discovery, &gate->request->id, kind, candidate->identity);
    if (query->assumed && strcmp(query->assumed, candidate->identity) == 0) {
        format_array(candidate->file.path, "%s", candidate->identity);
        return offer(gate);
    }
    struct download file;
    if (!download(gate, kind, candidate->identity, &file))
        return false;
    candidate->file.descriptor = file.descriptor;
    format_array(candidate->file.path, "%s", file.url);
    CLEANUP(slice_list_deinit) slice_list slices = {0};
    struct error ignored;
    fstat(file.descriptor, &candidate->file.status);
    const struct source source =
        source_of_descriptor(file.descriptor, (uint64_t)candidate->file.status.st_size);
    const struct slice_summary *slice =
        container_list(&source, &slices, NULL, &ignored)
            ? slice_select(&slices, &(struct slice_selector){.id = gate->request->id}, &ignored)
            : NULL;
    if (slice)
        candidate->slice = *slice;
    return admit(gate);
}
