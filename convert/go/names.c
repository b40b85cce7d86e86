#include "convert/go/names.h"

#include "convert/base/cursor.h"
#include "convert/go/module.h"

#include <ctype.h>
#include <xxhash.h>

/* Generic functions, assembly's middle dots and the compiler's own helpers are spelt in many ways.
 */
static bool is_plain(const char *name)
{
    enum { LONGEST_NAME = 256 };
    size_t size = 0;
    while (size < LONGEST_NAME && name[size] &&
           (isalnum((unsigned char)name[size]) || strchr("_./()*", name[size])))
        size++;
    return !name[size] && strchr(name, '.') && !strstr(name, "..");
}

static bool add_function(const struct go_module *module, uint64_t index, symbol_list *functions)
{
    struct cursor entry =
        cursor_at(module->functions, index * 2 * sizeof(uint32_t), module->big_endian);
    const uint64_t start = go_module_address(module, cursor_u32(&entry));
    struct cursor function = cursor_at(module->functions, cursor_u32(&entry), module->big_endian);
    cursor_skip(&function, sizeof(uint32_t));
    const char *name = span_name(module->names, cursor_u32(&function));
    return function.failed || !is_plain(name) ||
           vector_push(functions,
                       (struct symbol){.name = name, .start = start, .strength = SYMBOL_GLOBAL});
}

bool go_describe(const struct object *object, uint64_t *digest, symbol_list *functions)
{
    *digest = 0;
    if (!object_has_go_table(object))
        return true;
    CLEANUP(go_memory_deinit) struct go_memory memory;
    struct go_module module;
    struct error ignored;
    if (!go_memory_init(&memory, object))
        return false;
    if (!go_module_find(&memory, &module, &ignored))
        return true;
    const struct span tables[] = {module.names, module.values, module.functions};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        *digest = XXH3_64bits_withSeed(tables[i].data, tables[i].size, *digest) | 1;
    for (uint64_t i = 0; functions && i < module.function_count; i++)
        if (!add_function(&module, i, functions))
            return false;
    return true;
}
