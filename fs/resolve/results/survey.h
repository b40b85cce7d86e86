/* Tells the cache which of its results have lost their sources, which decides what it evicts. */
#pragma once

#include "fs/resolve/resolver.h"

/* A cache_source_check, whose context is the resolver. */
bool result_has_source(void *context, const char *identity, const char *source);

void survey_now(struct resolver *resolver);

/* The same, if storing this much more would evict something. It waits only briefly for the end. */
void survey_before_storing(struct resolver *resolver, uint64_t bytes);
