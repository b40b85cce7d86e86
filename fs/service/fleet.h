/* The tier that a fleet shares: finished results of IDs, in a remote store. */
#pragma once

#include "fs/service/job.h"

/* If the store has a sound result for the ID, caches it and makes it the answer's. */
bool fleet_fetch(struct job *job, const struct build_id *id, struct answer *answer);

/* Notes that the store may get this result. */
void fleet_owe(struct service *service, const struct result *result);

/* Starts the upload of a result that is owed, once it has been asked for by its ID. */
void fleet_pay(struct service *service, struct result *result);

/* Copies a result into a new file, and gives its descriptor or -1. */
int copy_result(struct result *result, struct error *error);
