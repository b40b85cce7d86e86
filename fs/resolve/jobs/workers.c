#include "fs/resolve/jobs/workers.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/resolve/common/helpers.h"
#include "fs/resolve/worker/work.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_REPORT_SIZE (64 * MIB)
#define DEFAULT_JOB_MEMORY (32 * GIB)

/* A first guess at a worker's memory, which is then measured this often. */
#define LEAST_WORKER_MEMORY (16 * MIB)
enum { MEMORY_FOR_EACH_INPUT_BYTE = 2, MEASURE_MILLISECONDS = 10 };

enum { MAX_REQUESTS = 1 << 20, DECIMAL = 10 };

/* The part of the memory that is left to the daemon and the kernel. */
enum { KEPT_BACK_DIVISOR = 4 };
#define MOST_KEPT_BACK GIB

struct worker {
    LIST_ENTRY(worker) link;
    pid_t process;
    int socket;
    double deadline, next_measure;
    bool is_late;
    enum memory_verdict memory;
};

/* Gives a budget that has no limits those of this process. */
static void limit_budget(struct workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    if (workers->budget->slots == 0) {
        const uint64_t memory = available_memory();
        budget_set_limits(workers->budget, job_limit(workers->settings), available_processors(),
                          memory - MIN(memory / KEPT_BACK_DIVISOR, MOST_KEPT_BACK));
    }
    pthread_mutex_unlock(&workers->lock);
}

bool workers_init(struct workers *workers, const struct service_settings *settings,
                  struct budget *budget, struct error *error)
{
    *workers = (struct workers){
        .settings = settings, .budget = budget, .program = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    /* A guest may find all that it needs in a mount or in the cache. */
    if (settings->is_guest)
        return true;
    limit_budget(workers);
    workers->program = open_helper(WORKER_NAME, error);
    return workers->program >= 0;
}

void workers_deinit(struct workers *workers)
{
    close_descriptor(&workers->program);
}

void workers_close(struct workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    workers->is_closed = true;
    for (const struct worker *worker = LIST_FIRST(&workers->live); worker;
         worker = LIST_NEXT(worker, link))
        kill(worker->process, SIGKILL);
    pthread_mutex_unlock(&workers->lock);
}

void workers_reap_strays(struct workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    for (;;) {
        siginfo_t child = {0};
        waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT);
        const struct worker *worker = LIST_FIRST(&workers->live);
        while (worker && worker->process != child.si_pid)
            worker = LIST_NEXT(worker, link);
        if (child.si_pid == 0 || worker)
            break;
        waitpid(child.si_pid, NULL, 0);
    }
    pthread_mutex_unlock(&workers->lock);
}

void work_init(struct work *work, enum work_kind kind, int input, const char *path)
{
    /* All of it is sent, padding included. */
    memset(work, 0, sizeof *work);
    work->order.kind = kind;
    work->order.input.descriptor = input;
    work->output = work->base = -1;
    format_array(work->order.input.path, "%s", path);
}

void work_deinit(struct work *work)
{
    close_descriptor(&work->output);
    json_decref(work->report);
    work->report = NULL;
}

