/*
 * What a keeper and its peers say to each other: one packet a message, with at most one descriptor.
 * A keeper outlives many servers, so a server must speak every released version. Add kinds and
 * fields only at the end.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KEEPER_NAME "gsymfs-keeper"

/* Where a server that the keeper has started finds its socket. */
#define SERVER_SOCKET "/dev/fd/3"

/* The numbers of the held descriptors that are the cache's data are this and lower. */
enum { FIRST_HELD_DATABASE = -2 };

enum { KEEPER_VERSION = 1, SERVER_SOCKET_NUMBER = 3, TROUBLE_SIZE = 1024 };

/* What the keeper agrees on with the kernel, for every server. */
enum { KEEPER_FUSE_MINOR = 31, LARGEST_TRANSFER = 128 * 1024, REQUEST_HEADER_ROOM = 4096 };

/* In the order of a server's life. */
enum message_kind {
    MESSAGE_NONE,     /* the peer has gone, or was silent for too long */
    MESSAGE_GREETING, /* to any peer: `facts`; and the ledger, if the peer is trusted */
    MESSAGE_CLAIM,    /* from a server that lacks only the cache: a pipe that closes as it dies */
    MESSAGE_HOLD,     /* either way: the descriptor for `number`, or none to let go of it */
    MESSAGE_GRANTED,  /* the last server has ended. `number` have served before this one. */
    MESSAGE_READY,    /* from the server: --max-wait, in milliseconds */
    MESSAGE_RELEASED, /* the handle `number` was closed while there was no server */
    MESSAGE_SERVE,    /* the device */
    MESSAGE_YIELD,    /* end, and leave all as it is for the next server */
    MESSAGE_END,      /* end, as the mount has */
    MESSAGE_RESTART,  /* from a command: a recipe, or none to use the last */
    MESSAGE_DONE,    /* also from a server as the mount ends: nothing need be held. 1 if it has lost
                        any. */
    MESSAGE_REFUSED, /* `text` says why */
    MESSAGE_LOSS,    /* from a server before READY, and to the command for DONE: `text` says what */
    MESSAGE_BUSY,    /* from a server that was told to end: it needs more time, to lose nothing */
};

struct keeper_facts {
    uint64_t seed;          /* for hashes that must outlast a server */
    uint64_t pid_namespace; /* its inode. The kernel numbers callers as that namespace does. */
    int64_t started;        /* in seconds since 1970 */
    int32_t process;        /* 0 for a peer that is not trusted, which learns only `is_served` */
    bool allows_other;
    bool uses_syslog;
    bool is_served;
    char trouble[TROUBLE_SIZE]; /* why the last server could not start, while there is none */
    char mountpoint[PATH_MAX];
};

struct message {
    uint32_t version;
    uint32_t kind;
    int64_t number;
    union {
        struct keeper_facts facts;
        char text[TROUBLE_SIZE];
    };
};

/* For --max-wait, of which only 0 means for ever. */
static inline int64_t keeper_milliseconds(double seconds)
{
    return seconds > 0 ? (int64_t)(seconds * 1000) + 1 : 0;
}

/* `descriptor` is -1 for none, and stays the caller's. */
bool message_send(int socket, enum message_kind kind, int64_t number, int descriptor);
bool message_send_greeting(int socket, const struct keeper_facts *facts, int descriptor);
bool message_send_text(int socket, enum message_kind kind, const char *text);

/* Waits for one. Its descriptor, or -1, becomes the caller's. */
enum message_kind message_receive(int socket, struct message *message, int *descriptor);
