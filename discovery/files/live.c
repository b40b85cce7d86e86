#include "discovery/files/live.h"

#include "convert/base/mapping.h"
#include "convert/base/system.h"
#include "convert/base/text.h"
#include "discovery/files/bpf_ends.h"
#include "discovery/files/proc.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_TEXT_SIZE (256 * MIB)
#define MAX_VDSO_SIZE MIB

enum { HEXADECIMAL = 16, SAMPLE_SIZE = 4096 };

static bool hold_copy(const struct buffer *bytes, const char *path, struct binary *image,
                      struct error *error)
{
    struct found *file = &image->file;
    if (bytes->failed)
        return fail_memory(error);
    file->descriptor = memfd_create("live", MFD_CLOEXEC);
    if (file->descriptor < 0 || !write_all(file->descriptor, bytes->data, bytes->size) ||
        fstat(file->descriptor, &file->status) != 0)
        return fail_errno(error, "cannot copy it");
    format_array(file->path, "%s", path);
    found_identity(file, image->identity);
    return true;
}

/* The kernel hides all addresses or none, but the first few may really be 0. */
static bool check_addresses(const char *text, struct error *error)
{
    for (const char *line = text; line; line = strchr(line + 1, '\n'))
        if (strtoull(line, NULL, HEXADECIMAL))
            return true;
    return fail(error, ERROR_DENIED,
                "the kernel hides its addresses: it shows them if kernel.kptr_restrict is 0 and "
                "kernel.perf_event_paranoid at most 1, or if kernel.kptr_restrict is at most 1 and "
                "both the caller and gsymfs have CAP_SYSLOG");
}

bool live_check_kernel(const struct view *view, struct error *error)
{
    char sample[SAMPLE_SIZE] = "";
    if (!rights_assume(view->caller, view->own, error))
        return false;
    CLEANUP(close_descriptor) int file = open(KALLSYMS_PATH, O_RDONLY | O_CLOEXEC);
    const bool is_read = (file >= 0 && read(file, sample, sizeof sample - 1) >= 0) ||
                         fail_errno(error, "cannot read");
    rights_restore(view->caller, view->own);
    return is_read && check_addresses(sample, error);
}

/* The kernel decides at open, by the effective capabilities of the thread that opens. */
bool live_open_kernel(const struct view *view, struct binary *image, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    *image = BINARY_NOTHING;
    image->origin = ORIGIN_KALLSYMS;
    image->slice = (struct slice_summary){.has_code = true, .has_some_names = true};
    if (!rights_assume(view->caller, view->own, error))
        return false;
    const bool is_read = read_file(AT_FDCWD, KALLSYMS_PATH, MAX_TEXT_SIZE, &text) ||
                         fail_errno(error, "cannot read");
    const bool is_shown = is_read && check_addresses(buffer_string(&text), error);
    if (is_shown)
        append_bpf_ends(&text);
    rights_restore(view->caller, view->own);
    return is_shown && hold_copy(&text, KALLSYMS_PATH, image, error);
}

static bool find_vdso(char *maps, struct mapping *vdso)
{
    for (char *line; (line = strsep(&maps, "\n"));)
        if (mapping_parse(vdso, line) && mapping_is_vdso(vdso))
            return true;
    return false;
}

static bool read_vdso(int process, struct buffer *bytes, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer maps = {0};
    struct mapping vdso;
    if (!read_file(process, "maps", MAX_TEXT_SIZE, &maps))
        return fail_errno(error, "cannot read the process's mappings");
    if (!find_vdso((char *)maps.data, &vdso))
        return fail(error, ERROR_NOT_FOUND, "the process has no vDSO");
    const uint64_t size = vdso.end - vdso.start;
    if (size > MAX_VDSO_SIZE)
        return fail(error, ERROR_LIMIT, "the vDSO is larger than the limit of 1 MiB");
    if (!buffer_reserve(bytes, size))
        return fail_memory(error);
    CLEANUP(close_descriptor) int memory = openat(process, "mem", O_RDONLY | O_CLOEXEC);
    if (memory < 0 || !read_all_at(memory, bytes->data, size, vdso.start))
        return fail_errno(error, "cannot read the process's memory");
    bytes->size = size;
    return true;
}

bool live_open_vdso(const struct view *view, int process, const char *path, struct binary *image,
                    struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    *image = BINARY_NOTHING;
    if (!rights_assume(view->caller, view->own, error))
        return false;
    const bool is_read = read_vdso(process, &bytes, error);
    rights_restore(view->caller, view->own);
    /* Only a guarded view opens a file again by its descriptor, and the copy has no path. */
    const struct view by_descriptor = {.is_guarded = true, .root = -1};
    return is_read && hold_copy(&bytes, path, image, error) &&
           binary_select(&by_descriptor, &(struct slice_selector){0}, image, error);
}

bool is_live_path(const char *path)
{
    if (!starts_with(path, "/proc/"))
        return false;
    const char *rest = strchrnul(path + strlen("/proc/"), '/');
    return strcmp(path, KALLSYMS_PATH) == 0 || strcmp(rest, "/" VDSO_NAME) == 0;
}

bool live_open(const char *path, struct binary *image, struct error *error)
{
    const struct view own = {0};
    if (strcmp(path, KALLSYMS_PATH) == 0)
        return live_open_kernel(&own, image, error);
    *image = BINARY_NOTHING;
    CLEANUP(close_descriptor) int process = open_process_folder(path_directory(path));
    return process < 0 ? fail_errno(error, "cannot open")
                       : live_open_vdso(&own, process, path, image, error);
}
