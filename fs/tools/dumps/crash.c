#include "fs/tools/dumps/crash.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/unwind/identity.h"

#include <sys/mman.h>

struct crash_module {
    struct module *module;
    enum match match;
    struct error error;
    bool is_sought;
};

/* NULL if there is none, or several. */
static const struct given_module *named_like(const struct crash *crash, const char *path)
{
    const struct module_label label = {.path = text_of(path)};
    struct given_module *named = NULL;
    struct error ignored;
    return given_named(crash->given, &label, &named, &ignored) ? named : NULL;
}

static void suggest_given(const struct given_module *given, string_list *files)
{
    if (given && given->request.path && !string_list_contains(files, given->request.path))
        string_list_add(files, text_of(given->request.path));
}

/* Where a name must choose, it chooses one binary, which is the one that find_module would. */
static void suggest(void *context, const char *path, const struct build_id *id, string_list *files)
{
    const struct crash *crash = context;
    const struct given_module *named = named_like(crash, path);
    const bool name_chooses = !id->size || id_may_be_checksum(id);
    struct stat status;
    VECTOR_EACH (given, &crash->given->all)
        if (id_stands_for(id, &given->slice.id))
            suggest_given(given, files);
    suggest_given(named, files);
    if (!(name_chooses && named && named->slice.has_code) &&
        is_usable_path(crash->given, path, &status) &&
        (id->size || !is_later(&status.st_mtim, &crash->written)))
        string_list_add(files, text_of(path));
}

/* A GSYM file is no binary, so the worker has not seen its ID. */
static void complete_id(const struct given_list *list, struct stack_module *module)
{
    VECTOR_EACH (given, &list->all)
        if (module->proof <= PROOF_REFUSED && id_stands_for(&module->id, &given->slice.id))
            module->id = given->slice.id;
}

bool crash_init(struct crash *crash, struct given_list *given, struct dump_request request,
                struct error *error)
{
    struct stat status = {0};
    fstat(request.input, &status);
    *crash = (struct crash){.given = given, .written = status.st_mtim, .vdso = -1};
    request.suggest = suggest;
    request.context = crash;
    VECTOR_EACH (each, &given->all)
        request.may_meet_zip |= each->request.path && each->request.slice.id.size;
    if (!guest_read_stacks(&given->modules->guest, &request, &crash->stacks, error))
        return false;
    VECTOR_EACH (module, &crash->stacks.modules)
        if (crash->stacks.facts.format == DUMP_MINIDUMP)
            complete_id(given, module);
    crash->modules = calloc(crash->stacks.modules.count + 1, sizeof *crash->modules);
    return crash->modules || fail_memory(error);
}

void crash_deinit(struct crash *crash)
{
    stacks_deinit(&crash->stacks);
    free(crash->modules);
    close_descriptor(&crash->vdso);
}

struct module_label crash_label(const struct crash *crash, const struct stack_module *module)
{
    return (struct module_label){.path = text_of(stacks_path(&crash->stacks, module)),
                                 .id = module->proof == PROOF_CHECKSUM ? (struct build_id){0}
                                                                       : module->id};
}

/* No disk has the vDSO, so the dump's own copy is given a path. */
static const char *path_for_vdso(struct crash *crash, char path[PATH_MAX])
{
    const struct buffer *image = &crash->stacks.vdso;
    if (image->size && crash->vdso < 0) {
        crash->vdso = memfd_create("vdso", MFD_CLOEXEC);
        if (!write_all(crash->vdso, image->data, image->size))
            close_descriptor(&crash->vdso);
    }
    format_into(path, PATH_MAX, "/proc/self/fd/%d", crash->vdso);
    return crash->vdso < 0 ? VDSO_PATH : path;
}

static void seek_by_name(struct crash *crash, const struct stack_module *listed,
                         struct module_label label, struct crash_module *found)
{
    const char *path = label.path.data;
    const struct given_module *named = named_like(crash, path);
    const bool is_proved = listed->proof == PROOF_CHECKSUM && (!named || named->slice.has_code);
    found->match = is_proved ? MATCH_ID : MATCH_NAME;
    if (listed->is_deleted && !is_proved)
        label.path = text_of(path_basename(path));
    if (listed->proof == PROOF_REFUSED) {
        error_set(&found->error, ERROR_NOT_FOUND,
                  "the dump has no ID for it, and %s is another build; give the one that ran with "
                  "--module FILE",
                  named && named->request.path ? named->request.path : "the file at that path");
        return;
    }
    found->module = find_module(
        crash->given, &label, listed->proof == PROOF_NONE ? &crash->written : NULL, &found->error);
    if (found->module)
        error_set(&found->error, ERROR_NOT_FOUND,
                  "the dump has no ID for it, so only its name chose %s", found->module->name);
    else if (found->error.kind == ERROR_NOT_FOUND && listed->proof == PROOF_NONE && !named)
        error_set(&found->error, ERROR_NOT_FOUND,
                  "the dump has no ID for it, and no file from before the dump is at that path; "
                  "give the one that ran with --module FILE");
}

static void seek(struct crash *crash, const struct stack_module *listed, struct crash_module *found)
{
    struct module_label label = crash_label(crash, listed);
    char path[PATH_MAX];
    found->is_sought = true;
    if (!label.id.size) {
        seek_by_name(crash, listed, label, found);
        return;
    }
    if (strcmp(label.path.data, VDSO_PATH) == 0)
        label.path = text_of(path_for_vdso(crash, path));
    found->match = MATCH_ID;
    found->module = find_module(crash->given, &label, NULL, &found->error);
}

void crash_place_frame(struct crash *crash, const struct stack_frame *frame,
                       struct frame_record *record)
{
    static const struct error in_no_module = {.kind = ERROR_NOT_FOUND,
                                              .message = "the address is in no module"};
    record->error = &in_no_module;
    if (frame->module == NO_INDEX)
        return;
    const struct stack_module *listed = &crash->stacks.modules.items[frame->module];
    struct crash_module *found = &crash->modules[frame->module];
    if (!found->is_sought)
        seek(crash, listed, found);
    record->label = crash_label(crash, listed);
    record->module = found->module;
    record->match = found->match;
    record->error = &found->error;
    if (found->module)
        record->address =
            module_address_from_base(found->module, listed->start, frame_lookup_address(frame));
}
