#include "fs/tools/logs/locate.h"

#include "fs/symbolize/code.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

enum finding rule_out(const struct module *module, struct error *error, const char *format, ...)
{
    char why[ERROR_MESSAGE_SIZE / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    error_set(error, ERROR_DAMAGED,
              "%s is another build: %s; give the build that ran with --module FILE", module->name,
              why);
    return FINDING_OTHER_BUILD;
}

static uint64_t thumb_bit(struct module *module, uint64_t address)
{
    return module_machine(module) == EM_ARM ? address & 1 : 0;
}

/* A name that is not demangled would be in a symbol table as it stands. */
static bool is_linker_name(struct text name)
{
    for (size_t i = 0; i < name.size; i++)
        if (!isalnum((unsigned char)name.data[i]) && name.data[i] != '_')
            return false;
    return true;
}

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

/* Where the function began at run time. On ARM that has the Thumb bit, which `start` lacks. */
static uint64_t run_time_start(const struct log_frame *frame)
{
    return frame->run_time_address ? frame->run_time_address - frame->symbol_offset : 0;
}

static bool place_fits(struct module *module, const struct named_place *place,
                       const struct log_frame *frame)
{
    if (frame->basis == BASIS_KERNEL_SYMBOL)
        return place->room == frame->size || place->size == frame->size ||
               (frame->size > place->size && frame->symbol_offset <= place->size &&
                ends_loaded_section(module, place));
    /* A module is loaded at a whole page, so an address keeps its low bits. */
    const uint64_t start = run_time_start(frame) - thumb_bit(module, run_time_start(frame));
    return (!start || (start - place->start) % SMALLEST_PAGE == 0) &&
           (!place->size || frame->symbol_offset <= place->size);
}

/* Dart's symbols stand for all of its code, and are variables in ELF. Mach-O's lose their "_". */
static bool find_dart_symbol(struct module *module, struct text name, place_list *places,
                             struct error *error)
{
    const struct named_place *variable = module_variable_named(module, name);
    if (variable)
        return vector_push(places, *variable) || fail_memory(error);
    return module_functions_named(module, (struct text){name.data + 1, name.size - 1}, places,
                                  error);
}

static bool find_places(struct module *module, const struct log_frame *frame, place_list *places,
                        struct error *error)
{
    const struct text name = frame->symbol;
    if (starts_with(name.data, "_kDart"))
        return find_dart_symbol(module, name, places, error);
    if (!module_functions_named(module, name, places, error))
        return false;
    if (frame->basis == BASIS_KERNEL_SYMBOL)
        return module_add_promoted_functions(module, name, places, error);

