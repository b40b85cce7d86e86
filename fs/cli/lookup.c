#include "convert/base/text.h"
#include "fs/cli/command.h"
#include "fs/local/gsym_file.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <libiberty/demangle.h>

#define SEPARATORS " \t\r\n,"

/* A mangled name can stand for a text that is exponentially longer. */
enum { MAX_MANGLED_SIZE = 16 * 1024, USUAL_DEPTH = 64 };

struct session {
    const struct options *options;
    struct gsym_file file;
    VECTOR(struct gsym_frame) frames;
    struct buffer text;
};

static bool parse_address(const char *word, uint64_t *address)
{
    char *end = NULL;
    errno = 0;
    *address = strtoull(word, &end, 16);
    return isxdigit((unsigned char)word[0]) && !*end && errno == 0;
}

static enum gsym_lookup_status find_frames(struct session *session, uint64_t address)
{
    size_t count = USUAL_DEPTH;
    enum gsym_lookup_status status = GSYM_FOUND;
    do {
        if (!vector_resize(&session->frames, count))
            return GSYM_DAMAGED;
        status = gsym_lookup(&session->file.reader, address, session->frames.items,
                             session->frames.capacity, &count);
    } while (status == GSYM_FOUND && count > session->frames.capacity);
    session->frames.count = status == GSYM_FOUND ? count : 0;
    return status;
}

static void add_frame(struct session *session, const struct gsym_frame *frame, int indent,
                      json_t *frames)
{
    struct buffer *text = &session->text;
    const bool is_inlined = frame != vector_last(&session->frames);
    CLEANUP(free_string)
    char *plain = session->options->demangle && strlen(frame->name) <= MAX_MANGLED_SIZE
                      ? cplus_demangle(frame->name, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI)
                      : NULL;
    CLEANUP(buffer_deinit) struct buffer path = {0};
    buffer_printf(&path, "%s%s%s", frame->directory,
                  frame->directory[0] && !ends_with(frame->directory, "/") ? "/" : "",
                  frame->basename);
    if (frames) {
        json_array_append_new(frames, json_pack("{so so sI sb}", "function",
                                                json_of_text(plain ?: frame->name), "file",
                                                json_of_text(buffer_string(&path)), "line",
                                                (json_int_t)frame->line, "inlined", is_inlined));
        return;
    }
    buffer_printf(text, "%*s", frame == session->frames.items ? 0 : indent, "");
    append_escaped(text, text_of(plain ?: frame->name));
    if (path.size) {
        buffer_printf(text, " at ");
        append_escaped(text, buffer_text(&path));
        buffer_printf(text, ":%u", frame->line);
    }
    buffer_printf(text, is_inlined ? " [inlined]\n" : "\n");
}

static bool answer(struct session *session, const char *word)
{
    struct error error;
    uint64_t address = 0;
    const bool is_address = parse_address(word, &address);
    const bool is_sound =
        (is_address || fail(&error, ERROR_DAMAGED, "\"%s\" is not a hexadecimal address", word)) &&
        (find_frames(session, address) != GSYM_DAMAGED ||
         fail(&error, ERROR_DAMAGED, "%s: the record for 0x%" PRIx64 " is damaged",
              session->options->operands.items[0], address));
    if (!is_sound) {
        complain(error.message);
        session->frames.count = 0;
    }
    session->text.size = 0;
    if (is_address)
        buffer_printf(&session->text, "0x%" PRIx64, address);
    else
        append_escaped(&session->text, text_of(word));
    json_auto_t *json = session->options->json ? json_pack("{ss s[]}", "address",
                                                           buffer_string(&session->text), "frames")
                                               : NULL;
    if (json && !is_sound)
        json_object_set_new(json, "error", json_of_text(error.message));
    buffer_printf(&session->text, session->frames.count ? ": " : ": not found\n");
    const int indent = (int)session->text.size;
    VECTOR_EACH (frame, &session->frames)
        add_frame(session, frame, indent, json_object_get(json, "frames"));
    if (json)
        print_json(json);
    else
        print_buffer(&session->text, stdout);
    return is_sound;
}

/* Each line is answered before the next is read, so that a program can converse with it. */
static bool answer_stream(struct session *session)
{
    CLEANUP(free_string) char *line = NULL;
    bool is_sound = true;
    ssize_t size = 0;
    for (size_t capacity = 0; (size = getline(&line, &capacity, stdin)) > 0; fflush(stdout)) {
        if (strlen(line) != (size_t)size) {
            complain("standard input holds NUL bytes; give addresses as UTF-8 text, not UTF-16");
            return false;
        }
        char *rest = starts_with(line, BYTE_ORDER_MARK) ? line + strlen(BYTE_ORDER_MARK) : line;
        for (const char *word; (word = strsep(&rest, SEPARATORS));)
            is_sound &= !word[0] || answer(session, word);
    }
    return is_sound;
}

static enum status run(struct options *options)
{
    const string_list *operands = &options->operands;
    struct error error;
    uint64_t ignored = 0;
    for (size_t i = 1; i < operands->count; i++) {
        if (!parse_address(operands->items[i], &ignored)) {
            error_set(&error, ERROR_DAMAGED, "\"%s\" is not a hexadecimal address",
                      operands->items[i]);
            return complain_of_usage(&lookup_command, error.message);
        }
    }
    struct session session = {.options = options};
    const bool is_open = gsym_file_open(&session.file, operands->items[0], &error);
    bool is_sound = is_open && (operands->count > 1 || answer_stream(&session));
    for (size_t i = 1; is_open && i < operands->count; i++)
        is_sound &= answer(&session, operands->items[i]);
    gsym_file_close(&session.file);
    vector_deinit(&session.frames);
    buffer_deinit(&session.text);
    return !is_open ? complain(error.message) : is_sound ? STATUS_DONE : STATUS_FAILED;
}

const struct command lookup_command = {
    .name = "lookup",
    .summary = "give the function, file, line and inlined calls at addresses",
    .usage = "lookup FILE [ADDRESS]... [OPTION]...",
    .details =
        "Addresses are hexadecimal, as linked. With none, they are read from standard input.\n"
        "An address in no function is answered \"not found\", which is not a failure.\n\n"
        "Examples:\n"
        "  gsymfs lookup libc.gsym 0x98930\n"
        "  echo 98930 | gsymfs lookup --json --demangle libc.gsym\n",
    .groups = FOR_LOOKUP | FOR_JSON,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};
