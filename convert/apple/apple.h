/* What is particular to Apple's toolchain, beyond the Mach-O format. Private to convert/. */
#pragma once

#include "convert/inputs/input.h"

/* Puts what the Info.plist of the input's bundle says, if there is one, into the report. */
void describe_bundle(struct conversion *conversion, const struct input *input);

/* Reads DWARF from the object files that a program's debug map names, at the linked addresses. */
bool follow_debug_map(struct conversion *conversion, const struct object *program);
