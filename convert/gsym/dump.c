#include "convert/gsym/dump.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/gsym/decoder.h"

#include <inttypes.h>

#define FLUSH_SIZE (256 * KIB)

enum { INDENT = 2, MAX_INDENTED_DEPTH = 64 };

struct dumper {
    const struct gsym_model *model;
    struct buffer out;
    int descriptor;
    bool failed;
};

static void end_line(struct dumper *dumper, bool is_last)
{
    buffer_append(&dumper->out, "\n", 1);
    if (is_last || dumper->out.size >= FLUSH_SIZE) {
        dumper->failed = dumper->failed || dumper->out.failed ||
                         !write_all(dumper->descriptor, dumper->out.data, dumper->out.size);
        dumper->out.size = 0;
    }
}

static void dump_name(struct dumper *dumper, uint32_t name)
{
    buffer_append(&dumper->out, " ", 1);
    append_escaped(&dumper->out,
                   name ? string_table_get(dumper->model->names, name) : text_of(GSYM_UNKNOWN));
}

static void dump_place(struct dumper *dumper, uint32_t file, uint32_t line)
{
    append_escaped(&dumper->out, string_table_get(dumper->model->paths, file));
    buffer_printf(&dumper->out, ":%u", line);
    end_line(dumper, false);
}

static void dump_inlines(struct dumper *dumper, const struct gsym_function *function, int indent)
{
    const struct gsym_range *range = function->ranges;
    for (size_t i = 0; i < function->inline_count; i++) {
        const struct gsym_inline *call = &function->inlines[i];
        buffer_printf(&dumper->out, "%*sinline",
                      indent + INDENT * (int)MIN(call->depth, MAX_INDENTED_DEPTH), "");
        for (const struct gsym_range *end = range + call->range_count; range < end; range++)
            buffer_printf(&dumper->out, " 0x%" PRIx64 "-0x%" PRIx64,
                          function->start + range->offset,
                          function->start + range->offset + range->size);
        dump_name(dumper, call->name);
        buffer_printf(&dumper->out, " called from ");
        dump_place(dumper, call->call_file, call->call_line);
    }
}

static void dump_function(struct dumper *dumper, const struct gsym_function *function,
                          bool is_merged)
{
    const int indent = is_merged ? INDENT : 0;
    buffer_printf(&dumper->out, "%*s%s 0x%" PRIx64 "-0x%" PRIx64, indent, "",
                  is_merged ? "merged" : "function", function->start, gsym_function_end(function));
    dump_name(dumper, function->name);
    end_line(dumper, false);
    for (size_t i = 0; i < function->row_count; i++) {
        buffer_printf(&dumper->out, "%*sline 0x%" PRIx64 " ", indent + INDENT, "",
                      function->start + function->rows[i].offset);
        dump_place(dumper, function->rows[i].file, function->rows[i].line);
    }
    dump_inlines(dumper, function, indent);
    const struct gsym_extras extras = gsym_function_extras(function);
    for (size_t i = 0; i < extras.site_count; i++) {
        buffer_printf(&dumper->out, "%*scall returning to 0x%" PRIx64, indent + INDENT, "",
                      function->start + extras.sites[i].return_offset);
        for (size_t callee = 0; callee < extras.sites[i].callee_count; callee++)
            dump_name(dumper, extras.sites[i].callees[callee]);
        end_line(dumper, false);
    }
    for (size_t i = 0; i < extras.merged_count; i++)
        dump_function(dumper, &extras.merged[i], true);
}

bool gsym_dump(const struct gsym_reader *reader, int descriptor, struct error *error)
{
    CLEANUP(gsym_model_deinit) struct gsym_model model;
    if (!gsym_model_init(&model))
        return fail_memory(error);
    if (!gsym_decode(reader, &model, error))
        return false;
    struct dumper dumper = {.model = &model, .descriptor = descriptor};
    buffer_printf(&dumper.out,
                  "GSYM version %u, %s-endian\nid %s\nbase 0x%" PRIx64 "\nfunctions %u\n\n",
                  reader->version, reader->big_endian ? "big" : "little",
                  reader->id.size ? build_id_format(&reader->id).digits : "none", reader->base,
                  reader->function_count);
    for (size_t i = 0; i < model.functions.count && !dumper.failed; i++) {
        dump_function(&dumper, &model.functions.items[i], false);
        end_line(&dumper, i + 1 == model.functions.count);
    }
    const bool dumped = !dumper.failed || fail_errno(error, "cannot write the text");
    buffer_deinit(&dumper.out);
    return dumped;
}
