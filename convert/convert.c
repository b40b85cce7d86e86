/* Chooses the inputs of a conversion and runs its phases. */
#include "convert/convert.h"

#include "convert/apple/bundle_info.h"
#include "convert/apple/debug_map.h"
#include "convert/base/text.h"
#include "convert/belonging.h"
#include "convert/go/names.h"
#include "convert/go/pclntab.h"
#include "convert/inputs/base.h"
#include "convert/inputs/kallsyms.h"
#include "convert/inputs/stubs.h"
#include "convert/merge/merge.h"
#include "convert/object/codecs.h"
#include "convert/object/formats.h"
#include "convert/object/unpack.h"
#include "convert/transform/transform.h"

struct inputs {
    struct input image;
    struct input debug;
    struct input symbols; /* a file that the user named, or the image's own .gnu_debugdata */
    struct buffer debugdata;
};

/* Symbols and stubs are read, and put in order, beside the DWARF. */
struct symbol_errand {
    struct conversion *conversion;
    struct inputs *inputs;
    struct claims *claims;
    struct arena stub_names;
    struct work_account account;
};

static bool has_role(const struct conversion *conversion, enum input_role role)
{
    return conversion->job->given_roles >> role & 1;
}

static bool check_object(const struct object *image, const struct evidence *debug,
                         struct error *refusal)
{
    CLEANUP(image_deinit) struct image record = {0};
    CLEANUP(evidence_deinit) struct evidence evidence = {0};
    return evidence_of_object(&evidence, &record, image)
               ? check_belonging(&evidence, debug, refusal)
               : fail_memory(refusal);
}

static bool check_debug_file(void *context, struct input *candidate, struct error *refusal)
{
    const struct object *image = context;
    if (candidate->origin == ORIGIN_DEBUGLINK) {
        const struct span bytes = {candidate->whole.memory, candidate->whole.size};
        uint32_t crc = 0;
        if (!compute_crc32(bytes, &crc, refusal))
            return false;
        if (crc != image->debuglink_crc)
            return fail(refusal, ERROR_DAMAGED, "its CRC-32 is %08x, and the debug link wants %08x",
                        crc, image->debuglink_crc);
    }
    if (!input_matches(candidate, image, &image->id, refusal))
        return false;
    CLEANUP(image_deinit) struct image record = {0};
    CLEANUP(evidence_deinit) struct evidence debug = {0};
    return evidence_of_object(&debug, &record, &candidate->object)
               ? check_object(image, &debug, refusal)
               : fail_memory(refusal);
}

static bool check_base(const struct id_result *base, const struct input *image, struct error *error)
{
    CLEANUP(evidence_deinit) struct evidence debug = {.image = base->image};
    struct gsym_reader reader;
    if (!gsym_reader_init(&reader, base->gsym, error))
        return false;
    if (!evidence_of_gsym(&debug, &reader))
        return fail_memory(error);
    if (check_object(&image->object, &debug, error))
        return true;
    if (error->kind == ERROR_DAMAGED)
        error->kind = ERROR_AMBIGUOUS;
    return false;
}

static void find_companion(struct conversion *conversion, enum input_role role, struct input *image,
                           struct input *out)
{
    struct companion_request request;
    companion_request_init(&request, role, &image->object, text_of(image->object.debuglink));
    request.id = image->object.id;
    if (!input_find(conversion, &request, check_debug_file, &image->object, out))
        return;
    report_input(conversion->report, role, out->path);
    if (out->origin == ORIGIN_USER && request.id.size && !out->object.id.size)
        report_warn(conversion->report, WARNING_UNVERIFIED_COMPANION, role,
                    "%s: unlike the image it has no build ID, so it may be another build's",
                    out->path);
}

/* MiniDebugInfo: a small ELF file of the symbols that .dynsym lacks, packed inside the image. */
static bool open_debugdata(const struct conversion *conversion, struct inputs *inputs,
                           struct error *error)
{
    const struct object *image = &inputs->image.object;
    const uint64_t limit = conversion->job->options.max_debugdata ?: DEFAULT_MAX_DEBUGDATA;
    if (!unpack(CONTAINER_XZ, object_bytes(image, image->sections[SECTION_DEBUGDATA]), limit,
                &inputs->debugdata, error)) {
        if (error->kind == ERROR_LIMIT)
            error_reword(error, "%s (see --max-debugdata)", error->message);
        return false;
    }
    const struct input_file file = {.descriptor = -1, .memory = buffer_span(&inputs->debugdata)};
    return input_map(&inputs->symbols, &file, error) &&
           input_matches(&inputs->symbols, image, &image->id, error);
}

