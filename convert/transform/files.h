/* From a line table's file entries to the model's files. */
#pragma once

#include "convert/transform/state.h"

/* The model's number for an entry of the line table, or that of the unknown file. */
uint32_t resolve_file(struct unit_work *unit, struct workspace *workspace, uint64_t index);

static ALWAYS_INLINE uint32_t file_number(struct unit_work *unit, struct workspace *workspace,
                                          uint64_t index)
{
    const uint32_t known =
        LIKELY(index < unit->file_numbers.count)
            ? atomic_load_explicit(&unit->file_numbers.items[index], memory_order_relaxed)
            : 0;
    return LIKELY(known) ? known : resolve_file(unit, workspace, index);
}
