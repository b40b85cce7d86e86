/*
 * Caches keep this form: the count of places, each place, and the names. A place is five numbers:
 * its kind, the offset of its name, its start, size and room. All have 64 bits, the lowest first.
 */
#include "convert/tables.h"

#include "convert/base/cursor.h"
#include "convert/go/names.h"
#include "convert/inputs/input.h"
#include "convert/object/formats.h"

enum { NUMBER_SIZE = sizeof(uint64_t), PLACE_SIZE = 5 * NUMBER_SIZE };

struct writer {
    const struct object *object;
    struct buffer places, names;
};

static void writer_deinit(struct writer *writer)
{
    buffer_deinit(&writer->places);
    buffer_deinit(&writer->names);
}

void place_list_deinit(place_list *places)
{
    vector_deinit(places);
}

/* Names may overlap, so their table is copied whole, after its places. */
static void add_place(struct writer *writer, struct span names, struct named_place place)
{
    if (!place.name[0])
        return;
    const uint64_t name = writer->names.size + (uint64_t)((const uint8_t *)place.name - names.data);
    const uint64_t numbers[] = {place.kind, name, place.start, place.size, place.room};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_uint(&writer->places, NUMBER_SIZE, numbers[i]);
}

static void add_names(struct writer *writer, struct span names)
{
    buffer_append(&writer->names, names.data, names.size);
    buffer_append(&writer->names, "", 1);
}

static int compare_symbols(const void *left_pointer, const void *right_pointer)
{
    const struct symbol *left = left_pointer;
    const struct symbol *right = right_pointer;
    return compare_numbers(left->start, right->start) ?: compare_numbers(left->end, right->end) ?: compare_numbers(left->strength, right->strength);
}

static void add_symbols(struct writer *writer, const struct symbol_table *table,
                        enum place_kind kind)
{
    const struct object *object = writer->object;
    CLEANUP(symbols_deinit) symbol_list symbols = {0};
    const bool is_variable = kind == PLACE_VARIABLE;
    writer->places.failed |=
        !(is_variable ? object_read_variables : object_read_symbols)(object, table, &symbols);
    vector_sort(&symbols, compare_symbols);
    for (size_t i = 0, next = 0; i < symbols.count; i++) {
        const struct symbol *symbol = &symbols.items[i];
        while (next < symbols.count && symbols.items[next].start <= symbol->start)
            next++;
        const uint64_t next_start = next < symbols.count ? symbols.items[next].start : symbol->end;
        const uint64_t room =
            (symbol->has_size ? next_start : MIN(next_start, symbol->end)) - symbol->start;

        const uint64_t size = symbol->has_size ? symbol->end - symbol->start : 0;
        /* Mach-O gives a variable no size. */
        const uint64_t variable_room = object->format == FORMAT_MACHO ? room : MAX(size, 1);
        add_place(writer, object_bytes(object, table->strings),
                  (struct named_place){symbol->name, symbol->start, size,
                                       is_variable ? variable_room : room, kind});
    }
}

static void add_tables(struct writer *writer)
{
    const struct object *object = writer->object;
    const struct symbol_table *const tables[] = {
        [PLACE_FUNCTION] = &object->symbols, [PLACE_EXPORT] = &object->dynamic_symbols};
    const enum place_kind with_variables =
        object->symbols.entries.size ? PLACE_FUNCTION : PLACE_EXPORT;
    for (enum place_kind kind = 0; kind < COUNT_OF(tables); kind++) {
        add_symbols(writer, tables[kind], kind);
        if (kind == with_variables)
            add_symbols(writer, tables[kind], PLACE_VARIABLE);
        add_names(writer, object_bytes(object, tables[kind]->strings));
    }
    const struct span names = object_bytes(object, object->section_names);
    VECTOR_EACH (header, &object->headers)
        add_place(writer, names,
                  (struct named_place){span_name(names, header->name), header->address,
                                       header->size, header->size,
                                       header->is_code ? PLACE_CODE_SECTION : PLACE_SECTION});
    add_names(writer, names);
}

bool tables_write(const struct convert_job *job, struct buffer *out, struct report *report,
                  struct error *error)
{
    CLEANUP(input_close) struct input input = {0};
    if (!input_map(&input, job->image, error) || !input_parse(&input, &job->slice, error))
        return fail_in(error, input.path);
    CLEANUP(writer_deinit) struct writer writer = {.object = &input.object};
    CLEANUP(image_deinit) struct image record = {0};
    if (!image_of_object(&record, &input.object) ||
        !go_describe(&input.object, &record.go_digest, NULL))
        return fail_memory(error);
    report_input(report, ROLE_IMAGE, input.path);
    report_describe(report, &input.object);
    report_image(report, &record);
    add_tables(&writer);
    buffer_uint(out, NUMBER_SIZE, writer.places.size / PLACE_SIZE);
    buffer_append(out, writer.places.data, writer.places.size);
    buffer_append(out, writer.names.data, writer.names.size);
    return !(writer.places.failed || writer.names.failed || out->failed) || fail_memory(error);
}

bool tables_read(struct span tables, enum place_kind kind, place_list *places)
{
    struct cursor cursor = cursor_at(tables, 0, false);
    const uint64_t count = cursor_u64(&cursor);
    struct cursor rows = cursor_take(&cursor, MIN(count, tables.size) * PLACE_SIZE);
    const struct span names = {cursor.at, cursor_left(&cursor)};
    while (cursor_left(&rows)) {
        const bool is_wanted = cursor_u64(&rows) == kind;
        struct named_place place = {.name = span_name(names, cursor_u64(&rows)), .kind = kind};
        place.start = cursor_u64(&rows);
        place.size = cursor_u64(&rows);
        place.room = cursor_u64(&rows);
        if (is_wanted && !vector_push(places, place))
            return false;
    }
    return true;
}
