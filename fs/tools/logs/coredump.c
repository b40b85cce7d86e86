/*
 *     Module libx.so with build-id 8e6d...
 *     #3  0x00007f7b47eeb169 n/a (libx.so + 0x1169)
 */
#include "fs/tools/logs/scan.h"

static struct text base_name(struct text path)
{
    const char *end = path.data + path.size;
    return text_between(word_start(path.data, end, "/"), end);
}

/* Older versions of systemd write "Found module NAME with build-id: ID". */
static void note_module(struct log_memory *memory, const char *line)
{
    const char *name = line;
    if (!take_through(&name, "Module ") && !take_through(&name, "Found module "))
        return;
    const char *end = strstr(name, " with build-id") ?: strstr(name, " without build-id");
    if (!end)
        return;
    const char *at = end;
    struct build_id id = {0};
    if (take(&at, " with build-id: ") || take(&at, " with build-id "))
        take_id(&at, &id);
    named_ids_set(&memory->process, base_name(text_between(name, end)), &id);
}

bool parse_coredump(struct log_memory *memory, const char *line, struct log_frame *frame)
{
    if (strstr(line, " dumped core"))
        named_ids_deinit(&memory->process);
    note_module(memory, line);
    const char *at = line;
    uint64_t index = 0;
    do
        if (!take_frame_number(&at, &index))
            return false;
    while (!starts_with(at, "0x"));
    const char *plus = strstr(at, " + 0x");
    const char *open = plus ? open_parenthesis(at, plus) : NULL;
    if (!open || starts_with(open, "(n/a "))
        return false;
    frame->format = "coredump";
    frame->module = text_between(open + 1, plus);
    frame->id = named_ids_get(&memory->process, base_name(frame->module));
    frame->basis = BASIS_LOAD_ADDRESS;
    frame->is_return_address = index > 0;
    frame->end = plus + strlen(" + ");
    return take_hex(&frame->end, &frame->number) && take(&frame->end, ")");
}
