#include "fs/symbolize/symbols.h"

#include "convert/base/text.h"
#include "convert/object/formats.h"
#include "convert/report/report.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

enum { HEXADECIMAL = 16, MAX_PLACES_SHOWN = 4 };

/* Names are compared up to this length, because many symbols could share one huge string. */
enum { MAX_NAME_SIZE = 64 * 1024 };

struct symbols {
    struct mapped_object other; /* a file with a full table, if the image has none */
    place_list functions;       /* by name */
    place_list variables;       /* by address */
    bool has_functions, has_variables;
};

void place_list_deinit(place_list *places)
{
    vector_deinit(places);
}

void symbols_destroy(struct symbols *symbols)
{
    if (!symbols)
        return;
    mapped_object_close(&symbols->other);
    vector_deinit(&symbols->functions);
    vector_deinit(&symbols->variables);
    free(symbols);
}

/* Closes the binary. A file found by a name alone must have the module's ID. */
static bool try_binary(const struct module *module, struct binary *binary,
                       struct mapped_object *out)
{
    const struct build_id *id = &module->gsym.reader.id;
    struct error ignored;
    const bool is_open = mapped_object_open(out, binary, &ignored);
    binary_close(binary);
    if (is_open && out->object.symbols.entries.size && build_id_equal(id, &out->object.id))
        return true;
    mapped_object_close(out);
    return false;
}

static void open_other(struct module *module, struct mapped_object *other)
{
    static const char *const roles[] = {"debug", "symbols", "image"};
    const struct slice_selector slice = {.id = module->gsym.reader.id};
    const bool has_image = module->image.file.descriptor >= 0;
    const json_t *inputs = json_object_get(module_report(module), "inputs");
    struct binary binary;
    struct error ignored;
    /* With no ID, only the conversion has checked which debug file is the image's. */
    for (size_t i = 0; (slice.id.size || has_image) && i < COUNT_OF(roles); i++) {
        const char *path = json_text_at(inputs, roles[i]);
        const bool is_open = binary_open(&(struct view){0}, path, &slice, &binary, &ignored);
        if (is_open && try_binary(module, &binary, other))
            return;
        binary_close(&binary);
    }
    if (slice.id.size && find_debug_file(module_sources_discovery(module->sources, &ignored),
                                         has_image ? &module->image : NULL, &slice.id, &binary))
        try_binary(module, &binary, other);
}

static struct symbols *symbols_of(struct module *module)
{
    if (module->symbols)
        return module->symbols;
    module->symbols = calloc(1, sizeof *module->symbols);
    const struct object *image = module_object(module);
    if (module->symbols && (!image || !image->symbols.entries.size))
        open_other(module, &module->symbols->other);
    return module->symbols;
}

/* The object with the full table, or NULL. */
static const struct object *full_object(struct module *module)
{
    const struct object *image = module_object(module);
    if (module->symbols->other.is_open)
        return &module->symbols->other.object;
    return image && image->symbols.entries.size ? image : NULL;
}

static int compare_symbols(const void *left_pointer, const void *right_pointer)
{
    const struct symbol *left = left_pointer;
    const struct symbol *right = right_pointer;
    return compare_numbers(left->start, right->start)
               ?: compare_numbers(left->end, right->end) ?: compare_numbers(left->strength, right->strength);
}

typedef bool table_reader(const struct object *, const struct symbol_table *, symbol_list *);

/* Appends them by address. */
static bool add_table(const struct object *object, const struct symbol_table *table,
                      table_reader *read_table, place_list *places)
{
    symbol_list symbols = {0};
    const bool is_read =
        read_table(object, table, &symbols) && vector_reserve(places, symbols.count);
    vector_sort(&symbols, compare_symbols);
    for (size_t i = 0, next = 0; is_read && i < symbols.count; i++) {
        const struct symbol *symbol = &symbols.items[i];
        while (next < symbols.count && symbols.items[next].start <= symbol->start)
            next++;
        const uint64_t next_start = next < symbols.count ? symbols.items[next].start : symbol->end;
        const uint64_t end = symbol->has_size ? next_start : MIN(next_start, symbol->end);
        places->items[places->count++] =
            (struct named_place){.name = symbol->name,
                                 .start = symbol->start,
                                 .size = symbol->has_size ? symbol->end - symbol->start : 0,
                                 .room = end - symbol->start,
                                 .is_exported = table == &object->dynamic_symbols};
    }
    vector_deinit(&symbols);
    return is_read;
}

static bool add_gsym_names(const struct gsym_reader *reader, place_list *places)
{
    for (size_t i = 0; i < reader->function_count; i++) {
        struct cursor cursor = gsym_reader_record(reader, i);
        struct gsym_record record;
        if (!gsym_record_read(reader, &cursor, &record))
            continue;
        const uint64_t start = gsym_reader_start(reader, i);
        const uint64_t end =
            i + 1 < reader->function_count ? gsym_reader_start(reader, i + 1) : start + record.size;
        if (!vector_push(places, (struct named_place){span_name(reader->strings, record.name),
                                                      start, record.size, end - start, false}))
            return false;
    }
    return true;
}

