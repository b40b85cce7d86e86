/* Lends one thread another user's rights over files. */
#pragma once

#include "convert/base/error.h"

enum { MAX_GROUPS = 1024 };

struct credentials {
    uint32_t uid;
    uint32_t gid;
    uint64_t capabilities; /* the effective set, in this process's user namespace */
    uint32_t group_count;
    uint32_t groups[MAX_GROUPS];
};

void credentials_of_process(struct credentials *credentials);

/* The size of the part that is in use. Equal credentials have equal bytes there. */
static inline size_t credentials_size(const struct credentials *credentials)
{
    return offsetof(struct credentials, groups) + credentials->group_count * sizeof(uint32_t);
}

/* NULL for `caller` is the process's own rights. If it succeeds, call rights_restore. */
bool rights_assume(const struct credentials *caller, const struct credentials *own,
                   struct error *error);
void rights_restore(const struct credentials *caller, const struct credentials *own);

/*
 * A change of rights costs several lookups. Between these two, which nest, rights_restore is put
 * off, so a series of calls on views changes rights once. Each still has its own view's rights, but
 * anything else that the thread does may have the caller's: open no other path, and start no
 * process or thread. The credentials must stay in place and unchanged until the end.
 */
void rights_begin_series(void);
void rights_end_series(void);
