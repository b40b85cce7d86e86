#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/report/image_json.h"
#include "convert/report/report_text.h"
#include "convert/small/small.h"
#include "discovery/search/local_job.h"
#include "fs/cli/command.h"
#include "fs/tools/batch/inputs.h"
#include "fs/tools/batch/progress.h"
#include "fs/tools/files/output_file.h"

struct batch {
    const struct options *options;
    struct discovery *discovery;
    struct convert_options output;
    input_list inputs;
    struct progress progress;
};

/* One input's conversion. */
struct task {
    const struct input_item *item;
    char output[PATH_MAX];
    uint64_t size;
    struct local_job local;
    json_t *report;
    struct error error;
};

/* The inputs are sorted by name, so those that would share an output are neighbours. */
static bool choose_output(const struct batch *batch, struct task *task)
{
    const struct options *options = batch->options;
    const struct input_item *item = task->item;
    const char *suffix = options->format == OUTPUT_DEBUG ? ".gsym.debug" : ".gsym";
    if (options->output)
        return format_array(task->output, "%s", options->output) ||
               fail(&task->error, ERROR_LIMIT, "the output's path is too long");
    if (item > batch->inputs.items && strcmp(item[-1].name, item->name) == 0)
        return fail(&task->error, ERROR_BUSY, "%s: %s would be written to %s%s too", item->path,
                    item[-1].path, item->name, suffix);
    char folder[PATH_MAX];
    if (!format_array(task->output, "%s/%s%s", options->output_dir, item->name, suffix))
        return fail(&task->error, ERROR_LIMIT, "%s: its output's path is too long", item->path);
    format_array(folder, "%.*s", TEXT_ARGUMENTS(path_directory(task->output)));
    return make_directories(folder, ACCESSPERMS) ||
           fail_errno(&task->error, "%s: cannot create", folder);
}

static bool keeps_inputs(const struct batch *batch, struct task *task)
{
    struct stat output;
    if (stat(task->output, &output) != 0)
        return true;
    const struct local_job *local = &task->local;
    for (enum input_role role = 0; role < ROLE_COUNT; role++) {
        const char *found = role == ROLE_DEBUG ? search_dwarf_path(&local->query, &local->outcome)
                                               : local->image.file.path;
        const char *path = batch->options->given[role] ?: found;
        struct stat input;
        if (stat(path, &input) == 0 && input.st_dev == output.st_dev &&
            input.st_ino == output.st_ino)
            return fail(&task->error, ERROR_DENIED, "%s: it is an input, so it is not overwritten",
                        task->output);
    }
    return true;
}

static bool write_small_file(struct task *task, const struct gsym_output *gsym,
                             const struct report *report)
{
    CLEANUP(free_string) char *bytes = (char *)gsym_output_join(gsym);
    CLEANUP(small_file_deinit) struct small_file small = {0};
    CLEANUP(image_deinit) struct image image = {0};
    json_auto_t *json = report_to_json(report);

    if (!bytes || !json)
        return fail_memory(&task->error);
    image_from_json(&image, json);
    if (!small_file_make(&small, (struct span){(uint8_t *)bytes, gsym->size}, &image, &task->error))
        return fail_in(&task->error, task->item->path);
    task->size = small.output.size;
    return write_output_file(task->output, &small.output, &task->error);
}

static bool write_result(const struct batch *batch, struct task *task,
                         const struct gsym_output *gsym, const struct report *report)
{
    if (batch->options->format == OUTPUT_DEBUG)
        return write_small_file(task, gsym, report);
    task->size = gsym->size;
    return write_output_file(task->output, gsym, &task->error);
}

static bool convert_one(struct batch *batch, struct task *task)
{
    struct convert_job job = {.slice = task->item->slice, .options = batch->output};
    if (task->item->fault) {
        task->error = *task->item->fault;
        return false;
    }
    if (!local_job_init(&task->local, batch->discovery, task->item->path, batch->options->given,
                        &job, &task->error) ||
        !choose_output(batch, task))
        return false;
    task->local.query.hooks = progress_hooks(&batch->progress);
    CLEANUP(gsym_output_deinit) struct gsym_output output = {0};
    struct report *report = report_create();
    if (!report)
        return fail_memory(&task->error);
    const bool converted =
        convert_to_bytes(job, batch->options->endian, &output, report, &task->error);
    const bool written = local_job_judge(&task->local, converted, &task->error) &&
                         keeps_inputs(batch, task) && write_result(batch, task, &output, report);
    if (written) {
        report_end_phase(report, PHASE_WRITE);
        task->report = local_job_report(&task->local, report);
        json_object_update_new(task->report,
                               json_pack("{so sI}", "output", json_of_text(task->output), "size",
                                         (json_int_t)task->size));
    }
    report_destroy(report);
    return written;
}

