#include "discovery/search/trace.h"

#include "convert/base/text.h"

/* A step is a row of strings, each ended by NUL. */
enum step_field {
    STEP_ROLE,
    STEP_ATTEMPT,
    STEP_ID,
    STEP_ARCH,
    STEP_NAME,
    STEP_DIRECTORY,
    STEP_IDENTITY,
    STEP_FIELD_COUNT
};

enum { DECIMAL = 10 };

void trace_add(struct buffer *trace, const struct companion_request *request, const char *identity)
{
    char role[16];
    char attempt[16];
    format_array(role, "%u", (uint32_t)request->role);
    format_array(attempt, "%u", request->attempt);
    const struct build_id_text id = build_id_format(&request->id);
    const char *const fields[STEP_FIELD_COUNT] = {
        role, attempt, id.digits, request->arch, request->name, request->directory, identity};
    for (size_t i = 0; i < STEP_FIELD_COUNT; i++)
        buffer_append(trace, fields[i], strlen(fields[i]) + 1);
}

/* Unlike an ID in a name, this one may be empty or very short. */
static bool parse_id(const char *digits, struct build_id *id)
{
    enum { HEXADECIMAL = 16 };
    for (; digits[0] && digits[1] && id->size < BUILD_ID_MAX_SIZE; digits += 2)
        id->bytes[id->size++] =
            (uint8_t)strtoul((char[]){digits[0], digits[1], 0}, NULL, HEXADECIMAL);
    return digits[0] == 0;
}

struct step {
    const char *fields[STEP_FIELD_COUNT];
};

static bool take_step(struct span *trace, struct step *step)
{
    for (size_t i = 0; i < STEP_FIELD_COUNT; i++) {
        const struct text field = span_string(*trace, 0);
        if (!field.data)
            return false;
        step->fields[i] = field.data;
        *trace = (struct span){trace->data + field.size + 1, trace->size - field.size - 1};
    }
    return true;
}

const char *local_inputs_next(struct local_inputs *inputs)
{
    while (inputs->next) {
        const char *identity = inputs->next;
        struct step step;
        inputs->next = take_step(&inputs->trace, &step) ? step.fields[STEP_IDENTITY] : NULL;
        if (identity_path(identity))
            return identity;
    }
    return NULL;
}

/* ROLE_COUNT if it is unknown. */
static enum input_role role_of(const struct step *step)
{
    return (enum input_role)MIN(strtoul(step->fields[STEP_ROLE], NULL, DECIMAL), ROLE_COUNT);
}

static bool step_holds(const struct replay *replay, const struct step *step, struct watch *watch,
                       struct search_outcome *outcome)
{
    const char *const *fields = step->fields;
    const char *identity = fields[STEP_IDENTITY];
    if (replay->is_of_found_only && !identity[0]) {
        /* Every candidate before was refused, so the DWARF is the image's own. */
        if (role_of(step) == ROLE_DEBUG)
            outcome->debug_file[0] = 0;
        return true;
    }
    struct companion_request request = {
        .role = role_of(step), .attempt = (uint32_t)strtoul(fields[STEP_ATTEMPT], NULL, DECIMAL)};
    if (request.role == ROLE_COUNT || !parse_id(fields[STEP_ID], &request.id) ||
        !format_array(request.arch, "%s", fields[STEP_ARCH]) ||
        !format_array(request.name, "%s", fields[STEP_NAME]) ||
        !format_array(request.directory, "%s", fields[STEP_DIRECTORY]))
        return false;
    struct search_query search = replay->search;
    search.assumed = identity;
    search.view.watch = watch;
    CLEANUP(binary_close) struct binary found;
    const bool is_found = search_find(&search, &request, &found, outcome);
    return strcmp(is_found ? found.identity : "", identity) == 0;
}

/* Split units and a debug map's objects come last in a trace, and there may be thousands. */
static bool rest_holds(const struct replay *replay, struct span rest,
                       struct search_outcome *outcome)
{
    const bool is_watched = replay->watches && rest.size >= LONG_TRACE;
    if (is_watched && watches_hold(replay->watches, replay->watch_key))
        return true;
    struct watch *watch = is_watched ? watch_begin(replay->watches) : NULL;
    bool holds = true;
    bool depends_on_files_alone = true;
    for (struct step step; holds && rest.size;) {
        holds = take_step(&rest, &step) && step_holds(replay, &step, watch, outcome);
        depends_on_files_alone &= holds && is_sought_by_path_alone(role_of(&step));
    }
    watch_end(watch, replay->watch_key, depends_on_files_alone);
    return holds;
}

bool trace_holds(const struct replay *replay, struct search_outcome *outcome)
{
    for (struct span rest = replay->trace; rest.size;) {
        const struct span from_here = rest;
        struct step step;
        if (!take_step(&rest, &step))
            return false;
        const enum input_role role = role_of(&step);
        if (role == ROLE_DWO || role == ROLE_OBJECT)
            return rest_holds(replay, from_here, outcome);
        if (!step_holds(replay, &step, NULL, outcome))
            return false;
    }
    return true;
}
