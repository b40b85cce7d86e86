/* What cache.h does for a guest. Its results are in no list, and go when they are released. */
#pragma once

#include "cache/state.h"

void guest_find(struct cache *cache, const char *identity, const char *variant,
                result_list *results);
struct result *guest_find_id(struct cache *cache, const char *build_id, const char *options);
bool guest_read(struct result *result, void *data, size_t size, uint64_t offset,
                struct error *error);
void guest_put(struct result *result);
void guest_touch(struct result *result);
void guest_load_note(struct cache *cache, const char *name, struct buffer *out);

/* Lets go of the file, until it is next needed. */
void guest_disconnect(struct cache *cache);
