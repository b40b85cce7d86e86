/* What the unit tests share. */
#pragma once

#include <check.h>
#include <stdint.h>

/* Each test program defines this. */
void add_tests(TCase *tests);

/* SplitMix64. A loop test seeds it with its index, which a failure's message shows. */
static inline uint64_t random_bits(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static inline uint32_t random_below(uint64_t *state, uint32_t limit)
{
    return (uint32_t)(random_bits(state) % limit);
}

/* A number of at most `width` bits. Every length is as likely as any other. */
static inline uint64_t random_magnitude(uint64_t *state, uint32_t width)
{
    const uint32_t length = 1 + random_below(state, width);
    return random_bits(state) >> (64 - length);
}

/* Like ck_assert, which writes to a file each time that it passes, but fit for inner loops. */
#define expect(condition) ((condition) ? (void)0 : ck_abort_msg("false: %s", #condition))
