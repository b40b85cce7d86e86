#include "convert/object/elf_dynamic.h"

#include "convert/base/cursor.h"

#include <elf.h>

#define MAX_DYNAMIC_SIZE (64 * KIB)
#define MAX_BUCKETS_SIZE (16 * MIB)
#define MAX_CHAIN_SIZE (64 * KIB)

/* What the section .go.buildinfo begins with. */
#define GO_MARK "\xff Go buildinf:"
#define GO_MARK_ALIGNMENT 16
#define GO_SEARCH_STEP (64 * KIB)
#define MAX_GO_SEARCH (64 * MIB)

enum { GNU_HASH_HEADER_SIZE = 16, GNU_HASH_END_OF_CHAIN = 1 };

/* Addresses, or 0 for what the dynamic segment does not give. */
struct dynamic_tables {
    uint64_t symbols;
    uint64_t strings;
    uint64_t strings_size;
    uint64_t hash;
    uint64_t gnu_hash;
    uint64_t relocations;
    uint64_t relocations_size;
};

const struct section_header *elf_segment_at(const struct object *object, uint64_t address)
{
    const size_t before =
        count_up_to(object->headers.items, object->headers.count, address, address);
    const struct section_header *header = before ? &object->headers.items[before - 1] : NULL;
    return header && address - header->address < header->size ? header : NULL;
}

/* At most `size` bytes of the file: fewer if the segment ends, and none outside a segment. */
static struct section locate_address(const struct object *object, uint64_t address, uint64_t size)
{
    const struct section_header *header = elf_segment_at(object, address);
    if (!header || !fits_within(header->offset, header->size, object->source.size))
        return (struct section){0};
    const uint64_t skipped = address - header->address;
    return (struct section){.offset = header->offset + skipped,
                            .size = MIN(size, header->size - skipped)};
}

/* What cannot be read is empty. */
static struct cursor view(const struct object *object, struct section part, struct buffer *storage)
{
    struct span bytes = {0};
    struct error ignored;
    source_view(&object->source, part.offset, part.size, "", storage, &bytes, &ignored);
    return cursor_at(bytes, 0, object->big_endian);
}

static struct dynamic_tables read_tags(const struct object *object, struct section dynamic)
{
    CLEANUP(buffer_deinit) struct buffer storage = {0};
    struct dynamic_tables tables = {0};
    dynamic.size = MIN(dynamic.size, MAX_DYNAMIC_SIZE);
    struct cursor cursor = view(object, dynamic, &storage);
    for (uint64_t tag; (tag = cursor_uint(&cursor, object->address_size)) != DT_NULL;) {
        const uint64_t value = cursor_uint(&cursor, object->address_size);
        if (tag == DT_SYMTAB)
            tables.symbols = value;
        else if (tag == DT_STRTAB)
            tables.strings = value;
        else if (tag == DT_STRSZ)
            tables.strings_size = value;
        else if (tag == DT_HASH)
            tables.hash = value;
        else if (tag == DT_GNU_HASH)
            tables.gnu_hash = value;
        else if (tag == DT_RELA)
            tables.relocations = value;
        else if (tag == DT_RELASZ)
            tables.relocations_size = value;
    }
    return tables;
}

/* The table's second word. On s390x, unlike elsewhere, its words have 64 bits. */
static uint64_t count_by_hash(const struct object *object, uint64_t address)
{
    CLEANUP(buffer_deinit) struct buffer storage = {0};
    const size_t word = object->machine == EM_S390 ? object->address_size : sizeof(Elf32_Word);
    struct cursor cursor = view(object, locate_address(object, address + word, word), &storage);
    return cursor_uint(&cursor, word);
}

