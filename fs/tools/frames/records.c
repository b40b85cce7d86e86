#include "fs/tools/frames/records.h"

#include "convert/base/text.h"

struct frame_writer frame_writer_for(struct modules *modules, bool is_json, string_list *complaints)
{
    return (struct frame_writer){.given.modules = modules,
                                 .is_json = is_json,
                                 .complaints = complaints,
                                 .text_wording = {.demangles = true},
                                 .json_wording = {.demangles = true, .is_json = true}};
}

void frame_writer_deinit(struct frame_writer *writer)
{
    given_list_deinit(&writer->given);
    lacks_deinit(&writer->lacks);
    frames_deinit(&writer->frames);
}

bool look_up_frame(struct frame_writer *writer, const struct frame_record *record)
{
    struct error *error = &writer->error;
    writer->frames.list.count = 0;
    if (!record->module)
        *error = *record->error;
    else if (module_frames(record->module, record->address, &writer->frames, error) &&
             writer->frames.list.count == 0)
        error_set(error, ERROR_NOT_FOUND,
                  "no function is known there; give its debug file with --module FILE");
    const bool is_found = writer->frames.list.count > 0;
    if (is_found && record->match == MATCH_NAME)
        lacks_note(&writer->lacks, "named on trust", &record->label, record->error);
    else if (!is_found && !record->is_doubtful)
        lacks_note(&writer->lacks, "left", &record->label, error);
    return is_found;
}

void append_json_frames(struct buffer *out, struct frame_writer *writer)
{
    append_text(out, "[");
    VECTOR_EACH (frame, &writer->frames.list) {
        open_json_frame(out, &writer->json_wording, frame);
        const bool is_inlined = frame != vector_last(&writer->frames.list);
        append_text(out, is_inlined ? ", \"inlined\": true}, " : ", \"inlined\": false}");
    }
    append_text(out, "]");
}

static void append_key(struct buffer *out, const char *key)
{
    append_text(out, "\"");
    append_text(out, key);
    append_text(out, "\": ");
}

static void append_member(struct buffer *out, const char *key, const char *value)
{
    append_key(out, key);
    append_json_string(out, value);
    append_text(out, ", ");
}

static void append_number_member(struct buffer *out, const char *key, uint64_t value)
{
    append_key(out, key);
    append_decimal(out, value);
    append_text(out, ", ");
}

void write_json_record(struct frame_writer *writer, const struct frame_record *record)
{
    static const char *const matches[] = {
        [MATCH_NAME] = "name", [MATCH_CODE] = "code", [MATCH_ID] = "id"};
    struct buffer *out = &writer->conversation.out;
    const struct module_label *label = &record->label;
    const bool is_found = writer->frames.list.count > 0;
    if (!is_found && record->is_doubtful)
        return;
    char module[PATH_MAX];
    format_array(module, "%.*s", (int)label->path.size, label->path.data ?: "");
    append_text(out, "{");
    append_member(out, "format", record->format);
    if (record->text)
        append_member(out, "text", record->text);
    if (record->position.has_thread)
        append_number_member(out, "thread", record->position.thread);
    if (record->position.has_index)
        append_number_member(out, "index", record->position.index);
    append_text(out, record->members ?: "");
    append_member(out, "module", module);
    if (label->id.size)
        append_member(out, "build_id", build_id_format(&label->id).digits);
    if (record->module) {
        append_text(out, "\"linked\": \"");
        append_hex(out, record->address);
        append_text(out, "\", ");
        append_member(out, "match", matches[record->match]);
    }
    if (!is_found)
        append_member(out, "error", writer->error.message);
    append_key(out, "frames");
    append_json_frames(out, writer);
    append_text(out, "}\n");
}

void append_text_frames(struct buffer *out, struct frame_writer *writer, enum match match,
                        const char *between)
{
    VECTOR_EACH (frame, &writer->frames.list) {
        append_text(out, ADDED_MARK);
        append_text_frame(out, &writer->text_wording, frame);
        if (frame != vector_last(&writer->frames.list)) {
            append_text(out, " [inlined]");
            append_text(out, between);
        }
    }
    if (match == MATCH_NAME)
        append_text(out, " [by name only]");
}
