#include "fs/tools/logs/stepping.h"

#include "fs/symbolize/code.h"
#include "fs/tools/logs/formats/scan.h"

#include <inttypes.h>

bool names_trampoline(struct text symbol)
{
    static const char *const names[] = {"__restore_rt",
                                        "__restore",
                                        "__default_sa_restorer",
                                        "__default_rt_sa_restorer",
                                        "__kernel_rt_sigreturn",
                                        "__kernel_sigreturn",
                                        "__vdso_rt_sigreturn",
                                        "__kernel_sigtramp_rt64",
                                        "_sigtramp",
                                        "runtime.sigreturn__sigaction",
                                        SIGNAL_HANDLER_CALLED};
    /* Unrolled, it compares sizes with constants. */
#pragma GCC unroll 16
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_is(symbol, names[i]))
            return true;
    return false;
}

/* Go's handler makes the interrupted code seem to have called one of these. */
static bool names_interruption(struct text symbol)
{
    return text_is(symbol, "runtime.sigpanic") || text_is(symbol, "runtime.sigpanic0") ||
           text_is(symbol, "runtime.asyncPreempt") || text_is(symbol, "runtime.asyncPreempt.abi0");
}

/* A coroutine's first frame is made to return into one of these, which has not called it. */
static bool names_stack_bottom(struct text name)
{
    return text_starts_with(name, "__start_context") || text_starts_with(name, "__startcontext") ||
           text_starts_with(name, "make_fcontext") || text_starts_with(name, "runtime.goexit");
}

static bool names_vdso(struct text name)
{
    return text_starts_with(name, "linux-vdso") || text_starts_with(name, "linux-gate") ||
           text_starts_with(name, "[vdso]");
}

bool is_vdso(const struct log_frame *frame)
{
    return names_vdso(base_name(frame->label.path));
}

static bool names_glibc(struct text name)
{
    return text_starts_with(name, "libc.so.") || text_starts_with(name, "libc-2.") ||
           text_starts_with(name, "libpthread");
}

static bool names_other_libc(struct text name)
{
    return text_starts_with(name, "libc.so") || text_starts_with(name, "libc.musl") ||
           text_starts_with(name, "ld-musl");
}

/* What the log's own words make of a frame. The vDSO calls nothing outside itself. */
static enum callee guess_callee(enum callee before, const struct log_frame *frame)
{
    enum { TRAMPOLINE_ALIGNMENT = 16 };
    const struct text name = base_name(frame->label.path);
    const bool is_caller = frame->kind != FRAME_EXACT && before != CALLEE_TRAMPOLINE;
    if (names_trampoline(frame->symbol) || (names_vdso(name) && is_caller && before != CALLEE_VDSO))
        return CALLEE_TRAMPOLINE;
    if (names_vdso(name))
        return CALLEE_VDSO;
    if (!is_caller || frame->symbol.size)
        return CALLEE_FUNCTION;
    const uint64_t address = (frame->number ?: frame->run_time_address) +
                             (frame->kind == FRAME_STEPPED || frame->kind == FRAME_LIKELY_STEPPED);
    if (names_glibc(name))
        return address % TRAMPOLINE_ALIGNMENT ? CALLEE_GLIBC : CALLEE_ALIGNED_GLIBC;
    return !frame->label.path.size || names_other_libc(name) ? CALLEE_UNKNOWN : CALLEE_FUNCTION;
}

void step_over(struct stepping *stepping, const struct log_frame *frame)
{
    stepping->callee = names_interruption(frame->symbol) ? CALLEE_TRAMPOLINE
                                                         : guess_callee(stepping->callee, frame);
}

/* On AArch64 glibc leaves the trampoline to the vDSO. */
static bool may_be_trampoline(enum callee callee, uint32_t machine)
{
    if (callee == CALLEE_GLIBC)
        return machine != EM_X86_64 && machine != EM_AARCH64;
    return callee == CALLEE_UNKNOWN || (callee == CALLEE_ALIGNED_GLIBC && machine != EM_AARCH64);
}

/* The return address that a producer has moved back to this one. */
static uint64_t step_forward(uint32_t machine, uint64_t address)
{
    enum { WORD = 4 };
    if (machine == EM_AARCH64)
        return align_up(address + 1, WORD);
    return address + (machine == EM_ARM ? WORD : 1);
}

static bool is_returned_to(struct module *module, uint64_t address)
{
    const enum site site = module_site_at(module, address);
    return site == SITE_AFTER_CALL || site == SITE_TRAMPOLINE;
}

