/*
 *     ./app(+0x105b)[0x55b1eea8c05b]      libx.so(dump+0x15) [0x7f7b47eeb169]
 *     ./app[0x401136]                     ./app() [0x401136]                  [0x401136]
 *     Binary file "/lib/libc.so.6", at +0x3c050 [0x7f50589ed050]
 * backtrace_symbols writes the space, and backtrace_symbols_fd does not. With no symbol the number
 * is as linked. The last line is Python's, which counts from the load address.
 */
#include "fs/tools/logs/formats/scan.h"

#define BEFORE_PATH " \t:\"'|]>"

/* For a program the path is argv[0], which these servers make a title of. */
static struct text program_of_title(struct text before)
{
    static const char *const titles[] = {"postgres: ", "redis-server ", "redis-sentinel ",
                                         "valkey-server "};
    const bool has_space = memchr(before.data, ' ', before.size) != NULL;
    for (size_t i = 0; has_space && i < COUNT_OF(titles); i++) {
        const char *title = text_find(before, titles[i]);
        const char *rest = title ? title + strlen(titles[i]) : NULL;
        if (!title || (text_find(text_between(rest, before.data + before.size), "/") &&
                       !starts_with(rest, "unixsocket:")))
            continue;
        return text_between(word_start(before.data, title, BEFORE_PATH),
                            title + strcspn(title, ": "));
    }
    return (struct text){0};
}

/* A word such as "files/app" may be the end of a path that has spaces. */
static struct text path_before(const char *line, const char *end)
{
    const char *word = word_start(line, end, BEFORE_PATH);
    if (*word == '/' || *word == '.' || !memchr(word, '/', (size_t)(end - word)))
        return text_between(word, end);
    for (const char *start = word; start > line && start[-1] == ' ';) {
        start = word_start(line, start - 1, BEFORE_PATH);
        if (*start == '/' || starts_with(start, "./"))
            return text_between(start, end);
    }
    return text_between(word, end);
}

/* "symbol+0x15" or "+0x105b". */
static bool read_place(struct text place, enum frame_basis unnamed, struct log_frame *frame)
{
    const char *end = place.data + place.size;
    const char *at = word_start(place.data, end, "+");
    if (at == place.data)
        return false;
    frame->symbol = text_between(place.data, at - 1);
    frame->basis = frame->symbol.size ? BASIS_SYMBOL : unnamed;
    /* Xorg gives the load address. */
    if (starts_with(place.data, "0x")) {
        frame->symbol.size = 0;
        frame->basis = BASIS_LOAD_ADDRESS;
    }
    /* printf's "%#x" gives zero no prefix. */
    return (starts_with(at, "0x") || (*at == '0' && at + 1 == end)) &&
           take_hex(&at, frame->symbol.size ? &frame->symbol_offset : &frame->number) && at == end;
}

/* Whether the brackets end their line, and hold more than an index would. */
static bool ends_in_address(const char *open, const struct log_frame *frame)
{
    enum { SHORTEST = sizeof "[0x10000]" - 1 };
    const char *rest = frame->end + strspn(frame->end, " \t");
    return frame->end - open >= SHORTEST && (!*rest || starts_with(rest, "=> "));
}

/* A static program has only these, and so has an address in no file. */
static bool read_lone_address(const char *line, const char *open, struct log_frame *frame)
{
    frame->basis = BASIS_RUN_TIME;
    frame->is_doubtful = line + strspn(line, " \t") < open;
    return ends_in_address(open, frame);
}

static bool parse_glibc(struct log_memory *memory, const char *line, struct log_frame *frame)
{
    const char *end = NULL;
    /* Redis has the program counter under a heading of its own. */
    if (text_is(text_trimmed(text_of(line)), "EIP:"))
        ask_for_next_line(memory);
    frame->kind = memory->follows_heading ? FRAME_EXACT : FRAME_RETURN;
    line += memory->follows_frame ? strspn(line, ",;") : 0;
    for (frame->end = line;;) {
        end = strstr(frame->end, "[0x");
        if (!end)
            return false;
        frame->end = end + 1;
        if (!take_hex(&frame->end, &frame->run_time_address) || !take(&frame->end, "]"))
            continue;
        if (end > line && (end[-1] != ' ' || (end - 1 > line && end[-2] == ')')))
            break;
        if (read_lone_address(line, end, frame))
            return true;
    }
    end -= end[-1] == ' ';
    frame->basis = BASIS_LINKED;
    frame->number = frame->run_time_address;
    frame->is_doubtful = end[-1] != ')' && !ends_in_address(end, frame);
    if (end[-1] == ')') {
        const char *open = open_parenthesis(line, end - 1);
        if (!open ||
            (open + 2 < end && !read_place(text_between(open + 1, end - 1), BASIS_LINKED, frame)))
            return false;
        end = open - (open > line && open[-1] == ' ');
    }
    frame->label.path = program_of_title(text_between(line, end));
    if (!frame->label.path.size)
        frame->label.path = path_before(line, end);
    frame->is_doubtful &= !memchr(frame->label.path.data, '/', frame->label.path.size);
    /* ceph leaves the path out. */
    if (frame->label.path.size == 0)
        frame->basis = BASIS_RUN_TIME;
    return frame->label.path.size > 0 || !frame->is_doubtful;
}

const struct log_format glibc_format = {"glibc", {"[0x", "EIP:"}, parse_glibc, .gap = 0};

static bool parse_python(struct log_memory *memory, const char *line, struct log_frame *frame)
{
    (void)memory;
    const char *path = line;
    if (!take_through(&path, "Binary file "))
        return false;
    const char *open = strstr(path, " [0x");
    if (!open)
        return false;
    frame->kind = FRAME_RETURN;
    frame->basis = BASIS_RUN_TIME;
    frame->end = open + strlen(" [");
    const char *quote = take(&path, "\"") ? memrchr(path, '"', (size_t)(open - path)) : NULL;
    const char *place = quote;
    if (quote)
        frame->label.path = text_between(path, quote);
    if (quote && take(&place, "\", at ") && place < open &&
        !read_place(text_between(place, open), BASIS_LOAD_ADDRESS, frame))
        return false;
    return take_hex(&frame->end, &frame->run_time_address) && take(&frame->end, "]");
}

const struct log_format python_format = {"python", {"Binary file "}, parse_python, .gap = 1};