static bool lacks_descriptors(const struct object *image)
{
    return image->has_descriptors && image->descriptors.size == 0;
}

/* A symbol with no size ends at the next, so it would take the code of those that cannot be placed.
 */
static void drop_sizeless(symbol_list *symbols)
{
    size_t count = 0;
    VECTOR_EACH (symbol, symbols)
        if (symbol->has_size)
            symbols->items[count++] = *symbol;
    symbols->count = count;
}

static bool add_symbols(struct symbol_errand *errand, const struct object *object,
                        const struct symbol_table *table)
{
    struct conversion *conversion = errand->conversion;
    const struct object *image = &errand->inputs->image.object;
    symbol_list *symbols = &conversion->symbols;
    const size_t first = symbols->count;
    if (!object_read_symbols_for(image, object, table, symbols))
        return conversion_out_of_memory(conversion);
    if (lacks_descriptors(image))
        drop_sizeless(symbols);
    /* Names may overlap in their table, and are stored apart. */
    errand->account.earned += (table->entries.size + table->strings.size) * WORK_PER_BYTE;
    for (size_t i = first; i < symbols->count; i++)
        if (!conversion_spend_apart(conversion, &errand->account, strlen(symbols->items[i].name)))
            return false;
    return true;
}

static bool has_symbols(const struct input *input)
{
    return input->is_open && input->object.symbols.entries.size;
}

static bool read_symbols(struct symbol_errand *errand)
{
    struct conversion *conversion = errand->conversion;
    struct inputs *inputs = errand->inputs;
    const struct object *image = &inputs->image.object;
    if (lacks_descriptors(image))
        report_warn(conversion->report, WARNING_MISSING_DESCRIPTORS, 0,
                    "%s: its .opd has no contents, so functions without DWARF need the image",
                    inputs->image.path);
    const struct input *const best_first[] = {&inputs->symbols, &inputs->debug, &inputs->image};
    for (size_t i = 0; i < COUNT_OF(best_first); i++) {
        const struct object *object = &best_first[i]->object;
        if (has_symbols(best_first[i]))
            return add_symbols(errand, object, &object->symbols);
        if (best_first[i] == &inputs->symbols && inputs->symbols.is_open)
            return add_symbols(errand, object, &object->dynamic_symbols);
    }
    if (image->sections[SECTION_DEBUGDATA].size) {
        struct error error;
        if (!open_debugdata(conversion, inputs, &error))
            report_warn(conversion->report, WARNING_UNUSABLE_DEBUGDATA, 0, ".gnu_debugdata: %s",
                        error.message);
        else if (!add_symbols(errand, &inputs->symbols.object, &inputs->symbols.object.symbols))
            return false;
    }
    return add_symbols(errand, image, &image->dynamic_symbols);
}

static bool read_stubs(struct symbol_errand *errand)
{
    return add_stub_symbols(errand->conversion, &errand->inputs->image.object, &errand->stub_names,
                            &errand->account);
}

/* A failure is left in the conversion. */
static void run_symbol_errand(void *context, size_t index, uint32_t thread)
{
    struct symbol_errand *errand = context;
    (void)index;
    (void)thread;
    if (!read_symbols(errand) || !read_stubs(errand))
        return;
    vector_trim(&errand->conversion->symbols);
    if (!claim_symbols(&errand->conversion->symbols, errand->claims))
        conversion_out_of_memory(errand->conversion);
}

static bool open_image(const struct convert_job *job, struct input *image, struct error *error)
{
    return (input_map(image, job->image, error) && input_parse(image, &job->slice, error) &&
            (!job->base || check_base(job->base, image, error))) ||
           fail_in(error, image->path);
}

bool convert_check_base(const struct convert_job *job, struct error *error)
{
    CLEANUP(input_close) struct input image = {0};
    return open_image(job, &image, error);
}

