#include "convert/dwarf/outline.h"

#include <inttypes.h>

enum { PREFETCH_DISTANCE = 1024 };

/* An open DIE that matters to those below it. */
struct outline_frame {
    size_t depth; /* the depth of its children */
    uint32_t function;
    uint32_t call;
    uint32_t scope;
    bool is_scope;
    bool holds_function; /* a scope that holds none is nobody's prefix, and is forgotten */
};

struct walk {
    struct outline *outline;
    struct dwarf_unit *unit;
    bool wants_scopes;
    struct outline_frame top;
};

bool dwarf_language_is_scoped(uint64_t language)
{
    return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14 ||
           language == DW_LANG_ObjC_plus_plus || language == DW_LANG_C;
}

bool dwarf_language_is_c(uint64_t language)
{
    return language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11 ||
           language == DW_LANG_C17;
}

static ALWAYS_INLINE bool append_call(struct outline *outline, struct outline_list *list,
                                      uint64_t offset, uint32_t parent)
{
    const uint32_t index = (uint32_t)outline->calls.count;
    if (!vector_push(&outline->calls, (struct outline_call){offset, parent, NO_INDEX}))
        return false;
    if (list->count++)
        outline->calls.items[list->last].next = index;
    else
        list->first = index;
    list->last = index;
    return true;
}

/* Notes a DIE of one of the kinds that matter. `depth` is that of its children, if it has any. */
static ALWAYS_INLINE bool enter(struct walk *walk, const struct abbrev *abbrev, uint64_t offset,
                                size_t depth)
{
    struct outline *outline = walk->outline;
    struct outline_frame frame = {.depth = depth, .function = NO_INDEX, .scope = walk->top.scope};
    if (abbrev->kind == DIE_INLINED_CALL || abbrev->kind == DIE_CALL_SITE) {
        if (walk->top.function == NO_INDEX)
            return true;
        struct outline_function *function = &outline->functions.items[walk->top.function];
        const bool is_site = abbrev->kind == DIE_CALL_SITE;
        if (!append_call(outline, is_site ? &function->sites : &function->inlined, offset,
                         walk->top.call))
            return false;
        if (is_site)
            return true;
        frame.function = walk->top.function;
        frame.call = function->inlined.count;
    } else {
        frame.is_scope = walk->wants_scopes;
    }
    if (abbrev->kind == DIE_SUBPROGRAM || abbrev->kind == DIE_DECLARATION) {
        walk->top.holds_function = true;
        if (abbrev_has_addresses(abbrev)) {
            frame.function = (uint32_t)outline->functions.count;
            if (!vector_push(&outline->functions, (struct outline_function){.offset = offset}))
                return false;
        }
    }
    if (!abbrev->has_children)
        return true;
    if (frame.is_scope) {
        frame.scope = (uint32_t)walk->unit->scopes.count;
        if (!vector_push(&walk->unit->scopes, (struct scope){offset, UINT64_MAX, walk->top.scope}))
            return false;
    }
    if (!vector_push(&outline->frames, walk->top))
        return false;
    walk->top = frame;
    return true;
}

static ALWAYS_INLINE void leave(struct walk *walk, uint64_t offset)
{
    const struct outline_frame closed = walk->top;
    if (closed.is_scope && closed.holds_function)
        walk->unit->scopes.items[closed.scope].end = offset;
    else if (closed.is_scope)
        walk->unit->scopes.count = closed.scope;
    walk->top = walk->outline->frames.items[--walk->outline->frames.count];
    walk->top.holds_function |= closed.holds_function;
}

/* Jumps over a DIE and all below it, if it says where its sibling is. */
static ALWAYS_INLINE bool jump_to_sibling(const struct dwarf_unit *unit,
                                          const struct abbrev *abbrev, struct cursor *cursor)
{
    if (!abbrev->sibling)
        return false;
    struct cursor attribute = *cursor;
    cursor_skip(&attribute, abbrev->sibling - 1U);
    const uint64_t target = unit->offset + cursor_u32(&attribute);
    const uint64_t position = (uint64_t)(attribute.at - unit->file->info.data);
    if (target < position || target > unit->end)
        return false;
    cursor->at = attribute.at + (target - position);
    return true;
}

