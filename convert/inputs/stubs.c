#include "convert/inputs/stubs.h"

#include "convert/base/text.h"
#include "convert/object/formats.h"

#include <inttypes.h>

static void stub_list_deinit(stub_list *stubs)
{
    vector_deinit(stubs);
}

static bool add_stub(struct conversion *conversion, const struct stub *stub)
{
    char suffix[sizeof "+0x0123456789abcdef@plt"] = "@plt";
    if (stub->addend)
        format_array(suffix, "+0x%" PRIx64 "@plt", stub->addend);
    const size_t size = strlen(stub->target) + strlen(suffix) + 1;
    if (!conversion_spend(conversion, size))
        return false;
    char *name = arena_allocate(&conversion->model->arena, size);
    const struct symbol symbol = {.name = name,
                                  .start = stub->start,
                                  .end = stub->end,
                                  .has_size = true,
                                  .strength = SYMBOL_GLOBAL};
    if (!name || !vector_push(&conversion->symbols, symbol))
        return conversion_out_of_memory(conversion);
    stpcpy(stpcpy(name, stub->target), suffix);
    return true;
}

bool add_stub_symbols(struct conversion *conversion, const struct object *image)
{
    CLEANUP(stub_list_deinit) stub_list stubs = {0};
    if (!object_read_stubs(image, &stubs))
        return conversion_out_of_memory(conversion);
    const struct symbol_table *table =
        image->format == FORMAT_ELF ? &image->dynamic_symbols : &image->symbols;
    if (stubs.count)
        conversion->budget += (int64_t)(table->entries.size + table->strings.size) * WORK_PER_BYTE;
    VECTOR_EACH (stub, &stubs)
        if (!add_stub(conversion, stub))
            return false;
    report_add(conversion->report, COUNT_STUBS, stubs.count);
    return true;
}
