/*
 * The folder beside the cache file in which guests leave what its owner is to store. It is there
 * only while it holds something, and only if nobody else can write it is it believed.
 */
#pragma once

#include "cache/cache.h"

/* Gives the folder's descriptor, or -1. */
int inbox_open(const char *cache_path);

/* Removes the folder, if it is empty. */
void inbox_tidy(const char *cache_path);

/* Appends the names in it. */
void inbox_list(int folder, string_list *names);

/* How much of its room is taken, from 0. At 1 it takes no more. */
double inbox_fullness(const char *cache_path);

/* Leaves a copy of a result, in place of any of the same input. These two set errno on failure. */
bool inbox_add(const char *cache_path, const struct result_facts *facts, int descriptor);

/* Leaves word that the stored result with this number was used. */
bool inbox_add_use(const char *cache_path, int64_t number);

/* The number, if that is what the name tells; else 0. */
int64_t inbox_use_of(const char *name);

/* Whether the file is still being written, or its writer has died. */
bool inbox_is_draft(const char *name);

struct inbox_name {
    char text[32];
};

struct inbox_name inbox_name_for(const char *identity, const char *variant);

/* A result that was left. The facts point into the file. */
struct parcel {
    int descriptor; /* the bytes begin it */
    struct result_facts facts;
    struct span file;
};

#define PARCEL_NOTHING ((struct parcel){.descriptor = -1})

/* Checks every byte, since nothing here is synced. Call parcel_close even if it fails. */
bool parcel_open(struct parcel *parcel, int folder, const char *name);
void parcel_close(struct parcel *parcel);
