#include "convert/object/members.h"

#include "convert/base/library.h"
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
    X(archive_entry_size) X(archive_read_support_format_ar) X(archive_read_support_format_tar) \
    X(archive_read_support_format_cpio) X(archive_read_support_filter_rpm) \
    X(archive_read_support_filter_gzip) X(archive_read_support_filter_bzip2) \
    X(archive_read_support_filter_xz) X(archive_read_support_filter_lzma) \
    X(archive_read_support_filter_zstd) X(archive_format) X(archive_filter_bytes)
/* clang-format on */

struct reading {
    struct {
        ARCHIVE_FUNCTIONS(LIBRARY_FIELD)
    } call;
    struct archive *archive;
    struct archive_entry *entry;
    const char *noun; /* for messages */
    const char *name;
    uint64_t limit;
    uint64_t unpacked;
    locale_t locale;
    locale_t callers_locale;
};

static void reading_deinit(struct reading *reading)
{
    if (reading->archive)
        reading->call.archive_read_free(reading->archive);
    if (reading->locale) {
        uselocale(reading->callers_locale);
        freelocale(reading->locale);
    }
}

static bool load(struct reading *reading, struct error *error)
{
    static const char *const names[] = {ARCHIVE_FUNCTIONS(LIBRARY_NAME)};
    /* libarchive drops a name that the thread's locale cannot spell. */
    reading->locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (reading->locale)
        reading->callers_locale = uselocale(reading->locale);
    return load_library(LIBARCHIVE_SONAME, names, COUNT_OF(names), &reading->call, error);
}

void members_preload(void)
{
    CLEANUP(reading_deinit) struct reading reading = {0};
    struct error ignored;
    setlocale(LC_CTYPE, "C.UTF-8");
    load(&reading, &ignored);
}

static bool fail_damaged(struct reading *reading, struct error *error)
{
    if (reading->call.archive_errno(reading->archive) == ENOMEM)
        return fail_memory(error);
    return fail(error, ERROR_DAMAGED, "damaged %s: %s", reading->noun,
                reading->call.archive_error_string(reading->archive) ?: "cut short");
}

static void support_packages(const struct reading *reading)
{
    struct archive *archive = reading->archive;
    reading->call.archive_read_support_format_ar(archive);
    reading->call.archive_read_support_format_tar(archive);
    reading->call.archive_read_support_format_cpio(archive);
    reading->call.archive_read_support_filter_rpm(archive);
    reading->call.archive_read_support_filter_gzip(archive);
    reading->call.archive_read_support_filter_bzip2(archive);
    reading->call.archive_read_support_filter_xz(archive);
    reading->call.archive_read_support_filter_lzma(archive);
    reading->call.archive_read_support_filter_zstd(archive);
}

static bool reading_open(struct reading *reading, struct span bytes, enum archive_kind kind,
                         struct error *error)
{
    if (!load(reading, error))
        return false;
    reading->noun = kind == ARCHIVE_OF_PACKAGE ? "package" : "zip";
    reading->limit =
        kind == ARCHIVE_OF_PACKAGE ? package_limit(bytes.size) : unpack_limit(bytes.size);
    reading->archive = reading->call.archive_read_new();
    if (!reading->archive)
        return fail_memory(error);
    reading->call.archive_read_support_format_zip(reading->archive);
    if (kind == ARCHIVE_OF_PACKAGE)
        support_packages(reading);
    return reading->call.archive_read_open_memory(reading->archive, bytes.data, bytes.size) ==
               ARCHIVE_OK ||
           fail_damaged(reading, error);
}

/* Moves to the next regular member. At the end, succeeds and leaves the name NULL. */
static bool reading_next(struct reading *reading, struct error *error)
{
    for (;;) {
        const int status =
            reading->call.archive_read_next_header(reading->archive, &reading->entry);
        reading->name = NULL;
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return status == ARCHIVE_EOF || fail_damaged(reading, error);
        reading->name = reading->call.archive_entry_pathname(reading->entry);
        if (reading->name && reading->call.archive_entry_filetype(reading->entry) == AE_IFREG &&
            !is_litter(path_basename(reading->name)))
            return true;
    }
}

