/*
 * A log or a report, through all that reads it: lines, JSON, markup and a copy of a process's maps.
 * No module is ever found, so the output must be the input. It is read as a profile too.
 */
#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/tools/logs/stream.h"
#include "fs/tools/profiles/profiles.h"
#include "fs/tools/profiles/recognize.h"
#include "fs/tools/symbolizer/markup_filter.h"
#include "tests/fuzz/harness.h"

#include <sys/mman.h>
#include <unistd.h>

/* It stands in for the product's, so that no path in the input is opened. */
struct module *find_module(struct given_list *given, const struct module_label *label,
                           const struct timespec *log_time, struct error *error)
{
    (void)given;
    (void)log_time;
    error_set(error, ERROR_NOT_FOUND, "%.*s%.*s", TEXT_ARGUMENTS(label->path),
              (int)label->kernel_function.size, label->kernel_function.data ?: "");
    return NULL;
}

static void ignore(const char *message)
{
    (void)message;
}

static void symbolize(struct modules *modules, struct address_space *space, int output,
                      bool is_json)
{
    CLEANUP(string_list_deinit) string_list complaints = {0};
    CLEANUP(frame_writer_deinit)
    struct frame_writer writer = frame_writer_for(modules, is_json, &complaints);
    struct error error;
    lseek(STDIN_FILENO, 0, SEEK_SET);
    writer.conversation = (struct conversation){.input = STDIN_FILENO, .output = output};
    symbolize_log(&writer, space, "the log");
    require(conversation_end(&writer.conversation, &error), &error);
}

/* False if it is no sound profile. */
static bool copy_profile(struct modules *modules, int input, int output)
{
    CLEANUP(string_list_deinit) string_list complaints = {0};
    CLEANUP(frame_writer_deinit)
    struct frame_writer writer = frame_writer_for(modules, false, &complaints);
    struct error error;
    lseek(input, 0, SEEK_SET);
    writer.conversation = (struct conversation){.input = input, .output = output};
    recognize_profile(&writer.conversation);
    const bool is_copied = symbolize_profile(&writer, &error);
    require(conversation_end(&writer.conversation, &error), &error);
    return is_copied;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(close_descriptor) int input = memfd_create("input", 0);
    CLEANUP(close_descriptor) int output = memfd_create("output", 0);
    CLEANUP(modules_deinit) struct modules modules = {0};
    CLEANUP(address_space_deinit) struct address_space space = {0};
    CLEANUP(buffer_deinit) struct buffer copy = {0};
    struct error error;
    promise(write_all(input, data, size) && dup2(input, STDIN_FILENO) >= 0,
            "cannot write the input");
    CLEANUP(close_descriptor) int profile = memfd_create("profile", 0);
    if (copy_profile(&modules, input, profile))
        promise(copy_profile(&modules, profile, profile), "the profile's copy cannot be read");
    address_space_read_maps(&space, "/proc/self/fd/0", &error);

    symbolize(&modules, &space, output, false);
    promise(lseek(output, 0, SEEK_END) == (off_t)size && buffer_reserve(&copy, size + 1) &&
                read_all_at(output, copy.data, size, 0) && copy.data &&
                (!size || memcmp(copy.data, data, size) == 0),
            "the log has changed");
    symbolize(&modules, &space, output, true);

    lseek(STDIN_FILENO, 0, SEEK_SET);
    CLEANUP(close_descriptor) int terminal = dup(STDOUT_FILENO);
    dup2(output, STDOUT_FILENO);
    require(filter_markup(&modules, &(struct symbolizer_settings){.complain = ignore}, &error),
            &error);
    dup2(terminal, STDOUT_FILENO);
    return 0;
}
