#include "convert/unwind/cfi.h"

#include "convert/base/library.h"

#include <elfutils/libdwfl.h>

#define LIBDW_SONAME "libdw.so.1"
#define SECTION_NAMES "\0.shstrtab\0.debug_frame"

/* libdw brings libelf with it. */
/* clang-format off */
#define LIBDW_FUNCTIONS(X) \
    X(elf_version) X(elf_memory) X(dwfl_begin) X(dwfl_end) X(dwfl_report_module) \
    X(dwfl_report_end) X(dwfl_module_info) X(dwfl_module_eh_cfi) X(dwfl_module_dwarf_cfi) \
    X(dwarf_cfi_addrframe) X(dwarf_frame_info) X(dwarf_frame_register) X(dwfl_attach_state) \
    X(dwfl_getthread_frames) X(dwfl_thread_state_registers) X(dwfl_thread_state_register_pc) \
    X(dwfl_frame_pc) X(dwfl_frame_reg)
/* clang-format on */

struct unwinder {
    LIBDW_FUNCTIONS(LIBRARY_FIELD)
};

/* For libdw, each table is a process of one module and one thread. */
enum { ONLY_THREAD = 1, SIMPLE_RULE_SIZE = 3 };

struct step {
    struct dump *dump;
    uint64_t address;
    const struct registers *callee;
    struct registers *caller;
    bool has_seen_callee, lacks_memory;
};

struct cfi {
    const struct unwinder *call;
    struct span file;
    struct buffer wrapping; /* the file, if it was made here */
    Dwfl *process;
    Dwarf_CFI *table;
    Dwarf_Addr bias;
    struct step step;
};

struct unwinder *unwinder_create(struct error *error)
{
    static const char *const names[] = {LIBDW_FUNCTIONS(LIBRARY_NAME)};
    struct unwinder *unwinder = calloc(1, sizeof *unwinder);
    if (!unwinder) {
        error_set_memory(error);
        return NULL;
    }
    if (load_library(LIBDW_SONAME, names, COUNT_OF(names), unwinder, error)) {
        unwinder->elf_version(EV_CURRENT);
        return unwinder;
    }
    free(unwinder);
    error_set(error, ERROR_SYSTEM,
              "stacks are unwound by " LIBDW_SONAME ", which cannot be loaded; install libdw1, of "
              "elfutils 0.188 or later");
    return NULL;
}

void unwinder_destroy(struct unwinder *unwinder)
{
    free(unwinder);
}

/* libelf writes to such memory only to decompress a section, which nothing here makes it do. */
static int give_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                     char **path, Elf **elf)
{
    (void)module, (void)name, (void)base, (void)path;
    const struct cfi *cfi = *context;
    *elf = cfi->call->elf_memory((char *)cfi->file.data, cfi->file.size);
    return -1;
}

static int give_no_debug_file(Dwfl_Module *module, void **context, const char *name,
                              Dwarf_Addr base, const char *path, const char *link,
                              GElf_Word checksum, char **debug_path)
{
    (void)module, (void)context, (void)name, (void)base;
    (void)path, (void)link, (void)checksum, (void)debug_path;
    return -1;
}

static pid_t give_thread(Dwfl *process, void *cfi, void **thread)
{
    (void)process;
    const bool is_first = *thread == NULL;
    *thread = cfi;
    return is_first ? ONLY_THREAD : 0;
}

static bool give_word(Dwfl *process, Dwarf_Addr address, Dwarf_Word *word, void *context)
{
    (void)process;
    struct step *step = &((struct cfi *)context)->step;
    const bool is_read = dump_read_word(step->dump, address, word);
    step->lacks_memory |= !is_read;
    return is_read;
}

static bool give_registers(Dwfl_Thread *thread, void *context)
{
    const struct cfi *cfi = context;
    const struct registers *registers = cfi->step.callee;
    for (uint32_t number = 0; number <= cfi->step.dump->machine->pc; number++)
        if (register_is_known(registers, number))
            cfi->call->dwfl_thread_state_registers(thread, (int)number, 1,
                                                   &registers->values[number]);
    cfi->call->dwfl_thread_state_register_pc(thread, cfi->step.address + cfi->bias);
    return true;
}

static bool attach(struct cfi *cfi)
{
    static const Dwfl_Callbacks of_files = {.find_elf = give_file,
                                            .find_debuginfo = give_no_debug_file};
    static const Dwfl_Thread_Callbacks of_threads = {.next_thread = give_thread,
                                                     .memory_read = give_word,
                                                     .set_initial_registers = give_registers};
    const struct unwinder *call = cfi->call;
    void **context = NULL;
    cfi->process = call->dwfl_begin(&of_files);
    Dwfl_Module *module =
        cfi->process ? call->dwfl_report_module(cfi->process, "module", 0, INT64_MAX) : NULL;
    if (!module || call->dwfl_report_end(cfi->process, NULL, NULL) != 0)
        return false;
    call->dwfl_module_info(module, &context, NULL, NULL, NULL, NULL, NULL, NULL);
    *context = cfi;
    cfi->table = cfi->wrapping.size ? call->dwfl_module_dwarf_cfi(module, &cfi->bias)
                                    : call->dwfl_module_eh_cfi(module, &cfi->bias);
    return cfi->table && call->dwfl_attach_state(cfi->process, NULL, ONLY_THREAD, &of_threads, cfi);
}

