/* What a conversion used, made and had to leave out. */
#pragma once

#include "convert/object/companion.h"
#include "convert/object/image.h"
#include "convert/object/object.h"
#include "convert/report/json.h"

#include <jansson.h>

/* From worst to best. These numbers are stored in caches. */
enum quality { QUALITY_SYMBOLS = 1, QUALITY_PARTIAL = 2, QUALITY_FULL = 3 };

enum warning_kind {
    WARNING_DAMAGED_UNIT,
    WARNING_DAMAGED_LINE_TABLE,
    WARNING_MISSING_SUPPLEMENTARY,
    WARNING_MISSING_SPLIT_UNIT,
    WARNING_MISSING_OBJECT,
    WARNING_UNSUPPORTED_RELOCATIONS,
    WARNING_DAMAGED_GO_FUNCTION,
    WARNING_MISSING_CGO_DWARF,
    WARNING_MISSING_DESCRIPTORS,
    WARNING_SMALL_DEBUG_FILE,
    /* Those above mean that parts of the DWARF are missing from the result. */
    WARNING_MALFORMED_RANGE_LIST,
    WARNING_MISSING_FILE,
    WARNING_UNUSABLE_DEBUGDATA,
    WARNING_UNUSABLE_GO_TABLE,
    WARNING_REFUSED_COMPANION,
    WARNING_UNVERIFIED_COMPANION,
    WARNING_FAILED_REQUEST,
    WARNING_KIND_COUNT
};

enum report_count {
    COUNT_SYMBOL_FUNCTIONS,
    COUNT_DWARF_FUNCTIONS,
    COUNT_GO_FUNCTIONS,
    COUNT_UNITS,
    COUNT_SPLIT_UNITS,
    COUNT_DEBUG_MAP_OBJECTS,
    COUNT_LINE_ROWS,
    COUNT_INLINE_NODES,
    COUNT_REJECTED_RANGES,
    COUNT_STUBS,
    COUNT_KIND_COUNT
};

enum phase { PHASE_OPEN, PHASE_DWARF, PHASE_MERGE, PHASE_ENCODE, PHASE_WRITE, PHASE_COUNT };

struct report;

struct report *report_create(void);
void report_destroy(struct report *report);

/* Any thread may call these two. Of each kind of warning, the lowest `order` is the example. */
void report_warn(struct report *report, enum warning_kind kind, uint64_t order, const char *format,
                 ...) PRINTF_LIKE(4);
void report_add(struct report *report, enum report_count count, uint64_t amount);

void report_input(struct report *report, enum input_role role, const char *path);

void report_image(struct report *report, const struct image *image);

/* Records the ID and an Apple target. */
void report_describe(struct report *report, const struct object *object);

/* Records a fact about an Apple bundle. */
void report_bundle(struct report *report, const char *key, const char *value);

/* Counts the time since the last call, or since the report was created, towards `phase`. */
void report_end_phase(struct report *report, enum phase phase);

/* Notes for how much of the phases' time several threads were at work. */
void report_set_shared_seconds(struct report *report, double seconds);

/* Any thread may count time towards inflating .debug_info, which threads cannot share. */
void report_add_inflating(struct report *report, double seconds);

/* The example of the gravest kind of warning, or NULL if there is none. */
const char *report_first_warning(const struct report *report);

enum quality report_quality(const struct report *report);
const char *quality_name(enum quality quality);

/* The lowest for an unknown name. */
enum quality quality_named(const char *name);

/* A new reference; NULL if memory runs out. */
json_t *report_to_json(const struct report *report);

/* Adds to a report's JSON form. Does nothing if `count` is 0. */
void report_json_warn(json_t *report, enum warning_kind kind, uint64_t count, const char *example);
