/* From a live process's addresses to its modules', or to the functions that its JIT has made. */
#pragma once

#include "fs/symbolize/jit_map.h"
#include "fs/symbolize/modules.h"
#include "fs/symbolize/moved_code.h"

/* Set the first two, and zero the rest. */
struct process {
    struct modules *modules;
    pid_t number;

    pid_t thread; /* one that is alive */
    struct maps maps;
    load_list loads;
    VECTOR(struct opened_mapping) opened; /* one for each mapping */
    struct jit_map jit;
    bool is_jit_read, is_jit_sound;
    struct error jit_failure;
};

void process_deinit(struct process *process);

/* Reads its mappings, for the first time or again. Earlier places are then void. */
bool process_read(struct process *process, struct error *error);

/* A path that leads to the very file. False if the mapping is of none. */
bool process_name_file(const struct process *process, const struct mapping *mapping,
                       char name[PATH_MAX]);

/* What an address in a process stands for. All zeros where no known code can be. */
struct process_place {
    struct module *module;
    const struct jit_function *function; /* in place of that */
    const char *path;                    /* of its mapping, or of the JIT's map */
    uint64_t linked;
};

bool process_locate(struct process *process, uint64_t address, struct process_place *place,
                    struct error *error);
