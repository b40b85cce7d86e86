/* A conversion of a path in this process, with discovery. The command and the library share it. */
#pragma once

#include "convert/convert.h"
#include "discovery/search/search.h"

struct local_job {
    struct search_query query; /* the owner may set its hooks after local_job_init */
    struct search_outcome outcome;
    struct binary image;
    struct input_file input;
};

/*
 * Opens the image that `job->slice` selects, and points `job` at it. `given` is NULL, or has a path
 * or NULL for each role. Call local_job_deinit even if it fails.
 */
bool local_job_init(struct local_job *local, struct discovery *discovery, const char *path,
                    char *const *given, struct convert_job *job, struct error *error);

void local_job_deinit(struct local_job *local);

/* The converter's verdict, corrected by what the search knows. */
bool local_job_judge(const struct local_job *local, bool converted, struct error *error);

/* The report with the search's warnings. A new reference. */
json_t *local_job_report(const struct local_job *local, const struct report *report);
