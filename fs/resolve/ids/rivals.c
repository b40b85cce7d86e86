#include "fs/resolve/ids/rivals.h"

#include "convert/base/text.h"
#include "fs/resolve/ids/binaries.h"
#include "fs/resolve/results/conversion.h"

#include <xxhash.h>

/* In seconds: for how long an ID with no rival is left alone, and how long a disk is waited for. */
#define UNRIVALLED_TIME 60.0
#define DISK_PATIENCE 1.0

static uint64_t key_of(const struct resolver *resolver, const struct result *result,
                       const char *text)
{
    return XXH3_64bits_withSeed(text, strlen(text), result_key(result) ^ resolver->seed);
}

/* A file that is damaged or half written is no rival. It also fails if this machine could not tell.
 */
static bool check_rival(const struct query *query, struct result *result, const struct binary *file,
                        struct error *error)
{
    struct resolver *resolver = query->resolver;
    struct error refusal;
    if (check_in_worker(query, result, file, &refusal)) {
        expiring_add(&resolver->memos[MEMO_RIVALS], key_of(resolver, result, file->identity),
                     LAST_RETRY, (struct span){0});
        return true;
    }
    *error = refusal;
    if (refusal.kind != ERROR_AMBIGUOUS)
        return refusal.kind != ERROR_SYSTEM;
    return fail(error, ERROR_AMBIGUOUS, "two different builds have the ID %s: %s, and %s",
                result_facts(result)->build_id, result_facts(result)->source, refusal.message);
}

struct note_name {
    char text[sizeof(struct build_id_text) + sizeof SECOND_NOTE];
};

static struct note_name note_for(const struct result *result)
{
    struct note_name name;
    format_array(name.text, "%s" SECOND_NOTE, result_facts(result)->build_id);
    return name;
}

static bool check_note(struct resolver *resolver, const struct result *result, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer note = {0};
    cache_load_note(resolver->cache, note_for(result).text, &note);
    return note.size == 0 || fail(error, ERROR_AMBIGUOUS, "%s", buffer_string(&note));
}

bool check_upload(const struct query *query, const struct binary *file, bool pin,
                  struct error *error)
{
    struct resolver *resolver = query->resolver;
    const struct build_id_text id = build_id_format(&file->slice.id);
    CLEANUP(result_release)
    struct result *held = cache_find_id(resolver->cache, id.digits, resolver->options);
    /* A client takes success to mean that its upload is served. */
    if (held && query->posted_in && !check_note(resolver, held, error))
        return fail_in(error, "not added");
    const bool is_same_build = !held || check_rival(query, held, file, error);
    if (!held || (is_same_build && !pin))
        return true;
    if (!is_same_build && (error->kind != ERROR_AMBIGUOUS || cache_is_pinned(held)))
        return fail_in(error, "not added");
    if (!is_same_build)
        error_reword(error,
                     "%s. The ID gives neither until you run `gsymfs cache remove %s`, or add the "
                     "first again with --pin",
                     error->message, id.digits);
    const char *note = is_same_build ? "" : error->message;
    cache_save_note(resolver->cache, note_for(held).text,
                    (struct span){(const uint8_t *)note, strlen(note)});
    expiring_clear(&resolver->memos[MEMO_RIVALS]);
    return is_same_build || fail_in(error, "not added");
}

/* The files under an ID that are not known to be its result's build. */
struct suspects {
    struct resolver *resolver;
    struct result *result;
    struct build_id id;
    json_t *report;
    string_list paths;
};

static bool add_suspect(void *context, struct binary *file)
{
    struct suspects *suspects = context;
    const json_t *inputs = json_object_get(suspects->report, "inputs");
    const char *identity = result_facts(suspects->result)->identity;
    const bool is_image = is_loan(suspects->result)
                              ? strcmp(file->file.path, json_text_at(inputs, "image")) == 0
                              : strcmp(file->identity, identity) == 0;
    const bool is_input = is_image || strcmp(file->file.path, json_text_at(inputs, "debug")) == 0;
    const uint64_t key = key_of(suspects->resolver, suspects->result, file->identity);
    if (file->slice.has_code && !is_input &&
        !expiring_holds(&suspects->resolver->memos[MEMO_RIVALS], key, NULL))
        string_list_add(&suspects->paths, text_of(file->file.path));
    return true;
}

