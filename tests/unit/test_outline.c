/* The fast pass over DIEs, against a plain one that reads every attribute of random units. */
#include "convert/base/buffer.h"
#include "convert/dwarf/outline.h"
#include "tests/unit/unit.h"

enum { ABBREV_COUNT = 200, MAX_DEPTH = 8, DIE_COUNT = 1500, DW_TAG_variable = 0x34 };
enum { DW_AT_const_value = 0x1c, DW_TAG_lexical_block = 0x0b };

/* The sizes of DWARF 5, section 7.5.6. */
enum { ADDRESS = -1, OFFSET = -2, LEB = -3, STRING = -4, BLOCK = -5, INDIRECT = -6 };

static const struct form_size {
    uint32_t code;
    int size;
    size_t length_size; /* of a block; 0 for a LEB number */
} forms[] = {{DW_FORM_addr, ADDRESS, 0},     {DW_FORM_block1, BLOCK, 1},
             {DW_FORM_block2, BLOCK, 2},     {DW_FORM_block4, BLOCK, 4},
             {DW_FORM_block, BLOCK, 0},      {DW_FORM_exprloc, BLOCK, 0},
             {DW_FORM_data1, 1, 0},          {DW_FORM_data2, 2, 0},
             {DW_FORM_data4, 4, 0},          {DW_FORM_data8, 8, 0},
             {DW_FORM_data16, 16, 0},        {DW_FORM_string, STRING, 0},
             {DW_FORM_flag, 1, 0},           {DW_FORM_flag_present, 0, 0},
             {DW_FORM_sdata, LEB, 0},        {DW_FORM_udata, LEB, 0},
             {DW_FORM_strp, OFFSET, 0},      {DW_FORM_ref_addr, OFFSET, 0},
             {DW_FORM_ref1, 1, 0},           {DW_FORM_ref2, 2, 0},
             {DW_FORM_ref4, 4, 0},           {DW_FORM_ref8, 8, 0},
             {DW_FORM_ref_udata, LEB, 0},    {DW_FORM_sec_offset, OFFSET, 0},
             {DW_FORM_strx, LEB, 0},         {DW_FORM_addrx, LEB, 0},
             {DW_FORM_ref_sup4, 4, 0},       {DW_FORM_ref_sup8, 8, 0},
             {DW_FORM_strp_sup, OFFSET, 0},  {DW_FORM_line_strp, OFFSET, 0},
             {DW_FORM_ref_sig8, 8, 0},       {DW_FORM_loclistx, LEB, 0},
             {DW_FORM_rnglistx, LEB, 0},     {DW_FORM_strx1, 1, 0},
             {DW_FORM_strx3, 3, 0},          {DW_FORM_addrx2, 2, 0},
             {DW_FORM_addrx4, 4, 0},         {DW_FORM_GNU_ref_alt, OFFSET, 0},
             {DW_FORM_indirect, INDIRECT, 0}};

struct shape {
    uint64_t code;
    uint32_t tag;
    bool has_children, has_sibling;
    size_t count;
    size_t address_at; /* DW_AT_low_pc comes before this attribute, if there is one */
    uint8_t forms[MAX_ATTRIBUTES - 2];
};

struct sample {
    uint64_t state;
    struct dwarf_format format;
    struct shape shapes[ABBREV_COUNT];
    struct buffer abbrev, info;
    size_t die_count;
};

static void put_leb(struct buffer *out, uint64_t value)
{
    uint8_t bytes[LEB_MAX_SIZE];
    buffer_append(out, bytes, (size_t)(store_uleb(bytes, value) - bytes));
}

static void put_pair(struct buffer *out, uint64_t first, uint64_t second)
{
    put_leb(out, first);
    put_leb(out, second);
}

