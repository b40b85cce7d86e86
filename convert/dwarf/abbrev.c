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

/* Adds one attribute to a program whose steps are being written at `steps`. */
static ALWAYS_INLINE void extend_program(struct program *program, struct step *steps,
                                         struct form form, enum slot slot, uint64_t constant)
{
    const uint16_t is_step = (slot != SLOT_NONE) | (form.encoding > ENCODING_FIXED_16);
    steps[program->count] = (struct step){constant, program->tail, form, (uint8_t)slot};
    program->count = (uint16_t)(program->count + is_step);
    program->tail = (uint16_t)((program->tail + form.encoding) & (is_step - 1));
}

_Static_assert(MAX_ATTRIBUTES < UINT16_MAX / ENCODING_FIXED_16, "a merged skip must fit in a tail");

static ALWAYS_INLINE bool compile_abbrev(struct abbrev_table *table, struct cursor *cursor,
                                         struct error *error)
{
    if (!vector_reserve(&table->steps, (size_t)2 * MAX_ATTRIBUTES) ||
        !vector_reserve(&table->abbrevs, 1))
        return fail_memory(error);
    struct step *skips = table->steps.items + table->steps.count;
    struct step *captures = skips + MAX_ATTRIBUTES;
    struct abbrev abbrev = {.kind = (uint8_t)kind_of_tag(cursor_uleb(cursor))};
    abbrev.has_children = cursor_u8(cursor) != 0;
    bool is_declaration = false;
    struct attribute attribute;
    for (size_t count = 0; read_attribute(cursor, &attribute); count++) {
        if (count == MAX_ATTRIBUTES)
            return fail(error, ERROR_LIMIT, "an abbreviation has more than %d attributes",
                        MAX_ATTRIBUTES);
        const struct form form = attribute.form <= DW_FORM_addrx4
                                     ? table->standard_forms[attribute.form]
                                     : form_describe(attribute.form, table->format);
        if (attribute.name == DW_AT_sibling && attribute.form == DW_FORM_ref4 &&
            abbrev.skip.count == 0)
            abbrev.sibling = (uint16_t)(abbrev.skip.tail + 1);
        is_declaration |= attribute.name == DW_AT_declaration;
        extend_program(&abbrev.skip, skips, form, SLOT_NONE, 0);
        if (abbrev.kind >= DIE_RECORD) {
            const enum slot slot = slot_of_attribute(attribute.name);
            abbrev.slots |= 1U << slot;
            extend_program(&abbrev.capture, captures, form, slot, attribute.constant);
        }
    }
    if (abbrev.kind == DIE_SUBPROGRAM && is_declaration && !abbrev_has_addresses(&abbrev))
        abbrev.kind = DIE_DECLARATION;
    memmove(skips + abbrev.skip.count, captures, abbrev.capture.count * sizeof *captures);
    abbrev.skip.first = (uint32_t)table->steps.count;
    abbrev.capture.first = abbrev.skip.first + abbrev.skip.count;
    table->steps.count += (size_t)abbrev.skip.count + abbrev.capture.count;
    table->abbrevs.items[table->abbrevs.count++] = abbrev;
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

void abbrev_table_trim(struct abbrev_table *table)
{
    const size_t capacity = table->steps.count + 1;
    struct step *steps = realloc(table->steps.items, capacity * sizeof *steps);
    if (!steps)
        return;
    table->steps.items = steps;
    table->steps.capacity = capacity;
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
