/*
 * An ID is shared by all users, and anybody can put any ID in a file. So a file that a caller names
 * by path decides nothing of an ID's bytes, and gives it file offsets only under the rule here.
 */
#pragma once

#include "fs/resolve/answer.h"

/* `own` is the result that the image has made of its ID's, `base`, which so belongs to it. */
void teach_id_offsets(const struct query *query, const struct binary *image, struct result *base,
                      const struct result *own);
