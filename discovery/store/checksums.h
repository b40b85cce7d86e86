/*
 * The checksums among the facts that a store has beside a file. The two are written one after the
 * other, and writers may differ in their bytes, so the facts list the last few files that were
 * sent.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

bool checksums_exist(const json_t *facts);
bool checksums_include(const json_t *facts, uint64_t digest);

/* Whether it is that of the latest file. */
bool checksums_begin_with(const json_t *facts, uint64_t digest);

/* Gives `facts` the digest, and the latest checksums of `earlier`, which may be NULL. */
void checksums_set(json_t *facts, uint64_t digest, const json_t *earlier);
