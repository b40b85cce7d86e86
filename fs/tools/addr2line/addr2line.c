#include "fs/tools/addr2line/addr2line.h"

#include "convert/base/text.h"
#include "fs/tools/conversation.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

enum { HEXADECIMAL = 16 };

/* Answers are held back up to this many, or frames, so that their names are demangled together. */
enum { MAX_HELD = 4096 };

struct held_answer {
    uint64_t shown;
    size_t frame_count;
};

struct session {
    const struct addr2line_settings *settings;
    struct modules *modules;
    struct module_request request;
    struct module *module; /* NULL for a binary with nothing to tell */
    struct image_section section;
    bool is_32_bit;
    struct conversation conversation;
    struct wording wording;
    struct frames frames;
    VECTOR(struct held_answer) held;
    VECTOR(struct gsym_frame) held_frames;
    place_list places;
    struct buffer word;
};

struct question {
    uint64_t shown, linked;
    bool is_located;
};

static void session_deinit(struct session *session)
{
    frames_deinit(&session->frames);
    vector_deinit(&session->held);
    vector_deinit(&session->held_frames);
    place_list_deinit(&session->places);
    buffer_deinit(&session->word);
}

/* As in GNU's, "add" is a number and "add+0" is a name. */
static bool is_number(const char *word)
{
    return isdigit((unsigned char)word[0]) ||
           (isxdigit((unsigned char)word[0]) && !strchr(word, '+'));
}

static struct question locate_number(struct session *session, const char *word)
{
    struct question question = {.shown = strtoull(word, NULL, HEXADECIMAL)};
    if (session->is_32_bit)
        question.shown &= UINT32_MAX;
    question.is_located =
        session->module &&
        module_address_as_given(session->module,
                                session->settings->section ? &session->section : NULL,
                                question.shown, &question.linked);
    return question;
}

static struct question locate_name(struct session *session, const char *word)
{
    const struct text name = {word, strcspn(word, "+ \t")};
    const char *plus = strchr(word, '+');
    const place_list *places = &session->places;
    struct error error;
    /* perf ends each question with a comma, which is not worth reading a symbol table for. */
    if (!session->module || name.size == 0 || word[0] == ',')
        return (struct question){0};
    if (!module_functions_named(session->module, name, &session->places, &error)) {
        session->settings->complain(error.message);
    } else if (places->count > 1) {
        error_set(&error, ERROR_AMBIGUOUS, "%s: \"%.*s\" is ambiguous: %zu functions have it",
                  session->module->name, TEXT_ARGUMENTS(name), places->count);
        session->settings->complain(error.message);
    }
    if (places->count != 1)
        return (struct question){0};
    const uint64_t start = places->items[0].start;
    const uint64_t offset = plus ? strtoull(plus + 1, NULL, 0) : 0;
    return (struct question){module_address_as_shown(session->module, start) + offset,
                             start + offset, true};
}

static void write_frame(struct session *session, const struct gsym_frame *frame)
{
    const struct answer_form *form = &session->settings->form;
    struct buffer *out = &session->conversation.out;
    if (form->has_function) {
        append_name(out, &session->wording, frame->name[0] ? frame->name : "??");
        append_text(out, form->is_pretty ? " at " : "\n");
    }
    if (frame_has_file(frame))
        append_file(out, &session->wording, form, frame);
    else
        append_text(out, "??");
    append_text(out, ":");
    /* perf names a stub itself, and takes any other answer for an inlined call. */
    if (frame->line || ends_with(frame->name, "@plt"))
        append_decimal(out, frame->line);
    else
        append_text(out, "?");
    append_text(out, "\n");
}

static void write_answer(struct session *session, const struct held_answer *answer,
                         size_t first_frame)
{
    const struct answer_form *form = &session->settings->form;
    struct buffer *out = &session->conversation.out;
    if (form->has_address)
        buffer_printf(out, "0x%0*" PRIx64 "%s", session->is_32_bit ? 8 : 16, answer->shown,
                      form->is_pretty ? ": " : "\n");
    if (answer->frame_count == 0) {
        if (form->has_function)
            append_text(out, form->is_pretty ? "?? " : "??\n");
        append_text(out, "??:0\n");
    }
    for (size_t i = 0; i < answer->frame_count; i++) {
        if (form->is_pretty && i > 0)
            append_text(out, " (inlined by) ");
        write_frame(session, &session->held_frames.items[first_frame + i]);
    }
}

