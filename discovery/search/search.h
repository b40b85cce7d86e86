/* The search for one conversion's files, on behalf of one user. */
#pragma once

#include "discovery/search/discovery.h"

enum search_reach {
    REACH_LOCAL, /* no server's file is used */
    REACH_KNOWN, /* and what servers have lately said, but nothing is waited for */
    REACH_ALL,
};

struct search {
    /* The owner may set these after search_init. */
    struct discovery *discovery;
    struct view view; /* where the image is, and the paths that it names */
    enum search_reach reach;
    bool is_confined;              /* named paths must lead into a configured source */
    bool has_fallback;             /* something can be served even if the servers fail */
    const char *given[ROLE_COUNT]; /* files that the user named */
    const char *assumed;           /* the identity of a download that need not be fetched again */
    struct wait_hooks hooks;

    char image[PATH_MAX];
    char debug[PATH_MAX]; /* the file that holds the DWARF */
    struct slice_summary image_slice;

    struct buffer log;      /* a line for each place tried, its paths escaped */
    bool is_unsure;         /* a wider reach could give another answer */
    bool was_denied;        /* some place was closed to this user */
    bool is_given_unusable; /* a file that the user named cannot be opened: see `failure` */
    bool has_refreshed;     /* the scan */
    struct error failure;   /* of the first source that did worse than miss */
    uint32_t failed_requests;
    uint32_t mismatches;   /* debug files passed over for being another build's */
    struct error mismatch; /* the first of them */
};

void search_init(struct search *search, struct discovery *discovery, const struct view *view);
void search_deinit(struct search *search);

/* Says whose companions are sought. */
void search_set_image(struct search *search, const struct binary *image);

/* Adds "SUBJECT: OUTCOME" to the log. */
void search_note(struct search *search, const char *subject, const char *outcome);

/* Keeps a failure, unless it is only a miss or an earlier one is kept. */
void search_record_failure(struct search *search, const struct error *error);

/* If `error` says only that nothing was found, and a source failed, adds that as the cause. */
void search_blame(const struct search *search, struct error *error);

/*
 * Opens the candidate that follows the `attempt` refused ones. For ROLE_DEBUG, files with DWARF
 * come before those with symbols only; with no image set, that finds the files of an ID.
 */
bool search_find(struct search *search, const struct companion_request *request,
                 struct binary *out);

/* search_find as a companion_finder. */
bool search_offer(void *search, const struct companion_request *request, struct input_file *file);

/* The search for an image's DWARF, as the converter will ask for it. */
struct companion_request debug_request_for(const struct binary *image);

/* Lets go of a download that has been converted. */
void search_release(struct search *search, const struct binary *download);
