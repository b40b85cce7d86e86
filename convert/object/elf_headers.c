#include "convert/object/elf_headers.h"

#include "convert/base/text.h"
#include "convert/object/elf.h"

void elf_headers_deinit(struct elf_headers *headers)
{
    vector_deinit(&headers->segments);
    vector_deinit(&headers->sections);
    *headers = (struct elf_headers){0};
}

static size_t count_through_last_loaded(const struct object *object)
{
    size_t count = object->headers.count;
    while (count && !(object->headers.items[count - 1].flags & SHF_ALLOC))
        count--;
    return count;
}

static struct kept_section keep_section(const struct object *object,
                                        const struct section_header *header)
{
    struct kept_section kept = {0};
    if (!(header->flags & SHF_ALLOC))
        return kept;
    kept.header = (Elf64_Shdr){.sh_flags = header->flags,
                               .sh_addr = header->address,
                               .sh_offset = header->offset,
                               .sh_size = header->size,
                               .sh_addralign = header->alignment};
    format_array(kept.name, "%s", elf_section_name(object, header));
    return kept;
}

bool elf_headers_of_object(struct elf_headers *headers, const struct object *object)
{
    if (object->format != FORMAT_ELF || object->is_relocatable || object->lacks_sections)
        return true;
    const size_t count = count_through_last_loaded(object);
    if (count == 0 || count > MAX_KEPT_HEADERS || object->program_headers.count > MAX_KEPT_HEADERS)
        return true;
    headers->kind = object->elf_kind;
    VECTOR_EACH (segment, &object->program_headers)
        if (!vector_push(&headers->segments, *segment))
            return false;
    for (size_t i = 0; i < count; i++)
        if (!vector_push(&headers->sections, keep_section(object, &object->headers.items[i])))
            return false;
    return true;
}
