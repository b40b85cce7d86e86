/*
 * Apple's linker leaves DWARF in the object files, and writes stabs that say where each function
 * of each object went. Objects are converted at their own addresses, and the pieces then moved.
 */
#include "convert/apple/debug_map.h"

#include "convert/base/table.h"
#include "convert/base/text.h"
#include "convert/merge/claims.h"
#include "convert/object/ar.h"
#include "convert/object/formats.h"
#include "convert/object/macho.h"
#include "convert/transform/transform.h"

struct mapped_function {
    const char *name;
    uint64_t linked_address;
    uint64_t size;
    uint64_t object_address; /* UINT64_MAX if the object lacks it */
};

/* A static library, or one slice of it, whose members have been listed. */
struct known_archive {
    char *path;
    int64_t modified;
    uint64_t origin;
    uint64_t size;
    ar_index index;
};

/* One N_OSO or N_LIB entry. */
struct map_entry {
    struct conversion *conversion;
    const struct object *program;
    struct macho_symbol stab;
    uint64_t number;
    char member[PATH_MAX];                    /* empty unless it is in a static library */
    VECTOR(struct mapped_function) functions; /* by name, once it is whole */
    VECTOR(struct known_archive) archives;    /* of all entries so far */
};

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct mapped_function *)left)->name,
                  ((const struct mapped_function *)right)->name);
}

/* Learns each function's address in the object, and returns how many it has. */
static size_t locate_functions(struct map_entry *entry, const struct object *object)
{
    size_t found = 0;
    struct macho_symbol symbol;
    VECTOR_EACH (function, &entry->functions)
        function->object_address = UINT64_MAX;
    for (uint64_t index = 0; macho_symbol_at(object, index, &symbol); index++) {
        struct mapped_function *function =
            bsearch(&(struct mapped_function){.name = symbol.name}, entry->functions.items,
                    entry->functions.count, sizeof *function, compare_names);
        if (function && macho_code_section(object, &symbol)) {
            found += function->object_address == UINT64_MAX;
            function->object_address = symbol.value;
        }
    }
    return found;
}

/*
 * Reproducible links store no time. But a linker cuts an object at its symbols, so in an unchanged
 * one each function still ends at a symbol or with its section.
 */
static bool has_linked_sizes(const struct map_entry *entry, const struct object *object)
{
    if (entry->stab.type != N_OSO || entry->stab.value)
        return true;
    CLEANUP(table_deinit) struct table ends = {0};
    struct macho_symbol symbol;
    for (uint64_t index = 0; macho_symbol_at(object, index, &symbol); index++) {
        const struct section_header *section = macho_code_section(object, &symbol);
        if (section && !(table_set(&ends, symbol.value, 1) &&
                         table_set(&ends, section->address + section->size, 1)))
            return conversion_out_of_memory(entry->conversion);
    }
    VECTOR_EACH (function, &entry->functions)
        if (function->object_address != UINT64_MAX &&
            !table_get(&ends, function->object_address + function->size))
            return false;
    return true;
}

/* Each member has an entry of its own, but its library is listed only once. */
static const ar_index *index_of(struct map_entry *entry, const struct input *library,
                                const struct source *archive, struct error *refusal)
{
    for (size_t i = entry->archives.count; i-- > 0;) {
        const struct known_archive *known = &entry->archives.items[i];
        if (known->size == archive->size && known->origin == archive->origin &&
            known->modified == library->modified && strcmp(known->path, library->path) == 0)
            return &known->index;
    }
    struct known_archive known = {.path = strdup(library->path),
                                  .modified = library->modified,
                                  .origin = archive->origin,
                                  .size = archive->size};
    if (ar_read_index(archive, &known.index, refusal) &&
        ((known.path && vector_push(&entry->archives, known)) || fail_memory(refusal)))
        return &vector_last(&entry->archives)->index;
    free(known.path);
    vector_deinit(&known.index);
    return NULL;
}

/* A library may be universal, and if its times are zeroed only the symbols tell namesakes apart. */
static bool open_member(struct map_entry *entry, struct input *library, struct error *refusal)
{
    struct source archives[MAX_UNIVERSAL_SLICES] = {library->whole};
    size_t count = 1;
    enum container_kind kind;
    if (container_identify(&library->whole, &kind, refusal) && kind == CONTAINER_UNIVERSAL &&
        !macho_universal_slices(&library->whole, archives, &count, refusal))
        return false;
    for (size_t i = 0; i < count; i++) {
        const ar_index *index = index_of(entry, library, &archives[i], refusal);
        struct source member;
        for (size_t skip = 0;
             index && ar_find_member(&archives[i], index, entry->member, (int64_t)entry->stab.value,
                                     skip, &member, refusal);
             skip++) {
            object_deinit(&library->object);
            if (object_init(&library->object, &member, refusal) &&
                library->object.format == FORMAT_MACHO &&
                strcmp(library->object.arch, entry->program->arch) == 0 &&
                locate_functions(entry, &library->object) == entry->functions.count &&
                has_linked_sizes(entry, &library->object))
                return true;
        }
    }
    return false;
}

