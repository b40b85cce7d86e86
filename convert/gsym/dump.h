/* A GSYM file as text: its header, then each function with its lines and inlined calls. */
#pragma once

#include "convert/gsym/reader.h"

/* Checks the whole file before it writes anything. */
bool gsym_dump(const struct gsym_reader *reader, int descriptor, struct error *error);
