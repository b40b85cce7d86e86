#include "convert/unwind/identity.h"

#include "convert/dump/headers.h"
#include "convert/object/codecs.h"
#include "convert/object/elf.h"

enum { BREAKPAD_HASHED_SIZE = 4096 };

bool id_stands_for(const struct build_id *in_dump, const struct build_id *of_file)
{
    uint8_t cut[MINIDUMP_ID_SIZE] = {0};
    if (in_dump->size != MINIDUMP_ID_SIZE)
        return in_dump->size && build_id_equal(in_dump, of_file);
    memcpy(cut, of_file->bytes, MIN((size_t)of_file->size, sizeof cut));
    return of_file->size && memcmp(cut, in_dump->bytes, sizeof cut) == 0;
}

bool id_may_be_checksum(const struct build_id *in_dump)
{
    return in_dump->size == MINIDUMP_ID_SIZE || in_dump->size == sizeof(uint32_t);
}

static bool has_crc32(const struct object *file, uint64_t wanted)
{
    uint32_t crc = 0;
    struct error ignored;
    return compute_crc32((struct span){file->source.memory, file->source.size}, &crc, &ignored) &&
           crc == wanted;
}

/* Breakpad folds the first page from .text on into 16 bytes. */
static bool has_breakpad_hash(const struct object *file, const struct build_id *id)
{
    uint8_t hash[MINIDUMP_ID_SIZE] = {0};
    VECTOR_EACH (section, &file->headers) {
        const uint64_t size =
            align_up(MIN(section->size, (uint64_t)BREAKPAD_HASHED_SIZE), sizeof hash);
        if (section->type != SHT_PROGBITS ||
            strcmp(elf_section_name(file, section), ".text") != 0 ||
            !fits_within(section->offset, size, file->source.size))
            continue;
        for (uint64_t i = 0; i < size; i++)
            hash[i % sizeof hash] ^= file->source.memory[section->offset + i];
        return memcmp(hash, id->bytes, sizeof hash) == 0;
    }
    return false;
}

/* lldb takes the checksum in the debug link, or else that of the file. */
static bool has_lldb_checksum(const struct object *file, const struct build_id *id)
{
    const uint64_t checksum = load_uint(id->bytes, sizeof(uint32_t), false);
    return file->debuglink[0] ? checksum == file->debuglink_crc : has_crc32(file, checksum);
}

static bool has_layout(const struct dump_module *module, const struct object *file)
{
    const uint64_t size = module->end - module->start;
    const struct span page = {file->source.memory,
                              MIN(file->source.size, (uint64_t)HEADER_PAGE_SIZE)};
    struct headers headers;
    if (!headers_read(&headers, page))
        return false;
    if (module->digest)
        return module->digest == headers.digest;
    return (!module->entry || module->entry - module->start == headers.entry) &&
           (!module->dynamic || module->dynamic - module->start == headers.dynamic) &&
           (!module->is_end_exact ||
            (size >= headers.file_end && size < headers.end + LARGEST_PAGE));
}

enum module_proof judge_binary(const struct dump *dump, const struct dump_module *module,
                               const struct object *file)
{
    const struct build_id *id = &module->id;
    const bool is_minidump = dump->format == DUMP_MINIDUMP;
    if (file->format != FORMAT_ELF || file->machine != dump->machine->elf_number ||
        file->address_size != WORD_SIZE || file->big_endian || file->is_relocatable)
        return PROOF_REFUSED;
    if (!id->size)
        return has_layout(module, file) ? PROOF_LAYOUT : PROOF_REFUSED;
    if (is_minidump ? id_stands_for(id, &file->id) : build_id_equal(id, &file->id))
        return PROOF_ID;
    const bool has_checksum =
        is_minidump && !file->id.size && id_may_be_checksum(id) &&
        (id->size == MINIDUMP_ID_SIZE ? has_breakpad_hash(file, id) : has_lldb_checksum(file, id));
    return has_checksum ? PROOF_CHECKSUM : PROOF_REFUSED;
}

bool is_linked_debug_file(const struct object *binary, const struct object *debug)
{
    return binary->debuglink[0] && has_crc32(debug, binary->debuglink_crc);
}
