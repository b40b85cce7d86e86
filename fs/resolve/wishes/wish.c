#include "fs/resolve/wishes/wish.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/resolve/resolve.h"
#include "fs/resolve/results/record.h"
#include "fs/resolve/visits.h"
#include "fs/resolve/wishes/explain.h"
#include "fs/resolve/wishes/status.h"

#include <sys/mman.h>
#include <xxhash.h>

static struct outcome outcome_of_text(struct resolver *resolver, const struct buffer *text)
{
    int file = memfd_create("text", MFD_CLOEXEC);
    if (text->failed || !write_all(file, text->data, text->size))
        close_descriptor(&file);
    const struct result_facts facts = {.size = text->size};
    struct result *result = file < 0 ? NULL : cache_wrap(resolver->cache, &facts, file);
    return (struct outcome){.error = result ? ERROR_NONE : ERROR_SYSTEM, .result = result};
}

static struct outcome outcome_of_report(const struct query *query, const struct answer *answer)
{
    json_auto_t *report = report_of_answer(answer);
    fleet_offer(query->resolver, query->subject, answer->result, answer->has_waited);
    if (!is_path_subject(query->subject))
        fleet_describe(query->resolver, answer->result, report);
    CLEANUP(free_string) char *line = json_dumps(report, JSON_ENSURE_ASCII);
    if (!line)
        return (struct outcome){.error = ERROR_SYSTEM};
    CLEANUP(buffer_deinit) struct buffer text = {0};
    buffer_printf(&text, "%s\n", line);
    return outcome_of_text(query->resolver, &text);
}

static struct outcome outcome_of_dump(const struct query *query, struct result *result)
{
    struct resolver *resolver = query->resolver;
    struct error error;
    CLEANUP(close_descriptor) int file = copy_result(result, &error);
    CLEANUP(work_deinit) struct work work;
    work_init(&work, WORK_DUMP, file, query->subject);
    work.job = query->job;
    if (file < 0 || !workers_run(&resolver->workers, &work, &error))
        return (struct outcome){.error = error.kind};
    const struct result_facts facts = {.size = work.size};
    struct result *text = cache_wrap(resolver->cache, &facts, work.output);
    work.output = -1;
    return (struct outcome){.error = text ? ERROR_NONE : ERROR_SYSTEM, .result = text};
}

/* Takes the answer's result. */
static struct outcome outcome_of_answer(struct answer *answer)
{
    struct outcome outcome = {
        .result = answer->result, .id = answer->id, .has_waited = answer->has_waited};
    if (!answer->result)
        outcome.error = answer->error.kind ?: ERROR_SYSTEM;
    answer->result = NULL;
    return outcome;
}

static struct outcome outcome_of_existence(bool is_found, const struct answer *answer)
{
    const bool exists = is_found || exists_despite(&answer->error);
    return (struct outcome){.error = exists ? ERROR_NONE : answer->error.kind, .id = answer->id};
}

bool wish_try(struct resolver *resolver, const struct wish *wish, struct outcome *outcome)
{
    *outcome = (struct outcome){
        .result = wish->known ? cache_find_number(resolver->cache, wish->known) : NULL};
    if (outcome->result)
        return true;
    if (is_control_kind(wish->kind)) {
        CLEANUP(buffer_deinit) struct buffer text = {0};
        caller_identify(wish->caller);
        if (wish->kind == ENTRY_STATUS)
            describe_status(resolver, wish->caller, &text);
        else if (wish->kind == ENTRY_METRICS)
            describe_metrics(resolver, false, &text);
        else
            misses_describe(&resolver->misses, &text);
        *outcome = outcome_of_text(resolver, &text);
        return true;
    }
    CLEANUP(answer_deinit) struct answer answer;
    const bool is_found =
        peek(resolver, wish->caller, wish->subject, wish->kind == ENTRY_SMALL, &answer);
    const bool is_hit = is_found && answer.result && !answer.is_provisional;
    if (is_hit && is_kept_kind(wish->kind) && !wish->is_for_existence) {
        *outcome = outcome_of_answer(&answer);
        return true;
    }
    /* A job that is under way has already read a live image, so it is not joined. */
    outcome->input = answer.is_live ? ++resolver->live_requests : answer.input;
    return false;
}

/* A wish, as a job. */
struct task {
    struct job job;
    struct resolver *resolver;
    enum entry_kind kind;
    bool is_for_existence, omits_places;
    struct caller caller;
    struct outcome outcome;
    struct error failure;
    char subject[];
};

static enum offset_effort effort_for(enum entry_kind kind)
{
    if (kind == ENTRY_REPORT)
        return OFFSETS_ANYWHERE;
    return kind == ENTRY_INFO ? OFFSETS_AFTER_SCAN : OFFSETS_AT_HAND;
}

