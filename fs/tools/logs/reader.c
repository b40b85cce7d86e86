#include "fs/tools/logs/reader.h"

#include "convert/base/system.h"
#include "fs/tools/logs/formats/apple.h"

/* How much is held back, and for how many seconds once the input pauses. */
#define MAX_STACK_SIZE MIB
#define STACK_PATIENCE 0.5
enum { MAX_QUEUED_FRAMES = 1 << 18 };

void log_reader_deinit(struct log_reader *reader)
{
    log_queue_deinit(&reader->queue);
    log_memory_deinit(&reader->memory);
    splitter_deinit(&reader->splitter);
}

bool reader_is_idle(const struct log_reader *reader)
{
    return !reader->stack.format && !reader->awaits_images && !reader->memory.heading_of;
}

double deadline_after(double pause, double held_since)
{
    enum { MOST_PAUSES = 30 };
    return MIN(clock_seconds() + pause, held_since + MOST_PAUSES * pause);
}

double reader_deadline(const struct log_reader *reader)
{
    if (reader->awaits_images)
        return deadline_after(REPORT_PATIENCE, reader->queued_since);
    VECTOR_EACH (queued, &reader->queue.frames)
        if (!queued->frame.label.id.size)
            return deadline_after(STACK_PATIENCE, reader->queued_since);
    return 0;
}

/* The frames' paths point into the table until they are written. */
static void write_frames(struct log_reader *reader, bool is_cut)
{
    VECTOR_EACH (queued, &reader->queue.frames)
        if (queued->frame.awaits_images)
            place_apple_frame(&reader->memory, is_cut, &queued->frame);
    queue_write_frames(&reader->queue);
    address_space_deinit(&reader->memory.apple.images);
    reader->memory.apple.is_thrown &= !reader->awaits_images;
    reader->awaits_images = false;
}

void reader_flush(struct log_reader *reader, bool is_cut)
{
    write_frames(reader, is_cut);
    queue_write_all(&reader->queue);
}

static void close_stack(struct log_reader *reader)
{
    reader->stack = (struct open_stack){0};
    if (!reader->awaits_images)
        queue_write_frames(&reader->queue);
}

static bool continues_stack(const struct open_stack *stack, const struct log_format *format,
                            const struct log_frame *frame)
{
    return stack->format == format && !frame->begins_stack &&
           !(frame->position.has_index && stack->position.has_index &&
             frame->position.index <= stack->position.index);
}

/* In a tree, the frame before is this one's caller if it stands further left. */
static void note_callee(struct log_frame *before, const struct log_frame *frame)
{
    if (before->depth && before->depth < frame->depth &&
        before->is_in_kernel == frame->is_in_kernel && !names_trampoline(frame->symbol))
        before->kind = FRAME_RETURN;
}

static void take_place_of(struct log_queue *queue, const struct log_frame *before,
                          struct log_frame *frame)
{
    frame->position = before->position;
    frame->begins_stack = before->begins_stack;
    frame->label.path = text_of(queue_keep(queue, before->label.path));
}

/* A thread's heading serves the next stack, or all of the next tree. */
static void take_thread(struct log_reader *reader, const struct log_format *format,
                        struct log_frame *frame)
{
    struct log_memory *memory = &reader->memory;
    const bool is_new =
        frame->begins_stack && !(reader->stack.format == format && format == &apple_tree_format);
    frame->position.has_thread =
        is_new ? memory->thread_of == format : reader->stack.position.has_thread;
    frame->position.thread = is_new ? memory->thread : reader->stack.position.thread;
    if (is_new)
        memory->thread_of = NULL;
}

