#include "fs/tools/stand_in.h"

#include "convert/base/text.h"

#include <ctype.h>
#include <unistd.h>

static const struct image_section *first_code_reaching(const struct image *image, uint64_t offset)
{
    VECTOR_EACH (section, &image->sections)
        if (offset < section->size)
            return section;
    return NULL;
}

bool module_address_as_given(struct module *module, const struct image_section *section,
                             uint64_t given, uint64_t *linked)
{
    const struct image *image = module_image(module);
    *linked = given;
    if (!section && !image->is_relocatable)
        return true;
    section = section ?: first_code_reaching(image, given);
    if (!section || given >= section->size || (image->is_relocatable && !section->is_code))
        return false;
    *linked += section->address;
    return true;
}

uint64_t module_address_as_shown(struct module *module, uint64_t linked)
{
    const struct image *image = module_image(module);
    if (!image->is_relocatable)
        return linked;
    VECTOR_EACH (section, &image->sections)
        if (linked - section->address < section->size)
            return linked - section->address;
    return linked;
}

void append_file(struct buffer *out, const struct wording *wording, const struct answer_form *form,
                 const struct gsym_frame *frame)
{
    const struct gsym_frame bare = {.directory = "", .basename = path_basename(frame->basename)};
    append_path(out, wording, form->strips_directories ? &bare : frame);
}

struct module_request request_for_origin(const char *name, char origin[static PATH_MAX])
{
    char link[PATH_MAX];
    CLEANUP(binary_close) struct binary binary = BINARY_NOTHING;
    struct error ignored;
    struct stat status;
    /* In a shared folder, another user could put one beside any file. */
    const bool is_own = format_array(link, "%s" ORIGIN_SUFFIX, name) && lstat(link, &status) == 0 &&
                        status.st_uid == geteuid();
    const ssize_t size = is_own ? readlink(link, origin, PATH_MAX - 1) : -1;
    if (size <= 0 ||
        !binary_open(&(struct view){0}, name, &(struct slice_selector){0}, &binary, &ignored) ||
        binary.slice.id.size == 0)
        return module_request_for(name);
    origin[size] = 0;
    return (struct module_request){.path = origin, .slice.id = binary.slice.id};
}

bool is_binary(const char *path)
{
    struct binary binary;
    struct error ignored;
    const bool is_open =
        binary_open(&(struct view){0}, path, &(struct slice_selector){0}, &binary, &ignored);
    binary_close(&binary);
    return is_open;
}
