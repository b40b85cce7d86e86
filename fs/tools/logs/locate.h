/* From a frame's number to an address as linked. */
#pragma once

#include "fs/symbolize/modules.h"
#include "fs/tools/logs/frame.h"

/* This is the one place where a return address is moved back into its call. */
bool locate_frame(struct module *module, const struct log_frame *frame, uint64_t *address,
                  struct error *error);
