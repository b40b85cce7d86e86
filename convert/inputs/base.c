#include "convert/inputs/base.h"

#include "convert/gsym/decoder.h"

/* With no size, a symbol gives way to a stub, as the one that it was made from would have. */
static bool add_function(struct conversion *conversion, const struct gsym_function *function)
{
    const char *name = string_table_get(conversion->model->names, function->name).data;
    const bool has_only_lines = strcmp(name, GSYM_UNKNOWN) == 0 && function->row_count &&
                                !function->inline_count && !function->extras;
    if (function->row_count || function->inline_count || function->extras)
        return vector_push(&conversion->pieces,
                           (struct piece){.function = *function,
                                          .kind = has_only_lines ? PIECE_LINES : PIECE_FUNCTION});
    return vector_push(&conversion->symbols, (struct symbol){.name = name,
                                                             .start = function->start,
                                                             .end = gsym_function_end(function)});
}

bool read_base(struct conversion *conversion)
{
    const struct span bytes = conversion->job->base->gsym;
    struct gsym_model *model = conversion->model;
    struct gsym_reader reader;
    struct error error;
    if (!gsym_reader_init(&reader, bytes, &error) || !gsym_decode(&reader, model, &error))
        return conversion_abort(conversion, &error);
    conversion->budget += (int64_t)bytes.size * WORK_PER_BYTE;
    VECTOR_EACH (function, &model->functions)
        if (!add_function(conversion, function))
            return conversion_out_of_memory(conversion);
    model->functions.count = 0;
    return true;
}
