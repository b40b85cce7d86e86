/* From a live process's addresses to its modules'. */
#pragma once

#include "fs/symbolize/modules.h"

/* Set the first two, and zero the rest. */
struct process {
    struct modules *modules;
    pid_t number;

    struct buffer maps;
    VECTOR(struct mapping) mappings;
};

struct mapping {
    uint64_t start, end, offset;
    dev_t device;
    uint64_t inode;
    const char *path; /* as the kernel gives it; empty if there is none */
    struct module *module;
};

void process_deinit(struct process *process);

/* Reads its mappings, for the first time or again. */
bool process_read(struct process *process, struct error *error);

/*
 * Gives the address as linked, and its mapping, whose module is then open. `mapping` is NULL, and
 * that is no failure, where no file's code can be.
 */
bool process_locate(struct process *process, uint64_t address, const struct mapping **mapping,
                    uint64_t *linked, struct error *error);
