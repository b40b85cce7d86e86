#include "fs/http/shelf.h"

#include "convert/base/arena.h"
#include "convert/base/system.h"

#include <fcntl.h>
#include <linux/mman.h>
#include <math.h>
#include <sys/mman.h>

/* Each takes a descriptor. */
enum { MAX_SHELVED = 1024 };

/* In seconds. */
#define IDLE_TIME 600.0

struct shelved {
    struct shelf *shelf;
    int64_t number;
    uint64_t file_bytes; /* 0 if it is on the disk */

    /* The shelf's lock guards these. */
    LIST_ENTRY(shelved) in_bucket;
    TAILQ_ENTRY(shelved) in_idle;
    uint32_t users;
    uint64_t bytes;
    double used;

    /* Each of the rest is set once, under this. */
    pthread_mutex_t lock;
    _Atomic int descriptor;
    _Atomic(struct module *) module;
    struct image layout;
};

void shelf_init(struct shelf *shelf, uint64_t limit)
{
    *shelf = (struct shelf){.limit = limit,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .idle = TAILQ_HEAD_INITIALIZER(shelf->idle)};
}

/* Lets go of the lock first, because a large module takes a while to free. */
static void unlock_and_destroy(struct shelf *shelf, struct shelved_list *dropped)
{
    pthread_mutex_unlock(&shelf->lock);
    for (struct shelved *item = TAILQ_FIRST(dropped), *next; item; item = next) {
        next = TAILQ_NEXT(item, in_idle);
        close_descriptor(&(int){item->descriptor});
        module_close(item->module);
        image_deinit(&item->layout);
        free(item);
    }
}

/* Needs the lock. Takes idle items off until there is room, and none was last used before `stale`.
 */
static void trim(struct shelf *shelf, uint64_t room, double stale, struct shelved_list *dropped)
{
    for (struct shelved *item; (item = TAILQ_FIRST(&shelf->idle));) {
        if (shelf->bytes + room <= shelf->limit && shelf->count <= MAX_SHELVED &&
            item->used >= stale)
            return;
        TAILQ_REMOVE(&shelf->idle, item, in_idle);
        LIST_REMOVE(item, in_bucket);
        shelf->count--;
        shelf->bytes -= item->bytes;
        TAILQ_INSERT_TAIL(dropped, item, in_idle);
    }
}

static void drop_stale(struct shelf *shelf, double stale)
{
    struct shelved_list dropped = TAILQ_HEAD_INITIALIZER(dropped);
    pthread_mutex_lock(&shelf->lock);
    trim(shelf, 0, stale, &dropped);
    unlock_and_destroy(shelf, &dropped);
}

void shelf_deinit(struct shelf *shelf)
{
    drop_stale(shelf, INFINITY);
}

void shelf_tidy(struct shelf *shelf)
{
    drop_stale(shelf, clock_seconds() - IDLE_TIME);
}

/* These two need the lock, and give an item that has one more user. */
static struct shelved *find(struct shelf *shelf, int64_t number)
{
    struct shelved *item = LIST_FIRST(&shelf->buckets[(uint64_t)number % SHELF_BUCKETS]);
    while (item && item->number != number)
        item = LIST_NEXT(item, in_bucket);
    if (item && item->users++ == 0)
        TAILQ_REMOVE(&shelf->idle, item, in_idle);
    return item;
}

static struct shelved *add(struct shelf *shelf, int64_t number, uint64_t size,
                           struct shelved_list *dropped)
{
    struct shelved *item = malloc(sizeof *item);
    if (!item)
        return NULL;
    if (size <= shelf->limit)
        trim(shelf, size, 0, dropped);
    const uint64_t bytes = shelf->bytes + size <= shelf->limit ? size : 0;
    *item = (struct shelved){.shelf = shelf,
                             .number = number,
                             .file_bytes = bytes,
                             .users = 1,
                             .bytes = bytes,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .descriptor = -1};
    LIST_INSERT_HEAD(&shelf->buckets[(uint64_t)number % SHELF_BUCKETS], item, in_bucket);
    shelf->count++;
    shelf->bytes += bytes;
    return item;
}

