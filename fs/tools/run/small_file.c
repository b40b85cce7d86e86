#include "fs/tools/run/small_file.h"

#include "convert/object/codecs.h"

#define CRC32_POLYNOMIAL UINT32_C(0xedb88320)
enum { CRC32_BITS = 32 };

bool open_binary_with_id(const char *path, const struct build_id *id, struct binary *binary)
{
    struct error ignored;
    return binary_open(&(struct view){0}, path, &(struct slice_selector){.id = *id}, binary,
                       &ignored) &&
           !binary->is_packed && build_id_equal(&binary->slice.id, id);
}

bool knows_more_than_binary(struct module *module)
{
    return module->kind == MODULE_OF_ID || module->is_full || module_input(module, "debug")[0] ||
           module_image(module)->go_digest;
}

bool make_small_file(struct modules *modules, const char *path, const struct build_id *id,
                     struct buffer *out, struct error *error)
{
    struct module *module =
        modules_get(modules, &(struct module_request){.path = path, .slice.id = *id}, error);
    if (!module)
        return false;
    const bool is_made = !knows_more_than_binary(module) || module_debug_file(module, out, error);
    modules_tidy(modules);
    return is_made;
}

/* It runs the CRC's register backwards from the wanted state. */
void give_checksum(struct buffer *file, uint32_t wanted)
{
    uint32_t state = ~wanted;
    for (uint32_t i = 0; i < CRC32_BITS; i++)
        state = state >> (CRC32_BITS - 1) ? (state ^ CRC32_POLYNOMIAL) << 1 | 1 : state << 1;
    uint32_t so_far = 0;
    struct error ignored;
    file->failed |= !compute_crc32(buffer_span(file), &so_far, &ignored);
    file->big_endian = false;
    buffer_uint(file, sizeof state, state ^ ~so_far);
}
