/*
 * DWARF sections between separators, in the order of enum section_id: first the image's, then its
 * companion's. They are put into sound ELF files, so that every mutation reaches the DWARF reader.
 */
#include "convert/object/object.h"
#include "tests/fuzz/harness.h"

#include <elf.h>
#include <sanitizer/asan_interface.h>

enum { CODE_SIZE = 1 << 24, GUARD_SIZE = 16 };

/* A companion's sections have both spellings, to serve as a split or a supplementary file. */
enum {
    NAMES_INDEX = 1,
    CODE_INDEX,
    FIRST_PLAIN,
    FIRST_SPLIT = FIRST_PLAIN + SECTION_SUP + 1,
    HEADER_COUNT = FIRST_SPLIT + SECTION_DWARF_COUNT
};

struct headers {
    Elf64_Ehdr file;
    Elf64_Shdr sections[HEADER_COUNT];
};

static Elf64_Shdr append_section(struct buffer *elf, struct span bytes)
{
    static const uint8_t guard[GUARD_SIZE];
    const Elf64_Shdr header = {
        .sh_type = SHT_PROGBITS, .sh_offset = elf->size, .sh_size = bytes.size};
    buffer_append(elf, bytes.data, bytes.size);
    buffer_append(elf, guard, sizeof guard);
    buffer_align(elf, GUARD_SIZE);
    return header;
}

static void name_section(Elf64_Shdr *header, struct buffer *names, enum section_id id,
                         const char *suffix)
{
    header->sh_name = (uint32_t)names->size;
    buffer_printf(names, "%s%s%c", section_name(id), suffix, 0);
}

static void build_elf(struct buffer *elf, struct span *input)
{
    CLEANUP(buffer_deinit) struct buffer names = {0};
    struct headers headers = {.file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
                                                   HOST_IS_BIG_ENDIAN ? ELFDATA2MSB : ELFDATA2LSB},
                                       .e_type = ET_DYN,
                                       .e_shoff = offsetof(struct headers, sections),
                                       .e_shentsize = sizeof(Elf64_Shdr),
                                       .e_shnum = HEADER_COUNT,
                                       .e_shstrndx = NAMES_INDEX},
                              .sections[CODE_INDEX] = {.sh_type = SHT_NOBITS,
                                                       .sh_flags = SHF_EXECINSTR,
                                                       .sh_size = CODE_SIZE}};
    buffer_append(elf, &headers, sizeof headers);
    buffer_uint(&names, 1, 0);
    for (enum section_id id = 0; id <= SECTION_SUP; id++) {
        const Elf64_Shdr header = append_section(elf, take_part(input));
        headers.sections[FIRST_PLAIN + id] = header;
        name_section(&headers.sections[FIRST_PLAIN + id], &names, id, "");
        if (id < SECTION_DWARF_COUNT) {
            headers.sections[FIRST_SPLIT + id] = header;
            name_section(&headers.sections[FIRST_SPLIT + id], &names, id, ".dwo");
        }
    }
    headers.sections[NAMES_INDEX] = append_section(elf, buffer_span(&names));
    memcpy(elf->data, &headers, sizeof headers);
    for (size_t i = FIRST_PLAIN; i < FIRST_SPLIT; i++)
        ASAN_POISON_MEMORY_REGION(
            elf->data + headers.sections[i].sh_offset + headers.sections[i].sh_size, GUARD_SIZE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(buffer_deinit) struct buffer image = {0};
    CLEANUP(buffer_deinit) struct buffer companion = {0};
    struct span input = {data, size};
    build_elf(&image, &input);
    if (input.size)
        build_elf(&companion, &input);
    convert_and_check(buffer_span(&image), buffer_span(&companion), "", size);
    return 0;
}
