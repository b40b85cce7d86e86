#include "tests/fuzz/harness.h"

#include "convert/base/text.h"
#include "convert/convert.h"
#include "convert/gsym/decoder.h"
#include "convert/report/report_text.h"

#include <stdio.h>

struct span take_part(struct span *input)
{
    const uint8_t *end = memmem(input->data, input->size, SEPARATOR, strlen(SEPARATOR));
    const struct span part = {input->data, end ? (size_t)(end - input->data) : input->size};
    const size_t taken = part.size + (end ? strlen(SEPARATOR) : 0);
    *input = (struct span){input->data + taken, input->size - taken};
    return part;
}

void require(bool holds, const struct error *error)
{
    if (holds)
        return;
    fprintf(stderr, "broken promise: %s\n", error->message);
    abort();
}

void promise(bool holds, const char *broken)
{
    struct error error;
    require(holds || fail(&error, ERROR_DAMAGED, "%s", broken), &error);
}

static bool offer(void *context, const struct companion_request *request, struct input_file *file)
{
    const struct span *companion = context;
    *file = (struct input_file){.descriptor = -1, .memory = *companion, .path = "companion"};
    return request->attempt == 0 && companion->size;
}

static bool is_sound(struct span bytes, struct gsym_model *model, struct error *error)
{
    struct gsym_reader reader;
    if (!gsym_reader_init(&reader, bytes, error) || !gsym_decode(&reader, model, error))
        return false;
    uint64_t end = 0;
    VECTOR_EACH (function, &model->functions) {
        if (function->size == 0 || function->start < end)
            return fail(error, ERROR_DAMAGED, "functions are empty or overlap");
        if (function->row_count && function->rows[0].offset != 0)
            return fail(error, ERROR_DAMAGED, "a function starts without a row");
        end = gsym_function_end(function);
    }
    return true;
}

static void check_output(const struct gsym_output *output)
{
    CLEANUP(gsym_model_deinit) struct gsym_model model;
    struct error error;
    uint8_t *bytes = gsym_output_join(output);
    require((gsym_model_init(&model) && bytes) || fail_memory(&error), &error);
    require(is_sound((struct span){bytes, output->size}, &model, &error), &error);
    free(bytes);
}

static void convert_file(struct input_file file, struct span companion, const char *arch,
                         size_t choice)
{
    struct convert_job job = {.image = &file,
                              .slice.only_among_several = true,
                              .options = {.gsym_version = 1 + (choice & 1),
                                          .threads = 1,
                                          .max_debugdata = 16 * MIB,
                                          .call_sites = choice & 2,
                                          .merged_functions = choice & 4},
                              .find = offer,
                              .find_context = &companion};
    format_array(job.slice.arch, "%s", arch);
    CLEANUP(gsym_output_deinit) struct gsym_output output = {0};
    CLEANUP(buffer_deinit) struct buffer text = {0};
    struct report *report = report_create();
    struct error error;
    if (convert_to_bytes(job, ORDER_OF_IMAGE, &output, report, &error))
        check_output(&output);
    json_auto_t *json = report_to_json(report);
    append_report(&text, json);
    report_destroy(report);
}

void convert_and_check(struct span image, struct span companion, const char *arch, size_t choice)
{
    const struct input_file file = {.descriptor = -1, .memory = image, .path = "image"};
    convert_file(file, companion, arch, choice);
}

void convert_kallsyms_and_check(struct span text)
{
    const struct input_file file = {
        .descriptor = -1, .memory = text, .origin = ORIGIN_KALLSYMS, .path = "kallsyms"};
    convert_file(file, (struct span){0}, "", text.size);
}

/* Each file has a block of its own, so that ASan sees a read past its end. */
static struct span copy_of(struct span bytes)
{
    uint8_t *copy = bytes.size ? malloc(bytes.size) : NULL;
    return copy ? (struct span){memcpy(copy, bytes.data, bytes.size), bytes.size}
                : (struct span){0};
}

void convert_files_and_check(struct span input, const char *arch)
{
    const size_t choice = input.size;
    const struct span image = copy_of(take_part(&input));
    const struct span companion = copy_of(input);
    convert_and_check(image, companion, arch, choice);
    free((void *)image.data);
    free((void *)companion.data);
}
