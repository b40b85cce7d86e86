/* The modules that the user gave with --module, and which of them a label means. */
#pragma once

#include "fs/symbolize/modules.h"
#include "fs/tools/frames/label.h"

struct given_module {
    const char *word; /* as the user wrote it */
    struct module_request request;
    struct module *module;      /* NULL until it is open */
    struct slice_summary slice; /* of a GSYM file or an ID, only the ID and the architecture */
    uint64_t offset, size;      /* where it is stored in a zip, or both 0 */
    char name[NAME_MAX + 1];
    bool is_id, is_used;
};

/* Set the first two, and zero the rest. */
struct given_list {
    struct modules *modules;
    const char *arch; /* NULL, or the architecture of labels that state none */
    VECTOR(struct given_module) all;
};

void given_list_deinit(struct given_list *list);

/* For FILE or ID, with or without "NAME=" in front. The word must outlive the list. */
bool given_add(struct given_list *list, const char *word, struct error *error);

/* The same for a word that must name no file. */
bool given_add_id(struct given_list *list, const char *word, struct error *error);

/* Of the files with this ID, the one that tells most. NULL if there is none. */
struct given_module *given_with_id(struct given_list *list, const struct build_id *id);

/* The same by all but the label's ID. False if that is ambiguous; else `found` may be NULL. */
bool given_named(struct given_list *list, const struct module_label *label,
                 struct given_module **found, struct error *error);

/* The one program that is linked for a fixed address, and has code at this one. Else NULL. */
struct given_module *given_linked_at(struct given_list *list, uint64_t address);

/* NULL on failure. It has the code of any other given file with its ID. */
struct module *given_open(struct given_list *list, struct given_module *given, struct error *error);

/* Tells of each word that has led to no frame. */
void given_list_unused(const struct given_list *list, string_list *complaints);
