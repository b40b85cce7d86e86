/* Turns the files, bundles and folders that a user names into the objects to convert. */
#pragma once

#include "discovery/files/binary.h"

/* What a file can give its ID, from most to least. */
enum input_kind { INPUT_DWARF_AND_STUBS, INPUT_DWARF, INPUT_STUBS, INPUT_OTHER };

enum input_kind input_kind_of(const struct slice_summary *slice);

struct input_item {
    char *path;
    char *name; /* for its output: the path below the operand, and the slice if there are several */
    char *origin; /* NULL unless `path` is a temporary copy: then the package and the member */
    struct slice_selector slice;
    struct error *fault; /* NULL unless the item stands for something that could not be listed */
    enum input_kind kind;
    const struct input_item *next; /* of the same ID, once pair_inputs has linked them */
    bool is_follower;              /* another item leads to it */
};

static inline bool input_has_dwarf(const struct input_item *item)
{
    return item->kind <= INPUT_DWARF;
}

typedef VECTOR(struct input_item) input_list;

void input_list_deinit(input_list *inputs);

/*
 * Adds an item for each slice, or only for those of `arch` if that is not NULL. In folders, what
 * is not a binary is left out. A named file, a bundle or a member that cannot be listed is added,
 * to fail when it is reached.
 */
void input_list_add(input_list *inputs, const char *operand, bool is_recursive, const char *arch);

/* The same for a file whose slices are known. */
void input_list_add_slices(input_list *inputs, const char *path, const slice_list *slices);

/* Adds an item that stands for a failure. */
void input_list_add_fault(input_list *inputs, const char *path, const struct error *error);
