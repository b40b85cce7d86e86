#include "fs/tools/logs/pieces.h"

#include "fs/tools/conversation.h"
#include "fs/tools/logs/formats/scan.h"
#include "fs/tools/wording.h"

enum { MAX_DEPTH = 3, ESCAPE = '\033' };

/* So many NULs follow the splitter's line, so a search may look past a part's end. */
enum { PADDING = 3 };

void splitter_deinit(struct splitter *splitter)
{
    vector_deinit(&splitter->line.bytes);
    vector_deinit(&splitter->line.ends);
    vector_deinit(&splitter->piece.bytes);
    vector_deinit(&splitter->piece.ends);
}

/* A part of the splitter's line. */
struct part {
    char *bytes;
    uint32_t *ends;
    size_t size;
};

static struct part part_of(struct part whole, size_t start, size_t end)
{
    return (struct part){whole.bytes + start, whole.ends + start, end - start};
}

/* The first place from this one on that has one of the bytes or a NUL, or else one past the part.
 */
static size_t skip_to(struct part part, size_t place, const char *bytes)
{
    return place < part.size ? place + strcspn(part.bytes + place, bytes) : place;
}

static ALWAYS_INLINE bool has_at(struct part part, size_t place, const char *word)
{
    return part.bytes[place] == word[0] && part.size - place >= strlen(word) &&
           memcmp(part.bytes + place, word, strlen(word)) == 0;
}

/* The size of the control sequence at `start`, whose escape takes `size` bytes. */
static size_t sequence_size(struct part part, size_t start, size_t size)
{
    size_t end = start + size;
    if (end == part.size || part.bytes[end++] != '[')
        return size;
    while (end < part.size && part.bytes[end] >= ' ' && part.bytes[end] < '@')
        end++;
    return MIN(end + 1, part.size) - start;
}

/* The byte that those at `place` stand for, or 0 for none. */
static ALWAYS_INLINE char plain_byte(struct part part, size_t place, size_t *size)
{
    const char byte = part.bytes[place];
    *size = 1;
    if (LIKELY(byte > '#' && byte != NO_BREAK_SPACE[0]) || byte == ' ')
        return byte;
    if (byte == ESCAPE || has_at(part, place, "#033[")) {
        *size = sequence_size(part, place, byte == ESCAPE ? 1 : strlen("#033"));
        return 0;
    }
    if (has_at(part, place, "#011") || has_at(part, place, NO_BREAK_SPACE)) {
        *size = byte == '#' ? strlen("#011") : strlen(NO_BREAK_SPACE);
        return byte == '#' ? '\t' : ' ';
    }
    return byte == '\r' ? 0 : byte ?: ' ';
}

/* Whether plain_byte may change any byte. The loop has no exit, so it takes many at once. */
static bool may_have_codes(struct part part)
{
    uint8_t may_have = 0;
    for (size_t i = 0; i < part.size; i++) {
        const uint8_t byte = (uint8_t)part.bytes[i];
        const char *next = part.bytes + i + 1;
        const bool is_octal = (byte == '#') & (next[0] == '0') & (next[1] > '0') & (next[2] > '0');
        may_have |=
            ((byte < ' ') & (byte != '\t')) | (byte == (uint8_t)NO_BREAK_SPACE[0]) | is_octal;
    }
    return may_have;
}

/* Copies the part to the splitter's piece, and returns the ends of the bytes there. */
static const uint32_t *copy_without_codes(struct splitter *splitter, struct part part)
{
    char *text = splitter->piece.bytes.items;
    uint32_t *ends = splitter->piece.ends.items;
    if (!may_have_codes(part)) {
        memcpy(text, part.bytes, part.size);
        text[part.size] = 0;
        return part.ends;
    }
    size_t count = 0;
    for (size_t place = 0, size = 0; place < part.size; place += size) {
        text[count] = plain_byte(part, place, &size);
        ends[count] = part.ends[place + size - 1];
        count += text[count] != 0;
    }
    text[count] = 0;
    return ends;
}

static void give_piece(struct splitter *splitter, struct part part, struct quoting quoting)
{
    static const char *const returns[] = {"\r", "#015", "\\r"};
    for (size_t i = 0; i < COUNT_OF(returns); i++)
        while (part.size >= strlen(returns[i]) &&
               has_at(part, part.size - strlen(returns[i]), returns[i]))
            part.size -= strlen(returns[i]);
    struct piece piece = {.end = part.size ? part.ends[part.size - 1] : 0, .quoting = quoting};
    if (part.size <= MAX_PIECE_SIZE) {
        piece.ends = copy_without_codes(splitter, part);
        piece.text = splitter->piece.bytes.items;
    }
    splitter->take(splitter->context, &piece);
}

/* Writes the UTF-8 of a "\u" escape's digits. Half of a surrogate pair gives nothing. */
static size_t decode_unicode(const char *digits, char *out)
{
    enum { DIGITS = 4, ONE_BYTE = 0x80, TWO_BYTES = 0x800, FOLLOWER = 0x80, SIX_BITS = 0x3f };
    uint64_t code = 0;
    if (digits[1] == 'x' || digits[1] == 'X' ||
        !parse_address((struct text){digits, DIGITS}, &code) || code >> 11 == 0xd800 >> 11)
        return 0;
    const size_t size = code < ONE_BYTE ? 1 : code < TWO_BYTES ? 2 : 3;
    for (size_t i = size; i-- > 1; code >>= 6)
        out[i] = (char)(FOLLOWER | (code & SIX_BITS));
    out[0] = (char)(code | (size == 1 ? 0 : size == 2 ? 0xc0 : 0xe0));
    return size;
}

