#include "fs/tools/profiles/pprof.h"

#include "convert/object/codecs.h"
#include "convert/object/unpack.h"

#include <errno.h>
#include <inttypes.h>
#include <xxhash.h>

#define MAX_PROFILE_SIZE GIB

/* Real profiles take up to 15 times their size in memory. Empty messages would take 70. */
#define MEMORY_ALLOWANCE (64 * MIB)
enum { USUAL_MEMORY_RATIO = 16, MAX_MEMORY_RATIO = 32, GZIP_LEVEL = 1 };

void pprof_deinit(struct pprof *profile)
{
    arena_deinit(&profile->arena);
    table_deinit(&profile->mapping_places);
    table_deinit(&profile->function_places);
    vector_deinit(&profile->strings);
    vector_deinit(&profile->functions);
}

static bool fail_as_too_large(struct error *error)
{
    return fail(error, ERROR_LIMIT, "the profile is larger than the limit of %" PRIu64 " bytes",
                MAX_PROFILE_SIZE);
}

static bool may_hold(struct conversation *conversation, uint64_t bytes, struct error *error)
{
    return conversation_may_hold(conversation, bytes) ||
           fail(error, ERROR_SYSTEM, "the profile was given up");
}

static bool read_to_end(struct conversation *conversation, struct error *error)
{
    while (conversation_read_more(conversation)) {
        if (conversation->in.size > MAX_PROFILE_SIZE)
            return fail_as_too_large(error);
        if (!may_hold(conversation, USUAL_MEMORY_RATIO * conversation->in.size, error))
            return false;
    }
    errno = conversation->read_error;
    return errno == 0 || fail_errno(error, "cannot read it");
}

/* Its size is not known beforehand, so more room is asked for only once a try has proved the need.
 */
static bool inflate_whole(struct conversation *conversation, struct span packed, struct buffer *out,
                          struct error *error)
{
    const uint64_t limit = MIN(unpack_limit(packed.size), MAX_PROFILE_SIZE);
    for (uint64_t room = packed.size; room < limit;) {
        room = MIN(room * USUAL_MEMORY_RATIO, limit);
        out->size = 0;
        if (!may_hold(conversation, room, error))
            return false;
        if (unpack(CONTAINER_GZIP, packed, room, out, error))
            return true;
        if (error->kind != ERROR_LIMIT || room == limit)
            return false;
    }
    return fail_as_too_large(error);
}

static void *allocate(void *context, size_t size)
{
    struct pprof *profile = context;
    const bool is_allowed = size < profile->allowance;
    profile->allowance = is_allowed ? profile->allowance - size : 0;
    return is_allowed ? arena_allocate(&profile->arena, size) : NULL;
}

