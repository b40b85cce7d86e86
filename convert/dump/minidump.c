#include "convert/dump/minidump.h"

#include "convert/base/mapping.h"
#include "convert/base/text.h"

#include <elf.h>
#include <signal.h>

enum stream_kind {
    THREADS,
    MODULES,
    MEMORY,
    EXCEPTION,
    SYSTEM,
    MEMORY_64,
    MISCELLANY,
    MEMORY_INFO,
    LINUX_MAPS,
    STREAM_KIND_COUNT
};

static const uint32_t stream_types[STREAM_KIND_COUNT] = {3, 4, 5, 6, 7, 9, 15, 16, 0x47670009};

/* The sizes of the format's structures, and the offsets of their fields. */
enum {
    HEADER_SIZE = 32,
    HEADER_STREAM_COUNT = 8,
    DIRECTORY_ENTRY_SIZE = 12,
    SYSTEM_PLATFORM = 20,
    THREAD_SIZE = 48,
    THREAD_STACK = 24,
    MODULE_SIZE = 108,
    MODULE_NAME = 20,
    MODULE_CODEVIEW = 76,
    MEMORY_SIZE = 16,
    MEMORY_INFO_SIZE = 48,
    MEMORY_INFO_EXTENT = 24,
    EXCEPTION_CODE = 8,
    EXCEPTION_ADDRESS = 24,
    EXCEPTION_CONTEXT = 160,
    MISCELLANY_FLAGS = 4,
    GUID_SIZE = 16,
};

enum { PLATFORM_LINUX = 0x8201, PLATFORM_ANDROID = 0x8203, PLATFORM_FIRST_OTHER = 0x8000 };
enum { PROCESSOR_AMD64 = 9, PROCESSOR_ARM64 = 12, PROCESSOR_OLD_ARM64 = 0x8003 };
enum { CODEVIEW_BUILD_ID = 0x4270454c, CODEVIEW_GUID = 0x53445352 };
enum { HAS_PROCESS_ID = 1, ANY_EXECUTE_RIGHT = 0xf0, MAX_STREAMS = 1 << 18 };
enum { MAX_PARTS = 32 }; /* the mappings of one module */
enum { HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00, SURROGATE_BITS = 10 };

struct location {
    uint32_t size, offset;
};

struct minidump {
    struct dump *dump;
    struct location streams[STREAM_KIND_COUNT];
    struct buffer stream, part; /* storage for the stream in hand, and for what it points to */
    struct buffer maps;         /* which the mappings point into */
    mapping_list mappings;
};

static void minidump_deinit(struct minidump *minidump)
{
    buffer_deinit(&minidump->stream);
    buffer_deinit(&minidump->part);
    buffer_deinit(&minidump->maps);
    vector_deinit(&minidump->mappings);
}

static struct cursor after(struct cursor cursor, uint64_t offset)
{
    cursor_skip(&cursor, offset);
    return cursor;
}

static struct location take_location(struct minidump *minidump, struct cursor *cursor)
{
    struct location location = {.size = cursor_u32(cursor)};
    location.offset = cursor_u32(cursor);
    minidump->dump->full_size =
        MAX(minidump->dump->full_size, (uint64_t)location.offset + location.size);
    return location;
}

static struct cursor view_stream(struct minidump *minidump, enum stream_kind kind)
{
    const struct location location = minidump->streams[kind];
    return dump_file_view(&minidump->dump->file, location.offset, location.size,
                          kind == LINUX_MAPS ? &minidump->maps : &minidump->stream);
}

static struct cursor view_part(struct minidump *minidump, uint64_t offset, uint64_t size)
{
    return dump_file_view(&minidump->dump->file, offset, size, &minidump->part);
}

/* The entries of a list. Some writers pad its count to eight bytes. */
static struct cursor view_list(struct minidump *minidump, enum stream_kind kind, size_t entry_size)
{
    struct cursor list = view_stream(minidump, kind);
    const uint64_t size = cursor_u32(&list) * entry_size;
    if (cursor_left(&list) == size + sizeof(uint32_t))
        cursor_skip(&list, sizeof(uint32_t));
    return cursor_take(&list, size);
}

