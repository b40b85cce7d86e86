/*
 *     ./app(+0x105b)[0x55b1eea8c05b]      libx.so(dump+0x15) [0x7f7b47eeb169]
 *     ./app[0x401136]                     ./app() [0x401136]
 * backtrace_symbols writes the space, and backtrace_symbols_fd does not. With no symbol the number
 * is as linked.
 */
#include "fs/tools/logs/scan.h"

/* A word such as "files/app" may be the end of a path that has spaces. */
static struct text path_before(const char *line, const char *end)
{
    const char *word = word_start(line, end, " \t:\"'|]>");
    if (*word == '/' || *word == '.' || !memchr(word, '/', (size_t)(end - word)))
        return text_between(word, end);
    for (const char *start = word; start > line && start[-1] == ' ';) {
        start = word_start(line, start - 1, " \t:\"'|]>");
        if (*start == '/' || starts_with(start, "./"))
            return text_between(start, end);
    }
    return text_between(word, end);
}

static bool read_parentheses(const char *open, const char *close, struct log_frame *frame)
{
    if (open + 1 == close)
        return true;
    const char *at = word_start(open, close, "+");
    if (at == open || !starts_with(at, "0x"))
        return false;
    frame->symbol = text_between(open + 1, at - 1);
    frame->basis = frame->symbol.size ? BASIS_EXPORT : BASIS_LINKED;
    return take_hex(&at, &frame->number) && at == close;
}

bool parse_glibc(struct log_memory *memory, const char *line, struct log_frame *frame)
{
    (void)memory;
    const char *end = NULL;
    frame->end = line;
    do {
        end = strstr(frame->end, "[0x");
        if (!end)
            return false;
        frame->end = end + 1;
    } while (!take_hex(&frame->end, &frame->run_time_address) || !take(&frame->end, "]") ||
             end == line || (end[-1] == ' ' && (end - 1 == line || end[-2] != ')')));
    end -= end[-1] == ' ';
    frame->number = frame->run_time_address;
    if (end[-1] == ')') {
        const char *open = open_parenthesis(line, end - 1);
        if (!open || !read_parentheses(open, end - 1, frame))
            return false;
        end = open;
    } else {
        frame->is_doubtful = true;
    }
    frame->format = "glibc";
    frame->module = path_before(line, end);
    frame->is_doubtful &= !memchr(frame->module.data, '/', frame->module.size);
    frame->is_return_address = true;
    return frame->module.size > 0;
}
