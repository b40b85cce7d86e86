#include "convert/object/formats.h"

#include "convert/object/elf.h"
#include "convert/object/elf_symbols.h"
#include "convert/object/kind.h"
#include "convert/object/macho.h"
#include "convert/object/macho_stubs.h"
#include "convert/object/plt.h"
#include "convert/object/section_data.h"

bool object_init(struct object *object, const struct source *source, struct error *error)
{
    *object = (struct object){.source = *source, .base = UINT64_MAX};
    enum container_kind kind;
    if (!container_identify(source, &kind, error))
        return false;
    if (kind == CONTAINER_ELF)
        return elf_init(object, error);
    if (kind == CONTAINER_MACHO)
        return macho_init(object, error);
    return fail(error, ERROR_DAMAGED, "an archive or compressed file where a binary should be");
}

bool object_read_symbols_for(const struct object *image, const struct object *object,
                             const struct symbol_table *table, symbol_list *out)
{
    if (object->format == FORMAT_MACHO)
        return macho_read_symbols(image, object, table, out);
    const struct object *holder = object->descriptors.size ? object : image;
    CLEANUP(section_data_deinit) struct section_data descriptors = {0};
    struct error error;
    if (section_data_load(&descriptors, holder, &holder->descriptors, &error))
        return elf_read_symbols(object, table, descriptors.bytes, out);
    return error.kind != ERROR_SYSTEM && elf_read_symbols(object, table, (struct span){0}, out);
}

bool object_read_symbols(const struct object *object, const struct symbol_table *table,
                         symbol_list *out)
{
    return object_read_symbols_for(object, object, table, out);
}

bool object_read_variables(const struct object *object, const struct symbol_table *table,
                           symbol_list *out)
{
    if (object->format == FORMAT_ELF)
        return elf_read_variables(object, table, out);
    return table->entries.size == 0 || macho_read_variables(object, out);
}

bool object_has_stubs(const struct object *object)
{
    return object->format == FORMAT_ELF ? plt_has_stubs(object) : macho_has_stubs(object);
}

bool object_read_stubs(const struct object *object, stub_list *out)
{
    return object->format == FORMAT_ELF ? plt_read_stubs(object, out)
                                        : macho_read_stubs(object, out);
}
