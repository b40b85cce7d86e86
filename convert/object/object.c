#include "convert/object/object.h"

void object_deinit(struct object *object)
{
    vector_deinit(&object->headers);
    vector_deinit(&object->segments);
    vector_deinit(&object->program_headers);
}

bool object_code_ranges(const struct object *object, interval_list *out)
{
    CLEANUP(intervals_deinit) interval_list sections = {0};
    CLEANUP(intervals_deinit) interval_list scratch = {0};
    VECTOR_EACH (header, &object->headers)
        if (header->is_code &&
            !vector_push(&sections,
                         (struct interval){header->address, header->address + header->size, 0}))
            return false;
    return intervals_flatten(&sections, out, &scratch);
}

const char *section_name(enum section_id id)
{
    static const char *const names[SECTION_COUNT] = {
        [SECTION_INFO] = ".debug_info",
        [SECTION_ABBREV] = ".debug_abbrev",
        [SECTION_STR] = ".debug_str",
        [SECTION_LINE] = ".debug_line",
        [SECTION_RNGLISTS] = ".debug_rnglists",
        [SECTION_RANGES] = ".debug_ranges",
        [SECTION_LINE_STR] = ".debug_line_str",
        [SECTION_STR_OFFSETS] = ".debug_str_offsets",
        [SECTION_ADDR] = ".debug_addr",
        [SECTION_CU_INDEX] = ".debug_cu_index",
        [SECTION_SUP] = ".debug_sup",
        [SECTION_DEBUGLINK] = ".gnu_debuglink",
        [SECTION_ALTLINK] = ".gnu_debugaltlink",
        [SECTION_DEBUGDATA] = ".gnu_debugdata",
    };
    return names[id];
}

/* An external linker merges the table of a PIE into .data.rel.ro, but keeps the build information.
 */
void object_note_go_section(struct object *object, const char *name, uint64_t address)
{
    const bool is_table = strcmp(name, ".gopclntab") == 0 || strcmp(name, "__gopclntab") == 0 ||
                          strcmp(name, ".data.rel.ro.gopclntab") == 0;
    if (is_table)
        object->go_table = address;
    object->is_go |=
        is_table || strcmp(name, ".go.buildinfo") == 0 || strcmp(name, "__go_buildinfo") == 0;
}
