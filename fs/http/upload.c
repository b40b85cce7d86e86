#include "fs/http/upload.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/object/package.h"
#include "fs/resolve/common/discretion.h"
#include "fs/resolve/common/log.h"
#include "fs/resolve/fleet/fetch.h"
#include "fs/resolve/results/packed.h"
#include "fs/tools/batch/batch.h"
#include "fs/tools/batch/packages.h"
#include "fs/tools/files/temporary_folder.h"

#include <fcntl.h>
#include <math.h>
#include <strings.h>
#include <unistd.h>

#define FILE_NAME "upload"

#define MICROSECONDS 1e6

struct upload {
    struct api *api;
    struct exchange *exchange;
    struct packages packages; /* its tree is the upload's folder */
    char path[PATH_MAX];
    char label[NAME_MAX + 1];

    pthread_mutex_t lock; /* on the reply, and what follows */
    enum http_status status;
    bool has_published;
};

static void destroy(void *state)
{
    struct upload *upload = state;
    remove_temporary_folder(upload->packages.tree);
    packages_deinit(&upload->packages);
    free(upload);
}

/* The label stands in the answer and in `gsymfs cache list`, and is never opened. */
static bool read_label(struct upload *upload, struct error *error)
{
    CLEANUP(string_list_deinit) string_list words = {0};
    if (!exchange_arguments(upload->exchange, &words, error))
        return false;
    for (size_t i = 0; i < words.count; i += 2) {
        const char *name = path_basename(words.items[i + 1]);
        if (strcasecmp(words.items[i], "name") != 0)
            return fail(error, ERROR_INVALID, "the query may have name=LABEL, but not %.100s",
                        words.items[i]);
        if (name[0])
            format_array(upload->label, "%s", name);
    }
    return true;
}

