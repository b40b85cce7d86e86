/* Compares the name in a DIE with a symbol. */
#pragma once

#include "convert/base/common.h"

/* More symbols than this at one address are not compared. */
enum { MAX_COMPARED_SYMBOLS = 64 };

bool is_mangled(const char *name);

/* Whether a mangled symbol has a scope: a namespace, a class, a module or a function. */
bool symbol_has_scope(const char *symbol);

/* Whether a mangled symbol holds the plain name, as "_ZN2ns1fEv" holds "f" and "f<int>". */
bool symbol_spells(const char *symbol, const char *name);

/* Operators, closures and the like, for which a mangled symbol has a code instead of the name. */
bool is_coded_name(const char *name);

/* Whether the symbol is that of a function with this name, or of a clone or part of it. */
bool symbol_is_of(const char *symbol, const char *name);
