#include "fs/tools/batch/progress.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <stdio.h>
#include <unistd.h>

#define FIRST_DRAW_DELAY 0.5
#define DRAW_INTERVAL 0.1
#define CLEAR_LINE "\r\033[K"

enum { BAR_WIDTH = 30 };

void progress_init(struct progress *progress, size_t total, bool is_quiet)
{
    *progress = (struct progress){.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .is_wanted = !is_quiet && isatty(STDERR_FILENO),
                                  .next_draw = clock_seconds() + FIRST_DRAW_DELAY,
                                  .total = total};
}

static void draw(struct progress *progress, uint64_t done, uint64_t total, const char *label)
{
    if (!progress->is_wanted || clock_seconds() < progress->next_draw)
        return;
    char bar[BAR_WIDTH + 1] = {0};
    memset(bar, '#', total ? MIN(done, total) * BAR_WIDTH / total : 0);
    fprintf(stderr, CLEAR_LINE "[%-*s] %s", BAR_WIDTH, bar, label);
    progress->is_drawn = true;
}

static void clear(struct progress *progress)
{
    if (progress->is_drawn)
        fputs(CLEAR_LINE, stderr);
    progress->is_drawn = false;
}

static bool show_download(void *context, uint64_t done, uint64_t total)
{
    struct progress *progress = context;
    CLEANUP(buffer_deinit) struct buffer label = {0};
    pthread_mutex_lock(&progress->lock);
    if (clock_seconds() >= progress->next_draw) {
        buffer_printf(&label, done ? "downloading: " : "waiting for a server: ");
        append_size(&label, done);
        draw(progress, done, total, buffer_string(&label));
        progress->next_draw = clock_seconds() + DRAW_INTERVAL;
    }
    pthread_mutex_unlock(&progress->lock);
    return true;
}

struct wait_hooks progress_hooks(struct progress *progress)
{
    return (struct wait_hooks){.context = progress, .progress = show_download};
}

void progress_pause(struct progress *progress)
{
    pthread_mutex_lock(&progress->lock);
    clear(progress);
}

void progress_count(struct progress *progress, bool succeeded)
{
    char label[64];
    fflush(stdout);
    progress->done++;
    progress->failed += !succeeded;
    format_array(label, "%zu of %zu", progress->done, progress->total);
    if (progress->done < progress->total)
        draw(progress, progress->done, progress->total, label);
    pthread_mutex_unlock(&progress->lock);
}

void progress_deinit(struct progress *progress)
{
    clear(progress);
    pthread_mutex_destroy(&progress->lock);
}
