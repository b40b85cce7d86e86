/* The ELF file around the DWARF. It has the image's headers with no bytes, as objcopy's has. */
#include "convert/small/small.h"

#include "convert/small/units.h"

#define MARK_OWNER "gsymfs"

enum { NT_GSYMFS_SMALL = 1, NOTE_ALIGNMENT = 4, PART_ALIGNMENT = 8 };

static const struct {
    const char *name;
    uint32_t type;
    bool has_strings;
} kinds[PART_COUNT] = {
    [PART_BUILD_ID] = {".note.gnu.build-id", SHT_NOTE, false},
    [PART_MARK] = {SMALL_FILE_NOTE, SHT_NOTE, false},
    [PART_SYMBOLS] = {".symtab", SHT_SYMTAB, false},
    [PART_SYMBOL_NAMES] = {".strtab", SHT_STRTAB, false},
    [PART_ARANGES] = {".debug_aranges", SHT_PROGBITS, false},
    [PART_INFO] = {".debug_info", SHT_PROGBITS, false},
    [PART_ABBREV] = {".debug_abbrev", SHT_PROGBITS, false},
    [PART_LINE] = {".debug_line", SHT_PROGBITS, false},
    [PART_LINE_STR] = {".debug_line_str", SHT_PROGBITS, true},
    [PART_RNGLISTS] = {".debug_rnglists", SHT_PROGBITS, false},
    [PART_STR] = {".debug_str", SHT_PROGBITS, true},
    [PART_SECTION_NAMES] = {".shstrtab", SHT_STRTAB, false},
};

struct maker {
    struct small_file *file;
    const struct gsym_reader *reader;
    const struct elf_headers *kept;
    size_t word;

    /* The image's sections keep their indexes, by which perf finds them in the image. */
    Elf64_Shdr sections[MAX_KEPT_HEADERS + PART_COUNT];
    size_t section_count;
    size_t indexes[PART_COUNT]; /* 0 for a part that is left out */
};

bool small_file_is_possible(const struct image *image, struct error *error)
{
    if (image->elf.sections.count && (image->address_size == 4 || image->address_size == 8))
        return true;
    const bool has_elf_sections = image->sections.count && image->sections.items[0].name[0];
    const char *reason = "its result lacks the ELF sections, as one of an older release does";
    if (image->is_relocatable)
        reason = "it is an object file, which has no addresses";
    else if (image->sections.count && !has_elf_sections)
        reason = "it is not an ELF file";
    else if (image->address_size && !has_elf_sections)
        reason = "it has no ELF sections";
    else if (image->address_size)
        reason =
            "its result lacks the ELF headers: it is an older release's, or there are over 256";
    return fail(error, ERROR_NOT_FOUND, "no small debug file can be made: %s", reason);
}

static void write_note(struct buffer *out, const char *owner, uint32_t type, struct span value)
{
    buffer_uint(out, sizeof(uint32_t), strlen(owner) + 1);
    buffer_uint(out, sizeof(uint32_t), value.size);
    buffer_uint(out, sizeof(uint32_t), type);
    buffer_append(out, owner, strlen(owner) + 1);
    buffer_align(out, NOTE_ALIGNMENT);
    buffer_append(out, value.data, value.size);
    buffer_align(out, NOTE_ALIGNMENT);
}

static void write_symbol(struct buffer *out, size_t word, const Elf64_Sym *symbol)
{
    buffer_uint(out, sizeof symbol->st_name, symbol->st_name);
    if (word == 4) {
        buffer_uint(out, word, symbol->st_value);
        buffer_uint(out, word, symbol->st_size);
    }
    buffer_byte(out, symbol->st_info);
    buffer_byte(out, symbol->st_other);
    buffer_uint(out, sizeof symbol->st_shndx, symbol->st_shndx);
    if (word == 8) {
        buffer_uint(out, word, symbol->st_value);
        buffer_uint(out, word, symbol->st_size);
    }
}

