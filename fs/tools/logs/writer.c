#include "fs/tools/logs/writer.h"

#include "fs/tools/logs/locate.h"

/* It begins all that is added, so a line that has it after its frame is done. */
#define MARK " => "
#define INDENT "       "

/* Text of this size is written from where it was read. */
#define LARGE_TEXT (16 * KIB)

struct finding {
    const struct module *module; /* NULL unless the address is known */
    uint64_t address;
    struct error error; /* if there are no frames */
};

void log_writer_deinit(struct log_writer *writer)
{
    wording_deinit(&writer->text_wording);
    wording_deinit(&writer->json_wording);
    frames_deinit(&writer->frames);
}

void write_unchanged(struct log_writer *writer, struct text text)
{
    if (writer->is_json || text.size == 0)
        return;
    if (text.size < LARGE_TEXT)
        buffer_append(&writer->conversation.out, text.data, text.size);
    else
        conversation_send(&writer->conversation,
                          &(struct buffer){.data = (uint8_t *)text.data, .size = text.size});
}

static bool look_up(struct log_writer *writer, const struct log_frame *frame,
                    struct finding *answer)
{
    struct error *error = &answer->error;
    modules_tidy(writer->finder->modules);
    struct module *module = finder_get(writer->finder, frame, error);
    writer->frames.list.count = 0;
    answer->module = module && locate_frame(module, frame, &answer->address, error) ? module : NULL;
    if (answer->module && module_frames(module, answer->address, &writer->frames, error)) {
        if (writer->frames.list.count > 0)
            return true;
        error_set(error, ERROR_NOT_FOUND,
                  "no function is known there; give its debug file with --module FILE");
    }
    if (!frame->is_doubtful)
        finder_note_lack(writer->finder, frame, error);
    return false;
}

static void write_json_frames(struct log_writer *writer)
{
    struct buffer *out = &writer->conversation.out;
    append_text(out, "[");
    VECTOR_EACH (frame, &writer->frames.list) {
        open_json_frame(out, &writer->json_wording, frame);
        const bool is_inlined = frame != vector_last(&writer->frames.list);
        append_text(out, is_inlined ? ", \"inlined\": true}, " : ", \"inlined\": false}");
    }
    append_text(out, "]");
}

static void write_string(struct buffer *out, const char *key, struct text value)
{
    CLEANUP(buffer_deinit) struct buffer copy = {0};
    buffer_printf(&copy, "%.*s", TEXT_ARGUMENTS(value));
    out->failed |= copy.failed;
    buffer_printf(out, "\"%s\": ", key);
    append_json_string(out, buffer_string(&copy));
    append_text(out, ", ");
}

/* `line` may be NULL. */
static void write_record(struct log_writer *writer, const char *line, const struct log_frame *frame)
{
    struct buffer *out = &writer->conversation.out;
    struct finding answer;
    const bool is_found = look_up(writer, frame, &answer);
    if (!is_found && frame->is_doubtful)
        return;
    append_text(out, "{");
    write_string(out, "format", text_of(frame->format));
    if (line)
        write_string(out, "text", text_of(line));
    write_string(out, "module", frame->module);
    const struct build_id *id = answer.module ? &answer.module->gsym.reader.id : &frame->id;
    if (id->size)
        write_string(out, "build_id", text_of(build_id_format(id).digits));
    if (answer.module) {
        append_text(out, "\"linked\": \"");
        append_hex(out, answer.address);
        append_text(out, "\", ");
    }
    if (!is_found)
        write_string(out, "error", text_of(answer.error.message));
    append_text(out, "\"frames\": ");
    write_json_frames(writer);
    append_text(out, "}\n");
}

/* What ends an added line, given what ends the log's. */
static const char *line_end_like(struct text end)
{
    if (end.size == 0 || end.data[0] == '\n')
        return "\n";
    return end.data[end.size - 1] == '\n' ? "\r\n" : "\r";
}

static void write_text_frames(struct log_writer *writer, const char *line_end)
{
    struct buffer *out = &writer->conversation.out;
    VECTOR_EACH (frame, &writer->frames.list) {
        append_text(out, MARK);
        append_text_frame(out, &writer->text_wording, frame);
        if (frame != vector_last(&writer->frames.list))
            buffer_printf(out, " [inlined]%s" INDENT, line_end);
    }
}

void write_frame_line(struct log_writer *writer, struct text line, const char *plain,
                      const struct log_frame *frame)
{
    if (writer->is_json) {
        write_record(writer, plain, frame);
        return;
    }
    struct finding answer;
    if (strstr(frame->end, MARK) || !look_up(writer, frame, &answer)) {
        write_unchanged(writer, line);
        return;
    }
    size_t size = line.size;
    while (size > 0 && is_line_end(line.data[size - 1]))
        size--;
    const struct text end = {line.data + size, line.size - size};
    write_unchanged(writer, (struct text){line.data, size});
    write_text_frames(writer, line_end_like(end));
    write_unchanged(writer, end);
}

void write_frame_member(struct log_writer *writer, const struct log_frame *frame, bool has_member)
{
    struct finding answer;
    if (writer->is_json) {
        write_record(writer, NULL, frame);
    } else if (!has_member && look_up(writer, frame, &answer)) {
        append_text(&writer->conversation.out, "\"" ADDED_KEY "\":");
        write_json_frames(writer);
        append_text(&writer->conversation.out, ",");
    }
}
