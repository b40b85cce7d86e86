#include "convert/go/module.h"

#include <inttypes.h>

#define MAGIC_1_2 0xfffffffbU
#define MAGIC_1_16 0xfffffffaU
#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U
#define LOWEST_MAGIC 0xffffff00U

/* The header and moduledata both list the parts of the table in this order. */
enum part { PART_NAMES, PART_UNIT_FILES, PART_PATHS, PART_VALUES, PART_FUNCTIONS, PART_COUNT };

enum { SLICE_POINTER, SLICE_LENGTH, SLICE_CAPACITY, SLICE_WORDS };
enum { TEXT_OFFSET, TEXT_END, TEXT_ADDRESS, TEXT_WORDS };

/* Places in moduledata that no release has moved. */
enum { MODULE_HEADER = 0, MODULE_PARTS = 1, MODULE_INDEX = 16, MODULE_TEXT = 22 };

enum { HEADER_PADDING = 2, INDEX_ENTRY_SIZE = 8, MAX_CANDIDATES = 1 << 16 };

/* Go changes moduledata without changing the magic number, so each is tried in turn. */
static const struct go_layout layouts[] = {
    {MAGIC_1_18, 38, 39, 40, 20, 12}, /* 1.18 and 1.19 */
    {MAGIC_1_20, 40, 41, 44, 16, 4},  /* 1.20 to 1.25 */
    {MAGIC_1_20, 40, 42, 44, 16, 4},  /* 1.26 */
    {MAGIC_1_20, 43, 45, 44, 16, 4},  /* 1.27 */
};

static uint32_t magic_at(const struct go_memory *memory, uint64_t address)
{
    struct cursor cursor = cursor_at(go_memory_at(memory, address), 0, memory->object->big_endian);
    return cursor_u32(&cursor);
}

static bool check_magic(uint32_t magic, struct error *error)
{
    if (magic == MAGIC_1_18 || magic == MAGIC_1_20)
        return true;
    if (magic == MAGIC_1_2 || magic == MAGIC_1_16)
        return fail(error, ERROR_NOT_FOUND,
                    "it has the layout of Go %s, and 1.18 is the first read",
                    magic == MAGIC_1_2 ? "1.2 to 1.15" : "1.16 and 1.17");
    return fail(error, ERROR_NOT_FOUND, "it has the unknown layout 0x%08" PRIx32, magic);
}

static bool ends_in_nul(struct span table)
{
    return table.size && table.data[table.size - 1] == 0;
}

/* Reads the header that the module data at `address` points at. The two must agree. */
static bool read_header(const struct go_memory *memory, uint64_t address, struct go_module *module)
{
    const size_t word = memory->object->address_size;
    const uint64_t header = go_memory_pointer(memory, address, MODULE_HEADER);
    const struct span table = go_memory_at(memory, header);
    struct cursor cursor = cursor_at(table, sizeof(uint32_t) + HEADER_PADDING, module->big_endian);
    module->quantum = cursor_u8(&cursor);
    const uint8_t pointer_size = cursor_u8(&cursor);
    module->function_count = cursor_uint(&cursor, word);
    cursor_skip(&cursor, 2 * word); /* the count of files, and before Go 1.26 the text's start */
    uint64_t starts[PART_COUNT + 1];
    for (enum part part = 0; part < PART_COUNT; part++)
        starts[part] = cursor_uint(&cursor, word);
    const size_t last_slice = MODULE_PARTS + PART_FUNCTIONS * SLICE_WORDS;
    starts[PART_COUNT] =
        starts[PART_FUNCTIONS] + go_memory_number(memory, address, last_slice + SLICE_LENGTH);
    struct span *const parts[PART_COUNT] = {&module->names, &module->unit_files, &module->paths,
                                            &module->values, &module->functions};
    for (enum part part = 0; part < PART_COUNT; part++) {
        const uint64_t start =
            go_memory_pointer(memory, address, MODULE_PARTS + part * SLICE_WORDS);
        if (cursor.failed || start != header + starts[part] || starts[part] > starts[part + 1] ||
            starts[part + 1] > table.size)
            return false;
        *parts[part] = (struct span){table.data + starts[part], starts[part + 1] - starts[part]};
    }
    const uint64_t index_length = go_memory_number(memory, address, MODULE_INDEX + SLICE_LENGTH);
    return pointer_size == word && module->quantum && index_length == module->function_count + 1 &&
           module->function_count < module->functions.size / INDEX_ENTRY_SIZE &&
           ends_in_nul(module->names) && ends_in_nul(module->paths);
}

