#include "fs/mount/fuse/ledger.h"

#include "convert/base/system.h"
#include "convert/base/vector.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

/* Only addresses: the file grows as it is used. */
#define MAPPED_SIZE (16 * GIB)
#define GROWTH (64 * KIB)

enum { LEDGER_FORMAT = 1, LEAST_ORDER = 6, ORDER_COUNT = 31, RETURNED_ORDER = 14 };

/* It takes 2 to the power `order` bytes, and keeps that size for good. */
struct block {
    uint32_t order;
    uint32_t kind;
    uint64_t record[];
};

struct layout {
    uint64_t format;
    uint64_t end; /* of the blocks, which follow */
    struct ledger_front front;
};

struct ledger {
    int descriptor;
    struct layout *layout;
    pthread_mutex_t lock;
    uint64_t size; /* of the file */
    VECTOR(struct block *) free[ORDER_COUNT];
};

static struct block *block_at(const struct ledger *ledger, uint64_t offset)
{
    return (struct block *)((uint8_t *)ledger->layout + offset);
}

static struct block *block_of(void *record)
{
    return (struct block *)record - 1;
}

static uint64_t size_of(uint32_t order)
{
    return UINT64_C(1) << order;
}

static void measure(struct ledger *ledger)
{
    const off_t size = lseek(ledger->descriptor, 0, SEEK_END);
    ledger->size = (uint64_t)MAX(size, 0);
}

struct ledger_front *ledger_front(struct ledger *ledger)
{
    const bool is_formatted = ledger->size >= sizeof(struct layout) && ledger->layout->format;
    return is_formatted ? &ledger->layout->front : NULL;
}

struct ledger *ledger_open(int descriptor, struct error *error)
{
    struct ledger *ledger = malloc(sizeof *ledger);
    void *memory = ledger ? mmap(NULL, MAPPED_SIZE, PROT_READ | PROT_WRITE,
                                 MAP_SHARED | MAP_NORESERVE, descriptor, 0)
                          : MAP_FAILED;
    if (memory == MAP_FAILED) {
        error_set_errno(error, "cannot map the mount's ledger");
        close_descriptor(&descriptor);
        free(ledger);
        return NULL;
    }
    madvise(memory, MAPPED_SIZE, MADV_DONTDUMP);
    *ledger = (struct ledger){descriptor, memory, .lock = PTHREAD_MUTEX_INITIALIZER};
    measure(ledger);
    if (!ledger_front(ledger) || ledger->layout->format == LEDGER_FORMAT)
        return ledger;
    error_set(error, ERROR_DENIED,
              "a newer release of gsymfs has served this mount; this one needs a remount");
    ledger_close(ledger);
    return NULL;
}

void ledger_close(struct ledger *ledger)
{
    if (!ledger)
        return;
    for (size_t i = 0; i < ORDER_COUNT; i++)
        vector_deinit(&ledger->free[i]);
    munmap(ledger->layout, MAPPED_SIZE);
    close_descriptor(&ledger->descriptor);
    free(ledger);
}

static bool grow_to(struct ledger *ledger, uint64_t needed)
{
    const uint64_t size = align_up(needed, GROWTH);
    if (size <= ledger->size)
        return true;
    if (size > MAPPED_SIZE || ftruncate(ledger->descriptor, (off_t)size) != 0)
        return false;
    ledger->size = size;
    return true;
}

bool ledger_take_over(struct ledger *ledger, struct error *error)
{
    struct layout *layout = ledger->layout;
    measure(ledger);
    if (!grow_to(ledger, sizeof *layout))
        return fail_errno(error, "cannot write the mount's ledger");
    if (!layout->format)
        layout->end = sizeof *layout;
    ledger_keep_order();
    layout->format = LEDGER_FORMAT;
    for (uint64_t offset = sizeof *layout; offset < layout->end;) {
        struct block *block = block_at(ledger, offset);
        if (layout->end > ledger->size || block->order < LEAST_ORDER || block->order >= ORDER_COUNT)
            return fail(error, ERROR_DAMAGED, "the mount's ledger is damaged; it needs a remount");
        if (block->kind == RECORD_FREE && !vector_push(&ledger->free[block->order], block))
            return fail_memory(error);
        offset += size_of(block->order);
    }
    return true;
}

static struct block *block_after(struct block *block)
{
    return (struct block *)((uint8_t *)block + size_of(block->order));
}

void *ledger_next(struct ledger *ledger, enum record_kind kind, void *record)
{
    const struct block *end = block_at(ledger, ledger->layout->end);
    struct block *block =
        record ? block_after(block_of(record)) : block_at(ledger, sizeof(struct layout));
    while (block < end && block->kind != kind)
        block = block_after(block);
    return block < end ? block->record : NULL;
}

/* Needs the lock. */
static struct block *take_block(struct ledger *ledger, uint32_t order)
{
    struct layout *layout = ledger->layout;
    if (ledger->free[order].count)
        return ledger->free[order].items[--ledger->free[order].count];
    if (!grow_to(ledger, layout->end + size_of(order)))
        return NULL;
    struct block *block = block_at(ledger, layout->end);
    *block = (struct block){.order = order, .kind = RECORD_FREE};
    ledger_keep_order();
    layout->end += size_of(order);
    return block;
}

void *ledger_reserve(struct ledger *ledger, size_t size)
{
    uint32_t order = LEAST_ORDER;
    while (size_of(order) < sizeof(struct block) + size)
        order++;
    if (order >= ORDER_COUNT)
        return NULL;
    pthread_mutex_lock(&ledger->lock);
    struct block *block = take_block(ledger, order);
    pthread_mutex_unlock(&ledger->lock);
    return block ? block->record : NULL;
}

void ledger_commit(void *record, enum record_kind kind)
{
    ledger_keep_order();
    block_of(record)->kind = kind;
}

void *ledger_single(struct ledger *ledger, enum record_kind kind, size_t size)
{
    void *record = ledger_next(ledger, kind, NULL);
    if (record)
        return record;
    record = ledger_reserve(ledger, size);
    if (record) {
        memset(record, 0, size);
        ledger_commit(record, kind);
    }
    return record;
}

void ledger_remove(struct ledger *ledger, void *record)
{
    struct block *block = block_of(record);
    block->kind = RECORD_FREE;
    if (block->order >= RETURNED_ORDER)
        fallocate(ledger->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (uint8_t *)record - (uint8_t *)ledger->layout,
                  (off_t)(size_of(block->order) - sizeof *block));
    pthread_mutex_lock(&ledger->lock);
    /* With no memory for the list, the block lies idle until the next server. */
    (void)vector_push(&ledger->free[block->order], block);
    pthread_mutex_unlock(&ledger->lock);
}
