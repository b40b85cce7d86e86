/* Jobs, their budget and their threads. Each test forces the order of events that it is about. */
#include "convert/base/system.h"
#include "discovery/net/downloads.h"
#include "fs/resolve/jobs/jobs.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <semaphore.h>
#include <unistd.h>

enum { ROOT = 0, ALICE = 1000, BOB = 1001, PROCESSORS = 8, MEMORY = 100, PATIENCE = 60 };

/* For a state that another thread is bound to reach, and cannot leave until the test lets it. */
#define AWAIT(condition)                                                                           \
    for (const double limit = clock_seconds() + PATIENCE; !(condition); usleep(100))               \
    expect(clock_seconds() < limit && #condition)

/* Each test runs in a process of its own. */
static struct budget budget;
static struct threads threads;
static struct jobs jobs;

/* A job whose every run stops at `gate`, then does `step`; and the caller that asked for it. */
static struct probe {
    struct job job;
    struct waiter waiter;
    sem_t gate;
    void (*step)(struct probe *probe);
    atomic_int runs, steps, finishes, destroys;
    atomic_bool went_on, has_claim, holds_finish;
    struct job *_Atomic finished_by;
} probes[MAX_UNATTENDED_JOBS + 4];

static struct probe *const first = &probes[0], *const second = &probes[1];
static struct probe *const third = &probes[2], *const crowd = &probes[4];
static struct share shares[10];

static void run_probe(struct job *job)
{
    struct probe *probe = (struct probe *)job;
    struct error error;
    probe->runs++;
    sem_wait(&probe->gate);
    if (probe->step)
        probe->step(probe);
    probe->went_on = job_goes_on(job, &error);
    probe->steps++;
}

static void destroy_probe(struct job *job)
{
    ((struct probe *)job)->destroys++;
}

static void finish_probe(struct waiter *waiter, struct job *job)
{
    struct probe *probe = (struct probe *)((char *)waiter - offsetof(struct probe, waiter));
    expect(!job || ((struct probe *)job)->destroys == 0);
    probe->finished_by = job;
    probe->finishes++;
    if (probe->holds_finish)
        sem_wait(&probe->gate);
}

static void set_up(void)
{
    threads = THREADS_INITIAL;
    budget_init(&budget);
    budget_set_limits(&budget, 1, PROCESSORS, MEMORY);
    jobs_init(&jobs, &budget, &threads);
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        probes[i].job = (struct job){.uid = ALICE, .run = run_probe, .destroy = destroy_probe};
        probes[i].waiter = (struct waiter){.uid = ALICE, .finish = finish_probe};
        sem_init(&probes[i].gate, 0, 0);
    }
    for (size_t i = 0; i < COUNT_OF(shares); i++)
        share_init(&shares[i], ALICE);
}

/* Lets everything end. Every job that was handed over is then destroyed exactly once. */
static void tear_down(void)
{
    jobs_close(&jobs);
    for (size_t i = 0; i < COUNT_OF(probes); i++)
        sem_post(&probes[i].gate);
    for (size_t i = 0; i < COUNT_OF(shares); i++)
        budget_withdraw(&budget, &shares[i], true);
    ck_assert(threads_close(&threads, clock_seconds() + PATIENCE));
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        expect(probes[i].destroys == (probes[i].job.subject != NULL));
        expect(probes[i].finishes <= 1);
    }
    ck_assert(TAILQ_EMPTY(&jobs.all) && jobs.unattended == 0 && jobs.put_off == 0);
    budget_deinit(&budget);
}

static void ask(struct probe *probe, uint64_t key)
{
    probe->job.key = key;
    probe->job.subject = "asked";
    jobs_join(&jobs, &probe->job, &probe->waiter);
}

static void ask_and_await_run(struct probe *probe, uint64_t key)
{
    ask(probe, key);
    AWAIT(probe->runs == 1);
}

static void let_end(struct probe *probe)
{
    sem_post(&probe->gate);
    AWAIT(probe->destroys);
}

static void fill_unattended(void)
{
    for (size_t i = 0; i < MAX_UNATTENDED_JOBS; i++) {
        ask_and_await_run(&crowd[i], 0);
        expect(jobs_leave(&jobs, &crowd[i].waiter) && !crowd[i].job.is_called_off);
    }
}

static void call_off(struct probe *probe)
{
    fill_unattended();
    ck_assert(jobs_leave(&jobs, &probe->waiter) && probe->job.is_called_off);
}

