/* What is in a compressed file or a zip. Only a worker unpacks one. */
#pragma once

#include "fs/resolve/resolver.h"

/* With no job, the worker takes no slot. `places` may be NULL. On success, `error` is as
 * container_list leaves it. */
bool packed_list(struct resolver *resolver, struct job *job, const struct found *file,
                 slice_list *slices, member_place_list *places, struct error *error);

/* For a folder's listing, which must not wait for conversions. It waits a second for another. */
bool packed_list_at_once(struct resolver *resolver, const struct found *file, slice_list *slices);
