#include "convert/base/arena.h"

#include <malloc.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#define FIRST_BLOCK_SIZE (16 * KIB)
#define HUGE_HEAP_SIZE (64 * MIB)
#define HEAP_PROBE_SIZE (192 * KIB) /* more than a young heap has to spare */
#define LARGEST_HEAP_BLOCK (32 * MIB)

struct arena_block {
    struct arena_block *next;
    size_t size;
};

static bool is_small(size_t size)
{
    return size < HUGE_PAGE_SIZE / 2;
}

static size_t rounded_size(size_t size)
{
    return align_up(MAX(size, 1), is_small(size) ? CACHE_LINE_SIZE : HUGE_PAGE_SIZE);
}

void *pages_allocate(size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    if (is_small(size))
        return aligned_alloc(CACHE_LINE_SIZE, rounded_size(size));
    size = rounded_size(size);
    uint8_t *pages = mmap(NULL, size + HUGE_PAGE_SIZE, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    /* Only aligned memory can be backed by huge pages. */
    const size_t before = align_up((uintptr_t)pages, HUGE_PAGE_SIZE) - (uintptr_t)pages;
    if (before)
        munmap(pages, before);
    pages += before;
    munmap(pages + size, HUGE_PAGE_SIZE - before);
    madvise(pages, size, MADV_HUGEPAGE);
    return pages;
}

void pages_free(void *pages, size_t size)
{
    if (is_small(size))
        free(pages);
    else if (pages)
        munmap(pages, rounded_size(size));
}

void *block_grow(void *block, size_t used, size_t size)
{
    if (size < 2 * HUGE_PAGE_SIZE)
        return realloc(block, size);
    /* realloc would copy first, and a page that has been touched stays small. */
    uint8_t *larger = malloc(size);
    if (!larger)
        return NULL;
    const size_t before = (uintptr_t)larger % (size_t)getpagesize();
    madvise(larger - before, before + size, MADV_HUGEPAGE);
    if (used)
        memcpy(larger, block, used);
    free(block);
    return larger;
}

void dedicate_heap_to_conversion(void)
{
    /* Another allocator, such as a sanitizer's, refuses these. */
    if (!mallopt(M_ARENA_MAX, 1) || !mallopt(M_MMAP_THRESHOLD, LARGEST_HEAP_BLOCK) ||
        !mallopt(M_TRIM_THRESHOLD, 2 * HUGE_HEAP_SIZE) || !mallopt(M_TOP_PAD, HUGE_HEAP_SIZE))
        return;
    /*
     * The heap's next growth is as large as the pad. It is made to start a little before a huge
     * page, because malloc touches it at once, and a page that has been touched stays small.
     */
    const uintptr_t end = (uintptr_t)sbrk(0);
    const size_t gap = align_up(end + 2 * HEAP_PROBE_SIZE, HUGE_PAGE_SIZE) - end;
    uint8_t *start = sbrk((intptr_t)(gap - 2 * HEAP_PROBE_SIZE));
    void *volatile block = malloc(HEAP_PROBE_SIZE);
    if (block && (uintptr_t)start == end)
        madvise(start + gap, HUGE_HEAP_SIZE, MADV_HUGEPAGE);
    free(block);
    mallopt(M_TOP_PAD, HUGE_PAGE_SIZE);
}

const uint8_t *pages_release(const uint8_t *start, const uint8_t *end)
{
    const uintptr_t first = align_up((uintptr_t)start, HUGE_PAGE_SIZE);
    const uintptr_t last = (uintptr_t)end & ~(uintptr_t)(HUGE_PAGE_SIZE - 1);
    if (first >= last)
        return start;
    const uint8_t *aligned = start + (first - (uintptr_t)start);
    madvise((void *)aligned, last - first, MADV_DONTNEED);
    return aligned + (last - first);
}

void pages_move(uint8_t *from, uint8_t *to, size_t size)
{
    /* Linux before 5.7 cannot keep the old addresses reserved. */
    if (mremap(from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, to) ==
        MAP_FAILED)
        madvise(from, size, MADV_DONTNEED);
}

static bool add_block(struct arena *arena, size_t wanted)
{
    /* There are many arenas, and the unused end of each one's last block takes memory too. */
    const size_t last = arena->blocks ? arena->blocks->size : 0;
    const size_t usual = MIN(MAX(last + last / 4, FIRST_BLOCK_SIZE), HUGE_PAGE_SIZE);
    const size_t size = rounded_size(MAX(usual, wanted + sizeof(struct arena_block)));
    struct arena_block *block = pages_allocate(size);
    if (!block)
        return false;
    *block = (struct arena_block){arena->blocks, size};
    *arena = (struct arena){block, (uint8_t *)(block + 1), size - sizeof *block};
    ASAN_POISON_MEMORY_REGION(arena->next, arena->left);
    return true;
}

void *arena_allocate(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    const size_t padded = align_up(size, sizeof(uint64_t));
    if ((padded > arena->left || !arena->next) && !add_block(arena, padded))
        return NULL;
    uint8_t *memory = arena->next;
    arena->next += padded;
    arena->left -= padded;
    /* Fresh memory is not in the cache, and the next items will go there. */
    __builtin_prefetch(arena->next + MIN(arena->left, CACHE_LINE_SIZE), 1);
    __builtin_prefetch(arena->next + MIN(arena->left, 2 * CACHE_LINE_SIZE), 1);
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    return memory;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    void *copy = arena_allocate(arena, size);
    return copy && size ? memcpy(copy, data, size) : copy;
}

void arena_adopt(struct arena *arena, struct arena *other)
{
    /* The first block stays first, since the next one's size follows from it. */
    struct arena_block **place = arena->blocks ? &arena->blocks->next : &arena->blocks;
    struct arena_block **tail = &other->blocks;
    while (*tail)
        tail = &(*tail)->next;
    *tail = *place;
    *place = other->blocks;
    *other = (struct arena){0};
}

void arena_deinit(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        ASAN_UNPOISON_MEMORY_REGION(block, block->size);
        pages_free(block, block->size);
    }
    *arena = (struct arena){0};
}
