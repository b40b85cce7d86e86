/* What the resolver is asked, and what it answers. */
#pragma once

#include "discovery/search/search.h"
#include "fs/resolve/common/name.h"
#include "fs/resolve/resolver.h"

/* How the identities of results begin that were not made from a local file. */

#define REMOTE_IDENTITY "remote:"
#define MOUNT_IDENTITY "mount:"
#define SMALL_IDENTITY "small:"

/* The maker of results that are made for an ID, with the daemon's own rights. */
#define OPERATOR UINT32_MAX
/* That of all a guest's results, which so never replace a mount's. */
#define GUEST (UINT32_MAX - 1)

enum goal {
    GOAL_PEEK,    /* what is known without waiting */
    GOAL_EXISTS,  /* whether there is anything to convert */
    GOAL_CONVERT, /* the result */
};

/* How far to look for the file offsets that an ID's result lacks. */
enum offset_effort { OFFSETS_AT_HAND, OFFSETS_AFTER_SCAN, OFFSETS_ANYWHERE, OFFSETS_NOT_SOUGHT };

struct query {
    struct resolver *resolver;
    const char *subject;
    const char *origin;    /* what to record as the source of an upload from a temporary file */
    const char *binary;    /* NULL, or the image of an upload whose subject is its debug file */
    const char *posted_in; /* NULL, or the folder that a client's upload is kept to */
    struct slice_selector slice; /* which object of the file at a path; all zeros if it has one */
    enum goal goal;
    const struct caller *caller; /* identified, if the subject is a path */
    struct job *job;             /* in which it waits; NULL for GOAL_PEEK */
    enum offset_effort offset_effort;
    bool awaits_settling; /* a conversion counts only once its files have stopped changing */
    bool wants_log;
    bool wants_image;
    bool wants_tables;  /* the result is then the file's, as convert/tables.h has them */
    bool wants_small;   /* the result is then a small debug file */
    bool stubs_suffice; /* for a path that has just proved to name nothing else */
    bool skips_mount;   /* a guest has asked it already */
};

/* The search that goes with a query, in a view. It has no image yet. */
struct search_query search_for(const struct query *query, const struct view *view);

struct answer {
    struct result *result; /* NULL if it is not converted yet */
    struct result *gsym;   /* what a small debug file is made from */
    bool is_provisional;   /* waiting could show that there is nothing, or something better */
    bool has_waited;       /* for a conversion, its own or another's */
    bool is_logged;
    bool lacks_offsets_for_now; /* in its image, and `error` says why */
    bool is_live;   /* it may differ from one moment to the next, so no two requests share it */
    uint64_t input; /* a hash of the identity of the file that was found, or 0 */
    struct build_id id;
    uint32_t quality;   /* as expected, until it is converted; 0 if that is unknown */
    struct buffer log;  /* the places tried, if the query wanted them */
    struct image image; /* the result's record, if the query wanted it */
    struct stat file;   /* and then, for a path, the file that it led to */
    char source[PATH_MAX];
    char link[PATH_MAX]; /* where the path leads, if its last name is a symbolic link */
    struct error error;
};

void answer_init(struct answer *answer);
void answer_deinit(struct answer *answer);

/* Makes the result, which may be NULL, the answer's. It takes the reference. */
void answer_take(struct answer *answer, struct result *result);

/* The same with a reference of its own. Always true. */
bool answer_share(struct answer *answer, struct result *result);

/* Takes over the log of a search. */
void answer_take_log(struct answer *answer, struct search_outcome *outcome);

/* Counts and logs the answer's error, once, unless the query's job was called off. */
void answer_log_failure(const struct query *query, struct answer *answer);

/* Appends a result to a file. A negative one fails with errno's cause. */
bool append_result(struct result *result, int file, struct error *error);

/* Copies a result into a new file, and gives its descriptor or -1. */
int copy_result(struct result *result, struct error *error);

/* Replaces `bytes` with those of a result. */
bool load_result(struct result *result, struct buffer *bytes, struct error *error);

/* A key for memos. A guest finds one result again and again, each time with a new number. */
uint64_t result_key(const struct result *result);

/* The result may be NULL. */
static inline bool is_full(const struct result *result)
{
    return result && result_facts(result)->quality == QUALITY_FULL;
}

/* Whether a guest has borrowed it from a mount. */
static inline bool is_loan(const struct result *result)
{
    return strcmp(result_facts(result)->identity, MOUNT_IDENTITY) == 0;
}

/* Whether it is the fleet's store's. */
static inline bool is_fetched(const struct result *result)
{
    return strncmp(result_facts(result)->identity, REMOTE_IDENTITY, strlen(REMOTE_IDENTITY)) == 0;
}

/* Only a change in the files that it was made from can improve such a result. It may be NULL. */
static inline bool is_complete(const struct result *result)
{
    return is_full(result) && result_facts(result)->revision >= CONVERTER_REVISION;
}

/* Whether a file is there though it cannot be read, so that `ls -l` works and .info explains. */
static inline bool exists_despite(const struct error *error)
{
    return error->kind == ERROR_DAMAGED || error->kind == ERROR_LIMIT ||
           error->kind == ERROR_CRASHED || error->kind == ERROR_AMBIGUOUS;
}
