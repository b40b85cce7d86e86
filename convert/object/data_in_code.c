#include "convert/object/data_in_code.h"

struct known_code {
    interval_list starts; /* of every function, sorted, and ranked by its index */
    interval_list sized;  /* the addresses of functions that have a size */
};

static void known_code_deinit(struct known_code *code)
{
    vector_deinit(&code->starts);
    vector_deinit(&code->sized);
}

static bool known_code_init(struct known_code *code, const symbol_list *functions)
{
    CLEANUP(intervals_deinit) interval_list sized = {0};
    CLEANUP(intervals_deinit) interval_list scratch = {0};
    for (size_t index = 0; index < functions->count; index++) {
        const struct symbol *function = &functions->items[index];
        const struct interval range = {function->start, function->end, index};
        if (!vector_push(&code->starts, range) ||
            (function->has_size && !vector_push(&sized, range)))
            return false;
    }
    return intervals_sort(&code->starts, &scratch) &&
           intervals_flatten(&sized, &code->sized, &scratch);
}

/*
 * An exported function without a size is handwritten, and local data after its start is its own.
 * A local one proves nothing: the C runtime's frame_dummy stands right before GHC's code.
 */
static bool is_table_of(const struct symbol *data, const struct symbol *function)
{
    if (function->start == data->start)
        return function->strength != SYMBOL_UNTYPED;
    return !function->has_size && function->strength > SYMBOL_LOCAL &&
           data->strength == SYMBOL_LOCAL && data->start < function->end;
}

bool add_data_in_code(const symbol_list *data, symbol_list *functions)
{
    CLEANUP(known_code_deinit) struct known_code code = {0};
    if (data->count && !known_code_init(&code, functions))
        return false;
    const interval_list *starts = &code.starts;
    VECTOR_EACH (symbol, data) {
        /* At 0 firmware has its vectors, and a symbol there would vouch for discarded code. */
        if (symbol->start == 0 || intervals_find(&code.sized, symbol->start))
            continue;
        const size_t next = count_up_to(starts->items, starts->count, start, symbol->start);
        if (next && is_table_of(symbol, &functions->items[starts->items[next - 1].rank]))
            continue;
        struct symbol part = *symbol;
        if (next < starts->count)
            part.end = MIN(part.end, starts->items[next].start);
        if (!vector_push(functions, part))
            return false;
    }
    return true;
}
