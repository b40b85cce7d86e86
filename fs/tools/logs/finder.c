#include "fs/tools/logs/finder.h"

#include <ctype.h>
#include <inttypes.h>
#include <unistd.h>
#include <xxhash.h>

enum { MAX_LACKS = 200 };

struct given_module {
    struct module *module;
    struct module_request request;
    char name[NAME_MAX + 1]; /* as from plain_name */
    bool is_id;
};

struct lack {
    uint64_t key, frames;
    char name[NAME_MAX + 1];
    struct build_id id;
    struct error error;
};

void finder_deinit(struct finder *finder)
{
    vector_deinit(&finder->given);
    vector_deinit(&finder->lacks);
}

/* Leaves out what differs between a log's name for a module and the name of its debug file. */
static void plain_name(const char *path, char name[NAME_MAX + 1])
{
    static const char *const suffixes[] = {".gsym", ".xz",   ".gz",  ".zst",       ".debug",
                                           ".dbg",  ".dSYM", ".app", ".framework", ".ko"};
    size_t size = strlen(path);
    while (size > 0 && path[size - 1] == '/')
        size--;
    const char *slash = memrchr(path, '/', size);
    const char *start = slash ? slash + 1 : path;
    format_into(name, NAME_MAX + 1, "%.*s", (int)(path + size - start), start);
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (ends_with_any_case(name, suffixes[i]))
            name[strlen(name) - strlen(suffixes[i])] = 0;
}

static bool add_request(struct finder *finder, const struct module_request *request,
                        const char *name, struct error *error)
{
    struct given_module given = {.module = modules_hold(finder->modules, request, NULL, error),
                                 .request = *request,
                                 .is_id = !name};
    if (!given.module)
        return false;
    const char *image = name ?: module_input(given.module, "image");
    plain_name(image[0] ? image : module_input(given.module, "debug"), given.name);
    return vector_push(&finder->given, given) || fail_memory(error);
}

bool finder_add(struct finder *finder, const char *word, struct error *error)
{
    static const char *const slices[] = {"arm64", "arm64e",  "arm64_32", "armv7",
                                         "i386",  "x86_64h", "x86_64"};
    const char *equals = access(word, F_OK) == 0 ? NULL : strchr(word, '=');
    struct module_request request = module_request_for(equals ? equals + 1 : word);
    char alias[PATH_MAX];
    format_array(alias, "%.*s", equals ? (int)(equals - word) : 0, word);
    const char *name = equals ? alias : request.path;
    if (add_request(finder, &request, name, error))
        return true;
    /* Of a universal file, the log's ID will choose. */
    bool has_slice = false;
    for (size_t i = 0; request.path && i < COUNT_OF(slices); i++) {
        struct error ignored;
        format_array(request.slice.arch, "%s", slices[i]);
        has_slice |= add_request(finder, &request, name, &ignored);
    }
    return has_slice;
}

static const struct build_id *id_of(const struct module *module)
{
    return &module->gsym.reader.id;
}

static bool has_function(struct module *module, struct text name)
{
    CLEANUP(place_list_deinit) place_list places = {0};
    struct error ignored;
    return module_functions_named(module, name, &places, &ignored) && places.count > 0;
}

/* The kernel turns the dashes of a file's name into underscores. */
static bool is_same_kernel_name(const char *left, const char *right)
{
    for (; *left && *right; left++, right++)
        if (*left != *right && !(strchr("-_", *left) && strchr("-_", *right)))
            return false;
    return *left == *right;
}

static bool is_kernel_part(const struct given_module *given, const struct log_frame *frame,
                           const char *name)
{
    if (is_same_kernel_name(given->name, name))
        return true;
    const struct image *image = module_image(given->module);
    if (strcmp(name, KERNEL_NAME) != 0)
        return given->is_id && image->is_relocatable && has_function(given->module, frame->symbol);
    return !image->is_relocatable && (starts_with(given->name, KERNEL_NAME) ||
                                      has_function(given->module, text_of("start_kernel")));
}

/* A loader says libx.so.1 where the kernel says libx.so.1.2.3. */
static bool is_same_library(const char *left, const char *right)
{
    const bool is_left_shorter = strlen(left) < strlen(right);
    const char *shorter = is_left_shorter ? left : right;
    const char *longer = is_left_shorter ? right : left;
    if (!starts_with(longer, shorter))
        return false;
    const char *rest = longer + strlen(shorter);
    return !rest[0] || (strstr(shorter, ".so.") && rest[0] == '.' && isdigit((uint8_t)rest[1]));
}

