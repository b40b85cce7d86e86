#include "convert/object/container.h"

#include "convert/base/text.h"
#include "convert/object/elf_symbols.h"
#include "convert/object/formats.h"
#include "convert/object/macho.h"
#include "convert/object/members.h"
#include "convert/object/unpack.h"

#include <inttypes.h>
#include <strings.h>

void slice_list_deinit(slice_list *slices)
{
    vector_deinit(slices);
}

static bool summarize(const struct source *source, slice_list *slices, char *debuglink,
                      struct error *error)
{
    CLEANUP(object_deinit) struct object object;
    if (!object_init(&object, source, error))
        return false;
    struct slice_summary summary = {
        .id = object.id,
        .base = object.base,
        .is_macho = object.format == FORMAT_MACHO,
        .is_relocatable = object.is_relocatable,
        .has_code = object.headers.count == 0,
        .has_dwarf = object_has_dwarf(&object) && !object.is_small,
        .is_small = object.is_small,
        .has_symbols = object.symbols.entries.size != 0,
        .has_some_names = object.symbols.entries.size || elf_exports_code(&object) ||
                          object.sections[SECTION_DEBUGDATA].size || object_has_go_table(&object),
        .has_go_table = object_has_go_table(&object),
        .has_stubs = object_has_stubs(&object),
        .has_debuglink = object.debuglink[0] != 0,
    };
    memcpy(summary.arch, object.arch, sizeof summary.arch);
    VECTOR_EACH (header, &object.headers)
        summary.has_code |= header->is_code;
    if (debuglink)
        memcpy(debuglink, object.debuglink, sizeof object.debuglink);
    if (slices->count == MAX_SLICES)
        return fail(error, ERROR_LIMIT, "more than the limit of %d binaries in one file",
                    MAX_SLICES);
    return vector_push(slices, summary) || fail_memory(error);
}

/* An ELF, Mach-O or universal file. If `parts` is not NULL, it receives where each object is. */
static bool list_plain(const struct source *source, slice_list *slices, char *debuglink,
                       struct source *parts, struct error *error)
{
    enum container_kind kind;
    struct source found[MAX_UNIVERSAL_SLICES] = {*source};
    size_t count = 1;
    if (!container_identify(source, &kind, error) ||
        (kind == CONTAINER_UNIVERSAL && !macho_universal_slices(source, found, &count, error)))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!summarize(&found[i], slices, debuglink, error))
            return false;
    if (parts)
        memcpy(parts, found, count * sizeof *found);
    return true;
}

static bool looks_like_binary(const char *name, struct span start)
{
    (void)name;
    const struct source source = source_of_memory(start);
    enum container_kind kind;
    struct error ignored;
    return container_identify(&source, &kind, &ignored) && !container_is_packed(kind);
}

static uint32_t richness(const struct slice_summary *slice)
{
    return 2U * slice->has_dwarf + slice->has_symbols;
}

static const char *usual_arch_name(const char *name)
{
    static const char *const aliases[][2] = {
        {"aarch64", "arm64"}, {"amd64", "x86_64"}, {"x86-64", "x86_64"}, {"x64", "x86_64"}};
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (strcasecmp(name, aliases[i][0]) == 0)
            return aliases[i][1];
    return name;
}

bool arch_is_named(const char *arch, const char *name)
{
    return strcasecmp(usual_arch_name(arch), usual_arch_name(name)) == 0;
}

static bool slice_matches(const struct slice_summary *slice, const struct slice_selector *selector)
{
    if (selector->id.size)
        return build_id_equal(&selector->id, &slice->id);
    return !selector->arch[0] || arch_is_named(slice->arch, selector->arch);
}

