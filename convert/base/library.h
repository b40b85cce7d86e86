/*
 * Shared libraries that are loaded on first need. Each one that is linked instead would add about a
 * fifth of an empty program's time to every start.
 */
#pragma once

#include "convert/base/error.h"

/*
 * Resolves `count` names into `functions`, a struct of as many function pointers, which starts as
 * zeros. Once that is filled, a call does nothing. Threads may share it.
 */
bool load_library(const char *soname, const char *const *names, size_t count, void *functions,
                  struct error *error);

/* For X-macros that list a library's functions once, for load_library. */
#define LIBRARY_FIELD(name) __typeof__(name) *(name);
#define LIBRARY_NAME(name) #name,

/* A struct of functions for the whole process. Call them once TABLE_load has been true. */
#define DECLARE_LIBRARY(table, FUNCTIONS)                                                          \
    extern struct table##_functions {                                                              \
        FUNCTIONS(LIBRARY_FIELD)                                                                   \
    }(table);                                                                                      \
    bool table##_load(struct error *error);

#define DEFINE_LIBRARY(table, FUNCTIONS, soname)                                                   \
    struct table##_functions(table);                                                               \
    bool table##_load(struct error *error)                                                         \
    {                                                                                              \
        static const char *const names[] = {FUNCTIONS(LIBRARY_NAME)};                              \
        return load_library(soname, names, COUNT_OF(names), &(table), error);                      \
    }
