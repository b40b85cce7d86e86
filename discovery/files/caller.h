/* Who is asking. */
#pragma once

#include "discovery/files/rights.h"

#include <sys/types.h>

/* Which root folder or namespace a process has. All zeros if that cannot be seen. */
struct file_number {
    uint64_t device, inode;
};

struct surroundings {
    struct file_number root, pid_namespace, user_namespace;
    int namespaces[2]; /* held open, so that the kernel need not make their inodes for each caller
                        */
};

#define NO_SURROUNDINGS ((struct surroundings){.namespaces = {-1, -1}})

/* Those of this process. */
void surroundings_init(struct surroundings *surroundings);
void surroundings_deinit(struct surroundings *surroundings);

struct caller {
    const struct surroundings *daemon;
    pid_t thread;  /* 0 if it is not visible from here */
    pid_t process; /* 0 likewise, and until caller_identify */
    bool is_identified;
    bool is_this_daemon;
    bool has_same_root;
    bool has_same_pids; /* its process numbers mean what they mean here */
    struct credentials credentials;
};

/* Takes what the kernel sends with a request, which is enough for IDs. */
void caller_init(struct caller *caller, const struct surroundings *daemon, uint32_t uid,
                 uint32_t gid, pid_t thread);

/* Reads the rest from /proc, once. An unseen caller has no groups and no capabilities. */
void caller_identify(struct caller *caller);

/* Of a caller that is identified. It is equal for equal credentials, and never 0. */
uint64_t caller_fingerprint(const struct caller *caller, uint64_t seed);

/* Whether a thread whose request was interrupted is being killed, or told to stop. */
bool thread_wants_to_leave(pid_t thread);