static bool open_inputs(struct conversion *conversion, struct inputs *inputs)
{
    const struct convert_job *job = conversion->job;
    struct input *image = &inputs->image;
    struct error error;
    if (!open_image(job, image, &error))
        return conversion_abort(conversion, &error);
    report_input(conversion->report, ROLE_IMAGE, image->path);
    report_describe(conversion->report, &image->object);
    if (job->base)
        return true;
    const bool is_enough =
        job->options.no_dwarf ? has_symbols(image) : object_has_dwarf(&image->object);
    if (!is_enough || has_role(conversion, ROLE_DEBUG))
        find_companion(conversion, ROLE_DEBUG, image, &inputs->debug);
    if (is_enough && !job->options.no_dwarf && !object_has_dwarf(&inputs->debug.object))
        report_input(conversion->report, ROLE_DEBUG, image->path);
    if (has_role(conversion, ROLE_SYMBOLS))
        find_companion(conversion, ROLE_SYMBOLS, image, &inputs->symbols);
    if (image->object.format == FORMAT_MACHO)
        describe_bundle(conversion, inputs->debug.is_open ? &inputs->debug : image);
    return !conversion->failed;
}

static bool read_dwarf(struct conversion *conversion, const struct inputs *inputs)
{
    const struct input *holder = inputs->debug.is_open && object_has_dwarf(&inputs->debug.object)
                                     ? &inputs->debug
                                     : &inputs->image;
    if (conversion->job->options.no_dwarf)
        return true;
    if (!object_has_dwarf(&holder->object))
        return holder->object.format != FORMAT_MACHO ||
               follow_debug_map(conversion, &holder->object);
    if (holder->object.is_small)
        report_warn(conversion->report, WARNING_SMALL_DEBUG_FILE, 0,
                    "%s: it is a small debug file, so the real one may say more", holder->path);
    CLEANUP(intervals_deinit) interval_list code = {0};
    if (!object_code_ranges(&holder->object, &code) ||
        (code.count == 0 && !object_code_ranges(&inputs->image.object, &code)))
        return conversion_out_of_memory(conversion);
    return transform_dwarf(conversion, holder, &code, &conversion->pieces);
}

static bool read_base_and_symbols(struct symbol_errand *errand)
{
    const struct convert_job *job = errand->conversion->job;
    if (!read_base(errand->conversion))
        return false;
    /* Unless the base was made with a full table, the image may have names that it lacks. */
    return job->options.no_symbols ||
           ((job->base->image->has_aliases || read_symbols(errand)) && read_stubs(errand));
}

static bool read_dwarf_and_symbols(struct symbol_errand *errand)
{
    const struct convert_job *job = errand->conversion->job;
    if (!job->options.no_symbols)
        pool_start_errand(job->pool, run_symbol_errand, errand);
    const bool has_read = read_dwarf(errand->conversion, errand->inputs);
    pool_finish_errand(job->pool);
    return has_read;
}

static bool read_functions(struct conversion *conversion, struct inputs *inputs,
                           struct claims *symbols)
{
    struct symbol_errand errand = {.conversion = conversion, .inputs = inputs, .claims = symbols};
    const bool has_read =
        conversion->job->base ? read_base_and_symbols(&errand) : read_dwarf_and_symbols(&errand);
    arena_adopt(&conversion->model->arena, &errand.stub_names);
    conversion->budget += (int64_t)errand.account.earned;
    return has_read && conversion_spend(conversion, errand.account.spent) &&
           read_go_table(conversion, &inputs->image.object);
}

/* Stubs alone make no result: it would miss in all of the image's own code, and not say why. */
static bool has_names(const struct conversion *conversion)
{
    return conversion->symbols.count > conversion->stub_count || conversion->pieces.count ||
           conversion->job->options.stubs_suffice;
}

static bool fail_without_functions(struct conversion *conversion, const struct inputs *inputs)
{
    const struct convert_options *options = &conversion->job->options;
    const bool has_dwarf = object_has_dwarf(&inputs->image.object) || inputs->debug.is_open;
    const char *dwarf = options->no_dwarf ? "DWARF was turned off"
                        : has_dwarf       ? "its DWARF describes no code"
                                          : "no DWARF was found for it";
    const char *symbols =
        options->no_symbols ? "symbols were turned off" : "it has no function symbols";
    const char *warning = report_first_warning(conversion->report);
    error_set(conversion->error, has_dwarf && warning ? ERROR_DAMAGED : ERROR_NOT_FOUND,
              "no functions: %s, and %s%s%s", dwarf, symbols, warning ? "; " : "", warning ?: "");
    return fail_in(conversion->error, inputs->image.path);
}

