/* A DWARF function wins its addresses. Symbols fill in the rest, with any lines that lie there. */
#include "convert/merge/merge.h"

#include "convert/base/text.h"
#include "convert/merge/claims.h"
#include "convert/merge/doubts.h"
#include "convert/merge/spelling.h"

/* Who can own an address, from weakest to strongest. */
enum layer { LAYER_LINES, LAYER_SYMBOLS, LAYER_FUNCTIONS, LAYER_COUNT };

enum { LAYER_SHIFT = 40, MAX_MERGED = 1 << 12, LONG_NAME_SIZE = 512, SEGMENTS_PER_BATCH = 256 };

struct merger {
    struct conversion *conversion;
    struct gsym_model *model;
    struct claims layers[LAYER_COUNT];
    bool claimed[LAYER_COUNT];
    bool has_mangled_symbols;
    interval_list segments; /* who owns which addresses */
    uint32_t unknown_file;
    VECTOR(struct gsym_row) rows;
    VECTOR(struct gsym_function) merged;
};

static const struct piece *piece_of(const struct merger *merger, enum layer layer, uint64_t rank)
{
    return &merger->conversion->pieces.items[claim_owner(&merger->layers[layer], rank)];
}

static const struct symbol *symbol_of(const struct merger *merger, uint64_t rank)
{
    return &merger->conversion->symbols.items[claim_owner(&merger->layers[LAYER_SYMBOLS], rank)];
}

static uint32_t add_text(struct merger *merger, struct text name)
{
    /* A symbol is named again for each part that others leave of it. */
    if (name.size > LONG_NAME_SIZE)
        conversion_spend(merger->conversion, name.size / WORK_PER_BYTE);
    return string_table_add(merger->model->names, name);
}

static uint32_t add_name(struct merger *merger, const char *name)
{
    return add_text(merger, text_of(merger->conversion->failed ? GSYM_UNKNOWN : name));
}

/* With -g1 or -gline-tables-only, DWARF has "f" where the symbol has "_ZN2ns1fEv". Else NULL. */
static const char *fuller_symbol(const struct merger *merger, const struct piece *piece)
{
    if (!merger->has_mangled_symbols)
        return NULL;
    const char *name = string_table_get(merger->model->names, piece->function.name).data;
    if (is_mangled(name))
        return NULL;
    const struct interval here = claims_at(&merger->layers[LAYER_SYMBOLS], piece->function.start);
    const uint64_t count = MIN(here.end - here.start, (uint64_t)MAX_COMPARED_SYMBOLS);
    /* A constructor or destructor has two symbols. More than that means folded code. */
    const bool is_coded = count <= (name[0] == '_' ? 2U : 1U) && is_coded_name(name);
    for (uint64_t i = 1; i <= count; i++) {
        const char *symbol = symbol_of(merger, here.end - i)->name;
        const bool says_more =
            piece->kind == PIECE_BARE_FUNCTION ? is_mangled(symbol) : symbol_has_scope(symbol);
        if (says_more && (is_coded || symbol_spells(symbol, name)))
            return symbol;
    }
    return NULL;
}

/* Before Go 1.21, its table has "f[...]" where the symbol has "f[int]". */
static uint32_t name_go_function(struct merger *merger, const struct gsym_function *function,
                                 const struct symbol *symbol)
{
    const char *name = string_table_get(merger->model->names, function->name).data;
    const char *gap = strstr(name, "[...]");
    const bool fuller = gap && symbol && symbol->start == function->start &&
                        strncmp(symbol->name, name, (size_t)(gap - name) + 1) == 0;
    return fuller ? add_name(merger, symbol->name) : function->name;
}

static uint32_t name_function(struct merger *merger, const struct piece *piece)
{
    const struct gsym_function *function = &piece->function;
    if (function->name == 0 || piece->kind == PIECE_GO_FUNCTION) {
        const struct interval *claim =
            intervals_find(&merger->layers[LAYER_SYMBOLS].cover, function->start);
        const struct symbol *owner = claim ? symbol_of(merger, claim->rank) : NULL;
        return function->name ? name_go_function(merger, function, owner)
                              : add_name(merger, owner ? owner->name : GSYM_UNKNOWN);
    }
    const char *symbol = fuller_symbol(merger, piece);
    if (!symbol || merger->conversion->failed)
        return function->name;
    /* A cold part has the name of its function. */
    const char *cold = strstr(symbol, ".cold");
    return add_text(merger,
                    cold ? (struct text){symbol, (size_t)(cold - symbol)} : text_of(symbol));
}