/* It gets no environment, and a process group of its own so that Ctrl-C reaches only the daemon. */
static int spawn(const struct workers *workers, int socket, pid_t *process)
{
    static char name[] = WORKER_NAME;
    char path[32];
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    format_array(path, "/proc/self/fd/%d", workers->program);
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    const int number =
        posix_spawn(process, path, &actions, &attributes, (char *[]){name, NULL}, (char *[]){NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return number;
}

static bool start(struct workers *workers, struct worker *worker, struct error *error)
{
    int pair[2];
    pthread_mutex_lock(&workers->lock);
    if (workers->program < 0)
        workers->program = open_helper(WORKER_NAME, error);
    const bool is_installed = workers->program >= 0;
    pthread_mutex_unlock(&workers->lock);
    if (!is_installed) {
        error->kind = ERROR_SYSTEM;
        return false;
    }
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return fail(error, ERROR_SYSTEM, "cannot start a worker: %m");
    pthread_mutex_lock(&workers->lock);
    const int number = workers->is_closed ? ESHUTDOWN : spawn(workers, pair[1], &worker->process);
    if (number == 0)
        LIST_INSERT_HEAD(&workers->live, worker, link);
    pthread_mutex_unlock(&workers->lock);
    close(pair[1]);
    worker->socket = pair[0];
    worker->deadline = clock_seconds() + workers->settings->max_job_time;
    if (number)
        close_descriptor(&worker->socket);
    errno = number;
    return number == 0 || fail(error, ERROR_SYSTEM, "cannot start a worker: %m");
}

/* The process is collected under the lock, so that its number is never signalled once reused. */
static siginfo_t finish(struct workers *workers, struct worker *worker)
{
    siginfo_t end = {0};
    kill(worker->process, SIGKILL);
    close_descriptor(&worker->socket);
    TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)worker->process, &end, WEXITED | WNOWAIT));
    pthread_mutex_lock(&workers->lock);
    LIST_REMOVE(worker, link);
    waitpid(worker->process, NULL, 0);
    pthread_mutex_unlock(&workers->lock);
    return end;
}

/* A download is open for writing, and other jobs may be reading it. */
static bool send_files(const struct worker *worker, const void *data, size_t size, int *files,
                       size_t count)
{
    CLEANUP(close_descriptor) int copy = -1;
    if (count && (fcntl(files[0], F_GETFL) & O_ACCMODE) != O_RDONLY) {
        copy = reopen_descriptor(files[0], O_RDONLY | O_CLOEXEC);
        files[0] = copy;
    }
    return work_send(worker->socket, data, size, files, count);
}

/* Text is some twenty times the size of its GSYM file, and a package unpacks to gigabytes. */
static bool writes_to_disk(const struct work *work)
{
    return work->order.kind == WORK_DUMP || work->order.kind == WORK_UNPACK;
}

/* What the kernel cannot take back: the worker's own pages, and those of its output in memory. */
static uint64_t memory_held(const struct worker *worker, const struct work *work)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    char path[32];
    struct stat output;
    format_array(path, "/proc/%d/statm", worker->process);
    if (!read_file(AT_FDCWD, path, KIB, &text) || fstat(work->output, &output) != 0)
        return 0;
    char *next = strchrnul((char *)text.data, ' ');
    const uint64_t resident = strtoull(next, &next, DECIMAL);
    const uint64_t of_files = strtoull(next, NULL, DECIMAL);
    const uint64_t own = (resident - MIN(of_files, resident)) * (uint64_t)getpagesize();
    return writes_to_disk(work) ? own : own + (uint64_t)output.st_size;
}

static bool is_within_limits(const struct workers *workers, struct worker *worker,
                             const struct work *work)
{
    const uint64_t bytes = memory_held(worker, work);
    if (work->job)
        worker->memory = budget_measure(workers->budget, &work->job->share, bytes);
    else if (bytes > workers->budget->memory)
        worker->memory = MEMORY_EXCEEDED;
    worker->is_late = workers->settings->max_job_time > 0 && clock_seconds() > worker->deadline;
    return !worker->is_late && worker->memory == MEMORY_FITS;
}

/* Ends the strings, and checks the numbers. */
static bool make_safe(struct work_message *message)
{
    struct companion_request *request = &message->request;
    request->arch[sizeof request->arch - 1] = 0;
    request->name[sizeof request->name - 1] = 0;
    request->directory[sizeof request->directory - 1] = 0;
    message->error.message[ERROR_MESSAGE_SIZE - 1] = 0;
    if ((uint32_t)message->news > NEWS_FAILED || (uint32_t)message->error.kind >= ERROR_KIND_COUNT)
        return false;
    if (message->news == NEWS_FAILED && message->error.kind == ERROR_NONE)
        return false;
    return (uint32_t)request->role < ROLE_COUNT && request->id.size <= BUILD_ID_MAX_SIZE;
}

