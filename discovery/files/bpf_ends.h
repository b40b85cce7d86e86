/* Where the running kernel's BPF functions end, which /proc/kallsyms does not say. */
#pragma once

#include "convert/base/buffer.h"

/* Appends a line of KALLSYMS_END_TYPE for each. Without CAP_SYS_ADMIN, the kernel tells of none. */
void append_bpf_ends(struct buffer *kallsyms);
