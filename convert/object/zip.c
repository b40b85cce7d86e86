#include "convert/object/zip.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/object/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <inttypes.h>
#include <locale.h>

#define LIBARCHIVE_SONAME "libarchive.so.13"
#define FIRST_READ_SIZE 16

/* clang-format off */
#define ARCHIVE_FUNCTIONS(X) \
    X(archive_read_new) X(archive_read_support_format_zip) X(archive_read_open_memory) \
    X(archive_read_next_header) X(archive_read_data) X(archive_read_free) \
    X(archive_errno) X(archive_error_string) X(archive_entry_pathname) X(archive_entry_filetype) \
    X(archive_entry_size)
/* clang-format on */

struct zip {
    struct {
        ARCHIVE_FUNCTIONS(LIBRARY_FIELD)
    } call;
    struct archive *archive;
    struct archive_entry *entry;
    const char *name;
    uint64_t limit;
    uint64_t unpacked;
    locale_t locale;
    locale_t callers_locale;
};

static void zip_deinit(struct zip *zip)
{
    if (zip->archive)
        zip->call.archive_read_free(zip->archive);
    if (zip->locale) {
        uselocale(zip->callers_locale);
        freelocale(zip->locale);
    }
}

static bool load(struct zip *zip, struct error *error)
{
    static const char *const names[] = {ARCHIVE_FUNCTIONS(LIBRARY_NAME)};
    /* libarchive drops a name that the thread's locale cannot spell. */
    zip->locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (zip->locale)
        zip->callers_locale = uselocale(zip->locale);
    return load_library(LIBARCHIVE_SONAME, names, COUNT_OF(names), &zip->call, error);
}

void zip_preload(void)
{
    CLEANUP(zip_deinit) struct zip zip = {0};
    struct error ignored;
    setlocale(LC_CTYPE, "C.UTF-8");
    load(&zip, &ignored);
}

static bool fail_damaged(struct zip *zip, struct error *error)
{
    if (zip->call.archive_errno(zip->archive) == ENOMEM)
        return fail_memory(error);
    return fail(error, ERROR_DAMAGED, "damaged zip: %s",
                zip->call.archive_error_string(zip->archive) ?: "cut short");
}

static bool zip_open(struct zip *zip, struct span bytes, struct error *error)
{
    if (!load(zip, error))
        return false;
    zip->limit = unpack_limit(bytes.size);
    zip->archive = zip->call.archive_read_new();
    if (!zip->archive)
        return fail_memory(error);
    zip->call.archive_read_support_format_zip(zip->archive);
    return zip->call.archive_read_open_memory(zip->archive, bytes.data, bytes.size) == ARCHIVE_OK ||
           fail_damaged(zip, error);
}

/* Moves to the next regular member. At the end, succeeds and leaves the name NULL. */
static bool zip_next(struct zip *zip, struct error *error)
{
    for (;;) {
        const int status = zip->call.archive_read_next_header(zip->archive, &zip->entry);
        zip->name = NULL;
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return status == ARCHIVE_EOF || fail_damaged(zip, error);
        zip->name = zip->call.archive_entry_pathname(zip->entry);
        if (zip->name && zip->call.archive_entry_filetype(zip->entry) == AE_IFREG &&
            !is_litter(path_basename(zip->name)))
            return true;
    }
}

/* Appends up to `wanted` bytes of the member. A stated size is believed only to refuse early. */
static bool zip_read(struct zip *zip, uint64_t wanted, struct buffer *out, struct error *error)
{
    const uint64_t stated = MIN((uint64_t)MAX(zip->call.archive_entry_size(zip->entry), 0), wanted);
    bool too_large = stated > zip->limit - zip->unpacked;
    while (wanted && !too_large) {
        const size_t step = MIN(wanted, MIB);
        if (!buffer_reserve(out, step))
            return fail_memory(error);
        const ssize_t size = zip->call.archive_read_data(zip->archive, out->data + out->size, step);
        if (size <= 0)
            return size == 0 || fail_damaged(zip, error);
        out->size += (size_t)size;
        wanted -= (size_t)size;
        zip->unpacked += (size_t)size;
        too_large = zip->unpacked > zip->limit;
    }
    return !too_large ||
           fail(error, ERROR_LIMIT,
                "the zip unpacks to more than the limit of %" PRIu64 " MiB for its size",
                zip->limit / MIB);
}

bool zip_visit(struct span archive, zip_filter *filter, zip_visitor *visit, void *context,
               struct error *error)
{
    CLEANUP(zip_deinit) struct zip zip = {0};
    CLEANUP(buffer_deinit) struct buffer content = {0};
    if (!zip_open(&zip, archive, error))
        return false;
    while (zip_next(&zip, error)) {
        if (!zip.name)
            return true;
        content.size = 0;
        if (!zip_read(&zip, FIRST_READ_SIZE, &content, error))
            return false;
        if (filter(buffer_span(&content)) && !(zip_read(&zip, UINT64_MAX, &content, error) &&
                                               visit(context, zip.name, &content, error)))
            return false;
    }
    return false;
}

bool zip_extract(struct span archive, const char *name, struct buffer *out, struct error *error)
{
    CLEANUP(zip_deinit) struct zip zip = {0};
    out->size = 0;
    if (!zip_open(&zip, archive, error))
        return false;
    while (zip_next(&zip, error)) {
        if (!zip.name)
            return fail(error, ERROR_NOT_FOUND, "the zip has no %s", name);
        if (strcmp(zip.name, name) == 0)
            return zip_read(&zip, UINT64_MAX, out, error);
    }
    return false;
}
