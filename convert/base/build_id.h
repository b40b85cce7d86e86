/* An ELF build ID or a Mach-O UUID. */
#pragma once

#include "convert/base/common.h"

enum { BUILD_ID_MAX_SIZE = 64, BUILD_ID_MIN_DIGITS = 8 };

struct build_id {
    uint8_t size; /* 0 if there is none */
    uint8_t bytes[BUILD_ID_MAX_SIZE];
};

struct build_id_text {
    char digits[2 * BUILD_ID_MAX_SIZE + 1];
};

/* False, leaving no ID, if there are too many bytes. */
bool build_id_set(struct build_id *id, const void *bytes, size_t size);

/*
 * Accepts 8 or more hex digits in pairs, in either case, or a UUID with its four dashes. There may
 * be "0x" in front, and one pair of {}, <>, () or [] around it all.
 */
bool build_id_parse(struct build_id *id, struct text text);

/* Plain lowercase digits. */
struct build_id_text build_id_format(const struct build_id *id);
bool build_id_equal(const struct build_id *left, const struct build_id *right);

/* Looks for the note at every place where one can be: Go's linker leaves it out of PT_NOTE. */
bool find_build_id(struct span bytes, bool big_endian, struct build_id *id);
