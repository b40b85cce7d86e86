/* The process in which untrusted bytes are parsed. It does one order and ends. */
#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/gsym/decoder.h"
#include "convert/gsym/dump.h"
#include "convert/object/members.h"
#include "convert/object/package.h"
#include "fs/resolve/worker/protocol.h"
#include "fs/resolve/worker/sandbox.h"

#include <errno.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

struct work {
    struct work_order order;
    int files[WORK_FILE_COUNT];
    struct work_message outcome;
};

static bool ask_daemon(void *context, const struct companion_request *request,
                       struct input_file *file)
{
    (void)context;
    const struct work_message message = {.news = NEWS_REQUEST, .request = *request};
    int descriptor = -1;
    if (!work_send(STDIN_FILENO, &message, sizeof message, NULL, 0) ||
        !work_receive(STDIN_FILENO, file, sizeof *file, &descriptor, 1))
        _exit(EXIT_FAILURE);
    file->descriptor = descriptor;
    return descriptor >= 0;
}

static uint64_t digest_of(const struct gsym_output *output)
{
    XXH3_state_t state = {0};
    XXH3_64bits_reset(&state);
    VECTOR_EACH (piece, &output->pieces)
        XXH3_64bits_update(&state, piece->data, piece->size);
    return XXH3_64bits_digest(&state);
}

static bool convert(struct work *work, struct error *error)
{
    const struct convert_job job = {.image = &work->order.input,
                                    .slice = work->order.slice,
                                    .options = work->order.options,
                                    .find = ask_daemon};
    struct gsym_output output;
    struct report *report = report_create();
    if (!report)
        return fail_memory(error);
    if (!convert_to_bytes(job, ORDER_OF_IMAGE, &output, report, error))
        return false;
    work->outcome.quality = report_quality(report);
    work->outcome.digest = digest_of(&output);
    if (!gsym_output_write(&output, work->files[WORK_OUTPUT]))
        return fail_errno(error, "cannot write the result");
    report_end_phase(report, PHASE_WRITE);
    CLEANUP(free_string) char *text = json_dumps(report_to_json(report), JSON_COMPACT);
    return (text && write_all(work->files[WORK_REPORT], text, strlen(text))) || fail_memory(error);
}

static bool list(const struct work *work, const struct source *source, struct error *error)
{
    CLEANUP(slice_list_deinit) slice_list slices = {0};
    return container_list(source, &slices, NULL, error) &&
           (write_all(work->files[WORK_OUTPUT], slices.items,
                      slices.count * sizeof *slices.items) ||
            fail_errno(error, "cannot write the list"));
}

static bool inspect(struct work *work, struct error *error)
{
    struct source source;
    struct gsym_reader reader;
    struct gsym_model model;
    if (!source_map(&source, work->files[WORK_INPUT], error))
        return false;
    if (work->order.kind == WORK_LIST)
        return list(work, &source, error);
    if (work->order.kind == WORK_UNPACK)
        return package_unpack((struct span){source.memory, source.size}, work->files[WORK_OUTPUT],
                              error);
    if (!gsym_reader_init(&reader, (struct span){source.memory, source.size}, error))
        return false;
    if (work->order.kind == WORK_DUMP)
        return gsym_dump(&reader, work->files[WORK_OUTPUT], error);
    work->outcome.digest = XXH3_64bits(source.memory, source.size);
    return (gsym_model_init(&model) || fail_memory(error)) && gsym_decode(&reader, &model, error);
}

/* What needs a path is done now, while paths can still be opened. */
static void prepare(struct work *work)
{
    const struct source source = source_of_descriptor(
        work->files[WORK_INPUT], (uint64_t)lseek(work->files[WORK_INPUT], 0, SEEK_END));
    enum container_kind kind;
    struct error ignored;

    if (work->order.may_meet_zip || work->order.kind == WORK_UNPACK ||
        (container_identify(&source, &kind, &ignored) && kind == CONTAINER_ZIP))
        members_preload();
    work->order.input.descriptor = work->files[WORK_INPUT];
    work->order.options.threads = work->order.options.threads ?: available_processors();
    json_object_seed(0);
#ifndef GSYMFS_SANITIZED
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
#endif
}

int main(void)
{
    static struct work work;
    struct error *error = &work.outcome.error;
    prctl(PR_SET_NAME, WORKER_NAME);
    closefrom(STDERR_FILENO + 1);
    errno = 0;
    if (!work_receive(STDIN_FILENO, &work.order, sizeof work.order, work.files, WORK_FILE_COUNT)) {
        /* With a socket, the daemon died before it gave the order. */
        if (errno == ENOTSOCK)
            fputs(WORKER_NAME " is started by gsymfs, and is not for direct use\n", stderr);
        return EXIT_FAILURE;
    }
    dedicate_heap_to_conversion();
    prepare(&work);
    const bool is_done =
        sandbox_enter(work.order.max_memory, MAX_WORK_OUTPUT, error) &&
        (work.order.kind == WORK_CONVERT ? convert(&work, error) : inspect(&work, error));
    work.outcome.news = is_done ? NEWS_DONE : NEWS_FAILED;
    /* Somebody is waiting, so memory is left for the kernel to free. */
    _exit(work_send(STDIN_FILENO, &work.outcome, sizeof work.outcome, NULL, 0) ? EXIT_SUCCESS
                                                                               : EXIT_FAILURE);
}
