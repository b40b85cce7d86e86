/* The tier that a fleet shares: finished results of IDs, in a remote store. */
#pragma once

#include "fs/service/resolve/job.h"

/* If the store has a sound result for the ID, caches it and makes it the answer's. */
bool fleet_fetch(struct job *job, const struct build_id *id, struct answer *answer);

/*
 * Uploads the result that an ID gave, if this node writes and the result may be shared. One that
 * is not new is sent only if the store lacks it.
 */
bool fleet_upload(struct service *service, struct result *result, bool is_new, struct error *error);

/* The same in the background, unless it was done lately. */
void fleet_offer(struct service *service, struct result *result, bool is_new);

/* Copies a result into a new file, and gives its descriptor or -1. */
int copy_result(struct result *result, struct error *error);
