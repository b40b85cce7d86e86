#include "convert/gsym/segment.h"
#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/cli/command.h"
#include "fs/tools/files/decoded_file.h"
#include "fs/tools/files/output_file.h"

#include <inttypes.h>

static bool write_segment(const struct options *options, struct gsym_segmenter *segmenter,
                          struct error *error)
{
    const char *input = options->operands.items[0];
    const char *name = path_basename(input);
    const size_t stem = strlen(name) - (ends_with(name, ".gsym") ? strlen(".gsym") : 0);
    CLEANUP(buffer_deinit) struct buffer path = {0};
    CLEANUP(buffer_deinit) struct buffer shown = {0};
    CLEANUP(gsym_output_deinit) struct gsym_output output = {0};
    buffer_printf(&path, "%s/%.*s-%016" PRIx64 ".gsym", options->output_dir, (int)stem, name,
                  segmenter->model->functions.items[segmenter->next].start);
    if (!gsym_next_segment(segmenter, &output, error))
        return fail_in(error, input);
    if (!write_output_file(buffer_string(&path), &output, error))
        return false;
    append_escaped(&shown, buffer_text(&path));
    if (!options->quiet)
        puts(buffer_string(&shown));
    return true;
}

static enum status run(struct options *options)
{
    if (!options->segment_size || !options->output_dir)
        return complain_of_usage(&segment_command, "give --size SIZE and --output-dir DIR");
    CLEANUP(decoded_file_close) struct decoded_file decoded;
    struct error error;
    bool is_sound =
        decoded_file_open(&decoded, options->operands.items[0],
                          options->service.output.gsym_version, options->endian, &error) &&
        (make_directories(options->output_dir, ACCESSPERMS) ||
         fail_errno(&error, "%s: cannot create", options->output_dir));
    struct gsym_segmenter segmenter = {.model = &decoded.model,
                                       .encoding = decoded.encoding,
                                       .pool = decoded.pool,
                                       .max_size = options->segment_size};
    while (is_sound && segmenter.next < decoded.model.functions.count)
        is_sound = write_segment(options, &segmenter, &error);
    return is_sound ? STATUS_DONE : complain(error.message);
}

const struct command segment_command = {
    .name = "segment",
    .summary = "split a GSYM file into smaller ones that each stand alone",
    .usage = "segment FILE --size SIZE --output-dir DIR [OPTION]...",
    .details = "Each segment is named after the address of its first function.\n\n"
               "Example:\n"
               "  gsymfs segment libc.gsym --size 200K --output-dir parts\n",
    .groups = FOR_SEGMENT | FOR_QUIET,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