/* In place. What is no escape of JSON's stays as it is. */
static struct part unescape(struct part part)
{
    static const char letters[] = "nrt\"\\/";
    static const char meanings[] = "\n\r\t\"\\/";
    if (!memchr(part.bytes, '\\', part.size))
        return part;
    size_t count = 0;
    for (size_t place = 0; place < part.size;) {
        char bytes[3] = {part.bytes[place]};
        size_t size = 1;
        size_t taken = 1;
        const char next = bytes[0] == '\\' && place + 1 < part.size ? part.bytes[place + 1] : 0;
        if (next && strchr(letters, next)) {
            bytes[0] = meanings[strchr(letters, next) - letters];
            taken = 2;
        } else if (next == 'u' && part.size - place >= strlen("\\u0000")) {
            const size_t decoded = decode_unicode(part.bytes + place + strlen("\\u"), bytes);
            size = decoded ?: 1;
            taken = decoded ? strlen("\\u0000") : 1;
        }
        place += taken;
        for (size_t i = 0; i < size; i++, count++) {
            part.bytes[count] = bytes[i];
            part.ends[count] = part.ends[place - 1];
        }
    }
    return part_of(part, 0, count);
}

/* A string begins where JSON or logfmt would have one. Gives its closing quote, or 0. */
static size_t find_string_end(struct part part, size_t open, bool *is_unclosed)
{
    size_t before = open;
    while (before > 0 && isblank((unsigned char)part.bytes[before - 1]))
        before--;
    if (*is_unclosed || (before > 0 && !strchr("{[,:=", part.bytes[before - 1])))
        return 0;
    for (size_t place = open + 1; (place = skip_to(part, place, "\"\\")) < part.size;
         place += part.bytes[place] == '\\' ? 2 : 1)
        if (part.bytes[place] == '"')
            return place;
    *is_unclosed = true;
    return 0;
}

static const char *line_break_at(struct part part, size_t place)
{
    static const char *const breaks[] = {"\n", "#012", "\\n"};
    for (size_t i = 0; i < COUNT_OF(breaks); i++)
        if (has_at(part, place, breaks[i]))
            return breaks[i];
    return NULL;
}

static void split(struct splitter *splitter, struct part part, struct quoting quoting)
{
    size_t start = 0;
    bool is_unclosed = quoting.depth == MAX_DEPTH;
    for (size_t place = 0; (place = skip_to(part, place, "\"#\\\n")) < part.size; place++) {
        const char byte = part.bytes[place];
        const size_t close = byte == '"' ? find_string_end(part, place, &is_unclosed) : 0;
        const char *line_break = line_break_at(part, place);
        if (close) {
            if (place > start)
                give_piece(splitter, part_of(part, start, place),
                           (struct quoting){quoting.depth, NULL});
            split(splitter, unescape(part_of(part, place + 1, close)),
                  (struct quoting){quoting.depth + 1, "\n"});
            place = close;
            start = close + 1;
        } else if (line_break) {
            quoting.line_break = line_break;
            give_piece(splitter, part_of(part, start, place), quoting);
            start = place + strlen(line_break);
            place = start - 1;
        }
    }
    if (start < part.size || start == 0)
        give_piece(splitter, part_of(part, start, part.size), quoting);
}

/* What ends an added line, given what ends the log's. */
static const char *line_end_like(struct text end)
{
    if (end.size == 0 || end.data[0] == '\n')
        return "\n";
    return end.data[end.size - 1] == '\n' ? "\r\n" : "\r";
}

bool split_line(struct splitter *splitter, struct text line)
{
    size_t size = line.size;
    while (size > 0 && is_line_end(line.data[size - 1]))
        size--;
    if (!vector_resize(&splitter->line.bytes, size + PADDING) ||
        !vector_resize(&splitter->line.ends, size + 1) ||
        !vector_resize(&splitter->piece.bytes, MAX_PIECE_SIZE + 1) ||
        !vector_resize(&splitter->piece.ends, MAX_PIECE_SIZE + 1))
        return false;
    const struct part whole = {splitter->line.bytes.items, splitter->line.ends.items, size};
    memcpy(whole.bytes, line.data, size);
    memset(whole.bytes + size, 0, PADDING);
    for (uint32_t i = 0; i < (uint32_t)size; i++)
        whole.ends[i] = i + 1;
    split(
        splitter, whole,
        (struct quoting){0, line_end_like(text_between(line.data + size, line.data + line.size))});
    return true;
}

void append_quoted(struct buffer *out, struct text text, uint32_t depth)
{
    if (depth == 0) {
        buffer_append(out, text.data, text.size);
        return;
    }
    size_t start = 0;
    for (size_t i = 0; i < text.size; i++) {
        const char byte = text.data[i];
        if (byte != '"' && byte != '\\' && byte != '\n')
            continue;
        const char escaped[] = {'\\', byte == '\n' ? 'n' : byte};
        buffer_append(out, text.data + start, i - start);
        append_quoted(out, (struct text){escaped, sizeof escaped}, depth - 1);
        start = i + 1;
    }
    buffer_append(out, text.data + start, text.size - start);
}
