#include "fs/service/resolve/job.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/gsym/reader.h"
#include "fs/service/common/log.h"
#include "fs/service/resolve/trace.h"

#include <fcntl.h>
#include <xxhash.h>

#define MAX_TRACE_SIZE (64 * MIB)

enum { VARIANT_SIZE = 320, MAX_WATCHED = 8, MICROSECONDS = 1000000 };

/* A file that must not be written to while it is read. */
struct watched {
    int descriptor;
    struct stat status;
};

struct run {
    struct job *job;
    char variant[VARIANT_SIZE];
    struct ticket ticket;
    size_t log_size; /* of the search, before any companion was sought */
    struct buffer trace;
    struct watched watched[MAX_WATCHED];
    size_t watched_count;
};

bool service_goes_on(void *context, uint64_t done, uint64_t total)
{
    const struct service *service = context;
    return !service->is_stopping &&
           (!service->onlooker.progress ||
            service->onlooker.progress(service->onlooker.context, done, total));
}

void job_init(struct job *job, struct service *service, const char *subject, enum goal goal,
              uint32_t uid, const struct view *view)
{
    *job = (struct job){
        .service = service, .subject = subject, .goal = goal, .uid = uid, .image = BINARY_NOTHING};
    search_init(&job->search, service->discovery, view);
    job->search.reach = goal == GOAL_PEEK ? REACH_KNOWN : REACH_ALL;
    job->search.hooks = (struct wait_hooks){.context = service, .progress = service_goes_on};
}

void job_deinit(struct job *job)
{
    binary_close(&job->image);
    search_deinit(&job->search);
}

bool check_gsym(const struct service *service, int descriptor, struct build_id *id,
                struct error *error)
{
    CLEANUP(source_unmap) struct source source = {0};
    struct gsym_reader reader;
    if (!source_map(&source, descriptor, error) ||
        !gsym_reader_init(&reader, (struct span){source.memory, source.size}, error))
        return false;
    *id = reader.id;
    const uint32_t version = service->settings->output.gsym_version ?: 1;
    return (reader.function_count && reader.version == version) ||
           fail(error, ERROR_DAMAGED, "it is not a version %u GSYM file with functions", version);
}

static void restart_search(struct run *run)
{
    run->job->search.log.size = run->log_size;
    search_set_image(&run->job->search, &run->job->image);
}

/* Looking at what is cached waits for servers only if the result itself is wanted. */
static bool still_holds(struct run *run, struct span trace)
{
    struct search *search = &run->job->search;
    const enum search_reach reach = search->reach;
    restart_search(run);
    search->reach = run->job->goal == GOAL_CONVERT ? reach : MIN(reach, REACH_KNOWN);
    const bool holds = trace_holds(trace, search);
    search->reach = reach;
    return holds;
}

/* True if the outcome is known: the answer then has a result, or an error. */
static bool recall(struct run *run, struct answer *answer)
{
    struct job *job = run->job;
    CLEANUP(result_list_deinit) result_list results = {0};
    CLEANUP(buffer_deinit) struct buffer trace = {0};
    if (job->is_upload)
        return false;
    cache_find(job->service->cache, job->image.identity, run->variant, &results);
    VECTOR_EACH (result, &results) {
        if (still_holds(run, result_facts(*result)->trace)) {
            answer_take(answer, result_retain(*result));
            return true;
        }
    }
    if (failures_find(&job->service->failures, run->ticket.key, &trace, &answer->error) &&
        still_holds(run, buffer_span(&trace))) {
        answer->is_logged = true;
        return true;
    }
    restart_search(run);
    return false;
}

static void watch(struct run *run, const struct found *file)
{
    if (run->watched_count < MAX_WATCHED)
        run->watched[run->watched_count++] =
            (struct watched){fcntl(file->descriptor, F_DUPFD_CLOEXEC, 0), file->status};
}

/* The change time is left out, because a file that was renamed over still holds its bytes. */
static bool stop_watching(struct run *run)
{
    bool is_same = true;
    while (run->watched_count) {
        struct watched *file = &run->watched[--run->watched_count];
        struct stat now = file->status;
        fstat(file->descriptor, &now);
        is_same &= now.st_size == file->status.st_size && now.st_mtime == file->status.st_mtime &&
                   now.st_mtim.tv_nsec == file->status.st_mtim.tv_nsec;
        close_descriptor(&file->descriptor);
    }
    return is_same;
}