static enum frame_kind kind_of(struct stepping *stepping, struct module *module,
                               const struct log_frame *frame, uint64_t address)
{
    /* Most kernels name a call at a function's end by the next one, but a task also starts so. */
    if (frame->basis == BASIS_KERNEL_SYMBOL && frame->symbol_offset == 0)
        return module_machine(module) == EM_AARCH64 && is_returned_to(module, address)
                   ? frame->kind
                   : FRAME_EXACT;
    if (frame->kind == FRAME_IN_CALL && stepping->callee == CALLEE_NONE &&
        !frame->position.has_index)
        return FRAME_EXACT;
    if (!is_unsure(frame->kind))
        return frame->kind;
    const bool is_return = is_returned_to(module, address);
    if (stepping->callee != CALLEE_TRAMPOLINE &&
        is_return != is_returned_to(module, step_forward(module_machine(module), address)))
        stepping->shown_kind = is_return ? FRAME_RETURN : FRAME_STEPPED;
    if (stepping->shown_kind != FRAME_EXACT)
        return stepping->shown_kind;
    return frame->kind == FRAME_LIKELY_RETURN ? FRAME_RETURN : FRAME_STEPPED;
}

/* An address read both ways. */
struct reading {
    uint64_t exact;    /* if no call was made there */
    uint64_t returned; /* the return address, if one was */
    uint64_t call;
    struct text function; /* at `exact`; its data is NULL if none is known */
    bool is_at_start;
};

static struct reading read_both_ways(struct module *module, enum frame_kind kind, uint64_t address)
{
    const uint64_t after = step_forward(module_machine(module), address);
    struct reading reading = {.exact = kind == FRAME_STEPPED ? after : address,
                              .returned = kind == FRAME_RETURN ? address : after,
                              .call = kind == FRAME_RETURN ? address - 1 : address};
    uint64_t offset = 0;
    const char *function = module_function_at(module, reading.exact, &offset);
    if (function)
        reading.function = text_of(function);
    reading.is_at_start = function && offset == 0;
    return reading;
}

static bool is_trampoline(struct module *module, const struct reading *reading)
{
    if (names_trampoline(reading->function))
        return true;
    return (!reading->function.data || !module->is_full) &&
           module_site_at(module, reading->exact) == SITE_TRAMPOLINE;
}

static bool is_interrupted(enum callee before, struct module *module, const struct log_frame *frame,
                           const struct reading *reading)
{
    if (before == CALLEE_TRAMPOLINE)
        return !frame->may_skip_interrupted ||
               module_site_at(module, reading->returned) != SITE_AFTER_CALL;
    /* Redis begins the stack of a thread that waits with its program counter. */
    const bool may_be_waiting = before == CALLEE_NONE &&
                                names_glibc(base_name(frame->label.path)) &&
                                !frame->position.has_index;
    return (may_be_waiting || may_be_trampoline(before, module_machine(module))) &&
           module_site_at(module, reading->returned) == SITE_OTHER;
}

/* Old code for ARM also calls by setting the link register and jumping. */
static enum finding check_call(struct module *module, uint64_t address, struct error *error)
{
    const enum site site =
        module_machine(module) == EM_ARM ? SITE_UNKNOWN : module_site_at(module, address);
    if (site == SITE_OTHER)
        return rule_out(module, error, "the return address 0x%" PRIx64 " follows no call in it",
                        address);
    return site == SITE_UNKNOWN ? FINDING_NEUTRAL : FINDING_PROOF;
}

enum finding step_back(struct stepping *stepping, struct module *module,
                       const struct log_frame *frame, bool checks_calls, uint64_t *address,
                       bool *is_exact, struct error *error)
{
    const enum callee before = stepping->callee;
    const enum frame_kind kind = kind_of(stepping, module, frame, *address);
    const struct reading reading = read_both_ways(module, kind, *address);
    const enum callee guess = guess_callee(before, frame);
    const bool is_on_trampoline = guess == CALLEE_TRAMPOLINE || is_trampoline(module, &reading);
    *is_exact = kind == FRAME_EXACT || is_on_trampoline || names_stack_bottom(reading.function) ||
                is_interrupted(before, module, frame, &reading);
    if (!*is_exact && kind != FRAME_IN_CALL && reading.is_at_start &&
        may_be_trampoline(before, module_machine(module))) {
        error_set(
            error, ERROR_AMBIGUOUS,
            "a frame is either a call at one function's end or a signal at the next one's start, "
            "and the frame before it would tell; give that one's file with --module FILE");
        return FINDING_NO_ADDRESS;
    }
    enum finding finding = FINDING_NEUTRAL;
    if (checks_calls && !*is_exact)
        finding = check_call(module, reading.returned, error);
    else if (checks_calls && is_on_trampoline &&
             module_site_at(module, reading.exact) == SITE_TRAMPOLINE)
        finding = FINDING_PROOF;
    if (finding == FINDING_OTHER_BUILD)
        return finding;
    /* A file that nothing has borne out may be another libc, with its trampoline elsewhere. */
    const bool is_sure = !checks_calls || finding == FINDING_PROOF;
    stepping->callee = is_on_trampoline || names_interruption(reading.function) ? CALLEE_TRAMPOLINE
                       : is_sure && guess != CALLEE_VDSO                        ? CALLEE_FUNCTION
                                                                                : guess;
    *address = *is_exact ? reading.exact : reading.call;
    return finding;
}
