#include "fs/resolve/jobs/jobs.h"

#include "convert/base/system.h"

static void run_job(void *context);

void jobs_init(struct jobs *jobs, struct budget *budget, struct threads *threads)
{
    *jobs = (struct jobs){.budget = budget,
                          .threads = threads,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .all = TAILQ_HEAD_INITIALIZER(jobs->all)};
}

/* The functions from here to run_job need the lock. */

static void set_called_off(struct job *job, bool is_called_off)
{
    job->is_called_off = is_called_off;
    budget_withdraw(job->jobs->budget, &job->share, is_called_off);
    pthread_cond_signal(&job->woken);
}

static void set_unattended(struct job *job, bool is_unattended)
{
    job->jobs->unattended -= job->is_unattended;
    job->is_unattended = is_unattended;
    job->jobs->unattended += is_unattended;
}

static void set_put_off(struct job *job, bool is_put_off)
{
    job->jobs->put_off -= job->is_put_off;
    job->is_put_off = is_put_off;
    job->jobs->put_off += is_put_off;
}

static void enlist(struct jobs *jobs, struct job *job)
{
    job->jobs = jobs;
    job->since = clock_seconds();
    share_init(&job->share, job->uid);
    pthread_cond_init(&job->woken, NULL);
    TAILQ_INSERT_TAIL(&jobs->all, job, link);
    set_called_off(job, jobs->is_closed);
}

/* Gives a thread to a job that is put off. */
static bool start(struct job *job)
{
    if (job->jobs->is_closed || !threads_run(job->jobs->threads, run_job, job))
        return false;
    set_put_off(job, false);
    return true;
}

static void resume_put_off(struct jobs *jobs)
{
    struct job *job = NULL;
    TAILQ_FOREACH (job, &jobs->all, link) {
        if (jobs->put_off == 0 || jobs->unattended == MAX_UNATTENDED_JOBS)
            return;
        if (job->is_put_off && start(job))
            set_unattended(job, true);
    }
}

static void lose_last_waiter(struct job *job)
{
    if (job->jobs->unattended < MAX_UNATTENDED_JOBS)
        set_unattended(job, true);
    else
        set_called_off(job, true);
}

static void detach(struct waiter *waiter)
{
    LIST_REMOVE(waiter, link);
    waiter->job->waiter_count--;
    waiter->job = NULL;
}

/* Runs it until it has an outcome that somebody may want. False if it is put off instead. */
static bool run_while_wanted(struct job *job)
{
    struct jobs *jobs = job->jobs;
    for (;;) {
        if (!job->is_called_off || job->waiter_count || job->is_unattended)
            set_called_off(job, jobs->is_closed);
        job->was_cut_short = false;
        pthread_mutex_unlock(&jobs->lock);
        job->run(job);
        pthread_mutex_lock(&jobs->lock);
        if (!job->is_called_off || jobs->is_closed)
            return true;
        if (job->waiter_count == 0 && !job->is_unattended)
            return jobs->put_off >= MAX_PUT_OFF_JOBS;
    }
}

static void run_job(void *context)
{
    struct job *job = context;
    struct jobs *jobs = job->jobs;
    pthread_mutex_lock(&jobs->lock);
    const bool has_ended = run_while_wanted(job);
    if (has_ended)
        TAILQ_REMOVE(&jobs->all, job, link);
    set_put_off(job, !has_ended);
    set_unattended(job, false);
    resume_put_off(jobs);
    /* Nobody can join any more, and those that are left are taken off before any is finished. */
    struct waiter *waiter = has_ended ? LIST_FIRST(&job->waiters) : NULL;
    for (struct waiter *each = waiter; each; each = LIST_NEXT(each, link))
        each->job = NULL;
    pthread_mutex_unlock(&jobs->lock);
    while (waiter) {
        struct waiter *next = LIST_NEXT(waiter, link);
        waiter->finish(waiter, job);
        waiter = next;
    }
    if (has_ended)
        job->destroy(job);
}

static struct job *find_by_key(const struct jobs *jobs, uint64_t key)
{
    struct job *job = NULL;
    TAILQ_FOREACH (job, &jobs->all, link)
        if (key && job->key == key)
            return job;
    return NULL;
}

static void attach(struct job *job, struct waiter *waiter)
{
    LIST_INSERT_HEAD(&job->waiters, waiter, link);
    job->waiter_count++;
    waiter->job = job;
    /* Otherwise a user could hold up an ID by asking for it at the end of a flood. */
    budget_lend(job->jobs->budget, &job->share, waiter->uid);
    set_unattended(job, false);
    resume_put_off(job->jobs);
}