/* The map's first section starts where the text does. That proves the layout to be the right one.
 */
static bool read_text_map(const struct go_memory *memory, uint64_t address, uint64_t place,
                          struct go_module *module)
{
    const uint64_t map = go_memory_pointer(memory, address, place + SLICE_POINTER);
    const uint64_t count = go_memory_number(memory, address, place + SLICE_LENGTH);
    if (count == 0 || count > GO_MAX_TEXT_SECTIONS ||
        count != go_memory_number(memory, address, place + SLICE_CAPACITY))
        return false;
    module->text_count = count;
    for (size_t i = 0; i < count; i++)
        module->text[i] =
            (struct go_text_section){go_memory_number(memory, map, i * TEXT_WORDS + TEXT_OFFSET),
                                     go_memory_pointer(memory, map, i * TEXT_WORDS + TEXT_ADDRESS)};
    return module->text[0].offset == 0 && module->text[0].address &&
           module->text[0].address == go_memory_pointer(memory, address, MODULE_TEXT);
}

/* Leaves the error alone if there is no module data at `address`. */
static bool read_module(const struct go_memory *memory, uint64_t address, struct go_module *module,
                        struct error *error)
{
    const uint32_t magic = magic_at(memory, go_memory_pointer(memory, address, MODULE_HEADER));
    if (magic < LOWEST_MAGIC || magic == UINT32_MAX || !check_magic(magic, error))
        return false;
    module->big_endian = memory->object->big_endian;
    if (!read_header(memory, address, module))
        return fail(error, ERROR_DAMAGED, "its header does not fit the module data at 0x%" PRIx64,
                    address);
    for (const struct go_layout *layout = layouts; layout < layouts + COUNT_OF(layouts); layout++) {
        if (layout->magic != magic ||
            !read_text_map(memory, address, layout->text_map_word, module))
            continue;
        module->layout = layout;
        module->function_data =
            go_memory_at(memory, go_memory_pointer(memory, address, layout->function_data_word));
        return true;
    }
    return fail(error, ERROR_NOT_FOUND,
                "the module data at 0x%" PRIx64 " has a layout that none of Go 1.18 to 1.27 has",
                address);
}

/* Module data starts with a pointer and six full slices, whose lengths need no relocation. */
static bool has_module_shape(const uint8_t *bytes, size_t word)
{
    for (size_t slice = MODULE_PARTS; slice <= MODULE_INDEX; slice += SLICE_WORDS) {
        const uint64_t length = load_uint(bytes + (slice + SLICE_LENGTH) * word, word, false);
        if (length == 0 ||
            length != load_uint(bytes + (slice + SLICE_CAPACITY) * word, word, false))
            return false;
    }
    return memcmp(bytes + (MODULE_PARTS + SLICE_LENGTH) * word,
                  bytes + (MODULE_INDEX + SLICE_LENGTH) * word, word) != 0;
}

/* No symbol is left to say where it is. It is writable, so the last segments are searched first. */
bool go_module_find(const struct go_memory *memory, struct go_module *module, struct error *error)
{
    const struct object *object = memory->object;
    const size_t word = object->address_size;
    const uint32_t magic = object->go_table ? magic_at(memory, object->go_table) : MAGIC_1_20;
    if (!check_magic(magic, error))
        return false;
    error_set(error, ERROR_NOT_FOUND, "no module data of a known layout points at it");
    uint64_t unread = object->source.size; /* segments could overlap */
    size_t candidates = 0;
    for (size_t i = object->segments.count; i-- > 0;) {
        const uint64_t start = align_up(object->segments.items[i].address, word);
        const struct span bytes = go_memory_at(memory, start);
        const uint64_t size = MIN(bytes.size, unread);
        unread -= size;
        for (uint64_t at = 0; at + MODULE_TEXT * word < size; at += word) {
            if (!has_module_shape(bytes.data + at, word))
                continue;
            if (++candidates > MAX_CANDIDATES)
                return fail(error, ERROR_LIMIT,
                            "more places than the limit of %d look like its module data",
                            MAX_CANDIDATES);
            if (read_module(memory, start + at, module, error))
                return true;
        }
    }
    return false;
}

uint64_t go_module_address(const struct go_module *module, uint32_t offset)
{
    const struct go_text_section *section =
        &module->text[MAX(count_up_to(module->text, module->text_count, offset, offset), 1U) - 1];
    return section->address + (offset - section->offset);
}