/* False if the name is ambiguous. Otherwise `found` may be NULL. */
static bool find_given(struct finder *finder, const struct log_frame *frame, const char *path,
                       struct module **found, struct error *error)
{
    char name[NAME_MAX + 1];
    plain_name(path, name);
    *found = NULL;
    VECTOR_EACH (given, &finder->given) {
        struct module *module = given->module;
        if (frame->basis == BASIS_KERNEL_SYMBOL ? !is_kernel_part(given, frame, name)
                                                : !is_same_library(given->name, name))
            continue;
        if (*found && *found != module &&
            !(id_of(module)->size && build_id_equal(id_of(module), id_of(*found))))
            return fail(error, ERROR_AMBIGUOUS,
                        "the name is ambiguous: give only one of %s and %s to --module",
                        (*found)->name, module->name);
        *found = *found ?: module;
    }
    return true;
}

/* A log may name a FIFO, a device or an endless file of /proc, and none of them is opened. */
static bool is_usable_path(const char *path)
{
    struct stat status;
    return strchr(path, '/') && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           status.st_size > 0;
}

static struct module *get_by_id(struct finder *finder, const struct log_frame *frame,
                                const char *path, struct error *error)
{
    VECTOR_EACH (given, &finder->given)
        if (build_id_equal(id_of(given->module), &frame->id))
            return given->module;
    const struct module_request request = {.path = is_usable_path(path) ? path : NULL,
                                           .slice.id = frame->id};
    struct module *module = modules_get(finder->modules, &request, error);
    if (module)
        return module;
    if (find_given(finder, frame, path, &module, &(struct error){0}) && module)
        error_set(error, ERROR_NOT_FOUND, "%s has another ID", module->name);
    else if (error->kind == ERROR_NOT_FOUND && !request.path)
        error_set(error, ERROR_NOT_FOUND, "no source has this ID");
    error_reword(error, "%s; give that build with --module FILE, or a source such as --debug-dir",
                 error->message);
    return NULL;
}

struct module *finder_get(struct finder *finder, const struct log_frame *frame, struct error *error)
{
    char path[PATH_MAX];
    format_array(path, "%.*s", TEXT_ARGUMENTS(frame->module));
    /* One that lacks lines may have gained them. */
    VECTOR_EACH (given, &finder->given)
        modules_hold(finder->modules, &given->request, given->module, error);
    if (frame->id.size)
        return get_by_id(finder, frame, path, error);
    struct module *module = NULL;
    if (!find_given(finder, frame, path, &module, error))
        return NULL;
    if (module)
        return module;
    if (is_usable_path(path))
        return modules_get(finder->modules, &(struct module_request){.path = path}, error);
    error_set(error, ERROR_NOT_FOUND, "the log has no ID for it; give its file with --module FILE");
    return NULL;
}

void finder_note_lack(struct finder *finder, const struct log_frame *frame,
                      const struct error *error)
{
    const uint64_t key =
        XXH3_64bits_withSeed(frame->module.data, frame->module.size,
                             XXH3_64bits(frame->id.bytes, frame->id.size) + error->kind);
    VECTOR_EACH (lack, &finder->lacks) {
        if (lack->key == key) {
            lack->frames++;
            return;
        }
    }
    struct lack lack = {.key = key, .frames = 1, .id = frame->id, .error = *error};
    format_array(lack.name, "%.*s", TEXT_ARGUMENTS(frame->module));
    if (finder->lacks.count == MAX_LACKS || !vector_push(&finder->lacks, lack))
        finder->unlisted++;
}

void finder_list_lacks(const struct finder *finder, void (*complain)(const char *message))
{
    char message[2 * ERROR_MESSAGE_SIZE];
    VECTOR_EACH (lack, &finder->lacks) {
        format_array(message, "%" PRIu64 " frame%s left in %s%s%s: %s", lack->frames,
                     lack->frames == 1 ? "" : "s", lack->name, lack->id.size ? ", ID " : "",
                     build_id_format(&lack->id).digits, lack->error.message);
        complain(message);
    }
    format_array(message, "and %" PRIu64 " more in other modules", finder->unlisted);
    if (finder->unlisted)
        complain(message);
}
