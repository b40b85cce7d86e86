#include "fs/cli/command.h"
#include "fs/tools/files/decoded_file.h"
#include "fs/tools/files/output_file.h"

static enum status run(struct options *options)
{
    if (!options->output)
        return complain_of_usage(&transcode_command, "give -o FILE");
    const char *path = options->operands.items[0];
    CLEANUP(decoded_file_close) struct decoded_file decoded;
    CLEANUP(gsym_output_deinit) struct gsym_output output = {0};
    struct error error;
    const bool written = decoded_file_open(&decoded, path, options->service.output.gsym_version,
                                           options->endian, &error) &&
                         (gsym_encode(&decoded.model, 0, decoded.model.functions.count,
                                      decoded.encoding, decoded.pool, &output, &error) ||
                          fail_in(&error, path)) &&
                         write_output_file(options->output, &output, &error);
    return written ? STATUS_DONE : complain(error.message);
}

const struct command transcode_command = {
    .name = "transcode",
    .summary = "rewrite a GSYM file in another version or byte order",
    .usage = "transcode FILE -o FILE [OPTION]...",
    .details = "Example:\n"
               "  gsymfs transcode libc.gsym --gsym-version 2 --endian big -o libc-v2.gsym\n",
    .groups = FOR_WRITING,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
