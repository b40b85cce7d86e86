/* From a line table's file entries to the model's files. */
#pragma once

#include "convert/transform/state.h"

/* Forgets the numbers of the unit before. `number` counts units from 0. */
bool reset_files(struct unit_work *unit, uint32_t number);

/* The model's number for an entry of the line table, or that of the unknown file. */
uint32_t resolve_file(struct unit_work *unit, struct workspace *workspace, uint64_t index);

/* The model's number for the file that declares a DIE; 0 if that is not known. */
uint32_t declared_file(struct unit_work *unit, struct workspace *workspace, uint64_t offset);

static ALWAYS_INLINE uint32_t file_number(struct unit_work *unit, struct workspace *workspace,
                                          uint64_t index)
{
    const uint64_t known =
        LIKELY(index < unit->file_numbers.count)
            ? atomic_load_explicit(&unit->file_numbers.items[index], memory_order_relaxed)
            : 0;
    return LIKELY(known >> 32 == unit->stamp) ? (uint32_t)known
                                              : resolve_file(unit, workspace, index);
}
