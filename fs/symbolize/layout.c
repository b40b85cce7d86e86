#include "fs/symbolize/layout.h"

#include "convert/object/elf.h"
#include "convert/report/report.h"
#include "convert/report/segments.h"

#include <inttypes.h>

#define SMALLEST_PAGE UINT64_C(4096)

uint64_t first_page_of(const struct gsym_reader *reader)
{
    return reader->base & ~(SMALLEST_PAGE - 1);
}

void layout_destroy(struct layout *layout)
{
    if (!layout)
        return;
    vector_deinit(&layout->segments);
    vector_deinit(&layout->sections);
    free(layout);
}

static bool read_object(struct layout *layout, const struct object *object)
{
    layout->has_segments = true;
    layout->is_relocatable = object->is_relocatable && object->format == FORMAT_ELF;
    VECTOR_EACH (segment, &object->segments)
        if (!vector_push(&layout->segments, *segment))
            return false;
    if (object->format != FORMAT_ELF)
        return true;
    VECTOR_EACH (header, &object->headers)
        if (!vector_push(&layout->sections,
                         (struct module_section){elf_section_name(object, header), header->address,
                                                 header->size, header->is_code}))
            return false;
    return true;
}

static bool read_section_bases(struct layout *layout, const json_t *bases)
{
    size_t index = 0;
    const json_t *base = NULL;
    layout->is_relocatable = bases != NULL;
    json_array_foreach (bases, index, base) {
        struct module_section section = {
            .name = json_text_at(base, "section"),
            .size = (uint64_t)json_integer_value(json_object_get(base, "size")),
            .is_code = true};
        if (json_address(json_object_get(base, "base"), &section.address) &&
            !vector_push(&layout->sections, section))
            return false;
    }
    return true;
}

static void take_better_segments(struct layout *layout, const json_t *report)
{
    segment_list segments = {0};
    if (segments_from_json(json_object_get(report, "segments"), &segments) &&
        (!layout->has_segments || segments_have_offsets(&segments))) {
        vector_deinit(&layout->segments);
        layout->segments = segments;
        layout->has_segments = true;
    } else {
        vector_deinit(&segments);
    }
}

const struct layout *module_layout(struct module *module)
{
    if (module->layout)
        return module->layout;
    struct layout *layout = calloc(1, sizeof *layout);
    const struct object *object = module_object(module);
    const bool is_read =
        layout &&
        (object
             ? read_object(layout, object)
             : read_section_bases(layout, json_object_get(module_report(module), "section_bases")));
    if (!is_read) {
        layout_destroy(layout);
        return NULL;
    }
    if (!layout->is_relocatable && !segments_have_offsets(&layout->segments))
        take_better_segments(layout, module_report(module));
    module->layout = layout;
    return layout;
}

/* Segments may share a page of the file, but not a byte. */
static const struct segment *segment_at(const struct layout *layout, uint64_t offset)
{
    const struct segment *found = NULL;
    VECTOR_EACH (segment, &layout->segments)
        if (segment->has_offset && offset - segment->offset < segment->size &&
            offset >= segment->offset && (!found || !found->is_code))
            found = segment;
    return found;
}

bool module_address_of_offset(struct module *module, uint64_t offset, uint64_t *address,
                              struct error *error)
{
    const struct layout *layout = module_layout(module);
    if (!layout)
        return fail_memory(error);
    if (layout->is_relocatable)
        return fail(error, ERROR_INVALID,
                    "%s: an object file has no segments; give name+offset, or use addr2line -j",
                    module->name);
    if (!layout->has_segments)
        return fail(error, ERROR_INVALID,
                    "%s: its segments are not recorded, so file offsets cannot be used. Name the "
                    "binary, or give it to `gsymfs cache add`",
                    module->name);
    const struct segment *segment = segment_at(layout, offset);
    if (!segments_have_offsets(&layout->segments) && (!segment || !segment->is_code))
        return fail(error, ERROR_INVALID,
                    "%s: its debug file does not keep the file offsets. Name the binary, or give "
                    "it to `gsymfs cache add`",
                    module->name);
    if (!segment)
        return fail(error, ERROR_NOT_FOUND, "%s: the offset 0x%" PRIx64 " is in no segment",
                    module->name, offset);
    *address = segment->address + (offset - segment->offset);
    return true;
}
