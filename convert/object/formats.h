/* Reads an object, whether it is ELF or Mach-O. */
#pragma once

#include "convert/object/object.h"

/* Reads only headers and notes. Call object_deinit whether or not it succeeds. */
bool object_init(struct object *object, const struct source *source, struct error *error);

/* Appends the table's symbols that name code. The source must be in memory. */
bool object_read_symbols(const struct object *object, const struct symbol_table *table,
                         symbol_list *out);

/* The same for those that name data. */
bool object_read_variables(const struct object *object, const struct symbol_table *table,
                           symbol_list *out);

/* object_read_symbols for a companion of `image`, which alone may know where functions start. */
bool object_read_symbols_for(const struct object *image, const struct object *object,
                             const struct symbol_table *table, symbol_list *out);

/* Whether its headers promise stubs of a kind that can be named. A debug-only file has none. */
bool object_has_stubs(const struct object *object);

/* Appends the stubs whose targets are known. The source must be in memory. */
bool object_read_stubs(const struct object *object, stub_list *out);
