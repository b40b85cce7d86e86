/* One opened input's way to a result. Private to the service. */
#pragma once

#include "discovery/search/search.h"
#include "fs/service/service.h"

#define DOWNLOAD_IDENTITY "debuginfod:"
#define REMOTE_IDENTITY "remote:"

/* The maker of results that are made for an ID, with the daemon's own rights. */
#define OPERATOR UINT32_MAX

struct job {
    struct service *service;
    const char *subject;
    enum goal goal;
    uint32_t uid;   /* whose turn it takes */
    uint64_t owner; /* the fingerprint of the credentials that it runs with; 0 for the daemon's */
    bool is_upload; /* its result is made afresh, and does not depend on its file afterwards */
    struct search search;
    struct binary image;

    bool has_changed; /* an input, while it was being read: open it again */
};

void job_init(struct job *job, struct service *service, const char *subject, enum goal goal,
              uint32_t uid, const struct view *view);
void job_deinit(struct job *job);

/*
 * Finds the image's cached result, or converts it. It succeeds with no result if the goal does
 * not ask for one, or if the image is a download that was only assumed.
 */
bool job_produce(struct job *job, struct answer *answer);

/* A progress hook that ends a transfer once the service is stopping. */
bool service_goes_on(void *context, uint64_t done, uint64_t total);

/* Runs a work that needs no companion, in its turn. */
bool run_in_turn(struct service *service, uint32_t uid, struct work *work, struct error *error);

/* Lists a compressed file or a zip, in a worker. */
bool list_packed(struct service *service, uint32_t uid, const struct found *file,
                 slice_list *slices, struct error *error);

/* Checks the header and tables of a GSYM file that nobody can change, and gives its ID. */
bool check_gsym(const struct service *service, int descriptor, struct build_id *id,
                struct error *error);

/* Makes the result the answer's, taking the reference. */
void answer_take(struct answer *answer, struct result *result);

/* The same for a listing, which must not wait for conversions. It gives up after a second's wait.
 */
bool list_packed_at_once(struct service *service, const struct found *file, slice_list *slices);

/* Counts and logs the answer's error, once. */
void answer_log_failure(struct service *service, const char *subject, struct answer *answer);

/* For a stripped image's sake, the ID's result is wanted only if it has DWARF. */
struct id_query {
    struct build_id id;
    const struct binary *image; /* NULL if the ID itself was asked for */
};

bool resolve_id(struct job *job, const struct id_query *query, struct answer *answer);
bool resolve_path(struct service *service, struct caller *caller, const char *subject,
                  enum goal goal, struct answer *answer);