static bool add_merged(struct merger *merger, const struct gsym_function *primary,
                       struct gsym_function other)
{
    if (other.size != primary->size || other.name == primary->name ||
        merger->merged.count == MAX_MERGED)
        return true;
    VECTOR_EACH (known, &merger->merged)
        if (known->name == other.name)
            return true;
    return vector_push(&merger->merged, other);
}

/* lld erases the DIEs of functions that it folds, so only their symbols tell of them. */
static bool attach_merged(struct merger *merger, struct gsym_function *function)
{
    merger->merged.count = 0;
    const struct interval pieces = claims_at(&merger->layers[LAYER_FUNCTIONS], function->start);
    for (uint64_t position = pieces.end; position-- > pieces.start;) {
        const struct piece *piece = piece_of(merger, LAYER_FUNCTIONS, position);
        struct gsym_function other = piece->function;
        other.name = name_function(merger, piece);
        if (!add_merged(merger, function, other))
            return false;
    }
    const struct interval symbols = claims_at(&merger->layers[LAYER_SYMBOLS], function->start);
    const bool needs_symbols = merger->merged.count == 0 && symbols.end - symbols.start > 1;
    for (uint64_t position = symbols.end; needs_symbols && position-- > symbols.start;) {
        const struct symbol *symbol = symbol_of(merger, position);
        const uint32_t size =
            symbol->has_size ? (uint32_t)(symbol->end - symbol->start) : function->size;
        if (symbol->strength != SYMBOL_UNTYPED &&
            !add_merged(merger, function,
                        (struct gsym_function){.start = function->start,
                                               .size = size,
                                               .name = add_name(merger, symbol->name)}))
            return false;
    }
    if (merger->merged.count == 0)
        return true;
    struct gsym_extras extras = gsym_function_extras(function);
    extras.merged_count = (uint32_t)merger->merged.count;
    extras.merged = arena_copy(&merger->model->arena, merger->merged.items,
                               merger->merged.count * sizeof *extras.merged);
    function->extras = arena_copy(&merger->model->arena, &extras, sizeof extras);
    return extras.merged && function->extras;
}

static bool take_part(struct merger *merger, const struct gsym_function *whole, uint64_t start,
                      uint64_t end, struct gsym_function *out)
{
    *out = *whole;
    return (start == whole->start && end == gsym_function_end(whole)) ||
           (conversion_spend(merger->conversion, whole->inline_count) &&
            gsym_function_slice(whole, start, end, &merger->model->arena, out));
}

static bool append_row(struct merger *merger, uint64_t offset, uint32_t file, uint32_t line)
{
    const bool repeats = merger->rows.count && vector_last(&merger->rows)->file == file &&
                         vector_last(&merger->rows)->line == line;
    return repeats || vector_push(&merger->rows, (struct gsym_row){(uint32_t)offset, file, line});
}

/* Gives a function that has no DIE the rows that lie in its range. */
static bool attach_lines(struct merger *merger, struct gsym_function *function)
{
    const interval_list *cover = &merger->layers[LAYER_LINES].cover;
    const uint64_t end = gsym_function_end(function);
    uint64_t address = function->start;
    merger->rows.count = 0;
    for (size_t i = intervals_first_after(cover, address);
         i < cover->count && cover->items[i].start < end; i++) {
        struct gsym_function lines;
        if (!take_part(merger, &piece_of(merger, LAYER_LINES, cover->items[i].rank)->function,
                       MAX(cover->items[i].start, address), MIN(cover->items[i].end, end),
                       &lines) ||
            (lines.start > address &&
             !append_row(merger, address - function->start, merger->unknown_file, 0)))
            return false;
        for (size_t n = 0; n < lines.row_count; n++)
            if (!append_row(merger, lines.start - function->start + lines.rows[n].offset,
                            lines.rows[n].file, lines.rows[n].line))
                return false;
        address = gsym_function_end(&lines);
    }
    if (merger->rows.count && address < end &&
        !append_row(merger, address - function->start, merger->unknown_file, 0))
        return false;
    function->row_count = (uint32_t)merger->rows.count;
    function->rows = arena_copy(&merger->model->arena, merger->rows.items,
                                merger->rows.count * sizeof *function->rows);
    return function->rows != NULL;
}

/* `address` must be in the function, which must have rows. */
static bool has_row_at(const struct gsym_function *function, uint64_t address)
{
    const uint64_t offset = address - function->start;
    const size_t before = count_up_to(function->rows, function->row_count, offset, offset);
    return function->rows[before - 1].offset == offset;
}

