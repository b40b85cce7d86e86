#include "convert/dwarf/abbrev.h"

#include <inttypes.h>

struct attribute {
    uint64_t name;
    uint64_t form;
    uint64_t constant;
};

/* False at the end of an abbreviation's attributes, or of the section. */
static ALWAYS_INLINE bool read_attribute(struct cursor *cursor, struct attribute *attribute)
{
    attribute->name = cursor_uleb(cursor);
    attribute->form = cursor_uleb(cursor);
    attribute->constant =
        attribute->form == DW_FORM_implicit_const ? (uint64_t)cursor_sleb(cursor) : 0;
    return attribute->name || attribute->form;
}

static enum die_kind kind_of_tag(uint64_t tag)
{
    switch (tag) {
    case DW_TAG_array_type:
    case DW_TAG_subroutine_type:
    case DW_TAG_enumeration_type:
        return DIE_LEAF_TYPE;
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
        return DIE_RECORD;
    case DW_TAG_namespace:
        return DIE_NAMESPACE;
    case DW_TAG_subprogram:
        return DIE_SUBPROGRAM;
    case DW_TAG_inlined_subroutine:
        return DIE_INLINED_CALL;
    case DW_TAG_call_site:
    case DW_TAG_GNU_call_site:
        return DIE_CALL_SITE;
    case DW_TAG_compile_unit:
    case DW_TAG_skeleton_unit:
        return DIE_UNIT;
    case DW_TAG_partial_unit:
        return DIE_PARTIAL_UNIT;
    default:
        return DIE_OTHER;
    }
}

static ALWAYS_INLINE enum slot slot_of_attribute(uint64_t name)
{
    static const uint8_t standard[UINT8_MAX] = {
        [DW_AT_name] = SLOT_NAME,
        [DW_AT_linkage_name] = SLOT_LINKAGE_NAME,
        [DW_AT_low_pc] = SLOT_LOW_PC,
        [DW_AT_high_pc] = SLOT_HIGH_PC,
        [DW_AT_ranges] = SLOT_RANGES,
        [DW_AT_abstract_origin] = SLOT_ORIGIN,
        [DW_AT_call_origin] = SLOT_ORIGIN,
        [DW_AT_specification] = SLOT_SPECIFICATION,
        [DW_AT_call_file] = SLOT_CALL_FILE,
        [DW_AT_call_line] = SLOT_CALL_LINE,
        [DW_AT_decl_file] = SLOT_DECL_FILE,
        [DW_AT_decl_line] = SLOT_DECL_LINE,
        [DW_AT_call_return_pc] = SLOT_RETURN_PC,
        [DW_AT_stmt_list] = SLOT_STMT_LIST,
        [DW_AT_comp_dir] = SLOT_COMP_DIR,
        [DW_AT_language] = SLOT_LANGUAGE,
        [DW_AT_str_offsets_base] = SLOT_STR_OFFSETS_BASE,
        [DW_AT_addr_base] = SLOT_ADDR_BASE,
        [DW_AT_rnglists_base] = SLOT_RNGLISTS_BASE,
        [DW_AT_dwo_name] = SLOT_DWO_NAME,
    };
    if (LIKELY(name < COUNT_OF(standard)))
        return standard[name];
    switch (name) {
    case DW_AT_MIPS_linkage_name:
        return SLOT_LINKAGE_NAME;
    case DW_AT_GNU_dwo_name:
        return SLOT_DWO_NAME;
    case DW_AT_GNU_dwo_id:
        return SLOT_DWO_ID;
    case DW_AT_GNU_ranges_base:
        return SLOT_GNU_RANGES_BASE;
    case DW_AT_GNU_addr_base:
        return SLOT_ADDR_BASE;
    case DW_AT_ZIG_parent:
        return SLOT_ZIG_PARENT;
    case DW_AT_LLVM_stmt_sequence:
        return SLOT_STMT_SEQUENCE;
    default:
        return SLOT_NONE;
    }
}

/* A program that is being written. */
struct draft {
    struct step *next;
    uint32_t tail;
};

static ALWAYS_INLINE void extend_draft(struct draft *draft, struct form form, enum slot slot,
                                       uint64_t constant)
{
    if (slot == SLOT_NONE && form.encoding <= ENCODING_FIXED_16) {
        draft->tail += form.encoding;
        return;
    }
    *draft->next++ = (struct step){constant, draft->tail, form, (uint8_t)slot};
    draft->tail = 0;
}

_Static_assert(MAX_ATTRIBUTES < UINT16_MAX / ENCODING_FIXED_16, "a merged skip must fit in a tail");

/* Takes the steps that `draft` has written at the end of the table's. */
static ALWAYS_INLINE struct program finish_draft(struct abbrev_table *table, struct draft draft)
{
    const size_t first = table->steps.count;
    table->steps.count = (size_t)(draft.next - table->steps.items);
    return (struct program){(uint32_t)first, (uint16_t)(table->steps.count - first),
                            (uint16_t)draft.tail};
}

static ALWAYS_INLINE struct form form_in_table(const struct abbrev_table *table, uint64_t code)
{
    return LIKELY(code < COUNT_OF(table->standard_forms)) ? table->standard_forms[code]
                                                          : form_describe(code, table->format);
}

