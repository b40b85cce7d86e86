#include "convert/report/report_text.h"

#include "convert/base/text.h"
#include "convert/report/report.h"

enum { VALUE_COLUMN = 20 };

static void append_name(struct buffer *out, const char *name)
{
    const size_t start = out->size;
    append_escaped(out, text_of(name));
    for (size_t i = start; i < out->size; i++)
        if (out->data[i] == '_')
            out->data[i] = ' ';
    buffer_printf(out, ":%*s", MAX(VALUE_COLUMN - 1 - (int)(out->size - start), 1), "");
}

void append_field(struct buffer *out, const char *name, const char *value)
{
    append_name(out, name);
    append_escaped(out, text_of(value));
    buffer_printf(out, "\n");
}

static void append_members(struct buffer *out, json_t *object)
{
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach (object, name, value) {
        if (json_is_string(value)) {
            append_field(out, name, json_string_value(value));
        } else {
            append_name(out, name);
            buffer_printf(out, "%lld\n", json_integer_value(value));
        }
    }
}

void append_report(struct buffer *out, const json_t *report)
{
    append_field(out, "quality", json_text_at(report, "quality"));
    append_field(out, "build ID",
                 json_text_at(report, "build_id")[0] ? json_text_at(report, "build_id") : "none");
    if (json_text_at(report, "arch")[0])
        append_field(out, "architecture", json_text_at(report, "arch"));
    append_members(out, json_object_get(report, "inputs"));
    append_members(out, json_object_get(report, "apple"));
    append_members(out, json_object_get(report, "counts"));
    size_t index = 0;
    const json_t *item = NULL;
    char line[2 * ERROR_MESSAGE_SIZE];
    json_array_foreach (json_object_get(report, "section_bases"), index, item) {
        format_array(line, "%s %s", json_text_at(item, "base"), json_text_at(item, "section"));
        append_field(out, "section base", line);
    }
    json_array_foreach (json_object_get(report, "warnings"), index, item) {
        format_array(line, "%s (%lld): %s", json_text_at(item, "kind"),
                     json_integer_value(json_object_get(item, "count")),
                     json_text_at(item, "example"));
        append_field(out, "warning", line);
    }
}
