/* Names on demand, remembered for each thread, and put off when their unit is not inflated yet. */
#include "convert/transform/names.h"

#include "convert/dwarf/name.h"

/* A key is a DIE's offset, two flags, and above them the name space of a split unit. */
#define KEY_OFFSET_MASK ((UINT64_C(1) << 36) - 1)
#define KEY_SCOPED (UINT64_C(1) << 36)
#define KEY_SUPPLEMENTARY (UINT64_C(1) << 37)
#define KEY_NAME_SPACE_SHIFT 38

/* A number with this bit is an index into the late names. */
#define LATE_NAME (1U << 31)

#define SMALL_UNIT_SIZE (256 * KIB)
enum { SMALL_MEMO_BITS = 9 };

enum { LATE_NAMES_PER_BATCH = 512, LEAST_MEMO_SHIFT = 5, MAX_MEMO_ENTRIES = 1 << 18 };

uint64_t name_key(const struct unit_work *unit, uint64_t offset, const struct die *die)
{
    const uint32_t own_names = 1U << SLOT_NAME | 1U << SLOT_LINKAGE_NAME | 1U << SLOT_SPECIFICATION;
    uint64_t flags = unit->name_space << KEY_NAME_SPACE_SHIFT;
    if (dwarf_language_is_scoped(unit->dies->language))
        flags |= KEY_SCOPED;
    /* A subprogram's own place can supply its scope, so it cannot stand for its origin. */
    if (die_has(die, SLOT_ORIGIN) && !(die->slots & own_names) &&
        (die->kind != DIE_SUBPROGRAM || !(flags & KEY_SCOPED))) {
        const struct value origin = die->values[SLOT_ORIGIN];
        if (origin.class == VALUE_REFERENCE_UNIT &&
            origin.number < unit->dies->end - unit->dies->offset)
            offset = unit->dies->offset + origin.number;
        else if (origin.class == VALUE_REFERENCE_SECTION)
            offset = origin.number;
        else if (origin.class == VALUE_REFERENCE_SUPPLEMENTARY)
            return flags | KEY_SUPPLEMENTARY | MIN(origin.number, KEY_OFFSET_MASK);
    }
    return flags | MIN(offset, KEY_OFFSET_MASK);
}

/* A small unit's own DIEs use only the start of the memo, which then stays in the cache. */
static struct name_memo *memo_of_key(const struct unit_work *unit, struct workspace *workspace,
                                     uint64_t key)
{
    const uint64_t size = unit->dies->end - unit->dies->offset;
    const bool is_own = (key & KEY_OFFSET_MASK) - unit->dies->offset < size;
    const uint32_t bits = is_own && size < SMALL_UNIT_SIZE ? SMALL_MEMO_BITS : NAME_MEMO_BITS;
    return &workspace->memo[scramble(key) >> (64 - bits)];
}

void prefetch_name(const struct unit_work *unit, struct workspace *workspace, uint64_t key)
{
    __builtin_prefetch(memo_of_key(unit, workspace, key));
    dwarf_die_prefetch(unit->dies, key & KEY_OFFSET_MASK);
}

/* `near` is a unit that is already loaded and is likely to hold the DIE, or NULL. */
static struct dwarf_name read_name(struct dwarf_file *file, struct dwarf_unit *near, uint64_t key,
                                   struct buffer *storage)
{
    const uint64_t offset = key & KEY_OFFSET_MASK;
    struct dwarf_unit *unit = near;
    if (key & KEY_SUPPLEMENTARY || !near || offset < near->offset || offset >= near->end) {
        file = key & KEY_SUPPLEMENTARY ? file->supplementary : file;
        const enum unit_links links = file ? file->links : LINKS_NEVER;
        unit = links == LINKS_READY ? dwarf_file_unit_at(file, offset) : NULL;
        if (!unit)
            return (struct dwarf_name){.is_late = links == LINKS_LATER};
    }
    return dwarf_name(unit, offset, key & KEY_SCOPED, storage);
}

bool string_memo_init(struct transform *transform)
{
    const uint64_t size = MIN(transform->sections[SECTION_STR].bytes.size, UINT32_MAX);
    transform->string_memo_shift = LEAST_MEMO_SHIFT;
    while (size >> transform->string_memo_shift > MAX_MEMO_ENTRIES)
        transform->string_memo_shift++;
    transform->string_memo =
        calloc((size >> transform->string_memo_shift) + 1, sizeof *transform->string_memo);
    return transform->string_memo != NULL;
}

