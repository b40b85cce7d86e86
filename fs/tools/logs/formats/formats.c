#include "fs/tools/logs/formats/formats.h"

#define POINT_AT_FORMAT(name) &name##_format,
static const struct log_format *const formats[] = {LOG_FORMATS(POINT_AT_FORMAT)};

enum { FILTER_SIZE = 3, SEVERAL = UINT8_MAX };

_Static_assert(COUNT_OF(formats) <= 32 && (COUNT_OF(formats) + 2) * MAX_CLUES <= MAX_ALL_CLUES,
               "struct clues has no room for the formats");

static ALWAYS_INLINE uint32_t slot_of(uint32_t start)
{
    return (uint32_t)((start << CHAR_BIT) * UINT32_C(0x9e3779b1)) >> (32 - CLUE_SLOT_BITS);
}

static ALWAYS_INLINE uint32_t load_start(const char *at, size_t size)
{
    return (uint32_t)load_uint((const uint8_t *)at, size, false);
}

static void add_clues(struct clues *clues, const char *const *texts, uint32_t bit)
{
    for (size_t i = 0; i < MAX_CLUES && texts[i]; i++) {
        const struct text text = text_of(texts[i]);
        const bool is_short = text.size < FILTER_SIZE;
        const uint32_t start = load_start(text.data, MIN(text.size, FILTER_SIZE));
        clues->all[clues->count++] = (struct clue){text, bit};
        for (uint32_t third = 0; third <= (is_short ? UINT8_MAX : 0U); third++) {
            uint8_t *slot = &clues->slots[slot_of(start | third << 2 * CHAR_BIT)];
            *slot = *slot ? SEVERAL : (uint8_t)clues->count;
        }
    }
}

void clues_init(struct clues *clues, const char *const *extra)
{
    /* Each of these can stand in the middle of another clue. */
    static const char *const disguises[MAX_CLUES] = {"\033[", "#033", "\\u00", NO_BREAK_SPACE};
    memset(clues, 0, sizeof *clues);
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        add_clues(clues, formats[i]->clues, UINT32_C(1) << i);
    add_clues(clues, disguises, 0);
    add_clues(clues, extra, 0);
}

/* Adds the formats of the clues that begin here. */
static bool is_clue(const struct clues *clues, const char *at, size_t left, uint32_t *found)
{
    const uint8_t slot = clues->slots[slot_of(
        left < sizeof(uint32_t) ? load_start(at, left) : load_start(at, sizeof(uint32_t)))];
    const size_t first = slot == SEVERAL || slot == 0 ? 0 : slot - 1U;
    const size_t end = slot == SEVERAL ? clues->count : slot;
    bool is_any = false;
    for (const struct clue *clue = clues->all + first; clue < clues->all + end; clue++) {
        if (*at == clue->text.data[0] && clue->text.size <= left &&
            memcmp(at, clue->text.data, clue->text.size) == 0) {
            *found |= clue->formats;
            is_any = true;
        }
    }
    return is_any;
}

static ALWAYS_INLINE uint8_t may_be_clue(const struct clues *clues, const char *at)
{
    return clues->slots[slot_of(load_start(at, sizeof(uint32_t)))];
}

static const char *next_clue(const struct clues *clues, const char *at, const char *end,
                             uint32_t *found)
{
    enum { STRIDE = 8 };
    for (; (size_t)(end - at) >= STRIDE + sizeof(uint32_t); at += STRIDE) {
        uint8_t may_have = 0;
#pragma GCC unroll 8
        for (size_t i = 0; i < STRIDE; i++)
            may_have |= may_be_clue(clues, at + i);
        for (size_t i = 0; UNLIKELY(may_have) && i < STRIDE; i++)
            if (may_be_clue(clues, at + i) && is_clue(clues, at + i, (size_t)(end - at) - i, found))
                return at + i;
    }
    for (; at < end; at++)
        if (is_clue(clues, at, (size_t)(end - at), found))
            return at;
    return NULL;
}

const char *find_clue(const struct clues *clues, struct text text)
{
    uint32_t ignored = 0;
    return next_clue(clues, text.data, text.data + text.size, &ignored);
}

static bool try_format(const struct log_format *format, struct log_memory *memory, const char *line,
                       struct log_frame *frame)
{
    *frame = (struct log_frame){.format = format->name};
    memory->format = format;
    return format->parse(memory, line, frame);
}

const struct log_format *parse_frame(const struct clues *clues, struct log_memory *memory,
                                     const struct log_format *open, const char *line,
                                     struct log_frame *frame)
{
    const char *end = strchr(line, 0);
    const struct log_format *heading_of = memory->heading_of;
    uint32_t found = 0;
    for (const char *at = line; (at = next_clue(clues, at, end, &found));)
        at++;
    /* A paste may have an empty line after each. */
    if (line[strspn(line, " \t")])
        memory->heading_of = NULL;
    memory->follows_frame = false;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (!(found >> i & 1) && formats[i] != open && formats[i] != heading_of)
            continue;
        memory->follows_heading = formats[i] == heading_of;
        memory->is_in_stack = formats[i] == open;
        if (try_format(formats[i], memory, line, frame))
            return formats[i];
    }
    return NULL;
}

bool parse_next_frame(const struct log_format *format, struct log_memory *memory, const char *rest,
                      struct log_frame *frame)
{
    memory->follows_frame = true;
    return rest[0] && try_format(format, memory, rest, frame);
}
