#include "fs/tools/logs/judge.h"

#include "fs/symbolize/code.h"
#include "fs/tools/logs/formats/scan.h"

#include <inttypes.h>

/* Load addresses that are further apart are those of two processes, whose stacks have run together.
 */
#define NEAR (256 * MIB)

struct file_verdict {
    const struct module *module;
    bool is_ruled_out, has_base;
    uint64_t base;
    uint64_t proven_to; /* the highest address that has borne the file out */
    struct error error;
};

/* Past so many, what was found is forgotten before the next stack. */
enum { MAX_FOUND = 32 };

struct found_module {
    struct module_label label; /* it owns the path */
    struct module *module;
    struct error *error; /* if that is NULL */
};

static void found_deinit(const struct found_module *found)
{
    free((char *)found->label.path.data);
    free(found->error);
}

void judge_look_again(struct judge *judge)
{
    VECTOR_EACH (found, &judge->found)
        found_deinit(found);
    judge->found.count = 0;
}

void judge_deinit(struct judge *judge)
{
    judge_look_again(judge);
    vector_deinit(&judge->verdicts);
    vector_deinit(&judge->found);
}

void judge_begin(struct judge *judge)
{
    struct modules *modules = judge->given->modules;
    modules_tidy(modules);
    const bool have_changed = judge->generation != modules->generation;
    if (have_changed)
        judge->verdicts.count = 0;
    if (have_changed || judge->found.count > MAX_FOUND)
        judge_look_again(judge);
    judge->generation = modules->generation;
}

static bool is_same_label(const struct module_label *one, const struct module_label *other)
{
    return one->path.size == other->path.size &&
           (!one->path.size || memcmp(one->path.data, other->path.data, one->path.size) == 0) &&
           build_id_equal(&one->id, &other->id) && one->arch == other->arch &&
           one->archive_offset == other->archive_offset;
}

/* What cannot be remembered is only sought again. */
static void remember(struct judge *judge, const struct module_label *label, struct module *module,
                     const struct error *error)
{
    struct found_module found = {*label, module, module ? NULL : malloc(sizeof *error)};
    found.label.path =
        (struct text){strndup(label->path.data ?: "", label->path.size), label->path.size};
    if (found.error)
        *found.error = *error;
    if (!found.label.path.data || !(module || found.error) || !vector_push(&judge->found, found))
        found_deinit(&found);
}

/* A search looks at the disk. A kernel's part may be chosen by the frame's function. */
static struct module *find_once(struct judge *judge, const struct module_label *label,
                                struct error *error)
{
    if (label->kernel_function.size)
        return find_module(judge->given, label, judge->log_time, error);
    VECTOR_EACH (found, &judge->found) {
        if (!is_same_label(&found->label, label))
            continue;
        if (found->error)
            *error = *found->error;
        return found->module;
    }
    struct module *module = find_module(judge->given, label, judge->log_time, error);
    remember(judge, label, module, error);
    return module;
}

static struct file_verdict *find_verdict(const struct judge *judge, const struct module *module)
{
    VECTOR_EACH (verdict, &judge->verdicts)
        if (verdict->module == module)
            return verdict;
    return NULL;
}

/* NULL if memory runs out. */
static struct file_verdict *get_verdict(struct judge *judge, const struct module *module)
{
    struct file_verdict *verdict = find_verdict(judge, module);
    if (verdict || !vector_reserve(&judge->verdicts, 1))
        return verdict;
    verdict = &judge->verdicts.items[judge->verdicts.count++];
    verdict->module = module;
    verdict->is_ruled_out = verdict->has_base = false;
    verdict->proven_to = 0;
    return verdict;
}

/* A loader may say libx.so.1 where the kernel says libx.so.1.2.3. */
static bool has_name(const struct region *region, struct text name)
{
    const char *own = path_basename(region->path);
    return strncmp(own, name.data, name.size) == 0 && (!own[name.size] || own[name.size] == '.');
}

/* The one file that a label can mean, or NULL. */
static const struct region *find_named_region(const struct address_space *space, struct text path)
{
    const struct region *found = NULL;
    bool is_ambiguous = false;
    VECTOR_EACH (region, &space->regions) {
        if (text_is(path, region->path))
            return region;
        if (!text_is(base_name(path), path_basename(region->path)))
            continue;
        is_ambiguous |= found && strcmp(found->path, region->path) != 0;
        found = region;
    }
    return is_ambiguous ? NULL : found;
}