/* lldb writes an exception for each thread that has stopped. The first counts. */
static void read_directory(struct minidump *minidump)
{
    struct cursor header = after(view_part(minidump, 0, HEADER_SIZE), HEADER_STREAM_COUNT);
    const uint32_t count = cursor_u32(&header);
    const uint64_t offset = cursor_u32(&header);
    for (uint64_t i = 0; i < count && i < MAX_STREAMS; i++) {
        struct cursor entry =
            view_part(minidump, offset + i * DIRECTORY_ENTRY_SIZE, DIRECTORY_ENTRY_SIZE);
        const uint32_t type = cursor_u32(&entry);
        const struct location location = take_location(minidump, &entry);
        if (entry.failed)
            break;
        for (size_t kind = 0; kind < STREAM_KIND_COUNT; kind++)
            if (type == stream_types[kind] && !minidump->streams[kind].size)
                minidump->streams[kind] = location;
    }
}

static bool read_system(struct minidump *minidump, struct error *error)
{
    struct cursor system = view_stream(minidump, SYSTEM);
    struct cursor rest = after(system, SYSTEM_PLATFORM);
    const uint32_t processor = cursor_u16(&system);
    const uint32_t platform = cursor_u32(&rest);
    if (rest.failed)
        return fail(error, ERROR_DAMAGED,
                    "the minidump is damaged, or cut short before it names its processor");
    if (platform != PLATFORM_LINUX && platform != PLATFORM_ANDROID)
        return fail(error, ERROR_INVALID,
                    "it is a minidump of %s (platform 0x%x), and only Linux's are read; use "
                    "minidump-stackwalk or lldb",
                    platform < PLATFORM_FIRST_OTHER ? "Windows" : "another system", platform);
    if (processor == PROCESSOR_AMD64)
        minidump->dump->machine = machine_of(EM_X86_64);
    else if (processor == PROCESSOR_ARM64 || processor == PROCESSOR_OLD_ARM64)
        minidump->dump->machine = machine_of(EM_AARCH64);
    return minidump->dump->machine ||
           fail(error, ERROR_INVALID,
                "it is a minidump of another architecture (processor 0x%x), and only x86-64 and "
                "AArch64 are read; use minidump-stackwalk or lldb",
                processor);
}

static void read_process(struct minidump *minidump)
{
    struct cursor miscellany = after(view_stream(minidump, MISCELLANY), MISCELLANY_FLAGS);
    if (cursor_u32(&miscellany) & HAS_PROCESS_ID)
        minidump->dump->process = cursor_u32(&miscellany);
}

static bool take_context(struct minidump *minidump, struct cursor *cursor,
                         struct registers *registers)
{
    const struct machine *machine = minidump->dump->machine;
    const struct location context = take_location(minidump, cursor);
    const size_t size = MIN(context.size, machine_layout_size(machine, LAYOUT_MINIDUMP));
    return machine_read_registers(machine, LAYOUT_MINIDUMP,
                                  view_part(minidump, context.offset, size), registers);
}

static bool take_memory(struct minidump *minidump, struct cursor *cursor)
{
    const uint64_t address = cursor_u64(cursor);
    const struct location bytes = take_location(minidump, cursor);
    /* An offset of 0 says that the bytes are in the list of large ranges. */
    return !bytes.offset || dump_add_memory(minidump->dump, address, bytes.size, bytes.offset);
}

static bool read_threads(struct minidump *minidump)
{
    struct dump *dump = minidump->dump;
    struct cursor list = view_list(minidump, THREADS, THREAD_SIZE);
    while (cursor_left(&list) && dump->threads.count < MAX_DUMP_THREADS) {
        struct cursor entry = cursor_take(&list, THREAD_SIZE);
        struct cursor rest = after(entry, THREAD_STACK);
        struct dump_thread thread = {.id = cursor_u32(&entry)};
        if (!take_memory(minidump, &rest))
            return false;
        take_context(minidump, &rest, &thread.registers);
        if (!vector_push(&dump->threads, thread))
            return false;
    }
    return true;
}