static void write_held(struct session *session)
{
    size_t first_frame = 0;
    if (session->settings->form.has_function)
        expect_names(&session->wording, session->held_frames.items, session->held_frames.count);
    VECTOR_EACH (answer, &session->held) {
        write_answer(session, answer, first_frame);
        first_frame += answer->frame_count;
        conversation_flush_if_full(&session->conversation);
    }
    session->held.count = session->held_frames.count = 0;
}

static bool hold_answer(struct session *session, uint64_t shown)
{
    const size_t found = session->frames.list.count;
    const size_t count = session->settings->form.has_inlines ? found : MIN(found, 1);
    for (size_t i = 0; i < count; i++)
        if (!vector_push(&session->held_frames, session->frames.list.items[i]))
            return false;
    return vector_push(&session->held, ((struct held_answer){shown, count}));
}

static void answer(struct session *session, struct text line)
{
    session->word.size = 0;
    line = text_trimmed(line);
    buffer_append(&session->word, line.data, line.size);
    const char *word = buffer_string(&session->word);
    const struct question question =
        is_number(word) ? locate_number(session, word) : locate_name(session, word);
    session->frames.list.count = 0;
    struct error error;
    if (question.is_located &&
        !module_frames(session->module, question.linked, &session->frames, &error))
        session->settings->complain(error.message);
    if (!hold_answer(session, question.shown))
        session->conversation.write_error = ENOMEM;
    if (session->held.count >= MAX_HELD || session->held_frames.count >= MAX_HELD)
        write_held(session);
}

/* False if the module is there, but its section is not. */
static bool hold_module(struct session *session, struct error *error)
{
    const struct addr2line_settings *settings = session->settings;
    const bool was_open = session->module != NULL;
    session->module = modules_hold(session->modules, &session->request, session->module, error);
    if (was_open || !session->module)
        return true;
    session->is_32_bit = module_image(session->module)->address_size == sizeof(uint32_t);
    return !settings->section ||
           module_section_named(session->module, settings->section, &session->section) ||
           fail(error, ERROR_NOT_FOUND, "%s: cannot find section %s", settings->module,
                settings->section);
}

/* GNU's ends at once if the file is no binary, and otherwise answers, whatever the file lacks. */
static bool open_module(struct session *session, struct error *error)
{
    if (!hold_module(session, error) || (!session->module && !is_binary(session->settings->module)))
        return false;
    if (!session->module)
        session->settings->complain(error->message);
    modules_tidy(session->modules);
    return true;
}

static bool answer_input(struct session *session, struct error *error)
{
    struct conversation *conversation = &session->conversation;
    for (struct text line; conversation_next_line(conversation, &line);) {
        if (!hold_module(session, error))
            return false;
        answer(session, line);
        while (conversation_has_line(conversation) && conversation_next_line(conversation, &line))
            answer(session, line);
        /* Before the asker is waited for, and before the module's strings can go. */
        write_held(session);
        modules_tidy(session->modules);
    }
    return true;
}

bool addr2line_run(struct modules *modules, const struct addr2line_settings *settings,
                   char *const *words, size_t count, struct error *error)
{
    char origin[PATH_MAX];
    CLEANUP(session_deinit)
    struct session session = {
        .settings = settings,
        .conversation = {.input = STDIN_FILENO, .output = STDOUT_FILENO},
        .modules = modules,
        .request = request_for_origin(settings->module, origin),
        .wording = {.demangles = settings->form.demangles, .style = settings->style}};
    if (!open_module(&session, error))
        return false;
    for (size_t i = 0; i < count; i++)
        answer(&session, text_of(words[i]));
    write_held(&session);
    const bool is_answered = count || answer_input(&session, error);
    return conversation_end(&session.conversation, error) && is_answered;
}
