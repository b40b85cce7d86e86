#include "fs/tools/frames/given.h"

#include "convert/base/text.h"
#include "discovery/files/maps.h"
#include "fs/symbolize/code.h"
#include "fs/tools/printing.h"

#include <ctype.h>
#include <unistd.h>

void given_list_deinit(struct given_list *list)
{
    vector_deinit(&list->all);
}

static void drop_suffix(char *name, const char *suffix)
{
    if (ends_with_any_case(name, suffix))
        name[strlen(name) - strlen(suffix)] = 0;
}

/* Leaves out what differs between a log's name for a module and the name of its debug file. */
static void plain_name(struct text path, char name[NAME_MAX + 1])
{
    static const char *const suffixes[] = {DELETED_MARK, ".gsym",  ".xz",        ".gz",
                                           ".zst",       ".debug", ".dbg",       ".sym",
                                           ".dSYM",      ".app",   ".framework", ".ko"};
    /* Unity's frames have no ".so", and its debug files are libx.sym.so and libx.dbg.so. */
    static const char *const library_suffixes[] = {".so", ".sym", ".dbg"};
    while (path.size > 0 && path.data[path.size - 1] == '/')
        path.size--;
    const char *slash = path.size ? memrchr(path.data, '/', path.size) : NULL;
    const char *start = slash ? slash + 1 : path.data;
    format_into(name, NAME_MAX + 1, "%.*s", (int)(path.data + path.size - start), start ?: "");
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        drop_suffix(name, suffixes[i]);
    for (size_t i = 0; i < COUNT_OF(library_suffixes) && starts_with(name, "lib"); i++)
        drop_suffix(name, library_suffixes[i]);
}

static bool add(struct given_list *list, struct given_module given, const char *name,
                struct error *error)
{
    plain_name(text_of(name), given.name);
    return vector_push(&list->all, given) || fail_memory(error);
}

/* A binary with no names is still of use for its code. `alias` may be NULL. */
static bool add_single(struct given_list *list, const char *word, struct module_request request,
                       const struct slice_summary *slice, const char *alias, struct error *error)
{
    struct given_module given = {.word = word,
                                 .request = request,
                                 .module = modules_hold(list->modules, &request, NULL, error),
                                 .slice = slice ? *slice : (struct slice_summary){.id.size = 0},
                                 .is_id = !request.path && !alias};
    if (!given.module && (!given.slice.id.size || error->kind != ERROR_NOT_FOUND))
        return false;
    const char *name = alias ?: request.path;
    if (given.module) {
        given.slice.id = given.module->gsym.reader.id;
        memcpy(given.slice.arch, module_image(given.module)->arch, sizeof given.slice.arch);
    }
    if (!name)
        name =
            module_input(given.module, module_input(given.module, "image")[0] ? "image" : "debug");
    return add(list, given, name, error);
}

struct listing {
    struct contents contents;
    member_place_list places;
};

static void listing_deinit(struct listing *listing)
{
    contents_deinit(&listing->contents);
    vector_deinit(&listing->places);
}

/* The listing stays empty for a GSYM file or a compressed one. */
static bool list_file(struct guest *guest, const char *path, struct listing *listing,
                      struct error *error)
{
    const struct view view = {0};
    CLEANUP(found_close) struct found file = FOUND_NOTHING;
    if (!view_find(&view, path, &file, error) ||
        !contents_list(&view, &file, &listing->contents, error))
        return true;
    return !listing->contents.is_packed || !is_zip(&file) ||
           guest_list_packed(guest, &file, &listing->contents.slices, &listing->places, error);
}

static const char *name_of_slice(const struct listing *listing, size_t index, const char *path)
{
    if (listing->places.count)
        return listing->places.items[index].name;
    return listing->contents.paths.count ? listing->contents.paths.items[index] : path;
}

/* The objects of a zip, a universal file or an archive of Xcode's are converted when needed. */
bool given_add(struct given_list *list, const char *word, struct error *error)
{
    const char *equals = access(word, F_OK) == 0 ? NULL : strchr(word, '=');
    struct module_request request = module_request_for(equals ? equals + 1 : word);
    char name[PATH_MAX];
    format_array(name, "%.*s", equals ? (int)(equals - word) : 0, word);
    const char *alias = equals ? name : NULL;
    CLEANUP(listing_deinit) struct listing listing = {0};
    const slice_list *slices = &listing.contents.slices;
    if (request.path && !list_file(&list->modules->guest, request.path, &listing, error))
        return false;
    if (slices->count <= 1 && listing.places.count == 0)
        return add_single(list, word, request, slices->count ? slices->items : NULL, alias, error);
    for (size_t i = 0; i < slices->count; i++) {
        struct given_module given = {.word = word, .request = request, .slice = slices->items[i]};
        given.request.slice.id = given.slice.id;
        memcpy(given.request.slice.arch, given.slice.arch, sizeof given.slice.arch);
        if (listing.places.count) {
            given.offset = listing.places.items[i].offset;
            given.size = listing.places.items[i].size;
        }
        if (!add(list, given, alias ?: name_of_slice(&listing, i, request.path), error))
            return false;
    }
    return true;
}

