#include "fs/symbolize/module.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "discovery/files/live.h"
#include "fs/resolve/local_job.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/xattr.h>
#include <unistd.h>

#define MAX_REPORT_SIZE (64 * MIB)

enum { USUAL_DEPTH = 64 };

void module_sources_deinit(struct module_sources *sources)
{
    discovery_destroy(sources->discovery);
}

struct discovery *module_sources_discovery(struct module_sources *sources, struct error *error)
{
    if (!sources->discovery)
        sources->discovery = discovery_create(sources->settings, &(struct view){0},
                                              &(struct scan_services){0}, error);
    return sources->discovery;
}

/* Only once there is much to do, because the first huge page costs more than a few lookups. */
static void tune_heap(struct module_sources *sources)
{
    if (sources->may_tune_heap)
        dedicate_heap_to_conversion();
    sources->may_tune_heap = false;
}

static const char *mount_of(const struct module *module)
{
    const char *variable = getenv("GSYMFS_MOUNT");
    return module->sources->mount ?: variable && variable[0] ? variable : DEFAULT_MOUNTPOINT;
}

struct module_request module_request_for(const char *name)
{
    struct module_request request = {0};
    if (access(name, F_OK) == 0 || !build_id_parse(&request.slice.id, text_of(name)))
        request = (struct module_request){.path = name};
    return request;
}

const json_t *module_report(struct module *module)
{
    char path[PATH_MAX];
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (module->report || !format_array(path, "%s.json", module->gsym_path) ||
        !read_file(AT_FDCWD, path, MAX_REPORT_SIZE, &text))
        return module->report;
    json_auto_t *report = json_loads(buffer_string(&text), 0, NULL);
    const struct build_id_text id = build_id_format(&module->gsym.reader.id);
    if (strcmp(json_text_at(report, "build_id"), id.digits) == 0)
        module->report = json_incref(report);
    return module->report;
}

const struct object *module_object(struct module *module)
{
    struct error ignored;
    if (!module->object.is_open && module->image.file.descriptor >= 0)
        mapped_object_open(&module->object, &module->image, &ignored);
    return module->object.is_open ? &module->object.object : NULL;
}

static void forget_gsym(struct module *module)
{
    gsym_file_close(&module->gsym);
    json_decref(module->report);
    module->report = NULL;
    module->gsym_path[0] = 0;
}

/* `id` may be empty. */
static bool open_gsym(struct module *module, const char *path, const struct build_id *id,
                      struct error *error)
{
    forget_gsym(module);
    if (!gsym_file_open(&module->gsym, path, error))
        return false;
    const struct build_id *own = &module->gsym.reader.id;
    if (id->size && !build_id_equal(id, own))
        return fail(error, ERROR_NOT_FOUND, "%s: its ID is %s, not %s", path,
                    own->size ? build_id_format(own).digits : "missing",
                    build_id_format(id).digits);
    return format_array(module->gsym_path, "%s", path);
}

static bool open_in_mount(struct module *module, const char *subject, const char *arch,
                          const struct build_id *id, struct error *error)
{
    char path[PATH_MAX];
    if (!format_array(path, "%s/%s%s%s.gsym", mount_of(module), subject + (subject[0] == '/'),
                      arch[0] ? "." : "", arch))
        return fail(error, ERROR_LIMIT, "%s: the path is too long", subject);
    return open_gsym(module, path, id, error);
}

/* With no ID to compare, this tells whether the mount has the same file at that path. */
static bool is_made_from_image(struct module *module)
{
    const struct stat *status = &module->image.file.status;
    const json_t *file = json_object_get(module_report(module), "file");
    return file &&
           json_integer_value(json_object_get(file, "inode")) == (json_int_t)status->st_ino &&
           json_integer_value(json_object_get(file, "size")) == status->st_size &&
           json_integer_value(json_object_get(file, "modified")) == status->st_mtime;
}

