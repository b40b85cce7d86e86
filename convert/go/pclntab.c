#include "convert/go/pclntab.h"

#include "convert/go/function.h"

#include <inttypes.h>

/* C calls Go through this function of runtime/cgo, which is in every program that has both. */
#define CGO_MARK "crosscall2"

struct reader {
    struct go_decoder decoder;
    interval_list code;
    interval_list described; /* by the DWARF */
    bool has_c;
};

static bool list_described(const piece_list *pieces, interval_list *out)
{
    CLEANUP(intervals_deinit) interval_list all = {0};
    CLEANUP(intervals_deinit) interval_list scratch = {0};
    VECTOR_EACH (piece, pieces)
        if (piece->kind >= PIECE_FUNCTION &&
            !vector_push(&all, (struct interval){piece->function.start,
                                                 gsym_function_end(&piece->function), 0}))
            return false;
    return intervals_flatten(&all, out, &scratch);
}

static bool add_function(struct reader *reader, const struct go_function *function)
{
    struct conversion *conversion = reader->decoder.conversion;
    uint32_t size = 0;
    if (intervals_find(&reader->described, function->start))
        return true;
    if (!go_function_measure(&reader->decoder, function, &size))
        return false;
    if (size == 0)
        return true;
    const struct interval *code = intervals_find(&reader->code, function->start);
    if (!code || size > code->end - function->start)
        return false;
    reader->has_c |= strcmp(function->name, CGO_MARK) == 0;
    if (conversion->job->options.no_dwarf) {
        const struct symbol symbol = {.name = function->name,
                                      .start = function->start,
                                      .end = function->start + size,
                                      .has_size = true,
                                      .strength = SYMBOL_UNTYPED};
        return vector_push(&conversion->symbols, symbol) || conversion_out_of_memory(conversion);
    }
    struct piece piece = {.kind = PIECE_GO_FUNCTION};
    return go_function_decode(&reader->decoder, function, &piece.function) &&
           (vector_push(&conversion->pieces, piece) || conversion_out_of_memory(conversion));
}

static void add_functions(struct reader *reader)
{
    struct conversion *conversion = reader->decoder.conversion;
    for (uint64_t i = 0; i < reader->decoder.module->function_count && !conversion->failed; i++) {
        struct go_function function;
        if (!go_function_read(&reader->decoder, i, &function) || !add_function(reader, &function))
            report_warn(conversion->report, WARNING_DAMAGED_GO_FUNCTION, i,
                        "Go's pclntab is damaged for the function at 0x%" PRIx64, function.start);
    }
    if (reader->has_c && reader->described.count == 0 && !conversion->job->options.no_dwarf)
        report_warn(conversion->report, WARNING_MISSING_CGO_DWARF, 0,
                    "Go's pclntab leaves out the program's C code, and no DWARF was found for it");
}

bool read_go_table(struct conversion *conversion, const struct object *image)
{
    const struct convert_options *options = &conversion->job->options;
    if (!object_has_go_table(image) || (options->no_dwarf && options->no_symbols))
        return true;
    CLEANUP(go_memory_deinit) struct go_memory memory;
    struct go_module module;
    struct error error;
    if (!go_memory_init(&memory, image))
        return conversion_out_of_memory(conversion);
    if (!go_module_find(&memory, &module, &error)) {
        report_warn(conversion->report, WARNING_UNUSABLE_GO_TABLE, 0, "Go's pclntab: %s",
                    error.message);
        return true;
    }
    const size_t table_size = (size_t)(module.functions.data - module.names.data);
    conversion->budget += (int64_t)(table_size + module.functions.size) * WORK_PER_BYTE;
    struct reader reader = {.decoder = {.conversion = conversion, .module = &module}};
    if (object_code_ranges(image, &reader.code) &&
        list_described(&conversion->pieces, &reader.described))
        add_functions(&reader);
    else
        conversion_abort_for_memory(conversion);
    go_decoder_deinit(&reader.decoder);
    intervals_deinit(&reader.code);
    intervals_deinit(&reader.described);
    return !conversion->failed;
}