static bool fail_at(struct error *error, const char *fault, uint64_t offset)
{
    return fail(error, ERROR_DAMAGED, "the DIE at 0x%" PRIx64 " %s", offset, fault);
}

/* Zig's own backend leaves room in each unit, to change it in place. */
static bool may_be_padding(const struct dwarf_unit *unit, uint64_t size)
{
    return size <= MAX_DWARF_PADDING || unit->language == DW_LANG_Zig;
}

bool dwarf_outline_read(struct outline *outline, struct dwarf_unit *unit, bool all_scopes,
                        struct error *error)
{
    struct walk walk = {
        .outline = outline,
        .unit = unit,
        .wants_scopes = all_scopes || dwarf_language_is_scoped(unit->language),
        .top = {.function = NO_INDEX, .scope = NO_INDEX},
    };
    outline->functions.count = outline->calls.count = outline->frames.count = unit->scopes.count =
        0;

    /*
     * Sets of kinds. A C++ class can hold a lambda's code, but a C struct holds none, and a
     * declaration holds only parameters.
     */
    const uint32_t noted = 1U << DIE_SUBPROGRAM | 1U << DIE_DECLARATION |
                           (outline->wants_inlined ? 1U << DIE_INLINED_CALL : 0) |
                           (outline->wants_sites ? 1U << DIE_CALL_SITE : 0) |
                           (walk.wants_scopes ? 1U << DIE_RECORD | 1U << DIE_NAMESPACE : 0);
    const uint32_t barren =
        1U << DIE_DECLARATION |
        (~noted & (1U << DIE_LEAF_TYPE | 1U << DIE_CALL_SITE |
                   (dwarf_language_is_c(unit->language) ? 1U << DIE_RECORD : 0)));

    const uint8_t *const section = unit->file->info.data;
    struct cursor cursor = dwarf_unit_cursor(unit, unit->first_die);
    size_t depth = 0;
    uint64_t offset = 0;
    while (cursor_left(&cursor)) {
        offset = (uint64_t)(cursor.at - section);
        __builtin_prefetch(cursor.at + PREFETCH_DISTANCE);
        const uint64_t code = cursor_uleb(&cursor);
        if (code == 0) {
            if (depth == 0 && !may_be_padding(unit, unit->end - offset))
                return fail_at(error, "is zeros, long before the end of its unit", offset);
            if (depth == 0)
                break;
            if (depth-- == walk.top.depth)
                leave(&walk, offset);
            continue;
        }
        const struct abbrev *abbrev = abbrev_find(&unit->abbrevs, code);
        if (UNLIKELY(!abbrev))
            return fail_at(error, "has an unknown abbreviation", offset);
        if (barren >> abbrev->kind & 1 && jump_to_sibling(unit, abbrev, &cursor)) {
            walk.top.holds_function |= abbrev->kind == DIE_DECLARATION;
            continue;
        }
        dwarf_run_program(unit, abbrev->skip, &cursor, NULL);
        depth += abbrev->has_children;
        if (noted >> abbrev->kind & 1) {
            if (UNLIKELY(depth > MAX_DIE_DEPTH))
                return fail_at(error, "is nested too deeply", offset);
            if (UNLIKELY(!enter(&walk, abbrev, offset, depth)))
                return fail_memory(error);
        }
    }
    unit->has_scopes = walk.wants_scopes;
    return !cursor.failed || fail_at(error, "has an unknown form or runs past its unit", offset);
}

void dwarf_outline_deinit(struct outline *outline)
{
    vector_deinit(&outline->functions);
    vector_deinit(&outline->calls);
    vector_deinit(&outline->frames);
}