static bool open_image_in_mount(struct module *module)
{
    const char *path = module->image.file.path;
    const struct slice_summary *slice = &module->image.slice;
    struct error error;
    const bool is_open =
        open_in_mount(module, path, "", &slice->id, &error) ||
        (slice->is_macho && open_in_mount(module, path, slice->arch, &slice->id, &error));
    return is_open && (slice->id.size || is_made_from_image(module));
}

static bool open_id_in_mount(struct module *module, const struct build_id *id, struct error *error)
{
    return open_in_mount(module, build_id_format(id).digits, "", id, error);
}

static bool has_full_quality(const struct module *module)
{
    char quality[16] = "";
    getxattr(module->gsym_path, "user.gsymfs.quality", quality, sizeof quality - 1);
    return strcmp(quality, quality_name(QUALITY_FULL)) == 0;
}

static bool convert_image(struct module *module, const struct slice_selector *slice,
                          struct error *error)
{
    tune_heap(module->sources);
    struct discovery *discovery = module_sources_discovery(module->sources, error);
    struct report *report = discovery ? report_create() : NULL;
    if (!report)
        return discovery && fail_memory(error);
    /* Version 2 holds any ID, and gives the same answers. */
    const bool has_long_id =
        module->image.is_packed || module->image.slice.id.size > GSYM_V1_MAX_ID_SIZE;
    struct convert_job job = {.slice = *slice, .options.gsym_version = has_long_id ? 2 : 1};
    CLEANUP(gsym_output_deinit) struct gsym_output output = {0};
    struct local_job local = {.image = BINARY_NOTHING};
    forget_gsym(module);
    local_job_begin(&local, discovery, &module->image, NULL, &job);
    const bool is_converted = local_job_judge(
        &local, convert_to_bytes(job, ORDER_OF_IMAGE, &output, report, error), error);
    if (is_converted) {
        module->report = local_job_report(&local, report);
        module->converted = gsym_output_join(&output);
    }
    local_job_deinit(&local);
    report_destroy(report);
    if (!module->converted)
        return is_converted && fail_memory(error);
    return gsym_reader_init(&module->gsym.reader, (struct span){module->converted, output.size},
                            error);
}

/* A mount that cannot see the image may still have its ID, as a sidecar does. */
static bool open_image(struct module *module, const struct slice_selector *slice,
                       struct error *error)
{
    const struct build_id *id = &module->image.slice.id;
    struct error ignored;
    const struct discovery_settings *settings = module->sources->settings;
    const bool has_own_sources = settings->debug_dirs.count || settings->scan_dirs.count;
    if (open_image_in_mount(module) && (!has_own_sources || has_full_quality(module)))
        return true;
    const bool has_id = id->size && open_id_in_mount(module, id, &ignored);
    if (has_id && has_full_quality(module))
        return true;
    const bool is_converted = convert_image(module, slice, error);
    const bool has_lines = is_converted && strcmp(json_text_at(module->report, "quality"),
                                                  quality_name(QUALITY_SYMBOLS)) != 0;
    return !has_id || has_lines ? is_converted : open_id_in_mount(module, id, error);
}

static bool open_id(struct module *module, const struct slice_selector *slice, struct error *error)
{
    struct error in_mount;
    if (open_id_in_mount(module, &slice->id, &in_mount))
        return true;
    binary_close(&module->image);
    if (find_debug_file(module_sources_discovery(module->sources, error), NULL, &slice->id,
                        &module->image))
        return convert_image(module, slice, error);
    if (!module->sources->discovery)
        return false;
    if (in_mount.kind != ERROR_NOT_FOUND && in_mount.number != ENOTCONN)
        return fail(error, in_mount.kind, "%s; that name with .info says why", in_mount.message);
    return fail(error, ERROR_NOT_FOUND, "%s: neither a mount at %s nor a local source has this ID",
                build_id_format(&slice->id).digits, mount_of(module));
}

