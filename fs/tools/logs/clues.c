/* Passes over the text that no parser wants, sixteen bytes at a time. */
#include "fs/tools/logs/frame.h"

typedef char lanes __attribute__((vector_size(16)));
typedef uint64_t halves __attribute__((vector_size(16)));

/* Each line that matters has one of these. Their first three bytes should be rare in logs. */
static const char clues[][16] = {"+0x",  "[0x",      " + ",        " pc ",
                                 " sp ", " sp:",     "d-id",       "mped core",
                                 "mm: ", "g_type\"", " Backtrace", NO_BREAK_SPACE};

enum { FILTER_SIZE = 3 };

static bool is_clue(const char *at, const char *end)
{
    for (size_t i = 0; i < COUNT_OF(clues); i++) {
        if (*at != clues[i][0])
            continue;
        const size_t size = strlen(clues[i]);
        if (size <= (size_t)(end - at) && memcmp(at, clues[i], size) == 0)
            return true;
    }
    return false;
}

static ALWAYS_INLINE lanes load(const char *at)
{
    lanes bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

/* Not zero at each place where a clue may begin. */
static ALWAYS_INLINE lanes filter(const char *at)
{
    lanes found = {0};
#pragma GCC unroll 16
    for (size_t i = 0; i < COUNT_OF(clues); i++) {
        const lanes pair = (lanes)((load(at) == clues[i][0]) & (load(at + 1) == clues[i][1]));
        found |= clues[i][2] ? pair & (lanes)(load(at + 2) == clues[i][2]) : pair;
    }
    return found;
}

const char *find_clue(struct text text)
{
    const char *at = text.data;
    const char *end = at + text.size;
    for (; (size_t)(end - at) >= sizeof(lanes) + FILTER_SIZE; at += sizeof(lanes)) {
        const lanes found = filter(at);
        if (LIKELY((((halves)found)[0] | ((halves)found)[1]) == 0))
            continue;
        for (size_t i = 0; i < sizeof(lanes); i++)
            if (found[i] && is_clue(at + i, end))
                return at + i;
    }
    for (; at < end; at++)
        if (is_clue(at, end))
            return at;
    return NULL;
}
