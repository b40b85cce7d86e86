#include "fs/tools/symbolizer/markup_filter.h"

#include "fs/tools/conversation.h"
#include "fs/tools/frames/finder.h"
#include "fs/tools/logs/formats/markup.h"

#include <ctype.h>
#include <inttypes.h>
#include <unistd.h>

struct shown_mapping {
    uint64_t start, last;
    char flags[sizeof "rwx"];
};

struct filter {
    const struct symbolizer_settings *settings;
    struct given_list given;
    struct conversation conversation;
    struct markup_context context;
    struct wording wording;
    struct frames frames;
    const char *line_end;

    /* A module's line stays open for the mappings that follow it. */
    bool has_open_line;
    uint64_t open_module;
    VECTOR(struct shown_mapping) mappings;
};

static void filter_deinit(struct filter *filter)
{
    markup_context_deinit(&filter->context);
    frames_deinit(&filter->frames);
    vector_deinit(&filter->mappings);
}

/* As LLVM does where the output has no colours, it drops the codes that markup allows. */
static void write_text(struct filter *filter, struct text text)
{
    const char *end = text.data + text.size;
    for (const char *code; (code = text_find(text, "\033["));) {
        const struct text rest = text_between(code + strlen("\033["), end);
        const size_t size = rest.size > 1 && strchr("01", rest.data[0]) && rest.data[1] == 'm' ? 2
                            : rest.size > 2 && rest.data[0] == '3' &&
                                    strchr("01234567", rest.data[1]) && rest.data[2] == 'm'
                                ? 3
                                : 0;
        buffer_append(&filter->conversation.out, text.data,
                      (size_t)((size ? code : rest.data) - text.data));
        text = text_between(rest.data + size, end);
    }
    buffer_append(&filter->conversation.out, text.data, text.size);
}

static void write_raw(struct filter *filter, const struct markup_element *element)
{
    buffer_printf(&filter->conversation.out, "[[[%.*s]]]",
                  (int)(element->whole.size - strlen("{{{}}}")), element->tag.data);
}

static bool complain_of(struct filter *filter, const struct markup_element *element,
                        const char *cause)
{
    char message[2 * ERROR_MESSAGE_SIZE];
    format_array(message, "%.*s: %s", (int)MIN(element->whole.size, NAME_MAX), element->whole.data,
                 cause);
    filter->settings->complain(message);
    return false;
}

static int compare_starts(const void *left, const void *right)
{
    return compare_numbers(((const struct shown_mapping *)left)->start,
                           ((const struct shown_mapping *)right)->start);
}

static void close_module_line(struct filter *filter)
{
    struct buffer *out = &filter->conversation.out;
    vector_sort(&filter->mappings, compare_starts);
    VECTOR_EACH (mapping, &filter->mappings)
        buffer_printf(out, "%c[0x%" PRIx64 "-0x%" PRIx64 "](%s)",
                      mapping == filter->mappings.items ? ' ' : ',', mapping->start, mapping->last,
                      mapping->flags);
    if (filter->has_open_line)
        buffer_printf(out, "]]]%s", filter->line_end);
    filter->has_open_line = false;
    filter->mappings.count = 0;
}

static void write_elements(struct filter *filter, struct text text);

static void open_module_line(struct filter *filter, struct text before,
                             const struct markup_module *module)
{
    close_module_line(filter);
    write_elements(filter, before);
    buffer_printf(&filter->conversation.out, "[[[ELF module #0x%" PRIx64 " \"%s\"; ",
                  module->number, module->name);
    filter->has_open_line = true;
    filter->open_module = module->number;
}

static void take_mapping(struct filter *filter, struct text before,
                         const struct markup_element *element)
{
    enum { FLAGS = 4 };
    struct region region;
    uint64_t number = 0;
    if (!declare_markup_mapping(&filter->context, element, &region, &number)) {
        complain_of(filter, element, "it is malformed, or names no module that has been declared");
        return;
    }
    if (!filter->has_open_line || filter->open_module != number) {
        open_module_line(filter, before, markup_module_numbered(&filter->context, number));
        append_text(&filter->conversation.out, "adds");
    }
    struct shown_mapping shown = {region.start, region.end - 1, ""};
    for (size_t i = 0; i < MIN(element->fields[FLAGS].size, sizeof shown.flags - 1); i++)
        shown.flags[i] = (char)tolower((unsigned char)element->fields[FLAGS].data[i]);
    filter->conversation.out.failed |= !vector_push(&filter->mappings, shown);
}

/* False if it is no such element. Whatever follows one on its line is dropped. */
static bool take_context(struct filter *filter, struct text before,
                         const struct markup_element *element)
{
    struct markup_context *context = &filter->context;
    if (text_is(element->tag, "mmap")) {
        take_mapping(filter, before, element);
    } else if (text_is(element->tag, "reset")) {
        if (context->modules.count) {
            close_module_line(filter);
            write_elements(filter, before);
            write_raw(filter, element);
            append_text(&filter->conversation.out, filter->line_end);
        }
        markup_context_deinit(context);
    } else if (!text_is(element->tag, "module")) {
        return false;
    } else if (declare_markup_module(context, element)) {
        const struct markup_module *module = vector_last(&context->modules);
        open_module_line(filter, before, module);
        buffer_printf(&filter->conversation.out, "BuildID=%s", build_id_format(&module->id).digits);
    } else {
        complain_of(filter, element, "it is malformed, or its number is taken");
    }
    return true;
}