static bool find_companion(void *context, const struct companion_request *request,
                           struct input_file *file)
{
    struct run *run = context;
    struct binary found;
    if (run->trace.size > MAX_TRACE_SIZE)
        return false;
    const bool is_found = search_find(&run->job->search, request, &found);
    trace_add(&run->trace, request, is_found ? found.identity : "");
    if (is_found) {
        watch(run, &found.file);
        binary_as_input(&found, file);
    }
    return is_found;
}

static void pause_turn(void *context)
{
    struct run *run = context;
    queue_pause(&run->job->service->queue, &run->ticket);
}

static void resume_turn(void *context)
{
    struct run *run = context;
    queue_await_turn(&run->job->service->queue, &run->ticket);
}

static bool goes_on(void *context, uint64_t done, uint64_t total)
{
    return service_goes_on(((struct run *)context)->job->service, done, total);
}

static bool run_worker(struct run *run, struct work *work, struct error *error)
{
    struct job *job = run->job;
    const struct slice_summary *slice = &job->image.slice;
    work->order.options = job->service->settings->output;
    work->order.input.modified = job->image.file.status.st_mtime;
    work->order.slice.id.size = slice->id.size;
    memcpy(work->order.slice.id.bytes, slice->id.bytes, slice->id.size);
    format_array(work->order.slice.arch, "%s", slice->arch);
    work->order.may_meet_zip = !slice->has_dwarf && job->service->discovery->scan;
    work->find = find_companion;
    work->find_context = run;
    const struct wait_hooks hooks = job->search.hooks;
    job->search.hooks = (struct wait_hooks){run, pause_turn, resume_turn, goes_on};
    watch(run, &job->image.file);
    const bool is_done = workers_run(&job->service->workers, work, error);
    job->search.hooks = hooks;
    job->has_changed = !stop_watching(run);
    if (job->has_changed)
        return fail(error, ERROR_SYSTEM, "%s: it, or its debug file, changed while it was read",
                    job->image.file.path);
    return is_done && (!run->trace.failed || fail_memory(error));
}

static bool store(struct run *run, struct work *work, struct answer *answer)
{
    struct job *job = run->job;
    struct build_id id;
    char source[PATH_MAX];
    if (!check_gsym(job->service, work->output, &id, &answer->error) ||
        (job->image.slice.id.size && !build_id_equal(&id, &job->image.slice.id)))
        return fail(&answer->error, ERROR_CRASHED, "%s: the worker's result is malformed",
                    job->image.file.path);
    /* Refused candidates stay out: they are not in the trace, so another reader may not see them.
     */
    report_json_warn(work->report, WARNING_FAILED_REQUEST, job->search.failed_requests,
                     job->search.failure.message);
    CLEANUP(free_string) char *report = json_dumps(work->report, JSON_COMPACT);
    const struct build_id_text digits = build_id_format(&id);
    format_array(source, "%s%s", job->search.view.prefix ?: "", job->image.file.path);
    const struct result_facts facts = {.identity = job->is_upload ? "" : job->image.identity,
                                       .variant = run->variant,
                                       .trace = buffer_span(&run->trace),
                                       .options = job->service->options,
                                       .build_id = digits.digits,
                                       .source = source,
                                       .report = report,
                                       .maker = job->owner ? job->uid : OPERATOR,
                                       .revision = CONVERTER_REVISION,
                                       .quality = work->quality,
                                       .size = work->size,
                                       .digest = work->digest};
    answer_take(answer, cache_put(job->service->cache, &facts, work->output));
    work->output = -1;
    return answer->result || fail_memory(&answer->error);
}

static bool convert(struct run *run, struct answer *answer)
{
    struct job *job = run->job;
    struct service *service = job->service;
    if (!queue_await_turn(&service->queue, &run->ticket))
        return fail(&answer->error, ERROR_SYSTEM, "gsymfs is stopping");
    CLEANUP(work_deinit) struct work work;
    const double start = clock_seconds();
    work_init(&work, WORK_CONVERT, job->image.file.descriptor, job->image.file.path);
    restart_search(run);
    const bool is_done = run_worker(run, &work, &answer->error) && store(run, &work, answer);
    const double seconds = clock_seconds() - start;
    service->counters.conversion_microseconds += (uint64_t)(seconds * MICROSECONDS);
    if (is_done) {
        CLEANUP(buffer_deinit) struct buffer size = {0};
        append_size(&size, work.size);
        service->counters.conversions++;
        log_outcome("%s: converted from %s in %.3f s: %s, %s", job->subject, job->search.debug,
                    seconds, quality_name(work.quality), buffer_string(&size));
        return true;
    }
    if (answer->error.kind != ERROR_SYSTEM)
        failures_add(&service->failures, run->ticket.key, buffer_span(&run->trace), &answer->error,
                     service->settings->sources.miss_ttl);
    answer->is_logged = false;
    answer_log_failure(service, job->subject, answer);
    return false;
}