static bool receive(const struct workers *workers, struct worker *worker, const struct work *work,
                    struct work_message *message)
{
    struct pollfd event = {.fd = worker->socket, .events = POLLIN};
    while (!event.revents) {
        if (clock_seconds() >= worker->next_measure) {
            worker->next_measure = clock_seconds() + MEASURE_MILLISECONDS / 1e3;
            if (!is_within_limits(workers, worker, work) || !wait_goes_on(&work->interest, 0, 0))
                return false;
        }
        poll(&event, 1, MEASURE_MILLISECONDS);
    }
    return work_receive(worker->socket, message, sizeof *message, NULL, 0) && make_safe(message);
}

/* Waits until the budget has room for a worker that reads this file. */
static bool reserve_for(const struct workers *workers, const struct work *work, int input)
{
    struct stat status = {0};
    fstat(input, &status);
    const uint64_t bytes =
        LEAST_WORKER_MEMORY + MEMORY_FOR_EACH_INPUT_BYTE * (uint64_t)status.st_size;
    return !work->job || budget_start(workers->budget, &work->job->share, bytes);
}

static bool answer(const struct workers *workers, const struct work *work, struct worker *worker,
                   const struct companion_request *request)
{
    struct input_file file;
    struct input_file offer;
    const double start = clock_seconds();
    const bool is_found = work->find && work->find(work->find_context, request, &file);
    CLEANUP(close_descriptor) int descriptor = is_found ? file.descriptor : -1;
    if (work->job && work->job->was_cut_short)
        return false;
    if (is_found && request->role == ROLE_DEBUG && !reserve_for(workers, work, descriptor))
        return false;
    worker->deadline += clock_seconds() - start;
    /* Copied by parts, so that nothing else on this stack reaches the worker. */
    memset(&offer, 0, sizeof offer);
    if (is_found) {
        offer.modified = file.modified;
        offer.origin = file.origin;
        format_array(offer.path, "%s", file.path);
    }
    return send_files(worker, &offer, sizeof offer, (int[]){descriptor}, is_found);
}

/* False if the worker broke off, or broke the protocol. */
static bool converse(const struct workers *workers, struct worker *worker, const struct work *work,
                     int *files, struct work_message *message)
{
    if (!send_files(worker, &work->order, sizeof work->order, files, WORK_FILE_COUNT))
        return false;
    for (uint32_t count = 0; count < MAX_REQUESTS && receive(workers, worker, work, message);
         count++) {
        if (message->news != NEWS_REQUEST)
            return true;
        if (!answer(workers, work, worker, &message->request))
            return false;
    }
    return false;
}

static bool fail_for_loss(const struct workers *workers, const struct worker *worker,
                          const siginfo_t *end, struct error *error)
{
    if (worker->is_late)
        return fail(error, ERROR_CRASHED,
                    "the work took more than the limit of %g s (see --max-job-time)",
                    workers->settings->max_job_time);
    if (worker->memory == MEMORY_CROWDED)
        return fail(error, ERROR_SYSTEM, "other conversions left it too little memory");
    if (worker->memory == MEMORY_EXCEEDED)
        return fail(error, ERROR_LIMIT,
                    "it needs more than the %ju MiB of memory that workers may use here; raise the "
                    "memory limit of gsymfs's container or unit",
                    (uintmax_t)(workers->budget->memory / MIB));
    if (end->si_code == CLD_EXITED)
        return fail(error, ERROR_CRASHED, "the worker ended early, with status %d", end->si_status);
    const char *cause = "";
    if (end->si_status == SIGKILL)
        cause = " (out of memory, or ended from outside)";
    else if (end->si_status == SIGBUS)
        cause = " (a file was cut short while it was read)";
    return fail(error, ERROR_CRASHED, "the worker died: %s%s",
                sigdescr_np(end->si_status) ?: "unknown signal", cause);
}