static void leave_in_arena(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

static bool parse(struct pprof *profile, struct span bytes, struct error *error)
{
    ProtobufCAllocator allocator = {allocate, leave_in_arena, profile};
    arc4random_buf(&profile->seed, sizeof profile->seed);
    profile->allowance = MEMORY_ALLOWANCE + MAX_MEMORY_RATIO * bytes.size;
    profile->message = pprof__profile__unpack(&allocator, bytes.size, bytes.data);
    if (!profile->allowance)
        return fail(error, ERROR_LIMIT, "the profile would take over %d times its size in memory",
                    MAX_MEMORY_RATIO);
    return profile->message || fail(error, ERROR_DAMAGED, "the profile is damaged or cut short");
}

/* The file chooses its IDs, and must not choose their slots with them. */
static uint64_t key_of(const struct pprof *profile, uint64_t id)
{
    return XXH3_64bits_withSeed(&id, sizeof id, profile->seed);
}

static bool list_id(const struct pprof *profile, struct table *places, const char *kind,
                    uint64_t id, struct error *error)
{
    if (id == 0 || table_get(places, key_of(profile, id)))
        return fail(error, ERROR_DAMAGED,
                    "the profile is damaged: the %s ID %" PRIu64 " is reserved or used twice", kind,
                    id);
    return table_set(places, key_of(profile, id), places->count + 1) || fail_memory(error);
}

static bool fail_to_find(const char *kind, uint64_t number, struct error *error)
{
    return fail(error, ERROR_DAMAGED, "the profile is damaged: it has no %s %" PRIu64, kind,
                number);
}

static bool check_string(const struct pprof *profile, uint64_t index, struct error *error)
{
    return index < profile->strings.count || fail_to_find("string", index, error);
}

static bool list_strings(struct pprof *profile, struct error *error)
{
    const Pprof__Profile *message = profile->message;
    if (message->n_strings == 0 || message->strings[0].len)
        return fail(error, ERROR_DAMAGED,
                    "the profile is damaged or cut short: it lacks its first, empty string");
    for (size_t i = 0; i < message->n_strings; i++)
        if (!vector_push(&profile->strings, message->strings[i]))
            return fail_memory(error);
    return true;
}

static bool list_mappings(struct pprof *profile, struct error *error)
{
    for (size_t i = 0; i < profile->message->n_mappings; i++) {
        const Pprof__Mapping *mapping = profile->message->mappings[i];
        if (!list_id(profile, &profile->mapping_places, "mapping", mapping->id, error) ||
            !check_string(profile, MAX(mapping->file, mapping->build_id), error))
            return false;
    }
    return true;
}

static bool list_functions(struct pprof *profile, struct error *error)
{
    for (size_t i = 0; i < profile->message->n_functions; i++) {
        Pprof__Function *function = profile->message->functions[i];
        if (!list_id(profile, &profile->function_places, "function", function->id, error) ||
            !check_string(profile, MAX(function->name, function->system_name), error) ||
            !check_string(profile, function->file, error))
            return false;
        if (!vector_push(&profile->functions, function))
            return fail_memory(error);
    }
    return true;
}

/* A reference to nothing would otherwise come to mean something that is added. */
static bool check_locations(const struct pprof *profile, struct error *error)
{
    for (size_t i = 0; i < profile->message->n_locations; i++) {
        const Pprof__Location *location = profile->message->locations[i];
        if (location->mapping_id && !pprof_mapping_of(profile, location))
            return fail_to_find("mapping", location->mapping_id, error);
        for (size_t line = 0; line < location->n_lines; line++) {
            const uint64_t id = location->lines[line]->function_id;
            if (id && !table_get(&profile->function_places, key_of(profile, id)))
                return fail_to_find("function", id, error);
        }
    }
    return true;
}

bool pprof_read(struct pprof *profile, struct conversation *conversation, struct error *error)
{
    if (!read_to_end(conversation, error))
        return false;
    struct span bytes = conversation_peek(conversation);
    CLEANUP(buffer_deinit) struct buffer unpacked = {0};
    if (is_gzipped(bytes)) {
        if (!inflate_whole(conversation, bytes, &unpacked, error))
            return false;
        bytes = buffer_span(&unpacked);
    }
    return may_hold(conversation, USUAL_MEMORY_RATIO * bytes.size, error) &&
           parse(profile, bytes, error) && list_strings(profile, error) &&
           list_mappings(profile, error) && list_functions(profile, error) &&
           check_locations(profile, error);
}

static bool append_gzipped(struct buffer *out, struct span bytes)
{
    struct libdeflate_compressor *compressor = libdeflate.libdeflate_alloc_compressor(GZIP_LEVEL);
    const size_t room = libdeflate.libdeflate_gzip_compress_bound(compressor, bytes.size);
    const bool has_room = compressor && buffer_reserve(out, room);
    if (has_room)
        out->size += libdeflate.libdeflate_gzip_compress(compressor, bytes.data, bytes.size,
                                                         out->data + out->size, room);
    libdeflate.libdeflate_free_compressor(compressor);
    return has_room;
}

bool pprof_write(struct pprof *profile, struct buffer *out, struct error *error)
{
    if (!libdeflate_load(error))
        return false;
    Pprof__Profile message = *profile->message;
    message.strings = profile->strings.items;
    message.n_strings = profile->strings.count;
    message.functions = profile->functions.items;
    message.n_functions = profile->functions.count;
    uint8_t *bytes = arena_allocate(&profile->arena, pprof__profile__get_packed_size(&message));
    return (bytes &&
            append_gzipped(out, (struct span){bytes, pprof__profile__pack(&message, bytes)})) ||
           fail_memory(error);
}

struct text pprof_string(const struct pprof *profile, uint64_t index)
{
    const ProtobufCBinaryData *string = &profile->strings.items[index];
    return (struct text){string->len ? (const char *)string->data : "", string->len};
}

Pprof__Mapping *pprof_mapping_of(const struct pprof *profile, const Pprof__Location *location)
{
    const uint64_t place =
        table_get(&profile->mapping_places, key_of(profile, location->mapping_id));
    return place ? profile->message->mappings[place - 1] : NULL;
}

bool pprof_has_name_for(const struct pprof *profile, const Pprof__Location *location)
{
    for (size_t i = 0; i < location->n_lines; i++) {
        const uint64_t place =
            table_get(&profile->function_places, key_of(profile, location->lines[i]->function_id));
        const Pprof__Function *function = place ? profile->functions.items[place - 1] : NULL;
        if (function && (pprof_string(profile, function->name).size ||
                         pprof_string(profile, function->system_name).size))
            return true;
    }
    return false;
}

uint64_t pprof_add_string(struct pprof *profile, struct text text)
{
    const ProtobufCBinaryData copy = {text.size, arena_copy(&profile->arena, text.data, text.size)};
    return copy.data && vector_push(&profile->strings, copy) ? profile->strings.count - 1 : 0;
}

uint64_t pprof_add_function(struct pprof *profile, uint64_t name, uint64_t system_name,
                            uint64_t file)
{
    Pprof__Function *function = arena_allocate(&profile->arena, sizeof *function);
    if (!function || !vector_push(&profile->functions, function))
        return 0;
    do
        profile->last_function_id++;
    while (table_get(&profile->function_places, key_of(profile, profile->last_function_id)));
    pprof__function__init(function);
    function->id = profile->last_function_id;
    function->name = name;
    function->system_name = system_name;
    function->file = file;
    return function->id;
}

bool pprof_renew_lines(struct pprof *profile, Pprof__Location *location, size_t count)
{
    Pprof__Line *lines = arena_allocate(&profile->arena, count * sizeof *lines);
    Pprof__Line **pointers = arena_allocate(&profile->arena, count * sizeof(Pprof__Line *));
    if (!lines || !pointers)
        return false;
    for (size_t i = 0; i < count; i++) {
        pprof__line__init(&lines[i]);
        pointers[i] = &lines[i];
    }
    location->lines = pointers;
    location->n_lines = count;
    return true;
}
