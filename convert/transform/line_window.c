#include "convert/transform/line_window.h"

#include "convert/dwarf/unit.h"

#define WORTH_SLIDING (8 * MIB)
#define SLIDE_STEP (256 * KIB)
#define LONGEST_LENGTH_FIELD 12

void line_window_init(struct line_window *window, struct section_data *section)
{
    *window = (struct line_window){
        .section = section,
        .slides =
            section->pages && !section->needs_relocation && section->bytes.size > WORTH_SLIDING,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    for (uint32_t thread = 0; thread < POOL_MAX_THREADS; thread++)
        atomic_init(&window->floors[thread], UINT64_MAX);
}

void line_window_deinit(struct line_window *window)
{
    section_data_deinit(&window->whole);
    pthread_mutex_destroy(&window->lock);
}

void line_window_hold(struct line_window *window, uint32_t thread)
{
    if (window->slides)
        window->floors[thread] = window->latest;
}

void line_window_let_go(struct line_window *window, uint32_t thread)
{
    if (window->slides)
        window->floors[thread] = UINT64_MAX;
}

/* Needs the lock. An inflater that has failed must not be called again, by any thread. */
static bool slide_to(struct line_window *window, uint64_t end, struct error *error)
{
    struct section_data *section = window->section;
    while (window->fault.kind == ERROR_NONE && section->ready < MIN(end, section->bytes.size)) {
        uint64_t floor = MIN(window->latest, section->ready);
        for (uint32_t thread = 0; thread < POOL_MAX_THREADS; thread++)
            floor = MIN(floor, window->floors[thread]);
        window->lost = MAX(window->lost, floor);
        section_data_recycle(section, floor);
        section_data_advance(section, SLIDE_STEP, &window->fault);
    }
    if (window->fault.kind == ERROR_NONE)
        return true;
    *error = window->fault;
    return false;
}

bool line_window_reach(struct line_window *window, uint32_t thread, uint64_t offset,
                       struct span *out, struct error *error)
{
    const struct section_data *section = window->section;
    *out = section->bytes;
    if (!window->slides || offset >= out->size)
        return true;
    pthread_mutex_lock(&window->lock);
    const bool is_behind = offset < window->lost;
    bool sound = true;
    if (!is_behind) {
        window->floors[thread] = offset;
        window->latest = MAX(window->latest, offset);
        sound = slide_to(window, offset + LONGEST_LENGTH_FIELD, error) &&
                slide_to(window, dwarf_unit_end(*out, offset, section->object->big_endian), error);
    }
    pthread_mutex_unlock(&window->lock);
    return is_behind ? line_window_whole(window, out, error) : sound;
}

bool line_window_whole(struct line_window *window, struct span *out, struct error *error)
{
    const struct section_data *section = window->section;
    *out = section->bytes;
    if (!window->slides)
        return true;
    pthread_mutex_lock(&window->lock);
    const bool sound = window->whole.pages ||
                       section_data_load(&window->whole, section->object, section->section, error);
    if (!sound)
        section_data_deinit(&window->whole);
    *out = window->whole.bytes;
    pthread_mutex_unlock(&window->lock);
    return sound;
}

bool line_window_finish(struct line_window *window, struct error *error)
{
    if (!window->slides || window->whole.pages)
        return true;
    window->latest = UINT64_MAX;
    return slide_to(window, UINT64_MAX, error);
}
