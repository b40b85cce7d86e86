/*
 *     [<0>] do_syscall_64+0x15a/0x340
 *     ? xfs_read+0x12/0x40 [xfs 9f2c...]
 *     RIP: 0010:xfs_read+0x12/0x40 [xfs]
 */
#include "fs/tools/logs/scan.h"

#include <xxhash.h>

enum { KERNEL_ID_SIZE = 20 };

/* "CPU: 0 PID: 1 Comm: sh Not tainted 6.1.0 #1" begins a report, and may end in the kernel's ID. */
static void note_report(struct log_memory *memory, const char *line)
{
    const char *at = line;
    if (!take_through(&at, "CPU: ") || !take_through(&at, " Comm: "))
        return;
    named_ids_deinit(&memory->kernel);
    memory->kernel_fault = 0;
    struct build_id id;
    while (take_through(&at, " "))
        if (take_id(&at, &id) && id.size == KERNEL_ID_SIZE)
            named_ids_set(&memory->kernel, text_of(KERNEL_NAME), &id);
}

/* Whether the text before a frame says that it is the program counter. */
static bool names_counter(struct text before)
{
    static const char *const labels[] = {
        "RIP: ", "EIP: ", " IP: ", "pc : ", "PC is at ", "NIP [", "WARNING: "};
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        if (memmem(before.data, before.size, labels[i], strlen(labels[i])))
            return true;
    return false;
}

static void read_module(struct log_memory *memory, struct log_frame *frame)
{
    const char *at = frame->end;
    frame->module = text_of(KERNEL_NAME);
    if (take(&at, " [") && (isalnum((unsigned char)*at) || *at == '_')) {
        frame->module = (struct text){at, strcspn(at, " ]")};
        at += frame->module.size;
        if (take(&at, " ") && take_id(&at, &frame->id))
            named_ids_set(&memory->kernel, frame->module, &frame->id);
        take(&at, "]");
        frame->end = at;
    }
    if (!frame->id.size)
        frame->id = named_ids_get(&memory->kernel, frame->module);
}

bool parse_kernel(struct log_memory *memory, const char *line, struct log_frame *frame)
{
    note_report(memory, line);
    const char *plus = NULL;
    const char *at = line;
    do {
        plus = strstr(at, "+0x");
        if (!plus)
            return false;
        at = plus + 1;
    } while (!take_hex(&at, &frame->number) || !take(&at, "/0x") || !take_hex(&at, &frame->size));
    const char *start = word_start(line, plus, " \t:[]()<>=?,|\"'");
    frame->format = "kernel";
    frame->basis = BASIS_KERNEL_SYMBOL;
    frame->symbol = text_between(start, plus);
    frame->end = at;
    read_module(memory, frame);
    /* arm64 repeats the counter in its trace, and only newer kernels mark it with "(P)". */
    const uint64_t hash = XXH3_64bits(start, (size_t)(at - start));
    if (names_counter(text_between(line, start)))
        memory->kernel_fault = hash;
    frame->is_return_address =
        hash != memory->kernel_fault && frame->number > 0 && !starts_with(frame->end, " (P)");
    return frame->symbol.size > 0 && frame->number <= frame->size;
}
