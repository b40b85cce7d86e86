/* The texts in /.gsymfs. */
#pragma once

#include "fs/resolve/resolver.h"

/* Settings, cache use and running jobs, for an identified caller. Other users' paths are left out.
 */
void describe_status(struct resolver *resolver, const struct caller *caller, struct buffer *out);

/* In Prometheus' text format. */
void describe_metrics(struct resolver *resolver, bool hides_paths, struct buffer *out);

/* For a front end's own. A metric with labels takes the heading, and then a line for each. */
void add_metric(struct buffer *out, const char *name, const char *help, uint64_t value);
void add_metric_heading(struct buffer *out, const char *name, const char *help);