static void put_off(struct probe *probe, uint64_t key)
{
    ask_and_await_run(probe, key);
    call_off(probe);
    sem_post(&probe->gate);
    AWAIT(jobs.put_off == 1);
    ck_assert(!probe->went_on && !probe->destroys);
}

START_TEST(equal_keys_share_a_run_until_it_ends)
{
    ask_and_await_run(first, 7);
    ask(second, 7);
    ck_assert(second->destroys && !second->finishes);
    let_end(first);
    ck_assert(first->finished_by == &first->job && second->finished_by == &first->job);
    ck_assert(first->runs == 1 && second->runs == 0);
    ask_and_await_run(third, 7);
}
END_TEST

START_TEST(other_keys_and_no_key_share_nothing)
{
    const uint64_t keys[] = {0, 0, 7, 8};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        ask_and_await_run(&probes[i], keys[i]);
    let_end(second);
    ck_assert(second->finished_by == &second->job && !first->finishes);
}
END_TEST

START_TEST(waiter_that_left_before_joining_starts_nothing)
{
    ck_assert(!jobs_leave(&jobs, &first->waiter));
    ask(first, 7);
    ck_assert(first->finishes && !first->finished_by && first->destroys && !first->runs);
}
END_TEST

START_TEST(waiter_that_leaves_a_running_job_is_not_finished)
{
    ask_and_await_run(first, 7);
    ask(second, 7);
    ck_assert(jobs_leave(&jobs, &first->waiter));
    let_end(first);
    ck_assert(first->went_on && !first->finishes && second->finishes);
}
END_TEST

START_TEST(waiter_cannot_leave_once_its_job_has_ended)
{
    ask_and_await_run(first, 7);
    second->holds_finish = true;
    ask(second, 7);
    sem_post(&first->gate);
    AWAIT(second->finishes);
    ck_assert(!first->finishes);
    ck_assert(!jobs_leave(&jobs, &first->waiter) && !jobs_leave(&jobs, &second->waiter));
    sem_post(&second->gate);
    AWAIT(first->destroys);
    ck_assert(first->finishes && !jobs_leave(&jobs, &first->waiter));
}
END_TEST

START_TEST(put_off_job_resumes_when_an_unattended_one_ends)
{
    put_off(first, 7);
    let_end(crowd);
    AWAIT(first->runs == 2);
    let_end(first);
    ck_assert(first->went_on && !first->finishes);
}
END_TEST

START_TEST(put_off_job_resumes_for_a_new_waiter)
{
    put_off(first, 7);
    ask(second, 7);
    let_end(first);
    ck_assert(first->runs == 2 && first->went_on && second->finished_by == &first->job);
}
END_TEST

START_TEST(waiter_never_gets_the_outcome_of_a_run_that_was_called_off)
{
    ask_and_await_run(first, 7);
    call_off(first);
    ask(second, 7);
    sem_post(&first->gate);
    AWAIT(first->runs == 2);
    ck_assert(!first->went_on && !second->finishes);
    let_end(first);
    ck_assert(first->went_on && second->finished_by == &first->job);
}
END_TEST

static void claim(struct probe *probe)
{
    probe->has_claim = job_claim(&probe->job, 5);
    if (!probe->has_claim)
        return;
    sem_wait(&probe->gate);
    job_release_claim(&probe->job);
}

static void hold_and_follow(void)
{
    first->step = second->step = third->step = claim;
    ask(first, 1);
    sem_post(&first->gate);
    AWAIT(first->has_claim);
    ask(second, 2);
    sem_post(&second->gate);
    AWAIT(second->job.is_following);
}

START_TEST(claim_is_free_once_a_holder_that_was_called_off_lets_go)
{
    hold_and_follow();
    call_off(first);
    ck_assert(second->job.is_following);
    sem_post(&first->gate);
    AWAIT(second->finishes);
    ck_assert(second->went_on && !second->has_claim);
    ask(third, 3);
    sem_post(&third->gate);
    AWAIT(third->has_claim);
}
END_TEST

START_TEST(follower_that_is_called_off_leaves_the_claim_with_its_holder)
{
    hold_and_follow();
    call_off(second);
    AWAIT(jobs.put_off == 1);
    ask(third, 3);
    sem_post(&third->gate);
    AWAIT(third->job.is_following);
}
END_TEST

static void take_slot(struct probe *probe)
{
    expect(!budget_start(&budget, &probe->job.share, 1));
    budget_stop(&budget, &probe->job.share);
}