static bool make_folder(struct upload *upload, struct error *error)
{
    char pattern[PATH_MAX];
    if (make_directories(upload->api->posted, S_IRWXU) &&
        join_path(pattern, upload->api->posted, "XXXXXX") && mkdtemp(pattern) &&
        realpath(pattern, upload->packages.tree) &&
        join_path(upload->path, upload->packages.tree, FILE_NAME))
        upload->exchange->body.file =
            open(upload->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    return upload->exchange->body.file >= 0 ||
           fail(error, ERROR_SYSTEM, "cannot store the body beside the cache: %m");
}

void begin_upload(struct api *api, struct exchange *exchange)
{
    struct upload *upload = malloc(sizeof *upload);
    struct error error;
    if (!upload) {
        reply_refuse(&exchange->reply, HTTP_UNAVAILABLE, ERROR_SYSTEM, "out of memory");
        return;
    }
    *upload = (struct upload){.api = api,
                              .exchange = exchange,
                              .label = FILE_NAME,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .status = HTTP_OK};
    exchange->state = upload;
    exchange->release = destroy;
    if (!read_label(upload, &error) || !make_folder(upload, &error))
        reply_fail(&exchange->reply, &error);
}

/* The upload, open, with its label for a path. */
struct listing {
    struct upload *upload;
    struct job job;
    struct found file;
    struct source source;
    input_list *inputs;
};

static bool list_package(struct listing *listing, struct error *error)
{
    struct upload *upload = listing->upload;
    CLEANUP(work_deinit) struct work work;
    work_init(&work, WORK_UNPACK, listing->file.descriptor, upload->label);
    work.job = &listing->job;
    if (!workers_run(&upload->api->resolver->workers, &work, error) ||
        !exchange_add_disk(upload->exchange, work.size, error) ||
        !packages_file(&upload->packages, &work, upload->label, listing->inputs, error))
        return false;
    packages_list(&upload->packages, listing->inputs);
    return listing->inputs->count ||
           fail(error, ERROR_NOT_FOUND, "%s: no binary in it has a build ID", upload->label);
}

/* A zip's damaged member fails the upload, but not the other members. */
static bool list_slices(struct listing *listing, bool is_packed, struct error *error)
{
    struct upload *upload = listing->upload;
    input_list *inputs = listing->inputs;
    CLEANUP(slice_list_deinit) slice_list slices = {0};
    if (is_packed &&
        !packed_list(upload->api->resolver, &listing->job, &listing->file, &slices, NULL, error))
        return false;
    if (!is_packed && !container_list(&listing->source, &slices, NULL, error))
        return fail_in(error, upload->label);
    input_list_add_slices(inputs, upload->path, &slices);
    VECTOR_EACH (item, inputs)
        item->origin = strdup(upload->label);
    if (error->kind != ERROR_NONE)
        input_list_add_fault(inputs, upload->label, error);
    return inputs->count || fail(error, ERROR_NOT_FOUND, "%s: it has no code", upload->label);
}

/* With no name to go by, a compressed file is a tar file if it unpacks as one. */
static bool list_by_content(struct listing *listing, struct error *error)
{
    const char *label = listing->upload->label;
    enum container_kind kind = CONTAINER_ELF;
    container_identify(&listing->source, &kind, error);
    if (is_package(&listing->source, label))
        return list_package(listing, error);
    if (kind == CONTAINER_ZIP || !is_package(&listing->source, ".tar"))
        return list_slices(listing, container_is_packed(kind), error);
    if (list_package(listing, error))
        return true;
    return error->kind == ERROR_DAMAGED && container_is_packed(kind) &&
           list_slices(listing, true, error);
}

static bool list_inputs(struct upload *upload, input_list *inputs, struct error *error)
{
    struct api *api = upload->api;
    struct listing listing = {
        .upload = upload,
        .job = {.uid = api->uploader.credentials.uid, .subject = upload->label},
        .inputs = inputs};
    close_descriptor(&upload->exchange->body.file);
    if (!view_open(&(struct view){0}, upload->path, &listing.file, error))
        return fail(error, ERROR_SYSTEM, "the body was removed from the server's disk");
    format_array(listing.file.path, "%s", upload->label);
    listing.source = source_of_descriptor(listing.file.descriptor, upload->exchange->body.size);
    job_begin(&api->resolver->jobs, &listing.job);
    const bool is_listed = list_by_content(&listing, error);
    job_end(&listing.job);
    found_close(&listing.file);
    return is_listed;
}

static json_t *ask(void *context, const struct control_request *request, struct error *error)
{
    const struct upload *upload = context;
    struct api *api = upload->api;
    return exchange_goes_on(upload->exchange, error)
               ? control_make(api->resolver, &api->uploader, request, upload->packages.tree, error)
               : NULL;
}

/* A file that has nothing to publish is no missing URL, and a busy server is no busy client. */
static enum http_status status_of_upload(enum error_kind kind)
{
    if (is_passing(kind))
        return HTTP_UNAVAILABLE;
    return kind == ERROR_NOT_FOUND ? HTTP_UNUSABLE : status_of(kind);
}

/* The highest status wins, so a failure that another try may mend does. */
static void report(void *context, json_t *line, const struct error *failure)
{
    struct upload *upload = context;
    if (failure)
        log_line("an upload failed: %s", failure->message);
    json_auto_t *shown = json_deep_copy(line);
    hide_folders_in_json(shown);
    CLEANUP(free_string) char *text = json_dumps(shown, JSON_ENSURE_ASCII);
    pthread_mutex_lock(&upload->lock);
    buffer_printf(&upload->exchange->reply.body, "%s\n", text ?: "{}");
    if (failure)
        upload->status = MAX(upload->status, status_of_upload(failure->kind));
    upload->has_published |= json_object_get(line, "sent_to") != NULL;
    pthread_mutex_unlock(&upload->lock);
}

/* Only --max-job-time bounds it, since a retry would begin again. */
void answer_upload(struct api *api, struct exchange *exchange, const struct target *target)
{
    struct upload *upload = exchange->state;
    struct batch batch = {.action = CONTROL_ADD,
                          .publish = api->resolver->discovery->remote.is_configured,
                          .context = upload,
                          .ask = ask,
                          .report = report};
    struct error error;
    (void)target;
    exchange->deadline = INFINITY;
    if (list_inputs(upload, &batch.inputs, &error) && batch_run(&batch, api->settings, &error)) {
        reply_begin(&exchange->reply, upload->status, TYPE_JSON_LINES);
    } else {
        log_line("an upload failed: %s", error.message);
        hide_folders(error.message);
        reply_refuse(&exchange->reply,
                     error.kind == ERROR_BUSY ? HTTP_TOO_MANY : status_of_upload(error.kind),
                     error.kind, "%s", error.message);
    }
    input_list_deinit(&batch.inputs);
    remove_temporary_folder(upload->packages.tree);
    if (upload->has_published)
        usleep((useconds_t)(REPLICA_MISS_TIME * MICROSECONDS));
}
