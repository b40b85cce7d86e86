/* The text of /proc/kallsyms, which gives where each symbol starts but not where it ends. */
#pragma once

#include "convert/base/error.h"
#include "convert/gsym/model.h"

/* Adds the functions to an empty model. Errors do not name the file. */
bool kallsyms_to_model(struct span text, struct gsym_model *model, struct error *error);
