/* What a search is asked, and what it finds out on the way. */
#pragma once

#include "discovery/search/discovery.h"

/* The search never changes it. */
struct search_query {
    struct discovery *discovery;
    struct view view;           /* where the image is, and the paths that it names */
    const struct binary *image; /* whose companions are sought; NULL for the files of an ID */
    bool uses_servers;          /* their files count, also those that were fetched a moment ago */
    bool may_wait;              /* for a server, or for a pass of the scan */
    bool is_confined;           /* named paths must lead into a configured source */
    bool has_fallback;          /* something can be served even if the servers fail */
    bool needs_dwarf;           /* so that a server's "executable" is of no use */
    bool wants_log;
    /* NULL, or a folder with no links, outside which no named path is touched. */
    const char *only_folder;
    char *const *given;  /* NULL, or for each role the file that the user named, or NULL */
    const char *assumed; /* the identity of a download that need not be fetched again */
    struct wait_hooks hooks;
};

/* It gathers over the searches for one conversion. Start it with search_outcome_init. */
struct search_outcome {
    struct buffer log;      /* a line for each place tried, its paths escaped */
    bool is_unsure;         /* waiting could give another answer */
    bool was_denied;        /* some place was closed to this user */
    bool is_given_unusable; /* a file that the user named cannot be opened: see `failure` */
    bool has_waited_for_scan;
    uint32_t failed_requests;
    uint32_t mismatches;       /* debug files passed over for being another build's */
    struct error failure;      /* of the first source that did worse than miss */
    struct error mismatch;     /* the first of them */
    char debug_file[PATH_MAX]; /* empty unless one was found */
};

void search_outcome_init(struct search_outcome *outcome);
void search_outcome_deinit(struct search_outcome *outcome);

/* The path of the query's image, or "". */
const char *search_image_path(const struct search_query *query);

/* The file that holds the DWARF: the debug file if one was found, else the image. */
const char *search_dwarf_path(const struct search_query *query,
                              const struct search_outcome *outcome);

/* Adds "SUBJECT: RESULT" to the log, if the query wants one. */
void search_note(const struct search_query *query, struct search_outcome *outcome,
                 const char *subject, const char *result);

/* Keeps a failure, unless it is only a miss or an earlier one is kept. */
void search_record_failure(struct search_outcome *outcome, const struct error *error);

/* If `error` says only that nothing was found, and a source failed, adds that as the cause. */
void search_blame(const struct search_outcome *outcome, struct error *error);