static void queue_frame(struct log_reader *reader, const struct log_format *format,
                        struct queued_frame *queued)
{
    struct log_frame *frame = &queued->frame;
    const bool goes_on = continues_stack(&reader->stack, format, frame);
    struct log_frame *before =
        goes_on && reader->queue.frames.count ? &vector_last(&reader->queue.frames)->frame : NULL;
    if (before)
        note_callee(before, frame);
    frame->begins_stack = !goes_on || frame->depth;
    take_thread(reader, format, frame);
    if (before && frame->completes_previous && !before->completes_previous) {
        take_place_of(&reader->queue, before, frame);
        reader->queue.frames.count--;
    } else if (frame->begins_stack) {
        close_stack(reader);
    }
    if (reader->queue.frames.count == 0)
        reader->queued_since = clock_seconds();
    reader->awaits_images |= frame->awaits_images;
    reader->stack = (struct open_stack){format, frame->position, 0};
    queue_push(&reader->queue, queued);
    if (reader->queue.frames.count == MAX_QUEUED_FRAMES)
        write_frames(reader, true);
}

/* One that is not in the kept text may point into what the parsers remember. */
static struct text keep_path(struct log_queue *queue, struct text path, struct text kept)
{
    if (path.size == 0)
        return text_of("");
    return fits_within((uintptr_t)path.data - (uintptr_t)kept.data, path.size, kept.size)
               ? path
               : text_of(queue_keep(queue, path));
}

/* An answer goes after all of the piece, unless another frame follows in it. */
static void queue_frames(struct log_reader *reader, const struct piece *piece, const char *text,
                         const struct log_format *format, struct log_frame frame)
{
    for (bool has_next = true; has_next;) {
        struct queued_frame queued = {.frame = frame, .text = text, .quoting = piece->quoting};
        const char *end = queued.frame.end;
        queued.frame.label.path =
            keep_path(&reader->queue, frame.label.path, text_between(text, end));
        has_next = parse_next_frame(format, &reader->memory, end, &frame) && frame.end > end;
        const bool is_in_list = has_next || *end == ')' || *end == '\'';
        const size_t size = (size_t)(end - text);
        queued.offset =
            reader->line_offset + (is_in_list && size ? piece->ends[size - 1] : piece->end);
        queued.quoting.line_break = is_in_list ? NULL : queued.quoting.line_break;
        queued.is_done =
            text_find(has_next ? text_between(end, frame.end) : text_of(end), ADDED_MARK) != NULL;
        queue_frame(reader, format, &queued);
    }
}

/* Punctuation between the strings of a JSON list, or a line that an earlier run has added. */
static bool stands_between_frames(const struct piece *piece)
{
    const char *rest = piece->text + strspn(piece->text, " \t,");
    return (!*rest && (rest > piece->text) &&
            (!piece->quoting.line_break || strchr(piece->text, ','))) ||
           starts_with(rest, &ADDED_MARK[1]);
}

static void take_piece(void *context, const struct piece *piece)
{
    struct log_reader *reader = context;
    reader->has_skipped_piece |= !piece->text;
    if (!piece->text || stands_between_frames(piece))
        return;
    const enum report_part part =
        reader->awaits_images ? read_apple_report(&reader->memory, piece->text) : REPORT_TEXT;
    if (part == REPORT_OVER)
        write_frames(reader, false);
    struct log_queue *queue = &reader->queue;
    struct log_frame frame;
    const char *text = queue_keep(queue, text_of(piece->text));
    const struct log_format *format =
        part == REPORT_IMAGE
            ? NULL
            : parse_frame(reader->clues, &reader->memory, reader->stack.format, text, &frame);
    if (format)
        queue_frames(reader, piece, text, format, frame);
    else if (reader->stack.format && ++reader->stack.gap > reader->stack.format->gap)
        close_stack(reader);
}

void read_line(struct log_reader *reader, struct text line)
{
    struct log_queue *queue = &reader->queue;
    reader->splitter.take = take_piece;
    reader->splitter.context = reader;
    reader->line_offset = queue->text.size;
    buffer_append(&queue->text, line.data, line.size);
    queue->text.failed |= !split_line(&reader->splitter, line);
    if (queue->frames.count == 0)
        queue_write_all(queue);
    else if (queue->text.size - queue->written >
             (reader->awaits_images ? MAX_REPORT_SIZE : MAX_STACK_SIZE))
        reader_flush(reader, true);
    else if (queue->written && queue->frames.items->text)
        queue_drop_written(queue);
}
