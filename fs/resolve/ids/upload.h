/* What `cache add` gives an ID. */
#pragma once

#include "fs/resolve/answer.h"

/* Converts one object of a file, and publishes it under its ID unless a better result is there. */
bool add_upload(const struct query *query, bool pin, struct answer *answer);

/*
 * The same for a replica. The result goes to the store, and only then to this cache, as one of the
 * store's. So no replica serves what the others cannot, or keeps what they have replaced.
 */
bool relay_upload(const struct query *query, struct answer *answer);

/* For another file of an ID that has been added: fails as add_upload would, if it is another build.
 */
bool compare_upload(const struct query *query, struct error *error);
