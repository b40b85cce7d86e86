/* A server's address and its health. Any thread may use one. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/error.h"
#include "convert/base/expiring.h"

#include <pthread.h>

enum reply { REPLY_HIT, REPLY_MISS, REPLY_FAILURE, REPLY_SILENCE, REPLY_COUNT };

/* What a failed request tells about the next ones. */
enum blame {
    BLAME_NONE,    /* nothing: the fault is this machine's, or there was none */
    BLAME_SIZE,    /* the file is too large, and will stay so */
    BLAME_FILE,    /* this file fails */
    BLAME_UNCLEAR, /* this file fails, and so does the server if others follow */
    BLAME_SERVER   /* the server wants to be left alone */
};

/* How a request ended. */
struct verdict {
    enum reply reply;
    enum blame blame;
    const char *path;          /* of a download; otherwise NULL */
    const struct error *error; /* of a failure or a silence */
    double seconds;            /* that it took */
    double retry_after;        /* seconds that the server asked for, or 0 */
    bool was_hasty;            /* a silence was not given the whole timeout */
};

struct server_health {
    uint64_t replies[REPLY_COUNT];
    uint32_t silences, failures; /* in a row */
    uint64_t last_failed;        /* a hash of the path; one file's failures count as one */
    double pause;                /* of the last rest in a row, or 0 */
    double retry_at;
    bool may_be_slow;   /* only requests with a fallback gave up on it, so the others still ask */
    struct error cause; /* of the last rest */
};

struct server {
    char *base;  /* with no trailing slash and no query */
    char *query; /* empty, or from its "?" on */
    char *label; /* `base` without a user name or password, fit to be shown */
    pthread_mutex_t lock;
    struct server_health health;
    struct expiring failed_files; /* with the error of each */
    uint64_t seed; /* so that nobody can choose a path whose failure stands for another's */
    _Atomic uint32_t requests; /* under way */
};

/* Takes an http, https or file URL; one with no scheme is http. Call server_deinit even if it
 * fails. */
bool server_init(struct server *server, struct text url, struct error *error);
void server_deinit(struct server *server);

struct server_health server_health(struct server *server);

/* Counts the reply, and decides for how long the server or the file is left alone. */
void server_record(struct server *server, const struct verdict *verdict);

/* Leaves alone a file that arrived whole but was refused afterwards. */
void server_rest_file(struct server *server, const char *path, const struct error *cause,
                      double seconds);
void server_end_file_rest(struct server *server, const char *path);

/* False, with the cause and the time left, while the server or `path` (or NULL) is left alone. */
bool server_may_be_asked(struct server *server, const char *path, bool has_fallback,
                         struct error *error);

/* Up to a quarter more, at random, so that clients which failed together do not return together. */
double with_jitter(double seconds);
