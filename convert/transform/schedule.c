/*
 * Decides what each thread does next. Inflating .debug_info cannot be shared, so it comes first;
 * the other sections and then the units fill the remaining threads. Memory is given back behind
 * the oldest unit still being read.
 */
#include "convert/transform/schedule.h"

#include "convert/base/system.h"
#include "convert/transform/unit.h"

#define INFLATE_STEP (512 * KIB)

/* With this much inflated and unread, the inflating thread helps with other work. */
#define MAX_BACKLOG (16 * MIB)
enum { BACKLOGS_PER_SECTION = 3 }; /* a small section has a smaller limit */

/* Below this size, keeping .debug_info whole costs less than finding out whether we must. */
#define WORTH_RELEASING (16 * MIB)
#define RELEASE_STEP (4 * MIB)

/* How often the rest of the mapped file is given back. Each time, pages in use fault in again. */
enum { FULL_RELEASES = 6 };

/* Preparations are the sections after .debug_info, and then the supplementary file. */
enum {
    FIRST_PREPARATION = SECTION_INFO + 1,
    PREPARE_SUPPLEMENTARY = SECTION_DWARF_COUNT,
    PREPARATION_END
};

struct schedule {
    struct transform *transform;
    struct section_data *info;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint32_t next_preparation;
    uint32_t unprepared;
    bool is_inflating;
    bool can_release;
    bool is_releasing;
    uint64_t ready;
    uint64_t released;
    uint64_t next_offset;
    uint32_t next_number;
    uint64_t reading[POOL_MAX_THREADS]; /* each thread's unit, or UINT64_MAX */
};

static void advance(struct transform *transform, enum section_id id, size_t step)
{
    struct error error;
    if (!section_data_advance(&transform->sections[id], step, &error))
        abort_in_section(transform, id, &error);
}

/* The functions from here on are entered and left with the lock held. */

/* No byte before this is needed any more. */
static uint64_t finished_size(const struct schedule *schedule)
{
    uint64_t oldest = schedule->can_release ? schedule->next_offset : 0;
    for (uint32_t thread = 0; thread < pool_threads(schedule->transform->pool); thread++)
        oldest = MIN(oldest, schedule->reading[thread]);
    return oldest;
}

static void inflate_more(struct schedule *schedule)
{
    const uint64_t finished = finished_size(schedule);
    schedule->is_inflating = true;
    pthread_mutex_unlock(&schedule->lock);
    section_data_recycle(schedule->info, finished);
    const double start = clock_seconds();
    advance(schedule->transform, SECTION_INFO, INFLATE_STEP);
    report_add_inflating(schedule->transform->conversion->report, clock_seconds() - start);
    pthread_mutex_lock(&schedule->lock);
    schedule->is_inflating = false;
    schedule->ready = schedule->info->ready;
    struct dwarf_file *file = &schedule->transform->file;
    if (schedule->ready == schedule->info->bytes.size && file->links == LINKS_LATER)
        file->links = LINKS_READY;
}

static void prepare(struct schedule *schedule)
{
    struct transform *transform = schedule->transform;
    const uint32_t preparation = schedule->next_preparation++;
    pthread_mutex_unlock(&schedule->lock);
    if (preparation == PREPARE_SUPPLEMENTARY) {
        if (find_supplementary(transform->conversion, &transform->input->object,
                               &transform->supplementary))
            transform->file.supplementary = &transform->supplementary.file;
    } else if (preparation != SECTION_LINE || !transform->line_window.slides) {
        advance(transform, preparation, SIZE_MAX);
    }
    const bool units_stand_alone = preparation == SECTION_ABBREV && schedule->info->pages &&
                                   schedule->info->bytes.size > WORTH_RELEASING &&
                                   !abbrev_section_links_units(transform->file.abbrev);
    pthread_mutex_lock(&schedule->lock);
    if (units_stand_alone) {
        transform->file.links = LINKS_NEVER;
        schedule->can_release = true;
    }
    schedule->unprepared--;
}

