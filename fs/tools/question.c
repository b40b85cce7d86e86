#include "fs/tools/question.h"

#include "convert/base/text.h"

void answer_writer_deinit(struct answer_writer *writer)
{
    frames_deinit(&writer->frames);
}

bool find_frames(struct answer_writer *writer, const struct question *question, struct error *error)
{
    struct frames *frames = &writer->frames;
    frames->list.count = 0;
    if (!question->function)
        return !question->module ||
               module_frames(question->module, question->linked, frames, error);
    const struct gsym_frame frame = {
        .name = question->function->name, .directory = "", .basename = ""};
    frames->start = question->function->start;
    return vector_push(&frames->list, frame) || fail_memory(error);
}

static void write_json_frames(struct buffer *out, struct answer_writer *writer, uint64_t linked)
{
    const struct frames *frames = &writer->frames;
    VECTOR_EACH (frame, &frames->list) {
        const bool is_inlined = frame != vector_last(&frames->list);
        open_json_frame(out, &writer->wording, frame);
        if (is_inlined)
            append_text(out, ", \"inlined\": true, \"start\": \"");
        else
            append_text(out, ", \"inlined\": false, \"start\": \"");
        append_hex(out, frames->start);
        append_text(out, "\", \"offset\": ");
        append_decimal(out, linked - frames->start);
        if (is_inlined)
            append_text(out, "}, ");
        else
            append_text(out, "}");
    }
}

void write_json_answer(struct buffer *out, struct answer_writer *writer,
                       const struct question *question)
{
    append_text(out, "{\"address\": ");
    if (question->is_number) {
        append_text(out, "\"");
        append_hex(out, question->given);
        append_text(out, "\"");
    } else {
        CLEANUP(buffer_deinit) struct buffer word = {0};
        append_escaped(&word, question->word);
        append_json_string(out, buffer_string(&word));
    }
    if (question->path) {
        append_text(out, ", \"module\": ");
        append_json_string(out, question->path);
    }
    if (question->module &&
        (question->path || !question->is_number || question->linked != question->given)) {
        append_text(out, ", \"linked\": \"");
        append_hex(out, question->linked);
        append_text(out, "\"");
    }
    append_text(out, ", \"frames\": [");
    write_json_frames(out, writer, question->linked);
    append_text(out, "]");
    if (question->failure) {
        append_text(out, ", \"error\": ");
        append_json_string(out, question->failure);
    }
    append_text(out, "}");
}

void write_text_answer(struct buffer *out, struct answer_writer *writer,
                       const struct question *question)
{
    const size_t start = out->size;
    if (question->is_number)
        append_hex(out, question->given);
    else
        append_escaped(out, question->word);
    append_text(out, ": ");
    const size_t indent = out->size - start;
    if (writer->frames.list.count == 0)
        append_text(out, "not found\n");
    VECTOR_EACH (frame, &writer->frames.list) {
        append_text_frame(out, &writer->wording, frame);
        if (frame == vector_last(&writer->frames.list)) {
            append_text(out, "\n");
            return;
        }
        append_text(out, " [inlined]\n");
        if (!buffer_reserve(out, indent))
            return;
        memset(out->data + out->size, ' ', indent);
        out->size += indent;
    }
}
