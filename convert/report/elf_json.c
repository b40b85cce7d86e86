#include "convert/report/elf_json.h"

#include "convert/base/text.h"
#include "convert/report/json.h"

#include <inttypes.h>
#include <stdlib.h>

enum { FILE_NUMBERS = 6, SEGMENT_NUMBERS = 8, SECTION_NUMBERS = 5 };

static json_t *row_to_json(const uint64_t *numbers, size_t count, const char *name)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&text, "%s%" PRIx64, i ? " " : "", numbers[i]);
    buffer_printf(&text, "%s%s", name[0] ? " " : "", name);
    return json_of_text(buffer_string(&text));
}

json_t *elf_headers_to_json(const struct elf_headers *headers)
{
    const struct elf_kind *kind = &headers->kind;
    const uint64_t file[FILE_NUMBERS] = {kind->type, kind->machine,    kind->flags,
                                         kind->abi,  kind->big_endian, kind->entry};
    json_t *segments = json_array();
    json_t *sections = json_array();
    VECTOR_EACH (segment, &headers->segments) {
        const uint64_t row[SEGMENT_NUMBERS] = {
            segment->p_type,  segment->p_flags,  segment->p_offset, segment->p_vaddr,
            segment->p_paddr, segment->p_filesz, segment->p_memsz,  segment->p_align};
        json_array_append_new(segments, row_to_json(row, SEGMENT_NUMBERS, ""));
    }
    VECTOR_EACH (section, &headers->sections) {
        const Elf64_Shdr *header = &section->header;
        const uint64_t row[SECTION_NUMBERS] = {header->sh_flags, header->sh_addr, header->sh_offset,
                                               header->sh_size, header->sh_addralign};
        json_array_append_new(sections, row_to_json(row, SECTION_NUMBERS, section->name));
    }
    return json_pack("{so so so}", "file", row_to_json(file, FILE_NUMBERS, ""), "segments",
                     segments, "sections", sections);
}

/* Gives the name that follows the numbers, or NULL if there are too few. */
static const char *read_row(const json_t *json, uint64_t *numbers, size_t count)
{
    const char *text = json_string_value(json);
    for (size_t i = 0; text && i < count; i++) {
        char *end = NULL;
        numbers[i] = strtoull(text, &end, 16);
        text = end == text ? NULL : end + (*end == ' ');
    }
    return text;
}

static bool read_segment(struct elf_headers *headers, const json_t *json)
{
    uint64_t row[SEGMENT_NUMBERS];
    return read_row(json, row, SEGMENT_NUMBERS) &&
           vector_push(&headers->segments, (Elf64_Phdr){(uint32_t)row[0], (uint32_t)row[1], row[2],
                                                        row[3], row[4], row[5], row[6], row[7]});
}

static bool read_section(struct elf_headers *headers, const json_t *json)
{
    uint64_t row[SECTION_NUMBERS];
    const char *name = read_row(json, row, SECTION_NUMBERS);
    if (!name)
        return false;
    struct kept_section section = {.header = {.sh_flags = row[0],
                                              .sh_addr = row[1],
                                              .sh_offset = row[2],
                                              .sh_size = row[3],
                                              .sh_addralign = row[4]}};
    format_array(section.name, "%s", name);
    return vector_push(&headers->sections, section);
}

static bool read_rows(struct elf_headers *headers, const json_t *rows,
                      bool (*read)(struct elf_headers *, const json_t *))
{
    size_t index = 0;
    const json_t *row = NULL;
    json_array_foreach (rows, index, row)
        if (index == MAX_KEPT_HEADERS || !read(headers, row))
            return false;
    return true;
}

void elf_headers_from_json(struct elf_headers *headers, const json_t *json)
{
    uint64_t file[FILE_NUMBERS];
    if (read_row(json_object_get(json, "file"), file, FILE_NUMBERS) &&
        read_rows(headers, json_object_get(json, "segments"), read_segment) &&
        read_rows(headers, json_object_get(json, "sections"), read_section))
        headers->kind = (struct elf_kind){(uint16_t)file[0], (uint16_t)file[1], (uint32_t)file[2],
                                          (uint8_t)file[3],  file[4] != 0,      file[5]};
    else
        elf_headers_deinit(headers);
}
