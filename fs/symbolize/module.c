#include "fs/symbolize/module.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/report/image_json.h"
#include "fs/resolve/results/loans.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum { USUAL_DEPTH = 64 };

struct module_request module_request_for(const char *name)
{
    struct module_request request = {0};
    if (access(name, F_OK) == 0 || !build_id_parse(&request.slice.id, text_of(name)))
        request = (struct module_request){.path = name};
    return request;
}

bool name_subject(const char *path, const struct build_id *id, char subject[PATH_MAX],
                  struct error *error)
{
    if (!path)
        return format_into(subject, PATH_MAX, "%s", build_id_format(id).digits);
    return format_into(subject, PATH_MAX, "%s%s", is_path_subject(path) ? "" : "./", path) ||
           fail(error, ERROR_LIMIT, "%s: the path is too long", path);
}

static void describe(struct module *module, const json_t *report)
{
    module->inputs = json_incref(json_object_get(report, "inputs"));
    module->is_described = true;
}

const struct image *module_image(struct module *module)
{
    if (!module->is_described) {
        json_auto_t *report = report_beside(module->name, &module->gsym.reader.id);
        image_from_json(&module->image, report);
        describe(module, report);
    }
    return &module->image;
}

const char *module_input(struct module *module, const char *role)
{
    module_image(module);
    return json_text_at(module->inputs, role);
}

bool module_debug_file(struct module *module, struct buffer *out, struct error *error)
{
    char subject[PATH_MAX];
    struct query query = {
        .subject = subject, .slice = {.id = module->gsym.reader.id}, .wants_small = true};
    if (!name_subject(module->kind == MODULE_OF_BINARY ? module->name : NULL, &query.slice.id,
                      subject, error))
        return false;
    CLEANUP(answer_deinit) struct answer answer;
    const bool is_made = guest_resolve(module->guest, query, &answer, out);
    *error = answer.error;
    return is_made;
}

static bool is_gsym_file(const char *path)
{
    struct stat status;
    if (ends_with_any_case(path, ".gsym"))
        return true;
    CLEANUP(close_descriptor)
    int file = stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size
                   ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                   : -1;
    return file >= 0 && has_gsym_magic(file);
}

static bool open_gsym(struct module *module, const struct build_id *wanted,
                      enum gsym_holding holding, struct error *error)
{
    const struct build_id *id = &module->gsym.reader.id;
    module->kind = MODULE_OF_GSYM;
    module->is_full = true;
    if (!gsym_file_open(&module->gsym, module->name, holding, error))
        return false;
    return !wanted->size || build_id_equal(wanted, id) ||
           fail(error, ERROR_NOT_FOUND, "%s: its ID is %s, not %s", module->name,
                id->size ? build_id_format(id).digits : "missing", build_id_format(wanted).digits);
}

/* Asks again for a binary in which the answer has found no functions. */
static bool settle_for_stubs(struct module *module, struct query query, struct answer *answer)
{
    if (!module->guest->stubs_suffice || !answer->input || answer->error.kind != ERROR_NOT_FOUND ||
        !is_path_subject(query.subject))
        return false;
    module->lack = strdup(answer->error.message);
    query.stubs_suffice = true;
    answer_deinit(answer);
    return module->lack && guest_resolve(module->guest, query, answer, &module->gsym.copy);
}

static bool open_subject(struct module *module, const struct module_request *request,
                         enum gsym_holding holding, struct module_failure *failure)
{
    struct error *error = &failure->error;
    char subject[PATH_MAX];
    if (!name_subject(request->path, &request->slice.id, subject, error))
        return false;
    struct gsym_file *gsym = &module->gsym;
    CLEANUP(answer_deinit) struct answer answer;
    const struct query query = {.subject = subject, .slice = request->slice};
    if (!guest_resolve(module->guest, query, &answer, &gsym->copy)) {
        *error = answer.error;
        failure->is_final = answer.input && build_id_equal(&answer.id, &request->slice.id);
        if (!settle_for_stubs(module, query, &answer))
            return false;
    }
    module->kind = request->path ? MODULE_OF_BINARY : MODULE_OF_ID;
    module->is_full = is_full(answer.result);
    module->file = answer.file;
    module->image = answer.image;
    answer.image = (struct image){0};
    json_auto_t *report = json_loads(result_facts(answer.result)->report, 0, NULL);
    describe(module, report);
    return (gsym->copy.data
                ? gsym_reader_init(&gsym->reader, gsym_file_bytes(gsym), error)
                : gsym_file_take(gsym, result_descriptor(answer.result), holding, error)) ||
           fail_in(error, module->name);
}

