#include "fs/tools/printing.h"

#include "convert/base/text.h"

void print_complaint(const char *message)
{
    CLEANUP(buffer_deinit) struct buffer line = {0};
    append_escaped(&line, text_of(message));
    fprintf(stderr, "gsymfs: %s\n", buffer_string(&line));
}

void keep_or_print_complaint(string_list *kept, const char *message)
{
    enum { MOST_KEPT = 256 };
    if (!kept)
        print_complaint(message);
    else if (kept->count < MOST_KEPT)
        string_list_add(kept, text_of(message));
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
