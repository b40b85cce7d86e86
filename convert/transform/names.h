/* From DIEs to the model's names. */
#pragma once

#include "convert/transform/state.h"

/* Makes `string_memo`, once the sections' sizes are known. */
bool string_memo_init(struct transform *transform);

/* A key stands for the DIE whose name is wanted; DIEs with one origin share it. */
uint64_t name_key(const struct unit_work *unit, uint64_t offset, const struct die *die);

/* The model's number for a name; 0 if there is none. It may be a stand-in until the end. */
uint32_t name_of_key(struct unit_work *unit, struct workspace *workspace, uint64_t key);

/* Replaces the stand-ins in all workspaces' pieces. */
void resolve_late_names(struct transform *transform);

/* Starts to load the DIE that name_of_key will read first. */
void prefetch_name(const struct unit_work *unit, struct workspace *workspace, uint64_t key);