/* Sending from huge pages is quicker, and so are lookups. The kernel may decline, as before
 * Linux 6.1. */
static void ask_for_huge_pages(int file, size_t size)
{
    const size_t room = size + HUGE_PAGE_SIZE;
    uint8_t *area = size < HUGE_PAGE_SIZE
                        ? MAP_FAILED
                        : mmap(NULL, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED)
        return;
    uint8_t *aligned = area + -(uintptr_t)area % HUGE_PAGE_SIZE;
    if (mmap(aligned, size, PROT_READ, MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED)
        madvise(aligned, size - size % HUGE_PAGE_SIZE, MADV_COLLAPSE);
    munmap(area, room);
}

/* A damaged result has been dropped from the cache, so the next try converts again. */
static bool fill(struct shelved *item, struct result *result, struct error *error)
{
    pthread_mutex_lock(&item->lock);
    if (item->descriptor < 0) {
        int file = item->file_bytes ? memfd_create("shelved", MFD_CLOEXEC) : open_temporary_file();
        if (!append_result(result, file, error)) {
            error->kind = ERROR_SYSTEM;
            close_descriptor(&file);
        } else {
            ask_for_huge_pages(file, item->file_bytes);
        }
        item->descriptor = file;
    }
    const bool is_filled = item->descriptor >= 0;
    pthread_mutex_unlock(&item->lock);
    return is_filled;
}

struct shelved *shelf_take(struct shelf *shelf, struct result *result, struct error *error)
{
    struct shelved_list dropped = TAILQ_HEAD_INITIALIZER(dropped);
    const int64_t number = result_number(result);
    pthread_mutex_lock(&shelf->lock);
    struct shelved *item =
        find(shelf, number) ?: add(shelf, number, result_facts(result)->size, &dropped);
    unlock_and_destroy(shelf, &dropped);
    if (!item)
        error_set_memory(error);
    else if (item->descriptor < 0 && !fill(item, result, error))
        shelved_put_back(&item);
    return item;
}

void shelved_put_back(struct shelved **pointer)
{
    struct shelved *item = *pointer;
    if (!item)
        return;
    *pointer = NULL;
    struct shelf *shelf = item->shelf;
    struct shelved_list dropped = TAILQ_HEAD_INITIALIZER(dropped);
    const struct module *module = item->module;
    const uint64_t bytes = item->file_bytes + (module ? module_size(module) : 0);
    const double now = clock_seconds();
    pthread_mutex_lock(&shelf->lock);
    shelf->bytes += bytes - item->bytes;
    item->bytes = bytes;
    item->used = now;
    if (--item->users == 0)
        TAILQ_INSERT_TAIL(&shelf->idle, item, in_idle);
    trim(shelf, 0, 0, &dropped);
    unlock_and_destroy(shelf, &dropped);
}

int shelved_open(const struct shelved *item, struct error *error)
{
    const int file = fcntl(item->descriptor, F_DUPFD_CLOEXEC, 0);
    if (file < 0)
        error_set(error, ERROR_SYSTEM, "cannot open a result: %m");
    return file;
}

const struct module *shelved_module(struct shelved *item, const char *name, struct error *error)
{
    struct module *module = item->module;
    if (module)
        return module;
    pthread_mutex_lock(&item->lock);
    module = item->module ?: module_map(item->descriptor, name, error);
    item->module = module;
    pthread_mutex_unlock(&item->lock);
    return module;
}

void shelved_keep_layout(struct shelved *item, const struct image *record)
{
    pthread_mutex_lock(&item->lock);
    if (!item->layout.has_segments && image_has_offsets(record))
        image_take_layout(&item->layout, record);
    pthread_mutex_unlock(&item->lock);
}

bool shelved_recall_layout(struct shelved *item, struct image *record)
{
    pthread_mutex_lock(&item->lock);
    const bool is_known = item->layout.has_segments && image_take_layout(record, &item->layout);
    pthread_mutex_unlock(&item->lock);
    return is_known;
}
