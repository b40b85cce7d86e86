#include "fs/resolve/results/loans.h"

#include "cache/rank.h"
#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/gsym/reader.h"
#include "fs/resolve/common/log.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#define MAX_REPORT_SIZE (64 * MIB)

const char *mount_to_ask(const struct resolver *resolver)
{
    const char *variable = getenv("GSYMFS_MOUNT");
    return resolver->settings->mount ?: variable && variable[0] ? variable : DEFAULT_MOUNTPOINT;
}

json_t *report_beside(const char *path, const struct build_id *id)
{
    char name[PATH_MAX];
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (!format_array(name, "%s.json", path) || !read_file(AT_FDCWD, name, MAX_REPORT_SIZE, &text))
        return NULL;
    json_auto_t *report = json_loads(buffer_string(&text), 0, NULL);
    return strcmp(json_text_at(report, "build_id"), build_id_format(id).digits) == 0
               ? json_incref(report)
               : NULL;
}

/* The attribute is missing for a report that is too long for one. */
static void read_report(const char *path, int file, const struct build_id *id, struct buffer *text)
{
    const ssize_t size = buffer_reserve(text, XATTR_SIZE_MAX)
                             ? fgetxattr(file, REPORT_ATTRIBUTE, text->data, XATTR_SIZE_MAX)
                             : -1;
    if (size > 0) {
        text->size = (size_t)size;
        return;
    }
    json_auto_t *report = report_beside(path, id);
    CLEANUP(free_string) char *printed = json_dumps(report, JSON_COMPACT);
    buffer_printf(text, "%s", printed ?: "");
}

static bool read_id(int file, uint64_t *size, struct build_id *id, struct error *error)
{
    CLEANUP(source_unmap) struct source source = {0};
    struct gsym_reader reader;
    if (!source_map(&source, file, error) ||
        !gsym_reader_init(&reader, (struct span){source.memory, source.size}, error))
        return false;
    *size = source.size;
    *id = reader.id;
    return true;
}

/* A mount under another root has another file at the path, and an equal ID proves too little. */
static bool is_of_image(const json_t *report, const struct binary *image)
{
    const struct stat *status = &image->file.status;
    const json_t *file = json_object_get(report, "file");
    const bool has_arch = image->is_packed
                              ? !image->slice.arch[0] ||
                                    arch_is_named(json_text_at(report, "arch"), image->slice.arch)
                              : strcmp(json_text_at(report, "arch"), image->slice.arch) == 0;
    return has_arch && json_number_at(file, "inode") == status->st_ino &&
           json_number_at(file, "size") == (uint64_t)status->st_size &&
           json_number_at(file, "modified") == (uint64_t)status->st_mtime;
}

/* With these options, even all the DWARF gives less than a guest would make of it. */
static enum quality quality_of(const json_t *report)
{
    const char *options = json_text_at(report, "options");
    const enum quality quality = quality_named(json_text_at(report, "quality"));
    return strstr(options, "-noinline") || strstr(options, "-nosymbols")
               ? MIN(quality, QUALITY_PARTIAL)
               : quality;
}

/* `wanted` may be empty, and `image` NULL. */
static struct result *borrow(const struct query *query, const char *name,
                             const struct build_id *wanted, const struct binary *image,
                             struct error *error)
{
    char path[PATH_MAX];
    struct result_facts facts = {.identity = MOUNT_IDENTITY, .source = path};
    struct build_id id;
    if (!query->resolver->settings->is_guest || query->skips_mount ||
        !format_array(path, "%s/%s.gsym", mount_to_ask(query->resolver), name + (name[0] == '/')))
        return NULL;
    CLEANUP(close_descriptor) int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 && errno != ENOENT && errno != ENOTCONN)
        error_set_errno(error, "%s (that name with .info says why)", path);
    if (file < 0 || !read_id(file, &facts.size, &id, error) ||
        (wanted->size && !build_id_equal(wanted, &id)))
        return NULL;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    read_report(path, file, &id, &text);
    json_auto_t *report = json_loads(buffer_string(&text), 0, NULL);
    /* The name may have come to mean other bytes since it was opened. */
    const bool is_of_file = !report || json_number_at(report, "size") == facts.size;
    if (!is_of_file || (image && !is_of_image(report, image)))
        return NULL;
    const struct build_id_text digits = build_id_format(&id);
    facts.build_id = digits.digits;
    facts.report = report ? buffer_string(&text) : NULL;
    facts.options = json_text_at(report, "options");
    facts.quality = quality_of(report);
    facts.revision = (uint32_t)json_number_at(report, "revision");
    json_hex_at(report, "checksum", &facts.digest);
    const int held = fcntl(file, F_DUPFD_CLOEXEC, 0);
    return held < 0 ? NULL : cache_wrap(query->resolver->cache, &facts, held);
}

struct result *borrow_id(const struct query *query, const struct build_id *id,
                         struct error *failure)
{
    return borrow(query, build_id_format(id).digits, id, NULL, failure);
}

struct result *borrow_path(const struct query *query, const struct binary *image)
{
    char name[PATH_MAX];
    struct error ignored;
    if (!image)
        return borrow(query, query->subject, &query->slice.id, NULL, &ignored);
    const struct slice_summary *slice = &image->slice;
    struct result *loan = borrow(query, image->file.path, &slice->id, image, &ignored);
    if (!loan && slice->is_macho && format_array(name, "%s.%s", image->file.path, slice->arch))
        loan = borrow(query, name, &slice->id, image, &ignored);
    return loan;
}

bool prefer_loan(const struct query *query, struct result *loan, struct answer *answer)
{
    if (!loan ||
        (answer->result && !facts_are_better(result_facts(loan), result_facts(answer->result))))
        return false;
    /* It would give the outer function with the inner one's line. */
    if (result_facts(loan)->quality > QUALITY_SYMBOLS &&
        strstr(result_facts(loan)->options, "-noinline")) {
        log_line("%s: the mount at %s has lines for it, which are not used because of its "
                 "--no-inline; give this command the debug file, as with --debug-dir",
                 query->subject, mount_to_ask(query->resolver));
        return false;
    }
    return answer_share(answer, loan);
}
