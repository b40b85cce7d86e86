#include "discovery/search/settling.h"

#include "convert/base/system.h"
#include "discovery/files/writers.h"

#include <time.h>
#include <unistd.h>

/* In seconds. A download that has stalled keeps its file open. */
#define QUIET_TIME 2.0
#define QUIET_TIME_WHILE_OPEN 600.0
#define PATIENCE 10.0

enum { POLL_MICROSECONDS = 100000 };

/* `least_quiet` is for a file server whose clock is ahead of this machine's. */
static bool has_settled(const struct view *view, struct found *file, double least_quiet)
{
    const double quiet = MAX(status_age(&file->status), least_quiet);
    struct error ignored;
    if (quiet < QUIET_TIME)
        return false;
    return quiet >= QUIET_TIME_WHILE_OPEN || !view_reopen(view, file, &ignored) ||
           !is_open_for_writing(file->descriptor);
}

static enum settling settling_of(const struct view *view, const char *identity, int64_t read_at)
{
    CLEANUP(found_close) struct found file;
    struct error ignored;
    if (!view_find(view, identity_path(identity), &file, &ignored))
        return INPUTS_CHANGED;
    /* `read_at` is rounded down. */
    if (identity_matches(identity, &file.status))
        return has_settled(view, &file, (double)(time(NULL) - read_at - 1)) ? INPUTS_SETTLED
                                                                            : INPUTS_UNSETTLED;
    /* A time that is yet to come says nothing, so the file is read, and watched from then on. */
    return status_age(&file.status) < 0 || has_settled(view, &file, 0) ? INPUTS_CHANGED
                                                                       : INPUTS_UNSETTLED;
}

enum settling inputs_settling(const struct view *view, struct local_inputs inputs, int64_t read_at,
                              struct error *cause)
{
    enum settling all = INPUTS_SETTLED;
    for (const char *identity; (identity = local_inputs_next(&inputs));) {
        const enum settling one = settling_of(view, identity, read_at);
        if (one == INPUTS_UNSETTLED) {
            error_set(cause, ERROR_BUSY, "%s is still being written", identity_path(identity));
            return one;
        }
        if (one == INPUTS_CHANGED) {
            error_set(cause, ERROR_NOT_FOUND,
                      "%s has changed or gone since it was read, and may have been half written",
                      identity_path(identity));
            all = one;
        }
    }
    return all;
}

enum settling inputs_await_settling(const struct view *view, const atomic_bool *is_stopping,
                                    struct local_inputs inputs, int64_t read_at,
                                    struct error *cause)
{
    for (const double deadline = clock_seconds() + PATIENCE;; usleep(POLL_MICROSECONDS)) {
        const enum settling settling = inputs_settling(view, inputs, read_at, cause);
        if (settling != INPUTS_UNSETTLED || *is_stopping || clock_seconds() > deadline)
            return settling;
    }
}

bool inputs_had_settled(struct local_inputs inputs, int64_t read_at)
{
    for (const char *identity; (identity = local_inputs_next(&inputs));)
        if ((double)read_at - (double)identity_change_time(identity) < QUIET_TIME_WHILE_OPEN)
            return false;
    return true;
}
