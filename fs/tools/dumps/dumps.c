#include "fs/tools/dumps/dumps.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/tools/dumps/crash.h"
#include "fs/tools/dumps/sentences.h"
#include "fs/tools/dumps/spool.h"

#include <fcntl.h>
#include <inttypes.h>

#define LARGE_OUTPUT (64 * KIB)
#define WORKER_MEMORY (8 * MIB)

struct printer {
    struct frame_writer *writer;
    struct crash *crash;
    const struct stack *stack;
    struct error end; /* of that stack */
};

static bool is_crashed_thread(const struct printer *printer)
{
    const struct stacks *stacks = &printer->crash->stacks;
    return printer->stack == stacks->threads.items && has_crashed(&stacks->facts);
}

static void append_place(struct buffer *out, const struct stacks *stacks,
                         const struct stack_frame *frame)
{
    if (frame->module == NO_INDEX)
        return;
    const struct stack_module *module = &stacks->modules.items[frame->module];
    append_text(out, " ");
    append_escaped(out, text_of(path_basename(stacks_path(stacks, module))));
    append_text(out, "+");
    append_hex(out, frame->address - module->start);
}

static void write_text(const struct printer *printer, const struct stack_frame *frame,
                       const struct frame_record *record)
{
    struct frame_writer *writer = printer->writer;
    struct buffer *out = &writer->conversation.out;
    buffer_printf(out, "  #%-3" PRIu64 " 0x%012" PRIx64, record->position.index, frame->address);
    append_place(out, &printer->crash->stacks, frame);
    if (writer->frames.list.count)
        append_text_frames(out, writer, record->match, "\n" ADDED_INDENT);
    if (frame->is_trampoline)
        append_text(out, " [signal handler called]");
    if (frame->source == FRAME_FROM_POINTER)
        append_text(out, " [by frame pointer]");
    append_text(out, "\n");
}

static void write_json(const struct printer *printer, const struct stack_frame *frame,
                       struct frame_record record)
{
    static const char *const sources[FRAME_SOURCE_COUNT] = {[FRAME_FROM_REGISTERS] = "registers",
                                                            [FRAME_FROM_TABLE] = "table",
                                                            [FRAME_FROM_POINTER] = "frame_pointer",
                                                            [FRAME_FROM_CALL] = "call"};
    CLEANUP(buffer_deinit) struct buffer members = {0};
    buffer_printf(&members, "\"address\": \"0x%" PRIx64 "\", \"found_by\": \"%s\", ",
                  frame->address, sources[frame->source]);
    if (frame->is_trampoline)
        append_text(&members, "\"trampoline\": true, ");
    if (record.position.index == 0 && is_crashed_thread(printer)) {
        append_text(&members, "\"signal\": \"");
        append_signal_name(&members, printer->crash->stacks.facts.signal);
        append_text(&members, "\", ");
    }
    if (record.position.index + 1 == printer->stack->frame_count && printer->end.message[0]) {
        append_text(&members, "\"stop\": ");
        append_json_string(&members, printer->end.message);
        append_text(&members, ", ");
    }
    record.members = buffer_string(&members);
    record.is_doubtful = false;
    printer->writer->conversation.out.failed |= members.failed;
    write_json_record(printer->writer, &record);
}

static void write_frame(const struct printer *printer, uint32_t index)
{
    const struct stacks *stacks = &printer->crash->stacks;
    const struct stack *stack = printer->stack;
    const struct stack_frame *frame = &stacks->frames.items[stack->first_frame + index];
    struct frame_record record = {.format = stacks->facts.format == DUMP_CORE ? "core" : "minidump",
                                  .position = {.thread = stack->thread,
                                               .index = index,
                                               .has_thread = true,
                                               .has_index = true},
                                  .is_doubtful = frame->is_trampoline || frame->module == NO_INDEX};
    crash_place_frame(printer->crash, frame, &record);
    look_up_frame(printer->writer, &record);
    if (index + 1 == stack->frame_count && frame->module != NO_INDEX && may_lack_file(stack))
        lacks_note(&printer->writer->lacks, "with no caller", &record.label, &printer->end);
    if (printer->writer->is_json)
        write_json(printer, frame, record);
    else
        write_text(printer, frame, &record);
}

