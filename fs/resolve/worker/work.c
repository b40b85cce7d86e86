#include "fs/resolve/worker/work.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/gsym/decoder.h"
#include "convert/gsym/dump.h"
#include "convert/object/package.h"
#include "convert/report/image_json.h"
#include "convert/small/small.h"
#include "convert/tables.h"
#include "convert/unwind/unwind.h"

#include <sys/stat.h>

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

struct task {
    const struct work_order *order;
    const int *files;
    struct convert_job job;
    struct report *report;
    struct work_message *message;
};

static bool write_output(const struct task *task, const struct gsym_output *output,
                         struct error *error)
{
    XXH3_state_t state = {0};
    XXH3_64bits_reset(&state);
    VECTOR_EACH (piece, &output->pieces)
        XXH3_64bits_update(&state, piece->data, piece->size);
    task->message->digest = XXH3_64bits_digest(&state);
    return gsym_output_write(output, task->files[WORK_OUTPUT]) ||
           fail_errno(error, "cannot write the result");
}

static bool write_result(const struct task *task, const struct gsym_output *output,
                         struct error *error)
{
    task->message->quality = report_quality(task->report);
    if (!write_output(task, output, error))
        return false;
    report_end_phase(task->report, PHASE_WRITE);
    json_auto_t *report = report_to_json(task->report);
    CLEANUP(free_string) char *text = json_dumps(report, JSON_COMPACT);
    return (text && write_all(task->files[WORK_REPORT], text, strlen(text))) || fail_memory(error);
}

static bool write_small_file(const struct task *task, const struct id_result *base,
                             struct error *error)
{
    CLEANUP(small_file_deinit) struct small_file file = {0};
    return small_file_make(&file, base->gsym, base->image, error) &&
           write_output(task, &file.output, error);
}

static bool convert(struct task *task, struct error *error)
{
    CLEANUP(source_unmap) struct source file = {0};
    CLEANUP(image_deinit) struct image record = {0};
    const uint64_t size = task->order->base_size;
    if (size && !source_map(&file, task->files[WORK_BASE], error))
        return false;
    json_auto_t *report =
        size ? json_loadb((const char *)file.memory + size, file.size - size, 0, NULL) : NULL;
    image_from_json(&record, report);
    const struct id_result base = {{file.memory, size}, &record};
    if (task->order->kind == WORK_SMALL)
        return write_small_file(task, &base, error);
    struct convert_job job = task->job;
    job.base = size ? &base : NULL;
    if (task->order->kind == WORK_CHECK)
        return convert_check_base(&job, error);
    CLEANUP(gsym_output_deinit) struct gsym_output output = {0};
    return convert_to_bytes(job, ORDER_OF_IMAGE, &output, task->report, error) &&
           write_result(task, &output, error);
}

static bool write_tables(const struct task *task, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer tables = {0};
    if (!tables_write(&task->job, &tables, task->report, error))
        return false;
    struct span whole = buffer_span(&tables);
    return write_result(task, &(struct gsym_output){.pieces = {&whole, 1, 1}, .size = whole.size},
                        error);
}

static bool list(const struct source *source, int output, struct error *error)
{
    CLEANUP(slice_list_deinit) slice_list slices = {0};
    member_place_list places = {0};
    bool is_done = container_list_members(source, &slices, &places, error);
    for (size_t i = 0; is_done && i < slices.count; i++) {
        const struct member_place place =
            i < places.count ? places.items[i] : (struct member_place){0};
        is_done = (write_all(output, &slices.items[i], sizeof *slices.items) &&
                   write_all(output, &place, sizeof place)) ||
                  fail_errno(error, "cannot write the list");
    }
    vector_deinit(&places);
    return is_done;
}

static bool inspect(const struct task *task, struct error *error)
{
    const int output = task->files[WORK_OUTPUT];
    CLEANUP(source_unmap) struct source source = {0};
    struct gsym_reader reader;
    if (!source_map(&source, task->files[WORK_INPUT], error))
        return false;
    const struct span bytes = {source.memory, source.size};
    if (task->order->kind == WORK_LIST)
        return list(&source, output, error);
    if (task->order->kind == WORK_UNPACK)
        return package_unpack(bytes, output, error);
    if (!gsym_reader_init(&reader, bytes, error))
        return false;
    if (task->order->kind == WORK_DUMP)
        return gsym_dump(&reader, output, error);
    task->message->digest = XXH3_64bits(bytes.data, bytes.size);
    CLEANUP(gsym_model_deinit) struct gsym_model model;
    return (gsym_model_init(&model) || fail_memory(error)) && gsym_decode(&reader, &model, error);
}

/* It is read and not mapped, since it may be larger than the address space that is allowed. */
static bool unwind(const struct task *task, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer stacks = {0};
    struct stat status;
    if (fstat(task->files[WORK_INPUT], &status) != 0)
        return fail_errno(error, "cannot read");
    const struct unwind_job job = {
        .dump = source_of_descriptor(task->files[WORK_INPUT], (uint64_t)status.st_size),
        .wants_stacks = task->order->kind == WORK_UNWIND,
        .find = task->job.find,
        .find_context = task->job.find_context};
    return unwind_dump(&job, &stacks, error) &&
           (write_all(task->files[WORK_OUTPUT], stacks.data, stacks.size) ||
            fail_errno(error, "cannot write the stacks"));
}

static bool run(struct task *task, struct error *error)
{
    switch (task->order->kind) {
    case WORK_CONVERT:
    case WORK_CHECK:
    case WORK_SMALL:
        return convert(task, error);
    case WORK_TABLES:
        return write_tables(task, error);
    case WORK_UNWIND:
    case WORK_MODULES:
        return unwind(task, error);
    default:
        return inspect(task, error);
    }
}

void carry_out_order(const struct work_order *order, const int files[WORK_FILE_COUNT],
                     companion_finder *find, void *find_context, struct work_message *message)
{
    struct input_file input = order->input;
    input.descriptor = files[WORK_INPUT];
    struct task task = {.order = order,
                        .files = files,
                        .job = {.image = &input,
                                .slice = order->slice,
                                .options = order->options,
                                .find = find,
                                .find_context = find_context},
                        .report = report_create(),
                        .message = message};
    const bool is_done = task.report ? run(&task, &message->error) : fail_memory(&message->error);
    message->news = is_done ? NEWS_DONE : NEWS_FAILED;
    report_destroy(task.report);
}