/* The list of threads may show the crashed one inside the handler that wrote the dump. */
static void read_exception(struct minidump *minidump)
{
    struct dump *dump = minidump->dump;
    struct cursor exception = view_stream(minidump, EXCEPTION);
    struct cursor codes = after(exception, EXCEPTION_CODE);
    struct cursor address = after(exception, EXCEPTION_ADDRESS);
    struct cursor context = after(exception, EXCEPTION_CONTEXT);
    const uint32_t id = cursor_u32(&exception);
    const uint32_t signal = cursor_u32(&codes);
    VECTOR_EACH (thread, &dump->threads) {
        if (context.failed || thread->id != id)
            continue;
        struct dump_thread crashed = {.id = id};
        if (!take_context(minidump, &context, &crashed.registers))
            crashed = *thread;
        memmove(dump->threads.items + 1, dump->threads.items,
                (size_t)(thread - dump->threads.items) * sizeof *thread);
        dump->threads.items[0] = crashed;
        /* A dump that the program asked for has a made-up number. */
        if (signal < NSIG)
            dump_set_signal(dump, signal, cursor_u32(&codes), cursor_u64(&address));
        return;
    }
}

static bool read_memory(struct minidump *minidump)
{
    for (struct cursor list = view_list(minidump, MEMORY, MEMORY_SIZE); cursor_left(&list);)
        if (!take_memory(minidump, &list))
            return false;
    struct cursor list = view_stream(minidump, MEMORY_64);
    uint64_t count = cursor_u64(&list);
    for (uint64_t offset = cursor_u64(&list); count > 0 && cursor_left(&list); count--) {
        const uint64_t address = cursor_u64(&list);
        const uint64_t size = cursor_u64(&list);
        if (!dump_add_memory(minidump->dump, address, size, offset))
            return false;
        offset += size;
    }
    return true;
}

static bool read_rights(struct minidump *minidump)
{
    const struct cursor stream = view_stream(minidump, MEMORY_INFO);
    struct cursor header = stream;
    struct cursor list = after(stream, cursor_u32(&header));
    const uint32_t entry_size = cursor_u32(&header);
    while (entry_size >= MEMORY_INFO_SIZE && cursor_left(&list)) {
        struct cursor entry = cursor_take(&list, entry_size);
        struct cursor rest = after(entry, MEMORY_INFO_EXTENT);
        const uint64_t size = cursor_u64(&rest);
        cursor_skip(&rest, sizeof(uint32_t)); /* its state */
        if (!dump_add_area(minidump->dump, cursor_u64(&entry), size,
                           cursor_u32(&rest) & ANY_EXECUTE_RIGHT))
            return false;
    }
    return true;
}

static bool read_maps_line(struct minidump *minidump, char *line)
{
    struct mapping mapping;
    if (minidump->mappings.count == MAX_DUMP_RANGES || !mapping_parse(&mapping, line))
        return true;
    const struct dump_mapping part = {mapping.start, mapping.end, mapping.offset, mapping.path};
    return vector_push(&minidump->mappings, part) &&
           dump_add_area(minidump->dump, mapping.start, mapping.end - mapping.start,
                         mapping.is_code);
}

static bool read_maps(struct minidump *minidump)
{
    char *rest = view_stream(minidump, LINUX_MAPS).failed ? NULL : (char *)minidump->maps.data;
    while (rest)
        if (!read_maps_line(minidump, strsep(&rest, "\n")))
            return false;
    return true;
}

