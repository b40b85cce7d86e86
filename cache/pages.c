#include "cache/pages.h"

#include "convert/base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LOG_HEADER_SIZE = 32, LOG_SALT_OFFSET = 16, LOG_SUM_OFFSET = 24 };
enum { FRAME_HEADER_SIZE = 24, FRAME_SUMMED_SIZE = 8 };

/* Its lowest bit says in which byte order the checksums take their words. */
#define LOG_MAGIC UINT32_C(0x377f0682)

/* A map page has an entry for each of the pages that follow it: a use, and a parent. */
enum { FIRST_MAP_PAGE = 2, MAP_ENTRY_SIZE = 5, MAP_ENTRIES = DATABASE_PAGE_SIZE / MAP_ENTRY_SIZE };
enum page_use { USE_ROOT = 1, USE_FREE, USE_FIRST_OVERFLOW, USE_OVERFLOW, USE_BRANCH };

/* SQLite locks bytes of this page, and never uses it. Its entry is blank. */
#define LOCK_PAGE (GIB / DATABASE_PAGE_SIZE + 1)

/* A page that cannot be read counts as damaged, so a passing fault must not be taken for that. */
enum { MAX_TRIES = 4, RETRY_MICROSECONDS = 20000 };

struct log_sum {
    bool is_big_endian;
    uint32_t first, second;
};

struct frame {
    uint8_t header[FRAME_HEADER_SIZE];
    struct page page;
};

void page_list_deinit(page_list *numbers)
{
    vector_deinit(numbers);
}

static uint64_t offset_of(uint64_t number)
{
    return (number - 1) * DATABASE_PAGE_SIZE;
}

static uint64_t add_to_sum(struct log_sum *sum, const uint8_t *bytes, size_t size)
{
    struct cursor words = cursor_at((struct span){bytes, size}, 0, sum->is_big_endian);
    while (cursor_left(&words)) {
        sum->first += cursor_u32(&words) + sum->second;
        sum->second += cursor_u32(&words) + sum->first;
    }
    return (uint64_t)sum->first << 32 | sum->second;
}

static uint64_t offset_of_frame(uint64_t index)
{
    return LOG_HEADER_SIZE + index * sizeof(struct frame);
}

/* The log ends at the first frame that is torn, or is left from an earlier use of the file. */
static bool read_log(struct pages *pages)
{
    uint8_t header[LOG_HEADER_SIZE];
    if (!read_all_at(pages->log, header, sizeof header, 0))
        return true;
    const uint64_t magic = load_uint(header, sizeof(uint32_t), true);
    const uint64_t salt = load_uint(header + LOG_SALT_OFFSET, sizeof salt, true);
    struct log_sum sum = {.is_big_endian = magic & 1};
    if (magic >> 1 != LOG_MAGIC >> 1)
        return true;
    add_to_sum(&sum, header, LOG_SUM_OFFSET);
    CLEANUP(page_list_deinit) page_list numbers = {0};
    size_t committed = 0;
    struct frame frame;
    while (read_all_at(pages->log, &frame, sizeof frame, offset_of_frame(numbers.count))) {
        struct cursor fields = cursor_at((struct span){frame.header, sizeof frame.header}, 0, true);
        const uint32_t number = cursor_u32(&fields);
        const uint32_t count_at_commit = cursor_u32(&fields);
        add_to_sum(&sum, frame.header, FRAME_SUMMED_SIZE);
        if (cursor_u64(&fields) != salt ||
            cursor_u64(&fields) != add_to_sum(&sum, frame.page.bytes, sizeof frame.page))
            break;
        if (!vector_push(&numbers, number))
            return false;
        if (!count_at_commit)
            continue;
        pages->count = count_at_commit;
        for (; committed < numbers.count; committed++)
            if (!table_set(&pages->offsets, numbers.items[committed],
                           offset_of_frame(committed) + FRAME_HEADER_SIZE))
                return false;
    }
    return true;
}

bool pages_init(struct pages *pages, int file, int log)
{
    struct stat status = {0};
    fstat(file, &status);
    *pages = (struct pages){file, log, .count = (uint32_t)(status.st_size / DATABASE_PAGE_SIZE)};
    return read_log(pages);
}

void pages_deinit(struct pages *pages)
{
    table_deinit(&pages->offsets);
}

bool pages_read(const struct pages *pages, uint32_t number, struct page *page)
{
    if (number == 0 || number > pages->count)
        return false;
    const uint64_t in_log = table_get(&pages->offsets, number);
    for (uint32_t tries = 1;; tries++) {
        const ssize_t size = pread(in_log ? pages->log : pages->file, page, sizeof *page,
                                   (off_t)(in_log ?: offset_of(number)));
        if (size >= 0 || tries == MAX_TRIES)
            return size == sizeof *page;
        usleep(RETRY_MICROSECONDS);
    }
}

