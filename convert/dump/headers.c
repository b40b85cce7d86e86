#include "convert/dump/headers.h"

#include <xxhash.h>

bool has_elf_magic(struct span bytes)
{
    return bytes.size >= SELFMAG && memcmp(bytes.data, ELFMAG, SELFMAG) == 0;
}

Elf64_Phdr read_segment_header(struct cursor *cursor)
{
    Elf64_Phdr header = {.p_type = cursor_u32(cursor)};
    header.p_flags = cursor_u32(cursor);
    header.p_offset = cursor_u64(cursor);
    header.p_vaddr = cursor_u64(cursor);
    header.p_paddr = cursor_u64(cursor);
    header.p_filesz = cursor_u64(cursor);
    header.p_memsz = cursor_u64(cursor);
    header.p_align = cursor_u64(cursor);
    return header;
}

static void take_segment(struct headers *headers, const Elf64_Phdr *segment, struct span page)
{
    if (segment->p_type == PT_LOAD) {
        const uint64_t place[] = {segment->p_vaddr, segment->p_memsz};
        headers->digest = XXH3_64bits_withSeed(place, sizeof place, headers->digest);
        headers->end = MAX(headers->end, segment->p_vaddr + segment->p_memsz);
        if (segment->p_filesz)
            headers->file_end = MAX(headers->file_end, segment->p_vaddr + segment->p_filesz);
    } else if (segment->p_type == PT_DYNAMIC) {
        headers->dynamic = segment->p_vaddr;
        headers->dynamic_size = segment->p_memsz;
    } else if (segment->p_type == PT_NOTE &&
               fits_within(segment->p_offset, segment->p_filesz, page.size)) {
        headers->digest =
            XXH3_64bits_withSeed(page.data + segment->p_offset, segment->p_filesz, headers->digest);
    }
}

bool headers_read(struct headers *headers, struct span page)
{
    *headers = (struct headers){0};
    if (page.size < sizeof(Elf64_Ehdr) || !has_elf_magic(page) ||
        page.data[EI_CLASS] != ELFCLASS64 || page.data[EI_DATA] != ELFDATA2LSB)
        return false;
    struct cursor cursor = cursor_at(page, offsetof(Elf64_Ehdr, e_entry), false);
    const uint64_t entry = cursor_u64(&cursor);
    struct cursor table = cursor_at(page, cursor_u64(&cursor), false);
    cursor = cursor_at(page, offsetof(Elf64_Ehdr, e_phnum), false);
    const size_t count = cursor_u16(&cursor);
    const Elf64_Phdr *first = NULL;
    while (headers->count < count && headers->count < MAX_PAGE_SEGMENTS) {
        Elf64_Phdr *segment = &headers->segments[headers->count++];
        *segment = read_segment_header(&table);
        first = !first && segment->p_type == PT_LOAD ? segment : first;
    }
    if (table.failed || !first)
        return false;
    headers->base = first->p_vaddr - first->p_offset;
    headers->entry = entry - headers->base;
    for (size_t i = 0; i < headers->count; i++) {
        headers->segments[i].p_vaddr -= headers->base;
        take_segment(headers, &headers->segments[i], page);
    }
    headers->digest |= 1;
    return true;
}

bool headers_allow_mapping(const struct headers *headers, uint64_t distance, uint64_t offset)
{
    for (size_t i = 0; i < headers->count; i++) {
        const Elf64_Phdr *segment = &headers->segments[i];
        if (segment->p_type == PT_LOAD && segment->p_vaddr - segment->p_offset == distance - offset)
            return distance < headers->end;
    }
    return false;
}
