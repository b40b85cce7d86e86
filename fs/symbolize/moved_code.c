#include "fs/symbolize/moved_code.h"

#include "convert/base/text.h"
#include "fs/symbolize/code.h"
#include "fs/symbolize/layout.h"

/* Linkers leave a few pages between segments, which may be huge ones. */
#define MAX_SHIFT (64 * MIB)

void load_list_deinit(load_list *loads)
{
    vector_deinit(loads);
}

bool is_anonymous(const struct mapping *mapping)
{
    const char *path = mapping->path;
    return !path[0] || starts_with(path, "[anon") || starts_with(path, "[heap]") ||
           starts_with(path, "/anon_hugepage" DELETED_MARK) || starts_with(path, "/dev/zero");
}

static bool may_be_moved_code(const struct mapping *mapping)
{
    return mapping->is_code && !mapping->is_writable && is_anonymous(mapping);
}

static uint64_t shift_of(const struct mapping *mapping, uint64_t start)
{
    return mapping->start - start - mapping->offset;
}

/* lld and mold pack their segments, so that the code's may begin in the file's first page too. */
static bool continues(const struct mapping *last, const struct mapping *next, uint64_t start)
{
    if (next->inode != last->inode || strcmp(next->path, last->path) != 0 ||
        next->start < last->end || shift_of(next, start) > MAX_SHIFT)
        return false;
    return next->offset || (last->start == start && !last->is_code && next->is_code &&
                            next->start - start <= LARGEST_PAGE);
}

/* The first mapping of a file in a load that begins with `first`, or NULL if none begins there. */
static const struct mapping *first_of_file(const struct mapping *first, const struct mapping *end)
{
    if (!is_anonymous(first))
        return first->offset == 0 ? first : NULL;
    const struct mapping *next = first + 1;
    const bool has_moved_start = may_be_moved_code(first) && end - next > 1 && next->is_code &&
                                 !is_anonymous(next) && next->start == first->end &&
                                 shift_of(next, first->start) == 0 &&
                                 continues(next, next + 1, first->start);
    return has_moved_start ? next : NULL;
}

/* The last mapping of what begins with `first`. That is `first` itself if no load does. */
static const struct mapping *last_of_load(const struct mapping *first, const struct mapping *end)
{
    const struct mapping *last = first_of_file(first, end);
    if (!last)
        return first;
    for (const struct mapping *next = last + 1; next < end; next++) {
        if (is_anonymous(next))
            continue;
        if (!continues(last, next, first->start))
            break;
        last = next;
    }
    return last;
}

static bool has_moved_code(const struct mapping *first, const struct mapping *last)
{
    for (const struct mapping *mapping = first; mapping < last; mapping++)
        if (may_be_moved_code(mapping))
            return true;
    return false;
}

bool loads_find(load_list *loads, const struct maps *maps)
{
    const struct mapping *all = maps->mappings.items;
    loads->count = 0;
    for (size_t index = 0; index < maps->mappings.count; index++) {
        const struct mapping *first = all + index;
        const struct mapping *last = last_of_load(first, all + maps->mappings.count);
        index = (size_t)(last - all);
        const struct load load = {first->start, last->end, shift_of(last, first->start), index};
        if (has_moved_code(first, last) && !vector_push(loads, load))
            return false;
    }
    return true;
}

const struct load *load_with_code(const load_list *loads, const struct mapping *mapping)
{
    const size_t count = count_up_to(loads->items, loads->count, start, mapping->start);
    const struct load *load = count ? &loads->items[count - 1] : NULL;
    const bool is_code = is_anonymous(mapping) ? may_be_moved_code(mapping) : mapping->is_code;
    return is_code && load && mapping->start < load->end ? load : NULL;
}

/* A debug file may have lost the offsets, and a GSYM file has no segments. */
static bool allows_shift(const struct image *image, uint64_t linked_start, uint64_t shift)
{
    VECTOR_EACH (segment, &image->segments)
        if (!segment->has_offset || segment->address - linked_start - segment->offset == shift)
            return true;
    return !image->has_segments;
}

bool load_locate(const struct load *load, struct module *module, uint64_t address, uint64_t *linked)
{
    *linked = module_address_from_base(module, load->start, address);
    const uint64_t linked_start = *linked - (address - load->start);
    return module_may_have_code_at(module, *linked) &&
           allows_shift(module_image(module), linked_start, load->shift);
}