static void list_suspects(void *context)
{
    struct suspects *suspects = context;
    const struct search_query search = {.discovery = suspects->resolver->discovery,
                                        .view = suspects->resolver->system};
    suspects->report = json_loads(result_facts(suspects->result)->report, 0, NULL);
    visit_local_files(&search, &suspects->id, add_suspect, suspects);
}

static void destroy_suspects(void *context)
{
    struct suspects *suspects = context;
    result_release(&suspects->result);
    json_decref(suspects->report);
    string_list_deinit(&suspects->paths);
    free(suspects);
}

/* False if the disk gives no answer in time. */
static bool find_suspects(const struct query *query, const struct answer *answer,
                          string_list *paths)
{
    struct resolver *resolver = query->resolver;
    struct suspects *suspects = malloc(sizeof *suspects);
    if (!suspects)
        return false;
    *suspects = (struct suspects){
        .resolver = resolver, .result = result_retain(answer->result), .id = answer->id};
    if (!threads_run_within(&resolver->threads, DISK_PATIENCE, &resolver->overdue_rival_searches,
                            list_suspects, destroy_suspects, suspects))
        return false;
    *paths = suspects->paths;
    suspects->paths = (string_list){0};
    destroy_suspects(suspects);
    return true;
}

/* It changes as soon as the scan has another file for the ID. */
static uint64_t key_of_sources(const struct resolver *resolver, const struct answer *answer)
{
    CLEANUP(string_list_deinit) string_list paths = {0};
    uint64_t key = key_of(resolver, answer->result, "");
    if (resolver->discovery->scan)
        scan_find(resolver->discovery->scan, &answer->id, &paths);
    VECTOR_EACH (path, &paths)
        key += key_of(resolver, answer->result, *path);
    return key;
}

static bool check_suspects(const struct query *query, const string_list *paths,
                           struct answer *answer)
{
    VECTOR_EACH (path, paths) {
        CLEANUP(binary_close) struct binary file;
        struct error ignored;
        if (binary_open(&query->resolver->system, *path, &(struct slice_selector){.id = answer->id},
                        &file, &ignored) &&
            !check_rival(query, answer->result, &file, &answer->error)) {
            if (answer->error.kind == ERROR_AMBIGUOUS)
                error_reword(&answer->error,
                             "%s. Name the binary by its path, or remove one of them",
                             answer->error.message);
            return false;
        }
    }
    return job_goes_on(query->job, &answer->error);
}

bool check_rivals(const struct query *query, struct answer *answer)
{
    struct resolver *resolver = query->resolver;
    struct discovery *discovery = resolver->discovery;

    /* A mount has looked in its own sources. */
    if (is_loan(answer->result) && !discovery->scan && discovery->settings->debug_dirs.count == 0)
        return true;
    /* A guest is gone before it could take an answer back. */
    if (resolver->settings->is_guest && discovery->scan && scan_state(discovery->scan).passes == 0)
        scan_refresh(discovery->scan, &(struct wait_hooks){0});
    const uint64_t key = key_of_sources(resolver, answer);
    if (expiring_holds(&resolver->memos[MEMO_RIVALS], key, NULL))
        return true;
    if (!check_note(resolver, answer->result, &answer->error))
        return false;
    CLEANUP(string_list_deinit) string_list paths = {0};
    const bool is_listed = find_suspects(query, answer, &paths);
    if (query->goal != GOAL_CONVERT && paths.count) {
        answer->is_provisional = true;
        return true;
    }
    if (paths.count && !check_suspects(query, &paths, answer))
        return false;
    if (is_listed)
        expiring_add(&resolver->memos[MEMO_RIVALS], key, UNRIVALLED_TIME, (struct span){0});
    return true;
}
