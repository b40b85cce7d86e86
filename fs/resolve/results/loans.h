/*
 * What a guest borrows from a mount. That may be another user's or another container's, so its
 * files are the only way to ask. A loan is one more candidate, and never makes an answer worse.
 */
#pragma once

#include "fs/resolve/answer.h"

/* The extended attribute of a GSYM file that has its report as it is known without waiting. */
#define REPORT_ATTRIBUTE "user.gsymfs.report"

const char *mount_to_ask(const struct resolver *resolver);

/* These give a new reference, or NULL. `failure` is set if the mount did worse than miss. */
struct result *borrow_id(const struct query *query, const struct build_id *id,
                         struct error *failure);

/* `image` is the file at the subject's path, or NULL if only the mount can open that. */
struct result *borrow_path(const struct query *query, const struct binary *image);

/* Gives the answer the loan, which may be NULL, if that is better. True if it has. */
bool prefer_loan(const struct query *query, struct result *loan, struct answer *answer);

/* A new reference to the report in "<path>.json", or NULL. A mount then looks for file offsets. */
json_t *report_beside(const char *path, const struct build_id *id);
