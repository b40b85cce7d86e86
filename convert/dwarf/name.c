#include "convert/dwarf/name.h"

#include "convert/dwarf/outline.h"

/* A place where a DIE should be. There is none if `unit` is NULL. */
struct reference {
    struct dwarf_unit *unit;
    uint64_t offset;
};

static struct reference follow(struct dwarf_unit *unit, const struct die *die, enum slot slot,
                               bool *is_late)
{
    if (!die_has(die, slot))
        return (struct reference){0};
    const struct value value = die->values[slot];
    if (value.class == VALUE_REFERENCE_UNIT)
        return (struct reference){unit, unit->offset + value.number};
    struct dwarf_file *file = NULL;
    if (value.class == VALUE_REFERENCE_SECTION) {
        if (value.number >= unit->offset && value.number < unit->end)
            return (struct reference){unit, value.number};
        file = unit->file;
    } else if (value.class == VALUE_REFERENCE_SUPPLEMENTARY) {
        file = unit->file->supplementary;
    }
    const enum unit_links links = file ? file->links : LINKS_NEVER;
    *is_late |= links == LINKS_LATER;
    return (struct reference){links == LINKS_READY ? dwarf_file_unit_at(file, value.number) : NULL,
                              value.number};
}

/* The DIEs that describe one entity: the first, and all that it refers to. */
struct family {
    struct reference members[MAX_NAME_REFERENCES];
    bool is_inlined_call[MAX_NAME_REFERENCES];
    size_t count;
    const char *name;
    const char *linkage_name;
};

static void add_member(struct family *family, struct reference member)
{
    if (member.unit && family->count < MAX_NAME_REFERENCES)
        family->members[family->count++] = member;
}

/* Stops early at a linkage name if that is all that is wanted. */
static void read_family(struct family *family, struct reference first, bool until_linkage_name,
                        bool *is_late)
{
    family->count = 0;
    family->name = family->linkage_name = NULL;
    add_member(family, first);
    for (size_t i = 0; i < family->count; i++) {
        struct dwarf_unit *unit = family->members[i].unit;
        struct die die;
        const bool readable = dwarf_die_read(unit, family->members[i].offset, &die);
        family->is_inlined_call[i] = readable && die.kind == DIE_INLINED_CALL;
        if (!readable)
            continue;
        if (until_linkage_name) {
            family->linkage_name = die_name(unit, &die, SLOT_LINKAGE_NAME);
            if (family->linkage_name)
                return;
        }
        if (!family->name)
            family->name = die_name(unit, &die, SLOT_NAME);
        add_member(family, follow(unit, &die, SLOT_SPECIFICATION, is_late));
        add_member(family, follow(unit, &die, SLOT_ORIGIN, is_late));
    }
}

/* A unit that was loaded only because another refers to it has not been outlined. */
static void ensure_scopes(struct dwarf_unit *unit)
{
    if (unit->has_scopes)
        return;
    pthread_mutex_lock(&unit->file->lock);
    if (!unit->has_scopes) {
        struct outline outline = {0};
        struct error ignored;
        dwarf_outline_read(&outline, unit, true, &ignored);
        dwarf_outline_deinit(&outline);
        unit->has_scopes = true;
    }
    pthread_mutex_unlock(&unit->file->lock);
}

static struct reference enclosing_scope(struct reference die)
{
    ensure_scopes(die.unit);
    const scope_list *scopes = &die.unit->scopes;
    const size_t before = count_up_to(scopes->items, scopes->count, start, die.offset - 1);
    uint32_t index = before ? (uint32_t)(before - 1) : NO_INDEX;
    while (index != NO_INDEX && scopes->items[index].end <= die.offset)
        index = scopes->items[index].parent;
    return index == NO_INDEX ? (struct reference){0}
                             : (struct reference){die.unit, scopes->items[index].start};
}

/* A declaration knows its scope better than a definition, which may stand anywhere. */
static struct reference parent_of(const struct family *family)
{
    for (size_t i = family->count; i-- > 0;) {
        const struct reference scope = family->is_inlined_call[i]
                                           ? (struct reference){0}
                                           : enclosing_scope(family->members[i]);
        if (scope.unit)
            return scope;
    }
    return (struct reference){0};
}

/* gcc puts the mangled name of a function's clone in DW_AT_name. */
static bool is_mangled_clone(struct text name)
{
    return name.size > 2 && memcmp(name.data, "_Z", 2) == 0 &&
           (strstr(name.data, ".isra.") || strstr(name.data, ".part."));
}

static void append_scope(struct buffer *out, struct text scope)
{
    /* Braces keep "<lambda()>" from looking like a template's arguments. */
    const bool angled =
        scope.size >= 2 && scope.data[0] == '<' && scope.data[scope.size - 1] == '>';
    if (angled)
        buffer_printf(out, "{%.*s}", (int)(scope.size - 2), scope.data + 1);
    else
        buffer_append(out, scope.data, scope.size);
    buffer_append(out, "::", 2);
}

struct dwarf_name dwarf_name(struct dwarf_unit *unit, uint64_t offset, bool scoped,
                             struct buffer *storage)
{
    struct dwarf_name result = {0};
    struct family family;
    read_family(&family, (struct reference){unit, offset}, true, &result.is_late);
    result.text = family.linkage_name ?: family.name;
    if (family.linkage_name || !family.name || result.is_late || !scoped)
        return result;
    const struct text own = dwarf_measure(unit->file, family.name);
    if (is_mangled_clone(own))
        return result;

    struct text scopes[MAX_NAME_SCOPES];
    size_t count = 0;
    for (struct reference parent; count < MAX_NAME_SCOPES && (parent = parent_of(&family)).unit;) {
        read_family(&family, parent, false, &result.is_late);
        scopes[count++] = dwarf_measure(unit->file, family.name);
    }
    if (count == 0)
        return result;
    storage->size = 0;
    while (count--)
        if (scopes[count].size)
            append_scope(storage, scopes[count]);
    buffer_append(storage, own.data, own.size);
    result.text = buffer_string(storage);
    return result;
}

uint64_t dwarf_inherited_number(const struct dwarf_unit *unit, uint64_t offset, enum slot slot,
                                uint64_t fallback)
{
    struct die die;
    for (size_t hops = 0; hops < MAX_NAME_REFERENCES && dwarf_die_read(unit, offset, &die);
         hops++) {
        if (die_has(&die, slot))
            return die_number(&die, slot, fallback);
        const enum slot link = die_has(&die, SLOT_SPECIFICATION) ? SLOT_SPECIFICATION : SLOT_ORIGIN;
        if (!die_has(&die, link) || die.values[link].class != VALUE_REFERENCE_UNIT)
            break;
        offset = unit->offset + die.values[link].number;
    }
    return fallback;
}

struct dwarf_unit *dwarf_declaring_unit(struct dwarf_unit *unit, uint64_t offset, uint64_t *file)
{
    struct reference place = {unit, offset};
    struct die die;
    for (size_t hops = 0;
         hops < MAX_NAME_REFERENCES && place.unit && dwarf_die_read(place.unit, place.offset, &die);
         hops++) {
        *file = die_number(&die, SLOT_DECL_FILE, UINT64_MAX);
        if (*file != UINT64_MAX)
            return place.unit;
        enum slot link = die_has(&die, SLOT_SPECIFICATION) ? SLOT_SPECIFICATION : SLOT_ORIGIN;
        if (!die_has(&die, link))
            link = SLOT_ZIG_PARENT;
        bool is_late = false;
        place = follow(place.unit, &die, link, &is_late);
    }
    return NULL;
}