/*
 * ld.bfd can point a discarded copy of a function at a thunk of the same size, which has rows but
 * no DIE. The code that was kept is always the earlier unit's.
 */
static bool is_misplaced_copy(const struct merger *merger, const struct piece *piece)
{
    const uint64_t start = piece->function.start;
    const struct interval *claim = intervals_find(&merger->layers[LAYER_LINES].cover, start);
    const struct piece *lines = claim ? piece_of(merger, LAYER_LINES, claim->rank) : NULL;
    return lines && lines->unit < piece->unit && lines->line_table != piece->line_table &&
           lines->function.start && claim->end >= gsym_function_end(&piece->function) &&
           has_row_at(&lines->function, start);
}

/* Leaves the name 0 if the segment is only padding. */
static bool make_function(struct merger *merger, const struct interval *segment,
                          struct gsym_function *function)
{
    const enum layer layer = (enum layer)(segment->rank >> LAYER_SHIFT);
    *function = (struct gsym_function){.start = segment->start,
                                       .size = (uint32_t)(segment->end - segment->start)};
    if (layer == LAYER_SYMBOLS) {
        const struct symbol *symbol = symbol_of(merger, segment->rank);
        if (!attach_lines(merger, function))
            return false;
        if (symbol->has_size || symbol->start == segment->start || function->row_count)
            function->name = add_name(merger, symbol->name);
        return true;
    }
    const struct piece *piece = piece_of(merger, layer, segment->rank);
    if (piece->kind == PIECE_PADDING)
        return true;
    if (layer == LAYER_FUNCTIONS && is_misplaced_copy(merger, piece)) {
        function->name = name_function(merger, &(struct piece){.function = *function});
        return attach_lines(merger, function);
    }
    if (!take_part(merger, &piece->function, segment->start, segment->end, function))
        return false;
    if (layer == LAYER_FUNCTIONS) {
        function->name = name_function(merger, piece);
        return true;
    }
    if (function->row_count > 1 || has_row_at(&piece->function, segment->start))
        function->name = add_name(merger, GSYM_UNKNOWN);
    return true;
}

static bool has_mangled_symbols(const symbol_list *symbols)
{
    VECTOR_EACH (symbol, symbols)
        if (is_mangled(symbol->name))
            return true;
    return false;
}

/* The symbols are claimed already, so their layer's task looks for mangled names. */
static void study_layer(void *context, size_t layer, uint32_t thread)
{
    struct merger *merger = context;
    const struct conversion *conversion = merger->conversion;
    (void)thread;
    if (layer == LAYER_SYMBOLS)
        merger->has_mangled_symbols = has_mangled_symbols(&conversion->symbols);
    else
        merger->claimed[layer] =
            claim_pieces(&conversion->pieces, layer == LAYER_FUNCTIONS, &merger->layers[layer]);
}

/* Lays the layers over each other. */
static bool divide_addresses(struct merger *merger)
{
    CLEANUP(intervals_deinit) interval_list all = {0};
    CLEANUP(intervals_deinit) interval_list scratch = {0};
    size_t next[LAYER_COUNT] = {0};
    size_t total = 0;
    pool_for(merger->conversion->job->pool, 0, LAYER_COUNT, study_layer, merger);
    for (size_t layer = 0; layer < LAYER_COUNT; layer++) {
        if (!merger->claimed[layer])
            return false;
        total += merger->layers[layer].cover.count;
    }
    if (!vector_resize(&all, total))
        return false;
    /* The covers are sorted already, so interleaving them spares a sort. */
    VECTOR_EACH (claim, &all) {
        claim->start = UINT64_MAX;
        for (uint64_t layer = 0; layer < LAYER_COUNT; layer++) {
            const interval_list *cover = &merger->layers[layer].cover;
            if (next[layer] < cover->count && cover->items[next[layer]].start <= claim->start) {
                *claim = cover->items[next[layer]];
                claim->rank |= layer << LAYER_SHIFT;
            }
        }
        next[claim->rank >> LAYER_SHIFT]++;
    }
    if (!intervals_flatten(&all, &merger->segments, &scratch))
        return false;
    vector_trim(&merger->segments);
    return true;
}

static enum report_count count_for(const struct merger *merger, const struct interval *segment)
{
    const enum layer layer = (enum layer)(segment->rank >> LAYER_SHIFT);
    if (layer == LAYER_SYMBOLS)
        return COUNT_SYMBOL_FUNCTIONS;
    const bool is_go = piece_of(merger, layer, segment->rank)->kind == PIECE_GO_FUNCTION;
    return is_go ? COUNT_GO_FUNCTIONS : COUNT_DWARF_FUNCTIONS;
}