static bool check_object(void *context, struct input *candidate, struct error *refusal)
{
    struct map_entry *entry = context;
    if (entry->member[0])
        return open_member(entry, candidate, refusal);
    if (entry->stab.type == N_OSO && entry->stab.value &&
        candidate->modified != (int64_t)entry->stab.value)
        return fail(refusal, ERROR_DAMAGED, "it has changed since the link");
    if (!input_matches(candidate, entry->program, &(struct build_id){0}, refusal))
        return false;
    if (!object_has_dwarf(&candidate->object))
        return fail(refusal, ERROR_NOT_FOUND, "it has no DWARF");
    if (!locate_functions(entry, &candidate->object))
        return fail(refusal, ERROR_DAMAGED, "it has none of the program's functions");
    return has_linked_sizes(entry, &candidate->object) ||
           fail(refusal, ERROR_DAMAGED, "its functions have changed size since the link");
}

/* Moves the parts of the claimed pieces that lie in one function to where the linker put it. */
static bool move_pieces(struct map_entry *entry, const struct mapped_function *function,
                        const piece_list *pieces, const struct claims *claims)
{
    struct conversion *conversion = entry->conversion;
    const interval_list *cover = &claims->cover;
    const uint64_t start = function->object_address;
    const uint64_t end =
        start + MIN(function->size, UINT64_MAX - MAX(start, function->linked_address));
    for (size_t i = intervals_first_after(cover, start);
         start < end && i < cover->count && cover->items[i].start < end; i++) {
        const struct piece *whole = &pieces->items[claim_owner(claims, cover->items[i].rank)];
        if (whole->kind == PIECE_PADDING)
            continue;
        /* Of an object's functions that were folded into one, dsymutil puts the last first. */
        struct piece moved = {
            .unit = entry->number, .position = ~whole->position, .kind = whole->kind};
        if (!conversion_spend(conversion, 1 + (uint64_t)whole->function.inline_count) ||
            !gsym_function_slice(&whole->function, MAX(cover->items[i].start, start),
                                 MIN(cover->items[i].end, end), &conversion->model->arena,
                                 &moved.function))
            return false;
        moved.function.start += function->linked_address - start;
        if (!vector_push(&conversion->pieces, moved) ||
            !conversion_spend(conversion, moved.function.row_count))
            return false;
    }
    return true;
}

static bool convert_object(struct map_entry *entry, const struct input *input)
{
    CLEANUP(intervals_deinit) interval_list code = {0};
    piece_list pieces = {0};
    bool converted = object_code_ranges(&input->object, &code) &&
                     transform_dwarf(entry->conversion, input, &code, &pieces);
    for (size_t of_functions = 0; converted && of_functions <= 1; of_functions++) {
        CLEANUP(claims_deinit) struct claims claims = {0};
        converted = claim_pieces(&pieces, of_functions, &claims);
        VECTOR_EACH (function, &entry->functions)
            converted = converted && move_pieces(entry, function, &pieces, &claims);
    }
    vector_deinit(&pieces);
    report_add(entry->conversion->report, COUNT_DEBUG_MAP_OBJECTS, 1);
    return converted || conversion_out_of_memory(entry->conversion);
}

static bool follow_entry(struct map_entry *entry)
{
    if (!entry->stab.name || entry->functions.count == 0)
        return true;
    struct text path = text_of(entry->stab.name);
    const char *parenthesis = strrchr(path.data, '(');
    entry->member[0] = 0;
    if (parenthesis && ends_with(parenthesis, ")")) {
        format_array(entry->member, "%.*s", (int)(strlen(parenthesis) - 2), parenthesis + 1);
        path.size = (size_t)(parenthesis - path.data);
    }
    vector_sort(&entry->functions, compare_names);
    struct companion_request request;
    CLEANUP(input_close) struct input input = {0};
    companion_request_init(&request, entry->stab.type == N_LIB ? ROLE_LIBRARY : ROLE_OBJECT,
                           entry->program, path);
    if (input_find(entry->conversion, &request, check_object, entry, &input))
        return convert_object(entry, &input);
    report_warn(entry->conversion->report, WARNING_MISSING_OBJECT, entry->number,
                "%s is missing or has changed, so its functions have symbols only",
                entry->stab.name);
    return !entry->conversion->failed;
}

bool follow_debug_map(struct conversion *conversion, const struct object *program)
{
    struct map_entry entry = {.conversion = conversion, .program = program};
    struct macho_symbol stab;
    bool sound = true;
    for (uint64_t index = 0; sound && macho_symbol_at(program, index, &stab); index++) {
        if (stab.type == N_OSO || stab.type == N_LIB) {
            sound = follow_entry(&entry);
            entry.stab = stab;
            entry.number = index;
            entry.functions.count = 0;
        } else if (stab.type == N_FUN && stab.name[0]) {
            sound = vector_push(&entry.functions,
                                (struct mapped_function){.name = stab.name,
                                                         .linked_address = stab.value}) ||
                    conversion_out_of_memory(conversion);
        } else if (stab.type == N_FUN && entry.functions.count) {
            vector_last(&entry.functions)->size = stab.value;
        }
    }
    sound = sound && follow_entry(&entry);
    VECTOR_EACH (known, &entry.archives) {
        free(known->path);
        vector_deinit(&known->index);
    }
    vector_deinit(&entry.archives);
    vector_deinit(&entry.functions);
    return sound;
}