static uint16_t section_holding(const struct elf_headers *kept, uint64_t address)
{
    for (uint16_t index = 1; index < kept->sections.count; index++) {
        const Elf64_Shdr *section = &kept->sections.items[index].header;
        if (section->sh_flags & SHF_EXECINSTR && address - section->sh_addr < section->sh_size)
            return index;
    }
    return SHN_ABS;
}

/* They are all local: GSYM keeps no binding, and each range of a function has its name. */
static bool write_symbols(const struct maker *maker, struct error *error)
{
    struct buffer *symbols = &maker->file->parts[PART_SYMBOLS];
    struct buffer *names = &maker->file->parts[PART_SYMBOL_NAMES];
    write_symbol(symbols, maker->word, &(Elf64_Sym){0});
    buffer_byte(names, 0);
    for (uint32_t index = 0; index < maker->reader->function_count; index++) {
        const uint64_t start = gsym_reader_start(maker->reader, index);
        struct cursor cursor = gsym_reader_record(maker->reader, index);
        struct gsym_record record;
        gsym_record_read(maker->reader, &cursor, &record);
        const char *name = span_name(maker->reader->strings, record.name);
        write_symbol(symbols, maker->word,
                     &(Elf64_Sym){.st_name = (uint32_t)names->size,
                                  .st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC),
                                  .st_shndx = section_holding(maker->kept, start),
                                  .st_value = start,
                                  .st_size = record.size});
        buffer_append(names, name, strlen(name) + 1);
        if (!check_part(symbols, error) || !check_part(names, error))
            return false;
    }
    return true;
}

static struct span bytes_of(const struct maker *maker, enum part part)
{
    const bool is_gsym_strings = part == PART_STR && maker->file->parts[PART_INFO].size;
    return is_gsym_strings ? maker->reader->strings : buffer_span(&maker->file->parts[part]);
}

static Elf64_Shdr *add_section(struct maker *maker, const char *name, Elf64_Shdr header)
{
    struct buffer *names = &maker->file->parts[PART_SECTION_NAMES];
    if (name[0]) {
        header.sh_name = (uint32_t)names->size;
        buffer_append(names, name, strlen(name) + 1);
    }
    maker->sections[maker->section_count] = header;
    return &maker->sections[maker->section_count++];
}

static void add_image_sections(struct maker *maker)
{
    buffer_byte(&maker->file->parts[PART_SECTION_NAMES], 0);
    add_section(maker, "", (Elf64_Shdr){0});
    for (size_t index = 1; index < maker->kept->sections.count; index++) {
        const struct kept_section *kept = &maker->kept->sections.items[index];
        Elf64_Shdr *section = add_section(maker, kept->name, kept->header);
        section->sh_type = section->sh_flags ? SHT_NOBITS : SHT_NULL;
        section->sh_flags &= SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR | SHF_TLS;
        if (maker->reader->id.size && strcmp(kept->name, kinds[PART_BUILD_ID].name) == 0)
            maker->indexes[PART_BUILD_ID] = index;
    }
}