/* False if the map page makes no sense. */
static bool read_map(const struct pages *pages, uint32_t number, size_t count, bool *is_tree)
{
    struct page map;
    if (!pages_read(pages, number, &map))
        return false;
    struct cursor entries = cursor_at((struct span){map.bytes, sizeof map}, 0, true);
    for (size_t i = 0; i < count; i++) {
        const uint8_t use = cursor_u8(&entries);
        const bool has_parent = cursor_u32(&entries) != 0;
        const bool is_sound =
            use >= USE_ROOT && use <= USE_BRANCH && has_parent == (use > USE_FREE);
        if (!is_sound && number + 1 + i != LOCK_PAGE)
            return false;
        is_tree[i] = use == USE_ROOT || use == USE_BRANCH;
    }
    return true;
}

bool pages_list_trees(const struct pages *pages, page_list *numbers)
{
    for (uint64_t map = FIRST_MAP_PAGE; map < pages->count; map += MAP_ENTRIES + 1) {
        bool is_tree[MAP_ENTRIES];
        const size_t count = MIN(pages->count - map, MAP_ENTRIES);
        const bool is_sound = read_map(pages, (uint32_t)map, count, is_tree);
        for (size_t i = 0; i < count; i++)
            if ((!is_sound || is_tree[i]) && !vector_push(numbers, (uint32_t)(map + 1 + i)))
                return false;
    }
    return true;
}

static bool write_page(int file, uint64_t number, const struct page *page)
{
    errno = ENOSPC; /* for a write that is cut short */
    return pwrite(file, page, sizeof *page, (off_t)offset_of(number)) == sizeof *page;
}

bool pages_apply_log(const struct pages *pages)
{
    struct page page;
    for (size_t i = 0; i < pages->offsets.capacity; i++) {
        const struct table_slot slot = pages->offsets.slots[i];
        if (!slot.value || slot.key > pages->count)
            continue;
        if (!pages_read(pages, (uint32_t)slot.key, &page) ||
            !write_page(pages->file, slot.key, &page))
            return false;
    }
    return ftruncate(pages->file, (off_t)offset_of((uint64_t)pages->count + 1)) == 0 &&
           fsync(pages->file) == 0;
}

static void punch(const struct pages *pages, uint64_t first, uint64_t count)
{
    fallocate(pages->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset_of(first),
              (off_t)(count * DATABASE_PAGE_SIZE));
}

void pages_punch(const struct pages *pages, const page_list *numbers)
{
    for (size_t first = 0, end = 0; first < numbers->count; first = end) {
        while (end < numbers->count && numbers->items[end] == numbers->items[first] + (end - first))
            end++;
        punch(pages, numbers->items[first], end - first);
    }
}

/* Gives how many pages were written, or were blank. */
static size_t write_batch(int copy, const struct page *batch, uint64_t first, size_t count)
{
    static const struct page blank;
    size_t done = 0;
    while (done < count && (memcmp(&batch[done], &blank, sizeof blank) == 0 ||
                            write_page(copy, first + done, &batch[done])))
        done++;
    return done;
}

/* Gives how many pages are safe in the copy. Unless none fits, only those give up their room. */
static size_t copy_batch(const struct pages *pages, int copy, bool may_punch,
                         const struct page *batch, uint64_t first, size_t count)
{
    size_t done = write_batch(copy, batch, first, count);
    const bool needs_room = done < count && may_punch && (errno == ENOSPC || errno == EDQUOT);
    if (needs_room && done == 0) {
        punch(pages, 1, first + count - 1);
        done = write_batch(copy, batch, first, count);
    }
    if (done == 0 || fdatasync(copy) != 0)
        return 0;
    if (needs_room)
        punch(pages, 1, first + done - 1);
    return done;
}

bool pages_copy(const struct pages *pages, int copy, bool may_punch, struct heartbeat *heartbeat)
{
    enum { BATCH = 512 };
    struct page *batch = malloc(BATCH * sizeof *batch);
    size_t count = 0;
    bool is_whole = batch && ftruncate(copy, (off_t)offset_of((uint64_t)pages->count + 1)) == 0;
    for (uint64_t first = 1; is_whole && first <= pages->count;) {
        for (; count < BATCH && first + count <= pages->count; count++)
            if (!pages_read(pages, (uint32_t)(first + count), &batch[count]))
                memset(&batch[count], 0, sizeof *batch);
        const size_t done = copy_batch(pages, copy, may_punch, batch, first, count);
        is_whole = done > 0;
        first += done;
        count -= done;
        memmove(batch, batch + done, count * sizeof *batch);
        heartbeat_tick(heartbeat);
    }
    free(batch);
    return is_whole;
}
