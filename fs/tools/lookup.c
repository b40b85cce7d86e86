#include "fs/tools/lookup.h"

#include "convert/base/pool.h"
#include "convert/base/text.h"
#include "fs/symbolize/process.h"
#include "fs/tools/conversation.h"
#include "fs/tools/question.h"

#include <ctype.h>
#include <unistd.h>

/* Fewer questions than two batches are not worth a thread. */
enum { BATCH_SIZE = 1024, MAX_THREADS = 8 };

struct session {
    const struct lookup_settings *settings;
    struct module *module;
    struct process process;
    struct conversation conversation;
    VECTOR(struct question) questions;
    VECTOR(struct buffer) answers; /* for each batch */
    struct pool *pool;
    bool has_complained;
    struct answer_writer writers[MAX_THREADS];
};

bool lookup_check_word(const struct lookup_settings *settings, struct text word,
                       struct error *error)
{
    uint64_t ignored = 0;
    if (parse_address(word, &ignored))
        return true;
    const char *plus = memrchr(word.data, '+', word.size);
    const bool is_name = plus && plus > word.data && plus + 1 < word.data + word.size &&
                         isxdigit((unsigned char)plus[1]);
    if (is_name && settings->process)
        return fail(error, ERROR_INVALID, "\"%.*s\": a name needs a module, not --pid",
                    TEXT_ARGUMENTS(word));
    return is_name || fail(error, ERROR_INVALID, "\"%.*s\" is not a hexadecimal address",
                           TEXT_ARGUMENTS(word));
}

static bool locate_name(struct session *session, struct question *question, struct error *error)
{
    if (!lookup_check_word(session->settings, question->word, error))
        return false;
    CLEANUP(buffer_deinit) struct buffer word = {0};
    buffer_append(&word, question->word.data, question->word.size);
    return module_address_of_name(session->module, buffer_string(&word), &question->linked, error);
}

static bool locate(struct session *session, struct question *question, struct error *error)
{
    const struct lookup_settings *settings = session->settings;
    question->module = session->module;
    question->is_number = parse_address(question->word, &question->given);
    question->linked = question->given;
    if (!question->is_number)
        return locate_name(session, question, error);
    if (settings->process) {
        struct process_place place;
        const bool is_known = process_locate(&session->process, question->given, &place, error);
        question->module = place.module;
        question->function = place.function;
        question->path = place.path;
        question->linked = place.linked;
        return is_known;
    }
    if (settings->takes_offsets &&
        !module_address_of_offset(session->module, question->given, &question->linked, error)) {
        question->module = NULL;
        return error->kind == ERROR_NOT_FOUND;
    }
    if (settings->load_address)
        question->linked =
            question->given - settings->load_address + first_page_of(&session->module->gsym.reader);
    if (question->given < settings->load_address)
        question->module = NULL;
    return true;
}

static void complain(struct session *session, const char *message)
{
    session->settings->complain(message);
    session->has_complained = true;
}

static void ask(struct session *session, struct text word)
{
    struct question question = {.word = word};
    struct error error;
    if (!locate(session, &question, &error)) {
        question.module = NULL;
        question.failure = strdup(error.message);
    }
    if (vector_push(&session->questions, question))
        return;
    free(question.failure);
    session->conversation.out.failed = true;
}

static void look_ahead(const struct session *session, size_t first)
{
    uint64_t addresses[GSYM_GROUP_SIZE];
    const size_t count = MIN(session->questions.count - first, COUNT_OF(addresses));
    for (size_t i = 0; i < count; i++)
        addresses[i] = session->questions.items[first + i].linked;
    module_expect(session->module, addresses, count);
}

static void answer_batch(void *context, size_t batch, uint32_t thread)
{
    struct session *session = context;
    struct answer_writer *writer = &session->writers[thread];
    struct buffer out = session->answers.items[batch];
    const size_t end = MIN((batch + 1) * BATCH_SIZE, session->questions.count);
    for (size_t i = batch * BATCH_SIZE; i < end; i++) {
        struct question *question = &session->questions.items[i];
        struct error error;
        if (session->module && i % GSYM_GROUP_SIZE == 0)
            look_ahead(session, i);
        if (!find_frames(writer, question, &error))
            question->failure = strdup(error.message);
        else if (!writer->frames.list.count && question->module && question->module->lack &&
                 !session->settings->process)
            question->failure = strdup(question->module->lack);
        if (session->settings->is_json) {
            write_json_answer(&out, writer, question);
            append_text(&out, "\n");
        } else {
            write_text_answer(&out, writer, question);
        }
    }
    session->answers.items[batch] = out;
}

