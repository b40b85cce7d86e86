#include "convert/inputs/stubs.h"

#include "convert/base/text.h"
#include "convert/object/formats.h"

#include <inttypes.h>

static void stub_list_deinit(stub_list *stubs)
{
    vector_deinit(stubs);
}

static bool add_stub(struct conversion *conversion, const struct stub *stub, struct arena *names,
                     struct work_account *account)
{
    char suffix[sizeof "+0x0123456789abcdef@plt"] = "@plt";
    if (stub->addend)
        format_array(suffix, "+0x%" PRIx64 "@plt", stub->addend);
    const size_t size = strlen(stub->target) + strlen(suffix) + 1;
    if (!conversion_spend_apart(conversion, account, size))
        return false;
    char *name = arena_allocate(names, size);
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

bool add_stub_symbols(struct conversion *conversion, const struct object *image,
                      struct arena *names, struct work_account *account)
{
    CLEANUP(stub_list_deinit) stub_list stubs = {0};
    if (!object_read_stubs(image, &stubs))
        return conversion_out_of_memory(conversion);
    const struct symbol_table *table =
        image->format == FORMAT_ELF ? &image->dynamic_symbols : &image->symbols;
    if (stubs.count)
        account->earned += (table->entries.size + table->strings.size) * WORK_PER_BYTE;
    VECTOR_EACH (stub, &stubs)
        if (!add_stub(conversion, stub, names, account))
            return false;
    /* Nothing needs the stubs' pages again. Others that are in use come back by themselves. */
    if (stubs.count && image->source.is_mapping)
        pages_release(image->source.memory, image->source.memory + image->source.size);
    conversion->stub_count = stubs.count;
    report_add(conversion->report, COUNT_STUBS, stubs.count);
    return true;
}