static void write_stack(struct printer *printer)
{
    struct conversation *conversation = &printer->writer->conversation;
    struct buffer *out = &conversation->out;
    const bool is_text = !printer->writer->is_json;
    describe_stack_end(&printer->crash->stacks, printer->stack, &printer->end);
    if (is_text)
        buffer_printf(out, "\nThread %u%s:\n", printer->stack->thread,
                      is_crashed_thread(printer) ? " (crashed)" : "");
    for (uint32_t index = 0; index < printer->stack->frame_count; index++)
        write_frame(printer, index);
    if (is_text && printer->end.message[0]) {
        append_text(out, "  The stack stops here: ");
        append_escaped(out, text_of(printer->end.message));
        append_text(out, ".\n");
    }
    /* The crashed thread does not wait for the modules of the others. */
    if (out->size >= LARGE_OUTPUT || is_crashed_thread(printer))
        conversation_flush(conversation);
}

static void write_crash(struct frame_writer *writer, struct crash *crash)
{
    struct printer printer = {.writer = writer, .crash = crash};
    if (!writer->is_json)
        append_heading(&writer->conversation.out, &crash->stacks.facts);
    VECTOR_EACH (stack, &crash->stacks.threads) {
        printer.stack = stack;
        if (!writer->conversation.write_error)
            write_stack(&printer);
    }
    if (!writer->is_json)
        append_modules(&writer->conversation.out, &crash->stacks);
    conversation_flush(&writer->conversation);
}

bool symbolize_dump(struct frame_writer *writer, const char *name, struct error *error)
{
    struct conversation *conversation = &writer->conversation;
    CLEANUP(close_descriptor)
    int input = spool_input(conversation->input, conversation_peek(conversation), error);
    if (input < 0)
        return false;
    if (!conversation_may_hold(conversation, WORKER_MEMORY))
        return fail(error, ERROR_SYSTEM, "the dump was given up");
    const struct dump_request request = {.input = input, .name = name, .wants_stacks = true};
    CLEANUP(crash_deinit) struct crash crash;
    struct error loss;
    if (!crash_init(&crash, &writer->given, request, error))
        return false;
    if (conversation_may_hold(conversation, crash.stacks.frames.count * sizeof(struct stack_frame)))
        write_crash(writer, &crash);
    if (describe_loss(&crash.stacks.facts, &loss)) {
        error_prefix(&loss, name);
        keep_or_print_complaint(writer->complaints, loss.message);
    }
    modules_tidy(writer->given.modules);
    return true;
}

static bool add_regions(const struct crash *crash, struct address_space *space)
{
    VECTOR_EACH (module, &crash->stacks.modules) {
        const struct module_label label = crash_label(crash, module);
        const struct region region = {
            .start = module->start, .end = module->end, .kind = REGION_FROM_BASE, .id = label.id};
        const bool is_path_stale = module->is_deleted && !label.id.size;
        if (!address_space_add(space, region,
                               is_path_stale ? text_of(path_basename(label.path.data))
                                             : label.path))
            return false;
    }
    return true;
}

bool dump_read_space(struct given_list *given, const char *path, struct address_space *space,
                     struct error *error)
{
    CLEANUP(close_descriptor) int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return fail_errno(error, "%s: cannot open it", path);
    CLEANUP(close_descriptor) int input = spool_input(file, (struct span){0}, error);
    if (input < 0)
        return fail_in(error, path);
    CLEANUP(crash_deinit) struct crash crash;
    return crash_init(&crash, given, (struct dump_request){.input = input, .name = path}, error) &&
           (add_regions(&crash, space) || fail_memory(error));
}
