#include "fs/resolve/ids/binaries.h"

#include "convert/base/text.h"
#include "convert/report/image_json.h"
#include "fs/resolve/fleet/fetch.h"
#include "fs/resolve/results/loans.h"
#include "fs/resolve/results/produce.h"
#include "fs/resolve/results/record.h"

enum { MAX_CANDIDATES = 64 };

void visit_local_files(const struct search_query *search, const struct build_id *id,
                       bool (*visit)(void *context, struct binary *file), void *context)
{
    struct search_query local = *search;
    local.uses_servers = local.wants_log = false;
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    search_outcome_init(&outcome);
    for (struct companion_request request = {.role = ROLE_IMAGE, .id = *id};
         request.attempt < MAX_CANDIDATES; request.attempt++) {
        CLEANUP(binary_close) struct binary file;
        struct error ignored;
        if (!search_find(&local, &request, &file, &outcome))
            return;
        if (binary_select(&local.view, &(struct slice_selector){.id = *id}, &file, &ignored) &&
            !visit(context, &file))
            return;
    }
}

static bool keep_if_with_stubs(void *out, struct binary *file)
{
    if (!file->slice.has_stubs)
        return true;
    *(struct binary *)out = *file;
    file->file.descriptor = -1;
    return false;
}

bool find_binary_with_stubs(const struct query *query, const struct build_id *id,
                            struct binary *out)
{
    struct search_query search = search_for(query, &query->resolver->system);
    search.may_wait = false;
    if (!query->resolver->settings->output.no_symbols)
        visit_local_files(&search, id, keep_if_with_stubs, out);
    return out->file.descriptor >= 0;
}

struct lesson {
    struct image *record;
    struct span gsym;
    struct error *trouble;
    bool has_changed;
};

/* Each of these is true while the offsets are still lacking. This one frees the offer. */
static bool learn(struct lesson *lesson, struct image *offered)
{
    lesson->has_changed |= record_learn(lesson->record, lesson->gsym, offered);
    image_deinit(offered);
    return image_lacks_offsets(lesson->record);
}

static bool learn_from_file(void *lesson, struct binary *file)
{
    struct image offered = {0};
    record_of_binary(&offered, file);
    return learn(lesson, &offered);
}

/* It takes the reference. */
static bool learn_from_report(struct lesson *lesson, json_t *report)
{
    struct image offered = {0};
    image_from_json(&offered, report);
    json_decref(report);
    return learn(lesson, &offered);
}

static bool learn_from_mount(struct lesson *lesson, const struct query *query,
                             const struct build_id *id)
{
    char path[PATH_MAX];
    return !query->resolver->settings->is_guest ||
           !format_array(path, "%s/%s.gsym", mount_to_ask(query->resolver),
                         build_id_format(id).digits) ||
           learn_from_report(lesson, report_beside(path, id));
}

/* A guest keeps no note, so it keeps the executable's tables, whose report has the segments. */
static void learn_from_tables(struct lesson *lesson, struct query query, const struct binary *file)
{
    CLEANUP(answer_deinit) struct answer answer;
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    answer_init(&answer);
    search_outcome_init(&outcome);
    query.wants_tables = true;
    struct recipe recipe = {.query = &query, .search = search_for(&query, &query.resolver->system)};
    recipe.search.image = file;
    if (produce(&recipe, &outcome, &answer) == PRODUCTION_DONE)
        learn_from_report(lesson, json_loads(result_facts(answer.result)->report, 0, NULL));
}

static void learn_from_servers(struct lesson *lesson, const struct query *query,
                               const struct build_id *id)
{
    struct resolver *resolver = query->resolver;
    struct binary known = {.file.descriptor = -1, .slice.id = *id, .is_download = true};
    discovery_name_download(resolver->discovery, id, "executable", known.identity);
    if (resolver->settings->is_guest)
        learn_from_tables(lesson, *query, &known);
    struct search_query search = search_for(query, &resolver->system);
    search.has_fallback = true;
    search.wants_log = false;
    CLEANUP(binary_close) struct binary file = BINARY_NOTHING;
    if (!image_lacks_offsets(lesson->record) ||
        !search_download_executable(&search, id, &file, lesson->trouble))
        return;
    downloads_drop(resolver->discovery->downloads, file.identity);
    if (resolver->settings->is_guest)
        learn_from_tables(lesson, *query, &file);
    else
        learn_from_file(lesson, &file);
}

bool seek_offsets(const struct query *query, const struct build_id *id, uint32_t revision,
                  struct image *record, struct span gsym, struct error *trouble)
{
    struct lesson lesson = {record, gsym, trouble, false};
    struct search_query search = search_for(query, &query->resolver->system);
    search.may_wait = query->offset_effort != OFFSETS_AT_HAND;
    if (image_lacks_offsets(record))
        visit_local_files(&search, id, learn_from_file, &lesson);
    if (image_lacks_offsets(record) && query->offset_effort == OFFSETS_ANYWHERE &&
        learn_from_mount(&lesson, query, id) &&
        learn_from_report(&lesson, fleet_fetch_facts(query, id, revision, trouble)))
        learn_from_servers(&lesson, query, id);
    return lesson.has_changed;
}
