#include "convert/report/report.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/report/image_json.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

struct warning {
    uint64_t count;
    uint64_t order;
    char example[ERROR_MESSAGE_SIZE];
};

struct report {
    pthread_mutex_t lock;
    struct warning warnings[WARNING_KIND_COUNT];
    _Atomic uint64_t counts[COUNT_KIND_COUNT];
    double seconds[PHASE_COUNT];
    double phase_start;
    double shared_seconds;
    double inflating_seconds;
    json_t *facts;
    json_t *inputs;
    json_t *apple;
};

static const char *const warning_names[WARNING_KIND_COUNT] = {
    "damaged_unit",         "damaged_line_table",   "missing_supplementary",
    "missing_split_unit",   "missing_object",       "unsupported_relocations",
    "damaged_go_function",  "missing_cgo_dwarf",    "missing_descriptors",
    "small_debug_file",     "malformed_range_list", "missing_file",
    "unusable_debugdata",   "unusable_go_table",    "refused_companion",
    "unverified_companion", "failed_request"};

static const char *const count_names[COUNT_KIND_COUNT] = {
    "symbol_functions",  "dwarf_functions", "go_functions", "units",           "split_units",
    "debug_map_objects", "line_rows",       "inline_nodes", "rejected_ranges", "stubs"};

static const char *const phase_names[PHASE_COUNT] = {"open", "dwarf", "merge", "encode", "write"};

struct report *report_create(void)
{
    struct report *report = calloc(1, sizeof *report);
    if (!report)
        return NULL;
    pthread_mutex_init(&report->lock, NULL);
    report->phase_start = clock_seconds();
    report->facts = json_object();
    report->inputs = json_object();
    report->apple = json_object();
    return report;
}

void report_destroy(struct report *report)
{
    if (!report)
        return;
    pthread_mutex_destroy(&report->lock);
    json_decref(report->facts);
    json_decref(report->inputs);
    json_decref(report->apple);
    free(report);
}

void report_warn(struct report *report, enum warning_kind kind, uint64_t order, const char *format,
                 ...)
{
    struct warning *warning = &report->warnings[kind];
    pthread_mutex_lock(&report->lock);
    if (warning->count++ == 0 || order < warning->order) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(warning->example, sizeof warning->example, format, arguments);
        va_end(arguments);
        warning->order = order;
    }
    pthread_mutex_unlock(&report->lock);
}

void report_add(struct report *report, enum report_count count, uint64_t amount)
{
    if (amount)
        report->counts[count] += amount;
}

void report_input(struct report *report, enum input_role role, const char *path)
{
    pthread_mutex_lock(&report->lock);
    json_object_set_new(report->inputs, input_role_name(role), json_of_text(path));
    pthread_mutex_unlock(&report->lock);
}

void report_bundle(struct report *report, const char *key, const char *value)
{
    if (value && value[0])
        json_object_set_new(report->apple, key, json_of_text(value));
}

void report_describe(struct report *report, const struct object *object)
{
    json_object_set_new(report->facts, "build_id",
                        json_string(build_id_format(&object->id).digits));
    report_bundle(report, "platform", object->target.platform);
    report_bundle(report, "minimum_os", object->target.minimum_os);
    report_bundle(report, "sdk", object->target.sdk);
    report_bundle(report, "triple", object->target.triple);
}

void report_image(struct report *report, const struct image *image)
{
    image_to_json(image, report->facts);
}

void report_end_phase(struct report *report, enum phase phase)
{
    const double now = clock_seconds();
    report->seconds[phase] += now - report->phase_start;
    report->phase_start = now;
}

void report_set_shared_seconds(struct report *report, double seconds)
{
    report->shared_seconds = seconds;
}

void report_add_inflating(struct report *report, double seconds)
{
    pthread_mutex_lock(&report->lock);
    report->inflating_seconds += seconds;
    pthread_mutex_unlock(&report->lock);
}

const char *report_first_warning(const struct report *report)
{
    for (size_t kind = 0; kind < WARNING_KIND_COUNT; kind++)
        if (report->warnings[kind].count)
            return report->warnings[kind].example;
    return NULL;
}

enum quality report_quality(const struct report *report)
{
    if (report->counts[COUNT_DWARF_FUNCTIONS] == 0 && report->counts[COUNT_LINE_ROWS] == 0)
        return QUALITY_SYMBOLS;
    for (size_t kind = 0; kind < WARNING_MALFORMED_RANGE_LIST; kind++)
        if (report->warnings[kind].count)
            return QUALITY_PARTIAL;
    return QUALITY_FULL;
}

const char *quality_name(enum quality quality)
{
    return quality == QUALITY_FULL ? "full" : quality == QUALITY_PARTIAL ? "partial" : "symbols";
}

enum quality quality_named(const char *name)
{
    enum quality quality = QUALITY_FULL;
    while (quality > QUALITY_SYMBOLS && strcmp(quality_name(quality), name) != 0)
        quality--;
    return quality;
}

void report_json_warn(json_t *report, enum warning_kind kind, uint64_t count, const char *example)
{
    json_t *warnings = json_object_get(report, "warnings");
    size_t index = 0;
    json_t *known = NULL;
    json_array_foreach (warnings, index, known) {
        if (strcmp(json_text_at(known, "kind"), warning_names[kind]) == 0) {
            json_t *total = json_object_get(known, "count");
            json_integer_set(total, json_integer_value(total) + (json_int_t)count);
            return;
        }
    }
    if (count)
        json_array_append_new(warnings,
                              json_pack("{ss sI so}", "kind", warning_names[kind], "count",
                                        (json_int_t)count, "example", json_of_text(example)));
}

static json_t *serial_seconds_to_json(const struct report *report)
{
    double total = 0;
    for (size_t i = 0; i < PHASE_COUNT; i++)
        total += report->seconds[i];
    return json_pack("{sf sf}", "one_thread", total - report->shared_seconds, "inflating",
                     report->inflating_seconds);
}

json_t *report_to_json(const struct report *report)
{
    json_t *counts = json_object();
    json_t *seconds = json_object();
    for (size_t i = 0; i < COUNT_KIND_COUNT; i++)
        json_object_set_new(counts, count_names[i], json_integer((json_int_t)report->counts[i]));
    for (size_t i = 0; i < PHASE_COUNT; i++)
        json_object_set_new(seconds, phase_names[i], json_real(report->seconds[i]));
    json_t *json =
        json_pack("{ss sO so s[] so so}", "quality", quality_name(report_quality(report)), "inputs",
                  report->inputs, "counts", counts, "warnings", "seconds", seconds,
                  "serial_seconds", serial_seconds_to_json(report));
    for (enum warning_kind kind = 0; kind < WARNING_KIND_COUNT; kind++)
        report_json_warn(json, kind, report->warnings[kind].count, report->warnings[kind].example);
    json_object_update(json, report->facts);
    if (json_object_size(report->apple))
        json_object_set(json, "apple", report->apple);
    return json;
}
