#include "fs/library/options.h"

#include "convert/base/text.h"

/* A caller built against another release has a shorter or a longer struct. */
bool read_options(const struct gsymfs_options *given, struct gsymfs_options *options,
                  struct convert_job *job, struct gsymfs_error *error)
{
    *options = (struct gsymfs_options){0};
    if (given && given->size < offsetof(struct gsymfs_options, threads))
        return refuse(error, EINVAL, "the options' size is not set");
    if (given)
        memcpy(options, given, MIN(given->size, sizeof *options));
    const uint32_t flags = options->flags;
    job->options = (struct convert_options){.threads = options->threads,
                                            .no_dwarf = flags & GSYMFS_NO_DWARF,
                                            .no_symbols = flags & GSYMFS_NO_SYMBOLS,
                                            .no_inline = flags & GSYMFS_NO_INLINE,
                                            .call_sites = flags & GSYMFS_CALL_SITES,
                                            .merged_functions = flags & GSYMFS_MERGED_FUNCTIONS};
    format_array(job->slice.arch, "%s", options->arch ?: "");
    return true;
}

static bool copy_list(string_list *list, const char *const *strings)
{
    for (; strings && *strings; strings++)
        if (!string_list_add(list, text_of(*strings)))
            return false;
    return true;
}

bool read_sources(const struct gsymfs_options *options, struct discovery_settings *settings,
                  struct error *error)
{
    *settings = (struct discovery_settings){.no_discovery = options->flags & GSYMFS_NO_DISCOVERY,
                                            .no_debuginfod = options->flags & GSYMFS_NO_DEBUGINFOD};
    return (copy_list(&settings->debug_dirs, options->debug_dirs) &&
            copy_list(&settings->scan_dirs, options->scan_dirs) &&
            copy_list(&settings->debuginfod_urls, options->debuginfod_urls)) ||
           fail_memory(error);
}
