/* The "segments" of a report, which turn a file offset into an address. */
#pragma once

#include "convert/object/object.h"

#include <jansson.h>

/* A new reference. An offset that is not known is null. */
json_t *segments_to_json(const segment_list *segments);

/* Appends them. False if it is no such list, or memory runs out. */
bool segments_from_json(const json_t *json, segment_list *segments);

/* Reads a number that a report spells as "0x...". */
bool json_address(const json_t *json, uint64_t *address);

/* Whether there are segments, and every one with code has its offset. */
bool segments_have_offsets(const segment_list *segments);
