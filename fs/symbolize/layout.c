#include "fs/symbolize/layout.h"

#include "convert/base/system.h"
#include "fs/symbolize/code.h"

#include <inttypes.h>

/* In seconds. */
#define OFFSET_SEARCH_PAUSE 60.0

uint64_t first_page_of(const struct gsym_reader *reader)
{
    return reader->base & ~(SMALLEST_PAGE - 1);
}

const struct image *module_segments(struct module *module)
{
    const struct image *image = module_image(module);
    if (module->kind == MODULE_OF_ID && image_lacks_offsets(image) &&
        clock_seconds() >= module->next_offset_search) {
        guest_seek_offsets(module->guest, &module->gsym.reader.id, &module->image,
                           gsym_file_bytes(&module->gsym));
        module->next_offset_search = clock_seconds() + OFFSET_SEARCH_PAUSE;
    }
    return image;
}

/* A GSYM file alone has no segments. */
static bool is_linked_at(struct module *module, uint64_t address)
{
    const struct gsym_reader *reader = &module->gsym.reader;
    uint64_t offset = 0;
    VECTOR_EACH (segment, &module_image(module)->segments)
        if (segment->is_code && address - segment->address <= segment->size)
            return true;
    return module_function_at(module, address - 1, &offset) ||
           (reader->function_count && address >= reader->base &&
            address <= gsym_reader_start(reader, reader->function_count - 1));
}

uint64_t module_address_from_base(struct module *module, uint64_t base, uint64_t address)
{
    const uint64_t first_page = first_page_of(&module->gsym.reader);
    return first_page && is_linked_at(module, address) ? address : first_page + (address - base);
}

/* Segments may share a page of the file, but not a byte. */
static const struct segment *segment_at(const struct image *image, uint64_t offset)
{
    const struct segment *found = NULL;
    VECTOR_EACH (segment, &image->segments)
        if (segment->has_offset && offset - segment->offset < segment->size &&
            offset >= segment->offset && (!found || !found->is_code))
            found = segment;
    return found;
}

bool image_address_of_offset(const struct image *image, const char *name, uint64_t offset,
                             uint64_t *address, struct error *error)
{
    if (image->is_relocatable)
        return fail(error, ERROR_INVALID,
                    "%s: an object file has no segments; give name+offset, or use addr2line -j",
                    name);
    if (!image->has_segments)
        return fail(error, ERROR_INVALID,
                    "%s: its segments are not recorded, so file offsets cannot be used. Name the "
                    "binary, or give it to `gsymfs cache add`",
                    name);
    const struct segment *segment = segment_at(image, offset);
    if (!image_has_offsets(image) && (!segment || !segment->is_code))
        return fail(error, ERROR_INVALID,
                    "%s: its debug file does not keep the file offsets. Name the binary, or give "
                    "it to `gsymfs cache add`",
                    name);
    if (!segment)
        return fail(error, ERROR_NOT_FOUND, "%s: the offset 0x%" PRIx64 " is in no segment", name,
                    offset);
    *address = segment->address + (offset - segment->offset);
    return true;
}

bool module_address_of_offset(struct module *module, uint64_t offset, uint64_t *address,
                              struct error *error)
{
    return image_address_of_offset(module_segments(module), module->name, offset, address, error);
}

static uint64_t mapped_size(const struct segment *segment, uint64_t page)
{
    return align_up(segment->address % page + segment->size, page);
}

/*
 * Whether a segment could be at the mapping's offset. In the file, it follows the `earlier_bytes`
 * of other code, and is no further from the start than it is in memory.
 */
static bool may_be_at_offset(const struct module *module, const struct code_mapping *mapping,
                             const struct segment *segment, uint64_t earlier_bytes, uint64_t page)
{
    const uint64_t end = segment->address + segment->size - first_page_of(&module->gsym.reader);
    return !mapping->has_offset || (mapping->offset + page > earlier_bytes &&
                                    mapping->offset + mapping->size <= align_up(end, page));
}

/* x86 has only the smallest pages, though Android's emulator lays files out for larger ones. */
static bool may_have_pieces(struct module *module, uint64_t page)
{
    const uint32_t machine = module_machine(module);
    return page == SMALLEST_PAGE || (machine != EM_X86_64 && machine != EM_386);
}

enum mapping_fit module_fit_mapping(struct module *module, const struct code_mapping *mapping,
                                    uint64_t *linked_start)
{
    const uint64_t bounds = mapping->start | mapping->size | mapping->offset;
    uint64_t earlier_bytes = 0;
    size_t count = 0;
    bool is_doubtful = false;
    VECTOR_EACH (segment, &module_image(module)->segments) {
        if (!segment->is_code)
            continue;
        bool fits = false;
        for (uint64_t page = SMALLEST_PAGE; page <= LARGEST_PAGE && bounds % page == 0; page *= 4) {
            const uint64_t size = mapped_size(segment, page);
            /* mprotect and a move to huge pages leave pieces. */
            is_doubtful |= mapping->size < size && may_have_pieces(module, page) &&
                           may_be_at_offset(module, mapping, segment, earlier_bytes, page);
            if (mapping->size != size)
                continue;
            /* A mapping that takes in the headers, as pprof's may, can have a later segment's size.
             */
            is_doubtful |= mapping->has_offset && mapping->offset + page <= earlier_bytes;
            /* Page sizes that give a segment one length also give it one start. */
            *linked_start = segment->address - segment->address % page;
            fits = true;
        }
        count += fits;
        earlier_bytes += segment->size;
    }
    if (count == 0)
        return FIT_NONE;
    return count == 1 && !is_doubtful ? FIT_ONE : FIT_AMBIGUOUS;
}
