#include "fs/mount/names/caller_link.h"

#include "convert/base/text.h"
#include "discovery/files/binary.h"
#include "discovery/files/maps.h"
#include "fs/resolve/paths/location.h"

#include <unistd.h>

struct hunt {
    struct readers *readers;
    pid_t process;
    struct view view;
    const char *basename;
    bool has_namesake; /* that is no match, because it is old or cannot be checked */
    bool is_ambiguous;
    bool has_match;
    struct slice_summary slice; /* of the match */
    char path[PATH_MAX];
};

/* A file under 16 KiB is read, not mapped, so no mapping may be all that such a caller shows. */
static bool is_symbolizer(const struct caller *caller)
{
    char link[32];
    char program[PATH_MAX] = "";
    format_array(link, "/proc/%d/exe", caller->thread);
    return caller->process && readlink(link, program, sizeof program - 1) > 0 &&
           (strstr(path_basename(program), "symbolizer") ||
            strstr(path_basename(program), "addr2line"));
}

static const char *path_in_view(const struct view *view, const char *path)
{
    return view->prefix && path_is_within(path, view->prefix) ? path + strlen(view->prefix) : path;
}

/* The symbolizer looks beside the file first, and would not have come here. */
static bool has_own_gsym(const struct hunt *hunt, const char *path)
{
    CLEANUP(found_close) struct found found = FOUND_NOTHING;
    char beside[PATH_MAX];
    struct error ignored;
    return format_array(beside, "%s.gsym", path) &&
           view_find(&hunt->view, beside, &found, &ignored) && S_ISREG(found.status.st_mode);
}

/* A program and its dSYM are one match, and the dSYM is the surer way to the DWARF. */
static void add_match(struct hunt *hunt, const struct binary *binary)
{
    const bool is_same =
        strcmp(hunt->path, binary->file.path) == 0 ||
        (binary->slice.id.size && build_id_equal(&binary->slice.id, &hunt->slice.id));
    hunt->is_ambiguous |= hunt->has_match && !is_same;
    if (!hunt->has_match || binary->slice.has_dwarf) {
        hunt->slice = binary->slice;
        format_array(hunt->path, "%s", binary->file.path);
    }
    hunt->has_match = true;
}

static void consider(struct hunt *hunt, const struct mapping *mapping)
{
    struct readers *readers = hunt->readers;
    const char *mapped = path_in_view(&hunt->view, mapping->path);
    const bool has_the_name = strcmp(path_basename(mapped), hunt->basename) == 0;
    CLEANUP(binary_close) struct binary binary = BINARY_NOTHING;
    char path[PATH_MAX];
    struct error ignored;
    /* It may have been opened through a link beside it, such as libz.so.1. */
    const bool is_checked =
        format_array(path, "%.*s/%s", TEXT_ARGUMENTS(path_directory(mapped)), hunt->basename) &&
        view_open(&hunt->view, path, &binary.file, &ignored) &&
        mapping_is_of(mapping, &binary.file);
    const bool is_partly_mapped =
        is_checked && mapping->end - mapping->start < (uint64_t)binary.file.status.st_size;
    if (is_partly_mapped || (!is_checked && !has_the_name))
        return;
    const bool is_usable =
        is_checked && binary_select(&hunt->view, &(struct slice_selector){0}, &binary, &ignored);
    if (readers_have(readers, hunt->process, mapped) ||
        (is_usable && binary.slice.id.size &&
         readers_have(readers, hunt->process, build_id_format(&binary.slice.id).digits)) ||
        has_own_gsym(hunt, path))
        hunt->has_namesake |= strcmp(path + 1, hunt->basename) != 0;
    else if (is_usable)
        add_match(hunt, &binary);
    else
        hunt->is_ambiguous = true;
}

/* An object file's addresses are our own invention, and LLVM adds nothing to what a GSYM says. */
static bool could_equal_dwarf(const struct resolver *resolver, const struct slice_summary *slice)
{
    const struct convert_options *options = &resolver->settings->output;
    return !slice->is_relocatable && !options->no_dwarf && !options->no_inline &&
           !options->no_symbols;
}

enum link_verdict find_caller_link(struct resolver *resolver, struct readers *readers,
                                   struct caller *caller, const char *basename, char path[PATH_MAX])
{
    CLEANUP(maps_deinit) struct maps maps = {0};
    struct error ignored;
    struct build_id id;
    caller_identify(caller);
    if (!may_use_paths(resolver, caller, &ignored) || !caller->process)
        return LINK_NONE;
    /* A profiler can miss many IDs, and have many mappings to read for each. */
    if (build_id_parse(&id, text_of(basename)) && !is_symbolizer(caller))
        return LINK_NONE;
    struct hunt hunt = {.readers = readers,
                        .process = caller->process,
                        .view = resolver->paths,
                        .basename = basename};
    hunt.view.caller = &caller->credentials;
    maps_read_data(&maps, caller->thread);
    VECTOR_EACH (mapping, &maps.mappings)
        consider(&hunt, mapping);
    if (hunt.has_match && !hunt.is_ambiguous && could_equal_dwarf(resolver, &hunt.slice)) {
        readers_add_link(readers, caller->process, hunt.path);
        memcpy(path, hunt.path, PATH_MAX);
        return strcmp(path + 1, basename) == 0 ? LINK_NONE : LINK_FOUND;
    }
    if (!is_symbolizer(caller))
        return hunt.is_ambiguous || hunt.has_namesake ? LINK_REFUSED : LINK_NONE;
    /* It asks once for each file, right after mapping it, so none of these is asked for again. */
    VECTOR_EACH (mapping, &maps.mappings)
        readers_add(readers, caller->process, path_in_view(&hunt.view, mapping->path), "");
    return LINK_REFUSED;
}
