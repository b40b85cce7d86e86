#include "fs/resolve/results/conversion.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/gsym/reader.h"
#include "convert/report/image_json.h"
#include "discovery/search/settling.h"
#include "discovery/search/trace.h"
#include "fs/resolve/common/log.h"
#include "fs/resolve/results/survey.h"

#include <time.h>
#include <unistd.h>

#define MAX_TRACE_SIZE (64 * MIB)

enum { MICROSECONDS = 1000000, TICK_POLL_MICROSECONDS = 1000 };

struct companions {
    const struct search_query *search;
    struct search_outcome *outcome;
    struct buffer *trace;
};

/* Version 2 holds any ID, and gives the same answers. Nobody else reads a guest's bytes. */
uint32_t version_for(const struct resolver *resolver, const struct binary *image)
{
    const bool may_have_long_id = image->is_packed || image->slice.id.size > GSYM_V1_MAX_ID_SIZE;
    return resolver->settings->is_guest && may_have_long_id ? 2 : resolver->settings->output.gsym_version ?: 1;
}

bool check_gsym(int descriptor, uint32_t version, struct build_id *id, struct error *error)
{
    CLEANUP(source_unmap) struct source source = {0};
    struct gsym_reader reader;
    if (!source_map(&source, descriptor, error) ||
        !gsym_reader_init(&reader, (struct span){source.memory, source.size}, error))
        return false;
    *id = reader.id;

    return (reader.function_count && reader.version == version) ||
           fail(error, ERROR_DAMAGED, "it is not a version %u GSYM file with functions", version);
}

/* A second write within one tick of the clock can leave a file's times as they were. */
static void await_next_tick(const struct binary *file)
{
    while (!file->is_download && status_is_recent(&file->file.status))
        usleep(TICK_POLL_MICROSECONDS);
}

static bool find_companion(void *context, const struct companion_request *request,
                           struct input_file *file)
{
    const struct companions *companions = context;
    struct binary found;
    if (companions->trace->size > MAX_TRACE_SIZE)
        return false;
    const bool is_found = search_find(companions->search, request, &found, companions->outcome);
    trace_add(companions->trace, request, is_found ? found.identity : "");
    if (is_found) {
        await_next_tick(&found);
        binary_as_input(&found, file);
    }
    return is_found;
}

static bool is_image_unchanged(const struct recipe *recipe)
{
    const struct binary *image = recipe->search.image;
    const struct stat *before = &image->file.status;
    struct stat now;
    if (image->is_download)
        return true;
    if (fstat(image->file.descriptor, &now) != 0)
        return false;
    /* Otherwise a file that is replaced more often than it can be converted never would be. */
    if (recipe->may_be_unlinked && now.st_nlink < before->st_nlink)
        now.st_ctim = before->st_ctim;
    return identity_matches(image->identity, &now);
}

static bool inputs_stayed_the_same(const struct recipe *recipe, const struct buffer *trace)
{
    struct replay replay = {
        .trace = buffer_span(trace), .search = recipe->search, .is_of_found_only = true};
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    search_outcome_init(&outcome);
    replay.search.may_wait = replay.search.wants_log = false;
    return is_image_unchanged(recipe) && trace_holds(&replay, &outcome);
}

/* False if they go on changing. Whether they have changed is left to the caller. */
static bool await_settling(const struct recipe *recipe, const struct buffer *trace,
                           struct error *error)
{
    const struct local_inputs inputs = {recipe->search.image->identity, buffer_span(trace)};
    struct error cause;
    const struct resolver *resolver = recipe->query->resolver;
    if (inputs_await_settling(&resolver->system, &resolver->jobs.is_closed, inputs, time(NULL),
                              &cause) != INPUTS_UNSETTLED)
        return true;
    *error = cause;
    return false;
}

/* `file` gets the descriptor, which must outlive the work. */
bool give_base(struct work *work, struct result *base, int *file, struct error *error)
{
    const struct result_facts *facts = result_facts(base);
    work->base = *file = copy_result(base, error);
    work->order.base_size = facts->size;
    return *file >= 0 && (write_all(*file, facts->report, strlen(facts->report)) ||
                          fail_errno(error, "cannot copy a result"));
}

static void prepare(const struct query *query, enum work_kind kind, const struct binary *image,
                    struct work *work)
{
    const struct resolver *resolver = query->resolver;
    const struct slice_summary *slice = &image->slice;
    work_init(work, kind, image->file.descriptor, image->file.path);
    work->job = query->job;
    work->order.options = resolver->settings->output;
    work->order.options.gsym_version = version_for(resolver, image);
    work->order.options.stubs_suffice = query->stubs_suffice;
    work->order.input.modified = image->file.status.st_mtime;
    work->order.input.origin = image->origin;
    work->order.slice.id.size = slice->id.size;
    memcpy(work->order.slice.id.bytes, slice->id.bytes, slice->id.size);
    format_array(work->order.slice.arch, "%s", slice->arch);
    work->order.slice.only_among_several = image->is_packed && query->slice.only_among_several;
    work->order.may_meet_zip = !slice->has_dwarf && resolver->discovery->scan;
}

bool check_in_worker(const struct query *query, struct result *result, const struct binary *image,
                     struct error *error)
{
    CLEANUP(work_deinit) struct work work;
    CLEANUP(close_descriptor) int base = -1;
    prepare(query, WORK_CHECK, image, &work);
    return give_base(&work, result, &base, error) &&
           workers_run(&query->resolver->workers, &work, error);
}

