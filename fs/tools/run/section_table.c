#include "fs/tools/run/section_table.h"

#include <elf.h>

struct field {
    size_t offset, size;
};

struct section_table {
    struct buffer *file;
    bool is_64_bit;
    uint64_t start, count, entry_size;
};

#define FIELD_OF(type, name) ((struct field){offsetof(type, name), sizeof(((type *)NULL)->name)})
#define FIELD(table, type, name)                                                                   \
    ((table)->is_64_bit ? FIELD_OF(Elf64_##type, name) : FIELD_OF(Elf32_##type, name))

static uint64_t get(const struct section_table *table, uint64_t record, struct field field)
{
    return load_uint(table->file->data + record + field.offset, field.size,
                     table->file->big_endian);
}

static void set(const struct section_table *table, uint64_t record, struct field field,
                uint64_t value)
{
    store_uint(table->file->data + record + field.offset, field.size, table->file->big_endian,
               value);
}

static bool find_table(struct buffer *file, struct section_table *table)
{
    if (file->size < sizeof(Elf64_Ehdr) || memcmp(file->data, ELFMAG, SELFMAG) != 0)
        return false;
    file->big_endian = file->data[EI_DATA] == ELFDATA2MSB;
    *table = (struct section_table){.file = file, .is_64_bit = file->data[EI_CLASS] == ELFCLASS64};
    table->start = get(table, 0, FIELD(table, Ehdr, e_shoff));
    table->count = get(table, 0, FIELD(table, Ehdr, e_shnum));
    table->entry_size = table->is_64_bit ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
    return table->count > 0 && table->count < SHN_LORESERVE - 1 &&
           fits_within(table->start, table->count * table->entry_size, file->size);
}

static uint64_t entry_at(const struct section_table *table, uint64_t index)
{
    return table->start + index * table->entry_size;
}

static struct span bytes_of(const struct section_table *table, uint64_t index)
{
    if (index >= table->count)
        return (struct span){0};
    const uint64_t offset = get(table, entry_at(table, index), FIELD(table, Shdr, sh_offset));
    const uint64_t size = get(table, entry_at(table, index), FIELD(table, Shdr, sh_size));
    return fits_within(offset, size, table->file->size)
               ? (struct span){table->file->data + offset, size}
               : (struct span){0};
}

struct span find_section(struct buffer *file, const char *name)
{
    struct section_table table;
    if (!find_table(file, &table))
        return (struct span){0};
    const struct span names = bytes_of(&table, get(&table, 0, FIELD(&table, Ehdr, e_shstrndx)));
    for (uint64_t i = 0; i < table.count; i++)
        if (strcmp(span_name(names, get(&table, entry_at(&table, i), FIELD(&table, Shdr, sh_name))),
                   name) == 0)
            return bytes_of(&table, i);
    return (struct span){0};
}

/* Moves a section to the file's end, with room for more. The caller sets its new size. */
static bool move_to_end(const struct section_table *table, uint64_t entry, uint64_t room)
{
    struct buffer *file = table->file;
    const uint64_t offset = get(table, entry, FIELD(table, Shdr, sh_offset));
    const uint64_t size = get(table, entry, FIELD(table, Shdr, sh_size));
    if (!fits_within(offset, size, file->size) ||
        !buffer_reserve(file, sizeof(uint64_t) + size + room))
        return false;
    buffer_align(file, sizeof(uint64_t));
    set(table, entry, FIELD(table, Shdr, sh_offset), file->size);
    buffer_append(file, file->data + offset, size);
    return true;
}

static void grow_section(const struct section_table *table, uint64_t entry, struct span bytes)
{
    const struct field size = FIELD(table, Shdr, sh_size);
    buffer_append(table->file, bytes.data, bytes.size);
    set(table, entry, size, get(table, entry, size) + bytes.size);
}

static void append_symbols(const struct section_table *table, uint64_t entry, struct span symbols,
                           uint64_t names_start)
{
    const size_t size = table->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    const struct field section = FIELD(table, Sym, st_shndx);
    const struct field name = FIELD(table, Sym, st_name);
    const struct field local_count = FIELD(table, Shdr, sh_info);
    for (size_t at = 0; at + size <= symbols.size; at += size) {
        const uint8_t *symbol = symbols.data + at;
        const uint8_t info = symbol[FIELD(table, Sym, st_info).offset];
        if (load_uint(symbol + section.offset, section.size, table->file->big_endian) ==
                SHN_UNDEF ||
            ELF64_ST_TYPE(info) == STT_SECTION)
            continue;
        const uint64_t copy = table->file->size;
        grow_section(table, entry, (struct span){symbol, size});
        set(table, copy, name, names_start + get(table, copy, name));
        if (ELF64_ST_BIND(info) == STB_LOCAL)
            set(table, entry, local_count, get(table, entry, local_count) + 1);
    }
}

bool add_symbols(struct buffer *file, struct span symbols, struct span names)
{
    struct section_table table;
    if (!find_table(file, &table))
        return false;
    for (uint64_t i = 0; i < table.count; i++) {
        const uint64_t entry = entry_at(&table, i);
        const uint64_t link = get(&table, entry, FIELD(&table, Shdr, sh_link));
        if (get(&table, entry, FIELD(&table, Shdr, sh_type)) != SHT_SYMTAB || link >= table.count)
            continue;
        const uint64_t strings = entry_at(&table, link);
        const uint64_t names_start = get(&table, strings, FIELD(&table, Shdr, sh_size));
        if (!move_to_end(&table, strings, names.size))
            return false;
        grow_section(&table, strings, names);
        if (!move_to_end(&table, entry, symbols.size))
            return false;
        append_symbols(&table, entry, symbols, names_start);
        return true;
    }
    return false;
}

/* The names and the table are copied to the end of the file, where they can grow. */
bool add_empty_section(struct buffer *file, const char *name)
{
    struct section_table table;
    if (!find_table(file, &table))
        return false;
    const uint64_t names_index = get(&table, 0, FIELD(&table, Ehdr, e_shstrndx));
    if (names_index >= table.count)
        return false;
    const uint64_t names = entry_at(&table, names_index);
    const uint64_t size = get(&table, names, FIELD(&table, Shdr, sh_size));
    const struct span added = {(const uint8_t *)name, strlen(name) + 1};
    if (!move_to_end(&table, names,
                     added.size + sizeof(uint64_t) + (table.count + 1) * table.entry_size))
        return false;
    grow_section(&table, names, added);
    buffer_align(file, sizeof(uint64_t));
    const uint64_t old_start = table.start;
    table.start = file->size;
    buffer_append(file, file->data + old_start, table.count * table.entry_size);
    buffer_append(file, &(Elf64_Shdr){0}, table.entry_size);

    set(&table, entry_at(&table, table.count), FIELD(&table, Shdr, sh_name), size);
    set(&table, entry_at(&table, table.count), FIELD(&table, Shdr, sh_type), SHT_PROGBITS);
    set(&table, 0, FIELD(&table, Ehdr, e_shoff), table.start);
    set(&table, 0, FIELD(&table, Ehdr, e_shnum), table.count + 1);
    return true;
}
