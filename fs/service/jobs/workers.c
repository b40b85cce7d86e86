#include "fs/service/jobs/workers.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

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

enum { MAX_REQUESTS = 1 << 20, MILLISECONDS = 1000, LONGEST_POLL = 3600 };

struct worker {
    LIST_ENTRY(worker) link;
    pid_t process;
    int socket;
    double deadline;
    bool is_late;
};

bool workers_init(struct workers *workers, const struct service_settings *settings,
                  struct error *error)
{
    /* Beside the program in a build folder, else where it is installed. */
    static const char *const folders[] = {".", GSYMFS_WORKER_FOLDER};
    char self[PATH_MAX] = "";
    char path[PATH_MAX];
    *workers =
        (struct workers){.settings = settings, .program = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return fail_errno(error, "gsymfs needs /proc to be mounted: /proc/self/exe");
    for (size_t i = 0; i < COUNT_OF(folders) && workers->program < 0; i++)
        if (format_array(path, "%.*s/%s/" WORKER_NAME, TEXT_ARGUMENTS(path_directory(self)),
                         folders[i]))
            workers->program = open(path, O_PATH | O_CLOEXEC);
    return workers->program >= 0 || fail_errno(error, "gsymfs is not wholly installed: %s", path);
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
    work->output = -1;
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
    return packet_send(worker->socket, data, size, files, count);
}

static bool receive(const struct workers *workers, struct worker *worker,
                    struct work_message *message)
{
    for (struct pollfd event = {.fd = worker->socket, .events = POLLIN}; !event.revents;) {
        const double left =
            workers->settings->max_job_time > 0 ? worker->deadline - clock_seconds() : LONGEST_POLL;
        worker->is_late = left <= 0;
        if (worker->is_late)
            return false;
        poll(&event, 1, (int)(MIN(left, LONGEST_POLL) * MILLISECONDS) + 1);
    }
    if (!packet_receive(worker->socket, message, sizeof *message, NULL, 0))
        return false;
    struct companion_request *request = &message->request;
    request->arch[sizeof request->arch - 1] = request->name[PATH_MAX - 1] =
        request->directory[PATH_MAX - 1] = 0;
    message->error.message[ERROR_MESSAGE_SIZE - 1] = 0;
    return (uint32_t)message->news <= NEWS_FAILED && (uint32_t)request->role < ROLE_COUNT &&
           request->id.size <= BUILD_ID_MAX_SIZE &&
           (uint32_t)message->error.kind < ERROR_KIND_COUNT &&
           (message->news == NEWS_FAILED) <= (message->error.kind != ERROR_NONE);
}

static bool answer(const struct work *work, struct worker *worker,
                   const struct companion_request *request)
{
    struct input_file file;
    struct input_file offer;
    const double start = clock_seconds();
    const bool is_found = work->find && work->find(work->find_context, request, &file);
    CLEANUP(close_descriptor) int descriptor = is_found ? file.descriptor : -1;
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
                     int report, struct work_message *message)
{
    if (!send_files(worker, &work->order, sizeof work->order,
                    (int[]){work->order.input.descriptor, work->output, report}, WORK_FILE_COUNT))
        return false;
    for (uint32_t count = 0; count < MAX_REQUESTS && receive(workers, worker, message); count++) {
        if (message->news != NEWS_REQUEST)
            return true;
        if (!answer(work, worker, &message->request))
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
    if (end->si_code == CLD_EXITED)
        return fail(error, ERROR_CRASHED, "the worker ended early, with status %d", end->si_status);
    return fail(error, ERROR_CRASHED, "the worker died: %s%s",
                sigdescr_np(end->si_status) ?: "unknown signal",
                end->si_status == SIGKILL  ? " (out of memory, or ended from outside)"
                : end->si_status == SIGBUS ? " (a file was cut short while it was read)"
                                           : "");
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
    if (work->order.kind != WORK_CONVERT)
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

bool workers_run(struct workers *workers, struct work *work, struct error *error)
{
    struct worker worker = {0};
    struct work_message message;
    CLEANUP(close_descriptor) int report = memfd_create("report", MFD_CLOEXEC);
    /* Text is some twenty times the size of the file, so it goes to disk. */
    work->output =
        work->order.kind == WORK_DUMP ? open_temporary_file() : memfd_create("result", MFD_CLOEXEC);
    work->order.max_memory = workers->settings->max_job_memory ?: DEFAULT_JOB_MEMORY;
    if (report < 0 || work->output < 0)
        return fail(error, ERROR_SYSTEM, "cannot make a temporary file: %m");
    if (!start(workers, &worker, error))
        return false;
    const bool has_ended_well = converse(workers, &worker, work, report, &message);
    /* Its files are read only once it is dead, and so can no longer change them. */
    const siginfo_t end = finish(workers, &worker);
    if (has_ended_well && message.news == NEWS_FAILED) {
        *error = message.error;
        if (error->kind == ERROR_SYSTEM &&
            (strstr(error->message, "out of memory") || strstr(error->message, "allocate memory")))
            error_set(error, ERROR_LIMIT, "%s (see --max-job-memory)", error->message);
        return work->order.kind == WORK_CONVERT &&
                       strstr(error->message, path_basename(work->order.input.path))
                   ? false
                   : fail_in(error, work->order.input.path);
    }
    return (has_ended_well ? collect(work, report, &message, error)
                           : fail_for_loss(workers, &worker, &end, error)) ||
           fail_in(error, work->order.input.path);
}
