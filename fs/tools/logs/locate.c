#include "fs/tools/logs/locate.h"

#define SMALLEST_PAGE (4 * KIB)
#define LARGEST_PAGE (64 * KIB)

#define OTHER_BUILD "; give the build that ran with --module FILE"

/* The kernel measures such a function up to whatever it has loaded next, often a page's end. */
static bool ends_loaded_section(struct module *module, const struct named_place *place)
{
    const struct image *image = module_image(module);
    if (!image->is_relocatable)
        return false;
    VECTOR_EACH (section, &image->sections)
        if (section->is_code && place->start - section->address < section->size)
            return place->start + place->room >= section->address + section->size;
    return false;
}

static bool place_fits(struct module *module, const struct named_place *place,
                       const struct log_frame *frame)
{
    if (frame->basis == BASIS_KERNEL_SYMBOL)
        return place->room == frame->size || place->size == frame->size ||
               (frame->size > place->size && frame->number <= place->size &&
                ends_loaded_section(module, place));
    /* A module is loaded at a whole page, so an address keeps its low bits. */
    return (frame->run_time_address - frame->number - place->start) % SMALLEST_PAGE == 0;
}

static bool locate_symbol(struct module *module, const struct log_frame *frame, uint64_t *address,
                          struct error *error)
{
    CLEANUP(place_list_deinit) place_list places = {0};
    if (!module_functions_named(module, frame->symbol, &places, error))
        return false;
    bool wants_export = false;
    VECTOR_EACH (place, &places)
        wants_export |= frame->basis == BASIS_EXPORT && place->kind == PLACE_EXPORT;
    size_t count = 0;
    VECTOR_EACH (place, &places) {
        if (place_fits(module, place, frame) && (place->kind == PLACE_EXPORT || !wants_export)) {
            *address = place->start + frame->number;
            count++;
        }
    }
    if (count > 1)
        return fail(error, ERROR_AMBIGUOUS, "%.*s is ambiguous: %zu functions in %s fit the frame",
                    TEXT_ARGUMENTS(frame->symbol), count, module->name);
    return count == 1 ||
           fail(error, ERROR_NOT_FOUND, "%s has no function %.*s%s" OTHER_BUILD, module->name,
                TEXT_ARGUMENTS(frame->symbol), places.count ? " of that size and place" : "");
}

/* Whether the segment takes `size` bytes when it is mapped in pages of some usual size. */
static bool is_mapped_as(const struct segment *segment, uint64_t size, uint64_t *start)
{
    for (uint64_t page = SMALLEST_PAGE; segment->is_code && page <= LARGEST_PAGE; page *= 4) {
        const uint64_t end = (segment->address + segment->size + page - 1) & ~(page - 1);
        if (end - (segment->address & ~(page - 1)) == size) {
            *start = segment->address & ~(page - 1);
            return true;
        }
    }
    return false;
}

static bool locate_in_mapping(struct module *module, const struct log_frame *frame,
                              uint64_t *address, struct error *error)
{
    const struct image *image = module_segments(module);
    if (!image->has_segments)
        return fail(error, ERROR_INVALID, "%s has no segments; give the binary with --module FILE",
                    module->name);
    size_t count = 0;
    uint64_t start = 0;
    VECTOR_EACH (segment, &image->segments)
        count += is_mapped_as(segment, frame->size, &start);
    if (count == 0)
        return fail(error, ERROR_NOT_FOUND, "%s has no code of the mapping's size" OTHER_BUILD,
                    module->name);
    if (frame->basis == BASIS_FILE &&
        module_address_of_offset(module, frame->number, address, error))
        return true;
    /* A debug file may have lost the offsets. */
    *address = start + frame->offset_in_mapping;
    return count == 1 || fail(error, ERROR_AMBIGUOUS, "the mapping is ambiguous: %zu in %s fit it",
                              count, module->name);
}

static bool locate_number(struct module *module, const struct log_frame *frame, uint64_t *address,
                          struct error *error)
{
    switch (frame->basis) {
    case BASIS_LINKED:
        *address = frame->number;
        return true;
    case BASIS_LOAD_ADDRESS:
        *address = first_page_of(&module->gsym.reader) + frame->number;
        return true;
    case BASIS_EXPORT:
    case BASIS_KERNEL_SYMBOL:
        return locate_symbol(module, frame, address, error);
    case BASIS_FILE:
    case BASIS_MAPPING:
        return locate_in_mapping(module, frame, address, error);
    default:
        return fail(error, ERROR_NOT_FOUND, "give the whole report, with its table of images");
    }
}

bool locate_frame(struct module *module, const struct log_frame *frame, uint64_t *address,
                  struct error *error)
{
    if (!locate_number(module, frame, address, error))
        return false;
    *address -= frame->is_return_address;
    return true;
}