START_TEST(closing_wakes_a_queued_job_and_starts_no_more)
{
    ck_assert(budget_start(&budget, &shares[0], 1));
    first->step = take_slot;
    ask(first, 1);
    sem_post(&first->gate);
    AWAIT(first->job.share.state == SHARE_QUEUED);
    put_off(second, 2);
    jobs_close(&jobs);
    ck_assert(second->destroys && second->runs == 1);
    AWAIT(first->finishes);
    ck_assert(!first->went_on && first->runs == 1);
    ask(third, 3);
    ck_assert(third->finishes && !third->finished_by && !third->runs);
}
END_TEST

struct start {
    struct share *share;
    uint64_t bytes;
};

static void start_share(void *context)
{
    const struct start start = *(struct start *)context;
    free(context);
    budget_start(&budget, start.share, start.bytes);
}

/* Asks on another thread, and waits until the share is in the queue. */
static void enqueue(struct share *share, uint64_t bytes)
{
    struct start *start = malloc(sizeof *start);
    *start = (struct start){share, bytes};
    ck_assert(threads_run(&threads, start_share, start));
    AWAIT(share->state == SHARE_QUEUED);
    pthread_mutex_lock(&budget.lock);
    ck_assert_int_eq(share->state, SHARE_QUEUED);
    pthread_mutex_unlock(&budget.lock);
}

START_TEST(slot_goes_to_the_user_who_has_gone_longest_without)
{
    const uint32_t users[] = {ROOT, ROOT, ROOT, ALICE, ALICE, BOB};
    const size_t order[] = {0, 3, 5, 1, 4, 2};
    for (size_t i = 0; i < COUNT_OF(users); i++)
        shares[i].uid = users[i];
    ck_assert(budget_start(&budget, &shares[0], 1));
    for (size_t i = 1; i < COUNT_OF(users); i++)
        enqueue(&shares[i], 1);
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        ck_assert(shares[order[i]].state == SHARE_RUNNING && budget.counts[SHARE_RUNNING] == 1);
        budget_withdraw(&budget, &shares[order[i]], true);
        budget_stop(&budget, &shares[order[i]]);
    }
}
END_TEST

START_TEST(share_that_is_lent_to_another_user_starts_as_theirs_would)
{
    budget.slots = 2;
    ck_assert(budget_start(&budget, &shares[0], 60));
    enqueue(&shares[1], 60);
    enqueue(&shares[2], 10);
    budget_lend(&budget, &shares[2], BOB);
    ck_assert(shares[2].state == SHARE_RUNNING && shares[1].state == SHARE_QUEUED);
}
END_TEST

START_TEST(threads_are_shared_out_among_those_who_want_them)
{
    const uint32_t expected[] = {8, 4, 2, 2, 1, 1, 1, 1, 1};
    budget.slots = COUNT_OF(expected);
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        ck_assert(budget_start(&budget, &shares[i], 1));
        ck_assert_uint_eq(shares[i].threads, expected[i]);
    }
}
END_TEST

START_TEST(share_waits_for_memory_and_is_not_overtaken)
{
    budget.slots = 4;
    ck_assert(budget_start(&budget, &shares[0], 10));
    ck_assert_int_eq(budget_measure(&budget, &shares[0], 60), MEMORY_FITS);
    enqueue(&shares[1], 2 * MEMORY);
    enqueue(&shares[2], 1);
    budget_stop(&budget, &shares[0]);
    ck_assert(shares[1].state == SHARE_RUNNING && shares[2].state == SHARE_QUEUED);
}
END_TEST

START_TEST(shares_that_both_outgrow_the_memory_go_one_at_a_time)
{
    budget.slots = 2;
    ck_assert(budget_start(&budget, &shares[0], 10) && budget_start(&budget, &shares[1], 40));
    ck_assert(budget_start(&budget, &shares[0], 60));
    ck_assert_int_eq(budget_measure(&budget, &shares[0], 50), MEMORY_FITS);
    enqueue(&shares[0], 70);
    ck_assert(budget_start(&budget, &shares[1], 70));
    ck_assert_int_eq(shares[0].state, SHARE_QUEUED);
    budget_stop(&budget, &shares[1]);
    ck_assert_int_eq(shares[0].state, SHARE_RUNNING);
}
END_TEST