/* It takes the wrapping. */
static struct cfi *create(const struct unwinder *unwinder, struct span file, struct buffer wrapping)
{
    struct cfi *cfi = malloc(sizeof *cfi);
    if (!cfi) {
        buffer_deinit(&wrapping);
        return NULL;
    }
    *cfi = (struct cfi){.call = unwinder, .file = file, .wrapping = wrapping};
    if (!wrapping.failed && attach(cfi))
        return cfi;
    cfi_destroy(cfi);
    return NULL;
}

struct cfi *cfi_of_eh_frame(const struct unwinder *unwinder, struct span file)
{
    return create(unwinder, file, (struct buffer){0});
}

/* Given the real file, libdw would inflate all of its DWARF. So it gets one of this section alone.
 */
struct cfi *cfi_of_debug_frame(const struct unwinder *unwinder, const struct machine *machine,
                               struct span section)
{
    struct wrapper {
        Elf64_Ehdr header;
        Elf64_Phdr segment;
        Elf64_Shdr sections[3];
        char names[sizeof SECTION_NAMES];
    };
    const struct wrapper wrapper = {
        .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                               EV_CURRENT},
                   .e_type = ET_DYN,
                   .e_machine = machine->elf_number,
                   .e_version = EV_CURRENT,
                   .e_phoff = offsetof(struct wrapper, segment),
                   .e_shoff = offsetof(struct wrapper, sections),
                   .e_ehsize = sizeof(Elf64_Ehdr),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 1,
                   .e_shentsize = sizeof(Elf64_Shdr),
                   .e_shnum = COUNT_OF(wrapper.sections),
                   .e_shstrndx = 1},
        .segment = {.p_type = PT_LOAD, .p_align = 1},
        .sections = {[1] = {.sh_name = 1,
                            .sh_type = SHT_STRTAB,
                            .sh_offset = offsetof(struct wrapper, names),
                            .sh_size = sizeof SECTION_NAMES},
                     [2] = {.sh_name = sizeof "\0.shstrtab",
                            .sh_type = SHT_PROGBITS,
                            .sh_offset = sizeof wrapper,
                            .sh_size = section.size}},
        .names = SECTION_NAMES};
    struct buffer file = {0};
    buffer_append(&file, &wrapper, sizeof wrapper);
    buffer_append(&file, section.data, section.size);
    return create(unwinder, buffer_span(&file), file);
}

void cfi_destroy(struct cfi *cfi)
{
    if (!cfi)
        return;
    cfi->call->dwfl_end(cfi->process);
    buffer_deinit(&cfi->wrapping);
    free(cfi);
}

bool cfi_find_rule(struct cfi *cfi, uint64_t linked, struct cfi_rule *rule)
{
    Dwarf_Frame *frame = NULL;
    *rule = (struct cfi_rule){.address = linked};
    /* Where libdw found no module for an address, it would guess. */
    if (!cfi || linked + cfi->bias >= INT64_MAX ||
        cfi->call->dwarf_cfi_addrframe(cfi->table, linked, &frame) != 0)
        return false;
    const int link = cfi->call->dwarf_frame_info(frame, NULL, NULL, &rule->is_signal_frame);
    for (int number = 0; number < REGISTER_COUNT; number++) {
        Dwarf_Op simple[SIMPLE_RULE_SIZE];
        Dwarf_Op *operations = NULL;
        size_t count = 0;
        if (cfi->call->dwarf_frame_register(frame, number, simple, &operations, &count) || count)
            continue;
        rule->untouched |= UINT64_C(1) << number;
        rule->is_outermost |= number == link && operations == simple;
    }
    free(frame);
    rule->cfi = cfi;
    return true;
}

static int take_frame(Dwfl_Frame *frame, void *context)
{
    struct cfi *cfi = context;
    struct step *step = &cfi->step;
    const uint32_t pc = step->dump->machine->pc;
    Dwarf_Word value = 0;
    if (!step->has_seen_callee) {
        step->has_seen_callee = true;
        return DWARF_CB_OK;
    }
    for (uint32_t number = 0; number < pc; number++)
        if (cfi->call->dwfl_frame_reg(frame, number, &value) == 0)
            register_set(step->caller, number, value);
    if (cfi->call->dwfl_frame_pc(frame, &value, NULL))
        register_set(step->caller, pc, value);
    return DWARF_CB_ABORT;
}

enum cfi_outcome cfi_step(const struct cfi_rule *rule, struct dump *dump,
                          const struct registers *callee, struct registers *caller)
{
    const struct machine *machine = dump->machine;
    struct cfi *cfi = rule->cfi;
    *caller = (struct registers){0};
    cfi->step =
        (struct step){.dump = dump, .address = rule->address, .callee = callee, .caller = caller};
    cfi->call->dwfl_getthread_frames(cfi->process, ONLY_THREAD, take_frame, cfi);
    if (!register_is_known(caller, machine->pc))
        return cfi->step.lacks_memory ? CFI_LACKS_MEMORY : CFI_NO_CALLER;
    /* libdw's defaults for x86-64 keep rax where they mean rbx, on which the lazy binder's rules
     * rest. */
    for (uint32_t number = 0; number < machine->pc; number++)
        if ((machine->preserved & rule->untouched & callee->known) >> number & 1)
            register_set(caller, number, callee->values[number]);
    return CFI_CALLER;
}