/* The function of a DIE that owns the segment just as it is, or else NULL. */
static const struct gsym_function *intact_function(const struct merger *merger,
                                                   const struct interval *segment)
{
    if (segment->rank >> LAYER_SHIFT != LAYER_FUNCTIONS)
        return NULL;
    const struct piece *piece = piece_of(merger, LAYER_FUNCTIONS, segment->rank);
    const struct gsym_function *function = &piece->function;
    const bool is_whole =
        segment->start == function->start && segment->end == gsym_function_end(function);
    const bool keeps_name =
        function->name && piece->kind != PIECE_GO_FUNCTION && !fuller_symbol(merger, piece);
    return is_whole && keeps_name && !is_misplaced_copy(merger, piece) ? function : NULL;
}

/* In a loop of its own, many of these wait for memory at once. */
static void prefetch_segment(const struct merger *merger, const struct interval *segment)
{
    if (segment->rank >> LAYER_SHIFT != LAYER_FUNCTIONS)
        return;
    const struct piece *piece = piece_of(merger, LAYER_FUNCTIONS, segment->rank);
    __builtin_prefetch(&piece->line_table);
    __builtin_prefetch(string_table_get(merger->model->names, piece->function.name).data);
}

/* Most functions need no new name or rows, so threads can share them. The rest get the name 0. */
static void copy_intact_functions(void *context, size_t batch, uint32_t thread)
{
    const struct merger *merger = context;
    const size_t end = MIN((batch + 1) * SEGMENTS_PER_BATCH, merger->segments.count);
    (void)thread;
    for (size_t i = batch * SEGMENTS_PER_BATCH; i < end; i++)
        prefetch_segment(merger, &merger->segments.items[i]);
    for (size_t i = batch * SEGMENTS_PER_BATCH; i < end; i++) {
        const struct gsym_function *function = intact_function(merger, &merger->segments.items[i]);
        merger->model->functions.items[i] = function ? *function : (struct gsym_function){0};
    }
}

static bool merge(struct merger *merger)
{
    struct conversion *conversion = merger->conversion;
    struct gsym_model *model = merger->model;
    struct claims *symbols = &merger->layers[LAYER_SYMBOLS];
    merger->claimed[LAYER_SYMBOLS] = symbols->sorted.count == conversion->symbols.count ||
                                     claim_symbols(&conversion->symbols, symbols);
    if (!merger->claimed[LAYER_SYMBOLS] || !settle_doubts(conversion, symbols) ||
        !divide_addresses(merger) || !vector_reserve(&model->functions, merger->segments.count))
        return false;
    pool_for(conversion->job->pool, 0, batch_count(merger->segments.count, SEGMENTS_PER_BATCH),
             copy_intact_functions, merger);
    uint64_t counts[COUNT_KIND_COUNT] = {0};
    for (size_t i = 0; i < merger->segments.count; i++) {
        const struct interval *segment = &merger->segments.items[i];
        struct gsym_function function = model->functions.items[i];
        const bool is_intact = function.name != 0;
        if (!is_intact && !make_function(merger, segment, &function))
            return false;
        if (function.name == 0)
            continue;
        if (conversion->job->options.merged_functions && !attach_merged(merger, &function))
            return false;
        model->functions.items[model->functions.count++] = function;
        counts[is_intact ? COUNT_DWARF_FUNCTIONS : count_for(merger, segment)]++;
        counts[COUNT_LINE_ROWS] += function.row_count;
        counts[COUNT_INLINE_NODES] += function.inline_count;
    }
    for (enum report_count count = 0; count < COUNT_KIND_COUNT; count++)
        report_add(conversion->report, count, counts[count]);
    return !conversion->failed && !string_table_failed(merger->model->names) &&
           !string_table_failed(merger->model->paths);
}

bool merge_functions(struct conversion *conversion, struct claims *symbols)
{
    struct merger merger = {.conversion = conversion,
                            .model = conversion->model,
                            .layers[LAYER_SYMBOLS] = *symbols,
                            .unknown_file =
                                string_table_add(conversion->model->paths, text_of(GSYM_UNKNOWN))};
    *symbols = (struct claims){0};
    const bool merged = merge(&merger);
    for (size_t layer = 0; layer < LAYER_COUNT; layer++)
        claims_deinit(&merger.layers[layer]);
    vector_deinit(&merger.segments);
    vector_deinit(&merger.rows);
    vector_deinit(&merger.merged);
    return merged || conversion_out_of_memory(conversion);
}
