#include "fs/tools/stand_in.h"

#include "convert/base/text.h"

#include <ctype.h>

const struct module_section *module_section_named(struct module *module, const char *name)
{
    const struct layout *layout = module_layout(module);
    if (!layout)
        return NULL;
    VECTOR_EACH (section, &layout->sections)
        if (strcmp(section->name, name) == 0)
            return section;
    return NULL;
}

/* NULL unless it is an object file. The layout of any other may cost the reading of a report. */
static const struct layout *relocatable_layout(struct module *module)
{
    const struct object *object = module_object(module);
    const struct layout *layout = !object || object->is_relocatable ? module_layout(module) : NULL;
    return layout && layout->is_relocatable ? layout : NULL;
}

static const struct module_section *first_code_reaching(const struct layout *layout,
                                                        uint64_t offset)
{
    VECTOR_EACH (section, &layout->sections)
        if (section->is_code && offset < section->size)
            return section;
    return NULL;
}

bool module_address_as_given(struct module *module, const struct module_section *section,
                             uint64_t given, uint64_t *linked)
{
    const struct layout *layout = relocatable_layout(module);
    *linked = given;
    if (!section && !layout)
        return true;
    section = section ?: first_code_reaching(layout, given);
    if (!section || given >= section->size || (layout && !section->is_code))
        return false;
    *linked += section->address;
    return true;
}

uint64_t module_address_as_shown(struct module *module, uint64_t linked)
{
    const struct layout *layout = relocatable_layout(module);
    if (!layout)
        return linked;
    VECTOR_EACH (section, &layout->sections)
        if (section->is_code && linked - section->address < section->size)
            return linked - section->address;
    return linked;
}

void append_file(struct buffer *out, struct wording *wording, const struct answer_form *form,
                 const struct gsym_frame *frame)
{
    const struct gsym_frame bare = {.directory = "", .basename = path_basename(frame->basename)};
    append_path(out, wording, form->strips_directories ? &bare : frame);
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

struct text text_trimmed(struct text text)
{
    while (text.size && isspace((unsigned char)text.data[0]))
        text = (struct text){text.data + 1, text.size - 1};
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}