/* This table has no count. The last symbol ends the chain that starts latest. */
static uint64_t count_by_gnu_hash(const struct object *object, uint64_t address)
{
    CLEANUP(buffer_deinit) struct buffer storage = {0};
    struct cursor cursor =
        view(object, locate_address(object, address, GNU_HASH_HEADER_SIZE), &storage);
    const uint64_t buckets_size = (uint64_t)cursor_u32(&cursor) * sizeof(Elf32_Word);
    const uint64_t first_hashed = cursor_u32(&cursor);
    const uint64_t filter_size = (uint64_t)cursor_u32(&cursor) * object->address_size;
    if (cursor.failed || buckets_size > MAX_BUCKETS_SIZE)
        return 0;

    const uint64_t buckets = address + GNU_HASH_HEADER_SIZE + filter_size;
    uint64_t last = 0;
    cursor = view(object, locate_address(object, buckets, buckets_size), &storage);
    while (cursor_left(&cursor)) {
        const uint64_t first_of_chain = cursor_u32(&cursor);
        last = MAX(last, first_of_chain);
    }
    if (last == 0 || last < first_hashed)
        return 0;

    const uint64_t chain = buckets + buckets_size + (last - first_hashed) * sizeof(Elf32_Word);
    cursor = view(object, locate_address(object, chain, MAX_CHAIN_SIZE), &storage);
    for (; cursor_left(&cursor); last++)
        if (cursor_u32(&cursor) & GNU_HASH_END_OF_CHAIN)
            return last + 1;
    return 0;
}

static void locate_symbols(struct object *object, struct dynamic_tables tables)
{
    if (!tables.symbols || !tables.strings || (!tables.hash && !tables.gnu_hash))
        return;
    const uint64_t count = tables.hash ? count_by_hash(object, tables.hash)
                                       : count_by_gnu_hash(object, tables.gnu_hash);
    const uint64_t size =
        count * (object->address_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
    const struct symbol_table table = {locate_address(object, tables.symbols, size),
                                       locate_address(object, tables.strings, tables.strings_size)};
    if (count <= UINT32_MAX && table.entries.size == size)
        object->dynamic_symbols = table;
}

static bool holds_go_mark(struct cursor bytes)
{
    for (; cursor_left(&bytes) >= GO_MARK_ALIGNMENT; cursor_skip(&bytes, GO_MARK_ALIGNMENT))
        if (memcmp(bytes.at, GO_MARK, strlen(GO_MARK)) == 0)
            return true;
    return false;
}

/* Go's own linker puts the mark first in the last segment. Others put it after .data. */
static bool has_go_mark(const struct object *object)
{
    CLEANUP(buffer_deinit) struct buffer storage = {0};
    uint64_t steps_left = MAX_GO_SEARCH / GO_SEARCH_STEP;
    for (size_t i = object->headers.count; i-- > 0;) {
        const struct section_header *header = &object->headers.items[i];
        if (!(header->flags & SHF_WRITE))
            continue;
        for (uint64_t at = align_up(header->address, GO_MARK_ALIGNMENT);
             at - header->address < header->size && steps_left; at += GO_SEARCH_STEP, steps_left--)
            if (holds_go_mark(view(object, locate_address(object, at, GO_SEARCH_STEP), &storage)))
                return true;
    }
    return false;
}

static void find_go_build_id(struct object *object)
{
    CLEANUP(buffer_deinit) struct buffer storage = {0};
    const struct cursor page =
        view(object, locate_address(object, object->base, SMALLEST_PAGE), &storage);
    find_build_id((struct span){page.at, cursor_left(&page)}, object->big_endian, &object->id);
}

bool elf_adopt_segments(struct object *object, struct section dynamic, struct error *error)
{
    uint64_t end = 0;
    object->lacks_sections = true;
    VECTOR_EACH (segment, &object->segments) {
        /* The format has them in order of address, which elf_segment_at relies on. */
        if (!segment->size || segment->address < end ||
            segment->size > UINT64_MAX - segment->address)
            continue;
        end = segment->address + segment->size;
        if (!vector_push(&object->headers,
                         (struct section_header){.address = segment->address,
                                                 .offset = segment->offset,
                                                 .size = segment->size,
                                                 .flags = segment->is_writable ? SHF_WRITE : 0,
                                                 .type = SHT_PROGBITS,
                                                 .is_code = segment->is_code}))
            return fail_memory(error);
    }
    const struct dynamic_tables tables = read_tags(object, dynamic);
    locate_symbols(object, tables);
    object->relocations = locate_address(object, tables.relocations, tables.relocations_size);
    object->is_go = has_go_mark(object);
    if (object->is_go && !object->id.size)
        find_go_build_id(object);
    return true;
}
