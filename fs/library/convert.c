#include "convert/base/text.h"
#include "discovery/search/local_job.h"
#include "fs/library/options.h"

_Static_assert((int)GSYMFS_DWP == (int)ROLE_DWP,
               "the public roles are the first of the converter's");

/* `local` is NULL for inputs in memory. */
static struct gsymfs_model *convert(struct convert_job job, const struct local_job *local,
                                    struct gsymfs_error *out)
{
    struct error error;
    struct gsymfs_model *model = calloc(1, sizeof *model);
    struct report *report = report_create();
    job.pool = pool_create(job.options.threads);
    bool converted =
        ((model && gsym_model_init(&model->model) && report && job.pool) || fail_memory(&error)) &&
        convert_to_model(&job, &model->model, report, &error);
    if (local)
        converted = local_job_judge(local, converted, &error) && converted;
    if (converted) {
        json_auto_t *json = local ? local_job_report(local, report) : report_to_json(report);
        model->threads = job.options.threads;
        model->report = json_dumps(json, JSON_COMPACT);
        converted = model->report || fail_memory(&error);
    }
    pool_destroy(job.pool);
    report_destroy(report);
    if (converted)
        return model;
    gsymfs_model_destroy(model);
    export_error(out, &error);
    return NULL;
}

struct gsymfs_model *gsymfs_convert_path(const char *path, const struct gsymfs_options *options,
                                         struct gsymfs_error *error)
{
    struct gsymfs_options known;
    struct convert_job job = {0};
    if (!(path || refuse(error, EINVAL, "the path is NULL")) ||
        !read_options(options, &known, &job, error))
        return NULL;
    CLEANUP(discovery_settings_deinit) struct discovery_settings settings;
    struct error failure;
    const bool copied = read_sources(&known, &settings, &failure);
    struct discovery *discovery = copied ? discovery_create(&settings, &(struct view){0},
                                                            &(struct scan_services){0}, &failure)
                                         : NULL;
    struct gsymfs_model *model = NULL;
    struct local_job local;
    if (discovery && local_job_init(&local, discovery, path, NULL, &job, &failure))
        model = convert(job, &local, error);
    else
        export_error(error, &failure);
    if (discovery)
        local_job_deinit(&local);
    discovery_destroy(discovery);
    return model;
}

static void describe_input(const struct gsymfs_input *input, struct input_file *file)
{
    *file = (struct input_file){
        .descriptor = -1, .memory = {input->data, input->size}, .origin = ORIGIN_USER};
    format_array(file->path, "(the %s buffer)", input_role_name((enum input_role)input->role));
}

static bool offer_buffer(void *context, const struct companion_request *request,
                         struct input_file *file)
{
    const struct gsymfs_input *const *by_role = context;
    if (by_role[request->role])
        describe_input(by_role[request->role], file);
    return by_role[request->role] != NULL;
}

struct gsymfs_model *gsymfs_convert_memory(const struct gsymfs_input *inputs, size_t count,
                                           const struct gsymfs_options *options,
                                           struct gsymfs_error *error)
{
    const struct gsymfs_input *by_role[ROLE_COUNT] = {0};
    struct input_file image;
    struct gsymfs_options known;
    struct convert_job job = {.image = &image, .find = offer_buffer, .find_context = by_role};
    bool is_valid = true;
    for (size_t i = 0; is_valid && i < count; i++) {
        is_valid = (uint32_t)inputs[i].role <= GSYMFS_DWP && !by_role[inputs[i].role];
        if (is_valid) {
            by_role[inputs[i].role] = &inputs[i];
            job.given_roles |= 1U << inputs[i].role;
        }
    }
    if (!is_valid || !by_role[ROLE_IMAGE]) {
        refuse(error, EINVAL, "there must be one image, and at most one input of each other role");
        return NULL;
    }
    describe_input(by_role[ROLE_IMAGE], &image);
    return read_options(options, &known, &job, error) ? convert(job, NULL, error) : NULL;
}
