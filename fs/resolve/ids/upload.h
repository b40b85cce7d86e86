/* What `cache add` gives an ID. */
#pragma once

#include "fs/resolve/answer.h"

/* Converts one object of a file, and publishes it under its ID unless a better result is there. */
bool add_upload(const struct query *query, bool pin, struct answer *answer);

/* For another file of an ID that has been added: fails as add_upload would, if it is another build.
 */
bool compare_upload(const struct query *query, struct error *error);