static void add_part_sections(struct maker *maker)
{
    for (enum part part = 0; part < PART_COUNT; part++) {
        if (maker->indexes[part] || bytes_of(maker, part).size == 0)
            continue;
        maker->indexes[part] = maker->section_count;
        add_section(
            maker, kinds[part].name,
            (Elf64_Shdr){.sh_flags = kinds[part].has_strings ? SHF_MERGE | SHF_STRINGS : 0,
                         .sh_entsize = kinds[part].has_strings,
                         .sh_addralign = kinds[part].type == SHT_NOTE ? NOTE_ALIGNMENT : 1});
    }
    Elf64_Shdr *symbols = &maker->sections[maker->indexes[PART_SYMBOLS]];
    symbols->sh_link = (uint32_t)maker->indexes[PART_SYMBOL_NAMES];
    symbols->sh_info = maker->reader->function_count + 1;
    symbols->sh_addralign = maker->word;
    symbols->sh_entsize = maker->word == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

static bool add_piece(struct gsym_output *output, struct span bytes)
{
    output->size += bytes.size;
    return bytes.size == 0 || vector_push(&output->pieces, bytes);
}

static bool align_output(struct gsym_output *output, uint64_t alignment)
{
    static const uint8_t zeros[PART_ALIGNMENT];
    return add_piece(output,
                     (struct span){zeros, align_up(output->size, alignment) - output->size});
}

static bool place_parts(struct maker *maker)
{
    struct gsym_output *output = &maker->file->output;
    for (enum part part = 0; part < PART_COUNT; part++) {
        Elf64_Shdr *section = &maker->sections[maker->indexes[part]];
        if (!maker->indexes[part])
            continue;
        if (!align_output(output, part == PART_SYMBOLS ? PART_ALIGNMENT : 1))
            return false;
        section->sh_type = kinds[part].type;
        section->sh_offset = output->size;
        section->sh_size = bytes_of(maker, part).size;
        if (!add_piece(output, bytes_of(maker, part)))
            return false;
    }
    return align_output(output, PART_ALIGNMENT);
}

static void write_section_header(struct buffer *out, size_t word, const Elf64_Shdr *header)
{
    buffer_uint(out, sizeof header->sh_name, header->sh_name);
    buffer_uint(out, sizeof header->sh_type, header->sh_type);
    buffer_uint(out, word, header->sh_flags);
    buffer_uint(out, word, header->sh_addr);
    buffer_uint(out, word, header->sh_offset);
    buffer_uint(out, word, header->sh_size);
    buffer_uint(out, sizeof header->sh_link, header->sh_link);
    buffer_uint(out, sizeof header->sh_info, header->sh_info);
    buffer_uint(out, word, header->sh_addralign);
    buffer_uint(out, word, header->sh_entsize);
}

static void write_program_header(struct buffer *out, size_t word, const Elf64_Phdr *header)
{
    buffer_uint(out, sizeof header->p_type, header->p_type);
    if (word == 8)
        buffer_uint(out, sizeof header->p_flags, header->p_flags);
    buffer_uint(out, word, header->p_offset);
    buffer_uint(out, word, header->p_vaddr);
    buffer_uint(out, word, header->p_paddr);
    buffer_uint(out, word, header->p_filesz);
    buffer_uint(out, word, header->p_memsz);
    if (word == 4)
        buffer_uint(out, sizeof header->p_flags, header->p_flags);
    buffer_uint(out, word, header->p_align);
}

/* A segment that held the file's header still does, and the ID's note with it. */
static void write_program_headers(const struct maker *maker, struct buffer *out)
{
    const Elf64_Shdr *note = &maker->sections[maker->indexes[PART_BUILD_ID]];
    const uint64_t notes_start = maker->sections[maker->indexes[PART_MARK]].sh_offset;
    VECTOR_EACH (kept, &maker->kept->segments) {
        Elf64_Phdr segment = *kept;
        segment.p_filesz = segment.p_offset == 0 ? MIN(segment.p_filesz, notes_start) : 0;
        write_program_header(out, maker->word, &segment);
    }
    write_program_header(out, maker->word,
                         &(Elf64_Phdr){.p_type = note->sh_size ? PT_NOTE : PT_NULL,
                                       .p_flags = PF_R,
                                       .p_offset = note->sh_offset,
                                       .p_vaddr = note->sh_addr,
                                       .p_paddr = note->sh_addr,
                                       .p_filesz = note->sh_size,
                                       .p_memsz = note->sh_size,
                                       .p_align = NOTE_ALIGNMENT});
}

static size_t file_header_size(const struct maker *maker)
{
    return maker->word == 8 ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
}

static size_t program_header_size(const struct maker *maker)
{
    return maker->word == 8 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
}

static void write_file_header(const struct maker *maker, uint64_t table_offset, struct buffer *out)
{
    const struct elf_kind *kind = &maker->kept->kind;
    const uint8_t identity[EI_NIDENT] = {ELFMAG0,
                                         ELFMAG1,
                                         ELFMAG2,
                                         ELFMAG3,
                                         maker->word == 8 ? ELFCLASS64 : ELFCLASS32,
                                         kind->big_endian ? ELFDATA2MSB : ELFDATA2LSB,
                                         EV_CURRENT,
                                         kind->abi};
    const uint64_t halves[] = {file_header_size(maker),
                               program_header_size(maker),
                               maker->kept->segments.count + 1,
                               maker->word == 8 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr),
                               maker->section_count,
                               maker->indexes[PART_SECTION_NAMES]};
    buffer_append(out, identity, sizeof identity);
    buffer_uint(out, sizeof kind->type, kind->type);
    buffer_uint(out, sizeof kind->machine, kind->machine);
    buffer_uint(out, sizeof(Elf64_Word), EV_CURRENT);
    buffer_uint(out, maker->word, kind->entry);
    buffer_uint(out, maker->word, file_header_size(maker));
    buffer_uint(out, maker->word, table_offset);
    buffer_uint(out, sizeof kind->flags, kind->flags);
    for (size_t i = 0; i < COUNT_OF(halves); i++)
        buffer_uint(out, sizeof(Elf64_Half), halves[i]);
}

