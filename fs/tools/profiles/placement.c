#include "fs/tools/profiles/placement.h"

#include "convert/base/text.h"
#include "fs/symbolize/code.h"

/* x86 and AArch64 move their kernels by a multiple of this. */
#define KERNEL_ALIGNMENT (2 * MIB)
#define KERNEL_HALF (UINT64_C(1) << 63)

/* perf's name, which may end in that of the symbol where the mapping starts. */
static bool is_perfs_kernel(struct text path)
{
    return text_find(path, "kernel.kallsyms") != NULL;
}

/* A file at the same path on this machine is no evidence, and a profile has nothing to check it by.
 */
static struct module *find_by_name(struct placement *placement)
{
    struct module_label label = placement->label;
    struct given_module *named = NULL;
    if (is_perfs_kernel(label.path))
        label = (struct module_label){.path = text_of(KERNEL_NAME),
                                      .kernel_function = text_of("_text")};
    if (!given_named(placement->given, &label, &named, &placement->error))
        return NULL;
    if (named)
        return given_open(placement->given, named, &placement->error);
    error_set(&placement->error, ERROR_NOT_FOUND,
              "the profile has no ID for it; give the build that ran with --module FILE");
    return NULL;
}

static enum placement_kind place_start_at(struct placement *placement, uint64_t linked_start)
{
    placement->slide = placement->mapping.start - linked_start;
    return PLACED_BY_SLIDE;
}

static enum placement_kind refuse(struct placement *placement, const char *why)
{
    error_set(&placement->error, ERROR_INVALID, "%s", why);
    return PLACED_NOWHERE;
}

/* The first that stays in memory. */
static const struct image_section *first_code_section(const struct image *image)
{
    VECTOR_EACH (section, &image->sections)
        if (section->is_code && section->size && !starts_with(section->name, ".init"))
            return section;
    return NULL;
}

static bool find_stext(struct module *module, uint64_t *address)
{
    CLEANUP(place_list_deinit) place_list places = {0};
    if (!module_functions_named(module, text_of("_stext"), &places, &(struct error){0}) ||
        places.count != 1)
        return false;
    *address = places.items[0].start;
    return true;
}

/* So it is for /proc/kallsyms of the same boot, which has no sections. */
static bool begins_at(const struct gsym_reader *reader, uint64_t address)
{
    return reader->function_count && gsym_reader_start(reader, 0) == address;
}

/* The mapping starts at _text, the first code, or at _stext. On x86 they are at most bytes apart.
 */
static enum placement_kind place_kernel(struct placement *placement)
{
    struct module *kernel = placement->module;
    const uint64_t start = placement->mapping.start;
    const bool says_text = text_find(placement->label.path, "]_text");
    const bool says_stext = text_find(placement->label.path, "]_stext");
    const bool may_be_text = !says_stext || module_machine(kernel) == EM_X86_64;
    const struct image_section *first = first_code_section(module_image(kernel));
    uint64_t linked = 0;
    if (!first && begins_at(&kernel->gsym.reader, start))
        return place_start_at(placement, start);
    if (first && may_be_text &&
        (start - first->address) % (says_text ? SMALLEST_PAGE : KERNEL_ALIGNMENT) == 0)
        return place_start_at(placement, first->address);
    if (!says_text && find_stext(kernel, &linked) &&
        (start - linked) % (says_stext ? SMALLEST_PAGE : KERNEL_ALIGNMENT) == 0)
        return place_start_at(placement, linked);
    return refuse(placement, "its mapping is not known to start at the kernel's _text or _stext");
}

/* The kernel lays a module's sections out as it likes, but begins with the first one of code. */
static enum placement_kind place_kernel_module(struct placement *placement)
{
    const struct image_section *first = first_code_section(module_image(placement->module));
    if (!first || strcmp(first->name, ".text") != 0 || placement->mapping.offset)
        return refuse(placement, "it is an object file, whose mapping does not begin with .text");
    placement->known_size = first->size;
    return place_start_at(placement, first->address);
}

/* pprof stretches the mapping of a program that never moves back to its first page. */
static bool is_where_it_was_linked(struct module *module, const struct code_mapping *mapping)
{
    const uint64_t first_page = first_page_of(&module->gsym.reader);
    if (first_page == 0 || mapping->start != first_page || mapping->offset)
        return false;
    VECTOR_EACH (segment, &module_image(module)->segments)
        for (uint64_t page = SMALLEST_PAGE; segment->is_code && page <= LARGEST_PAGE; page *= 4)
            if (align_up(segment->address + segment->size, page) == first_page + mapping->size)
                return true;
    return false;
}

/*
 * The length comes before the offset. The search for lost offsets may download the binary, and a
 * library in an APK has the archive's.
 */
