#include "discovery/files/bpf_ends.h"

#include "convert/base/system.h"
#include "convert/object/companion.h"

#include <inttypes.h>
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The first is the verifier's limit for one program. */
enum { MAX_FUNCTIONS = 256, MAX_PROGRAMS = 1 << 16 };

/* The kernel wants the bytes that a command does not use to be 0. */
static union bpf_attr *cleared(union bpf_attr *request)
{
    return memset(request, 0, sizeof *request);
}

static int ask(enum bpf_cmd command, union bpf_attr *request)
{
    return (int)syscall(SYS_bpf, command, request, sizeof *request);
}

static void append_program(struct buffer *kallsyms, uint32_t id)
{
    uint64_t starts[MAX_FUNCTIONS] = {0};
    uint32_t sizes[MAX_FUNCTIONS] = {0};
    struct bpf_prog_info facts = {.nr_jited_ksyms = MAX_FUNCTIONS,
                                  .nr_jited_func_lens = MAX_FUNCTIONS,
                                  .jited_ksyms = (uintptr_t)starts,
                                  .jited_func_lens = (uintptr_t)sizes};
    union bpf_attr request;
    cleared(&request)->prog_id = id;
    CLEANUP(close_descriptor) int program = ask(BPF_PROG_GET_FD_BY_ID, &request);
    cleared(&request)->info.bpf_fd = (uint32_t)program;
    request.info.info_len = sizeof facts;
    request.info.info = (uintptr_t)&facts;
    if (program < 0 || ask(BPF_OBJ_GET_INFO_BY_FD, &request) != 0)
        return;
    for (size_t i = 0; i < MAX_FUNCTIONS && starts[i] && sizes[i]; i++)
        buffer_printf(kallsyms, "%" PRIx64 " %c end\t[bpf]\n", starts[i] + sizes[i],
                      KALLSYMS_END_TYPE);
}

void append_bpf_ends(struct buffer *kallsyms)
{
    uint32_t id = 0;
    for (uint32_t count = 0; count < MAX_PROGRAMS; count++) {
        union bpf_attr request;
        cleared(&request)->start_id = id;
        if (ask(BPF_PROG_GET_NEXT_ID, &request) != 0)
            return;
        id = request.next_id;
        append_program(kallsyms, id);
    }
}
