/*
 *     3   App     0x0000000100a3c1f0 0x100a34000 + 33264
 *     4   App     0x0000000100a3c2a8 main + 40
 *     0x100a34000 - 0x100a3ffff App arm64  <18b7e067d1eb30cb809704ed600b3628> /Applications/App
 */
#include "fs/tools/logs/scan.h"

bool parse_apple_image(const char *line, struct apple_image *image)
{
    for (const char *at = line; take_through(&at, "0x");)
        if (take_hex(&at, &image->start) && take_blanks(&at) && take(&at, "-") &&
            take_blanks(&at) && take_hex(&at, &image->last))
            return take_through(&at, "<") && take_id(&at, &image->id) && take(&at, ">");
    return false;
}

/* The index is in a column four wide. A name may have spaces, and a prefix may have numbers. */
static bool read_index_and_name(const char *line, const char *address, uint64_t *index,
                                struct text *name)
{
    enum { INDEX_WIDTH = 4 };
    const char *end = address;
    while (end > line && isblank((unsigned char)end[-1]))
        end--;
    bool is_found = false;
    for (const char *word = end; word > line && end < address; word--) {
        word = word_start(line, word, " \t");
        const char *at = word;
        uint64_t number = 0;
        const bool is_index = take_decimal(&at, &number) && take_blanks(&at) && at < end;
        if (is_index && (!is_found || at - word == INDEX_WIDTH)) {
            *index = number;
            *name = text_between(at, end);
            is_found = true;
        }
        if (word == line || (is_index && at - word == INDEX_WIDTH))
            break;
    }
    return is_found;
}

static bool place_in_image(const struct log_memory *memory, uint64_t address,
                           struct log_frame *frame)
{
    VECTOR_EACH (image, &memory->images) {
        if (address >= image->start && address <= image->last) {
            frame->id = image->id;
            frame->number = address - image->start;
            return true;
        }
    }
    return false;
}

bool parse_apple(struct log_memory *memory, const char *line, struct log_frame *frame)
{
    enum { SHORTEST_ADDRESS = 10 };
    const bool is_thrown = memory->follows_exception_heading;
    memory->follows_exception_heading =
        strstr(line, "Exception Backtrace") || strstr(line, "Specific Backtrace");
    const char *start = strstr(line, "0x");
    const char *at = start;
    uint64_t address = 0;
    uint64_t index = 0;
    uint64_t base = 0;
    if (!start || !take_hex(&at, &address) || at - start < SHORTEST_ADDRESS || !take_blanks(&at))
        return false;
    const bool has_base = take(&at, "0x") && take_hex(&at, &base);
    if (!take_through(&at, " + ") || !take_decimal(&at, &frame->number) ||
        !read_index_and_name(line, start, &index, &frame->module))
        return false;
    frame->format = APPLE_FORMAT;
    frame->basis = BASIS_LOAD_ADDRESS;
    frame->is_return_address = index > 0 || is_thrown;
    frame->end = at;
    const bool is_enough = has_base && base + frame->number == address && !memory->is_report_cut;
    if (!place_in_image(memory, address, frame) && !is_enough)
        frame->basis = BASIS_UNKNOWN;
    return true;
}