/* Where the next unit ends, if it can be read now; else 0. */
static uint64_t claimable_end(const struct schedule *schedule)
{
    const struct dwarf_file *file = &schedule->transform->file;
    if (schedule->unprepared || schedule->next_offset >= schedule->ready)
        return 0;
    const uint64_t end = dwarf_unit_end((struct span){file->info.data, schedule->ready},
                                        schedule->next_offset, file->big_endian);
    if (end && end <= schedule->ready)
        return end;
    /* A unit that overruns the section is handed out too, to be reported as damaged. */
    return schedule->ready == file->info.size ? file->info.size : 0;
}

static void release_finished(struct schedule *schedule)
{
    const uint64_t oldest = finished_size(schedule);
    if (schedule->is_releasing || oldest - schedule->released < RELEASE_STEP)
        return;
    const uint64_t share = schedule->info->bytes.size / FULL_RELEASES;
    const bool ends_share = oldest / share != schedule->released / share;
    schedule->is_releasing = true;
    schedule->released = oldest;
    pthread_mutex_unlock(&schedule->lock);
    section_data_release(schedule->info, oldest);
    if (ends_share)
        section_data_release_others(schedule->info);
    pthread_mutex_lock(&schedule->lock);
    schedule->is_releasing = false;
}

static void read_unit(struct schedule *schedule, uint64_t end, uint32_t thread)
{
    const uint64_t offset = schedule->reading[thread] = schedule->next_offset;
    const uint32_t number = schedule->next_number++;
    schedule->next_offset = end;
    line_window_hold(&schedule->transform->line_window, thread);
    pthread_mutex_unlock(&schedule->lock);
    convert_unit(schedule->transform, offset, number, thread);
    line_window_let_go(&schedule->transform->line_window, thread);
    pthread_mutex_lock(&schedule->lock);
    schedule->reading[thread] = UINT64_MAX;
    release_finished(schedule);
}

/* A thread leaves once every unit is claimed, and the pool then lends it to the large ones. */
static void work(void *context, size_t index, uint32_t thread)
{
    struct schedule *schedule = context;
    const uint64_t size = schedule->info->bytes.size;
    const uint64_t backlog = MIN(MAX_BACKLOG, size / BACKLOGS_PER_SECTION);
    (void)index;
    pthread_mutex_lock(&schedule->lock);
    while (!schedule->transform->conversion->failed && schedule->next_offset < size) {
        const uint64_t end = claimable_end(schedule);
        const bool can_prepare = schedule->next_preparation < PREPARATION_END;
        const bool is_far_ahead =
            schedule->ready - schedule->next_offset >= backlog && (end || can_prepare);
        if (!schedule->is_inflating && schedule->ready < size && !is_far_ahead) {
            inflate_more(schedule);
        } else if (can_prepare) {
            prepare(schedule);
        } else if (end) {
            read_unit(schedule, end, thread);
        } else {
            pthread_cond_wait(&schedule->changed, &schedule->lock);
            continue;
        }
        pthread_cond_broadcast(&schedule->changed);
    }
    pthread_mutex_unlock(&schedule->lock);
}

void convert_all_units(struct transform *transform)
{
    struct section_data *info = &transform->sections[SECTION_INFO];
    struct schedule schedule = {
        .transform = transform,
        .info = info,
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .changed = PTHREAD_COND_INITIALIZER,
        .next_preparation = FIRST_PREPARATION,
        .unprepared = PREPARATION_END - FIRST_PREPARATION,
        .can_release = !info->pages,
        .ready = info->ready,
    };
    memset(schedule.reading, 0xff, sizeof schedule.reading);
    transform->file.links = info->ready == info->bytes.size ? LINKS_READY : LINKS_LATER;
    section_data_release_others(info);
    pool_for(transform->pool, 0, pool_threads(transform->pool), work, &schedule);
    pthread_cond_destroy(&schedule.changed);
    pthread_mutex_destroy(&schedule.lock);
}
