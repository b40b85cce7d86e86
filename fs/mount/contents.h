/* Gives a file node its bytes. */
#pragma once

#include "fs/mount/requests.h"

/* A node that is made for one caller is of no use to another, who must look the name up again. */
bool is_for_caller(struct request *request);

/*
 * Gives a reference to the result that has the node's bytes, converting if need be, and updates
 * the request's copy of the node. Returns 0 or an errno. ESTALE makes the kernel look again.
 */
int obtain_content(struct request *request, struct result **result, bool *has_waited);
