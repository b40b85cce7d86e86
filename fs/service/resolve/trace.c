#include "fs/service/resolve/trace.h"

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

static bool step_holds(const char *const fields[STEP_FIELD_COUNT], struct search *search)
{
    const uint64_t role = strtoul(fields[STEP_ROLE], NULL, DECIMAL);
    struct companion_request request = {.role = (enum input_role)role,
                                        .attempt =
                                            (uint32_t)strtoul(fields[STEP_ATTEMPT], NULL, DECIMAL)};
    if (role >= ROLE_COUNT || !parse_id(fields[STEP_ID], &request.id) ||
        !format_array(request.arch, "%s", fields[STEP_ARCH]) ||
        !format_array(request.name, "%s", fields[STEP_NAME]) ||
        !format_array(request.directory, "%s", fields[STEP_DIRECTORY]))
        return false;
    CLEANUP(binary_close) struct binary found;
    search->assumed = fields[STEP_IDENTITY];
    const bool is_found = search_find(search, &request, &found);
    search->assumed = NULL;
    return strcmp(is_found ? found.identity : "", fields[STEP_IDENTITY]) == 0;
}

bool trace_holds(struct span trace, struct search *search)
{
    for (size_t offset = 0; offset < trace.size;) {
        const char *fields[STEP_FIELD_COUNT];
        for (size_t i = 0; i < STEP_FIELD_COUNT; i++) {
            const struct text field = span_string(trace, offset);
            if (!field.data)
                return false;
            fields[i] = field.data;
            offset += field.size + 1;
        }
        if (!step_holds(fields, search))
            return false;
    }
    return true;
}