static enum placement_kind place_in_segments(struct placement *placement)
{
    struct module *module = placement->module;
    const struct code_mapping *mapping = &placement->mapping;
    const struct image *image = module_image(module);
    uint64_t linked_start = 0;
    if (is_where_it_was_linked(module, mapping))
        return place_start_at(placement, mapping->start);
    const enum mapping_fit fit = module_fit_mapping(module, mapping, &linked_start);
    if (fit == FIT_ONE)
        return place_start_at(placement, linked_start);
    if (fit == FIT_NONE && image->has_segments && !placement->label.id.size)
        return refuse(placement, "the given file is another build: it has no code of the "
                                 "mapping's size; give the build that ran with --module FILE");
    return PLACED_BY_OFFSET;
}

static enum placement_kind place_in_module(struct placement *placement)
{
    const bool is_kernel = is_perfs_kernel(placement->label.path);
    if (placement->mapping.size == 0)
        return is_kernel ? refuse(placement, "the profile does not say where the kernel was loaded")
                         : place_start_at(placement, 0);
    if (module_image(placement->module)->is_relocatable)
        return place_kernel_module(placement);
    if (is_kernel || first_page_of(&placement->module->gsym.reader) >= KERNEL_HALF ||
        placement->mapping.start >= KERNEL_HALF)
        return place_kernel(placement);
    return place_in_segments(placement);
}

/* By pprof's rule, a mapping of everything or of nothing has addresses as they are linked. */
static struct code_mapping bounds_of(const Pprof__Mapping *mapping)
{
    if (!mapping->start && !mapping->offset && (!mapping->limit || mapping->limit == UINT64_MAX))
        return (struct code_mapping){0};
    return (struct code_mapping){mapping->start, mapping->limit - mapping->start, mapping->offset,
                                 .has_offset = true};
}

static void doubt(struct placement *placement)
{
    error_set(&placement->doubt, ERROR_AMBIGUOUS,
              "the profile has no ID for it; make sure that %s is the build that ran",
              placement->module->name);
}

void place_mapping(struct placement *placement, struct given_list *given,
                   const struct pprof *profile, const Pprof__Mapping *mapping)
{
    *placement = (struct placement){.given = given, .kind = PLACED_IF_FIXED};
    if (!mapping)
        return;
    struct module_label *label = &placement->label;
    label->path = pprof_string(profile, mapping->file);
    label->path.size = MIN(label->path.size, PATH_MAX);
    if (!build_id_parse(&label->id, pprof_string(profile, mapping->build_id)))
        label->id.size = 0;
    if (!label->path.size && !label->id.size)
        return;
    if (mapping->limit <= mapping->start && (mapping->start || mapping->offset)) {
        placement->kind = refuse(placement, "its mapping ends before it begins");
        return;
    }
    placement->mapping = bounds_of(mapping);
    placement->known_size = placement->mapping.size;
    placement->module = label->id.size ? find_module(given, label, NULL, &placement->error)
                                       : find_by_name(placement);
    placement->kind = placement->module ? place_in_module(placement) : PLACED_NOWHERE;
    if (placement->module)
        doubt(placement);
}

static bool find_fixed_program(struct placement *placement, uint64_t address)
{
    struct given_module *given = given_linked_at(placement->given, address);
    if (!given)
        return fail(&placement->error, ERROR_NOT_FOUND,
                    "the profile names no file there; if it is in a program with a fixed address, "
                    "give that with --module FILE");
    /* A new try of the module would cost more than the look-up. */
    if (placement->module && placement->module == given->module)
        return true;
    placement->module = given_open(placement->given, given, &placement->error);
    if (placement->module)
        doubt(placement);
    return placement->module != NULL;
}

static bool find_linked(struct placement *placement, uint64_t address, uint64_t *linked)
{
    const struct code_mapping *mapping = &placement->mapping;
    const uint64_t distance = address - mapping->start;
    *linked = address - placement->slide;
    if (placement->kind == PLACED_NOWHERE)
        return false;
    if (placement->kind == PLACED_IF_FIXED)
        return find_fixed_program(placement, address);
    if (mapping->size && distance >= mapping->size)
        return fail(&placement->error, ERROR_DAMAGED, "its address is outside its mapping");
    if (mapping->size && distance >= placement->known_size)
        return fail(&placement->error, ERROR_INVALID,
                    "it is past .text, and the profile does not say where other sections were");
    return placement->kind == PLACED_BY_SLIDE ||
           module_address_of_offset(placement->module, mapping->offset + distance, linked,
                                    &placement->error);
}

void place_address(struct placement *placement, uint64_t address, struct frame_record *record)
{
    const bool is_placed = find_linked(placement, address, &record->address);
    record->label = placement->label;
    record->module = is_placed ? placement->module : NULL;
    record->match = placement->label.id.size ? MATCH_ID : MATCH_NAME;
    record->error = is_placed ? &placement->doubt : &placement->error;
}
