#include "convert/object/image.h"

#include <stdlib.h>

/* Every section could name one huge string. A linked file has a handful that count. */
enum { MAX_SECTION_NAME = 1024, MAX_LINKED_SECTIONS = 64 };

void image_deinit(struct image *image)
{
    VECTOR_EACH (section, &image->sections)
        free(section->name);
    vector_deinit(&image->sections);
    vector_deinit(&image->segments);
    elf_headers_deinit(&image->elf);
    *image = (struct image){0};
}

bool image_add_section(struct image *image, const char *name, uint64_t address, uint64_t size,
                       bool is_code)
{
    char *copy = strndup(name, MAX_SECTION_NAME);
    if (copy && vector_push(&image->sections, (struct image_section){copy, address, size, is_code}))
        return true;
    free(copy);
    return false;
}

/* patchelf moves the loader's tables, and prelink splits .bss. */
static bool is_fixed_data(const char *name)
{
    return strcmp(name, ".rodata") == 0 || strcmp(name, ".gopclntab") == 0;
}

static bool add_sections(struct image *image, const struct object *object)
{
    CLEANUP(buffer_deinit) struct buffer storage = {0};
    struct span names = {0};
    struct error ignored;
    if (object->format == FORMAT_ELF &&
        !source_view(&object->source, object->section_names.offset, object->section_names.size, "",
                     &storage, &names, &ignored))
        return true;
    VECTOR_EACH (header, &object->headers) {
        const char *name = span_name(names, header->name);
        const bool counts = image->is_relocatable ? header->is_code
                                                  : (header->is_code || is_fixed_data(name)) &&
                                                        image->sections.count < MAX_LINKED_SECTIONS;
        if (counts && !header->is_unsized &&
            !image_add_section(image, name, header->address, header->size, header->is_code))
            return false;
    }
    return true;
}

bool image_of_object(struct image *image, const struct object *object)
{
    memcpy(image->arch, object->arch, sizeof image->arch);
    image->address_size = object->address_size;
    image->is_relocatable = object->is_relocatable && object->format == FORMAT_ELF;
    image->has_segments = true;
    VECTOR_EACH (segment, &object->segments)
        if (!vector_push(&image->segments, *segment))
            return false;
    return object->lacks_sections || add_sections(image, object);
}

bool image_has_offsets(const struct image *image)
{
    VECTOR_EACH (segment, &image->segments)
        if (segment->is_code && !segment->has_offset)
            return false;
    return image->segments.count > 0;
}

bool image_lacks_offsets(const struct image *image)
{
    if (image->is_relocatable)
        return false;
    return !image->has_segments || (image->segments.count && !image_has_offsets(image));
}

/* Without its offset, a segment has its size in memory, which may be the larger. */
bool image_has_segments_of(const struct image *image, const struct image *other)
{
    if (strcmp(image->arch, other->arch) != 0 || !image->has_segments || !other->has_segments ||
        image->segments.count != other->segments.count)
        return false;
    for (size_t i = 0; i < image->segments.count; i++) {
        const struct segment *known = &image->segments.items[i];
        const struct segment *offered = &other->segments.items[i];
        if (known->address != offered->address || known->is_code != offered->is_code ||
            known->size < offered->size)
            return false;
    }
    return true;
}

bool image_take_layout(struct image *image, const struct image *other)
{
    if (!vector_resize(&image->segments, other->segments.count))
        return false;
    for (size_t i = 0; i < other->segments.count; i++)
        image->segments.items[i] = other->segments.items[i];
    memcpy(image->arch, other->arch, sizeof image->arch);
    image->has_segments = true;
    image->is_relocatable = other->is_relocatable;
    if (image->sections.count)
        return true;
    VECTOR_EACH (section, &other->sections)
        if (!image_add_section(image, section->name, section->address, section->size,
                               section->is_code))
            return false;
    return true;
}
