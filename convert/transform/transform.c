#include "convert/transform/transform.h"

#include "convert/object/elf_symbols.h"
#include "convert/object/relocations.h"
#include "convert/transform/live.h"
#include "convert/transform/names.h"
#include "convert/transform/schedule.h"
#include "convert/transform/sharing.h"
#include "convert/transform/unit.h"
#include "convert/transform/zeros.h"

static void finish_workspace(struct transform *transform, struct workspace *workspace,
                             piece_list *out)
{
    drop_lines_of_former_owners(transform, &workspace->pieces);
    if (out->count < workspace->pieces.count) {
        const piece_list shorter = *out;
        *out = workspace->pieces;
        workspace->pieces = shorter;
    }
    if (!vector_reserve(out, workspace->pieces.count))
        conversion_out_of_memory(transform->conversion);
    else
        VECTOR_EACH (piece, &workspace->pieces)
            out->items[out->count++] = *piece;
    arena_adopt(&transform->conversion->model->arena, &workspace->arena);
    unit_work_deinit(&workspace->unit);
    vector_deinit(&workspace->pieces);
    buffer_deinit(&workspace->text);
    vector_deinit(&workspace->ranges);
    vector_deinit(&workspace->segments);
    vector_deinit(&workspace->closed);
    vector_deinit(&workspace->scratch);
    vector_deinit(&workspace->calls);
    vector_deinit(&workspace->rows);
    vector_deinit(&workspace->sites);
}

static bool open_sections(struct transform *transform)
{
    const struct object *object = &transform->input->object;
    for (enum section_id id = 0; id < SECTION_DWARF_COUNT; id++) {
        struct error error;
        if (!section_data_init(&transform->sections[id], object, &object->sections[id], &error))
            return abort_in_section(transform, id, &error);
        transform->conversion->budget +=
            (int64_t)transform->sections[id].bytes.size * WORK_PER_BYTE;
    }
    return true;
}

static void run(struct transform *transform, piece_list *out)
{
    const uint32_t threads = pool_threads(transform->pool);
    dwarf_file_bind(&transform->file, transform->sections, transform->input->object.big_endian);
    transform->file.has_whole_paths = transform->input->object.is_small;
    memset(transform->workspaces, 0, threads * sizeof *transform->workspaces);
    line_window_init(&transform->line_window, &transform->sections[SECTION_LINE]);
    convert_all_units(transform);
    if (!transform->conversion->failed)
        report_blank_units(transform);
    struct error error;
    if (!transform->conversion->failed && !line_window_finish(&transform->line_window, &error))
        abort_in_section(transform, SECTION_LINE, &error);
    line_window_deinit(&transform->line_window);
    /* Gathering the pieces takes memory, so what only units need goes first. */
    section_data_deinit(&transform->sections[SECTION_LINE]);
    if (!transform->conversion->failed)
        resolve_late_names(transform);
    report_zeros_met(transform, &transform->file, transform->input->path);
    if (transform->file.supplementary)
        report_zeros_met(transform, transform->file.supplementary,
                         transform->supplementary.input.path);
    for (uint32_t thread = 0; thread < threads; thread++)
        finish_workspace(transform, &transform->workspaces[thread], out);
    dwarf_file_deinit(&transform->file);
}

static bool can_relocate(struct conversion *conversion, const struct object *object)
{
    for (enum section_id id = 0; id < SECTION_DWARF_COUNT; id++) {
        struct error error;
        if (elf_can_relocate(object, &object->sections[id], &error))
            continue;
        report_warn(conversion->report, WARNING_UNSUPPORTED_RELOCATIONS, 0,
                    "%s: %s, so the DWARF cannot be read; link the object first", section_name(id),
                    error.message);
        return false;
    }
    return true;
}

bool transform_dwarf(struct conversion *conversion, const struct input *input,
                     const interval_list *code, piece_list *out)
{
    if (!can_relocate(conversion, &input->object))
        return true;
    struct transform transform = {
        .conversion = conversion,
        .options = &conversion->job->options,
        .pool = conversion->job->pool,
        .input = input,
        .code = code,
        .file.budget = &conversion->budget,
        .file.mode_bit = elf_mode_bit(&input->object),
        .unknown_name = string_table_add(conversion->model->names, text_of(GSYM_UNKNOWN)),
        .unknown_file = string_table_add(conversion->model->paths, text_of(GSYM_UNKNOWN)),
        .sharing_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
    };
    const size_t workspaces_size = pool_threads(transform.pool) * sizeof *transform.workspaces;
    transform.workspaces = pages_allocate(workspaces_size);
    if (open_sections(&transform) &&
        ((transform.workspaces && string_memo_init(&transform) && study_address_zero(&transform)) ||
         conversion_out_of_memory(conversion)))
        run(&transform, out);
    pages_free(transform.workspaces, workspaces_size);
    free(transform.string_memo);
    for (size_t id = 0; id < SECTION_DWARF_COUNT; id++)
        section_data_deinit(&transform.sections[id]);
    dwarf_companion_close(&transform.supplementary);
    dwarf_companion_close(&transform.package);
    sharing_deinit(&transform);
    vector_deinit(&transform.sized_symbols);
    table_deinit(&transform.claims);
    vector_deinit(&transform.late_names);
    pthread_mutex_destroy(&transform.lock);
    return conversion_spend(conversion, 0);
}
