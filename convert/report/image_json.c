#include "convert/report/image_json.h"

#include "convert/base/text.h"
#include "convert/report/elf_json.h"
#include "convert/report/json.h"

static json_t *segments_to_json(const segment_list *segments)
{
    json_t *json = json_array();
    VECTOR_EACH (segment, segments)
        json_array_append_new(
            json,
            json_pack("{so so sI sb}", "address", json_of_hex(segment->address), "offset",
                      segment->has_offset ? json_of_hex(segment->offset) : json_null(), "size",
                      (json_int_t)MIN(segment->size, INT64_MAX), "executable", segment->is_code));
    return json;
}

static json_t *sections_to_json(const struct image *image)
{
    json_t *json = json_array();
    VECTOR_EACH (section, &image->sections) {
        json_t *item = json_pack("{so so sI}", "section", json_of_text(section->name), "base",
                                 json_of_hex(section->address), "size", (json_int_t)section->size);
        if (!image->is_relocatable)
            json_object_set_new(item, "executable", json_boolean(section->is_code));
        json_array_append_new(json, item);
    }
    return json;
}

void image_to_json(const struct image *image, json_t *report)
{
    if (image->arch[0])
        json_object_set_new(report, "arch", json_of_text(image->arch));
    if (image->address_size)
        json_object_set_new(report, "address_size", json_integer(image->address_size));
    if (image->has_segments)
        json_object_set_new(report, "segments", segments_to_json(&image->segments));
    if (image->is_relocatable || image->sections.count)
        json_object_set_new(report, image->is_relocatable ? "section_bases" : "sections",
                            sections_to_json(image));
    if (image->elf.sections.count)
        json_object_set_new(report, "elf_headers", elf_headers_to_json(&image->elf));
    if (image->go_digest)
        json_object_set_new(report, "go_table", json_of_hex(image->go_digest));
    json_auto_t *aliases = json_array();
    for (size_t i = 0; i < ALIAS_WORDS; i++)
        json_array_append_new(aliases, json_of_hex(image->aliases[i]));
    if (image->has_aliases)
        json_object_set(report, "aliases", aliases);
}

static bool read_segments(const json_t *json, segment_list *segments)
{
    size_t index = 0;
    const json_t *item = NULL;
    json_array_foreach (json, index, item) {
        struct segment segment = {.size = json_number_at(item, "size"),
                                  .is_code = json_is_true(json_object_get(item, "executable"))};
        segment.has_offset = json_hex_at(item, "offset", &segment.offset);
        if (index == MAX_SEGMENTS || !json_hex_at(item, "address", &segment.address) ||
            !vector_push(segments, segment))
            return false;
    }
    return json_is_array(json);
}

static void read_sections(const json_t *json, struct image *image)
{
    size_t index = 0;
    const json_t *item = NULL;
    json_array_foreach (json, index, item) {
        uint64_t address = 0;
        if (json_hex_at(item, "base", &address))
            image_add_section(image, json_text_at(item, "section"), address,
                              json_number_at(item, "size"),
                              !json_is_false(json_object_get(item, "executable")));
    }
}

void image_from_json(struct image *image, const json_t *report)
{
    if (!format_array(image->arch, "%s", json_text_at(report, "arch")))
        image->arch[0] = 0;
    image->address_size = (uint8_t)json_number_at(report, "address_size");
    image->has_segments = read_segments(json_object_get(report, "segments"), &image->segments);
    if (!image->has_segments)
        image->segments.count = 0;
    image->is_relocatable = json_is_array(json_object_get(report, "section_bases"));
    read_sections(json_object_get(report, image->is_relocatable ? "section_bases" : "sections"),
                  image);
    elf_headers_from_json(&image->elf, json_object_get(report, "elf_headers"));
    json_hex_at(report, "go_table", &image->go_digest);
    image->has_aliases = true;
    for (size_t i = 0; i < ALIAS_WORDS; i++)
        image->has_aliases &= json_read_hex(json_array_get(json_object_get(report, "aliases"), i),
                                            &image->aliases[i]);
}

void image_from_text(struct image *image, const char *report)
{
    json_auto_t *json = json_loads(report, 0, NULL);
    image_from_json(image, json);
}
