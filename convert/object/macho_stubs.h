/* The stubs of a Mach-O image, which its indirect symbol table names. */
#pragma once

#include "convert/object/object.h"

bool macho_has_stubs(const struct object *object);
bool macho_read_stubs(const struct object *object, stub_list *out);
