#include "fs/tools/symbolizer/symbolizer.h"

#include "convert/base/text.h"
#include "fs/tools/conversation.h"

#include <unistd.h>

struct session {
    const struct symbolizer_settings *settings;
    struct modules *modules;
    struct module *module; /* of the query in hand, or NULL */
    struct error failure;  /* and then why */
    struct conversation conversation;
    struct wording wording;
    struct frames frames;
    place_list places;
    struct buffer line;
    struct symbolizer_answer answer;
};

static void session_deinit(struct session *session)
{
    frames_deinit(&session->frames);
    place_list_deinit(&session->places);
    buffer_deinit(&session->line);
    vector_deinit(&session->answer.frames);
}

/* `name` may be PATH:ARCH. The request points into `path`. */
static struct module_request request_for_path(const struct session *session, const char *name,
                                              char path[static PATH_MAX])
{
    struct module_request request = {.path = name, .slice.only_among_several = true};
    const char *arch = session->settings->default_arch ?: "";
    const char *colon = strrchr(name, ':');
    if (colon && access(name, F_OK) != 0 &&
        format_into(path, PATH_MAX, "%.*s", (int)(colon - name), name) && access(path, F_OK) == 0) {
        request = (struct module_request){.path = path};
        arch = colon + 1;
    }
    format_array(request.slice.arch, "%s", arch);
    return request;
}

/* False if it fails for the first time. */
static bool open_module(struct session *session, const char *name, bool is_id)
{
    char path[PATH_MAX];
    struct modules *modules = session->modules;
    struct module_request request = {0};
    const uint64_t failures = modules->failures;
    const bool is_fixed = session->settings->path || session->settings->id;
    /* It spares each query the making of a request. */
    if (is_fixed && session->module && session->module->is_full)
        return true;
    struct module *held = session->module;
    session->module = NULL;
    if (!is_id)
        request = request_for_path(session, name, path);
    else if (!build_id_parse(&request.slice.id, text_of(name)))
        return fail(&session->failure, ERROR_INVALID, "\"%s\" is not a build ID", name);
    session->module = is_fixed ? modules_hold(modules, &request, held, &session->failure)
                               : modules_get(modules, &request, &session->failure);
    return session->module || modules->failures == failures;
}

static bool has_line(const struct frames *frames)
{
    return frames->list.count && frame_has_file(frames->list.items);
}

/* Where the module has no line, a file in --gsym-file-directory may, if it has the same ID. */
static void find_frames(struct session *session, uint64_t linked)
{
    const struct module *module = session->module;
    struct error error;
    if (!module_frames(module, linked, &session->frames, &error))
        session->settings->complain(error.message);
    VECTOR_EACH (folder, &session->settings->gsym_folders) {
        char path[PATH_MAX];
        const struct module_request request = {.path = path, .slice.id = module->gsym.reader.id};
        if (has_line(&session->frames) ||
            !format_array(path, "%s/%s.gsym", *folder, path_basename(module->name)))
            return;
        const struct module *other = modules_get(session->modules, &request, &error);
        if (other && !module_frames(other, linked, &session->frames, &error))
            session->settings->complain(error.message);
    }
}

/* Without inlined calls, LLVM gives the innermost line, mostly with the symbol's linkage name. */
static void add_frames(struct session *session, uint64_t linked)
{
    const struct symbolizer_form *form = &session->settings->form;
    const struct frames *frames = &session->frames;
    const bool is_symbol = session->answer.query.symbol != NULL;
    const bool has_inlines = form->parts.has_inlines && !is_symbol;
    const bool names_symbol =
        !has_inlines && !form->has_short_names && (form->style != STYLE_GNU || is_symbol);
    find_frames(session, linked);
    const uint64_t start = module_address_as_shown(session->module, frames->start);
    VECTOR_EACH (frame, &frames->list) {
        const struct gsym_frame *outermost = vector_last(&frames->list);
        struct answer_frame added = {*frame, frame == outermost || names_symbol, start};
        if (names_symbol)
            added.frame.name = outermost->name;
        session->conversation.out.failed |= !vector_push(&session->answer.frames, added);
        if (!has_inlines)
            break;
    }
}

static void add_symbol(struct session *session, const struct symbolizer_query *query)
{
    struct error error;
    if (!module_functions_named(session->module, text_of(query->symbol), &session->places, &error))
        session->settings->complain(error.message);
    VECTOR_EACH (place, &session->places)
        if (query->offset < (place->size ?: place->room))
            add_frames(session, place->start + query->offset);
}

