#include "convert/inputs/input.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/object/formats.h"

enum { MAX_ATTEMPTS = 64 };

bool input_map(struct input *input, const struct input_file *file, struct error *error)
{
    *input = (struct input){.is_open = true, .modified = file->modified, .origin = file->origin};
    format_array(input->path, "%s", file->path);
    if (file->descriptor >= 0)
        return source_map(&input->whole, file->descriptor, error);
    input->whole = source_of_memory(file->memory);
    return true;
}

bool input_parse(struct input *input, const struct slice_selector *slice, struct error *error)
{
    return container_unwrap(&input->whole, slice, &input->unwrapped, error) &&
           object_init(&input->object, &input->unwrapped.source, error);
}

void input_close(struct input *input)
{
    if (!input->is_open)
        return;
    object_deinit(&input->object);
    unwrapped_deinit(&input->unwrapped);
    source_unmap(&input->whole);
    input->is_open = false;
}

void companion_request_init(struct companion_request *request, enum input_role role,
                            const struct object *object, struct text name)
{
    *request = (struct companion_request){.role = role};
    memcpy(request->arch, object->arch, sizeof request->arch);
    if (name.size && name.size < sizeof request->name)
        memcpy(request->name, name.data, name.size);
}

static bool ask(struct conversion *conversion, const struct companion_request *request,
                struct input_file *file)
{
    const struct convert_job *job = conversion->job;
    pthread_mutex_lock(&conversion->lock);
    const bool offered =
        !conversion->failed && job->find && job->find(job->find_context, request, file);
    pthread_mutex_unlock(&conversion->lock);
    return offered;
}

bool input_find(struct conversion *conversion, struct companion_request *request,
                input_check *check, void *context, struct input *out)
{
    struct input_file file;
    for (; request->attempt < MAX_ATTEMPTS && ask(conversion, request, &file); request->attempt++) {
        struct error refusal;
        const bool accepted = input_map(out, &file, &refusal) && check(context, out, &refusal);
        close_descriptor(&file.descriptor);
        if (accepted)
            return true;
        input_close(out);
        error_reword(&refusal, "refused as the %s file: %s", input_role_name(request->role),
                     refusal.message);
        error_prefix(&refusal, file.path);
        if (file.origin == ORIGIN_USER)
            return conversion_abort(conversion, &refusal);
        report_warn(conversion->report, WARNING_REFUSED_COMPANION, request->role, "%s",
                    refusal.message);
    }
    return false;
}

bool input_matches(struct input *candidate, const struct object *image, const struct build_id *id,
                   struct error *refusal)
{
    struct slice_selector slice = {.id = *id, .only_among_several = true};
    memcpy(slice.arch, image->arch, sizeof slice.arch);
    if (!input_parse(candidate, &slice, refusal))
        return false;
    const struct object *object = &candidate->object;
    if (object->format != image->format || strcmp(object->arch, image->arch) != 0)
        return fail(refusal, ERROR_DAMAGED, "its architecture is %s, not %s", object->arch,
                    image->arch);
    if (object->big_endian != image->big_endian)
        return fail(refusal, ERROR_DAMAGED, "its architecture has the other byte order");
    if (id->size && object->id.size && !build_id_equal(id, &object->id))
        return fail(refusal, ERROR_DAMAGED, "its build ID is %s, not %s",
                    build_id_format(&object->id).digits, build_id_format(id).digits);
    return true;
}
