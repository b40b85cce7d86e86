#include "convert/gsym/lookup.h"

#include "convert/gsym/function_index.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* The room for indexes. Once it is full, the functions that have none are walked. */
#define MAX_ROOM GIB
#define LEAST_ROOM (64 * KIB)
enum { ROOM_PER_BYTE = 4 };

/* Under `ulimit -v` or `-d`, room that is only reserved is taken from all else that the process
 * does. */
enum { ROOMS_PER_LIMIT = 1024 };

/* A slot is one of these, or else where the function's index is in the room. */
enum { NOT_TRIED, WALKED };

enum { WORD_BITS = 64 };

struct gsym_finder {
    struct gsym_reader reader;
    uint8_t *room; /* it begins with a slot for each function */
    size_t room_size;
    _Atomic size_t used;
    atomic_flag is_indexing;
    _Atomic uint64_t was_asked[]; /* a bit for each function; a first lookup touches no room */
};

static size_t bits_size(const struct gsym_reader *reader)
{
    return ((size_t)reader->function_count / WORD_BITS + 1) * sizeof(uint64_t);
}

static size_t slots_size(const struct gsym_reader *reader)
{
    return align_up((size_t)reader->function_count * sizeof(uint32_t), sizeof(uint64_t));
}

static size_t room_size_for(const struct gsym_reader *reader)
{
    static const __rlimit_resource_t resources[] = {RLIMIT_AS, RLIMIT_DATA};
    uint64_t size = MIN(LEAST_ROOM + ROOM_PER_BYTE * reader->records.size, MAX_ROOM);
    struct rlimit limit;
    for (size_t i = 0; i < COUNT_OF(resources); i++)
        if (getrlimit(resources[i], &limit) == 0)
            size = MIN(size, limit.rlim_cur / ROOMS_PER_LIMIT);
    return align_up(size, SMALLEST_PAGE);
}

/* A page takes memory only once it is used. With no room, every function is walked. */
static uint8_t *reserve_room(size_t size)
{
    uint8_t *room = mmap(NULL, size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return room == MAP_FAILED ? NULL : room;
}

struct gsym_finder *gsym_finder_create(const struct gsym_reader *reader)
{
    struct gsym_finder *finder = calloc(1, sizeof *finder + bits_size(reader));
    if (!finder)
        return NULL;
    finder->reader = *reader;
    finder->room_size = room_size_for(reader);
    if (slots_size(reader) < finder->room_size)
        finder->room = reserve_room(finder->room_size);
    return finder;
}

void gsym_finder_destroy(struct gsym_finder *finder)
{
    if (finder && finder->room)
        munmap(finder->room, finder->room_size);
    free(finder);
}

size_t gsym_finder_size(const struct gsym_finder *finder)
{
    return sizeof *finder + bits_size(&finder->reader) + finder->used;
}

static _Atomic uint32_t *slot_of(const struct gsym_finder *finder, uint32_t function)
{
    return (_Atomic uint32_t *)finder->room + function;
}

static bool was_asked(const struct gsym_finder *finder, uint32_t function)
{
    return atomic_load_explicit(&finder->was_asked[function / WORD_BITS], memory_order_relaxed) >>
               function % WORD_BITS &
           1;
}

/* NULL if it has none so far. */
static ALWAYS_INLINE const struct function_index *index_of(const struct gsym_finder *finder,
                                                           uint32_t function)
{
    if (function == NO_INDEX || !was_asked(finder, function))
        return NULL;
    const uint32_t slot = atomic_load_explicit(slot_of(finder, function), memory_order_acquire);
    return slot > WALKED ? (const void *)(finder->room + slot) : NULL;
}

/* One thread makes an index at a time. Another that would like to walks, and leaves it for later.
 */
static void note_question(struct gsym_finder *finder, uint32_t function,
                          const struct gsym_record *record)
{
    if (!finder->room)
        return;
    if (!was_asked(finder, function)) {
        finder->was_asked[function / WORD_BITS] |= UINT64_C(1) << function % WORD_BITS;
        return;
    }
    _Atomic uint32_t *slot = slot_of(finder, function);
    if (*slot != NOT_TRIED || atomic_flag_test_and_set(&finder->is_indexing))
        return;
    if (*slot == NOT_TRIED) {
        const size_t start = finder->used ?: slots_size(&finder->reader);
        const size_t size = function_index_make((void *)(finder->room + start),
                                                finder->room_size - start, &finder->reader, record);
        finder->used = start + size;
        *slot = size ? (uint32_t)start : WALKED;
    }
    atomic_flag_clear(&finder->is_indexing);
}

enum gsym_lookup_status gsym_lookup(struct gsym_finder *finder, struct gsym_place place,
                                    struct gsym_frame *frames, size_t capacity, size_t *count)
{
    const struct gsym_reader *reader = &finder->reader;
    const struct function_index *index = index_of(finder, place.function);
    *count = 0;
    if (!index) {
        struct gsym_record record;
        const enum gsym_lookup_status status = gsym_record_at(reader, place, &record);
        if (status != GSYM_FOUND)
            return status;
        note_question(finder, place.function, &record);
        index = index_of(finder, place.function);
        if (!index)
            return gsym_record_frames(reader, &record, place.offset, frames, capacity, count);
    }
    gsym_fetch_early(index);
    __builtin_prefetch(index_calls(index));
    return place.offset < index->code_size
               ? function_index_frames(index, reader, place.offset, frames, capacity, count)
               : GSYM_MISS;
}

const char *gsym_function_name(const struct gsym_finder *finder, struct gsym_place place)
{
    const struct gsym_reader *reader = &finder->reader;
    const struct function_index *index = index_of(finder, place.function);
    struct gsym_record record;
    if (index)
        return place.offset < index->code_size ? gsym_reader_string(reader, index->name) : NULL;
    return gsym_record_at(reader, place, &record) == GSYM_FOUND
               ? gsym_reader_string(reader, record.name)
               : NULL;
}

/* Each loop reads what the one before it has fetched. */
void gsym_look_ahead(const struct gsym_finder *finder, const uint64_t *addresses, size_t count,
                     struct gsym_place places[GSYM_GROUP_SIZE])
{
    uint64_t group[GSYM_GROUP_SIZE];
    const struct function_index *indexes[GSYM_GROUP_SIZE];
    count = MIN(count, (size_t)GSYM_GROUP_SIZE);
    for (size_t i = 0; i < GSYM_GROUP_SIZE; i++)
        group[i] = addresses[MIN(i, count - 1)];
    gsym_places_of(&finder->reader, group, places);
    for (size_t i = 0; i < count; i++) {
        indexes[i] = index_of(finder, places[i].function);
        if (indexes[i]) {
            __builtin_prefetch(indexes[i]);
            __builtin_prefetch(
                &indexes[i]->blocks[MIN(places[i].offset, UINT32_MAX) / BLOCK_BYTES]);
        } else if (places[i].function != NO_INDEX) {
            __builtin_prefetch(gsym_reader_record(&finder->reader, places[i].function).at);
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (indexes[i] && places[i].offset >= indexes[i]->code_size)
            indexes[i] = NULL;
        if (!indexes[i])
            continue;
        __builtin_prefetch(index_row_at(indexes[i], places[i].offset));
        __builtin_prefetch(index_innermost_call_at(indexes[i], places[i].offset));
        __builtin_prefetch(index_calls(indexes[i]));
    }
    for (size_t i = 0; i < count; i++)
        if (indexes[i])
            __builtin_prefetch(index_calls(indexes[i]) +
                               *index_innermost_call_at(indexes[i], places[i].offset));
}
