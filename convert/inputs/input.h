/* Opened inputs, and the gate that every companion passes. Private to convert/. */
#pragma once

#include "convert/inputs/conversion.h"

/* A file, unwrapped down to one ELF or Mach-O object. All zeros is a closed one. */
struct input {
    bool is_open;
    char path[PATH_MAX];
    int64_t modified;
    enum input_origin origin;
    struct source whole;
    struct unwrapped unwrapped;
    struct object object;
};

/* Makes the file's bytes readable as `whole`. Call input_close even if it fails. */
bool input_map(struct input *input, const struct input_file *file, struct error *error);

/* Fills in `object`, from the selected slice of a mapped input. */
bool input_parse(struct input *input, const struct slice_selector *slice, struct error *error);
void input_close(struct input *input);

/* Decides on a mapped candidate. If not, `refusal` says why. */
typedef bool input_check(void *context, struct input *candidate, struct error *refusal);

/*
 * Asks for candidates until `check` accepts one. Refusals become warnings, except that refusing
 * a file that the user named aborts the conversion.
 */
bool input_find(struct conversion *conversion, struct companion_request *request,
                input_check *check, void *context, struct input *out);

/* A request for something with `object`'s architecture. Overlong names are left empty. */
void companion_request_init(struct companion_request *request, enum input_role role,
                            const struct object *object, struct text name);

/* Parses a candidate. It must have `image`'s architecture, and `id` if both are known. */
bool input_matches(struct input *candidate, const struct object *image, const struct build_id *id,
                   struct error *refusal);