static uint64_t key_of(const struct run *run)
{
    const struct job *job = run->job;
    const uint64_t seed =
        XXH3_64bits_withSeed(run->variant, strlen(run->variant), job->service->seed ^ job->owner);
    return job->is_upload ? 0 : XXH3_64bits_withSeed(job->image.identity, strlen(job->image.identity), seed) ?: 1;
}

/* A download's architecture is not known until it is fetched, and its ID says enough. */
static void describe_variant(struct run *run)
{
    const struct job *job = run->job;
    const struct slice_summary *slice = &job->image.slice;
    format_array(run->variant, "r%d %s %s %s %jx", CONVERTER_REVISION, job->service->options,
                 build_id_format(&slice->id).digits, job->image.is_download ? "" : slice->arch,
                 (uintmax_t)job->service->settings->output.max_debugdata);
}

bool job_produce(struct job *job, struct answer *answer)
{
    struct queue *queue = &job->service->queue;
    struct run run = {.job = job,
                      .ticket = {.uid = job->uid,
                                 .subject = job->subject,
                                 .is_public = !is_path_subject(job->subject)},
                      .log_size = job->search.log.size};
    describe_variant(&run);
    run.ticket.key = key_of(&run);
    result_release(&answer->result);
    while (!recall(&run, answer)) {
        if (job->goal != GOAL_CONVERT || job->image.file.descriptor < 0)
            return true;
        answer->has_waited = true;
        if (!queue_join(queue, &run.ticket))
            continue;
        /* Another job may have ended since the last look. */
        if (!recall(&run, answer))
            convert(&run, answer);
        queue_leave(queue, &run.ticket);
        break;
    }
    buffer_deinit(&run.trace);
    if (!answer->result)
        search_blame(&job->search, &answer->error);
    return answer->result != NULL;
}

bool run_in_turn(struct service *service, uint32_t uid, struct work *work, struct error *error)
{
    struct ticket ticket = {.uid = uid, .subject = work->order.input.path};
    queue_join(&service->queue, &ticket);
    const bool is_done = queue_await_turn(&service->queue, &ticket)
                             ? workers_run(&service->workers, work, error)
                             : fail(error, ERROR_SYSTEM, "gsymfs is stopping");
    queue_leave(&service->queue, &ticket);
    return is_done;
}

static bool read_slices(const struct work *work, slice_list *slices, struct error *error)
{
    for (uint64_t i = 0; i < MIN(work->size / sizeof(struct slice_summary), MAX_SLICES); i++) {
        uint8_t bytes[sizeof(struct slice_summary)];
        struct slice_summary slice;
        if (!read_all_at(work->output, bytes, sizeof bytes, i * sizeof bytes))
            return fail_errno(error, "cannot read the list");
        /* The flags come last. */
        for (size_t at = offsetof(struct slice_summary, is_macho); at < sizeof bytes; at++)
            bytes[at] &= 1;
        memcpy(&slice, bytes, sizeof slice);
        slice.id.size = MIN(slice.id.size, BUILD_ID_MAX_SIZE);
        slice.arch[sizeof slice.arch - 1] = 0;
        if (!vector_push(slices, slice))
            return fail_memory(error);
    }
    return true;
}

bool list_packed(struct service *service, uint32_t uid, const struct found *file,
                 slice_list *slices, struct error *error)
{
    CLEANUP(work_deinit) struct work work;
    work_init(&work, WORK_LIST, file->descriptor, file->path);
    return run_in_turn(service, uid, &work, error) && read_slices(&work, slices, error);
}

bool list_packed_at_once(struct service *service, const struct found *file, slice_list *slices)
{
    CLEANUP(work_deinit) struct work work;
    struct error ignored;
    struct timespec deadline;
    work_init(&work, WORK_LIST, file->descriptor, file->path);
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    if (pthread_mutex_timedlock(&service->listing_lock, &deadline) != 0)
        return false;
    const bool is_done = workers_run(&service->workers, &work, &ignored);
    pthread_mutex_unlock(&service->listing_lock);
    return is_done && read_slices(&work, slices, &ignored);
}