static void look_up(struct session *session, const struct symbolizer_query *query)
{
    uint64_t address = query->address - session->settings->adjustment;
    if (query->kind == QUERY_DATA && query->has_address) {
        const struct named_place *variable = module_variable_at(session->module, address);
        if (variable)
            session->answer.variable = *variable;
    } else if (query->kind == QUERY_CODE && query->symbol) {
        add_symbol(session, query);
    } else if (query->kind == QUERY_CODE &&
               module_address_as_given(session->module, NULL, address, &address)) {
        add_frames(session, address);
    }
}

static void ask(struct session *session, struct text line)
{
    const struct symbolizer_settings *settings = session->settings;
    const char *fixed = settings->path ?: settings->id;
    struct symbolizer_answer *answer = &session->answer;
    struct symbolizer_query *query = &answer->query;
    struct error error;
    *answer = (struct symbolizer_answer){.frames = answer->frames};
    answer->frames.count = 0;
    line = text_trimmed(line);
    session->line.size = 0;
    buffer_printf(&session->line, "%.*s", TEXT_ARGUMENTS(line));
    buffer_append(&session->line, "", 1);
    session->conversation.out.failed |= session->line.failed;
    if (session->line.failed)
        return;
    const bool is_parsed =
        query_parse((char *)session->line.data, !fixed, settings->is_addr2line, query, &error);
    query->module = fixed ?: query->module;
    if (!is_parsed && line.size) {
        error_reword(&error, "\"%.*s\": %s", TEXT_ARGUMENTS(line), error.message);
        settings->complain(error.message);
    }
    /* perf ends each question with a comma, which is not worth reading a symbol table for. */
    if (!is_parsed || (query->symbol && query->symbol[0] == ','))
        return;
    const bool is_id = fixed ? !settings->path : query->is_id;
    if (!open_module(session, query->module, is_id) && !fixed)
        settings->complain(session->failure.message);
    if (session->module)
        look_up(session, query);
    else
        answer->failure = session->failure.message;
}

static void write_json(struct session *session, const json_t *json)
{
    const size_t layout = session->settings->form.parts.is_pretty ? JSON_INDENT(2) : JSON_COMPACT;
    CLEANUP(free_string) char *text = json_dumps(json, layout | JSON_SORT_KEYS | JSON_ENSURE_ASCII);
    session->conversation.out.failed |= !text;
    buffer_printf(&session->conversation.out, "%s\n", text ?: "");
}

/* A JSON answer goes into `list`, unless that is NULL. */
static void answer_line(struct session *session, struct text line, json_t *list)
{
    const struct symbolizer_form *form = &session->settings->form;
    struct buffer *out = &session->conversation.out;
    /* perf and the kernel's faddr2line end each question with a comma, and wait for the echo that
     * LLVM 14 gives. */
    if (session->settings->is_addr2line && form->style == STYLE_GNU &&
        text_is(text_trimmed(line), ",")) {
        append_text(out, ",\n");
        return;
    }
    ask(session, line);
    if (form->style != STYLE_JSON) {
        append_text_answer(out, &session->wording, form, &session->answer);
        return;
    }
    json_auto_t *json = json_answer(&session->wording, form, &session->answer);
    if (list)
        out->failed |= json_array_append(list, json) != 0;
    else
        write_json(session, json);
}

/* As in LLVM's, only a --obj that is no binary ends it. */
static bool open_fixed_module(struct session *session, struct error *error)
{
    const struct symbolizer_settings *settings = session->settings;
    const char *name = settings->path ?: settings->id;
    if (!name || open_module(session, name, !settings->path))
        return true;
    *error = session->failure;
    if (settings->path && !is_binary(settings->path))
        return false;
    settings->complain(error->message);
    return true;
}

bool symbolizer_run(struct modules *modules, const struct symbolizer_settings *settings,
                    char *const *words, size_t count, struct error *error)
{
    CLEANUP(session_deinit)
    struct session session = {.settings = settings,
                              .modules = modules,
                              .conversation = {.input = STDIN_FILENO, .output = STDOUT_FILENO},
                              .wording = {.demangles = settings->form.parts.demangles}};
    if (!open_fixed_module(&session, error))
        return false;
    json_auto_t *list = count && settings->form.style == STYLE_JSON ? json_array() : NULL;
    for (size_t i = 0; i < count; i++)
        answer_line(&session, text_of(words[i]), list);
    if (list)
        write_json(&session, list);
    modules_tidy(modules);
    for (struct text line; count == 0 && conversation_next_line(&session.conversation, &line);) {
        answer_line(&session, line, NULL);
        modules_tidy(modules);
    }
    return conversation_end(&session.conversation, error);
}
