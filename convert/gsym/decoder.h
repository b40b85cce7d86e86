/* Turns a whole GSYM file back into a model, checking every record on the way. */
#pragma once

#include "convert/gsym/model.h"
#include "convert/gsym/reader.h"

/* `model` must be initialised and empty. The error names the record and its fault. */
bool gsym_decode(const struct gsym_reader *reader, struct gsym_model *model, struct error *error);
