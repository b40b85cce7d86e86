/* The stubs through which ELF code calls functions that the loader finds. */
#pragma once

#include "convert/object/object.h"

/* Remembers a section if it holds stubs or their relocations, on a machine whose stubs are known.
 */
void plt_note_section(struct object *object, uint32_t index, const char *name);

bool plt_has_stubs(const struct object *object);
bool plt_read_stubs(const struct object *object, stub_list *out);