bool given_add_id(struct given_list *list, const char *word, struct error *error)
{
    const char *equals = strrchr(word, '=');
    struct module_request request = {0};
    char name[PATH_MAX];
    if (!build_id_parse(&request.slice.id, text_of(equals ? equals + 1 : word)))
        return fail(error, ERROR_INVALID, "a module must be ID or NAME=ID, not \"%s\"", word);
    format_array(name, "%.*s", equals ? (int)(equals - word) : 0, word);
    return add_single(list, word, request, NULL, equals ? name : NULL, error);
}

static uint32_t richness(const struct given_module *given)
{
    const bool has_lines = given->module ? given->module->is_full : given->slice.has_dwarf;
    return 4U * has_lines + 2U * given->slice.has_symbols + (given->module != NULL);
}

static bool has_id(const struct given_module *given, const struct build_id *id)
{
    return id->size && build_id_equal(&given->slice.id, id);
}

struct given_module *given_with_id(struct given_list *list, const struct build_id *id)
{
    struct given_module *best = NULL;
    VECTOR_EACH (given, &list->all)
        if (has_id(given, id) && (!best || richness(given) > richness(best)))
            best = given;
    return best;
}

struct module *given_open(struct given_list *list, struct given_module *given, struct error *error)
{
    /* One that lacks lines may have gained them. */
    given->module = modules_hold(list->modules, &given->request, given->module, error);
    VECTOR_EACH (other, &list->all) {
        if (other != given && !has_id(other, &given->slice.id))
            continue;
        other->is_used = true;
        if (given->module && other->request.path)
            module_offer_code(given->module, other->request.path, other->offset, other->size);
    }
    return given->module;
}

void given_list_unused(const struct given_list *list, string_list *complaints)
{
    char message[PATH_MAX + ERROR_MESSAGE_SIZE];
    bool is_used = false;
    VECTOR_EACH (given, &list->all) {
        is_used |= given->is_used;
        if (given != vector_last(&list->all) && given[1].word == given->word)
            continue;
        format_array(message,
                     "no frame is in --module %s; if the input has another name for it, write "
                     "--module NAME=FILE",
                     given->word);
        if (!is_used)
            keep_or_print_complaint(complaints, message);
        is_used = false;
    }
}

struct given_module *given_linked_at(struct given_list *list, uint64_t address)
{
    struct given_module *found = NULL;
    VECTOR_EACH (given, &list->all) {
        struct module *module = given->module;
        if (!module || given->slice.is_macho || !module_image(module)->has_segments ||
            first_page_of(&module->gsym.reader) == 0 || !module_may_have_code_at(module, address))
            continue;
        if (found && found->module != module && !has_id(given, &found->slice.id))
            return NULL;
        found = given_with_id(list, &given->slice.id) ?: given;
    }
    return found;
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

static bool is_kernel_part(const struct given_module *given, struct text function, const char *name)
{
    const bool is_kernel = strcmp(name, KERNEL_NAME) == 0;
    if (is_same_kernel_name(given->name, name) || (is_kernel && starts_with(given->name, name)))
        return true;
    if (!given->module)
        return false;
    if (module_image(given->module)->is_relocatable)
        return !is_kernel && given->is_id && has_function(given->module, function);
    return is_kernel && has_function(given->module, text_of("start_kernel"));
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

/* An app's own APK is installed as base.apk, whatever it was called. */
static bool is_in_apk(const struct given_module *given, const char *name, uint64_t offset)
{
    return offset - given->offset < given->size &&
           (strcmp(name, "base.apk") == 0 || starts_with(name, "split_") ||
            strcmp(name, path_basename(given->request.path)) == 0);
}

static bool is_meant(const struct given_list *list, const struct given_module *given,
                     const struct module_label *label, const char *name)
{
    const char *arch = label->arch ?: list->arch;
    if (arch && given->slice.arch[0] && !arch_is_named(given->slice.arch, arch))
        return false;
    if (label->kernel_function.size)
        return is_kernel_part(given, label->kernel_function, name);
    const bool is_flutters = ends_with(given->name, ".symbols") &&
                             (strcmp(name, "libapp") == 0 || strcmp(name, "App") == 0);
    return is_same_library(given->name, name) || is_flutters ||
           (label->archive_offset && is_in_apk(given, name, label->archive_offset));
}

static bool fail_as_ambiguous(const struct given_module *one, const struct given_module *other,
                              struct error *error)
{
    if (strcmp(one->slice.arch, other->slice.arch) != 0)
        return fail(error, ERROR_AMBIGUOUS, "the name is ambiguous: choose %s or %s with --arch",
                    one->slice.arch, other->slice.arch);
    return fail(error, ERROR_AMBIGUOUS,
                "the name is ambiguous: give only one of %s and %s to --module",
                one->request.path ?: build_id_format(&one->slice.id).digits,
                other->request.path ?: build_id_format(&other->slice.id).digits);
}

bool given_named(struct given_list *list, const struct module_label *label,
                 struct given_module **found, struct error *error)
{
    char name[NAME_MAX + 1];
    plain_name(label->path, name);
    *found = NULL;
    VECTOR_EACH (given, &list->all) {
        if (!is_meant(list, given, label, name))
            continue;
        const bool is_same_file = *found && given->module && given->module == (*found)->module;
        if (*found && !is_same_file && !has_id(given, &(*found)->slice.id))
            return fail_as_ambiguous(*found, given, error);
        *found = given_with_id(list, &given->slice.id) ?: given;
    }
    return true;
}
