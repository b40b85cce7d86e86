#include "fs/resolve/wishes/explain.h"

#include "convert/base/text.h"
#include "convert/report/report_text.h"
#include "convert/small/small.h"
#include "discovery/files/live.h"
#include "fs/resolve/results/record.h"

static void advise(struct buffer *out, const char *advice)
{
    buffer_printf(out, "  - %s\n", advice);
}

static void advise_on_options(const struct resolver *resolver, const struct build_id *id,
                              struct buffer *out)
{
    CLEANUP(string_list_deinit) string_list kept = {0};
    cache_list_options(resolver->cache, build_id_format(id).digits, &kept);
    VECTOR_EACH (options, &kept)
        if (strcmp(*options, resolver->options) != 0)
            buffer_printf(
                out,
                "  - The cache has this ID for the output options %s, and this server has %s. "
                "Start it with those, or `gsymfs cache add` the file again.\n",
                *options, resolver->options);
}

static void advise_on_sources(const struct resolver *resolver, const char *subject,
                              const struct build_id *id, struct buffer *out)
{
    advise_on_options(resolver, id, out);
    if (resolver->settings->sources.no_discovery)
        advise(out, "Start gsymfs without --no-discovery, so that debug files are sought.");
    advise(out, "Install its debug package (-dbgsym, -dbg or -debuginfo), or build it with -g and "
                "do not strip it. No restart is needed.");
    if (id->size == 0) {
        advise(out, "It has no build ID, so only a .gnu_debuglink can lead to its debug file. Link "
                    "it with --build-id.");
        return;
    }
    advise(out, "If its debug file or dSYM is elsewhere, publish it with `gsymfs cache add FILE`, "
                "or start gsymfs with --debug-dir DIR or --scan DIR.");
    if (resolver->discovery->debuginfod.servers.count == 0)
        advise(out, "No debuginfod server is set. Start gsymfs with --debuginfod URL, or with "
                    "--debuginfod system for the distribution's.");
    if (!is_path_subject(subject) && !resolver->settings->no_paths)
        advise(out, "If the binary is on this machine, ask for it by its path.");
}

static const char *advice_for(enum error_kind kind)
{
    switch (kind) {
    case ERROR_DENIED:
        return "Files are opened with the caller's rights. Ask as a user who may read this one, or "
               "by its build ID.";
    case ERROR_DAMAGED:
        return "Copy, reinstall or rebuild the file. It is read again as soon as it changes.";
    case ERROR_AMBIGUOUS:
        return "Ask for each binary by its path, which finds its own debug file. To mend the ID, "
               "link each build with an ID of its own, or keep only one of them in the sources.";
    case ERROR_UNREACHABLE:
        return "Try again later: this is not remembered as a miss. The status and the metrics "
               "show each server's state.";
    case ERROR_LIMIT:
        return "If the error names a flag, start gsymfs with a higher value for it.";
    case ERROR_CRASHED:
        return "It is tried again when the file changes, after --miss-ttl (which doubles each "
               "time), or after `gsymfs cache prune`.";
    default:
        return "Try again. The log of gsymfs may say more.";
    }
}

static void append_advice(const struct resolver *resolver, const char *subject,
                          const struct answer *answer, struct buffer *out)
{
    const bool is_binary =
        (answer->input && !ends_with_any_case(subject, ".zip")) || !is_path_subject(subject);
    const bool is_as_good_as_can_be =
        answer->result && (answer->quality == QUALITY_FULL || resolver->settings->output.no_dwarf);
    const bool is_nothing_there =
        !answer->result && answer->error.kind == ERROR_NOT_FOUND && !is_binary;
    if (is_as_good_as_can_be || is_nothing_there || answer->is_live)
        return;
    buffer_printf(out, "\nWhat to do:\n");
    if (answer->result && answer->quality == QUALITY_PARTIAL)
        advise(out, "Supply what the warnings name, at one of the places tried. The result is then "
                    "made again.");
    else if (answer->result || answer->error.kind == ERROR_NOT_FOUND)
        advise_on_sources(resolver, subject, &answer->id, out);
    else
        advise(out, advice_for(answer->error.kind));
}

static void explain_offsets(const struct query *query, const struct image *image,
                            struct buffer *out)
{
    if (!image_lacks_offsets(image) || strcmp(query->subject, KALLSYMS_PATH) == 0)
        return;
    char line[ERROR_MESSAGE_SIZE];
    format_array(line, "not known, so `gsymfs lookup --offset` cannot be used: %s. %s",
                 image->has_segments ? "the debug file does not keep them"
                                     : "an older release recorded no segments",
                 is_path_subject(query->subject) ? "Name the binary itself."
                                                 : "Give the binary to `gsymfs cache add`.");
    append_field(out, "file offsets", line);
}

static void explain_small_file(const struct answer *answer, struct buffer *out)
{
    struct error refusal;
    if (!small_file_is_possible(&answer->image, &refusal))
        append_field(out, ".gsym.debug", refusal.message);
}

void explain(const struct query *query, const struct answer *answer, struct buffer *out)
{
    append_field(out, "name", query->subject);
    if (answer->result) {
        json_auto_t *report = report_of_answer(answer);
        char size[32];
        format_array(size, "%ju bytes", (uintmax_t)result_facts(answer->result)->size);
        append_field(out, "size", size);
        append_report(out, report);
        explain_offsets(query, &answer->image, out);
        explain_small_file(answer, out);
    } else {
        append_field(out, "quality", "none: there is no GSYM file");
        if (answer->id.size)
            append_field(out, "build ID", build_id_format(&answer->id).digits);
        append_field(out, "error", answer->error.message);
    }
    if (answer->log.size)
        buffer_printf(out, "\nPlaces tried:\n");
    const char *log = (const char *)answer->log.data;
    for (size_t i = 0; i < answer->log.size; i++) {
        if (i == 0 || log[i - 1] == '\n')
            buffer_printf(out, "  ");
        buffer_append(out, &log[i], 1);
    }
    append_advice(query->resolver, query->subject, answer, out);
}