/* The same complaint for each address would bury the answers. */
static void report_failures(struct session *session)
{
    const char *last = "";
    VECTOR_EACH (question, &session->questions) {
        if (question->failure && strcmp(question->failure, last) != 0)
            complain(session, question->failure);
        last = question->failure ?: last;
    }
    VECTOR_EACH (question, &session->questions)
        free(question->failure);
}

static void answer_all(struct session *session)
{
    struct conversation *conversation = &session->conversation;
    const size_t count = batch_count(session->questions.count, BATCH_SIZE);
    while (session->answers.count < count && vector_push(&session->answers, (struct buffer){0})) {
    }
    /* Only once there is much to do, because the first huge page costs more than a few lookups. */
    if (count > 2 && !session->pool) {
        dedicate_heap_to_conversion();
        session->pool = pool_create(MIN(available_processors(), MAX_THREADS));
    }

    if (session->answers.count < count)
        conversation->out.failed = true;
    else if (session->pool)
        pool_for(session->pool, 0, count, answer_batch, session);
    else
        for (size_t i = 0; i < count; i++)
            answer_batch(session, i, 0);
    report_failures(session);
    session->questions.count = 0;
    VECTOR_EACH (answers, &session->answers)
        conversation_send(conversation, answers);
}

static bool is_separator(char letter)
{
    return letter == '\n' || letter == ' ' || letter == '\t' || letter == '\r' || letter == ',';
}

static void ask_each_word(struct session *session, struct text lines)
{
    const size_t mark = strlen(BYTE_ORDER_MARK);
    const char *end = lines.data + lines.size;
    for (const char *at = lines.data; at < end;) {
        if ((size_t)(end - at) >= mark && memcmp(at, BYTE_ORDER_MARK, mark) == 0)
            at += mark;
        const char *start = at;
        while (at < end && !is_separator(*at))
            at++;
        if (at > start)
            ask(session, (struct text){start, (size_t)(at - start)});
        at += at < end;
    }
}

/* A process may map other files from one question to the next. */
static void answer_input(struct session *session)
{
    struct error error;
    modules_tidy(session->process.modules);
    for (struct text lines; conversation_next_lines(&session->conversation, &lines);) {
        if (memchr(lines.data, 0, lines.size)) {
            complain(session,
                     "standard input holds NUL bytes; give addresses as UTF-8 text, not UTF-16");
            return;
        }
        if (session->settings->process && !process_read(&session->process, &error)) {
            complain(session, error.message);
            return;
        }
        if (session->module)
            modules_hold(session->process.modules, &session->settings->module, session->module,
                         &error);
        ask_each_word(session, lines);
        answer_all(session);
        modules_tidy(session->process.modules);
    }
}

static void session_deinit(struct session *session)
{
    for (size_t i = 0; i < MAX_THREADS; i++)
        answer_writer_deinit(&session->writers[i]);
    VECTOR_EACH (answers, &session->answers)
        buffer_deinit(answers);
    vector_deinit(&session->answers);
    vector_deinit(&session->questions);
    pool_destroy(session->pool);
    process_deinit(&session->process);
}

bool lookup_run(struct modules *modules, const struct lookup_settings *settings, char *const *words,
                size_t count)
{
    CLEANUP(session_deinit)
    struct session session = {.settings = settings,
                              .process = {.modules = modules, .number = settings->process},
                              .conversation = {.input = STDIN_FILENO, .output = STDOUT_FILENO}};
    struct error error;
    for (size_t i = 0; i < MAX_THREADS; i++)
        session.writers[i].wording =
            (struct wording){.demangles = settings->demangles, .is_json = settings->is_json};
    if (!settings->process)
        session.module = modules_hold(modules, &settings->module, NULL, &error);
    if (settings->process ? !process_read(&session.process, &error) : !session.module) {
        complain(&session, error.message);
        return false;
    }
    for (size_t i = 0; i < count; i++)
        ask(&session, text_of(words[i]));
    if (count)
        answer_all(&session);
    else
        answer_input(&session);
    if (!conversation_end(&session.conversation, &error))
        complain(&session, error.message);
    return !session.has_complained;
}