/* False if there are too many attributes. */
static ALWAYS_INLINE bool compile_skip(struct abbrev_table *table, struct cursor *cursor,
                                       struct abbrev *abbrev)
{
    struct step *const first = table->steps.items + table->steps.count;
    struct draft draft = {first, 0};
    struct attribute attribute;
    for (size_t count = 0; read_attribute(cursor, &attribute); count++) {
        if (UNLIKELY(count == MAX_ATTRIBUTES))
            return false;
        if (attribute.name == DW_AT_sibling && attribute.form == DW_FORM_ref4 &&
            draft.next == first)
            abbrev->sibling = (uint16_t)(draft.tail + 1);
        extend_draft(&draft, form_in_table(table, attribute.form), SLOT_NONE, 0);
    }
    abbrev->skip = finish_draft(table, draft);
    return true;
}

static ALWAYS_INLINE void compile_capture(struct abbrev_table *table, struct cursor cursor,
                                          struct abbrev *abbrev)
{
    struct draft draft = {table->steps.items + table->steps.count, 0};
    bool is_declaration = false;
    for (struct attribute attribute; read_attribute(&cursor, &attribute);) {
        const enum slot slot = slot_of_attribute(attribute.name);
        abbrev->slots |= 1U << slot;
        is_declaration |= attribute.name == DW_AT_declaration;
        extend_draft(&draft, form_in_table(table, attribute.form), slot, attribute.constant);
    }
    abbrev->capture = finish_draft(table, draft);
    if (abbrev->kind == DIE_SUBPROGRAM && is_declaration && !abbrev_has_addresses(abbrev))
        abbrev->kind = DIE_DECLARATION;
}

static ALWAYS_INLINE bool compile_abbrev(struct abbrev_table *table, struct cursor *cursor,
                                         struct error *error)
{
    if (!vector_reserve(&table->steps, (size_t)2 * MAX_ATTRIBUTES) ||
        !vector_reserve(&table->abbrevs, 1))
        return fail_memory(error);
    struct abbrev *abbrev = &table->abbrevs.items[table->abbrevs.count];
    *abbrev = (struct abbrev){.kind = (uint8_t)kind_of_tag(cursor_uleb(cursor))};
    abbrev->has_children = cursor_u8(cursor) != 0;
    const struct cursor attributes = *cursor;
    if (!compile_skip(table, cursor, abbrev))
        return fail(error, ERROR_LIMIT, "an abbreviation has more than %d attributes",
                    MAX_ATTRIBUTES);
    if (abbrev->kind >= DIE_RECORD)
        compile_capture(table, attributes, abbrev);
    table->abbrevs.count++;
    return true;
}

bool abbrev_table_compile(struct abbrev_table *table, struct span section, uint64_t offset,
                          struct dwarf_format format, struct error *error)
{
    table->bytes_read = 0;
    if (offset >= section.size)
        return fail(error, ERROR_DAMAGED,
                    "its abbreviations at 0x%" PRIx64 " are outside .debug_abbrev", offset);
    const bool is_same_format = memcmp(&table->format, &format, sizeof format) == 0;
    if (table->compiled_from == section.data + offset && is_same_format)
        return true;
    table->abbrevs.count = table->steps.count = table->dense_count = 0;
    table_deinit(&table->sparse);
    table->compiled_from = NULL;
    table->format = format;
    for (size_t code = 0; !is_same_format && code < COUNT_OF(table->standard_forms); code++)
        table->standard_forms[code] = form_describe(code, format);

    struct cursor cursor = cursor_at(section, offset, false);
    bool sound = true;
    for (uint64_t code; sound && cursor_left(&cursor) && (code = cursor_uleb(&cursor)) != 0;) {
        if (!compile_abbrev(table, &cursor, error))
            sound = false;
        else if (code == table->abbrevs.count && code == table->dense_count + 1)
            table->dense_count++;
        else
            sound = table_set(&table->sparse, code, table->abbrevs.count) || fail_memory(error);
    }
    table->bytes_read = (size_t)(cursor.at - section.data) - offset;
    if (!sound)
        return false;
    if (cursor.failed)
        return fail(error, ERROR_DAMAGED, "its abbreviations run past the end of .debug_abbrev");
    table->compiled_from = section.data + offset;
    return true;
}

void abbrev_table_deinit(struct abbrev_table *table)
{
    if (table->is_borrowed)
        return;
    vector_deinit(&table->abbrevs);
    vector_deinit(&table->steps);
    table_deinit(&table->sparse);
}

bool abbrev_section_links_units(struct span section)
{
    struct cursor cursor = cursor_at(section, 0, false);
    while (cursor_left(&cursor)) {
        if (cursor_uleb(&cursor) == 0)
            continue;
        cursor_uleb(&cursor); /* tag */
        cursor_u8(&cursor);   /* children */
        for (struct attribute attribute; read_attribute(&cursor, &attribute);) {
            if (attribute.form != DW_FORM_ref_addr && attribute.form != DW_FORM_indirect)
                continue;
            const enum slot slot = slot_of_attribute(attribute.name);
            if (slot == SLOT_ORIGIN || slot == SLOT_SPECIFICATION)
                return true;
        }
    }
    return cursor.failed;
}
