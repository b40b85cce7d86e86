/* One line of llvm-symbolizer's input: [CODE|DATA|FRAME] [[FILE:]PATH|BUILDID:ID] ADDRESS. */
#pragma once

#include "fs/tools/stand_in.h"

enum query_kind { QUERY_CODE, QUERY_DATA, QUERY_FRAME };

/* The strings point into the line. */
struct symbolizer_query {
    enum query_kind kind;
    const char *module; /* as it was written, or empty */
    bool is_id;
    bool has_address;
    uint64_t address;
    const char *symbol; /* in place of an address, or NULL */
    uint64_t offset;    /* from the symbol */
};

/* It changes the line. llvm-addr2line takes all numbers as hexadecimal. */
bool query_parse(char *line, bool names_module, bool is_addr2line, struct symbolizer_query *query,
                 struct error *error);

/* Decimal, or else with the prefix 0x, 0b, 0o or 0. */
bool parse_llvm_number(const char *word, uint64_t *number);
