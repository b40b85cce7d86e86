#include "fs/resolve/results/conversion.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/gsym/reader.h"
#include "fs/resolve/common/log.h"
#include "fs/resolve/results/settling.h"
#include "fs/resolve/results/survey.h"
#include "fs/resolve/results/trace.h"

#include <time.h>
#include <unistd.h>

#define MAX_TRACE_SIZE (64 * MIB)

enum { MICROSECONDS = 1000000, TICK_POLL_MICROSECONDS = 1000 };

struct companions {
    const struct search_query *search;
    struct search_outcome *outcome;
    struct buffer *trace;
};

bool check_gsym(const struct resolver *resolver, int descriptor, struct build_id *id,
                struct error *error)
{
    CLEANUP(source_unmap) struct source source = {0};
    struct gsym_reader reader;
    if (!source_map(&source, descriptor, error) ||
        !gsym_reader_init(&reader, (struct span){source.memory, source.size}, error))
        return false;
    *id = reader.id;
    const uint32_t version = resolver->settings->output.gsym_version ?: 1;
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
    if (inputs_await_settling(recipe->query->resolver, inputs, time(NULL), &cause) !=
        INPUTS_UNSETTLED)
        return true;
    *error = cause;
    return false;
}

static void prepare(const struct recipe *recipe, struct work *work)
{
    const struct resolver *resolver = recipe->query->resolver;
    const struct binary *image = recipe->search.image;
    const struct slice_summary *slice = &image->slice;
    work_init(work, WORK_CONVERT, image->file.descriptor, image->file.path);
    work->job = recipe->query->job;
    work->order.options = resolver->settings->output;
    work->order.input.modified = image->file.status.st_mtime;
    work->order.input.origin = image->origin;
    work->order.slice.id.size = slice->id.size;
    memcpy(work->order.slice.id.bytes, slice->id.bytes, slice->id.size);
    format_array(work->order.slice.arch, "%s", slice->arch);
    work->order.may_meet_zip = !slice->has_dwarf && resolver->discovery->scan;
}

static bool store(const struct recipe *recipe, const char *variant,
                  const struct companions *companions, struct work *work, struct answer *answer)
{
    struct resolver *resolver = recipe->query->resolver;
    const struct binary *image = recipe->search.image;
    struct build_id id;
    char source[PATH_MAX];
    if (!check_gsym(resolver, work->output, &id, &answer->error) ||
        (image->slice.id.size && !build_id_equal(&id, &image->slice.id)))
        return fail(&answer->error, ERROR_CRASHED, "%s: the worker's result is malformed",
                    image->file.path);
    /* Refused candidates stay out: they are not in the trace, so another reader may not see them.
     */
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
        .maker = recipe->owner ? recipe->query->caller->credentials.uid : OPERATOR,
        .revision = CONVERTER_REVISION,
        .quality = work->quality,
        .size = work->size,
        .digest = work->digest};
    if (recipe->is_live) {
        answer_take(answer, cache_wrap(resolver->cache, &facts, work->output));
    } else {
        survey_before_storing(resolver, work->size);
        answer_take(answer, cache_put(resolver->cache, &facts, work->output));
    }
    work->output = -1;
    return answer->result || fail_memory(&answer->error);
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
    prepare(recipe, &work);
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
    if (!is_done || !store(recipe, variant, &companions, &work, answer))
        return PRODUCTION_FAILED;
    log_conversion(recipe, outcome, &work);
    return PRODUCTION_DONE;
}
