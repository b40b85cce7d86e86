/*
 *     segfault at 0 ip 00007f7b47eeb169 sp ... error 6 in libx.so[1169,7f7b47eeb000+1000]
 *     traps: app[7] trap invalid opcode ip:55d0c1a2b139 sp:... error:0 in app[55d0c1a2b000+1000]
 */
#include "fs/tools/logs/scan.h"

bool parse_dmesg(struct log_memory *memory, const char *line, struct log_frame *frame)
{
    (void)memory;
    const char *at = line;
    uint64_t address = 0;
    do
        if (!take_through(&at, " ip"))
            return false;
    while (!(take(&at, " ") || take(&at, ":")) || !take_hex(&at, &address) ||
           !(take(&at, " sp") && (*at == ' ' || *at == ':')));
    if (!take_through(&at, " error") || !take_through(&at, " in "))
        return false;
    const char *name = at;
    uint64_t start = 0;
    if (!take_through(&at, "["))
        return false;
    frame->format = "dmesg";
    frame->module = text_between(name, at - 1);
    if (!take_hex(&at, &start))
        return false;
    frame->basis = take(&at, ",") ? BASIS_FILE : BASIS_MAPPING;
    frame->number = frame->basis == BASIS_FILE ? start : address - start;
    if (frame->basis == BASIS_FILE && !take_hex(&at, &start))
        return false;
    /* A breakpoint is reported after its instruction. */
    frame->is_return_address = strstr(line, " trap int3 ") != NULL;
    frame->offset_in_mapping = address - start;
    frame->end = at;
    return take(&at, "+") && take_hex(&at, &frame->size) && take(&at, "]") &&
           frame->offset_in_mapping < frame->size;
}