static bool is_gsym_file(const char *path)
{
    uint32_t magic = 0;
    CLEANUP(close_descriptor) int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return read_all_at(file, &magic, sizeof magic, 0) &&
           (magic == GSYM_MAGIC || magic == __builtin_bswap32(GSYM_MAGIC));
}

static bool open_live(struct module *module, const struct module_request *request,
                      struct error *error)
{
    struct error ignored;
    if (open_in_mount(module, request->path, "", &request->slice.id, &ignored))
        return true;
    if (!live_open(request->path, &module->image, error))
        return fail_in(error, request->path);
    if (request->slice.id.size && !build_id_equal(&request->slice.id, &module->image.slice.id))
        return fail(error, ERROR_NOT_FOUND, "%s: its ID is not %s", request->path,
                    build_id_format(&request->slice.id).digits);
    return convert_image(module, &request->slice, error);
}

static bool open_path(struct module *module, const struct module_request *request,
                      struct error *error)
{
    const char *path = request->path;
    struct error ignored;
    if (ends_with_any_case(path, ".gsym"))
        return open_gsym(module, path, &request->slice.id, error);
    if (is_live_path(path))
        return open_live(module, request, error);
    if (binary_open(&(struct view){0}, path, &request->slice, &module->image, error))
        return open_image(module, &request->slice, error);
    binary_close(&module->image);
    if (is_gsym_file(path))
        return open_gsym(module, path, &request->slice.id, error);
    /* The mount's server may be able to open a mapping that its caller cannot. */
    if (starts_with(path, "/proc/") &&
        open_in_mount(module, path, "", &request->slice.id, &ignored))
        return true;
    return fail_in(error, path);
}

static bool open_request(struct module *module, const struct module_request *request,
                         struct error *error)
{
    if (!request->path)
        return open_id(module, &request->slice, error);
    struct error ignored;
    return open_path(module, request, error) ||
           (request->slice.id.size && open_id(module, &request->slice, &ignored));
}

struct module *module_open(struct module_sources *sources, const struct module_request *request,
                           struct error *error)
{
    struct module *module = malloc(sizeof *module);
    if (!module) {
        fail_memory(error);
        return NULL;
    }
    *module = (struct module){.sources = sources, .image = BINARY_NOTHING};
    format_array(module->name, "%s", request->path ?: build_id_format(&request->slice.id).digits);
    if (open_request(module, request, error))
        return module;
    module_free(module);
    return NULL;
}

void module_free(struct module *module)
{
    gsym_unpacked_destroy(module->unpacked);
    forget_gsym(module);
    mapped_object_close(&module->object);
    binary_close(&module->image);
    free(module->converted);
    free(module);
}

void frames_deinit(struct frames *frames)
{
    vector_deinit(&frames->list);
}

void module_expect_many(struct module *module)
{
    tune_heap(module->sources);
    module->unpacked = module->unpacked ?: gsym_unpacked_create(&module->gsym.reader);
}

bool module_frames(const struct module *module, uint64_t address, struct frames *frames,
                   struct error *error)
{
    if (module->unpacked &&
        gsym_unpacked_lookup(module->unpacked, address, frames->list.items, frames->list.capacity,
                             &frames->list.count, &frames->start))
        return true;
    const struct gsym_reader *reader = &module->gsym.reader;
    struct gsym_record record;
    uint64_t offset = 0;
    size_t count = USUAL_DEPTH;
    enum gsym_lookup_status status = gsym_find_record(reader, address, &record, &offset);
    frames->list.count = 0;
    frames->start = address - offset;
    while (status == GSYM_FOUND && vector_reserve(&frames->list, count)) {
        status = gsym_record_frames(reader, &record, offset, frames->list.items,
                                    frames->list.capacity, &count);
        if (status == GSYM_FOUND && count <= frames->list.capacity) {
            frames->list.count = count;
            return true;
        }
    }
    if (status == GSYM_FOUND)
        return fail_memory(error);
    return status == GSYM_MISS ||
           fail(error, ERROR_DAMAGED, "%s: the record for 0x%" PRIx64 " is damaged", module->name,
                address);
}
