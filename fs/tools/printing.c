#include "fs/tools/printing.h"

#include "convert/base/text.h"

void print_complaint(const char *message)
{
    CLEANUP(buffer_deinit) struct buffer line = {0};
    append_escaped(&line, text_of(message));
    fprintf(stderr, "gsymfs: %s\n", buffer_string(&line));
}

void print_json(const json_t *json)
{
    flockfile(stdout);
    json_dumpf(json, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    putchar('\n');
    funlockfile(stdout);
}

void print_buffer(struct buffer *text, FILE *out)
{
    fputs(buffer_string(text), out);
}
