/* C++ and Rust names as people write them. */
#pragma once

/* From malloc; NULL if it is no such name. */
char *demangle(const char *name);

/* The same as libiberty's flags choose. */
char *demangle_as(const char *name, int flags);
