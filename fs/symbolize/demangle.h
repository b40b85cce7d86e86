/*
 * C++, Rust and Swift names as people write them. Any thread may ask, with a stack of any size.
 * Each name is remembered, so a caller need not.
 */
#pragma once

#include "convert/base/buffer.h"

/* From malloc; NULL if it is no such name, or if it would take too much work. */
char *demangle(const char *name);
char *demangle_text(struct text name);

/* The same as libiberty's flags choose. Only DMGL_AUTO knows Swift. */
char *demangle_as(const char *name, int flags);

/* Appends what demangle_as gives. False for NULL. */
bool append_demangled(struct buffer *out, const char *name, int flags);

/* Says that these names will be asked for soon. One trip to the child then serves them all. */
void demangle_ahead(const char *const *names, size_t count, int flags);
