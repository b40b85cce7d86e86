/* The mount's names. These calls may wait for a disk, but never for a conversion or a server. */
#pragma once

#include "fs/mount/names/entry.h"
#include "fs/mount/service/service.h"

/* Each of the next three returns ERROR_NONE, or why it failed. `folder` is empty at the top. */
enum error_kind service_lookup(struct service *service, struct caller *caller, const char *folder,
                               const char *name, struct entry *entry);

/* Appends the folder's names, sorted, each once. Each is its DT_ type, its text and a NUL. */
enum error_kind service_list(struct service *service, struct caller *caller, const char *folder,
                             struct buffer *names);

/* In seconds: how long the kernel may keep an entry that came with a listing. */
#define LISTED_ENTRY_SECONDS 0.1

/*
 * True if a name that was listed at the top is a cached ID, which is the same for all callers. Its
 * inputs are not looked at, so the entry is provisional.
 */
bool service_find_listed(struct service *service, const char *name, struct entry *entry);

#define ATTRIBUTE_PREFIX "user.gsymfs."

/*
 * Appends an extended attribute of a GSYM file, if that is known without converting it. An empty
 * name asks for the list of names.
 */
enum error_kind service_describe(struct service *service, struct caller *caller,
                                 const char *subject, const char *name, struct buffer *value);

/* Whether an entry with this owner is for the caller. */
bool service_is_owner(struct service *service, struct caller *caller, uint64_t owner);