static void make_shape(struct sample *sample, struct shape *shape, uint64_t code)
{
    static const uint32_t tags[] = {DW_TAG_subprogram,     DW_TAG_inlined_subroutine,
                                    DW_TAG_lexical_block,  DW_TAG_variable,
                                    DW_TAG_structure_type, DW_TAG_enumeration_type};
    uint64_t *state = &sample->state;
    const bool is_long_run = random_below(state, 20) == 0;
    shape->code = code;
    shape->tag = tags[random_below(state, COUNT_OF(tags))];
    shape->has_children = random_below(state, 2);
    shape->has_sibling = random_below(state, 2);
    shape->count = random_below(state, is_long_run ? COUNT_OF(shape->forms) : 8);
    shape->address_at = random_below(state, (uint32_t)shape->count + 2);
    put_pair(&sample->abbrev, code, shape->tag);
    put_leb(&sample->abbrev, shape->has_children);
    for (size_t i = 0; i < shape->count; i++) {
        do
            shape->forms[i] = (uint8_t)random_below(state, COUNT_OF(forms));
        while (is_long_run && forms[shape->forms[i]].size < 8);
        if (i == shape->address_at)
            put_pair(&sample->abbrev, DW_AT_low_pc, DW_FORM_addr);
        put_pair(&sample->abbrev, DW_AT_const_value, forms[shape->forms[i]].code);
    }
    if (shape->has_sibling)
        put_pair(&sample->abbrev, DW_AT_sibling, DW_FORM_ref4);
    put_pair(&sample->abbrev, 0, 0);
}

static size_t fixed_size(const struct sample *sample, const struct form_size *form)
{
    return form->size == ADDRESS  ? sample->format.address_size
           : form->size == OFFSET ? sample->format.offset_size
                                  : (size_t)form->size;
}

static void put_value(struct sample *sample, const struct form_size *form)
{
    struct buffer *out = &sample->info;
    if (form->size == INDIRECT) {
        form = &forms[random_below(&sample->state, COUNT_OF(forms) - 1)];
        put_leb(out, form->code);
    }
    if (form->size == LEB) {
        put_leb(out, random_magnitude(&sample->state, 64));
        return;
    }
    const bool varies = form->size == BLOCK || form->size == STRING;
    const size_t size = varies ? random_magnitude(&sample->state, 8) : fixed_size(sample, form);
    if (form->size == BLOCK && form->length_size)
        buffer_uint(out, form->length_size, size);
    else if (form->size == BLOCK)
        put_leb(out, size);
    for (size_t i = 0; i < size; i++)
        buffer_uint(out, 1, 1 + random_below(&sample->state, UINT8_MAX));
    if (form->size == STRING)
        buffer_uint(out, 1, 0);
}

/* A function's address is its own offset. An enumeration holds only variables. */
static void put_die(struct sample *sample, size_t depth, bool is_in_enumeration)
{
    struct buffer *out = &sample->info;
    const struct shape *shape = &sample->shapes[random_below(&sample->state, ABBREV_COUNT)];
    const size_t offset = out->size;
    if (is_in_enumeration && shape->tag != DW_TAG_variable)
        return;
    sample->die_count++;
    put_leb(out, shape->code);
    for (size_t i = 0; i < shape->count; i++) {
        if (i == shape->address_at)
            buffer_uint(out, sample->format.address_size, offset);
        put_value(sample, &forms[shape->forms[i]]);
    }
    const size_t sibling_at = out->size;
    if (shape->has_sibling)
        buffer_uint(out, sizeof(uint32_t), 0);
    while (shape->has_children && depth < MAX_DEPTH && random_below(&sample->state, 4))
        put_die(sample, depth + 1, is_in_enumeration || shape->tag == DW_TAG_enumeration_type);
    if (shape->has_children)
        put_leb(out, 0);
    if (shape->has_sibling)
        store_uint(out->data + sibling_at, sizeof(uint32_t), out->big_endian, out->size);
}

static void make_unit(struct sample *sample)
{
    struct buffer *out = &sample->info;
    const size_t word = sample->format.offset_size;
    const uint64_t stride = random_below(&sample->state, 4) ? 1 : 1000;
    put_pair(&sample->abbrev, 1, DW_TAG_compile_unit);
    buffer_append(&sample->abbrev, "\1\0\0", 3);
    for (size_t i = 0; i < ABBREV_COUNT; i++)
        make_shape(sample, &sample->shapes[i], 2 + i * stride);
    if (word == 8)
        buffer_uint(out, sizeof(uint32_t), DWARF64_ESCAPE);
    buffer_uint(out, word, 0);
    const size_t start = out->size;
    buffer_uint(out, sizeof(uint16_t), sample->format.version);
    buffer_uint(out, word, 0);
    put_pair(out, sample->format.address_size, 1);
    while (sample->die_count < DIE_COUNT)
        put_die(sample, 0, false);
    put_leb(out, 0);
    store_uint(out->data + start - word, word, out->big_endian, out->size - start);
}