/* The head comes first in the file, but is written last, when all offsets are known. */
static bool assemble(struct maker *maker)
{
    struct small_file *file = maker->file;
    struct gsym_output *output = &file->output;
    const size_t head_size =
        file_header_size(maker) + (maker->kept->segments.count + 1) * program_header_size(maker);
    add_image_sections(maker);
    add_part_sections(maker);
    if (!add_piece(output, (struct span){NULL, head_size}) || !place_parts(maker))
        return false;
    write_file_header(maker, output->size, &file->head);
    write_program_headers(maker, &file->head);
    for (size_t index = 0; index < maker->section_count; index++)
        write_section_header(&file->tail, maker->word, &maker->sections[index]);
    output->pieces.items[0].data = file->head.data;
    return !file->head.failed && !file->tail.failed && add_piece(output, buffer_span(&file->tail));
}

bool small_file_make(struct small_file *file, struct span gsym, const struct image *image,
                     struct error *error)
{
    struct gsym_reader reader;
    const struct buffer empty = {.big_endian = image->elf.kind.big_endian};
    struct maker maker = {
        .file = file, .reader = &reader, .kept = &image->elf, .word = image->address_size};
    *file = (struct small_file){.head = empty, .tail = empty};
    for (enum part part = 0; part < PART_COUNT; part++)
        file->parts[part] = empty;
    if (!small_file_is_possible(image, error) || !gsym_reader_init(&reader, gsym, error) ||
        !check_part(&(struct buffer){.size = reader.strings.size}, error))
        return false;
    if (reader.id.size)
        write_note(&file->parts[PART_BUILD_ID], ELF_NOTE_GNU, NT_GNU_BUILD_ID,
                   (struct span){reader.id.bytes, reader.id.size});
    write_note(&file->parts[PART_MARK], MARK_OWNER, NT_GSYMFS_SMALL, (struct span){0});
    return write_units(&reader, image->address_size, file->parts, error) &&
           write_symbols(&maker, error) &&
           ((assemble(&maker) && !file->parts[PART_SECTION_NAMES].failed) || fail_memory(error));
}

void small_file_deinit(struct small_file *file)
{
    gsym_output_deinit(&file->output);
    buffer_deinit(&file->head);
    buffer_deinit(&file->tail);
    for (enum part part = 0; part < PART_COUNT; part++)
        buffer_deinit(&file->parts[part]);
}
