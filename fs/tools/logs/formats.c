#include "fs/tools/logs/formats.h"

bool parse_frame(struct log_memory *memory, const char *line, struct log_frame *frame)
{
    static frame_parser *const parsers[] = {parse_sanitizer, parse_android, parse_coredump,
                                            parse_kernel,    parse_dmesg,   parse_apple,
                                            parse_glibc};
    for (size_t i = 0; i < COUNT_OF(parsers); i++) {
        *frame = (struct log_frame){0};
        if (parsers[i](memory, line, frame))
            return true;
    }
    return false;
}
