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

static bool is_within(const struct buffer *file, uint64_t start, uint64_t size)
{
    return start <= file->size && size <= file->size - start;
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
           is_within(file, table->start, table->count * table->entry_size);
}

static uint64_t entry_at(const struct section_table *table, uint64_t index)
{
    return table->start + index * table->entry_size;
}

bool hide_symbol_table(struct buffer *file)
{
    struct section_table table;
    if (!find_table(file, &table))
        return false;
    for (uint64_t i = 0; i < table.count; i++)
        if (get(&table, entry_at(&table, i), FIELD(&table, Shdr, sh_type)) == SHT_SYMTAB)
            set(&table, entry_at(&table, i), FIELD(&table, Shdr, sh_type), SHT_NULL);
    return true;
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
    const uint64_t names =
        get(&table, entry_at(&table, names_index), FIELD(&table, Shdr, sh_offset));
    const uint64_t size = get(&table, entry_at(&table, names_index), FIELD(&table, Shdr, sh_size));
    const uint64_t grown_size = size + strlen(name) + 1;
    if (!is_within(file, names, size) ||
        !buffer_reserve(file, grown_size + sizeof(uint64_t) + (table.count + 1) * table.entry_size))
        return false;
    const uint64_t grown_names = file->size;
    buffer_append(file, file->data + names, size);
    buffer_append(file, name, strlen(name) + 1);
    buffer_align(file, sizeof(uint64_t));
    const uint64_t old_start = table.start;
    table.start = file->size;
    buffer_append(file, file->data + old_start, table.count * table.entry_size);
    buffer_append(file, &(Elf64_Shdr){0}, table.entry_size);
    set(&table, entry_at(&table, names_index), FIELD(&table, Shdr, sh_offset), grown_names);
    set(&table, entry_at(&table, names_index), FIELD(&table, Shdr, sh_size), grown_size);
    set(&table, entry_at(&table, table.count), FIELD(&table, Shdr, sh_name), size);
    set(&table, entry_at(&table, table.count), FIELD(&table, Shdr, sh_type), SHT_PROGBITS);
    set(&table, 0, FIELD(&table, Ehdr, e_shoff), table.start);
    set(&table, 0, FIELD(&table, Ehdr, e_shnum), table.count + 1);
    return true;
}
