#include "fs/tools/symbolizer/answer.h"

#include "convert/base/text.h"
#include "convert/report/json.h"

#include <ctype.h>
#include <inttypes.h>
#include <libiberty/demangle.h>

static const struct answer_frame no_frame = {.frame = {"", "", "", 0}};

static bool is_operator(const char *name)
{
    const size_t size = strlen("operator");
    return starts_with(name, "operator") && !isalnum((unsigned char)name[size]) &&
           name[size] != '_';
}

static const char *without_scopes(const char *name)
{
    ptrdiff_t depth = 0;
    for (const char *at = name; *at && !is_operator(name); at++) {
        depth += (strchr("<({", *at) != NULL) - (strchr(">)}", *at) != NULL);
        if (depth == 0 && starts_with(at, "::") && at[2] != '<')
            name = at + strlen("::");
    }
    return name;
}

static void append_function(struct buffer *out, const struct wording *wording,
                            const struct symbolizer_form *form, const char *name)
{
    CLEANUP(free_string) char *plain = form->has_short_names ? demangle_as(name, DMGL_AUTO) : NULL;
    if (plain)
        append_escaped(out, text_of(without_scopes(plain)));
    else
        append_name(out, wording, name);
}

static void append_verbose_place(struct buffer *out, enum symbolizer_style style,
                                 const struct answer_frame *frame)
{
    if (frame->has_start && style == STYLE_LLVM)
        buffer_printf(out, "\n  Function start address: 0x%" PRIx64, frame->start);
    buffer_printf(out, "\n  Line: %" PRIu32 "\n  Column: 0\n", frame->frame.line);
}

static void append_frame(struct buffer *out, const struct wording *wording,
                         const struct symbolizer_form *form, const struct answer_frame *frame)
{
    if (form->parts.has_function) {
        append_function(out, wording, form, frame->frame.name[0] ? frame->frame.name : "??");
        append_text(out, form->parts.is_pretty ? " at " : "\n");
    }
    if (form->is_verbose)
        append_text(out, "  Filename: ");
    if (frame_has_file(&frame->frame))
        append_file(out, wording, &form->parts, &frame->frame);
    else
        append_text(out, "??");
    if (form->is_verbose) {
        append_verbose_place(out, form->style, frame);
        return;
    }
    append_text(out, ":");
    append_decimal(out, frame->frame.line);
    append_text(out, form->style == STYLE_LLVM ? ":0\n" : "\n");
}

static void append_frames(struct buffer *out, const struct wording *wording,
                          const struct symbolizer_form *form,
                          const struct symbolizer_answer *answer)
{
    const bool marks_callers =
        form->parts.is_pretty && form->parts.has_function && !answer->query.symbol;
    if (answer->frames.count == 0)
        append_frame(out, wording, form, &no_frame);
    VECTOR_EACH (frame, &answer->frames) {
        if (marks_callers && frame != answer->frames.items)
            append_text(out, " (inlined by) ");
        append_frame(out, wording, form, frame);
    }
}

void append_text_answer(struct buffer *out, const struct wording *wording,
                        const struct symbolizer_form *form, const struct symbolizer_answer *answer)
{
    const struct symbolizer_query *query = &answer->query;
    const struct named_place *variable = &answer->variable;
    if (form->parts.has_address && query->has_address) {
        append_hex(out, query->address);
        append_text(out, form->parts.is_pretty ? ": " : "\n");
    }
    if (query->kind == QUERY_DATA) {
        append_name(out, wording, variable->name ?: "??");
        buffer_printf(out, "\n%" PRIu64 " %" PRIu64 "\n??:?\n", variable->start, variable->size);
    } else if (query->kind == QUERY_FRAME) {
        append_text(out, "??\n");
    } else {
        append_frames(out, wording, form, answer);
    }
    if (form->style == STYLE_LLVM)
        append_text(out, "\n");
}

static json_t *json_frame(const struct wording *wording, const struct symbolizer_form *form,
                          const struct answer_frame *frame)
{
    CLEANUP(buffer_deinit) struct buffer name = {0};
    CLEANUP(buffer_deinit) struct buffer file = {0};
    if (form->parts.has_function)
        append_function(&name, wording, form, frame->frame.name);
    if (frame_has_file(&frame->frame))
        append_file(&file, wording, &form->parts, &frame->frame);
    return json_pack("{si si ss ss sI so ss si}", "Column", 0, "Discriminator", 0, "FileName",
                     buffer_string(&file), "FunctionName", buffer_string(&name), "Line",
                     (json_int_t)frame->frame.line, "StartAddress",
                     frame->has_start ? json_of_hex(frame->start) : json_string(""),
                     "StartFileName", "", "StartLine", 0);
}

static json_t *json_frames(const struct wording *wording, const struct symbolizer_form *form,
                           const struct symbolizer_answer *answer)
{
    json_t *frames = json_array();
    VECTOR_EACH (frame, &answer->frames)
        json_array_append_new(frames, json_frame(wording, form, frame));
    if (answer->frames.count == 0 && !answer->query.symbol)
        json_array_append_new(frames, json_frame(wording, form, &no_frame));
    return frames;
}

static json_t *json_variable(const struct wording *wording, const struct named_place *variable)
{
    CLEANUP(buffer_deinit) struct buffer name = {0};
    append_name(&name, wording, variable->name ?: "");
    return json_pack("{ss so so}", "Name", buffer_string(&name), "Size",
                     json_of_hex(variable->size), "Start", json_of_hex(variable->start));
}

json_t *json_answer(const struct wording *wording, const struct symbolizer_form *form,
                    const struct symbolizer_answer *answer)
{
    const struct symbolizer_query *query = &answer->query;
    json_t *json = json_pack("{so}", "ModuleName", json_of_text(query->module));
    if (query->has_address)
        json_object_set_new(json, "Address", json_of_hex(query->address));
    if (query->symbol)
        json_object_set_new(json, "SymName", json_of_text(query->symbol));
    if (answer->failure)
        json_object_set_new(json, "Error",
                            json_pack("{so}", "Message", json_of_text(answer->failure)));
    else if (query->kind == QUERY_DATA)
        json_object_set_new(json, "Data", json_variable(wording, &answer->variable));
    else if (query->kind == QUERY_FRAME)
        json_object_set_new(json, "Frame", json_array());
    else
        json_object_set_new(json, query->symbol ? "Loc" : "Symbol",
                            json_frames(wording, form, answer));
    return json;
}