static bool fail_as_told(const struct work_message *message, struct error *error)
{
    *error = message->error;
    if (error->number == ENOMEM)
        error_set(error, ERROR_LIMIT, "%s (see --max-job-memory)", error->message);
    return false;
}

static bool collect(struct work *work, int report, const struct work_message *message,
                    struct error *error)
{
    struct stat output;
    struct stat text;
    if (fstat(work->output, &output) != 0 || fstat(report, &text) != 0)
        return fail_errno(error, "cannot read the result");
    work->size = (uint64_t)output.st_size;
    work->digest = message->digest;
    work->quality = message->quality;
    /* It tells of a damaged member that was passed over. */
    if (work->order.kind == WORK_LIST)
        *error = message->error;
    if (work->order.kind != WORK_CONVERT && work->order.kind != WORK_TABLES)
        return true;
    CLEANUP(buffer_deinit) struct buffer storage = {0};
    const struct source source =
        source_of_descriptor(report, MIN((uint64_t)text.st_size, MAX_REPORT_SIZE));
    struct span bytes;
    if (source_view(&source, 0, source.size, "the report", &storage, &bytes, error))
        work->report = json_loadb((const char *)bytes.data, bytes.size, 0, NULL);
    return (json_is_object(work->report) && work->quality >= QUALITY_SYMBOLS &&
            work->quality <= QUALITY_FULL) ||
           fail(error, ERROR_CRASHED, "the worker's report is malformed");
}

/* False if it gave no last message. Its files are read only once it can no longer change them. */
static bool run_confined(struct workers *workers, struct work *work, int *files,
                         struct work_message *message, struct error *error)
{
    struct worker worker = {0};
    if (!start(workers, &worker, error))
        return false;
    const bool has_ended_well = converse(workers, &worker, work, files, message);
    const siginfo_t end = finish(workers, &worker);
    work->was_crowded_out = worker.memory == MEMORY_CROWDED;
    if (has_ended_well)
        return true;
    if (work->job && !job_goes_on(work->job, error))
        return false;
    return fail_for_loss(workers, &worker, &end, error);
}

static bool run(struct workers *workers, struct work *work, struct error *error)
{
    struct work_message message = {0};
    CLEANUP(close_descriptor) int report = memfd_create("report", MFD_CLOEXEC);
    work->output =
        writes_to_disk(work) ? open_temporary_file() : memfd_create("result", MFD_CLOEXEC);
    work->order.max_memory = workers->settings->max_job_memory ?: DEFAULT_JOB_MEMORY;
    if (report < 0 || work->output < 0)
        return fail(error, ERROR_SYSTEM, "cannot make a temporary file: %m");
    int files[WORK_FILE_COUNT] = {work->order.input.descriptor, work->output, report,
                                  work->base >= 0 ? work->base : report};
    if (workers->settings->is_unconfined)
        carry_out_order(&work->order, files, work->find, work->find_context, &message);
    else if (!run_confined(workers, work, files, &message, error))
        return false;
    return message.news == NEWS_FAILED ? fail_as_told(&message, error)
                                       : collect(work, report, &message, error);
}

bool workers_run(struct workers *workers, struct work *work, struct error *error)
{
    struct work_order *order = &work->order;
    struct job *job = work->job;
    limit_budget(workers);
    bool is_done = reserve_for(workers, work, order->input.descriptor) || job_goes_on(job, error);
    const double start = clock_seconds();
    if (job && order->options.threads == 0)
        order->options.threads = job->share.threads;
    is_done = is_done && run(workers, work, error);
    work->seconds = clock_seconds() - start;
    if (job)
        budget_stop(workers->budget, &job->share);
    /* The converter's own messages begin with the file at fault, which may be a companion. */
    if (!is_done && !starts_with(error->message, order->input.path))
        error_prefix(error, order->input.path);
    return is_done;
}
