/*
 * To get huge pages, a program copies a part of its code to anonymous memory and moves that over
 * the original. Its mappings then have a nameless range among them.
 */
#pragma once

#include "discovery/files/maps.h"
#include "fs/symbolize/module.h"

/* A loaded file that has nameless code among its mappings. */
struct load {
    uint64_t start, end; /* it starts where its file does */
    uint64_t shift;      /* how much further from the start its last mapping is than in the file */
    size_t last;         /* the index of that mapping */
};

typedef VECTOR(struct load) load_list;

void load_list_deinit(load_list *loads);

/* Replaces the list. False if memory runs out. */
bool loads_find(load_list *loads, const struct maps *maps);

/* The load of which this mapping is code, moved or not. Else NULL. */
const struct load *load_with_code(const load_list *loads, const struct mapping *mapping);

/* Whether no file's bytes are in it, whatever the kernel calls it. */
bool is_anonymous(const struct mapping *mapping);

/* False unless the module fits the load and has code at that run-time address. */
bool load_locate(const struct load *load, struct module *module, uint64_t address,
                 uint64_t *linked);