static void print_outcome(const struct options *options, struct task *task)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (options->verbose)
        print_buffer(&task->local.outcome.log, stderr);
    if (!task->report) {
        complain(task->error.message);
        json_auto_t *failure = json_pack("{so s{ss so}}", "input", json_of_text(task->item->path),
                                         "error", "kind", error_kind_name(task->error.kind),
                                         "message", json_of_text(task->error.message));
        if (options->json)
            print_json(failure);
    } else if (options->json) {
        print_json(task->report);
    } else if (options->output || options->verbose) {
        append_field(&text, "output", task->output);
        append_report(&text, task->report);
    } else {
        append_escaped(&text, text_of(task->output));
        buffer_printf(&text, " (%s)\n", json_text_at(task->report, "quality"));
    }
    if (!options->quiet)
        print_buffer(&text, strcmp(task->output, "-") == 0 ? stderr : stdout);
}

static void run_task(void *context, size_t index, uint32_t thread)
{
    (void)thread;
    struct batch *batch = context;
    struct task task = {.item = &batch->inputs.items[index], .local.image = BINARY_NOTHING};
    const bool converted = convert_one(batch, &task);
    progress_pause(&batch->progress);
    print_outcome(batch->options, &task);
    progress_count(&batch->progress, converted);
    json_decref(task.report);
    local_job_deinit(&task.local);
}

static int compare_items(const void *left_pointer, const void *right_pointer)
{
    const struct input_item *left = left_pointer;
    const struct input_item *right = right_pointer;
    return strcmp(left->name, right->name) ?: strcmp(left->path, right->path);
}

static void gather(const struct options *options, input_list *inputs)
{
    if (options->output) {
        struct input_item item = {.path = strdup(options->operands.items[0])};
        format_array(item.slice.arch, "%s", options->arch ?: "");
        if (!item.path || !vector_push(inputs, item))
            free(item.path);
        return;
    }
    VECTOR_EACH (operand, &options->operands)
        input_list_add(inputs, *operand, options->recursive, options->arch);
    vector_sort(inputs, compare_items);
}

static enum status run_batch(struct batch *batch)
{
    const struct options *options = batch->options;
    const size_t count = batch->inputs.count;
    const uint32_t jobs = (uint32_t)MIN(job_limit(&options->service), count);
    if (count == 0)
        return complain("there is no binary to convert");
    struct pool *pool = pool_create(jobs);
    if (!pool)
        return complain("out of memory");
    if (jobs > 1 && batch->output.threads == 0)
        batch->output.threads = MAX(available_processors() / jobs, 2);
    progress_init(&batch->progress, count, options->quiet);
    pool_for(pool, 0, count, run_task, batch);
    progress_deinit(&batch->progress);
    pool_destroy(pool);
    const size_t failed = batch->progress.failed;
    if (options->output_dir && (failed || !options->quiet))
        fprintf(stderr, "%zu converted, %zu failed\n", count - failed, failed);
    return failed ? STATUS_FAILED : STATUS_DONE;
}

static enum status run(struct options *options)
{
    if (!options->output == !options->output_dir)
        return complain_of_usage(&convert_command, "give either -o FILE or --output-dir DIR");
    if (options->output && (options->operands.count > 1 || options->recursive))
        return complain_of_usage(&convert_command, "-o takes one input; use --output-dir for more");
    if (options->output && options->json && strcmp(options->output, "-") == 0)
        return complain_of_usage(&convert_command, "--json and -o - cannot share standard output");
    if (options->format == OUTPUT_DEBUG && options->endian)
        return complain_of_usage(
            &convert_command,
            "a debug file has its binary's byte order, so --endian is for GSYM only");
    dedicate_heap_to_conversion();
    struct error error;
    struct batch batch = {.options = options, .output = options->service.output};
    batch.discovery = discovery_create(&options->service.sources, &(struct view){0},
                                       &(struct scan_services){0}, &error);
    if (!batch.discovery)
        return complain(error.message);
    gather(options, &batch.inputs);
    const enum status status = run_batch(&batch);
    input_list_deinit(&batch.inputs);
    discovery_destroy(batch.discovery);
    return status;
}

const struct command convert_command = {
    .name = "convert",
    .summary = "convert binaries, debug files or dSYMs to GSYM files",
    .usage = "convert INPUT -o FILE [OPTION]...\n       gsymfs convert INPUT... --output-dir DIR "
             "[--recursive] [OPTION]...",
    .details = "Finds each input's debug information, converts it, and prints a report.\n"
               "It needs no mount and uses no cache.\n\n"
               "Examples:\n"
               "  gsymfs convert /usr/lib/x86_64-linux-gnu/libc.so.6 -o libc.gsym\n"
               "  gsymfs convert App.dSYM --arch arm64 -o App.gsym\n"
               "  gsymfs convert app --format debug -o app.debug\n"
               "  gsymfs convert build --recursive --output-dir symbols\n",
    .groups = FOR_CONVERT | FOR_WRITING | FOR_SOURCES | FOR_OUTPUT | FOR_JSON | FOR_QUIET,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};