static const struct slice_summary *fail_listing_choices(const slice_list *slices,
                                                        const char *problem, const char *advice,
                                                        struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer choices = {0};
    VECTOR_EACH (slice, slices)
        if (choices.size < ERROR_MESSAGE_SIZE / 2)
            buffer_printf(&choices, "%s%s (%s)", choices.size ? ", " : "", slice->arch,
                          slice->id.size ? build_id_format(&slice->id).digits : "no ID");
    error_set(error, ERROR_NOT_FOUND, "%s; it holds %s%s", problem, buffer_string(&choices),
              advice);
    return NULL;
}

const struct slice_summary *slice_select(const slice_list *slices,
                                         const struct slice_selector *selector, struct error *error)
{
    if (slices->count == 1 && selector->only_among_several)
        return slices->items;
    const struct slice_summary *best = NULL;
    VECTOR_EACH (slice, slices)
        if (slice_matches(slice, selector) && (!best || richness(slice) > richness(best)))
            best = slice;
    if (!best) {
        char problem[ERROR_MESSAGE_SIZE / 4];
        format_array(problem, "it has nothing for %s",
                     selector->id.size ? build_id_format(&selector->id).digits : selector->arch);
        return fail_listing_choices(slices, problem, "", error);
    }
    /* A program and its dSYM are one choice. */
    VECTOR_EACH (slice, slices) {
        if (slice == best || !slice_matches(slice, selector) ||
            (slice->id.size && build_id_equal(&slice->id, &best->id)))
            continue;
        const bool arch_helps = strcmp(slice->arch, best->arch) != 0;
        return fail_listing_choices(
            slices, "more than one binary could be meant",
            arch_helps ? "; choose one with --arch, or in the mount as <path>.<arch>.gsym"
                       : "; take them all with `gsymfs convert --output-dir` or `gsymfs cache add`",
            error);
    }
    return best;
}

const struct member_place *member_select(const slice_list *slices, const member_place_list *places,
                                         uint64_t offset, struct slice_selector *selector,
                                         struct error *error)
{
    VECTOR_EACH (place, places) {
        if (offset - place->offset >= place->size)
            continue;
        const struct slice_summary *slice = &slices->items[place - places->items];
        *selector = (struct slice_selector){.id = slice->id};
        memcpy(selector->arch, slice->arch, sizeof slice->arch);
        if (slice_select(slices, selector, error))
            return place;
        error_set(error, ERROR_AMBIGUOUS,
                  "its %s has no build ID to tell it from the other libraries", place->name);
        return NULL;
    }
    error_set(error, ERROR_NOT_FOUND, "it has no library at the offset 0x%" PRIx64, offset);
    return NULL;
}

struct zip_listing {
    slice_list slices;
    string_list members; /* the one that holds each slice */
    member_place_list places;
    struct error damage;
    struct span archive;
    uint64_t position;
};

static struct member_place place_of(const struct zip_listing *listing, const char *name,
                                    struct span content)
{
    const bool is_stored =
        content.data && fits_within(listing->position, content.size, listing->archive.size) &&
        memcmp(listing->archive.data + listing->position, content.data, content.size) == 0;
    struct member_place place = {.offset = is_stored ? listing->position : 0,
                                 .size = is_stored ? content.size : 0};
    format_array(place.name, "%s", path_basename(name));
    return place;
}

/* One damaged member does not spoil the others. */
static bool list_member(void *context, const char *name, struct buffer *content,
                        struct error *error)
{
    struct zip_listing *listing = context;
    const struct source source = source_of_memory(buffer_span(content));
    if (!list_plain(&source, &listing->slices, NULL, NULL, &listing->damage))
        error_prefix(&listing->damage, name);
    const struct member_place place = place_of(listing, name, buffer_span(content));
    while (listing->members.count < listing->slices.count)
        if (!string_list_add(&listing->members, text_of(name)) ||
            !vector_push(&listing->places, place))
            return fail_memory(error);
    return true;
}

static void zip_listing_deinit(struct zip_listing *listing)
{
    vector_deinit(&listing->slices);
    string_list_deinit(&listing->members);
    vector_deinit(&listing->places);
}

