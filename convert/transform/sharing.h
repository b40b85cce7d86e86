/*
 * Line tables that several units share. The first unit owns the table, and plans the rows that lie
 * outside its functions. The others borrow one copy, and take only their functions' rows.
 */
#pragma once

#include "convert/transform/state.h"

/* Sets `unit->lines`. If they are the unit's own, they are still to be read. */
bool choose_lines(struct unit_work *unit, struct workspace *workspace);

/* The shared copy of any unit's table. NULL if the conversion has failed. */
const struct unit_lines *borrow_lines(struct transform *transform, struct workspace *workspace,
                                      const struct dwarf_unit *unit);

/* Threads can meet units out of order. This undoes what a unit did as an owner by mistake. */
void drop_lines_of_former_owners(const struct transform *transform, piece_list *pieces);

void unit_lines_deinit(struct unit_lines *lines);
void sharing_deinit(struct transform *transform);
