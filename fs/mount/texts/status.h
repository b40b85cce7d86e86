/* The texts in /.gsymfs. */
#pragma once

#include "fs/resolve/resolver.h"

/* Settings, cache use and running jobs, for an identified caller. Other users' paths are left out.
 */
void describe_status(struct resolver *resolver, const struct caller *caller, struct buffer *out);

/* In Prometheus' text format. */
void describe_metrics(struct resolver *resolver, struct buffer *out);
