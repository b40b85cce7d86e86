#include "fs/tools/logs/formats/scan.h"

#include "fs/tools/conversation.h"
#include "fs/tools/wording.h"

static size_t count_hex_digits(const char *text)
{
    size_t count = 0;
    while (hex_digit_value(text[count]) >= 0)
        count++;
    return count;
}

bool take_through(const char **at, const char *literal)
{
    const char *found = strstr(*at, literal);
    if (found)
        *at = found + strlen(literal);
    return found != NULL;
}

bool take_blanks(const char **at)
{
    const size_t size = strspn(*at, " \t");
    *at += size;
    return size > 0;
}

bool take_hex(const char **at, uint64_t *number)
{
    take(at, "0x");
    const struct text digits = {*at, count_hex_digits(*at)};
    *at += digits.size;
    return parse_address(digits, number);
}

bool take_decimal(const char **at, uint64_t *number)
{
    enum { DECIMAL = 10, MOST_DIGITS = 19 };
    const char *start = *at;
    for (*number = 0; isdigit((unsigned char)**at) && *at - start < MOST_DIGITS; ++*at)
        *number = *number * DECIMAL + (uint64_t)(**at - '0');
    return *at > start && !isdigit((unsigned char)**at);
}

bool take_id(const char **at, struct build_id *id)
{
    const char *start = *at;
    do
        *at += count_hex_digits(*at);
    while (take(at, "-"));
    return build_id_parse(id, text_between(start, *at));
}

bool take_pointer(const char **at, size_t least_digits, uint64_t *number)
{
    return starts_with(*at, "0x") && count_hex_digits(*at + strlen("0x")) >= least_digits &&
           take_hex(at, number);
}

bool take_frame_number(const char **at, struct frame_position *position)
{
    while (take_through(at, "#"))
        if (take_decimal(at, &position->index) && take_blanks(at))
            return position->has_index = true;
    return false;
}

bool take_frame_number_before(const char **at, const char *next, struct frame_position *position)
{
    while (take_frame_number(at, position))
        if (starts_with(*at, next))
            return true;
    return false;
}

bool leave_unplaced(struct log_frame *frame, const char *why)
{
    frame->basis = BASIS_NONE;
    frame->why = why;
    return true;
}

void read_id_label(struct log_frame *frame)
{
    const char *at = frame->end;
    const char *next = at;
    struct frame_position ignored;
    if (!take_through(&at, "(BuildId:") || (take_frame_number(&next, &ignored) && next < at))
        return;
    at += strspn(at, " \t");
    if (take_id(&at, &frame->label.id) && take(&at, ")"))
        frame->end = at;
    else
        leave_unplaced(frame, "its build ID is damaged or cut short; give the whole line");
}

struct text base_name(struct text path)
{
    const char *slash = path.size ? memrchr(path.data, '/', path.size) : NULL;
    return slash ? text_between(slash + 1, path.data + path.size) : path;
}

const char *word_start(const char *line, const char *end, const char *stops)
{
    bool is_stop[UCHAR_MAX + 1] = {true};
    for (; *stops; stops++)
        is_stop[(unsigned char)*stops] = true;
    while (end > line && !is_stop[(unsigned char)end[-1]])
        end--;
    return end;
}

const char *open_parenthesis(const char *line, const char *end)
{
    size_t closed = 0;
    for (const char *open; end > line && (open = memrchr(line, '(', (size_t)(end - line)));
         end = open) {
        for (const char *at = open; (at = memchr(at, ')', (size_t)(end - at))); at++)
            closed++;
        if (closed-- == 0)
            return open;
    }
    return NULL;
}

/* It looks only a little way ahead at a time, since a log may have no newline, or no CR. */
static const char *find_line_end(const char *at, const char *end)
{
    enum { WINDOW = 256 };
    for (size_t size; (size = MIN((size_t)(end - at), (size_t)WINDOW)); at += size) {
        const char *newline = memchr(at, '\n', size);
        const char *first = memchr(at, '\r', newline ? (size_t)(newline - at) : size) ?: newline;
        if (first)
            return first;
    }
    return end;
}

struct text take_line(struct text *text)
{
    const char *end = text->data + text->size;
    const char *at = find_line_end(text->data, end);
    while (at < end && *at == '\r')
        at++;
    at += at < end && *at == '\n';
    const struct text line = text_between(text->data, at);
    *text = text_between(at, end);
    return line;
}
