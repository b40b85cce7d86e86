#include "fs/http/waiting.h"

#include "convert/base/system.h"
#include "convert/report/image_json.h"
#include "fs/resolve/common/discretion.h"

/* Of one request's jobs at a time. Each has a thread. */
enum { MAX_PENDING = 8 };

struct waiting {
    struct api *api;
    const struct exchange *exchange;
    pthread_mutex_t lock;
    pthread_cond_t finished;
    size_t pending;
};

void wanted_deinit(struct wanted *wanted)
{
    result_release(&wanted->outcome.result);
    free(wanted->cause);
    wanted->cause = NULL;
}

static struct wish wish_for(struct api *api, const struct wanted *wanted,
                            const struct build_id_text *id)
{
    return (struct wish){
        .caller = &api->reader, .kind = wanted->kind, .subject = id->digits, .omits_places = true};
}

static void count_end(struct wanted *wanted)
{
    struct waiting *waiting = wanted->waiting;
    pthread_mutex_lock(&waiting->lock);
    waiting->pending--;
    pthread_cond_signal(&waiting->finished);
    pthread_mutex_unlock(&waiting->lock);
}

static void finish(struct wish_waiter *waiter, struct outcome *outcome)
{
    struct wanted *wanted = (struct wanted *)waiter;
    wanted->cause = outcome->cause ? strdup(outcome->cause) : NULL;
    if (wanted->cause)
        hide_folders(wanted->cause);
    wanted->outcome = *outcome;
    wanted->outcome.cause = wanted->cause ?: "the server lacks memory or descriptors";
    count_end(wanted);
}

static void start(struct waiting *waiting, struct wanted *wanted)
{
    const struct build_id_text id = build_id_format(&wanted->id);
    const struct wish wish = wish_for(waiting->api, wanted, &id);
    const struct outcome tried = wanted->outcome;
    wanted_deinit(wanted);
    wanted->waiter = (struct wish_waiter){.finish = finish};
    wanted->waiting = waiting;
    pthread_mutex_lock(&waiting->lock);
    waiting->pending++;
    pthread_mutex_unlock(&waiting->lock);
    wish_wait(waiting->api->resolver, &wish, &tried, &wanted->waiter);
}

static bool await_at_most(struct waiting *waiting, size_t pending, struct error *error)
{
    bool goes_on = true;
    pthread_mutex_lock(&waiting->lock);
    while (waiting->pending > pending && (goes_on = exchange_goes_on(waiting->exchange, error)))
        condition_wait_until(&waiting->finished, &waiting->lock, clock_seconds() + WAIT_POLL);
    pthread_mutex_unlock(&waiting->lock);
    return goes_on;
}

/* A waiter that cannot leave any more is being finished. */
static void leave_all(struct waiting *waiting, struct wanted *list, size_t count)
{
    for (struct wanted *wanted = list; wanted < list + count; wanted++)
        if (wanted->waiting && wish_leave(waiting->api->resolver, &wanted->waiter))
            count_end(wanted);
    pthread_mutex_lock(&waiting->lock);
    while (waiting->pending)
        pthread_cond_wait(&waiting->finished, &waiting->lock);
    pthread_mutex_unlock(&waiting->lock);
}

/* A job that began before the request may have asked the store before another replica's upload. */
static bool needs_job(const struct wanted *wanted, double stale)
{
    const struct outcome *outcome = &wanted->outcome;
    if (!wanted->waiting)
        return !outcome->result;
    const bool may_be_stale = outcome->began < stale && !wanted->takes_any_job;
    const bool is_lesser =
        wanted->kind == ENTRY_GSYM && outcome->result && !is_full(outcome->result);
    return may_be_stale && (is_lesser || outcome->error == ERROR_NOT_FOUND);
}

static bool run_jobs(struct waiting *waiting, struct wanted *list, size_t count, double stale,
                     struct error *error)
{
    for (struct wanted *wanted = list; wanted < list + count; wanted++) {
        if (!needs_job(wanted, stale))
            continue;
        if (!await_at_most(waiting, MAX_PENDING - 1, error))
            return false;
        start(waiting, wanted);
    }
    return await_at_most(waiting, 0, error);
}

static bool await_rest(struct api *api, const struct exchange *exchange, struct wanted *list,
                       size_t count, struct error *error)
{
    struct waiting waiting = {api, exchange, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                              0};
    const double asked = clock_seconds();
    const bool has_replicas = api->resolver->discovery->remote.is_configured;
    if (run_jobs(&waiting, list, count, 0, error) &&
        (!has_replicas || run_jobs(&waiting, list, count, asked, error)))
        return true;
    leave_all(&waiting, list, count);
    return false;
}

bool await_files(struct api *api, const struct exchange *exchange, struct wanted *list,
                 size_t count, struct error *error)
{
    bool are_at_hand = true;
    for (struct wanted *wanted = list; wanted < list + count; wanted++) {
        const struct build_id_text id = build_id_format(&wanted->id);
        const struct wish wish = wish_for(api, wanted, &id);
        are_at_hand &= wish_try(api->resolver, &wish, &wanted->outcome);
    }
    if (!are_at_hand && !await_rest(api, exchange, list, count, error))
        return false;
    for (const struct wanted *wanted = list; wanted < list + count; wanted++) {
        const struct build_id_text id = build_id_format(&wanted->id);
        const struct wish wish = wish_for(api, wanted, &id);
        if (wanted->outcome.result || !wanted->is_unrecorded)
            wish_record(api->resolver, &wish, &wanted->outcome);
    }
    return true;
}

bool await_record(struct api *api, const struct exchange *exchange, struct wanted *report,
                  struct image *record, struct error *error)
{
    struct outcome *outcome = &report->outcome;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (!await_files(api, exchange, report, 1, error))
        return false;
    if (outcome->lacks_offsets_for_now) {
        result_release(&outcome->result);
        outcome->error = ERROR_UNREACHABLE;
    }
    if (!outcome->result)
        return true;
    if (!load_result(outcome->result, &text, error))
        return false;
    image_deinit(record);
    image_from_text(record, buffer_string(&text));
    return true;
}

enum http_status status_of_lack(enum error_kind kind)
{
    if (is_passing(kind))
        return HTTP_UNAVAILABLE;
    return kind == ERROR_NOT_FOUND || kind == ERROR_AMBIGUOUS ? status_of(kind) : HTTP_UNUSABLE;
}