/* What the base's conversion read and left out still holds. The image and its stubs are new. */
static void inherit_report(const struct result *base, struct work *work)
{
    json_t *report = json_loads(result_facts(base)->report, 0, NULL);
    if (!report)
        return;
    CLEANUP(image_deinit) struct image image = {0};
    image_from_json(&image, work->report);
    image_to_json(&image, report);
    json_t *inputs = json_object_get(report, "inputs");
    if (!json_object_get(inputs, "debug"))
        json_object_set(inputs, "debug", json_object_get(inputs, "image"));
    json_object_update(inputs, json_object_get(work->report, "inputs"));
    json_object_set(json_object_get(report, "counts"), "stubs",
                    json_object_get(json_object_get(work->report, "counts"), "stubs"));
    json_decref(work->report);
    work->report = report;
}

static uint32_t maker_of(const struct recipe *recipe)
{
    if (recipe->query->resolver->settings->is_guest)
        return GUEST;
    return recipe->owner ? recipe->query->caller->credentials.uid : OPERATOR;
}

static bool is_well_formed(const struct work *work, const struct binary *image, struct build_id *id,
                           struct error *error)
{
    *id = image->slice.id;
    return work->order.kind == WORK_TABLES ||
           (check_gsym(work->output, work->order.options.gsym_version, id, error) &&
            (!image->slice.id.size || build_id_equal(id, &image->slice.id)));
}

bool take_output(struct resolver *resolver, const struct result_facts *facts, bool is_live,
                 struct work *work, struct answer *answer)
{
    if (is_live) {
        answer_take(answer, cache_wrap(resolver->cache, facts, work->output));
    } else {
        survey_before_storing(resolver, work->size);
        answer_take(answer, cache_put(resolver->cache, facts, work->output));
    }
    work->output = -1;
    return answer->result || fail_memory(&answer->error);
}

static bool store(const struct recipe *recipe, const char *variant,
                  const struct companions *companions, struct work *work, struct answer *answer)
{
    struct resolver *resolver = recipe->query->resolver;
    const struct binary *image = recipe->search.image;
    struct build_id id;
    char source[PATH_MAX];
    if (!is_well_formed(work, image, &id, &answer->error))
        return fail(&answer->error, ERROR_CRASHED, "%s: the worker's result is malformed",
                    image->file.path);
    if (recipe->base)
        inherit_report(recipe->base, work);
    /* Refused candidates and a guest's servers stay out: they are not in the trace, and others may
     * read this. */
    if (!resolver->settings->is_guest)
        report_json_warn(work->report, WARNING_FAILED_REQUEST, companions->outcome->failed_requests,
                         companions->outcome->failure.message);
    CLEANUP(free_string) char *report = json_dumps(work->report, JSON_COMPACT);
    if (!report || companions->trace->failed)
        return fail_memory(&answer->error);
    const struct build_id_text digits = build_id_format(&id);
    format_array(source, "%s%s", recipe->search.view.prefix ?: "", image->file.path);
    const struct result_facts facts = {
        .identity = recipe->is_upload || recipe->is_live ? "" : image->identity,
        .variant = variant,
        .trace = buffer_span(companions->trace),
        .options = resolver->options,
        .build_id = digits.digits,
        .source = recipe->query->origin ?: source,
        .report = report,
        .maker = maker_of(recipe),
        .revision = recipe->base ? result_facts(recipe->base)->revision : CONVERTER_REVISION,
        .quality = recipe->base ? result_facts(recipe->base)->quality : work->quality,
        .size = work->size,
        .digest = work->digest};
    return take_output(resolver, &facts, recipe->is_live, work, answer);
}

static void log_conversion(const struct recipe *recipe, const struct search_outcome *outcome,
                           const struct work *work)
{
    CLEANUP(buffer_deinit) struct buffer size = {0};
    append_size(&size, work->size);
    recipe->query->resolver->counters.conversions++;
    log_outcome("%s: converted from %s in %.3f s: %s, %s",
                recipe->query->origin ?: recipe->query->subject,
                search_dwarf_path(&recipe->search, outcome), work->seconds,
                quality_name(work->quality), buffer_string(&size));
}

enum production convert_in_worker(const struct recipe *recipe, const char *variant,
                                  struct buffer *trace, struct search_outcome *outcome,
                                  struct answer *answer)
{
    struct resolver *resolver = recipe->query->resolver;
    struct companions companions = {&recipe->search, outcome, trace};
    CLEANUP(work_deinit) struct work work;
    prepare(recipe->query, recipe->query->wants_tables ? WORK_TABLES : WORK_CONVERT,
            recipe->search.image, &work);
    CLEANUP(close_descriptor) int base = -1;
    if (recipe->base && !give_base(&work, recipe->base, &base, &answer->error))
        return PRODUCTION_FAILED;
    work.find = find_companion;
    work.find_context = &companions;
    if (!recipe->is_live)
        await_next_tick(recipe->search.image);
    const bool is_done = workers_run(&resolver->workers, &work, &answer->error);
    resolver->counters.conversion_microseconds += (uint64_t)(work.seconds * MICROSECONDS);
    if (work.was_crowded_out)
        return PRODUCTION_AGAIN;
    if (recipe->query->awaits_settling && !await_settling(recipe, trace, &answer->error))
        return PRODUCTION_FAILED;
    if (!inputs_stayed_the_same(recipe, trace)) {
        error_set(&answer->error, ERROR_SYSTEM,
                  "%s: it, or its debug file, changed while it was read",
                  recipe->search.image->file.path);
        return PRODUCTION_AGAIN;
    }
    if (outcome->is_given_unusable) {
        answer->error = outcome->failure;
        return PRODUCTION_FAILED;
    }
    if (recipe->base)
        trace_of_base(trace, recipe->base);
    if (!is_done || !store(recipe, variant, &companions, &work, answer))
        return PRODUCTION_FAILED;
    if (!recipe->base)
        log_conversion(recipe, outcome, &work);
    return PRODUCTION_DONE;
}