static void append_utf8(struct buffer *out, uint32_t point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    const uint32_t more = (uint32_t)(point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    buffer_uint(out, 1, leads[more] | point >> 6 * more);
    for (uint32_t i = more; i-- > 0;)
        buffer_uint(out, 1, 0x80 | (point >> 6 * i & 0x3f));
}

/* From UTF-16. */
static const char *read_name(struct minidump *minidump, uint64_t offset, struct buffer *name)
{
    struct cursor text = view_part(minidump, offset, sizeof(uint32_t));
    const uint32_t size = cursor_u32(&text);
    text = view_part(minidump, offset + sizeof size, MIN(size, 2U * PATH_MAX));
    while (cursor_left(&text) >= sizeof(uint16_t)) {
        uint32_t point = cursor_u16(&text);
        if (point >= HIGH_SURROGATE && point < LOW_SURROGATE)
            point = 0x10000 + ((point - HIGH_SURROGATE) << SURROGATE_BITS) +
                    cursor_u16(&text) % (1U << SURROGATE_BITS);
        append_utf8(name, point);
    }
    const char *path = buffer_string(name);
    const bool is_vdso = starts_with(path, VDSO_PATH) || starts_with(path, "linux-gate.so") ||
                         starts_with(path, "linux-vdso.so");
    return is_vdso ? VDSO_PATH : path;
}

/* A GUID holds the first bytes of the ID. One of zeros stands for none. */
static void read_id(struct minidump *minidump, struct cursor field, struct build_id *id)
{
    static const uint8_t zeros[BUILD_ID_MAX_SIZE];
    const struct location location = take_location(minidump, &field);
    struct cursor record = view_part(minidump, location.offset, MIN(location.size, KIB));
    const uint32_t signature = cursor_u32(&record);
    if (signature == CODEVIEW_GUID)
        record = cursor_take(&record, GUID_SIZE);
    if (signature == CODEVIEW_GUID || signature == CODEVIEW_BUILD_ID)
        build_id_set(id, record.at, cursor_left(&record));
    if (memcmp(id->bytes, zeros, id->size) == 0)
        id->size = 0;
}

static bool is_same_file(const struct dump_mapping *left, const struct dump_mapping *right)
{
    return strncmp(left->path, right->path, PATH_MAX) == 0;
}

/* lldb gives the size of the first segment alone, and old Breakpad may begin with the code's. */
static void extend(const mapping_list *mappings, struct dump_module *module)
{
    const size_t count = count_up_to(mappings->items, mappings->count, start, module->start);
    const struct dump_mapping *own = count ? &mappings->items[count - 1] : NULL;
    if (!own || own->start != module->start || !own->path[0])
        return;
    const struct dump_mapping *end = mappings->items + MIN(mappings->count, count + MAX_PARTS);
    for (const struct dump_mapping *next = own; next < end && is_same_file(next, own); next++)
        module->end = MAX(module->end, next->end);
    const struct dump_mapping *first = own;
    while (first->offset && first > mappings->items && own - first < MAX_PARTS &&
           first[-1].end == first->start && is_same_file(first - 1, own))
        first--;
    /* Any other offset is that of a library in an APK. */
    if (first->offset == 0)
        module->start = first->start;
}

static bool read_modules(struct minidump *minidump)
{
    struct cursor list = view_list(minidump, MODULES, MODULE_SIZE);
    for (size_t count = 0; cursor_left(&list) && count < MAX_DUMP_MODULES; count++) {
        CLEANUP(buffer_deinit) struct buffer name = {0};
        struct cursor entry = cursor_take(&list, MODULE_SIZE);
        struct cursor name_field = after(entry, MODULE_NAME);
        struct dump_module module = {0};
        read_id(minidump, after(entry, MODULE_CODEVIEW), &module.id);
        module.start = cursor_u64(&entry);
        module.end = module.start + cursor_u32(&entry);
        extend(&minidump->mappings, &module);
        if (!dump_add_module(minidump->dump, module,
                             read_name(minidump, cursor_u32(&name_field), &name)))
            return false;
    }
    return true;
}

bool minidump_read(struct dump *dump, struct error *error)
{
    CLEANUP(minidump_deinit) struct minidump minidump = {.dump = dump};
    dump->format = DUMP_MINIDUMP;
    read_directory(&minidump);
    for (size_t kind = 0; kind < STREAM_KIND_COUNT; kind++)
        dump_file_want(&dump->file, minidump.streams[kind].offset, minidump.streams[kind].size);
    if (!read_system(&minidump, error))
        return false;
    if (!read_threads(&minidump))
        return fail_memory(error);
    if (dump->threads.count == 0)
        return fail(error, ERROR_DAMAGED, "the minidump's list of threads is missing or cut short");
    read_exception(&minidump);
    read_process(&minidump);
    return (read_memory(&minidump) && read_rights(&minidump) && read_maps(&minidump) &&
            read_modules(&minidump) && dump_index_memory(dump)) ||
           fail_memory(error);
}
