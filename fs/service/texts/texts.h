/* The texts in the mount. Each is made afresh for one caller, and is never stored. */
#pragma once

#include "fs/service/service.h"

/* What was used for a subject, or what was tried and what to do. It converts if need be. */
void explain(struct service *service, struct caller *caller, const char *subject,
             struct buffer *out);

/* Settings, cache use and running jobs. Other users' paths are left out. */
void describe_status(struct service *service, struct caller *caller, struct buffer *out);

/* In Prometheus' text format. */
void describe_metrics(struct service *service, struct buffer *out);

/* These give a new reference, or NULL. */
struct result *result_of_text(struct service *service, const struct buffer *text,
                              struct error *error);
struct result *dump_result(struct service *service, uint32_t uid, const char *subject,
                           struct result *result, struct error *error);
