#include "fs/symbolize/code.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/dump/instructions.h"
#include "convert/object/formats.h"

#include <fcntl.h>
#include <xxhash.h>

/* Of code on each side of an address. Past MAX_REMEMBERED, what is remembered starts afresh. */
enum { WINDOW = 16, MAX_REMEMBERED = 1 << 16 };

uint32_t module_machine(struct module *module)
{
    const char *arch = module_image(module)->arch;
    if (starts_with(arch, "x86_64") || strcmp(arch, "x32") == 0)
        return EM_X86_64;
    if (starts_with(arch, "aarch64") || starts_with(arch, "arm64"))
        return EM_AARCH64;
    if (starts_with(arch, "arm"))
        return EM_ARM;
    return strcmp(arch, "i386") == 0 ? EM_386 : EM_NONE;
}

bool module_may_have_code_at(struct module *module, uint64_t address)
{
    const struct image *image = module_image(module);
    bool has_code = false;
    VECTOR_EACH (segment, &image->segments) {
        if (segment->is_code && address - segment->address < segment->size)
            return true;
        has_code |= segment->is_code;
    }
    return !has_code;
}

static bool read_headers(const struct module *module, const char *path, uint64_t offset,
                         uint64_t size, struct binary *binary, struct object *object)
{
    struct slice_selector selector = {.id = module->gsym.reader.id};
    struct error ignored;
    memcpy(selector.arch, module->image.arch, sizeof selector.arch);
    if (!binary_open(&(struct view){0}, path, &selector, binary, &ignored))
        return false;
    if (!size)
        return binary_read_headers(binary, object);
    const struct source zip =
        source_of_descriptor(binary->file.descriptor, (uint64_t)binary->file.status.st_size);
    if (!fits_within(offset, size, zip.size))
        return false;
    const struct source member = source_part(&zip, offset, size);
    return object_init(object, &member, &ignored) && build_id_equal(&object->id, &selector.id);
}

static bool holds_code(const struct object *object, const struct section_header *header)
{
    const bool is_left_out =
        object->format == FORMAT_ELF ? header->type == SHT_NOBITS : object->is_dsym;
    return header->is_code && !is_left_out && !object->is_relocatable &&
           fits_within(header->offset, header->size, object->source.size);
}

static void try_file(struct module *module, const char *path, uint64_t offset, uint64_t size)
{
    struct module_code *code = &module->code;
    const uint64_t key = XXH3_64bits_withSeed(path, strlen(path), offset);
    if (code->path || !path[0] || table_get(&code->tried, key) ||
        code->tried.count == MAX_REMEMBERED)
        return;
    table_set(&code->tried, key, 1);
    CLEANUP(binary_close) struct binary binary = BINARY_NOTHING;
    CLEANUP(object_deinit) struct object object = {0};
    if (!read_headers(module, path, offset, size, &binary, &object) ||
        !(module->gsym.reader.id.size || status_is_same(&binary.file.status, &module->file)))
        return;
    VECTOR_EACH (header, &object.headers)
        if (holds_code(&object, header))
            (void)vector_push(&code->ranges,
                              (struct segment){.address = header->address,
                                               .size = header->size,
                                               .offset = object.source.origin + header->offset});
    code->path = code->ranges.count ? strdup(binary.file.path) : NULL;
    code->file = binary.file.status;
}

void module_offer_code(struct module *module, const char *path, uint64_t offset, uint64_t size)
{
    module_image(module);
    if (module->kind == MODULE_OF_BINARY)
        try_file(module, module->name, 0, 0);
    try_file(module, path, offset, size);
}

/* The bytes that lie outside the address's section are zeros. */
static bool read_window(const struct module_code *code, uint64_t address,
                        uint8_t window[2 * WINDOW])
{
    const struct segment *found = NULL;
    VECTOR_EACH (range, &code->ranges)
        if (address - range->address <= range->size && (!found || address > range->address))
            found = range;
    memset(window, 0, 2 * WINDOW);
    if (!found)
        return true;
    const uint64_t inside = address - found->address;
    const uint64_t before = MIN(inside, WINDOW);
    struct stat status;
    CLEANUP(close_descriptor) int file = open(code->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return file >= 0 && fstat(file, &status) == 0 && status_is_same(&status, &code->file) &&
           read_all_at(file, window + WINDOW - before, before + MIN(found->size - inside, WINDOW),
                       found->offset + inside - before);
}

/* x86's instructions have no marks, so a direct call counts only if it leads to the module's code.
 */
static bool follows_call(struct module *module, uint32_t machine, uint64_t address,
                         const uint8_t *end)
{
    const enum call_kind call = last_call_in(machine, end - LONGEST_CALL);
    const int32_t distance = (int32_t)load_uint(end - sizeof distance, sizeof distance, false);
    if (call == CALL_BY_DISTANCE)
        return module_may_have_code_at(module, address + (uint64_t)distance);
    return call != CALL_NONE && (machine != EM_AARCH64 || address % sizeof(uint32_t) == 0);
}

static enum site read_site(struct module *module, uint64_t address)
{
    const uint32_t machine = module_machine(module);
    uint8_t window[2 * WINDOW];
    if (machine == EM_NONE || !read_window(&module->code, address, window))
        return SITE_UNKNOWN;
    if (begins_with_trampoline(machine, (struct span){window + WINDOW, WINDOW}))
        return SITE_TRAMPOLINE;
    if (!follows_call(module, machine, address, window + WINDOW))
        return SITE_OTHER;
    return machine == EM_ARM ? SITE_UNKNOWN : SITE_AFTER_CALL;
}

bool module_has_code(struct module *module)
{
    if (!module->code.is_sought)
        module_offer_code(module, module_input(module, "image"), 0, 0);
    module->code.is_sought = true;
    return module->code.path != NULL;
}

enum site module_site_at(struct module *module, uint64_t address)
{
    struct module_code *code = &module->code;
    if (!module_has_code(module))
        return SITE_UNKNOWN;
    const uint64_t known = table_get(&code->sites, address);
    if (known)
        return (enum site)known;
    if (code->sites.count == MAX_REMEMBERED)
        table_deinit(&code->sites);
    const enum site site = read_site(module, address);
    table_set(&code->sites, address, site);
    return site;
}