static void run_task(struct job *job)
{
    struct task *task = (struct task *)job;
    const struct query query = {.resolver = task->resolver,
                                .subject = task->subject,
                                .goal = task->is_for_existence ? GOAL_EXISTS : GOAL_CONVERT,
                                .caller = &task->caller,
                                .job = job,
                                .offset_effort = effort_for(task->kind),
                                .wants_log = task->kind == ENTRY_INFO && !task->omits_places,
                                .wants_small = task->kind == ENTRY_SMALL,
                                .wants_image =
                                    task->kind == ENTRY_INFO || task->kind == ENTRY_REPORT};
    CLEANUP(answer_deinit) struct answer answer;
    const bool is_found = resolve(&query, &answer);
    result_release(&task->outcome.result);
    error_set(&task->failure, answer.error.kind, "%s",
              is_found && !answer.lacks_offsets_for_now ? "" : answer.error.message);
    if (answer.gsym && !task->is_for_existence)
        fleet_offer(task->resolver, task->subject, answer.gsym, answer.has_waited);
    if (task->is_for_existence) {
        task->outcome = outcome_of_existence(is_found, &answer);
    } else if (task->kind == ENTRY_INFO) {
        CLEANUP(buffer_deinit) struct buffer text = {0};
        explain(&query, &answer, &text);
        task->outcome = outcome_of_text(task->resolver, &text);
    } else if (task->kind == ENTRY_REPORT && answer.result) {
        task->outcome = outcome_of_report(&query, &answer);
        task->outcome.lacks_offsets_for_now = answer.lacks_offsets_for_now;
    } else if (task->kind == ENTRY_DUMP && answer.result) {
        task->outcome = outcome_of_dump(&query, answer.result);
    } else {
        task->outcome = outcome_of_answer(&answer);
    }
}

static void destroy_task(struct job *job)
{
    struct task *task = (struct task *)job;
    result_release(&task->outcome.result);
    free(task);
}

static void finish_waiter(struct waiter *waiter, struct job *job)
{
    struct wish_waiter *owner = (struct wish_waiter *)waiter;
    struct outcome outcome = {.error = ERROR_BUSY, .cause = "no job could be started"};
    if (job) {
        const struct task *task = (const struct task *)job;
        outcome = task->outcome;
        outcome.cause = task->failure.message[0] ? task->failure.message : NULL;
        outcome.began = job->since;
    }
    if (outcome.result)
        result_retain(outcome.result);
    owner->finish(owner, &outcome);
}

/* A path's job is shared only between equal credentials, and while the path names the same file. */
static uint64_t key_of(const struct resolver *resolver, const struct wish *wish, uint64_t input)
{
    const struct caller *caller = wish->caller;
    uint64_t parts[] = {wish->kind,
                        wish->is_for_existence,
                        input,
                        0,
                        0,
                        0,
                        wish->kind == ENTRY_INFO && wish->omits_places};
    if (is_path_subject(wish->subject)) {
        parts[3] = caller_fingerprint(caller, resolver->seed);
        parts[4] = caller->has_same_root && !caller->is_this_daemon;
        parts[5] = caller->has_same_pids;
    }
    const uint64_t seed = XXH3_64bits_withSeed(parts, sizeof parts, resolver->seed);
    return XXH3_64bits_withSeed(wish->subject, strlen(wish->subject), seed) | 1;
}

void wish_wait(struct resolver *resolver, const struct wish *wish, const struct outcome *tried,
               struct wish_waiter *waiter)
{
    const size_t size = strlen(wish->subject) + 1;
    struct task *task = malloc(sizeof *task + size);
    waiter->waiter.uid = wish->caller->credentials.uid;
    waiter->waiter.finish = finish_waiter;
    if (!task) {
        finish_waiter(&waiter->waiter, NULL);
        return;
    }
    *task = (struct task){.job = {.key = key_of(resolver, wish, tried->input),
                                  .uid = wish->caller->credentials.uid,
                                  .subject = task->subject,
                                  .is_public = !is_path_subject(wish->subject),
                                  .run = run_task,
                                  .destroy = destroy_task},
                          .resolver = resolver,
                          .kind = wish->kind,
                          .is_for_existence = wish->is_for_existence,
                          .omits_places = wish->omits_places,
                          .caller = *wish->caller};
    memcpy(task->subject, wish->subject, size);
    jobs_join(&resolver->jobs, &task->job, &waiter->waiter);
}

bool wish_leave(struct resolver *resolver, struct wish_waiter *waiter)
{
    return jobs_leave(&resolver->jobs, &waiter->waiter);
}

/* Only an ID that was asked for as one: that of a path would tell others what the caller has. */
static void update_misses(struct resolver *resolver, const struct wish *wish,
                          const struct outcome *outcome)
{
    struct build_id id;
    if (is_path_subject(wish->subject) || !build_id_parse(&id, text_of(wish->subject)))
        return;
    if (outcome->error == ERROR_NOT_FOUND)
        misses_add(&resolver->misses, &id);
    else if (outcome->result)
        misses_remove(&resolver->misses, &id);
}

void wish_record(struct resolver *resolver, const struct wish *wish, const struct outcome *outcome)
{
    struct counters *counters = &resolver->counters;
    if (outcome->error == ERROR_NOT_FOUND)
        counters->not_found++;
    if (wish->kind == ENTRY_GSYM || wish->kind == ENTRY_REPORT)
        update_misses(resolver, wish, outcome);
    if (wish->kind == ENTRY_SMALL && outcome->result)
        cache_touch(outcome->result);
    if (wish->kind != ENTRY_GSYM || !outcome->result)
        return;
    cache_touch(outcome->result);
    fleet_offer(resolver, wish->subject, outcome->result, outcome->has_waited);
    if (outcome->has_waited)
        counters->misses++;
    else
        counters->hits++;
}