    return places->count || !frame->run_time_address ||
           module_add_demangled_functions(module, name, run_time_start(frame), places, error);
}

/* The kernel names its BPF programs as it does its own functions. */
static enum finding miss_symbol(struct module *module, const struct log_frame *frame,
                                struct error *error)
{
    const bool would_have_it =
        frame->basis == BASIS_KERNEL_SYMBOL
            ? module_has_full_table(module) && !starts_with(frame->symbol.data, "bpf_")
            : module_has_export_table(module) && is_linker_name(frame->symbol);
    if (would_have_it)
        return rule_out(module, error, "it has no function %.*s", TEXT_ARGUMENTS(frame->symbol));
    error_set(error, ERROR_NOT_FOUND,
              "%s has no function %.*s there; give the binary that ran with --module FILE",
              module->name, TEXT_ARGUMENTS(frame->symbol));
    return FINDING_NO_ADDRESS;
}

static enum finding locate_symbol(struct module *module, const struct log_frame *frame,
                                  uint64_t *address, struct error *error)
{
    CLEANUP(place_list_deinit) place_list places = {0};
    if (!find_places(module, frame, &places, error))
        return FINDING_NO_ADDRESS;
    if (places.count == 0)
        return miss_symbol(module, frame, error);
    bool wants_export = false;
    VECTOR_EACH (place, &places)
        wants_export |= frame->basis == BASIS_SYMBOL && place->kind == PLACE_EXPORT;
    size_t count = 0;
    VECTOR_EACH (place, &places) {
        if (place_fits(module, place, frame) && (place->kind == PLACE_EXPORT || !wants_export)) {
            *address =
                place->start + thumb_bit(module, run_time_start(frame)) + frame->symbol_offset;
            count++;
        }
    }
    if (count == 0)
        return rule_out(module, error, "it has no function %.*s of that size and place",
                        TEXT_ARGUMENTS(frame->symbol));
    if (count == 1)
        return frame->size || frame->run_time_address ? FINDING_PROOF : FINDING_NEUTRAL;
    error_set(error, ERROR_AMBIGUOUS, "%.*s is ambiguous: %zu functions in %s fit the frame",
              TEXT_ARGUMENTS(frame->symbol), count, module->name);
    return FINDING_NO_ADDRESS;
}

static struct code_mapping mapping_of(const struct log_frame *frame)
{
    struct code_mapping mapping = {.size = frame->size};
    if (!frame->has_offset_in_mapping)
        return mapping;
    if (frame->run_time_address)
        mapping.start = frame->run_time_address - frame->offset_in_mapping;
    mapping.has_offset = frame->basis == BASIS_FILE;
    if (mapping.has_offset)
        mapping.offset = frame->number - frame->offset_in_mapping;
    return mapping;
}

static enum finding locate_in_mapping(struct module *module, const struct log_frame *frame,
                                      uint64_t *address, struct error *error)
{
    const struct image *image = module_segments(module);
    if (!image->has_segments) {
        error_set(error, ERROR_INVALID, "%s has no segments; give the binary with --module FILE",
                  module->name);
        return FINDING_NO_ADDRESS;
    }
    const struct code_mapping mapping = mapping_of(frame);
    uint64_t start = 0;
    const enum mapping_fit fit = module_fit_mapping(module, &mapping, &start);
    if (fit == FIT_NONE)
        return rule_out(module, error, "it has no code of the mapping's size");
    if (frame->basis == BASIS_FILE &&
        module_address_of_offset(module, frame->number, address, error))
        return FINDING_NEUTRAL;
    /* A debug file may have lost the offsets, but a module's first page is at offset 0. */
    if (!frame->has_offset_in_mapping && start != first_page_of(&module->gsym.reader))
        return FINDING_NO_ADDRESS;
    *address = start + (frame->has_offset_in_mapping ? frame->offset_in_mapping : frame->number);
    if (fit == FIT_ONE)
        return FINDING_NEUTRAL;
    error_set(error, ERROR_AMBIGUOUS, "the mapping is ambiguous: several parts of %s fit it",
              module->name);
    return FINDING_NO_ADDRESS;
}

enum finding locate_frame(struct module *module, const struct log_frame *frame, uint64_t *address,
                          struct error *error)
{
    enum finding finding = FINDING_NEUTRAL;
    *address = frame->number;
    /* Only Apple's frames await their images, and no other format is of Mach-O. */
    if (frame->basis == BASIS_LOAD_ADDRESS && frame->run_time_address && !frame->awaits_images)
        *address = module_address_from_base(module, frame->run_time_address - frame->number,
                                            frame->run_time_address);
    else if (frame->basis == BASIS_LOAD_ADDRESS)
        *address += first_page_of(&module->gsym.reader);
    else if (frame->basis == BASIS_SYMBOL || frame->basis == BASIS_KERNEL_SYMBOL)
        finding = locate_symbol(module, frame, address, error);
    else if (frame->basis == BASIS_FILE || frame->basis == BASIS_MAPPING)
        finding = locate_in_mapping(module, frame, address, error);
    *address -= thumb_bit(module, *address);
    return finding;
}

static bool is_inlined_at(struct module *module, struct text name, uint64_t address)
{
    CLEANUP(frames_deinit) struct frames frames = {0};
    struct error ignored;
    module_frames(module, address, &frames, &ignored);
    VECTOR_EACH (frame, &frames.list)
        if (text_is(name, frame->name))
            return true;
    return false;
}

static bool holds(struct module *module, const struct named_place *place,
                  const struct log_frame *frame, uint64_t address)
{
    const uint64_t offset = address - place->start;
    if (!frame->has_symbol_offset)
        return !place->size || offset <= place->size;
    /* Producers differ on whether the Thumb bit counts. */
    return module_machine(module) == EM_ARM ? offset + 1 - frame->symbol_offset <= 2
                                            : offset == frame->symbol_offset;
}

/* systemd may name an inlined function, and a demangled name is in no table. */
enum finding check_symbol(struct module *module, const struct log_frame *frame, uint64_t address,
                          struct error *error)
{
    const enum finding fit = frame->has_symbol_offset ? FINDING_PROOF : FINDING_NEUTRAL;
    uint64_t offset = 0;
    if (frame->has_symbol_offset
            ? module_function_at(module, address, &offset) && offset == frame->symbol_offset &&
                  (!is_linker_name(frame->symbol) || is_inlined_at(module, frame->symbol, address))
            : is_inlined_at(module, frame->symbol, address - (frame->kind == FRAME_RETURN)))
        return fit;
    CLEANUP(place_list_deinit) place_list places = {0};
    if (!module_functions_named(module, frame->symbol, &places, error))
        return FINDING_NO_ADDRESS;
    VECTOR_EACH (place, &places)
        if (holds(module, place, frame, address))
            return fit;
    const bool is_missed =
        frame->has_symbol_offset && is_linker_name(frame->symbol) && module_has_full_table(module);
    return places.count || is_missed
               ? rule_out(module, error, "it has no function %.*s at that place",
                          TEXT_ARGUMENTS(frame->symbol))
               : FINDING_NEUTRAL;
}