/* A version, after "@", is no part of a name. */
static int compare_names(const char *left, const char *right, size_t right_size)
{
    for (size_t i = 0; i < MAX_NAME_SIZE; i++) {
        const uint8_t one = left[i] == '@' ? 0 : (uint8_t)left[i];
        const uint8_t other = i == right_size || right[i] == '@' ? 0 : (uint8_t)right[i];
        if (one != other || !one)
            return one - other;
    }
    return 0;
}

static int compare_by_name(const void *left_pointer, const void *right_pointer)
{
    const struct named_place *left = left_pointer;
    const struct named_place *right = right_pointer;
    return compare_names(left->name, right->name, SIZE_MAX)
               ?: compare_numbers(left->start, right->start) ?: left->is_exported - right->is_exported;
}

static bool read_functions(struct module *module)
{
    struct symbols *symbols = symbols_of(module);
    if (!symbols || symbols->has_functions)
        return symbols != NULL;
    const struct object *full = full_object(module);
    const struct object *exporter = module_object(module) ?: full;
    place_list *places = &symbols->functions;
    places->count = 0;
    symbols->has_functions =
        (full ? add_table(full, &full->symbols, object_read_symbols, places)
              : add_gsym_names(&module->gsym.reader, places)) &&
        (!exporter || add_table(exporter, &exporter->dynamic_symbols, object_read_symbols, places));
    vector_sort(places, compare_by_name);
    return symbols->has_functions;
}

bool module_functions_named(struct module *module, struct text name, place_list *places,
                            struct error *error)
{
    places->count = 0;
    if (!read_functions(module))
        return fail_memory(error);
    const place_list *all = &module->symbols->functions;
    size_t low = 0;
    for (size_t high = all->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (compare_names(all->items[middle].name, name.data, name.size) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < all->count && compare_names(all->items[low].name, name.data, name.size) == 0;
         low++) {
        const struct named_place *place = &all->items[low];
        if (places->count && vector_last(places)->start == place->start)
            vector_last(places)->is_exported |= place->is_exported;
        else if (!vector_push(places, *place))
            return fail_memory(error);
    }
    return true;
}

static bool fail_as_ambiguous(const struct module *module, struct text name,
                              const place_list *places, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer list = {0};
    for (size_t i = 0; i < MIN(places->count, MAX_PLACES_SHOWN); i++)
        buffer_printf(&list, "%s0x%" PRIx64, i ? ", " : "", places->items[i].start);
    return fail(error, ERROR_AMBIGUOUS, "%s: \"%.*s\" is ambiguous: %zu functions have it, at %s%s",
                module->name, TEXT_ARGUMENTS(name), places->count, buffer_string(&list),
                places->count > MAX_PLACES_SHOWN ? " and more" : "");
}

/* "+0x12", or "+0x12/0x40" as the kernel prints it. Without a size, `size` is 0. */
static bool parse_offset(const char *plus, uint64_t *offset, uint64_t *size)
{
    char *end = NULL;
    errno = 0;
    *offset = strtoull(plus + 1, &end, HEXADECIMAL);
    if (end[0] == '/' && isxdigit((unsigned char)end[1]))
        *size = strtoull(end + 1, &end, HEXADECIMAL);
    return isxdigit((unsigned char)plus[1]) && !*end && errno == 0;
}

static void keep_of_size(place_list *places, uint64_t size)
{
    size_t count = 0;
    VECTOR_EACH (place, places)
        if (place->size == size || place->room == size)
            places->items[count++] = *place;
    places->count = count;
}

bool module_address_of_name(struct module *module, const char *word, uint64_t *address,
                            struct error *error)
{
    const char *plus = strrchr(word, '+');
    uint64_t offset = 0;
    uint64_t size = 0;
    const bool has_offset = plus && parse_offset(plus, &offset, &size);
    const struct text name = {word, has_offset ? (size_t)(plus - word) : strlen(word)};
    CLEANUP(place_list_deinit) place_list places = {0};
    if (!module_functions_named(module, name, &places, error))
        return false;
    if (places.count == 0)
        return fail(error, ERROR_NOT_FOUND, "%s: no function is named \"%.*s\"%s", module->name,
                    TEXT_ARGUMENTS(name),
                    full_object(module) ? ""
                                        : "; aliases need its symbol table, which is not here");
    if (has_offset && size)
        keep_of_size(&places, size);
    if (places.count == 0)
        return fail(error, ERROR_NOT_FOUND,
                    "%s: \"%.*s\" has another size here, so this is another build", module->name,
                    TEXT_ARGUMENTS(name));
    if (places.count > 1)
        return fail_as_ambiguous(module, name, &places, error);
    *address = places.items[0].start + (has_offset ? offset : 0);
    return true;
}

const struct named_place *module_variable_at(struct module *module, uint64_t address)
{
    struct symbols *symbols = symbols_of(module);
    if (!symbols)
        return NULL;
    place_list *places = &symbols->variables;
    const struct object *full = full_object(module);
    const struct object *object = full ?: module_object(module);
    if (!object)
        return NULL;
    if (!symbols->has_variables)
        add_table(object, full ? &object->symbols : &object->dynamic_symbols, object_read_variables,
                  places);
    symbols->has_variables = true;
    const size_t count = count_up_to(places->items, places->count, start, address);
    const struct named_place *place = count ? &places->items[count - 1] : NULL;
    if (!place)
        return NULL;
    const uint64_t size = object->format == FORMAT_MACHO ? place->room : MAX(place->size, 1);
    return address - place->start < size ? place : NULL;
}
