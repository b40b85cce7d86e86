#include "convert/base/arena.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#define FIRST_BLOCK_SIZE (64 * KIB)

struct arena_block {
    struct arena_block *next;
    size_t size;
};

static size_t mapped_size(size_t size)
{
    return size < HUGE_PAGE_SIZE / 4 ? MAX(size, 1) : align_up(size, HUGE_PAGE_SIZE);
}

void *pages_allocate(size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size = mapped_size(size);
    const size_t slack = size < HUGE_PAGE_SIZE ? 0 : HUGE_PAGE_SIZE;
    uint8_t *pages = mmap(NULL, size + slack, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    if (slack) {
        /* Only aligned memory can be backed by huge pages. */
        const size_t before = align_up((uintptr_t)pages, HUGE_PAGE_SIZE) - (uintptr_t)pages;
        if (before)
            munmap(pages, before);
        pages += before;
        munmap(pages + size, slack - before);
        madvise(pages, size, MADV_HUGEPAGE);
    }
    return pages;
}

void pages_free(void *pages, size_t size)
{
    if (pages)
        munmap(pages, mapped_size(size));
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

static bool add_block(struct arena *arena, size_t wanted)
{
    const size_t usual =
        arena->blocks ? MIN(arena->blocks->size * 2, HUGE_PAGE_SIZE) : FIRST_BLOCK_SIZE;
    const size_t size = mapped_size(MAX(usual, wanted + sizeof(struct arena_block)));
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
    struct arena_block **tail = &arena->blocks;
    while (*tail)
        tail = &(*tail)->next;
    *tail = other->blocks;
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