static bool add_finder(struct module *module, struct error *error)
{
    module->finder = gsym_finder_create(&module->gsym.reader);
    return module->finder || fail_memory(error);
}

struct module *module_open(struct guest *guest, const struct module_request *request,
                           enum gsym_holding holding, struct module_failure *failure)
{
    const bool is_gsym = request->path && is_gsym_file(request->path);
    struct module *module = malloc(sizeof *module);
    failure->is_final = is_gsym;
    if (module)
        *module = (struct module){
            .guest = guest,
            .name = strdup(request->path ?: build_id_format(&request->slice.id).digits)};
    if (!module || !module->name)
        error_set_memory(&failure->error);
    else if ((is_gsym ? open_gsym(module, &request->slice.id, holding, &failure->error)
                      : open_subject(module, request, holding, failure)) &&
             add_finder(module, &failure->error))
        return module;
    module_close(module);
    return NULL;
}

struct module *module_map(int descriptor, const char *name, struct error *error)
{
    struct module *module = malloc(sizeof *module);
    if (module)
        *module =
            (struct module){.name = strdup(name), .kind = MODULE_OF_GSYM, .is_described = true};
    if (!module || !module->name)
        error_set_memory(error);
    else if (gsym_file_take(&module->gsym, descriptor, GSYM_MAPPED, error) &&
             add_finder(module, error))
        return module;
    module_close(module);
    return NULL;
}

void module_close(struct module *module)
{
    if (!module)
        return;
    buffer_deinit(&module->symbols.own);
    buffer_deinit(&module->symbols.other);
    place_list_deinit(&module->symbols.functions);
    place_list_deinit(&module->symbols.variables);
    free(module->code.path);
    vector_deinit(&module->code.ranges);
    table_deinit(&module->code.tried);
    table_deinit(&module->code.sites);
    gsym_finder_destroy(module->finder);
    json_decref(module->inputs);
    image_deinit(&module->image);
    gsym_file_close(&module->gsym);
    free(module->lack);
    free(module->name);
    free(module);
}

size_t module_size(const struct module *module)
{
    const struct module_symbols *symbols = &module->symbols;
    return module->gsym.copy.size + gsym_finder_size(module->finder) + symbols->own.size +
           symbols->other.size + module->code.sites.capacity * sizeof(struct table_slot) +
           (symbols->functions.count + symbols->variables.count) * sizeof(struct named_place);
}

const char *module_function_at(const struct module *module, uint64_t address, uint64_t *offset)
{
    const struct gsym_place place = gsym_place_of(&module->gsym.reader, address);
    *offset = place.offset;
    return gsym_function_name(module->finder, place);
}

void frames_deinit(struct frames *frames)
{
    vector_deinit(&frames->list);
}

void module_expect(const struct module *module, const uint64_t *addresses, size_t count)
{
    struct gsym_place places[GSYM_GROUP_SIZE];
    gsym_look_ahead(module->finder, addresses, count, places);
}

bool module_frames(const struct module *module, uint64_t address, struct frames *frames,
                   struct error *error)
{
    const struct gsym_place place = gsym_place_of(&module->gsym.reader, address);
    size_t count = USUAL_DEPTH;
    frames->list.count = 0;
    frames->start = address - place.offset;
    do {
        if (!vector_reserve(&frames->list, count))
            return fail_memory(error);
        if (gsym_lookup(module->finder, place, frames->list.items, frames->list.capacity, &count) ==
            GSYM_DAMAGED)
            return fail(error, ERROR_DAMAGED, "%s: the record for 0x%" PRIx64 " is damaged",
                        module->name, address);
    } while (count > frames->list.capacity);
    frames->list.count = count;
    return true;
}
