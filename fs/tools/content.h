/* What `gsymfs symbolize` does with an input: it knows the kind by the content. */
#pragma once

#include "fs/symbolize/space.h"
#include "fs/tools/frames/records.h"

/*
 * The input and the output are those of the writer's conversation, which this ends.
 * `against_profile` is NULL, or why a profile cannot be taken.
 */
bool symbolize_by_content(struct frame_writer *writer, const struct address_space *space,
                          const char *name, const char *against_profile, struct error *error);

/* For after the last input: tells what was lacking, and then of given modules that went unused. */
void list_lacks(const struct frame_writer *writer);
