#include "convert/dump/modules.h"

#include "convert/dump/headers.h"

/* In glibc's and musl's struct r_debug and struct link_map. */
enum { FIRST_LINK_OFFSET = 8, MAX_DYNAMIC_ENTRIES = 1024 };
enum { LINK_BIAS, LINK_NAME, LINK_DYNAMIC, LINK_NEXT, LINK_WORDS };

enum { MAX_MODULE_AREAS = 64 };

enum header_state { HEADER_LACKING, HEADER_OF_OTHER_FILE, HEADER_READ };

static void read_id_from_notes(struct dump *dump, struct dump_module *module,
                               const struct headers *headers)
{
    uint8_t notes[HEADER_PAGE_SIZE];
    for (size_t i = 0; i < headers->count && !module->id.size; i++) {
        const Elf64_Phdr *segment = &headers->segments[i];
        const size_t size = MIN(segment->p_filesz, sizeof notes);
        if (segment->p_type == PT_NOTE &&
            dump_read(dump, module->start + segment->p_vaddr, notes, size))
            find_build_id((struct span){notes, size}, false, &module->id);
    }
}

/* Fills in what the page at the module's start says. */
static enum header_state read_header(struct dump *dump, struct dump_module *module,
                                     struct headers *headers)
{
    uint8_t bytes[HEADER_PAGE_SIZE];
    const struct span page = {bytes, sizeof bytes};
    if (!dump_read(dump, module->start, bytes, sizeof bytes))
        return HEADER_LACKING;
    if (!headers_read(headers, page))
        return HEADER_OF_OTHER_FILE;
    module->digest = headers->digest;
    if (!find_build_id(page, false, &module->id))
        read_id_from_notes(dump, module, headers);
    return HEADER_READ;
}

/* lld packs its segments, so that several may be mapped from a small file's first page. */
static bool continues(const struct dump_mapping *first, const struct dump_mapping *next,
                      const struct headers *headers)
{
    if (strcmp(first->path, next->path) != 0 || next->start < next[-1].end)
        return false;
    if (headers)
        return headers_allow_mapping(headers, next->start - first->start, next->offset);
    return next->offset || (next[-1].offset == 0 && next[-1].end - next[-1].start <= LARGEST_PAGE);
}

/* Code that was moved to huge pages is in no file's mapping, and gcore leaves other code out. */
static bool may_have_code(const struct dump *dump, const struct dump_module *module)
{
    const interval_list *areas = &dump->areas;
    uint64_t known_end = module->start;
    size_t index = intervals_first_after(areas, module->start);
    for (size_t count = 0; count < MAX_MODULE_AREAS && known_end < module->end; count++, index++) {
        if (index == areas->count || areas->items[index].rank ||
            areas->items[index].start > known_end)
            return true;
        known_end = areas->items[index].end;
    }
    return false;
}

/* Takes the mappings of one file from the front of `rest`. A file that is only read has one. */
static bool take_module(struct dump *dump, const struct dump_mapping **rest,
                        const struct dump_mapping *end)
{
    const struct dump_mapping *first = *rest;
    struct dump_module module = {.start = first->start, .is_end_exact = true};
    struct headers headers;
    const enum header_state state = read_header(dump, &module, &headers);
    do
        module.end = (*rest)++->end;
    while (*rest < end && continues(first, *rest, state == HEADER_READ ? &headers : NULL));
    const struct interval *area = intervals_find(&dump->areas, module.start);
    const bool is_loaded =
        (area && area->rank) || (*rest - first > 1 && may_have_code(dump, &module));
    return state == HEADER_OF_OTHER_FILE || !is_loaded ||
           dump_add_module(dump, module, first->path);
}

static bool add_vdso(struct dump *dump)
{
    const uint64_t start = dump->startup.vdso;
    const struct interval *area = intervals_find(&dump->areas, start);
    struct dump_module module = {.start = start, .end = area ? area->end : start};
    struct headers headers;
    if (start)
        read_header(dump, &module, &headers);
    return !start || dump_add_module(dump, module, VDSO_PATH);
}

bool modules_from_mappings(struct dump *dump, const mapping_list *mappings)
{
    VECTOR_EACH (mapping, mappings)
        if (mapping->offset == 0)
            dump_want(dump, mapping->start, HEADER_PAGE_SIZE);
    dump_want(dump, dump->startup.vdso, LARGEST_PAGE);
    for (const struct dump_mapping *next = mappings->items;
         next && next < mappings->items + mappings->count;) {
        if (next->offset)
            next++;
        else if (!take_module(dump, &next, mappings->items + mappings->count))
            return false;
    }
    return add_vdso(dump);
}

static const char *read_path(struct dump *dump, uint64_t address, char path[PATH_MAX])
{
    size_t size = 0;
    while (size < PATH_MAX - 1 && dump_read(dump, address + size, &path[size], 1) && path[size])
        size++;
    path[size] = 0;
    return path;
}

/* Without its header, a module ends with the area that holds the last address known of it. */
static bool add_unlisted(struct dump *dump, struct dump_module module, const char *path)
{
    const struct interval *last = intervals_find(&dump->areas, module.dynamic ?: module.entry);
    struct headers headers;
    const enum header_state state = read_header(dump, &module, &headers);
    if (state == HEADER_READ)
        module.end = module.start + headers.file_end;
    else if (state == HEADER_LACKING && last)
        module.end = last->end;
    return dump_add_module(dump, module, path);
}

bool module_from_startup(struct dump *dump)
{
    const struct startup *startup = &dump->startup;
    char path[PATH_MAX];
    dump_index_modules(dump);
    if (dump_module_at(dump, startup->entry))
        return true;
    const struct dump_module module = {.start = startup->program_headers & ~(SMALLEST_PAGE - 1),
                                       .entry = startup->entry};
    return !module.start || add_unlisted(dump, module, read_path(dump, startup->name, path));
}

static uint64_t find_first_link(struct dump *dump, uint64_t dynamic, uint64_t size)
{
    const uint64_t count = MIN(size / sizeof(Elf64_Dyn), (uint64_t)MAX_DYNAMIC_ENTRIES);
    for (uint64_t i = 0; i < count; i++) {
        const uint64_t entry = dynamic + i * sizeof(Elf64_Dyn);
        uint64_t word = 0;
        if (dump_read_word(dump, entry, &word) && word == DT_DEBUG &&
            dump_read_word(dump, entry + WORD_SIZE, &word) &&
            dump_read_word(dump, word + FIRST_LINK_OFFSET, &word))
            return word;
    }
    return 0;
}

bool modules_from_loader(struct dump *dump, uint64_t program, struct span first_page)
{
    struct headers headers;
    uint64_t link = headers_read(&headers, first_page)
                        ? find_first_link(dump, program + headers.dynamic, headers.dynamic_size)
                        : 0;
    for (size_t count = 0; link && count < MAX_DUMP_MODULES; count++) {
        uint64_t words[LINK_WORDS];
        char path[PATH_MAX];
        for (size_t i = 0; i < LINK_WORDS; i++)
            if (!dump_read_word(dump, link + i * WORD_SIZE, &words[i]))
                return true;
        const struct dump_module module = {.start = words[LINK_BIAS],
                                           .dynamic = words[LINK_DYNAMIC]};
        /* The loader's own name lies among the program's code, which is not dumped. */
        const char *name = span_string(first_page, words[LINK_NAME] - program).data
                               ?: read_path(dump, words[LINK_NAME], path);
        if (name[0] && module.start != dump->startup.vdso && !add_unlisted(dump, module, name))
            return false;
        link = words[LINK_NEXT];
    }
    return true;
}