START_TEST(largest_of_a_crowd_is_ended_and_then_runs_alone)
{
    budget.slots = 2;
    ck_assert(budget_start(&budget, &shares[0], 1) && budget_start(&budget, &shares[1], 1));
    ck_assert_int_eq(budget_measure(&budget, &shares[0], 60), MEMORY_FITS);
    ck_assert_int_eq(budget_measure(&budget, &shares[1], 50), MEMORY_FITS);
    ck_assert_int_eq(budget_measure(&budget, &shares[0], 60), MEMORY_CROWDED);
    budget_stop(&budget, &shares[0]);
    enqueue(&shares[0], 1);
    budget_stop(&budget, &shares[1]);
    enqueue(&shares[2], 1);
    ck_assert_int_eq(budget_measure(&budget, &shares[0], MEMORY), MEMORY_FITS);
    ck_assert_int_eq(budget_measure(&budget, &shares[0], MEMORY + 1), MEMORY_EXCEEDED);
}
END_TEST

START_TEST(memory_of_a_paused_share_never_makes_another_too_large)
{
    ck_assert(budget_start(&budget, &shares[0], 1));
    ck_assert_int_eq(budget_measure(&budget, &shares[0], 90), MEMORY_FITS);
    budget_pause(&budget, &shares[0]);
    for (int attempt = 0; attempt < 2; attempt++) {
        ck_assert(budget_start(&budget, &shares[1], 1));
        ck_assert_int_eq(budget_measure(&budget, &shares[1], 20), MEMORY_CROWDED);
        budget_stop(&budget, &shares[1]);
    }
}
END_TEST

START_TEST(only_eight_shares_pause_for_each_slot)
{
    for (size_t i = 0; i <= 8; i++) {
        ck_assert(budget_start(&budget, &shares[i], 1));
        budget_pause(&budget, &shares[i]);
        ck_assert_int_eq(shares[i].state, i < 8 ? SHARE_PAUSED : SHARE_RUNNING);
    }
    enqueue(&shares[0], 0);
    budget_pause(&budget, &shares[8]);
    ck_assert(shares[8].state == SHARE_PAUSED && shares[0].state == SHARE_RUNNING);
}
END_TEST

static void stop_at_gate(void *context)
{
    run_probe(context);
}

static void discard(void *context)
{
    struct probe *probe = context;
    expect(probe->steps == probe->runs);
    probe->finishes++;
}

START_TEST(overdue_tasks_are_discarded_when_they_end_and_only_four_run)
{
    static _Atomic uint32_t overdue;
    for (size_t i = 0; i < 4; i++)
        ck_assert(!threads_run_within(&threads, 0, &overdue, stop_at_gate, discard, &crowd[i]));
    ck_assert(!threads_run_within(&threads, PATIENCE, &overdue, stop_at_gate, discard, first));
    ck_assert(first->finishes && !first->runs && !crowd->finishes);
    sem_post(&crowd->gate);
    AWAIT(crowd->finishes);
    sem_post(&second->gate);
    ck_assert(threads_run_within(&threads, PATIENCE, &overdue, stop_at_gate, discard, second));
    ck_assert(second->steps && !second->finishes);
    ck_assert(!threads_close(&threads, clock_seconds()));
    ck_assert(!threads_run(&threads, stop_at_gate, third));
}
END_TEST

static pthread_key_t library_state;

static void end_slowly(void *ends)
{
    usleep(100000);
    ++*(_Atomic int *)ends;
}

static void leave_state(void *ends)
{
    pthread_setspecific(library_state, ends);
}

START_TEST(closing_waits_for_the_destructors_of_a_thread)
{
    static _Atomic int ends;
    struct threads own = THREADS_INITIAL;
    ck_assert_int_eq(pthread_key_create(&library_state, end_slowly), 0);
    ck_assert(threads_run(&own, leave_state, &ends));
    ck_assert(threads_close(&own, clock_seconds() + PATIENCE));
    ck_assert_int_eq(ends, 1);
}
END_TEST

/* One caller of downloads_get. Its fetch stops at the gate, and so may the start of its wait. */
struct getter {
    struct downloads *downloads;
    sem_t *gate;
    enum error_kind failure;
    bool stops_at_begin;
    atomic_bool has_begun, is_waiting, is_fetching, gives_up, has_ended;
    bool is_found;
    struct error error;
};

static bool fetch(void *context, struct download *download, struct error *error)
{
    struct getter *getter = context;
    getter->is_fetching = true;
    sem_wait(getter->gate);
    if (getter->failure) {
        error_set(error, getter->failure, "no file");
        return false;
    }
    download->descriptor = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return true;
}

static void begin_getting(void *context)
{
    struct getter *getter = context;
    getter->has_begun = true;
    if (getter->stops_at_begin)
        sem_wait(getter->gate);
}

