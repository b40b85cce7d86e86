#include "fs/tools/logs/stream.h"

#include "convert/base/system.h"
#include "fs/tools/logs/formats.h"
#include "fs/tools/logs/ips.h"
#include "fs/tools/logs/scan.h"

#include <poll.h>
#include <unistd.h>

#define LONGEST_PIECE MIB

/* Apple's reports name their images last, so one is held back: up to this size, for this long. */
#define MAX_HELD_SIZE (16 * MIB)
#define MAX_HELD_SECONDS 2.0

enum holding { HOLDING_NOTHING, HOLDING_APPLE_TEXT, HOLDING_IPS };

struct stream {
    struct log_writer writer;
    struct log_memory memory;
    struct buffer plain;
    bool is_inside_line; /* the last piece had no newline */

    enum holding holding;
    struct buffer held;
    size_t last_held_line, margin;
    double held_since;
    bool is_after_exception_heading; /* of the first held line */
};

static void hold(struct stream *stream, enum holding holding)
{
    stream->holding = holding;
    stream->held_since = clock_seconds();
}

static void write_line(struct stream *stream, struct text line, bool may_hold)
{
    const char *plain = plain_line(&stream->plain, line);
    struct log_frame frame;
    stream->is_after_exception_heading = stream->memory.follows_exception_heading;
    if (!parse_frame(&stream->memory, plain, &frame)) {
        write_unchanged(&stream->writer, line);
        if (may_hold && is_ips_header(line, &stream->margin))
            hold(stream, HOLDING_IPS);
    } else if (may_hold && strcmp(frame.format, APPLE_FORMAT) == 0) {
        hold(stream, HOLDING_APPLE_TEXT);
        buffer_append(&stream->held, line.data, line.size);
        stream->last_held_line = stream->held.size;
    } else {
        write_frame_line(&stream->writer, line, plain, &frame);
    }
}

static void release(struct stream *stream)
{
    struct text held = buffer_text(&stream->held);
    stream->writer.conversation.out.failed |= stream->held.failed;
    stream->memory.follows_exception_heading = stream->is_after_exception_heading;
    if (stream->holding != HOLDING_IPS || held.size == 0 ||
        !write_ips_body(&stream->writer, held, stream->margin))
        while (held.size > 0)
            write_line(stream, take_line(&held), false);
    stream->holding = HOLDING_NOTHING;
    stream->held.size = stream->last_held_line = stream->memory.images.count = 0;
    stream->memory.follows_exception_heading = stream->memory.is_report_cut = false;
}

static void release_unfinished(struct stream *stream)
{
    stream->memory.is_report_cut = true;
    release(stream);
}

/* Notes a row of the table. The report is over after its table, or where another begins. */
static bool is_in_apple_text(struct stream *stream, struct text line)
{
    const char *plain = plain_line(&stream->plain, line);
    struct apple_image image;
    size_t margin = 0;
    if (parse_apple_image(plain, &image))
        return stream->memory.images.count < MAX_REMEMBERED_MODULES &&
               vector_push(&stream->memory.images, image);
    /* A row may lack its ID. */
    if (stream->memory.images.count > 0)
        return strstr(plain, "0x") && strstr(plain, " - ");
    return !strstr(plain, "Exception Type:") && !is_ips_header(line, &margin);
}

/* False if the piece is no part of what is held, which has then been released. */
static bool hold_piece(struct stream *stream, struct text piece)
{
    const bool is_ips = stream->holding == HOLDING_IPS;
    const bool belongs = is_ips ? stream->held.size > 0 || begins_ips_body(piece, stream->margin)
                                : stream->is_inside_line || is_in_apple_text(stream, piece);
    if (!belongs)
        release(stream);
    else if (stream->held.size > MAX_HELD_SIZE)
        release_unfinished(stream);
    if (stream->holding == HOLDING_NOTHING)
        return false;
    buffer_append(&stream->held, piece.data, piece.size);
    if (!is_line_end(piece.data[piece.size - 1]))
        return true;
    const struct text held = buffer_text(&stream->held);
    const struct text line = {held.data + stream->last_held_line,
                              held.size - stream->last_held_line};
    stream->last_held_line = held.size;
    if (is_ips && ends_ips_body(line, stream->margin))
        release(stream);
    return true;
}

/* Passes on the lines before the first that has a clue. */
static void skip_to_clue(struct stream *stream, struct text *lines)
{
    const char *end = lines->data + lines->size;
    const char *clue = find_clue(*lines);
    const char *start = clue ?: end;
    while (clue && start > lines->data && !is_line_end(start[-1]))
        start--;
    write_unchanged(&stream->writer, text_between(lines->data, start));
    *lines = text_between(start, end);
}

static void take_lines(struct stream *stream, struct text lines)
{
    const bool ends_inside_line = !is_line_end(lines.data[lines.size - 1]);
    while (lines.size > 0) {
        if (stream->holding == HOLDING_NOTHING && !stream->is_inside_line &&
            !stream->memory.follows_exception_heading)
            skip_to_clue(stream, &lines);
        if (lines.size == 0)
            break;
        const struct text piece = take_line(&lines);
        const bool is_held = stream->holding != HOLDING_NOTHING && hold_piece(stream, piece);
        if (!is_held && stream->is_inside_line)
            write_unchanged(&stream->writer, piece);
        else if (!is_held)
            write_line(stream, piece, true);
        stream->is_inside_line = false;
    }
    stream->is_inside_line = ends_inside_line;
}

/* The rest of a report may never come, and `tail -f` must not stall for it. */
static void release_if_overdue(struct stream *stream)
{
    enum { MILLISECONDS = 1000 };
    struct conversation *conversation = &stream->writer.conversation;
    const double left = stream->held_since + MAX_HELD_SECONDS - clock_seconds();
    struct pollfd input = {.fd = conversation->input, .events = POLLIN};
    conversation_flush(conversation);
    if (poll(&input, 1, (int)(MAX(left, 0) * MILLISECONDS)) == 0)
        release_unfinished(stream);
}

bool symbolize_log(struct finder *finder, int input, bool is_json, struct error *error)
{
    struct stream stream = {
        .writer = {
            .finder = finder,
            .is_json = is_json,
            .conversation = {.input = input,
                             .output = STDOUT_FILENO,
                             .longest_line = LONGEST_PIECE},
            .text_wording = {.modules = finder->modules, .demangles = true},
            .json_wording = {.modules = finder->modules, .demangles = true, .is_json = true}}};
    modules_tidy(finder->modules);
    for (struct text lines; conversation_next_lines(&stream.writer.conversation, &lines);) {
        take_lines(&stream, lines);
        if (stream.holding != HOLDING_NOTHING)
            release_if_overdue(&stream);
        modules_tidy(finder->modules);
    }
    release(&stream);
    stream.writer.conversation.out.failed |= stream.plain.failed;
    log_writer_deinit(&stream.writer);
    log_memory_deinit(&stream.memory);
    buffer_deinit(&stream.plain);
    buffer_deinit(&stream.held);
    return conversation_end(&stream.writer.conversation, error);
}
