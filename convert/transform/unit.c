/* One unit from start to end. A large one is shared with any threads that have nothing to do. */
#include "convert/transform/unit.h"

#include "convert/dwarf/split.h"
#include "convert/transform/build.h"
#include "convert/transform/files.h"
#include "convert/transform/plan.h"
#include "convert/transform/sharing.h"
#include "convert/transform/zeros.h"

#include <inttypes.h>

/* Smaller units are not worth waking another thread for. */
#define SHARED_UNIT_SIZE (256 * KIB)

enum { PLANS_PER_BATCH = 64 };
enum { READ_OUTLINE, READ_LINES, READ_COUNT };

static void read_part(void *context, size_t part, uint32_t thread)
{
    struct unit_work *unit = context;
    (void)thread;
    if (part == READ_OUTLINE)
        dwarf_outline_read(&unit->outline, unit->dies, false, &unit->outline_error);
    else if (unit->lines == &unit->own_lines)
        dwarf_lines_read(&unit->own_lines.table, &unit->header, &unit->own_lines.error);
}

static void build_batch(void *context, size_t batch, uint32_t thread)
{
    struct unit_work *unit = context;
    struct conversion *conversion = unit->transform->conversion;
    if (!conversion->failed &&
        !build_pieces(unit, &unit->transform->workspaces[thread], unit->batches.items[batch],
                      unit->batches.items[batch + 1]))
        conversion_out_of_memory(conversion);
}

static void run_steps(struct unit_work *unit, uint32_t thread, size_t count, pool_task *step)
{
    if (unit->dies->end - unit->dies->offset >= SHARED_UNIT_SIZE)
        pool_for(unit->transform->pool, thread, count, step, unit);
    else
        for (size_t index = 0; index < count; index++)
            step(unit, index, thread);
}

static bool divide_plans(struct unit_work *unit)
{
    const struct plan *plans = unit->plans.items;
    unit->batches.count = 0;
    for (size_t next = 0; next < unit->plans.count; next += PLANS_PER_BATCH) {
        while (next && next < unit->plans.count && plans[next].function != NO_INDEX &&
               plans[next].function == plans[next - 1].function)
            next++;
        if (!vector_push(&unit->batches, next))
            return false;
    }
    return vector_push(&unit->batches, unit->plans.count);
}

/* Running out of memory is no fault of the unit's, and ends the conversion. */
static void report_fault(const struct unit_work *unit, enum warning_kind kind,
                         const struct error *fault)
{
    struct conversion *conversion = unit->transform->conversion;
    if (fault->kind == ERROR_SYSTEM)
        conversion_out_of_memory(conversion);
    else if (fault->kind != ERROR_NONE)
        report_warn(conversion->report, kind, unit->header.offset,
                    "%s: the unit at .debug_info+0x%" PRIx64 ": %s", unit->transform->input->path,
                    unit->header.offset, fault->message);
}

static void switch_to_split_unit(struct unit_work *unit, uint32_t number)
{
    struct transform *transform = unit->transform;
    const struct object *object = &transform->input->object;
    pthread_mutex_lock(&transform->lock);
    if (!transform->sought_package)
        find_package(transform->conversion, object, &transform->package);
    transform->sought_package = true;
    pthread_mutex_unlock(&transform->lock);
    /* Without it, the skeleton still has lines, and from clang perhaps the inlined calls. */
    if (!find_split_unit(transform->conversion, object, &transform->package, &unit->header,
                         &unit->split_file, &unit->split))
        return;
    report_add(transform->conversion->report, COUNT_SPLIT_UNITS, 1);
    unit->dies = &unit->split;
    unit->name_space = (uint64_t)number + 1;
}

static bool convert_contents(struct unit_work *unit, uint32_t number, uint32_t thread)
{
    struct transform *transform = unit->transform;
    struct workspace *workspace = &transform->workspaces[thread];
    unit->outline.wants_inlined = !transform->options->no_inline;
    unit->outline.wants_sites = transform->options->call_sites;
    unit->outline_error.kind = unit->own_lines.error.kind = ERROR_NONE;
    if (!choose_lines(unit, workspace))
        return false;
    struct error error;
    if (unit->lines == &unit->own_lines &&
        !line_window_reach(&transform->line_window, thread, unit->header.line_offset,
                           &unit->own_lines.table.section, &error))
        return abort_in_section(transform, SECTION_LINE, &error);
    run_steps(unit, thread, READ_COUNT, read_part);
    report_fault(unit, WARNING_DAMAGED_UNIT, &unit->outline_error);
    report_fault(unit, WARNING_DAMAGED_LINE_TABLE, &unit->lines->error);
    /* DIEs read just before a fault cannot be trusted. The unit's lines go to its symbols. */
    if (unit->outline_error.kind != ERROR_NONE)
        unit->outline.functions.count = 0;

    const struct line_table *table = &unit->lines->table;
    const size_t read =
        unit->lines == &unit->own_lines ? table->rows.count + table->files.count : 0;
    if (!charge_work(transform, workspace, read) || !reset_files(unit, number) ||
        !plan_unit(unit, workspace, number) || !divide_plans(unit))
        return false;
    run_steps(unit, thread, unit->batches.count - 1, build_batch);
    return true;
}

void convert_unit(struct transform *transform, uint64_t offset, uint32_t number, uint32_t thread)
{
    struct unit_work *unit = &transform->workspaces[thread].unit;
    unit->transform = transform;
    unit->dies = &unit->header;
    unit->name_space = 0;
    if (!dwarf_unit_load(&unit->header, &transform->file, offset, NULL, &unit->outline_error)) {
        report_fault(unit, WARNING_DAMAGED_UNIT, &unit->outline_error);
        return;
    }
    if (unit->header.is_blank)
        transform->blank_bytes += unit->header.end - offset;
    if (unit->header.first_die == unit->header.end)
        return;
    report_add(transform->conversion->report, COUNT_UNITS, 1);
    /* Apple's modules borrow the attributes of split DWARF for another purpose. */
    const bool is_skeleton = unit->header.dwo_name.size &&
                             transform->input->object.format == FORMAT_ELF &&
                             unit->header.line_offset != UINT64_MAX;
    if (is_skeleton)
        switch_to_split_unit(unit, number);
    if (!convert_contents(unit, number, thread))
        conversion_out_of_memory(transform->conversion);
    if (unit->dies == &unit->split)
        report_zeros_met(transform, unit->split.file,
                         unit->split_file.input.is_open ? unit->split_file.input.path
                                                        : transform->package.input.path);
    if (is_skeleton)
        dwarf_companion_close(&unit->split_file);
}

void unit_work_deinit(struct unit_work *unit)
{
    dwarf_unit_deinit(&unit->header);
    dwarf_unit_deinit(&unit->split);
    dwarf_outline_deinit(&unit->outline);
    unit_lines_deinit(&unit->own_lines);
    vector_deinit(&unit->plans);
    vector_deinit(&unit->batches);
    vector_deinit(&unit->file_numbers);
}
