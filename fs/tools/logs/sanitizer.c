/*
 *     #1 0x7f562f1c8249  (/lib/libc.so.6+0x27249) (BuildId: 93ac...)
 *     #0 <null> <null> (app+0x1234)
 * The runtime has already moved a return address back.
 */
#include "fs/tools/logs/scan.h"

/* On macOS the architecture follows the path. */
static struct text without_arch(struct text module)
{
    const char *colon = memrchr(module.data, ':', module.size);
    const bool has_arch = colon && (starts_with(colon, ":arm") || starts_with(colon, ":x86_64"));
    return has_arch ? text_between(module.data, colon) : module;
}

bool parse_sanitizer(struct log_memory *memory, const char *line, struct log_frame *frame)
{
    (void)memory;
    const char *at = line;
    uint64_t index = 0;
    if (!take_through(&at, "SUMMARY: ") && !take_frame_number(&at, &index))
        return false;
    const char *start = at;
    const char *plus = NULL;
    do {
        plus = strstr(at, "+0x");
        if (!plus)
            return false;
        at = plus + 1;
    } while (!take_hex(&at, &frame->number) || !take(&at, ")"));
    const char *open = open_parenthesis(start, plus);
    /* glibc has a word before its parenthesis. */
    if (!open || open + 1 == plus || !isblank((unsigned char)open[-1]))
        return false;
    frame->format = "sanitizer";
    frame->module = without_arch(text_between(open + 1, plus));
    frame->end = at;
    return read_id_label(at, &frame->id);
}