static bool keeps_getting(void *context, uint64_t done, uint64_t total)
{
    struct getter *getter = context;
    getter->is_waiting = done == total;
    return !getter->gives_up;
}

static void get(void *context)
{
    struct getter *getter = context;
    const struct wait_hooks hooks = {getter, begin_getting, NULL, keeps_getting};
    struct download_request request = {
        .name = "file", .may_wait = true, .hooks = &hooks, .fetch = fetch, .context = getter};
    struct download download = {.descriptor = -1};
    getter->is_found = downloads_get(getter->downloads, &request, &download, &getter->error);
    close_descriptor(&download.descriptor);
    getter->has_ended = true;
}

/* The first round has the fetching thread give up, and the second has the server fail. */
START_TEST(waiting_thread_fetches_only_if_the_fetching_one_gave_up)
{
    const bool gives_up = _i == 0;
    struct downloads *downloads = downloads_create(PATIENCE);
    struct getter one = {
        .downloads = downloads, .gate = &first->gate, .failure = ERROR_UNREACHABLE};
    struct getter other = {.downloads = downloads, .gate = &second->gate};
    ck_assert(threads_run(&threads, get, &one));
    AWAIT(one.is_fetching);
    ck_assert(threads_run(&threads, get, &other));
    AWAIT(other.is_waiting);
    one.gives_up = gives_up;
    sem_post(other.gate);
    sem_post(one.gate);
    AWAIT(one.has_ended && other.has_ended);
    ck_assert(!one.is_found && other.is_fetching == gives_up && other.is_found == gives_up);
    downloads_destroy(downloads);
}
END_TEST

START_TEST(miss_that_comes_as_a_wait_begins_is_not_asked_for_again)
{
    struct downloads *downloads = downloads_create(PATIENCE);
    struct getter one = {.downloads = downloads, .gate = &first->gate, .failure = ERROR_NOT_FOUND};
    struct getter late = {.downloads = downloads, .gate = &second->gate, .stops_at_begin = true};
    ck_assert(threads_run(&threads, get, &late));
    AWAIT(late.has_begun);
    sem_post(one.gate);
    get(&one);
    sem_post(late.gate);
    AWAIT(late.has_ended || late.is_fetching);
    ck_assert(!late.is_fetching && late.error.kind == ERROR_NOT_FOUND);
    downloads_destroy(downloads);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, equal_keys_share_a_run_until_it_ends);
    tcase_add_test(tests, other_keys_and_no_key_share_nothing);
    tcase_add_test(tests, waiter_that_left_before_joining_starts_nothing);
    tcase_add_test(tests, waiter_that_leaves_a_running_job_is_not_finished);
    tcase_add_test(tests, waiter_cannot_leave_once_its_job_has_ended);
    tcase_add_test(tests, put_off_job_resumes_when_an_unattended_one_ends);
    tcase_add_test(tests, put_off_job_resumes_for_a_new_waiter);
    tcase_add_test(tests, waiter_never_gets_the_outcome_of_a_run_that_was_called_off);
    tcase_add_test(tests, claim_is_free_once_a_holder_that_was_called_off_lets_go);
    tcase_add_test(tests, follower_that_is_called_off_leaves_the_claim_with_its_holder);
    tcase_add_test(tests, closing_wakes_a_queued_job_and_starts_no_more);
    tcase_add_test(tests, slot_goes_to_the_user_who_has_gone_longest_without);
    tcase_add_test(tests, share_that_is_lent_to_another_user_starts_as_theirs_would);
    tcase_add_test(tests, threads_are_shared_out_among_those_who_want_them);
    tcase_add_test(tests, share_waits_for_memory_and_is_not_overtaken);
    tcase_add_test(tests, shares_that_both_outgrow_the_memory_go_one_at_a_time);
    tcase_add_test(tests, largest_of_a_crowd_is_ended_and_then_runs_alone);
    tcase_add_test(tests, memory_of_a_paused_share_never_makes_another_too_large);
    tcase_add_test(tests, only_eight_shares_pause_for_each_slot);
    tcase_add_test(tests, overdue_tasks_are_discarded_when_they_end_and_only_four_run);
    tcase_add_test(tests, closing_waits_for_the_destructors_of_a_thread);
    tcase_add_loop_test(tests, waiting_thread_fetches_only_if_the_fetching_one_gave_up, 0, 2);
    tcase_add_test(tests, miss_that_comes_as_a_wait_begins_is_not_asked_for_again);
}
