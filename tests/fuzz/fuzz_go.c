/* The data of a Go program, put into a sound ELF file so that every mutation reaches its tables. */
#include "convert/base/buffer.h"
#include "tests/fuzz/harness.h"

#include <elf.h>

/* As in support/golang.py. */
enum { CODE_ADDRESS = 0x1000, CODE_SIZE = 0xff000, DATA_ADDRESS = 0x100000 };
enum { NAMES_INDEX = 1, CODE_INDEX, MARK_INDEX, HEADER_COUNT };

#define SECTION_NAMES "\0.go.buildinfo\0"

struct headers {
    Elf64_Ehdr file;
    Elf64_Phdr segment;
    Elf64_Shdr sections[HEADER_COUNT];
    char names[sizeof SECTION_NAMES];
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct headers headers = {
        .file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
                             HOST_IS_BIG_ENDIAN ? ELFDATA2MSB : ELFDATA2LSB},
                 .e_type = ET_EXEC,
                 .e_phoff = offsetof(struct headers, segment),
                 .e_phentsize = sizeof(Elf64_Phdr),
                 .e_phnum = 1,
                 .e_shoff = offsetof(struct headers, sections),
                 .e_shentsize = sizeof(Elf64_Shdr),
                 .e_shnum = HEADER_COUNT,
                 .e_shstrndx = NAMES_INDEX},
        .segment = {.p_type = PT_LOAD,
                    .p_offset = sizeof headers,
                    .p_vaddr = DATA_ADDRESS,
                    .p_filesz = size,
                    .p_memsz = size},
        .sections = {[NAMES_INDEX] = {.sh_type = SHT_STRTAB,
                                      .sh_offset = offsetof(struct headers, names),
                                      .sh_size = sizeof headers.names},
                     [CODE_INDEX] = {.sh_type = SHT_PROGBITS,
                                     .sh_flags = SHF_EXECINSTR,
                                     .sh_addr = CODE_ADDRESS,
                                     .sh_size = CODE_SIZE},
                     [MARK_INDEX] = {.sh_name = 1, .sh_type = SHT_PROGBITS}},
        .names = SECTION_NAMES};
    /* The block ends with the data, so that ASan sees a read past it. */
    uint8_t *image = malloc(sizeof headers + size);
    if (!image)
        return 0;
    memcpy(image, &headers, sizeof headers);
    memcpy(image + sizeof headers, data, size);
    convert_and_check((struct span){image, sizeof headers + size}, (struct span){0}, "", size);
    free(image);
    return 0;
}