/* The address space may have the ID, or the path, of a module that the log only names. */
static void complete_label(const struct address_space *space, struct log_frame *frame)
{
    struct module_label *label = &frame->label;
    const struct text name = base_name(label->path);
    const struct region *region = frame->run_time_address
                                      ? address_space_find(space, frame->run_time_address)
                                      : find_named_region(space, label->path);
    if (!region || !has_name(region, name))
        return;
    label->id = region->id;
    if (name.size == label->path.size)
        label->path = text_of(region->path);
}

/* A JIT's code may lie in a gap between a module's segments. */
static bool is_beside_code(struct judge *judge, const struct region *region,
                           const struct log_frame *frame)
{
    if (!region->load.end)
        return false;
    const struct module_label label = {.path = text_of(region->path), .arch = frame->label.arch};
    struct error ignored;
    uint64_t linked = 0;
    struct module *module = find_once(judge, &label, &ignored);
    return module && !load_locate(&region->load, module, frame->run_time_address, &linked);
}

static struct module *find_by_address(struct judge *judge, struct log_frame *frame,
                                      struct error *error)
{
    const struct region *region = address_space_find(judge->space, frame->run_time_address);
    if (region && !is_beside_code(judge, region, frame)) {
        place_in_region(frame, region);
        return find_once(judge, &frame->label, error);
    }
    struct given_module *given = given_linked_at(judge->given, frame->run_time_address);
    if (given) {
        frame->basis = BASIS_LINKED;
        frame->number = frame->run_time_address;
        frame->label.path = frame->label.path.size ? frame->label.path : text_of(given->name);
        return given_open(judge->given, given, error);
    }
    error_set(error, ERROR_NOT_FOUND, "%s",
              judge->space->regions.count
                  ? "its address is in no file's code in that address space: a JIT made it, or the log is another run's"
                  : frame->why ?: "the log has only run-time addresses; give that run's address space with "
                    "--maps FILE, --core FILE or --pid PID");
    return NULL;
}

static struct module *find(struct judge *judge, struct log_frame *frame, struct error *error)
{
    if (frame->basis == BASIS_NONE ||
        (!frame->label.id.size && is_vdso(frame) && !text_find(frame->label.path, "/"))) {
        error_set(error, ERROR_INVALID, "%s", frame->basis == BASIS_NONE ? frame->why : IN_NO_FILE);
        return NULL;
    }
    if (frame->basis == BASIS_RUN_TIME)
        return find_by_address(judge, frame, error);
    if (!frame->label.id.size && frame->label.path.size)
        complete_label(judge->space, frame);
    return find_once(judge, &frame->label, error);
}

static enum finding check_base(struct file_verdict *verdict, struct module *module,
                               const struct log_frame *frame, uint64_t address, struct error *error)
{
    const uint64_t thumb_bit = module_machine(module) == EM_ARM;
    const uint64_t base = (frame->run_time_address & ~thumb_bit) - address;
    const bool is_apart =
        verdict->has_base && base != verdict->base && base - verdict->base + NEAR < 2 * NEAR;
    verdict->base = base;
    verdict->has_base = true;
    return base % SMALLEST_PAGE || is_apart
               ? rule_out(module, error, "the frames do not share one load address in it")
               : FINDING_NEUTRAL;
}

/* A failure stands, and otherwise a proof. */
static enum finding combine(enum finding earlier, enum finding later)
{
    return later < FINDING_NEUTRAL ? later : MAX(earlier, later);
}

/* What a frame's numbers and name say against a file. */
static enum finding check_place(struct file_verdict *verdict, struct module *module,
                                const struct log_frame *frame, uint64_t address,
                                struct error *error)
{
    const bool is_in_code =
        module_may_have_code_at(module, address) || module_may_have_code_at(module, address - 1);
    /* A sanitizer follows frame pointers past the last good one. */
    if (!is_in_code && frame->kind == FRAME_STEPPED) {
        error_set(error, ERROR_NOT_FOUND, "its address is in no code, so it is no real frame");
        return FINDING_NO_ADDRESS;
    }
    if (!is_in_code)
        return rule_out(module, error, "it has no code at 0x%" PRIx64, address);
    /* An offset from the load address agrees with it in any file. */
    if (frame->run_time_address && frame->basis != BASIS_LOAD_ADDRESS &&
        check_base(verdict, module, frame, address, error) != FINDING_NEUTRAL)
        return FINDING_OTHER_BUILD;
    const bool has_both = frame->symbol.size && !frame->is_doubtful &&
                          (frame->basis == BASIS_LINKED || frame->basis == BASIS_LOAD_ADDRESS);
    return has_both ? check_symbol(module, frame, address, error) : FINDING_NEUTRAL;
}

