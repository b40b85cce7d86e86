#include "fs/mount/fuse/loop.h"

#include "convert/base/system.h"

#include <errno.h>
#include <linux/fuse.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* It interrupts a read, which nothing else can while the mount is up. */
#define WAKING_SIGNAL SIGUSR1

/* In seconds. */
#define STOP_POLL 0.002
#define STOP_GRACE 0.5

enum { MAX_READERS = 4 };

struct loop_thread {
    LIST_ENTRY(loop_thread) link;
    pthread_t thread;
};

static void run_thread(void *context);

/* Needs the lock. */
static bool add_thread(struct loop *loop)
{
    if (loop->is_stopping || !service_run(loop->mount->service, run_thread, loop))
        return false;
    loop->threads++;
    loop->readers++;
    return true;
}

/* Needs the lock, and lets go of it meanwhile. The thread counts as a reader until this returns. */
static bool read_request(struct loop *loop, struct fuse_buf *request, size_t room)
{
    struct loop_thread self = {.thread = pthread_self()};
    LIST_INSERT_HEAD(&loop->reading, &self, link);
    pthread_mutex_unlock(&loop->lock);
    const ssize_t size = read(fuse_session_fd(loop->mount->session), request->mem, room);
    /* ENOENT is a request that was withdrawn. */
    if (size < 0 && errno != EINTR && errno != ENOENT && errno != EAGAIN) {
        /* An unmount gives ECONNABORTED to a thread that had just been handed a request. */
        loop->end = errno == ECONNABORTED ? ENODEV : errno;
        eventfd_write(loop->mount->wake_watcher, 1);
    }
    pthread_mutex_lock(&loop->lock);
    LIST_REMOVE(&self, link);
    request->size = (size_t)MAX(size, 0);
    return size > 0;
}

static _Thread_local uint64_t request_number;

uint64_t loop_request_number(void)
{
    return request_number;
}

static void answer(struct mount *mount, const struct fuse_buf *request)
{
    const struct fuse_in_header *header = request->mem;
    request_number = header->unique & ~RESENT_BIT;
    if (header->unique & RESENT_BIT && header->opcode != FUSE_INTERRUPT) {
        /* The last server may have opened a handle, and died before it said so. */
        handle_release(mount->handles, request_number);
        if (!retries_admit(&mount->retries, header->unique)) {
            const struct fuse_out_header refusal = {sizeof refusal, -EIO, header->unique};
            log_line("a request of user %u fails, because servers keep dying while at work on it",
                     header->uid);
            retries_settle(&mount->retries, header->unique);
            write_all(fuse_session_fd(mount->session), &refusal, sizeof refusal);
            return;
        }
    }
    fuse_session_process_buf(mount->session, request);
}

static void run_thread(void *context)
{
    struct loop *loop = context;
    uint64_t storage[(LARGEST_TRANSFER + REQUEST_HEADER_ROOM) / sizeof(uint64_t)];
    /* A thread that is being killed takes no page fault, and the kernel would fail its request. */
    explicit_bzero(storage, REQUEST_HEADER_ROOM);
    struct fuse_buf request = {.mem = storage};
    pthread_mutex_lock(&loop->lock);
    while (!loop->is_stopping && !loop->end && loop->readers <= MAX_READERS) {
        if (!read_request(loop, &request, sizeof storage))
            continue;
        if (--loop->readers == 0)
            add_thread(loop);
        pthread_mutex_unlock(&loop->lock);
        answer(loop->mount, &request);
        pthread_mutex_lock(&loop->lock);
        loop->readers++;
    }
    loop->readers--;
    loop->threads--;
    pthread_cond_signal(&loop->changed);
    pthread_mutex_unlock(&loop->lock);
}

static void do_nothing(int number)
{
    (void)number;
}

bool loop_start(struct loop *loop, struct mount *mount)
{
    *loop = (struct loop){
        .mount = mount, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    sigaction(WAKING_SIGNAL, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    pthread_mutex_lock(&loop->lock);
    const bool has_started = add_thread(loop);
    pthread_mutex_unlock(&loop->lock);
    return has_started;
}

void loop_stop(struct loop *loop)
{
    const double deadline = clock_seconds() + STOP_GRACE;
    pthread_mutex_lock(&loop->lock);
    loop->is_stopping = true;
    /* A signal that comes just before the read is lost, so it is sent again and again. */
    while (loop->threads && clock_seconds() < deadline) {
        const struct loop_thread *reader = NULL;
        LIST_FOREACH (reader, &loop->reading, link)
            pthread_kill(reader->thread, WAKING_SIGNAL);
        condition_wait_until(&loop->changed, &loop->lock, clock_seconds() + STOP_POLL);
    }
    pthread_mutex_unlock(&loop->lock);
}