/* Places the frame's run-time address. NULL, after a complaint, on failure. */
static struct module *place(struct filter *filter, const struct markup_element *element,
                            struct log_frame *frame)
{
    struct error error;
    const struct region *region =
        address_space_find(&filter->context.space, frame->run_time_address);
    if (!region) {
        complain_of(filter, element, "no mmap element covers its address");
        return NULL;
    }
    place_in_region(frame, region);
    struct module *module = find_module(&filter->given, &frame->label, NULL, &error);
    if (!module || !module_frames(module, frame->number, &filter->frames, &error)) {
        complain_of(filter, element, error.message);
        return NULL;
    }
    return module;
}

static void write_place(struct filter *filter, const struct gsym_frame *found)
{
    struct buffer *out = &filter->conversation.out;
    if (frame_has_file(found))
        append_path(out, &filter->wording, found);
    else
        append_text(out, "<invalid>");
    buffer_printf(out, ":%" PRIu32, found->line);
}

static void write_backtrace(struct filter *filter, const struct log_frame *frame)
{
    struct buffer *out = &filter->conversation.out;
    const size_t count = MAX(filter->frames.list.count, 1);
    char number[32];
    format_array(number, "#%" PRIu64, frame->position.index);
    for (size_t i = 0; i < count; i++) {
        buffer_printf(out, i + 1 < count ? "%6s.%-2zu" : "%6s   ", number, i + 1);
        buffer_printf(out, " 0x%016" PRIx64 " ", frame->run_time_address);
        if (filter->frames.list.count) {
            append_name(out, &filter->wording, filter->frames.list.items[i].name);
            append_text(out, " ");
            write_place(filter, &filter->frames.list.items[i]);
            append_text(out, ":0 ");
        }
        buffer_printf(out, "(%.*s+0x%" PRIx64 ")%s", TEXT_ARGUMENTS(frame->label.path),
                      frame->number, i + 1 < count ? filter->line_end : "");
    }
}

static bool write_code(struct filter *filter, const struct markup_element *element)
{
    struct buffer *out = &filter->conversation.out;
    struct log_frame frame = {0};
    const bool is_backtrace = text_is(element->tag, "bt");
    if (!read_markup_frame(element, is_backtrace ? FRAME_RETURN : FRAME_EXACT, &frame))
        return complain_of(filter, element, "it is malformed");
    frame.run_time_address -= frame.kind == FRAME_RETURN;
    if (!place(filter, element, &frame) || (!is_backtrace && filter->frames.list.count == 0))
        return false;
    if (is_backtrace) {
        write_backtrace(filter, &frame);
        return true;
    }
    append_name(out, &filter->wording, vector_last(&filter->frames.list)->name);
    append_text(out, "[");
    write_place(filter, filter->frames.list.items);
    append_text(out, "]");
    return true;
}

static void write_symbol(struct filter *filter, struct text name)
{
    CLEANUP(free_string) char *plain = demangle_text(name);
    append_escaped(&filter->conversation.out, plain ? text_of(plain) : name);
}

static bool write_data(struct filter *filter, const struct markup_element *element)
{
    struct log_frame frame = {0};
    if (element->count != 1 || !read_markup_address(element->fields[0], &frame.run_time_address))
        return complain_of(filter, element, "it is malformed");
    struct module *module = place(filter, element, &frame);
    const struct named_place *variable = module ? module_variable_at(module, frame.number) : NULL;
    if (variable)
        write_symbol(filter, text_of(variable->name));
    return variable != NULL;
}

static void write_element(struct filter *filter, const struct markup_element *element)
{
    const bool is_code = text_is(element->tag, "bt") || text_is(element->tag, "pc");
    if (text_is(element->tag, "symbol") && element->count == 1)
        write_symbol(filter, element->fields[0]);
    else if (!is_code && !text_is(element->tag, "data"))
        write_text(filter, element->whole);
    else if (!(is_code ? write_code : write_data)(filter, element))
        write_raw(filter, element);
}

static struct text text_after(struct text text, const struct markup_element *element)
{
    return text_between(element->whole.data + element->whole.size, text.data + text.size);
}

static void write_elements(struct filter *filter, struct text text)
{
    for (struct markup_element element; find_markup_element(text, &element);
         text = text_after(text, &element)) {
        write_text(filter, text_between(text.data, element.whole.data));
        write_element(filter, &element);
    }
    write_text(filter, text);
}

static void filter_line(struct filter *filter, struct text line)
{
    struct markup_element element;
    filter->line_end =
        line.size > 1 && memcmp(line.data + line.size - 2, "\r\n", 2) == 0 ? "\r\n" : "\n";
    for (struct text rest = line; find_markup_element(rest, &element);
         rest = text_after(rest, &element))
        if (take_context(filter, text_between(line.data, element.whole.data), &element))
            return;
    close_module_line(filter);
    write_elements(filter, line);
}

bool filter_markup(struct modules *modules, const struct symbolizer_settings *settings,
                   struct error *error)
{
    CLEANUP(filter_deinit)
    struct filter filter = {.settings = settings,
                            .given.modules = modules,
                            .conversation = {.input = STDIN_FILENO, .output = STDOUT_FILENO},
                            .wording = {.demangles = settings->form.parts.demangles}};
    for (struct text line; conversation_next_line(&filter.conversation, &line);) {
        filter_line(&filter, line);
        modules_tidy(modules);
    }
    close_module_line(&filter);
    return conversation_end(&filter.conversation, error);
}
