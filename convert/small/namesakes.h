/*
 * Each range of a function is a record under its name, and GSYM does not say which one a call
 * enters. A debugger that is given the name should not choose the cold part.
 */
#pragma once

#include "convert/base/table.h"
#include "convert/gsym/reader.h"

/* Sets, for each name that several records with lines have, 1 + the index of its likeliest entry.
 */
bool find_entries_of_namesakes(const struct gsym_reader *reader, struct table *entries);
