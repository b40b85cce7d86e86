/* The parts of a report that the store keeps beside a file. They say nothing of where a binary is.
 */
#pragma once

#include "convert/report/image_json.h"

/* A new reference to the record, and to those facts of any JSON that are well formed. */
json_t *facts_to_share(json_t *report, const struct image *record);