/* Only a full table has every name that a stripped copy of the image can show. */
static bool find_aliases(const struct conversion *conversion, const struct inputs *inputs,
                         struct image *record)
{
    const struct gsym_model *model = conversion->model;
    CLEANUP(symbols_deinit) symbol_list named = {0};
    const bool has_full_table = (has_symbols(&inputs->image) || has_symbols(&inputs->debug)) &&
                                !lacks_descriptors(&inputs->image.object);
    if (!has_full_table || conversion->job->base || conversion->job->options.no_symbols)
        return true;
    if (!vector_reserve(&named, model->functions.count))
        return false;
    VECTOR_EACH (function, &model->functions)
        named.items[named.count++] =
            (struct symbol){.name = string_table_get(model->names, function->name).data,
                            .start = function->start,
                            .end = gsym_function_end(function),
                            .has_size = true};
    note_aliases(record, &conversion->symbols, &named, conversion->job->pool);
    return true;
}

static bool record_image(struct conversion *conversion, const struct inputs *inputs)
{
    CLEANUP(image_deinit) struct image record = {0};
    const struct object *image = &inputs->image.object;
    const bool borrows_sections = image->lacks_sections && inputs->debug.is_open;
    if (!image_of_object(&record, image) ||
        !elf_headers_of_object(&record.elf, borrows_sections ? &inputs->debug.object : image) ||
        !go_describe(image, &record.go_digest, NULL) || !find_aliases(conversion, inputs, &record))
        return conversion_out_of_memory(conversion);
    report_image(conversion->report, &record);
    return true;
}

static bool run_phases(struct conversion *conversion, struct inputs *inputs)
{
    struct gsym_model *model = conversion->model;
    if (!open_inputs(conversion, inputs))
        return false;
    report_end_phase(conversion->report, PHASE_OPEN);
    CLEANUP(claims_deinit) struct claims symbols = {0};
    if (!read_functions(conversion, inputs, &symbols))
        return false;
    report_end_phase(conversion->report, PHASE_DWARF);
    if (has_names(conversion) && !merge_functions(conversion, &symbols))
        return false;
    if (model->functions.count == 0)
        return fail_without_functions(conversion, inputs);
    const struct object *image = &inputs->image.object;
    model->id = image->id;
    model->big_endian = image->big_endian;
    model->base = MIN(image->base, model->functions.items[0].start);
    return record_image(conversion, inputs);
}

static bool convert_kallsyms(struct conversion *conversion, struct input *image)
{
    struct gsym_model *model = conversion->model;
    if (!input_map(image, conversion->job->image, conversion->error) ||
        !kallsyms_to_model((struct span){image->whole.memory, image->whole.size}, model,
                           conversion->error))
        return fail_in(conversion->error, image->path);
    report_input(conversion->report, ROLE_IMAGE, image->path);
    report_add(conversion->report, COUNT_SYMBOL_FUNCTIONS, model->functions.count);
    return true;
}

bool convert_to_model(const struct convert_job *job, struct gsym_model *model,
                      struct report *report, struct error *error)
{
    struct conversion conversion = {.job = job,
                                    .model = model,
                                    .report = report,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .error = error,
                                    .budget = WORK_ALLOWANCE};
    struct inputs inputs = {0};
    const bool converted = job->image->origin == ORIGIN_KALLSYMS
                               ? convert_kallsyms(&conversion, &inputs.image)
                               : run_phases(&conversion, &inputs);
    input_close(&inputs.symbols);
    input_close(&inputs.debug);
    input_close(&inputs.image);
    buffer_deinit(&inputs.debugdata);
    vector_deinit(&conversion.pieces);
    vector_deinit(&conversion.symbols);
    pthread_mutex_destroy(&conversion.lock);
    report_set_shared_seconds(report, pool_shared_seconds(job->pool));
    report_end_phase(report, PHASE_MERGE);
    return converted;
}

bool convert_to_bytes(struct convert_job job, enum byte_order order, struct gsym_output *output,
                      struct report *report, struct error *error)
{
    struct gsym_model model;
    *output = (struct gsym_output){0};
    job.pool = pool_create(job.options.threads);
    const bool converted = ((gsym_model_init(&model) && job.pool) || fail_memory(error)) &&
                           convert_to_model(&job, &model, report, error) &&
                           (gsym_encode(&model, 0, model.functions.count,
                                        encoding_for(&model, job.options.gsym_version, order),
                                        job.pool, output, error) ||
                            fail_in(error, job.image->path));
    gsym_model_deinit(&model);
    if (job.pool)
        report_set_shared_seconds(report, pool_shared_seconds(job.pool));
    pool_destroy(job.pool);
    report_end_phase(report, PHASE_ENCODE);
    return converted;
}
