#include "fs/mount/fuse/attachment.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <unistd.h>

_Static_assert((int)KEPT_DATABASE_FILE == FIRST_HELD_DATABASE, "the keeper looks for deleted ones");

static void keep(void *context, int64_t number, int descriptor)
{
    const struct attachment *attachment = context;
    message_send(attachment->socket, MESSAGE_HOLD, number, descriptor);
}

static bool fail_with(const struct message *message, struct error *error)
{
    if (message->kind == MESSAGE_REFUSED)
        return fail(error, ERROR_DENIED, "%s", message->text);
    if (message->kind == MESSAGE_YIELD)
        return fail(error, ERROR_BUSY, "another server has claimed the mount");
    return fail(error, ERROR_UNREACHABLE, "the mount's keeper has ended");
}

bool attachment_init(struct attachment *attachment, int socket, int *ledger, struct error *error)
{
    struct message message;
    *attachment = (struct attachment){socket, .inheritance = {.keep = keep, .context = attachment}};
    if (message_receive(socket, &message, ledger) != MESSAGE_GREETING)
        return fail_with(&message, error);
    attachment->keeper = message.facts;
    if (message.version > KEEPER_VERSION)
        return fail(error, ERROR_DENIED, "the mount's keeper is of a newer release than this");
    return *ledger >= 0 || fail(error, ERROR_DENIED,
                                "only root and the user who runs the keeper may serve its mount");
}

void attachment_deinit(struct attachment *attachment)
{
    VECTOR_EACH (kept, &attachment->inheritance.descriptors)
        close_descriptor(&kept->descriptor);
    vector_deinit(&attachment->inheritance.descriptors);
    vector_deinit(&attachment->inheritance.open_results);
}

struct lifeline {
    uint32_t end;
    bool is_own; /* the thread has a table of descriptors to itself */
    sem_t has_started;
};

/*
 * A process's descriptors close with its last thread, and one may be stuck in the kernel, on a disk
 * or on this very mount. This thread has the pipe to itself and is never stuck.
 */
static void *hold_lifeline(void *context)
{
    struct lifeline *lifeline = context;
    lifeline->is_own = close_range(lifeline->end + 1, UINT32_MAX, CLOSE_RANGE_UNSHARE) == 0 &&
                       close_range(0, lifeline->end - 1, 0) == 0;
    sem_post(&lifeline->has_started);
    for (;;)
        pause();
    return NULL;
}

/* Gives the reading end, or -1. */
static int start_lifeline(void)
{
    static struct lifeline lifeline;
    int ends[2];
    pthread_t thread;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    lifeline.end = (uint32_t)ends[1];
    sem_init(&lifeline.has_started, false, 0);
    if (pthread_create(&thread, NULL, hold_lifeline, &lifeline) == 0) {
        pthread_detach(thread);
        TEMP_FAILURE_RETRY(sem_wait(&lifeline.has_started));
    }
    if (lifeline.is_own)
        close(ends[1]);
    return ends[0];
}

bool attachment_claim(struct attachment *attachment, uint64_t *restarts, struct error *error)
{
    struct message message;
    int descriptor = -1;
    CLEANUP(close_descriptor) int lifeline = start_lifeline();
    message_send(attachment->socket, MESSAGE_CLAIM, 0, lifeline);
    while (message_receive(attachment->socket, &message, &descriptor) == MESSAGE_HOLD) {
        const struct kept_descriptor kept = {message.number, descriptor};
        if (descriptor < 0)
            return fail(error, ERROR_SYSTEM, "too many open files to take the mount over");
        if (!vector_push(&attachment->inheritance.descriptors, kept))
            return fail_memory(error);
    }
    *restarts = (uint64_t)message.number;
    return message.kind == MESSAGE_GRANTED || fail_with(&message, error);
}

static void tell_losses(const struct attachment *attachment)
{
    const struct inheritance *inheritance = &attachment->inheritance;
    char text[TROUBLE_SIZE];
    if (!inheritance->lost_results && !inheritance->lost_files)
        return;
    format_array(text,
                 "the cache was damaged or emptied. Losses, which `gsymfs cache check` tells of: "
                 "%zu; open files whose bytes are lost: %zu",
                 inheritance->lost_results, inheritance->lost_files);
    log_line("%s", text);
    message_send_text(attachment->socket, MESSAGE_LOSS, text);
}

int attachment_ready(struct attachment *attachment, double max_wait,
                     void (*on_released)(void *context, uint64_t handle), void *context,
                     struct error *error)
{
    struct message message;
    int device = -1;
    tell_losses(attachment);
    message_send(attachment->socket, MESSAGE_READY, keeper_milliseconds(max_wait), -1);
    while (message_receive(attachment->socket, &message, &device) == MESSAGE_RELEASED)
        on_released(context, (uint64_t)message.number);
    attachment->has_ended = message.kind == MESSAGE_END;
    if (device < 0)
        fail_with(&message, error);
    return device;
}

enum message_kind attachment_hear(struct attachment *attachment)
{
    struct message message;
    CLEANUP(close_descriptor) int descriptor = -1;
    return message_receive(attachment->socket, &message, &descriptor);
}

void attachment_ask_for_time(void *attachment)
{
    message_send(((struct attachment *)attachment)->socket, MESSAGE_BUSY, 0, -1);
}

void attachment_release_keeper(const struct attachment *attachment, bool has_lost)
{
    message_send(attachment->socket, MESSAGE_DONE, has_lost, -1);
}
