/* Abbreviations, each compiled once into steps that skip or capture a DIE's attributes. */
#pragma once

#include "convert/base/error.h"
#include "convert/base/table.h"
#include "convert/base/vector.h"
#include "convert/dwarf/form.h"

/* The attributes that the converter reads. */
enum slot {
    SLOT_NONE,
    SLOT_NAME,
    SLOT_LINKAGE_NAME,
    SLOT_LOW_PC,
    SLOT_HIGH_PC,
    SLOT_RANGES,
    SLOT_ORIGIN,
    SLOT_SPECIFICATION,
    SLOT_ZIG_PARENT,
    SLOT_CALL_FILE,
    SLOT_CALL_LINE,
    SLOT_DECL_FILE,
    SLOT_DECL_LINE,
    SLOT_RETURN_PC,
    SLOT_STMT_SEQUENCE,
    SLOT_STMT_LIST,
    SLOT_COMP_DIR,
    SLOT_LANGUAGE,
    SLOT_STR_OFFSETS_BASE,
    SLOT_ADDR_BASE,
    SLOT_RNGLISTS_BASE,
    SLOT_GNU_RANGES_BASE,
    SLOT_DWO_NAME,
    SLOT_DWO_ID,
    SLOT_COUNT
};

/* What a DIE is to the converter. Attributes are captured from DIE_RECORD on. */
enum die_kind {
    DIE_OTHER,
    DIE_LEAF_TYPE, /* has no function anywhere below it */
    DIE_RECORD,    /* struct, class or union */
    DIE_NAMESPACE,
    DIE_SUBPROGRAM,
    DIE_DECLARATION, /* of a subprogram */
    DIE_INLINED_CALL,
    DIE_CALL_SITE,
    DIE_UNIT,
    DIE_PARTIAL_UNIT,
};

/* Skip `skip` bytes, then read one value. */
struct step {
    uint64_t constant; /* added to the value: DW_FORM_implicit_const has no bytes of its own */
    uint32_t skip;
    struct form form;
    uint8_t slot;
};

/* A run of steps, then a last skip. */
struct program {
    uint32_t first;
    uint16_t count;
    uint16_t tail;
};

struct abbrev {
    struct program skip; /* has steps only for values whose size varies */
    struct program capture;
    uint32_t slots;   /* a bit for each one that `capture` fills */
    uint16_t sibling; /* 1 + the fixed offset of a 4-byte DW_AT_sibling, or 0 */
    uint8_t kind;
    bool has_children;
};

static inline bool abbrev_has_addresses(const struct abbrev *abbrev)
{
    return abbrev->slots & (1U << SLOT_LOW_PC | 1U << SLOT_RANGES);
}

/* All zeros is an empty table. */
struct abbrev_table {
    VECTOR(struct abbrev) abbrevs;
    VECTOR(struct step) steps;
    size_t dense_count; /* codes 1 to this are at index code - 1 */
    struct table sparse;
    const uint8_t *compiled_from;
    struct dwarf_format format;
    struct form standard_forms[DW_FORM_addrx4 + 1]; /* in that format */
    size_t bytes_read;                              /* by the last abbrev_table_compile */
    bool is_borrowed;                               /* a copy of another, which owns the memory */
};

enum { MAX_ATTRIBUTES = 1024 };

/* Replaces the table's contents, unless they are this very table already. */
bool abbrev_table_compile(struct abbrev_table *table, struct span section, uint64_t offset,
                          struct dwarf_format format, struct error *error);
void abbrev_table_deinit(struct abbrev_table *table);

/* NULL if the table lacks the code. */
static ALWAYS_INLINE const struct abbrev *abbrev_find(const struct abbrev_table *table,
                                                      uint64_t code)
{
    if (LIKELY(code - 1 < table->dense_count))
        return &table->abbrevs.items[code - 1];
    const uint64_t position = table_get(&table->sparse, code);
    return position ? &table->abbrevs.items[position - 1] : NULL;
}

/* Whether any abbreviation in the section could lead from one unit to a name in another. */
bool abbrev_section_links_units(struct span section);