static void skip_value(const struct sample *sample, struct cursor *cursor,
                       const struct form_size *form)
{
    if (form->size == INDIRECT) {
        const uint64_t code = cursor_uleb(cursor);
        for (form = forms; form->code != code; form++)
            expect(form->size != INDIRECT);
    }
    if (form->size == LEB)
        cursor_uleb(cursor);
    else if (form->size == STRING)
        cursor_string(cursor);
    else if (form->size == BLOCK)
        cursor_skip(cursor, form->length_size ? cursor_uint(cursor, form->length_size)
                                              : cursor_uleb(cursor));
    else
        cursor_skip(cursor, fixed_size(sample, form));
}

struct comparison {
    const struct sample *sample;
    const struct dwarf_unit *unit;
    const struct outline *outline;
    struct cursor cursor;
    size_t functions, calls;
};

/* Reads a list of siblings, and expects each function and inlined call to be the outline's next. */
static void compare_siblings(struct comparison *walk, bool is_in_function)
{
    for (;;) {
        const uint64_t offset = (uint64_t)(walk->cursor.at - walk->sample->info.data);
        const uint64_t code = cursor_uleb(&walk->cursor);
        if (code == 0)
            return;
        const struct shape *shape = walk->sample->shapes;
        while (shape->code != code)
            shape++;
        const bool has_address = shape->address_at < shape->count;
        for (size_t i = 0; i < shape->count; i++) {
            cursor_skip(&walk->cursor,
                        i == shape->address_at ? walk->unit->format.address_size : 0);
            skip_value(walk->sample, &walk->cursor, &forms[shape->forms[i]]);
        }
        cursor_skip(&walk->cursor, shape->has_sibling ? sizeof(uint32_t) : 0);
        struct die die;
        if (shape->tag == DW_TAG_subprogram && has_address) {
            expect(walk->functions < walk->outline->functions.count &&
                   walk->outline->functions.items[walk->functions++].offset == offset);
            expect(dwarf_die_read(walk->unit, offset, &die) &&
                   die.values[SLOT_LOW_PC].number == offset);
        } else if (shape->tag == DW_TAG_inlined_subroutine && is_in_function) {
            expect(walk->calls < walk->outline->calls.count &&
                   walk->outline->calls.items[walk->calls++].offset == offset);
        }
        if (shape->has_children)
            compare_siblings(walk, shape->tag == DW_TAG_subprogram ? has_address : is_in_function);
    }
}

START_TEST(outline_finds_what_a_plain_walk_finds)
{
    static struct sample sample;
    sample = (struct sample){.state = (uint64_t)_i,
                             .format = {4, _i & 1 ? 4 : 8, _i & 2 ? 4 : 8},
                             .info.big_endian = _i & 4};
    make_unit(&sample);
    CLEANUP(dwarf_file_deinit)
    struct dwarf_file file = {.info = buffer_span(&sample.info),
                              .abbrev = buffer_span(&sample.abbrev),
                              .big_endian = sample.info.big_endian};
    CLEANUP(dwarf_unit_deinit) struct dwarf_unit unit = {0};
    CLEANUP(dwarf_outline_deinit) struct outline outline = {.wants_inlined = true};
    struct error error = {0};
    dwarf_file_init(&file);
    ck_assert_msg(dwarf_unit_load(&unit, &file, 0, NULL, &error) &&
                      dwarf_outline_read(&outline, &unit, false, &error),
                  "%s", error.message);
    struct comparison walk = {
        &sample, &unit, &outline, dwarf_unit_cursor(&unit, unit.first_die + 1), 0, 0};
    compare_siblings(&walk, false);
    ck_assert(!walk.cursor.failed && cursor_left(&walk.cursor) == 0 && walk.functions > 0);
    ck_assert_uint_eq(walk.functions, outline.functions.count);
    ck_assert_uint_eq(walk.calls, outline.calls.count);
    buffer_deinit(&sample.abbrev);
    buffer_deinit(&sample.info);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, outline_finds_what_a_plain_walk_finds, 0, 200);
}