/* Many units name one string of .debug_str. The memo spares measuring and hashing it again. */
static uint32_t add_name(struct transform *transform, struct workspace *workspace, const char *name)
{
    if (workspace->text.failed)
        conversion_out_of_memory(transform->conversion);
    if (!name)
        return 0;
    const uint64_t offset = (uintptr_t)name - (uintptr_t)transform->file.str.data;
    _Atomic uint64_t *memo = offset < MIN(transform->file.str.size, UINT32_MAX)
                                 ? &transform->string_memo[offset >> transform->string_memo_shift]
                                 : NULL;
    const uint64_t known = memo ? atomic_load_explicit(memo, memory_order_relaxed) : 0;
    if (known && known >> 32 == offset)
        return (uint32_t)known;
    const struct text text = dwarf_measure(&transform->file, name);
    const uint32_t number = charge_work(transform, workspace, text.size / NAME_BYTES_PER_WORK)
                                ? string_table_add(transform->conversion->model->names, text)
                                : 0;
    if (memo)
        atomic_store_explicit(memo, offset << 32 | number, memory_order_relaxed);
    return number;
}

static uint32_t put_off(struct transform *transform, uint64_t key)
{
    pthread_mutex_lock(&transform->lock);
    const size_t index = transform->late_names.count;
    const bool stored =
        index < LATE_NAME && vector_push(&transform->late_names, (struct late_name){key, 0});
    pthread_mutex_unlock(&transform->lock);
    if (!stored)
        conversion_out_of_memory(transform->conversion);
    return LATE_NAME | (uint32_t)index;
}

uint32_t name_of_key(struct unit_work *unit, struct workspace *workspace, uint64_t key)
{
    /* No DIE is at offset 0, so an untouched entry is right as it is. */
    struct name_memo *memo = memo_of_key(unit, workspace, key);
    if (memo->key != key) {
        const struct dwarf_name name =
            read_name(unit->dies->file, unit->dies, key, &workspace->text);
        *memo =
            (struct name_memo){key, name.is_late ? put_off(unit->transform, key)
                                                 : add_name(unit->transform, workspace, name.text)};
    }
    return (uint32_t)memo->name;
}

static void read_late_names(void *context, size_t batch, uint32_t thread)
{
    struct transform *transform = context;
    struct workspace *workspace = &transform->workspaces[thread];
    for (size_t i = batch * LATE_NAMES_PER_BATCH;
         i < MIN((batch + 1) * LATE_NAMES_PER_BATCH, transform->late_names.count); i++) {
        struct late_name *late = &transform->late_names.items[i];
        late->name = add_name(transform, workspace,
                              read_name(&transform->file, NULL, late->key, &workspace->text).text);
    }
}

static void replace_name(const struct transform *transform, uint32_t *name, uint32_t if_none)
{
    if (*name & LATE_NAME)
        *name = transform->late_names.items[*name & ~LATE_NAME].name ?: if_none;
}

static void replace_stand_ins(void *context, size_t owner, uint32_t thread)
{
    const struct transform *transform = context;
    (void)thread;
    VECTOR_EACH (piece, &transform->workspaces[owner].pieces) {
        struct gsym_function *function = &piece->function;
        replace_name(transform, &function->name, 0);
        for (size_t i = 0; i < function->inline_count; i++)
            replace_name(transform, &function->inlines[i].name, transform->unknown_name);
        const struct gsym_extras extras = gsym_function_extras(function);
        for (size_t i = 0; i < extras.site_count; i++) {
            replace_name(transform, extras.sites[i].callees, 0);
            extras.sites[i].callee_count = extras.sites[i].callees[0] != 0;
        }
    }
}

void resolve_late_names(struct transform *transform)
{
    if (transform->late_names.count == 0)
        return;
    pool_for(transform->pool, 0, batch_count(transform->late_names.count, LATE_NAMES_PER_BATCH),
             read_late_names, transform);
    pool_for(transform->pool, 0, pool_threads(transform->pool), replace_stand_ins, transform);
}
