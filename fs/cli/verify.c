#include "convert/base/text.h"
#include "fs/cli/command.h"
#include "fs/tools/files/decoded_file.h"

static enum status run(struct options *options)
{
    enum status status = STATUS_DONE;
    VECTOR_EACH (path, &options->operands) {
        CLEANUP(decoded_file_close) struct decoded_file decoded;
        CLEANUP(buffer_deinit) struct buffer name = {0};
        struct error error;
        append_escaped(&name, text_of(*path));
        if (!decoded_file_open(&decoded, *path, options->service.output.gsym_version,
                               options->endian, &error))
            status = complain(error.message);
        else if (!options->quiet)
            printf("%s: sound, version %u, %zu functions\n", buffer_string(&name),
                   decoded.encoding.version, decoded.model.functions.count);
    }
    return status;
}

const struct command verify_command = {
    .name = "verify",
    .summary = "check every record of GSYM files",
    .usage = "verify FILE... [OPTION]...",
    .details = "Names the first fault of each damaged file, and then exits with status 1.\n\n"
               "Example:\n"
               "  gsymfs verify libc.gsym\n",
    .groups = FOR_QUIET,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};
