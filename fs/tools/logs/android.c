/*
 *     #00 pc 000000000004e1c8  /system/lib64/libc.so (abort+164) (BuildId: ...)
 *     #01 pc 00301225  /data/app/base.apk!libx.so (offset 0x4588000)
 * The address is as linked, even in an APK, and has already been moved back.
 */
#include "fs/tools/logs/scan.h"

bool parse_android(struct log_memory *memory, const char *line, struct log_frame *frame)
{
    (void)memory;
    const char *at = line;
    uint64_t index = 0;
    do
        if (!take_frame_number(&at, &index))
            return false;
    while (!take(&at, "pc "));
    if (!take_hex(&at, &frame->number) || !take_blanks(&at) || !*at || *at == '<' || *at == '[')
        return false;
    frame->format = "android";
    frame->end = at + strcspn(at, " \t");
    frame->module = text_between(word_start(at, frame->end, "!"), frame->end);
    return read_id_label(at, &frame->id);
}
