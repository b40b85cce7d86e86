#include "convert/dump/open.h"

#include "convert/dump/core.h"
#include "convert/dump/headers.h"
#include "convert/dump/minidump.h"

#define MACHO_MAGIC "\xcf\xfa\xed\xfe"

enum { TAR_MAGIC_OFFSET = 257, FIRST_BYTES_SIZE = 512 };

static bool has_magic(struct span bytes, const char *magic)
{
    return bytes.size >= strlen(magic) && memcmp(bytes.data, magic, strlen(magic)) == 0;
}

/* A log may begin with the same four letters, but not with the version that follows them. */
static bool is_minidump(struct span first_bytes)
{
    return has_magic(first_bytes, MINIDUMP_MAGIC);
}

/* The name of an archive's or a compressor's format that is not read, or NULL. */
static const char *unread_packing(struct span first_bytes)
{
    static const struct {
        const char *name, *magic;
        size_t size, offset;
    } formats[] = {
        {"bzip2", "1AY&SY", 6, 4},
        {"zip", "PK\3\4", 4, 0},
        {"7z", "7z\xbc\xaf", 4, 0},
        {"rar", "Rar!\x1a", 5, 0},
        {"lzip", "LZIP\1", 5, 0},
        {"lzop", "\x89LZO", 4, 0},
        {"lzma", "]\0\0", 3, 0},
        {"compress", "\x1f\x9d", 2, 0},
        {"legacy lz4", "\2!L\x18", 4, 0},
        {"tar", "ustar\0", 6, TAR_MAGIC_OFFSET},
        {"tar", "ustar  \0", 8, TAR_MAGIC_OFFSET},
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (fits_within(formats[i].offset, formats[i].size, first_bytes.size) &&
            memcmp(first_bytes.data + formats[i].offset, formats[i].magic, formats[i].size) == 0)
            return formats[i].name;
    return NULL;
}

bool looks_like_dump(struct span first_bytes)
{
    return has_elf_magic(first_bytes) || is_minidump(first_bytes) ||
           has_magic(first_bytes, MACHO_MAGIC) || is_packed_stream(first_bytes) ||
           unread_packing(first_bytes);
}

static bool read_any(struct dump *dump, struct error *error)
{
    uint8_t bytes[FIRST_BYTES_SIZE] = {0};
    /* A short stream's size is known only once some of it has been read. */
    const bool is_read = dump_file_read(&dump->file, 0, bytes, 1);
    const struct span first = {bytes, MIN(dump->file.size, sizeof bytes)};
    dump_file_read(&dump->file, 0, bytes, first.size);
    if (has_elf_magic(first))
        return core_read(dump, error);
    if (is_minidump(first))
        return minidump_read(dump, error);
    if (has_magic(first, MACHO_MAGIC))
        return fail(error, ERROR_INVALID,
                    "it is a Mach-O file, and only Linux's cores are read; use lldb for a core, or "
                    "give a binary with --module");
    if (unread_packing(first))
        return fail(error, ERROR_INVALID,
                    "it is in the %s format, which is not read; unpack it first",
                    unread_packing(first));
    if (!dump->file.stream)
        return fail(error, ERROR_INVALID, "it is neither a core file nor a minidump");
    if (!is_read)
        return fail(error, ERROR_DAMAGED, "its compressed data is empty, damaged or cut short");
    return fail(error, ERROR_INVALID,
                "it is compressed, but holds no core file, minidump or gzipped profile; unpack a "
                "log first, as in `zstdcat FILE | gsymfs symbolize`");
}

bool dump_open(struct dump *dump, const struct source *source, struct error *error)
{
    *dump = (struct dump){0};
    if (!dump_file_init(&dump->file, source, error))
        return false;
    const bool is_read = read_any(dump, error);
    if (!is_read && dump->file.trouble.kind)
        *error = dump->file.trouble;
    dump_index_modules(dump);
    return is_read;
}