void jobs_join(struct jobs *jobs, struct job *job, struct waiter *waiter)
{
    pthread_mutex_lock(&jobs->lock);
    struct job *earlier = find_by_key(jobs, job->key);
    struct job *joined = earlier ?: job;
    if (!earlier) {
        enlist(jobs, job);
        set_put_off(job, true);
    }
    const bool has_joined = !waiter->has_left && (!joined->is_put_off || start(joined));
    if (has_joined)
        attach(joined, waiter);
    const bool is_kept = has_joined && !earlier;
    if (!earlier && !is_kept) {
        set_put_off(job, false);
        TAILQ_REMOVE(&jobs->all, job, link);
    }
    pthread_mutex_unlock(&jobs->lock);
    if (!is_kept)
        job->destroy(job);
    if (!has_joined)
        waiter->finish(waiter, NULL);
}

bool jobs_leave(struct jobs *jobs, struct waiter *waiter)
{
    pthread_mutex_lock(&jobs->lock);
    struct job *job = waiter->job;
    waiter->has_left = true;
    if (job)
        detach(waiter);
    if (job && job->waiter_count == 0)
        lose_last_waiter(job);
    pthread_mutex_unlock(&jobs->lock);
    return job != NULL;
}

void jobs_close(struct jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    jobs->is_closed = true;
    for (struct job *job = TAILQ_FIRST(&jobs->all), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        set_called_off(job, true);
        if (job->is_put_off) {
            set_put_off(job, false);
            TAILQ_REMOVE(&jobs->all, job, link);
            job->destroy(job);
        }
    }
    pthread_mutex_unlock(&jobs->lock);
}

void job_begin(struct jobs *jobs, struct job *job)
{
    pthread_mutex_lock(&jobs->lock);
    job->waiter_count = 1;
    enlist(jobs, job);
    pthread_mutex_unlock(&jobs->lock);
}

void job_end(struct job *job)
{
    pthread_mutex_lock(&job->jobs->lock);
    TAILQ_REMOVE(&job->jobs->all, job, link);
    pthread_mutex_unlock(&job->jobs->lock);
}

static struct job *holder_of(const struct jobs *jobs, uint64_t claim)
{
    struct job *job = NULL;
    TAILQ_FOREACH (job, &jobs->all, link)
        if (job->claim == claim && !job->is_following)
            return job;
    return NULL;
}

bool job_claim(struct job *job, uint64_t claim)
{
    struct jobs *jobs = job->jobs;
    pthread_mutex_lock(&jobs->lock);
    struct job *holder = holder_of(jobs, claim);
    job->claim = claim;
    if (holder) {
        budget_lend(jobs->budget, &holder->share, job->uid);
        job->is_following = true;
        while (job->claim && !job->is_called_off)
            pthread_cond_wait(&job->woken, &jobs->lock);
        job->is_following = false;
        job->claim = 0;
    }
    pthread_mutex_unlock(&jobs->lock);
    return !holder;
}

void job_release_claim(struct job *job)
{
    struct jobs *jobs = job->jobs;
    struct job *other = NULL;
    pthread_mutex_lock(&jobs->lock);
    const uint64_t claim = job->claim;
    TAILQ_FOREACH (other, &jobs->all, link) {
        if (claim && other->claim == claim) {
            other->claim = 0;
            pthread_cond_signal(&other->woken);
        }
    }
    pthread_mutex_unlock(&jobs->lock);
}

static void begin_wait(void *context)
{
    struct job *job = context;
    if (job->share.state == SHARE_RUNNING)
        budget_pause(job->jobs->budget, &job->share);
    job->is_waiting = true;
}

static void end_wait(void *context)
{
    struct job *job = context;
    job->is_waiting = false;
    if (job->share.state == SHARE_PAUSED && !budget_start(job->jobs->budget, &job->share, 0))
        job->was_cut_short = true;
}

static bool is_still_wanted(void *context, uint64_t done, uint64_t total)
{
    struct job *job = context;
    if (!job->is_called_off && wait_goes_on(&job->interest, done, total))
        return wait_goes_on(&job->jobs->progress, done, total);
    job->was_cut_short = true;
    return false;
}

struct wait_hooks job_wait_hooks(struct job *job)
{
    if (!job)
        return (struct wait_hooks){0};
    return (struct wait_hooks){job, begin_wait, end_wait, is_still_wanted};
}

bool job_goes_on(const struct job *job, struct error *error)
{
    return !job->is_called_off || fail(error, ERROR_SYSTEM, "gsymfs is stopping");
}

void jobs_visit(struct jobs *jobs, void (*visit)(void *context, const struct job *job),
                void *context)
{
    const struct job *job = NULL;
    pthread_mutex_lock(&jobs->lock);
    TAILQ_FOREACH (job, &jobs->all, link)
        visit(context, job);
    pthread_mutex_unlock(&jobs->lock);
}

const char *job_activity(const struct job *job)
{
    if (job->is_put_off)
        return "put off";
    if (job->is_waiting)
        return "waiting for a server";
    if (job->is_following)
        return "waiting for another job";
    const enum share_state state = job->share.state;
    if (state == SHARE_IDLE)
        return "starting";
    return state == SHARE_RUNNING ? "running" : "queued";
}