/* `verdict` is NULL if the log's ID has chosen the module. The kernel rewrites its calls as it
 * runs. */
static enum finding place(struct judge *judge, struct file_verdict *verdict,
                          const struct log_frame *frame, struct ruling *ruling)
{
    struct module *module = ruling->module;
    struct error *error = &ruling->error;
    const bool is_checked = verdict && frame->basis != BASIS_KERNEL_SYMBOL;
    if (verdict && verdict->is_ruled_out) {
        *error = verdict->error;
        return FINDING_OTHER_BUILD;
    }
    enum finding finding = locate_frame(module, frame, &ruling->address, error);
    if (finding >= FINDING_NEUTRAL && is_checked)
        finding = combine(finding, check_place(verdict, module, frame, ruling->address, error));
    if (finding < FINDING_NEUTRAL)
        return finding;
    return combine(finding, step_back(&judge->stepping, module, frame, is_checked, &ruling->address,
                                      &ruling->is_exact, error));
}

static void follow(struct judge *judge, const struct log_frame *frame)
{
    if (frame->begins_stack) {
        judge->verdicts.count = 0;
        judge->stepping = (struct stepping){0};
    } else if (frame->position.has_index && judge->last.has_index &&
               frame->position.index != judge->last.index + 1) {
        judge->stepping.callee = CALLEE_UNKNOWN;
    }
    judge->last = frame->position;
}

void judge_frame(struct judge *judge, struct log_frame *frame, struct ruling *ruling)
{
    /* An ID from the address space is checked too, since that may be another run's. */
    const bool has_own_id = frame->label.id.size;
    follow(judge, frame);
    ruling->module = find(judge, frame, &ruling->error);
    ruling->is_checked = ruling->module && !has_own_id;
    struct file_verdict *verdict = ruling->is_checked ? get_verdict(judge, ruling->module) : NULL;
    if (ruling->is_checked && !verdict) {
        error_set_memory(&ruling->error);
        ruling->module = NULL;
    }
    const enum finding finding =
        ruling->module ? place(judge, verdict, frame, ruling) : FINDING_NO_ADDRESS;
    ruling->match = frame->label.id.size       ? MATCH_ID
                    : finding == FINDING_PROOF ? MATCH_CODE
                                               : MATCH_NAME;
    if (verdict && finding == FINDING_OTHER_BUILD && !verdict->is_ruled_out) {
        verdict->is_ruled_out = true;
        verdict->error = ruling->error;
    }
    if (verdict && finding == FINDING_PROOF)
        verdict->proven_to = MAX(verdict->proven_to, ruling->address);
    if (finding < FINDING_NEUTRAL) {
        ruling->module = NULL;
        step_over(&judge->stepping, frame);
    }
}

static const char *why_unproven(struct module *module, const struct ruling *ruling)
{
    const uint32_t machine = module_machine(module);
    if (ruling->is_exact)
        return "no return address in the stack checks that part of the file";
    if (machine == EM_ARM || machine == EM_NONE)
        return "calls are checked only on x86 and AArch64";
    return "the file has no code to check, which the binary would add as a second --module";
}

/* An edit moves all the code after it, so a frame vouches only for lower addresses. */
void judge_conclude(const struct judge *judge, struct ruling *ruling)
{
    const struct file_verdict *verdict =
        ruling->module && ruling->is_checked ? find_verdict(judge, ruling->module) : NULL;
    if (!verdict)
        return;
    if (verdict->is_ruled_out) {
        ruling->module = NULL;
        ruling->error = verdict->error;
    } else if (ruling->match == MATCH_NAME && ruling->is_exact &&
               ruling->address <= verdict->proven_to) {
        ruling->match = MATCH_CODE;
    } else if (ruling->match == MATCH_NAME) {
        error_set(&ruling->error, ERROR_AMBIGUOUS,
                  "the log has no ID, and %s; make sure that %s is the build that ran",
                  why_unproven(ruling->module, ruling), ruling->module->name);
    }
}
