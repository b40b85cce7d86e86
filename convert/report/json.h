/* The values that reports are made of. */
#pragma once

#include "convert/base/error.h"

#include <jansson.h>

/* A JSON string of any bytes: if they are not UTF-8, the offending ones are written \xNN. */
json_t *json_of_text(const char *text);

/* {"error": {"kind": ..., "message": ...}} */
json_t *json_of_error(enum error_kind kind, const char *message);

/* "0x...", since not every reader of JSON has integers of 64 bits. */
json_t *json_of_hex(uint64_t number);
bool json_read_hex(const json_t *json, uint64_t *number);

/* A member's value. If it has none, these give "", 0 and false. */
const char *json_text_at(const json_t *object, const char *key);
uint64_t json_number_at(const json_t *object, const char *key);
bool json_hex_at(const json_t *object, const char *key, uint64_t *number);