static bool list_zip(struct span archive, struct zip_listing *listing, struct error *error)
{
    const struct member_visit visit = {.filter = looks_like_binary,
                                       .take = list_member,
                                       .context = listing,
                                       .position = &listing->position};
    listing->archive = archive;
    if (!members_visit(archive, ARCHIVE_OF_ZIP, &visit, error))
        return false;
    *error = listing->damage;
    if (listing->slices.count == 0 && error->kind == ERROR_NONE)
        error_set(error, ERROR_NOT_FOUND, "the zip holds no ELF or Mach-O file");
    return listing->slices.count != 0;
}

/* Takes out the member that holds the selected slice, and its bundle's Info.plist. */
static bool unwrap_zip(struct span archive, const struct slice_selector *selector,
                       struct unwrapped *out, struct error *error)
{
    CLEANUP(zip_listing_deinit) struct zip_listing listing = {0};
    const struct slice_summary *slice =
        list_zip(archive, &listing, error) ? slice_select(&listing.slices, selector, error) : NULL;
    if (!slice)
        return false;
    const char *member = listing.members.items[slice - listing.slices.items];
    char plist[PATH_MAX];
    struct error ignored;
    if (bundle_plist_path(member, plist) && !zip_extract(archive, plist, &out->plist, &ignored))
        out->plist.size = 0;
    return zip_extract(archive, member, &out->storage, error);
}

static bool list_any(const struct source *source, slice_list *slices, char *debuglink,
                     member_place_list *places, struct error *error)
{
    const struct span bytes = {source->memory, source->size};
    enum container_kind kind;
    error->kind = ERROR_NONE;
    if (!container_identify(source, &kind, error))
        return false;
    if (!container_is_packed(kind))
        return list_plain(source, slices, debuglink, NULL, error);
    if (kind == CONTAINER_ZIP) {
        struct zip_listing listing = {.slices = *slices, .places = *places};
        const bool listed = list_zip(bytes, &listing, error);
        *slices = listing.slices;
        *places = listing.places;
        string_list_deinit(&listing.members);
        return listed;
    }
    CLEANUP(buffer_deinit) struct buffer storage = {0};
    if (!unpack(kind, bytes, unpack_limit(bytes.size), &storage, error))
        return false;
    const struct source inner = source_of_memory(buffer_span(&storage));
    return list_plain(&inner, slices, debuglink, NULL, error);
}

bool container_list(const struct source *source, slice_list *slices, char debuglink[NAME_MAX + 1],
                    struct error *error)
{
    member_place_list places = {0};
    const bool is_listed = list_any(source, slices, debuglink, &places, error);
    vector_deinit(&places);
    return is_listed;
}

bool container_list_members(const struct source *source, slice_list *slices,
                            member_place_list *places, struct error *error)
{
    return list_any(source, slices, NULL, places, error);
}

bool container_unwrap(const struct source *source, const struct slice_selector *selector,
                      struct unwrapped *out, struct error *error)
{
    const struct span bytes = {source->memory, source->size};
    struct source plain = *source;
    enum container_kind kind;
    *out = (struct unwrapped){0};
    if (!container_identify(source, &kind, error))
        return false;
    if (container_is_packed(kind)) {
        if (!(kind == CONTAINER_ZIP
                  ? unwrap_zip(bytes, selector, out, error)
                  : unpack(kind, bytes, unpack_limit(bytes.size), &out->storage, error)))
            return false;
        plain = source_of_memory(buffer_span(&out->storage));
    }
    CLEANUP(slice_list_deinit) slice_list slices = {0};
    struct source parts[MAX_UNIVERSAL_SLICES];
    const struct slice_summary *slice = list_plain(&plain, &slices, NULL, parts, error)
                                            ? slice_select(&slices, selector, error)
                                            : NULL;
    if (slice)
        out->source = parts[slice - slices.items];
    return slice != NULL;
}

void unwrapped_deinit(struct unwrapped *unwrapped)
{
    buffer_deinit(&unwrapped->storage);
    buffer_deinit(&unwrapped->plist);
}
