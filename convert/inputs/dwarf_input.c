#include "convert/inputs/dwarf_input.h"

#include "convert/base/text.h"
#include "convert/dwarf/split.h"

#include <inttypes.h>

void dwarf_file_bind(struct dwarf_file *file, const struct section_data *sections, bool big_endian)
{
    file->info = sections[SECTION_INFO].bytes;
    file->abbrev = sections[SECTION_ABBREV].bytes;
    file->str = sections[SECTION_STR].bytes;
    file->str_offsets = sections[SECTION_STR_OFFSETS].bytes;
    file->line_str = sections[SECTION_LINE_STR].bytes;
    file->addr = sections[SECTION_ADDR].bytes;
    file->ranges = sections[SECTION_RANGES].bytes;
    file->rnglists = sections[SECTION_RNGLISTS].bytes;
    file->big_endian = big_endian;
    dwarf_file_init(file);
}

static void unload(struct dwarf_companion *companion)
{
    if (companion->has_file)
        dwarf_file_deinit(&companion->file);
    companion->has_file = false;
    for (size_t id = 0; id < SECTION_DWARF_COUNT; id++)
        section_data_deinit(&companion->sections[id]);
}

void dwarf_companion_close(struct dwarf_companion *companion)
{
    unload(companion);
    input_close(&companion->input);
}

static void bind(struct conversion *conversion, struct dwarf_companion *companion,
                 const struct dwarf_companion *owner)
{
    companion->file = (struct dwarf_file){.budget = &conversion->budget};
    dwarf_file_bind(&companion->file, owner->sections, owner->input.object.big_endian);
    companion->has_file = true;
}

/* `sections` is one of the object's two sets. A companion's line tables are never used. */
static bool load(struct conversion *conversion, struct dwarf_companion *companion,
                 const struct section *sections, struct error *error)
{
    unload(companion);
    for (enum section_id id = 0; id < SECTION_DWARF_COUNT; id++) {
        if (id != SECTION_LINE &&
            !section_data_load(&companion->sections[id], &companion->input.object, &sections[id],
                               error))
            return fail_in(error, section_name(id));
        conversion->budget += (int64_t)companion->sections[id].bytes.size * WORK_PER_BYTE;
    }
    bind(conversion, companion, companion);
    return true;
}

struct supplementary_link {
    char name[PATH_MAX];
    struct build_id id;
    bool is_supplementary; /* the file is one itself */
};

/* Reads .gnu_debugaltlink or .debug_sup. False if the object has neither. */
static bool read_link(const struct object *object, struct supplementary_link *link)
{
    const bool is_gnu = object->sections[SECTION_ALTLINK].size != 0;
    CLEANUP(section_data_deinit) struct section_data data = {0};
    struct error ignored;
    *link = (struct supplementary_link){0};
    if (!section_data_load(&data, object, &object->sections[is_gnu ? SECTION_ALTLINK : SECTION_SUP],
                           &ignored))
        return true;
    struct cursor cursor = cursor_at(data.bytes, is_gnu ? 0 : sizeof(uint16_t), object->big_endian);
    link->is_supplementary = !is_gnu && cursor_u8(&cursor);
    format_array(link->name, "%s", cursor_string(&cursor).data);
    const struct cursor id =
        cursor_take(&cursor, is_gnu ? cursor_left(&cursor) : cursor_uleb(&cursor));
    build_id_set(&link->id, id.at, cursor_left(&id));
    return data.bytes.size != 0;
}

struct search {
    struct conversion *conversion;
    const struct object *object;
    struct dwarf_companion *companion;
    const struct build_id *id;
    const struct dwarf_unit *skeleton;
    struct dwarf_unit *unit;
};

static bool check_supplementary(void *context, struct input *candidate, struct error *refusal)
{
    const struct search *search = context;
    if (!input_matches(candidate, search->object, search->id, refusal))
        return false;
    /* A DWARF 5 supplementary file has its checksum where a GNU one has a build ID. */
    struct supplementary_link own = {0};
    if (search->id->size && candidate->object.id.size == 0 &&
        !(read_link(&candidate->object, &own) && build_id_equal(&own.id, search->id)))
        return fail(refusal, ERROR_DAMAGED, "its build ID or checksum is not %s",
                    build_id_format(search->id).digits);
    return load(search->conversion, search->companion, candidate->object.sections, refusal);
}

bool find_supplementary(struct conversion *conversion, const struct object *object,
                        struct dwarf_companion *out)
{
    struct supplementary_link link;
    const bool is_named = read_link(object, &link) && !link.is_supplementary;
    if (!is_named && !(conversion->job->given_roles >> ROLE_SUPPLEMENTARY & 1))
        return false;
    struct companion_request request;
    companion_request_init(&request, ROLE_SUPPLEMENTARY, object, text_of(link.name));
    request.id = link.id;
    struct search search = {
        .conversion = conversion, .object = object, .companion = out, .id = &link.id};
    if (input_find(conversion, &request, check_supplementary, &search, &out->input)) {
        report_input(conversion->report, ROLE_SUPPLEMENTARY, out->input.path);
        return true;
    }
    report_warn(conversion->report, WARNING_MISSING_SUPPLEMENTARY, 0,
                "%s (ID %s) was not found, so some names are missing", link.name,
                build_id_format(&link.id).digits);
    return false;
}

static bool check_package(void *context, struct input *candidate, struct error *refusal)
{
    const struct search *search = context;
    if (!input_matches(candidate, search->object, &search->object->id, refusal))
        return false;
    if (candidate->object.split_sections[SECTION_CU_INDEX].size == 0)
        return fail(refusal, ERROR_DAMAGED, "it has no .debug_cu_index");
    return load(search->conversion, search->companion, candidate->object.split_sections, refusal);
}

bool find_package(struct conversion *conversion, const struct object *object,
                  struct dwarf_companion *out)
{
    struct companion_request request;
    companion_request_init(&request, ROLE_DWP, object, (struct text){0});
    struct search search = {.conversion = conversion, .object = object, .companion = out};
    if (!input_find(conversion, &request, check_package, &search, &out->input))
        return false;
    report_input(conversion->report, ROLE_DWP, out->input.path);
    return true;
}

static bool check_dwo(void *context, struct input *candidate, struct error *refusal)
{
    const struct search *search = context;
    return input_matches(candidate, search->object, &(struct build_id){0}, refusal) &&
           load(search->conversion, search->companion, candidate->object.split_sections, refusal) &&
           dwarf_split_load(search->unit, &search->companion->file, search->skeleton, refusal);
}

bool find_split_unit(struct conversion *conversion, const struct object *object,
                     const struct dwarf_companion *package, const struct dwarf_unit *skeleton,
                     struct dwarf_companion *holder, struct dwarf_unit *unit)
{
    if (package->input.is_open) {
        bind(conversion, holder, package);
        if (dwarf_package_load(unit, &holder->file, package->sections[SECTION_CU_INDEX].bytes,
                               skeleton))
            return true;
    }
    struct companion_request request;
    companion_request_init(&request, ROLE_DWO, object, skeleton->dwo_name);
    format_array(request.directory, "%s", skeleton->comp_dir.data ?: "");
    struct search search = {.conversion = conversion,
                            .object = object,
                            .companion = holder,
                            .skeleton = skeleton,
                            .unit = unit};
    if (input_find(conversion, &request, check_dwo, &search, &holder->input))
        return true;
    report_warn(conversion->report, WARNING_MISSING_SPLIT_UNIT, skeleton->offset,
                "%s (unit ID %016" PRIx64 ") was not found", request.name, skeleton->dwo_id);
    return false;
}