static bool fail_too_large(const struct reading *reading, struct error *error)
{
    return fail(error, ERROR_LIMIT,
                "the %s unpacks to more than the limit of %" PRIu64 " MiB for its size",
                reading->noun, reading->limit / MIB);
}

/* Appends up to `wanted` bytes of the member. A stated size is believed only to refuse early. */
static bool reading_read(struct reading *reading, uint64_t wanted, struct buffer *out,
                         struct error *error)
{
    const uint64_t stated =
        MIN((uint64_t)MAX(reading->call.archive_entry_size(reading->entry), 0), wanted);
    bool too_large = stated > reading->limit - reading->unpacked;
    while (wanted && !too_large) {
        const size_t step = MIN(wanted, MIB);
        if (!buffer_reserve(out, step))
            return fail_memory(error);
        const ssize_t size =
            reading->call.archive_read_data(reading->archive, out->data + out->size, step);
        if (size <= 0)
            return size == 0 || fail_damaged(reading, error);
        out->size += (size_t)size;
        wanted -= (size_t)size;
        reading->unpacked += (size_t)size;
        too_large = reading->unpacked > reading->limit;
    }
    return !too_large || fail_too_large(reading, error);
}

/* In a compressed stream, even a member that is not wanted has to be unpacked. */
static bool pass_over(struct reading *reading, struct error *error)
{
    const uint64_t size = (uint64_t)MAX(reading->call.archive_entry_size(reading->entry), 0);
    if (size > reading->limit - reading->unpacked)
        return fail_too_large(reading, error);
    reading->unpacked += size;
    return true;
}

static bool read_member(struct reading *reading, member_filter *filter, struct buffer *content,
                        bool *is_wanted, struct error *error)
{
    content->size = 0;
    if (!reading_read(reading, FIRST_READ_SIZE, content, error))
        return false;
    *is_wanted = filter(reading->name, buffer_span(content));
    return !*is_wanted || reading_read(reading, UINT64_MAX, content, error);
}

/* Only a zip packs each member by itself, so that the next can be read after a damaged one. */
static bool is_fault_of_member(const struct reading *reading, const struct error *error)
{
    const int format = reading->call.archive_format(reading->archive);
    return error->kind == ERROR_DAMAGED &&
           (format & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_ZIP;
}

bool members_visit(struct span archive, enum archive_kind kind, const struct member_visit *visit,
                   struct error *error)
{
    CLEANUP(reading_deinit) struct reading reading = {0};
    CLEANUP(buffer_deinit) struct buffer content = {0};
    if (!reading_open(&reading, archive, kind, error))
        return false;
    while (reading_next(&reading, error)) {
        if (!reading.name)
            return true;
        if (visit->position)
            *visit->position = (uint64_t)reading.call.archive_filter_bytes(reading.archive, 0);
        bool is_wanted = false;
        bool goes_on;
        if (!read_member(&reading, visit->filter, &content, &is_wanted, error))
            goes_on = visit->take_fault && is_fault_of_member(&reading, error) &&
                      visit->take_fault(visit->context, reading.name, error);
        else if (is_wanted)
            goes_on = visit->take(visit->context, reading.name, &content, error);
        else
            goes_on = kind != ARCHIVE_OF_PACKAGE || pass_over(&reading, error);
        if (!goes_on)
            return false;
    }
    return false;
}

bool zip_extract(struct span archive, const char *name, struct buffer *out, struct error *error)
{
    CLEANUP(reading_deinit) struct reading reading = {0};
    out->size = 0;
    if (!reading_open(&reading, archive, ARCHIVE_OF_ZIP, error))
        return false;
    while (reading_next(&reading, error)) {
        if (!reading.name)
            return fail(error, ERROR_NOT_FOUND, "the zip has no %s", name);
        if (strcmp(reading.name, name) == 0)
            return reading_read(&reading, UINT64_MAX, out, error);
    }
    return false;
}
