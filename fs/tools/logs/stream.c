#include "fs/tools/logs/stream.h"

#include "convert/base/system.h"
#include "fs/tools/logs/formats/scan.h"
#include "fs/tools/logs/json_report.h"

#include <poll.h>

#define LONGEST_LINE (4 * MIB)

/* Of a report's size: the memory that it takes once it is parsed. */
enum { REPORT_MEMORY_RATIO = 16 };

struct stream {
    struct frame_writer *writer;
    const char *name;
    struct clues clues;
    struct log_reader reader;
    struct json_report report;
    bool has_begun, is_utf16;
    bool is_inside_line; /* the last text had no line end */
    bool has_unread_json, has_complained;
};

static void complain_of(struct stream *stream, const char *message)
{
    char text[PATH_MAX + ERROR_MESSAGE_SIZE];
    format_array(text, "%s: %s", stream->name, message);
    keep_or_print_complaint(stream->writer->complaints, text);
    stream->has_complained = true;
}

/* What is no report after all is read as lines. */
static void release_report(struct stream *stream)
{
    struct text held = buffer_text(&stream->report.text);
    struct error error;
    const bool has_frames =
        has_json_frames(held) &&
        conversation_may_hold(&stream->writer->conversation, REPORT_MEMORY_RATIO * held.size);
    stream->writer->conversation.out.failed |= stream->report.text.failed;
    if (has_frames && json_report_queue(&stream->report, &stream->reader, &error))
        held.size = 0;
    if (has_frames && error.kind != ERROR_NONE)
        complain_of(stream, error.message);
    while (held.size > 0)
        read_line(&stream->reader, take_line(&held));
    json_report_deinit(&stream->report);
}

static void pass_long_line(struct stream *stream, struct text text)
{
    stream->reader.has_skipped_piece |= find_clue(&stream->clues, text) != NULL;
    reader_flush(&stream->reader, true);
    write_unchanged(stream->writer, text);
}

static void take_line_of_log(struct stream *stream, struct text line)
{
    struct json_report *report = &stream->report;
    if (!report->is_held && !stream->is_inside_line) {
        json_report_look_at(report, line, !stream->has_begun);
        if (report->is_held)
            reader_flush(&stream->reader, false);
    }
    if (report->is_held) {
        if (json_report_take(report, line, stream->is_inside_line) ||
            report->text.size > MAX_REPORT_SIZE)
            release_report(stream);
    } else if (stream->is_inside_line || line.size >= LONGEST_LINE) {
        pass_long_line(stream, line);
    } else {
        stream->has_unread_json |= has_json_frames(line);
        read_line(&stream->reader, line);
    }
    stream->has_begun |= text_trimmed(line).size > 0;
}

/* Passes on the lines before the first that has a clue. */
static void skip_to_clue(struct stream *stream, struct text *lines)
{
    const char *end = lines->data + lines->size;
    const char *clue = find_clue(&stream->clues, *lines);
    const char *start = clue ?: end;
    while (clue && start > lines->data && !is_line_end(start[-1]))
        start--;
    write_unchanged(stream->writer, text_between(lines->data, start));
    *lines = text_between(start, end);
}

static void take_lines(struct stream *stream, struct text lines)
{
    const bool ends_inside_line = !is_line_end(lines.data[lines.size - 1]);
    if (!stream->has_begun && lines.size > 1)
        stream->is_utf16 =
            memcmp(lines.data, "\xff\xfe", 2) == 0 || memcmp(lines.data, "\xfe\xff", 2) == 0;
    while (lines.size > 0) {
        if (stream->has_begun && !stream->is_inside_line && !stream->report.is_held &&
            !stream->report.follows_header && reader_is_idle(&stream->reader))
            skip_to_clue(stream, &lines);
        if (lines.size > 0)
            take_line_of_log(stream, take_line(&lines));
        stream->is_inside_line = false;
    }
    stream->is_inside_line = ends_inside_line;
}

/* The rest of a stack or a report may never come, and `tail -f` must not stall for it. */
static void release_if_overdue(struct stream *stream)
{
    const double milliseconds = 1000;
    struct conversation *conversation = &stream->writer->conversation;
    if (!stream->report.is_held && stream->reader.queue.frames.count == 0)
        return;
    const double deadline = stream->report.is_held
                                ? deadline_after(REPORT_PATIENCE, stream->report.held_since)
                                : reader_deadline(&stream->reader);
    struct pollfd input = {.fd = conversation->input, .events = POLLIN};
    conversation_flush(conversation);
    if (poll(&input, 1, (int)(MAX(deadline - clock_seconds(), 0) * milliseconds)) != 0)
        return;
    if (stream->report.is_held)
        release_report(stream);
    reader_flush(&stream->reader, true);
}

static void complain_of_silence(struct stream *stream)
{
    if (stream->has_unread_json && !stream->has_complained)
        complain_of(stream,
                    "it has frames of an .ips or MetricKit report, but not as whole, plain JSON; "
                    "give the file as the device wrote it");
    if (stream->reader.has_skipped_piece)
        complain_of(
            stream,
            "a line was too long to be searched for frames; break it into lines of under 16 KiB");
    if (stream->is_utf16)
        complain_of(stream, "it is UTF-16; pass it through `iconv -f UTF-16 -t UTF-8`");
    if (stream->reader.queue.frames_seen == 0 && !stream->has_complained)
        complain_of(
            stream,
            "it has no frame that lacks a name and is in a known format; give the whole stack, "
            "with its addresses, in a format that `gsymfs symbolize --help` lists");
}

void symbolize_log(struct frame_writer *writer, const struct address_space *space, const char *name)
{
    struct conversation *conversation = &writer->conversation;
    struct stat status;
    const bool is_file = fstat(conversation->input, &status) == 0 && S_ISREG(status.st_mode);
    struct stream stream = {
        .writer = writer,
        .name = name,
        .reader = {.clues = &stream.clues,
                   .queue = {.writer = writer,
                             .judge = {.given = &writer->given,
                                       .space = space,
                                       .log_time = is_file ? &status.st_mtim : NULL}}}};
    clues_init(&stream.clues, json_report_clues);
    conversation->longest_line = LONGEST_LINE;
    modules_tidy(writer->given.modules);
    for (struct text lines; conversation_next_lines(conversation, &lines);) {
        /* The log may still be growing. */
        if (is_file)
            fstat(conversation->input, &status);
        if (!conversation_may_hold(conversation, stream.report.text.size))
            break;
        judge_look_again(&stream.reader.queue.judge);
        take_lines(&stream, lines);
        release_if_overdue(&stream);
        modules_tidy(writer->given.modules);
    }
    if (stream.report.is_held)
        release_report(&stream);
    reader_flush(&stream.reader, false);
    if (conversation_flush(conversation) && !conversation->read_error)
        complain_of_silence(&stream);
    log_reader_deinit(&stream.reader);
}
